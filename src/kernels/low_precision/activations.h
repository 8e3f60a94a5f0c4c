// The float32 on either side of a microkernel: rounding its left operand, and finishing its sums.
#pragma once

#include <span>

#include "kernels/epilogue.h"
#include "kernels/low_precision/microkernel.h"

namespace tenon::kernels::low_precision {

/// What decides how some numbers are quantised.
struct Spread {
  float low = 0;  // The range always holds zero.
  float high = 0;
  float magnitudes = 0;  // Their sum, which is not finite if one of them is not.
  float nonzeros = 0;

  void include(const Spread& other);
};

/// An integer `q` stands for `scale * (q - zero_point)`. Zero is exact, and so is padding.
struct Quantization {
  float scale = 1;
  float zero_point = 0;

  /// One that just covers the numbers. Its scale is NaN if one of them is not finite.
  static Quantization covering(const Spread& spread, LeftFormat format);
};

struct LeftRow {
  Quantization quantization;
  /// Whether it holds what rounding left out of the row before. Their results are added.
  bool is_remainder = false;
};

/// A microkernel's sums, and where they go. All arrays start at the job's first column.
struct Sums {
  float* values;
  int64_t stride;
  std::span<const LeftRow> rows;
  int64_t columns;
  /// Of int8 weights, and otherwise null. The sums are null too if `values` are not integers.
  const float* weight_scales;
  const float* weight_sums;
  /// Its activation is left to the caller.
  Epilogue epilogue;
  float* out;
  int64_t out_stride;
};

/// The loops of one SIMD target.
struct ActivationLoops {
  Spread (*measure)(const float* values, int64_t count);
  /// Writes `count` numbers in `format`. Only integers need the quantisation.
  void (*convert)(const float* values, int64_t count, LeftFormat format, Quantization quantization,
                  std::byte* to);
  /// Writes a row's integers at `to`, and describes it in `rows`. If a few large values would leave
  /// the others only a step or two, the row's remainder follows `stride` bytes later, which gives
  /// it 16 bits in all. Returns the number of rows written.
  int (*quantize_row)(const float* values, int64_t count, LeftFormat format, std::byte* to,
                      int64_t stride, LeftRow* rows);
  void (*finish)(const Sums& sums);
};

const ActivationLoops& activation_loops();

}  // namespace tenon::kernels::low_precision
