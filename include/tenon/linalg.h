// Norms and linear algebra. A matrix is the last two axes of a value, and any others are a batch.
// But for `trace`, these take integers as float64.
#pragma once

#include <cstdint>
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

}  // namespace tenon
