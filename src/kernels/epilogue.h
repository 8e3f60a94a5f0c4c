// What a product or convolution does to its results before they leave the cache.
#pragma once

#include <limits>

#include "base/integers.h"

namespace tenon::kernels {

class FormulaPlan;
struct Grid;

/// NaN passes through.
struct Clamp {
  static constexpr float kNoLimit = std::numeric_limits<float>::infinity();

  float low = -kNoLimit;
  float high = kNoLimit;

  bool has_effect() const { return low != -kNoLimit || high != kNoLimit; }
};

/// `snap_to_grid(activation(clamp(result * scales + bias + residual)))`. Each part may be left out.
struct Epilogue {
  /// One for each column or channel.
  const float* bias = nullptr;
  /// Laid out as the result.
  const float* residual = nullptr;
  Clamp clamp = {};
  const FormulaPlan* activation = nullptr;
  /// One for each column or channel. A depthwise convolution has none: its filter is scaled.
  const float* scales = nullptr;
  const Grid* grid = nullptr;
  /// Whether `residual` really points to bfloat16, which only a product in bfloat16 allows.
  bool has_rounded_residual = false;

  /// The same, for the result from this element on.
  Epilogue from(int64_t element) const {
    Epilogue later = *this;
    if (residual == nullptr) return later;
    const int64_t bytes = element * (has_rounded_residual ? 2 : 4);
    later.residual =
        reinterpret_cast<const float*>(reinterpret_cast<const char*>(residual) + bytes);
    return later;
  }

  bool activates() const { return activation != nullptr || grid != nullptr; }
  /// Applies just the activation and the grid, in place, to a block of a matrix.
  void activate(float* block, int64_t rows, int64_t columns, int64_t row_stride) const {
    if (activates()) run_activation(block, rows, columns, row_stride);
  }
  void run_activation(float* block, int64_t rows, int64_t columns, int64_t row_stride) const;
};

/// Where a microkernel's sums go.
struct TileOutput {
  float* out;
  int64_t row_stride;
  const float* addend;  // Laid out as `out`. May be null, or `out` itself.
  const Clamp* clamp;   // May be null.
};

}  // namespace tenon::kernels
