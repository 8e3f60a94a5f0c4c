#include "kernels/reducer.h"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/reducer.cc"
#include <hwy/foreach_target.h>

#include "kernels/math_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using math::Floats;
using math::kLanes;
using math::load;
using math::load_first;
using math::splat;

// `take` brings elements into an accumulator, `join` merges two accumulators, and `fold` merges the
// lanes of one.

struct Sum {
  static constexpr float kIdentity = 0;
  static HWY_INLINE Floats take(Floats sum, Floats x) { return sum + x; }
  static HWY_INLINE Floats join(Floats a, Floats b) { return a + b; }
  static HWY_INLINE float fold(Floats sum) { return math::sum_of_lanes(sum); }
};

struct SumOfSquares : Sum {
  static HWY_INLINE Floats take(Floats sum, Floats x) { return hn::MulAdd(x, x, sum); }
};

struct Product {
  static constexpr float kIdentity = 1;
  static HWY_INLINE Floats take(Floats product, Floats x) { return product * x; }
  static HWY_INLINE Floats join(Floats a, Floats b) { return a * b; }
  static HWY_INLINE float fold(Floats product) {
    std::array<float, kLanes> lanes;
    math::store(product, lanes.data());
    float result = 1;
    for (const float lane : lanes) result *= lane;
    return result;
  }
};

template <bool kLargest>
struct Extreme {
  static constexpr float kIdentity = kLargest ? -math::kInfinity : math::kInfinity;
  static HWY_INLINE Floats take(Floats best, Floats x) {
    return kLargest ? math::maximum(x, best) : math::minimum(x, best);
  }
  static HWY_INLINE Floats join(Floats a, Floats b) { return take(a, b); }
  static HWY_INLINE float fold(Floats best) {
    const math::FloatTag tag;
    if (!hn::AllFalse(tag, hn::IsNaN(best))) return std::numeric_limits<float>::quiet_NaN();
    // Highway's portable MaxOfLanes and MinOfLanes turn an infinity into the largest finite value.
    if (hn::AllTrue(tag, best == math::splat(hn::GetLane(best)))) return hn::GetLane(best);
    return hn::GetLane(kLargest ? hn::MaxOfLanes(tag, best) : hn::MinOfLanes(tag, best));
  }
};

/// Four accumulators, so that no step waits for the one before it.
template <class Rule>
struct Accumulators {
  static constexpr int kCount = 4;

  HWY_INLINE Accumulators() {
    for (Floats& part : parts) part = splat(Rule::kIdentity);
  }
  HWY_INLINE void take(int index, Floats x) { parts[index] = Rule::take(parts[index], x); }
  HWY_INLINE void take_neighbours(const float* from) {
    for (int i = 0; i < kCount; ++i) take(i, load(from + i * kLanes));
  }
  HWY_INLINE Floats joined() const {
    return Rule::join(Rule::join(parts[0], parts[1]), Rule::join(parts[2], parts[3]));
  }

  Floats parts[kCount];
};

template <class Rule>
void reduce_rows(const void* input, void* output, int64_t count, int64_t length) {
  constexpr int64_t kStep = Accumulators<Rule>::kCount * kLanes;
  const Floats identity = splat(Rule::kIdentity);
  const auto* row = static_cast<const float*>(input);
  for (int64_t index = 0; index < count; ++index, row += length) {
    Floats result = identity;
    int64_t at = 0;
    if (length >= kStep) {
      Accumulators<Rule> accumulators;
      for (; at + kStep <= length; at += kStep) accumulators.take_neighbours(row + at);
      result = accumulators.joined();
    }
    for (; at + kLanes <= length; at += kLanes) result = Rule::take(result, load(row + at));
    if (at < length) result = Rule::take(result, load_first(row + at, length - at, identity));
    static_cast<float*>(output)[index] = Rule::fold(result);
  }
}

template <class Rule>
void reduce_columns(const void* input, void* output, int64_t count, int64_t length,
                    int64_t stride) {
  constexpr int kCount = Accumulators<Rule>::kCount;
  const auto* first_row = static_cast<const float*>(input);
  auto* results = static_cast<float*>(output);
  int64_t column = 0;
  for (; column + kCount * kLanes <= count; column += kCount * kLanes) {
    Accumulators<Rule> accumulators;
    for (int64_t row = 0; row < length; ++row) {
      accumulators.take_neighbours(first_row + row * stride + column);
    }
    for (int i = 0; i < kCount; ++i)
      math::store(accumulators.parts[i], results + column + i * kLanes);
  }
  // The remaining columns are too few for four vectors, so the accumulators take turns at rows.
  for (; column < count; column += kLanes) {
    const int64_t width = std::min(kLanes, count - column);
    const float* top = first_row + column;
    Accumulators<Rule> accumulators;
    int64_t row = 0;
    for (; row + kCount <= length; row += kCount) {
      for (int i = 0; i < kCount; ++i)
        accumulators.take(i, load_first(top + (row + i) * stride, width));
    }
    for (; row < length; ++row) accumulators.take(0, load_first(top + row * stride, width));
    math::store_first(accumulators.joined(), results + column, width);
  }
}

template <class Rule>
Reducer reducer() {
  return {.rows = reduce_rows<Rule>, .columns = reduce_columns<Rule>, .cycles = 0.2F};
}

Reducer find_reducer(Reduction reduction) {
  switch (reduction) {
    case Reduction::kSum: return reducer<Sum>();
    case Reduction::kSumOfSquares: return reducer<SumOfSquares>();
    case Reduction::kProduct: return reducer<Product>();
    case Reduction::kMinimum: return reducer<Extreme<false>>();
    case Reduction::kMaximum: return reducer<Extreme<true>>();
  }
  return {};
}

}  // namespace
}  // namespace tenon::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels {

HWY_EXPORT(find_reducer);

Reducer float_reducer(Reduction reduction) { return HWY_DYNAMIC_DISPATCH(find_reducer)(reduction); }

}  // namespace tenon::kernels
#endif
