#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <tuple>
#include <vector>

#include "ops/emit/graph_builder.h"
#include "runtime/eager.h"

namespace tenon::core {

/// A record of what one thread has computed eagerly, as a graph whose tensors are all known.
/// Transforms add nodes to it as to any graph, and `evaluate` then runs those that are needed.
///
/// A value *escapes* when its numbers are taken where the tape cannot follow, as by `to_tensor` or
/// by an op on another thread. They may come back in any later constant. So each such constant is
/// recorded as the result of an op without a gradient, whose inputs are all the values that have
/// escaped. A gradient that would miss a path then fails, and all others are unaffected.
class Tape {
 public:
  /// This thread's tape. If it has none, a new one, which lasts for as long as the pointer is held.
  static std::shared_ptr<Tape> open();
  /// Null if this thread has none.
  static std::shared_ptr<Tape> current();
  /// A counter by which `import` tells whether a value was made before or after an escape.
  static uint64_t now();

  /// Identifies the tape. It is never zero.
  uint64_t serial() const { return serial_; }
  GraphBuilder& builder() const { return *builder_; }

  /// Adds a node that has run.
  NodeId record(Node node, std::vector<Fact> outputs);
  /// The node for an eager value that was not recorded, and was made at the time `made_at`: a
  /// constant, a variable's handle, or for the variable itself a read that has not run.
  Output import(const Value& value, uint64_t made_at = 0);
  /// The variable that `import` gave this read for. Invalid for any other output.
  Value variable_at(Output output) const;
  /// Any thread may call this.
  void note_escape(Output output);

  /// Runs what these need and has not run. Only their own tensors are kept.
  std::vector<Tensor> evaluate(std::span<const Output> outputs, EagerContext& context) const;

 private:
  explicit Tape(uint64_t serial) : serial_(serial) {}

  NodeId add(Node node, std::vector<Fact> outputs);
  /// Makes a constant depend on all that has escaped.
  void link_to_escapes(Node& constant);

  uint64_t serial_;
  std::shared_ptr<GraphBuilder> builder_ =
      std::make_shared<GraphBuilder>(std::make_shared<Graph>());
  /// By builder and place. `sources_` keeps the values alive, so that no other takes their place.
  std::map<std::tuple<const GraphBuilder*, NodeId, int32_t>, NodeId> imports_;
  std::map<NodeId, Value> sources_;

  std::atomic<uint64_t> first_escape_ = UINT64_MAX;  // Its time.
  std::mutex escapes_mutex_;
  std::vector<Output> new_escapes_;  // Those that no node has as inputs yet.
  NodeId all_escapes_ = kNoNode;     // A node that depends on all the others.
};

}  // namespace tenon::core
