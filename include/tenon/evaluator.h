#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tenon/session.h"
#include "tenon/value.h"

namespace tenon {

/// What an evaluator knows of a value.
struct ValueStatus {
  /// As far as it follows from what has been assigned.
  Shape shape = Shape::unknown();
  /// Whether its tensor is at hand, so that reading it computes nothing.
  bool is_valid = false;
  /// Whether its tensor is kept once computed. If not, its memory goes to other values.
  bool is_kept = false;
  bool is_frozen = false;
  /// The memory that it was last computed in: values with one number share a block. Unset for a
  /// value that was never computed, or was fused into its reader.
  std::optional<int> block = {};
  /// How often its node was computed. A loop or a branch counts as a whole.
  std::int64_t runs = 0;
};

/// Computes values on demand and remembers them, so that after an assignment only what depends on
/// it is computed again. It keeps the outputs, and each value with a reader that depends on more
/// inputs and variables than it does. The rest share memory, and are computed again if asked for.
///
/// Tensors are copied on the way in and out. Copies of an evaluator are cheap and share it; one
/// thread at a time may use it. Every failure is an `Error`, after which it can still be used.
class Evaluator {
 public:
  /// The variables start from their initial values. An output may be an effect.
  explicit Evaluator(const std::vector<Value>& outputs, const SessionOptions& options = {});
  /// Shares the variables and tables of `session`, and notices when its runs change a variable.
  Evaluator(const std::vector<Value>& outputs, const Session& session);

  /// Gives an input or a variable a tensor, a number, or what another value is now.
  void assign(const Value& target, const Operand& value);
  /// Any value of the graph. Computes only what it needs and is not valid.
  Tensor value(const Value& value);

  /// All the outputs, with an invalid tensor for an effect. Random values are drawn again, and
  /// effects on variables happen again; `value` then reads from the same draw.
  std::vector<Tensor> evaluate();
  /// Makes each `step` end by assigning `source` to `target`, an input or a variable.
  void feed_back(const Value& source, const Value& target);
  /// `evaluate`, and then all the assignments of `feed_back` at once.
  std::vector<Tensor> step();

  /// Makes the value's node a constant, with what it is now.
  void freeze(const Value& value);
  void unfreeze(const Value& value);
  /// Keeps the value out of buffer reuse and fusion, so that it stays valid once computed.
  void keep(const Value& value);

  ValueStatus status(const Value& value) const;
  /// One line, such as "#4 MatMul:0 (MatMul) float32[3,3], valid, kept, block 0, 1 run".
  std::string describe(const Value& value) const;
  /// The memory of the computed values that are kept, and of those that the last read passed
  /// through. Inputs, variables and constants do not count.
  std::size_t activation_bytes() const;

 private:
  friend std::string to_dot(const Evaluator& evaluator);
  struct Impl;

  std::shared_ptr<Impl> impl_;
};

/// The graph in Graphviz's DOT language.
std::string to_dot(const Graph& graph);
/// The part that the evaluator uses, with each node's status, and coloured by memory block.
std::string to_dot(const Evaluator& evaluator);

}  // namespace tenon
