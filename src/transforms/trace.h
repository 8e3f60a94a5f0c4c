#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "ops/emit/graph_builder.h"

namespace tenon::core {

/// Records a callable as the body of a function. Values from elsewhere become captures, which are
/// passed after the arguments. A variable is captured as its handle, and read where it is used.
/// Ops that change something are kept though no result needs them, and keep their order.
class Trace : public GraphBuilder {
 public:
  using Callable = std::function<std::vector<Value>(const std::vector<Value>&)>;

  /// `label` names it in messages. It must be owned by a `shared_ptr`.
  explicit Trace(std::string label);

  /// `name` may be empty, or taken.
  Value add_argument(const std::string& name, const Fact& fact);
  /// Calls `callable`, while this trace takes what the thread builds, and gives its results as
  /// values of this trace. Effects are left out.
  std::vector<Value> record(const Callable& callable, const std::vector<Value>& arguments);

  /// What stands here for a tensor or handle from elsewhere.
  Value capture(const Value& outer);
  const std::vector<Value>& captures() const { return captures_; }

  /// Makes the function, whose callees are in this trace's graph. It takes the arguments and then
  /// `captures`, which must include this trace's own. Nothing can be added afterwards.
  std::shared_ptr<const Function> finish(std::string name, const std::vector<Value>& results,
                                         const std::vector<Value>& captures);

  /// The value outside all traces that `value` was captured from, or else `value` itself.
  static Value captured_source(Value value);
  /// Throws if a gradient of `ys` by `xs` would have to pass through something that was computed
  /// before the trace. A function sees such a value only as a capture, which has no history.
  void check_gradient_stays_inside(const std::vector<Value>& ys, const std::vector<Value>& xs);

  bool varies_with(const Value& value, const Value& source) override;

  /// The graph or eager context that it first captured from, or null.
  GraphBuilder* home() const;
  /// Builds in `target` what `value` is computed from. Throws if that includes an argument.
  Value lift(const Value& value, GraphBuilder& target);

  std::vector<Value> add(Node node) override;
  std::vector<Value> apply(Node node, std::span<const Value> inputs,
                           std::span<const Value> controls,
                           const FunctionLibrary& callees) override;
  void require_usable() const override;

 private:
  /// The last write to some state, and the reads since.
  struct History {
    NodeId write = kNoNode;
    std::vector<NodeId> reads = {};
    /// For a variable, a read that is still up to date.
    NodeId current = kNoNode;
  };

  Output adopt(const Value& outer) override;
  Value add_stand_in(const Value& outer);
  Output read(const Value& variable, const Value& handle);
  std::vector<History*> histories_of(const Node& node);

  std::string label_;
  int depth_ = 0;  // How many traces were open when it was made.
  bool is_finished_ = false;
  std::vector<Output> arguments_;
  std::vector<Value> captures_;
  /// By a capture's builder, and its output or else its variable's key.
  std::map<std::tuple<const GraphBuilder*, NodeId, int32_t, std::string>, Output> stand_ins_;
  std::map<NodeId, Value> captured_by_;  // The capture that each stand-in is for.
  std::map<NodeId, History> variable_histories_;
  History unknown_handles_;  // Each of these may be a variable's, too.
  History world_;            // For the ops that reach past handles, such as printing.
  std::vector<NodeId> effects_;
};

}  // namespace tenon::core
