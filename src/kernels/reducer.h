// The inner loops of reductions.
#pragma once

#include <optional>

#include "base/integers.h"
#include "tenon/dtype.h"

namespace tenon::kernels {

enum class Reduction : uint8_t { kSum, kSumOfSquares, kProduct, kMinimum, kMaximum };

/// One reduction for one dtype. Reducing no elements gives its identity.
struct Reducer {
  /// Reduces each of `count` contiguous rows of `length` elements.
  void (*rows)(const void* input, void* output, int64_t count, int64_t length);
  /// Reduces each of `count` neighbouring columns, whose `length` elements lie `stride` apart.
  void (*columns)(const void* input, void* output, int64_t count, int64_t length, int64_t stride);
  /// The rough cost of an element.
  float cycles;
};

/// The float32 loops for the best SIMD target. A NaN comes through every reduction.
Reducer float_reducer(Reduction reduction);

/// The same for the sums and extremes of the commonest integer dtypes.
std::optional<Reducer> integer_reducer(Reduction reduction, DType dtype);

}  // namespace tenon::kernels
