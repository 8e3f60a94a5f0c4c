// Norms and linear algebra. A matrix is the last two axes of a value, and any others are a batch.
// Norms, `inv` and `solve` take integers as float64.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "tenon/value.h"

namespace tenon {

struct NormOptions {
  /// Positive. Infinity gives the largest magnitude.
  double order = 2;
  /// If empty, all of them.
  std::vector<std::int64_t> axes = {};
  bool keep_dims = false;
};

/// The norm of the elements along these axes, taken as one vector.
Value norm(const Value& x, const NormOptions& options = {});
/// `x`, scaled down if need be so that the 2-norm of all its elements is at most `limit`.
Value clip_by_norm(const Value& x, const Operand& limit);

/// A singular matrix is an `Error` when the graph runs.
Value inv(const Value& matrix);
/// The `x` for which `matmul(a, x)` is `b`. Both have the same batch, or `b` is a vector and `a` a
/// single matrix.
Value solve(const Operand& a, const Operand& b);
/// The sum of the diagonal.
Value trace(const Value& matrix);

/// `matrix` with zeros above, or below, a diagonal. That is the main one if `diagonal` is 0, and
/// lies above it if that is positive.
Value tril(const Value& matrix, std::int64_t diagonal = 0);
Value triu(const Value& matrix, std::int64_t diagonal = 0);

/// Products and sums in NumPy's notation, such as "bij,bjk->bik". A label has one length wherever
/// it stands, whereas the axes of an ellipsis broadcast. Of more than two operands, the pair with
/// the smallest product is taken first.
Value einsum(std::string_view subscripts, const std::vector<Operand>& operands);

}  // namespace tenon
