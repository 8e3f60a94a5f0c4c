#include "kernels/softmax.h"

#include <algorithm>
#include <array>
#include <cmath>

#include <numeric>
#include <span>

#include "kernels/double_math.h"
#include "kernels/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/softmax.cc"
#include <hwy/foreach_target.h>

#include "kernels/math_inl.h"

// A NaN in a row spoils its sum and with that every result, so the maxima here need not mind NaN.

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using math::Floats;
using math::kLanes;
using math::load;
using math::splat;
using math::store;

// No vector is longer, so every other row holds a whole one.
constexpr int64_t kShortRow = 16;

float row_maximum(const float* row, int64_t length) {
  Floats even = load(row);
  Floats odd = load(row + length - kLanes);
  int64_t at = kLanes;
  for (; at + 2 * kLanes <= length; at += 2 * kLanes) {
    even = hn::Max(even, load(row + at));
    odd = hn::Max(odd, load(row + at + kLanes));
  }
  if (at + kLanes <= length) even = hn::Max(even, load(row + at));
  return hn::GetLane(hn::MaxOfLanes(math::FloatTag(), hn::Max(even, odd)));
}

template <bool kLog>
void long_row(const float* logits, float* results, int64_t length) {
  const Floats maximum = splat(row_maximum(logits, length));
  // The last vector ends with the row, and so may overlap the one before it.
  const int64_t body = (length - 1) / kLanes * kLanes;
  const Floats last_shifted = load(logits + length - kLanes) - maximum;
  const Floats last = math::bounded_exp(last_shifted);
  Floats partial = hn::IfThenZeroElse(hn::FirstN(math::FloatTag(), body + kLanes - length), last);

  constexpr int64_t kBlock = 64 * kLanes;  // Longer sums would lose bits in float32.
  double total = 0;
  int64_t at = 0;
  do {
    for (const int64_t end = std::min(at + kBlock, body); at < end; at += kLanes) {
      const Floats shifted = load(logits + at) - maximum;
      const Floats power = math::bounded_exp(shifted);
      partial = partial + power;
      store(kLog ? shifted : power, results + at);
    }
    total += math::sum_of_lanes(partial);
    partial = splat(0);
  } while (at < body);

  const auto sum = static_cast<float>(total);
  const Floats norm = kLog ? math::log(splat(sum)) : splat(1 / sum);
  for (at = 0; at < body; at += kLanes) {
    store(kLog ? load(results + at) - norm : load(results + at) * norm, results + at);
  }
  store(kLog ? last_shifted - norm : last * norm, results + length - kLanes);
}

/// Transposes blocks of rows, so that each row has a lane to itself.
template <bool kLog>
void short_rows(const float* logits, float* results, int64_t rows, int64_t length) {
  constexpr int64_t kBlock = 64;
  alignas(64) float columns[kShortRow][kBlock];
  for (int64_t first = 0; first < rows; first += kBlock) {
    const int64_t count = std::min(kBlock, rows - first);
    for (int64_t i = 0; i < length; ++i) {
      store(splat(0), &columns[i][(count - 1) / kLanes * kLanes]);
      for (int64_t row = 0; row < count; ++row)
        columns[i][row] = logits[(first + row) * length + i];
    }
    for (int64_t row = 0; row < count; row += kLanes) {
      Floats maximum = load(&columns[0][row]);
      for (int64_t i = 1; i < length; ++i) maximum = hn::Max(maximum, load(&columns[i][row]));
      Floats sum = splat(0);
      for (int64_t i = 0; i < length; ++i) {
        const Floats shifted = load(&columns[i][row]) - maximum;
        const Floats power = math::bounded_exp(shifted);
        sum = sum + power;
        store(kLog ? shifted : power, &columns[i][row]);
      }
      const Floats norm = kLog ? math::log(sum) : splat(1) / sum;
      for (int64_t i = 0; i < length; ++i) {
        const Floats value = load(&columns[i][row]);
        store(kLog ? value - norm : value * norm, &columns[i][row]);
      }
    }
    for (int64_t i = 0; i < length; ++i) {
      for (int64_t row = 0; row < count; ++row)
        results[(first + row) * length + i] = columns[i][row];
    }
  }
}

template <bool kLog>
void any_rows(const float* logits, float* results, int64_t rows, int64_t length) {
  if (length < kShortRow) return short_rows<kLog>(logits, results, rows, length);
  for (int64_t row = 0; row < rows; ++row) {
    long_row<kLog>(logits + row * length, results + row * length, length);
  }
}

/// The two numbers as one word of bfloat16. They are from 0 to 1, or a NaN that the sum has too.
HWY_INLINE Floats pair_up(Floats first, Floats second) {
  const hn::RebindToUnsigned<math::FloatTag> tag;
  const auto half = hn::Set(tag, 0x8000);
  const auto low = hn::ShiftRight<16>(hn::Add(hn::BitCast(tag, first), half));
  const auto high = hn::And(hn::Add(hn::BitCast(tag, second), half), hn::Set(tag, 0xFFFF0000));
  return hn::BitCast(math::FloatTag(), hn::Or(low, high));
}

void float_columns(ColumnBlock block, float* factors) {
  const auto [values, rows, width, scale, addends, pairs] = block;
  for (int64_t column = 0; column < width; column += kLanes) {
    float* const top = values + column;
    // Two rows at a time, so that no step waits for the one before.
    Floats even = splat(-math::kInfinity);
    Floats odd = even;
    for (int64_t row = 0; row < rows; ++row) {
      Floats logits = load(top + row * width) * splat(scale);
      for (const RowAddend& addend : addends) logits += splat(addend.data[row * addend.stride]);
      store(logits, top + row * width);
      const Floats larger = hn::Max(even, logits);
      even = odd;
      odd = larger;
    }
    const Floats maximum = hn::Max(even, odd);
    even = odd = splat(0);
    for (int64_t row = 0; row < rows; row += 2) {
      const bool has_second = row + 1 < rows;
      const Floats first = math::bounded_exp(load(top + row * width) - maximum);
      const Floats second =
          has_second ? math::bounded_exp(load(top + (row + 1) * width) - maximum) : splat(0);
      even += first;
      odd += second;
      if (pairs != nullptr) {
        store(pair_up(first, second), pairs + row / 2 * width + column);
      } else {
        store(first, top + row * width);
        if (has_second) store(second, top + (row + 1) * width);
      }
    }
    store(splat(1) / (even + odd), factors + column);
  }
}

void float_rows(const float* logits, float* results, int64_t rows, int64_t length, bool is_log) {
  (is_log ? any_rows<true> : any_rows<false>)(logits, results, rows, length);
}

}  // namespace
}  // namespace tenon::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels {
namespace {

HWY_EXPORT(float_rows);
HWY_EXPORT(float_columns);

void normalize_rows(const float* logits, float* results, int64_t rows, int64_t length,
                    bool is_log) {
  HWY_DYNAMIC_DISPATCH(float_rows)(logits, results, rows, length, is_log);
}

void normalize_rows(const double* logits, double* results, int64_t rows, int64_t length,
                    bool is_log) {
  // The powers of whole rows are taken at once, since short ones would not fill the vectors.
  constexpr int64_t kAtOnce = 1024;
  const int64_t block_size = std::max<int64_t>(1, kAtOnce / length) * length;
  thread_local Scratch<double> scratch;
  for (int64_t left = rows * length; left > 0; left -= block_size) {
    const int64_t size = std::min(left, block_size);
    for (int64_t start = 0; start < size; start += length) {
      double maximum = logits[start];
      for (int64_t i = start; i < start + length; ++i) maximum = std::max(maximum, logits[i]);
      for (int64_t i = start; i < start + length; ++i) results[i] = logits[i] - maximum;
    }
    double* const powers = is_log ? scratch.reserve(size) : results;
    exponentiate(results, powers, size);
    for (int64_t start = 0; start < size; start += length) {
      const double sum = std::reduce(powers + start, powers + start + length);
      const double term = is_log ? std::log(sum) : 1 / sum;
      for (double& x : std::span(results + start, length)) x = is_log ? x - term : x * term;
    }
    logits += size;
    results += size;
  }
}

template <class T>
void normalize(const T* logits, T* results, int64_t rows, int64_t length, const Threads& threads,
               bool is_log) {
  if (length == 0) return;
  threads.for_ranges(rows, 2.0 * length + 20, [&](int64_t begin, int64_t end) {
    normalize_rows(logits + begin * length, results + begin * length, end - begin, length, is_log);
  });
}

}  // namespace

void softmax(const float* logits, float* results, int64_t rows, int64_t length,
             const Threads& threads) {
  normalize(logits, results, rows, length, threads, false);
}

void softmax(const double* logits, double* results, int64_t rows, int64_t length,
             const Threads& threads) {
  normalize(logits, results, rows, length, threads, false);
}

void exponentiate_columns(const ColumnBlock& block, float* factors) {
  HWY_DYNAMIC_DISPATCH(float_columns)(block, factors);
}

void log_softmax(const float* logits, float* results, int64_t rows, int64_t length,
                 const Threads& threads) {
  normalize(logits, results, rows, length, threads, true);
}

void log_softmax(const double* logits, double* results, int64_t rows, int64_t length,
                 const Threads& threads) {
  normalize(logits, results, rows, length, threads, true);
}

}  // namespace tenon::kernels
#endif
