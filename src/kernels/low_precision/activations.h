// The numbers on either side of a microkernel: rounding its left operand, and finishing its sums.
#pragma once

#include <span>
#include <type_traits>

#include "kernels/epilogue.h"
#include "kernels/low_precision/microkernel.h"

namespace tenon::kernels::low_precision {

/// An array that passes between layers. It holds float32 or, if it `is_rounded`, bfloat16.
template <class Float>
class Activations {
 public:
  Activations(Float* data = nullptr, bool is_rounded = false)  // NOLINT(*-explicit-*)
      : data_(data), is_rounded_(is_rounded) {}
  operator Activations<const Float>() const {  // NOLINT(*-explicit-*)
    return {data_, is_rounded_};
  }

  bool is_rounded() const { return is_rounded_; }
  int64_t element_bytes() const { return is_rounded_ ? 2 : 4; }
  Float* floats() const { return data_; }
  auto* bytes() const {
    using Byte = std::conditional_t<std::is_const_v<Float>, const std::byte, std::byte>;
    return reinterpret_cast<Byte*>(data_);
  }
  Activations operator+(int64_t count) const {
    return {reinterpret_cast<Float*>(bytes() + count * element_bytes()), is_rounded_};
  }

 private:
  Float* data_;
  bool is_rounded_;
};

using Input = Activations<const float>;
using Output = Activations<float>;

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
  enum class Role : uint8_t {
    kPixel,
    kRemainder,  // What rounding left out of the row before. Their results are added.
    kUnused,
  };

  Quantization quantization = {};
  Role role = Role::kPixel;
};

/// The bytes that the loops below move at once, and so may read or write beyond a row.
inline constexpr int64_t kChunkBytes = 64;

struct InputRows {
  Input data;
  int64_t stride;
  int64_t count;
  int64_t length;
};

/// Copies rows that are in pieces, each `runs[i]` bytes from where its row starts.
struct Gather {
  const std::byte* from;
  int64_t from_stride;
  std::span<const int64_t> runs;
  int64_t run_bytes;
  int64_t rows;
  std::byte* to;
  int64_t to_stride;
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
  const Epilogue& epilogue;
  int64_t residual_stride;
  /// May be `values`.
  Output out;
  int64_t out_stride;
};

/// The loops of one SIMD target. Only a product whose left operand is bfloat16 may have rounded
/// activations.
struct ActivationLoops {
  Spread (*measure)(const float* values, int64_t count);
  /// Writes rows in `format`, `stride` bytes apart. Only integers need the quantisation. Unless the
  /// stride is 0, a row of other numbers is filled up with zeros to a multiple of `kChunkBytes`.
  void (*convert_rows)(const InputRows& from, LeftFormat format, Quantization quantization,
                       std::byte* to, int64_t stride);
  /// Writes rows of integers, each by its own range, and describes them in `rows`. If a few large
  /// values would leave the others only a step or two, a row is followed by its remainder, which
  /// gives it 16 bits in all. Returns the number of rows written.
  int64_t (*quantize_rows)(const InputRows& from, LeftFormat format, std::byte* to, int64_t stride,
                           LeftRow* rows);
  /// Each row is followed by `kChunkBytes` of zeros, unless the next row takes their place.
  void (*gather_runs)(const Gather& gather);
  /// Returns the number of rows of the result.
  int64_t (*finish)(const Sums& sums);
};

const ActivationLoops& activation_loops();

}  // namespace tenon::kernels::low_precision
