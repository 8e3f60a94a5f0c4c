#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "ops/builders/graph_builder.h"
#include "runtime/eager.h"

namespace tenon::core {

class Tape;

/// The builder of eager values. It runs each op as it is given, and records it if the thread has a
/// tape. It keeps nothing itself: an op's results are in a cell, which their values own.
class EagerBuilder final : public GraphBuilder {
 public:
  /// It must be owned by a `shared_ptr`.
  explicit EagerBuilder(SessionConfig config);

  EagerContext& context() { return context_; }
  /// What the value or variable holds, which nobody may change.
  Tensor read(const Value& value) const;

  std::vector<Value> apply(Node node, std::span<const Value> inputs,
                           std::span<const Value> controls,
                           const FunctionLibrary& callees) override;
  Value add_variable(const std::string& name, const Value& first, bool is_trainable) override;
  std::optional<Value> handle_behind(Output output) override;
  const Fact& fact(Output output) override;
  const Node& producer(Output output) const override;
  bool is_eager() const override { return true; }
  Value companion(const Value& variable, const std::string& role,
                  FunctionRef<Value()> make) override;
  std::vector<Value> on_tape(const std::vector<Value>& results, TapeWork work) override;

 private:
  struct Cell;

  Cell& cell_at(NodeId slot) const;
  Cell& cell_of(const Value& value) const;
  std::shared_ptr<Cell> make_cell(Node node, std::vector<Tensor> outputs);
  static std::vector<Value> values_of(const std::shared_ptr<Cell>& cell);
  std::vector<Tensor> read_all(std::span<const Value> values) const;

  std::vector<Value> run_on_tape(Tape& tape, Node node, std::span<const Value> inputs,
                                 const FunctionLibrary& callees);
  std::vector<Value> record(Tape& tape, Node node, std::vector<Output> inputs,
                            std::vector<Tensor> outputs);
  Output place_on(Tape& tape, const Value& value) const;

  EagerContext context_;
  mutable std::mutex cells_mutex_;
  std::vector<Cell*> cells_;  // By slot, which is what a value has for its node.
  std::vector<NodeId> free_slots_;
};

}  // namespace tenon::core
