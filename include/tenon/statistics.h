// The spread and the order of elements. Negative axes count from the end.
#pragma once

#include <cstdint>
#include <vector>

#include "tenon/math.h"

namespace tenon {

struct VarianceOptions {
  /// If empty, all of them.
  std::vector<std::int64_t> axes = {};
  bool keep_dims = false;
  /// The sum of squares is divided by the number of elements less this. 1 gives the sample's.
  double ddof = 0;
};

// These take integers as float64.

/// The variance, and its square root.
Value var(const Value& x, const VarianceOptions& options = {});
Value stddev(const Value& x, const VarianceOptions& options = {});
/// `log(sum(exp(x)))`, which does not overflow where `exp(x)` would.
Value logsumexp(const Value& x, const ReduceOptions& options = {});

/// In ascending order along an axis, with NaN last. The rank must be known unless the axis is -1.
Value sort(const Value& x, std::int64_t axis = -1);
/// The positions that `sort` takes its elements from, as int64. Equal elements keep their order.
Value argsort(const Value& x, std::int64_t axis = -1);

}  // namespace tenon
