#pragma once

#include <vector>

#include "graph/op_context.h"

namespace tenon::core {

/// A ragged tensor, which a variant may hold.
struct Ragged : Object {
  static constexpr std::string_view kKind = "ragged tensor";
  std::string_view kind() const override { return kKind; }

  /// Outermost first. Each divides the rows of the next, and the last those of `values`.
  std::vector<Ints> splits;
  Tensor values;

  int ragged_rank() const { return static_cast<int>(splits.size()); }
  /// The number of rows that `splits[level]` describes. The level after the last is the values'.
  int64_t rows_at(int level) const {
    return level < ragged_rank() ? std::ssize(splits[level]) - 1 : values.shape()[0];
  }
};

/// Checks the shapes of a ragged tensor that is an op's first `ragged_rank + 1` inputs, and returns
/// that of its values.
Shape check_ragged_inputs(const OpContext& op, int ragged_rank);
Ragged read_ragged_inputs(const Run& op, int ragged_rank);

/// States that the op's outputs are a ragged tensor whose values have rows like those of `values`.
void infer_ragged_outputs(Infer& op, const Shape& values);
void set_ragged_outputs(Run& op, const Ragged& ragged);

/// The splits that group a list into the dimensions of `shape`, one for each but the first.
std::vector<Ints> uniform_splits(const Shape& shape);

/// The given rows of `level`, which must be in range, without the levels above.
Ragged take_ragged_rows(const Ragged& ragged, int level, Ints rows);

}  // namespace tenon::core
