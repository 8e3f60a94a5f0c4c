#include "kernels/low_precision/matrix.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "kernels/scratch.h"
#include "kernels/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/low_precision/matrix.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// These are plain loops, which the compiler turns into each target's vectors. Magnitudes are
// compared as integers, by which a NaN is larger than any number.
HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::low_precision::HWY_NAMESPACE {
namespace {

HWY_INLINE int32_t magnitude_bits(float value) { return std::bit_cast<int32_t>(value) & INT32_MAX; }

/// To the nearest, and a tie to the even one.
HWY_INLINE uint32_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const bool is_nan = magnitude_bits(value) > 0x7F800000;
  return is_nan ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

/// Adding the constant rounds a small number to an integer, which then stands in the low bits.
HWY_INLINE int8_t to_int8(float value) {
  return static_cast<int8_t>(std::bit_cast<uint32_t>(value + 0x1.8p23F));
}

/// Raises each column's magnitude to those in two rows, and to that of their sum if `adds`.
void measure_columns(const float* HWY_RESTRICT first, const float* HWY_RESTRICT second,
                     int64_t columns, bool adds, int32_t* HWY_RESTRICT magnitudes) {
  const int32_t mask = adds ? INT32_MAX : 0;
  for (int64_t c = 0; c < columns; ++c) {
    const int32_t larger = std::max(magnitude_bits(first[c]), magnitude_bits(second[c]));
    const int32_t sum = magnitude_bits(first[c] + second[c]) & mask;
    magnitudes[c] = std::max(magnitudes[c], std::max(larger, sum));
  }
}

/// The same for one contiguous column.
int32_t measure_column(const float* column, int64_t depth, bool adds) {
  int32_t largest = 0;
  for (int64_t k = 0; k < depth; ++k) largest = std::max(largest, magnitude_bits(column[k]));
  for (int64_t k = 0; adds && k < depth / 2; ++k) {
    largest = std::max(largest, magnitude_bits(column[2 * k] + column[2 * k + 1]));
  }
  return largest;
}

/// Makes a row of words from two rows of numbers, or from four if there are `factors`.
void weave_rows(const float* const* rows, int64_t columns, const float* HWY_RESTRICT factors,
                uint32_t* HWY_RESTRICT words, int32_t* HWY_RESTRICT sums) {
  const float* HWY_RESTRICT first = rows[0];
  const float* HWY_RESTRICT second = rows[1];
  if (factors == nullptr) {
    for (int64_t c = 0; c < columns; ++c) {
      words[c] = to_bfloat16(first[c]) | to_bfloat16(second[c]) << 16;
    }
    return;
  }
  const float* HWY_RESTRICT third = rows[2];
  const float* HWY_RESTRICT fourth = rows[3];
  for (int64_t c = 0; c < columns; ++c) {
    uint32_t word = 0;
    int32_t sum = 0;
    for (const float value : {fourth[c], third[c], second[c], first[c]}) {
      const int8_t integer = to_int8(value * factors[c]);
      word = word << 8 | static_cast<uint8_t>(integer);
      sum += integer;
    }
    words[c] = word;
    sums[c] += sum;
  }
}

/// Rounds a contiguous column, to int8 if there is a `factor`, and then gives the integers' sum.
int32_t round_column(const float* HWY_RESTRICT column, int64_t depth, const float* factor,
                     void* words) {
  if (factor == nullptr) {
    auto* HWY_RESTRICT halves = static_cast<uint16_t*>(words);
    for (int64_t k = 0; k < depth; ++k) halves[k] = static_cast<uint16_t>(to_bfloat16(column[k]));
    return 0;
  }
  auto* HWY_RESTRICT integers = static_cast<int8_t*>(words);
  const float by = *factor;
  int32_t sum = 0;
  for (int64_t k = 0; k < depth; ++k) sum += integers[k] = to_int8(column[k] * by);
  return sum;
}

}  // namespace
}  // namespace tenon::kernels::low_precision::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels::low_precision {
namespace {

HWY_EXPORT(measure_columns);
HWY_EXPORT(measure_column);
HWY_EXPORT(weave_rows);
HWY_EXPORT(round_column);

// The floats that are read at once. They stay in the L2 cache.
constexpr int64_t kBandFloats = 48 * 1024;

}  // namespace

class Matrix::Packer {
 public:
  explicit Packer(const Matrix& matrix)
      : matrix_(matrix),
        is_int8_(matrix.precision_ == Precision::kInt8),
        limits_pairs_(matrix.kernel_ != nullptr && matrix.kernel_->limits_pairs) {}

  /// Each raw row is a column. A panel's columns are rounded, and then transposed.
  void pack_transposed(RowReader read) const {
    const int64_t depth = matrix_.depth_;
    const int64_t width = matrix_.panel_columns_;
    const int64_t words = matrix_.words_;
    std::vector<uint32_t> rounded(width * words);
    const auto take = [&](Range columns, const float* band) {
      for (int64_t column = columns.begin; column < columns.end; ++column, band += depth) {
        const float factor = is_int8_ ? set_scale(column, HWY_DYNAMIC_DISPATCH(measure_column)(
                                                              band, depth, limits_pairs_))
                                      : 0;
        const int64_t place = column % width;
        const int32_t sum = HWY_DYNAMIC_DISPATCH(round_column)(
            band, depth, is_int8_ ? &factor : nullptr, rounded.data() + place * words);
        if (matrix_.sums_ != nullptr) matrix_.sums_[column] = static_cast<float>(sum);
        if (width == 1) {
          std::ranges::copy(rounded, matrix_.panels_ + column * words);
        } else if (place == width - 1 || column == matrix_.columns_ - 1) {
          transpose_words(rounded.data(), words, matrix_.panels_ + (column - place) * words, width,
                          place + 1, words);
        }
      }
    };
    read(ceil_div(kBandFloats, depth), take);
  }

  /// An int8 matrix is read twice, since its scales depend on all its rows.
  void pack_by_rows(RowReader read) const {
    const int64_t columns = matrix_.columns_;
    const int64_t width = matrix_.panel_columns_;
    const int64_t per_word = weights_per_word(matrix_.precision_);
    const int64_t band_rows = round_up(ceil_div(kBandFloats, columns), 4);
    const std::vector<float> zero_row(columns);
    const auto row_at = [&](Range rows, const float* band, int64_t row) {
      return row < rows.end ? band + (row - rows.begin) * columns : zero_row.data();
    };
    std::vector<float> factors(columns);
    std::vector<int32_t> sums(columns);
    if (is_int8_) {
      std::vector<int32_t> magnitudes(columns);
      read(band_rows, [&](Range rows, const float* band) {
        for (int64_t row = rows.begin; row < rows.end; row += 2) {
          HWY_DYNAMIC_DISPATCH(measure_columns)(row_at(rows, band, row),
                                                row_at(rows, band, row + 1), columns, limits_pairs_,
                                                magnitudes.data());
        }
      });
      for (int64_t c = 0; c < columns; ++c) factors[c] = set_scale(c, magnitudes[c]);
    }
    std::vector<uint32_t> woven(columns);
    read(band_rows, [&](Range rows, const float* band) {
      for (int64_t row = rows.begin; row < rows.end; row += per_word) {
        std::array<const float*, 4> sources{};
        for (int64_t i = 0; i < per_word; ++i) sources[i] = row_at(rows, band, row + i);
        HWY_DYNAMIC_DISPATCH(weave_rows)(sources.data(), columns,
                                         is_int8_ ? factors.data() : nullptr, woven.data(),
                                         sums.data());
        for (int64_t c = 0; c < columns; c += width) {
          std::copy_n(woven.data() + c, std::min(width, columns - c),
                      matrix_.panels_ + c * matrix_.words_ + row / per_word * width);
        }
      }
    });
    if (matrix_.sums_ != nullptr) std::ranges::copy(sums, matrix_.sums_);
  }

 private:
  /// Gives the factor that turns the column's numbers into integers.
  float set_scale(int64_t column, int32_t magnitude_bits) const {
    // The scale of anything smaller would be flushed to zero.
    constexpr float kLeast = 0x1p-118F;
    const auto magnitude = std::bit_cast<float>(magnitude_bits);
    const bool is_finite = std::isfinite(magnitude);
    matrix_.scales_[column] = is_finite ? magnitude / 127 : std::numeric_limits<float>::quiet_NaN();
    return is_finite && magnitude >= kLeast ? 127 / magnitude : 0;
  }

  const Matrix& matrix_;
  const bool is_int8_;
  const bool limits_pairs_;
};

Matrix::Matrix(Precision precision, const Microkernel* kernel, int64_t depth, int64_t columns)
    : precision_(precision),
      kernel_(kernel),
      depth_(depth),
      columns_(columns),
      panel_columns_(kernel != nullptr ? kernel->panel_columns : 1),
      words_(round_up(ceil_div(depth, weights_per_word(precision)),
                      kernel != nullptr ? kernel->word_step : 1)) {}

int64_t Matrix::bytes() const {
  const int64_t vectors = precision_ != Precision::kInt8 ? 0 : kernel_ != nullptr ? 2 : 1;
  return round_up(columns_, panel_columns_) * (words_ + vectors) * int64_t{sizeof(uint32_t)};
}

void Matrix::pack(RowReader read, bool is_transposed, void* memory) {
  std::memset(memory, 0, bytes());
  const int64_t padded = round_up(columns_, panel_columns_);
  panels_ = static_cast<uint32_t*>(memory);
  if (precision_ == Precision::kInt8) {
    scales_ = static_cast<float*>(memory) + padded * words_;
    if (kernel_ != nullptr) sums_ = scales_ + padded;
  }
  const Packer packer(*this);
  is_transposed ? packer.pack_transposed(read) : packer.pack_by_rows(read);
}

void Matrix::unpack_column(int64_t column, float* to) const {
  const int64_t place = column % panel_columns_;
  const uint32_t* const words = panel(column - place) + place;
  if (precision_ == Precision::kBFloat16) {
    for (int64_t k = 0; k < depth_; ++k) {
      to[k] = std::bit_cast<float>(words[k / 2 * panel_columns_] >> (k % 2 * 16) << 16);
    }
    return;
  }
  const float scale = scales_[column];
  if (panel_columns_ == 1) {
    const auto* integers = reinterpret_cast<const int8_t*>(words);
    for (int64_t k = 0; k < depth_; ++k) to[k] = scale * static_cast<float>(integers[k]);
    return;
  }
  for (int64_t k = 0; k < depth_; ++k) {
    const auto integer = static_cast<int8_t>(words[k / 4 * panel_columns_] >> (k % 4 * 8));
    to[k] = scale * static_cast<float>(integer);
  }
}

}  // namespace tenon::kernels::low_precision
#endif
