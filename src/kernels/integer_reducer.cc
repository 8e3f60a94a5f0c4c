// Plain loops, which the compiler vectorises for each target.
#include <algorithm>
#include <limits>

#include "kernels/reducer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer_reducer.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE {
namespace {

template <class T, Reduction kReduction>
struct IntegerLoops {
  static constexpr T kIdentity = kReduction == Reduction::kSum ? 0
                                 : kReduction == Reduction::kMinimum
                                     ? std::numeric_limits<T>::max()
                                     : std::numeric_limits<T>::min();

  static HWY_INLINE T take(T result, T x) {
    if constexpr (kReduction == Reduction::kSum) return result + x;
    return kReduction == Reduction::kMinimum ? std::min(result, x) : std::max(result, x);
  }

  static void rows(const void* input, void* output, int64_t count, int64_t length) {
    const auto* row = static_cast<const T*>(input);
    for (int64_t index = 0; index < count; ++index, row += length) {
      T result = kIdentity;
      for (int64_t i = 0; i < length; ++i) result = take(result, row[i]);
      static_cast<T*>(output)[index] = result;
    }
  }

  static void columns(const void* input, void* output, int64_t count, int64_t length,
                      int64_t stride) {
    auto* HWY_RESTRICT results = static_cast<T*>(output);
    std::fill_n(results, count, kIdentity);
    for (int64_t index = 0; index < length; ++index) {
      const T* HWY_RESTRICT row = static_cast<const T*>(input) + index * stride;
      for (int64_t i = 0; i < count; ++i) results[i] = take(results[i], row[i]);
    }
  }

  static Reducer reducer() { return {rows, columns, 0.3F}; }
};

template <class T>
std::optional<Reducer> reducer_of(Reduction reduction) {
  switch (reduction) {
    case Reduction::kSum: return IntegerLoops<T, Reduction::kSum>::reducer();
    case Reduction::kMinimum: return IntegerLoops<T, Reduction::kMinimum>::reducer();
    case Reduction::kMaximum: return IntegerLoops<T, Reduction::kMaximum>::reducer();
    default: return std::nullopt;
  }
}

std::optional<Reducer> find_integer_reducer(Reduction reduction, DType dtype) {
  switch (dtype) {
    case DType::kUInt8: return reducer_of<uint8_t>(reduction);
    case DType::kInt32: return reducer_of<int32_t>(reduction);
    case DType::kInt64: return reducer_of<int64_t>(reduction);
    default: return std::nullopt;
  }
}

}  // namespace
}  // namespace tenon::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels {

HWY_EXPORT(find_integer_reducer);

std::optional<Reducer> integer_reducer(Reduction reduction, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_integer_reducer)(reduction, dtype);
}

}  // namespace tenon::kernels
#endif
