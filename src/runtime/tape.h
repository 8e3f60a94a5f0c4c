#pragma once

#include <map>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

#include "ops/builders/graph_builder.h"
#include "runtime/eager.h"

namespace tenon::core {

/// What one thread has computed eagerly, as a graph whose tensors are all known. Transforms add
/// nodes to it as to any graph, and `evaluate` then runs those that are needed.
class Tape {
 public:
  /// The tape that this thread has, or else a new one, which it has for as long as that is held.
  static std::shared_ptr<Tape> open();
  /// Null if this thread has none.
  static std::shared_ptr<Tape> current();

  /// No two tapes have the same, and none has zero.
  uint64_t serial() const { return serial_; }
  GraphBuilder& builder() const { return *builder_; }

  /// Adds a node that has run.
  NodeId record(Node node, std::vector<Fact> outputs);
  /// What stands for an eager value that was not recorded: a constant, or a variable's handle. For
  /// the variable itself it is a read that has not run.
  Output import(const Value& value);
  /// The variable that `import` gave this read for. Invalid for any other output.
  Value variable_at(Output output) const;

  /// Runs what these need and has not run. Only their own tensors are kept.
  std::vector<Tensor> evaluate(std::span<const Output> outputs, EagerContext& context) const;

 private:
  explicit Tape(uint64_t serial) : serial_(serial) {}

  uint64_t serial_;
  std::shared_ptr<GraphBuilder> builder_ =
      std::make_shared<GraphBuilder>(std::make_shared<Graph>());
  /// By the values' builders and places, which stay theirs since `sources_` holds them.
  std::map<std::tuple<const GraphBuilder*, NodeId, int32_t>, NodeId> imports_;
  std::map<NodeId, Value> sources_;
};

}  // namespace tenon::core
