// Vectorised casts between float32 and the dtypes that models mostly cast it to and from, and the
// rounding by which a quantisation-aware model imitates one.
#pragma once

#include "base/integers.h"
#include "tenon/dtype.h"

namespace tenon::kernels {

/// Converts `count` elements, with the results of `convert_elements`.
using ConvertLoop = void (*)(const void* from, void* to, int64_t count);

/// Null if the best SIMD target has none for these dtypes.
ConvertLoop convert_loop(DType from, DType to);

/// Evenly spaced values from `min` to `max`, one of which is zero.
struct Grid {
  float min;
  float max;
  float step;
  float steps_to_zero;
  /// A range that training has not set yet makes everything zero.
  bool is_unset;
};

/// Moves each value to the grid's nearest, with the arithmetic of FakeQuantWithMinMaxVars. `to` may
/// be `from`. Each row has `count` values.
void snap_to_grid(const Grid& grid, const float* from, float* to, int64_t count, int64_t rows = 1,
                  int64_t row_stride = 0);

}  // namespace tenon::kernels
