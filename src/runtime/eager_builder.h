#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "ops/emit/graph_builder.h"
#include "runtime/eager.h"

namespace tenon::core {

class Tape;

/// The builder of eager values. It runs each op as it is given, and records it if the thread has a
/// tape. It keeps no nodes. Each op's results are in a `Cell`, which is freed with its last value.
class EagerBuilder final : public GraphBuilder {
 public:
  /// It must be owned by a `shared_ptr`.
  explicit EagerBuilder(SessionConfig config);

  EagerContext& context() { return context_; }
  /// What the value or variable holds. The caller must not change the tensor.
  Tensor read(const Value& value) const;
  /// As `read`, for numbers that go to the user, who may compute with them: tapes note the escape.
  /// Throws for a variable while a function is traced.
  Tensor take_out(const Value& value) const;
  /// Puts a mark on a variable, and gives whether it is new.
  bool mark_variable(const Value& variable, std::string_view mark);

  std::vector<Value> apply(Node node, std::span<const Value> inputs,
                           std::span<const Value> controls,
                           const FunctionLibrary& callees) override;
  Value add_variable(const std::string& name, const Value& first, bool is_trainable) override;
  std::optional<Value> handle_behind(Output output) override;
  const Fact& fact(Output output) override;
  const Node& producer(Output output) const override;
  bool is_eager() const override { return true; }
  bool varies_with(const Value& value, const Value& source) override;
  std::vector<Value> on_tape(const std::vector<Value>& results, TapeWork work) override;

 private:
  struct Cell;

  Cell& cell_at(NodeId slot) const;
  Cell& cell_of(const Value& value) const;
  std::shared_ptr<Cell> make_cell(Node node, std::vector<Tensor> outputs);
  static std::vector<Value> values_of(const std::shared_ptr<Cell>& cell);
  std::vector<Tensor> read_all(std::span<const Value> values) const;

  /// Notes an escape if the value was recorded on another thread's tape.
  void note_use_off_tape(const Value& value, const Tape* current) const;
  std::vector<Value> run_on_tape(Tape& tape, Node node, std::span<const Value> inputs,
                                 const FunctionLibrary& callees);
  std::vector<Value> record(Tape& tape, Node node, std::vector<Output> inputs,
                            std::vector<Tensor> outputs);
  Output place_on(Tape& tape, const Value& value) const;

  EagerContext context_;
  mutable std::mutex cells_mutex_;
  std::vector<Cell*> cells_;  // By slot. A value's node number is its cell's slot.
  std::vector<NodeId> free_slots_;
};

}  // namespace tenon::core
