// Turns a function of float32 vectors into an `ElementLoop`.
#if defined(TENON_KERNELS_MAP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_KERNELS_MAP_INL_H
#undef TENON_KERNELS_MAP_INL_H
#else
#define TENON_KERNELS_MAP_INL_H
#endif

#include <type_traits>

#include "kernels/element_kernel.h"
#include "kernels/math_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE::math {

/// An input with an element for each position.
class Stream {
 public:
  HWY_INLINE explicit Stream(const void* data) : data_(static_cast<const float*>(data)) {}
  HWY_INLINE Floats vector(int64_t at) const { return load(data_ + at); }
  HWY_INLINE Floats first(int64_t at, int64_t count) const { return load_first(data_ + at, count); }
  HWY_INLINE Floats single() const { return splat(*data_); }

 private:
  const float* data_;
};

/// An input with one element for all positions.
class Repeated {
 public:
  HWY_INLINE explicit Repeated(const void* data) : value_(*static_cast<const float*>(data)) {}
  HWY_INLINE Floats vector(int64_t /*at*/) const { return single(); }
  HWY_INLINE Floats first(int64_t /*at*/, int64_t /*count*/) const { return single(); }
  HWY_INLINE Floats single() const { return splat(value_); }

 private:
  float value_;
};

/// Passes `parameter` last, if the function takes it.
template <auto kFunction, class... Vectors>
HWY_INLINE Floats call([[maybe_unused]] float parameter, Vectors... vectors) {
  if constexpr (std::is_invocable_v<decltype(kFunction), Vectors..., float>) {
    return kFunction(vectors..., parameter);
  } else {
    return kFunction(vectors...);
  }
}

template <auto kFunction, class... Inputs>
HWY_INLINE void map(void* output, int64_t count, float parameter, Inputs... inputs) {
  auto* results = static_cast<float*>(output);
  // A masked store would stall the next op of a chain of scalars, which reads it at once.
  if (count == 1) {
    *results = hn::GetLane(call<kFunction>(parameter, inputs.single()...));
    return;
  }
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    store(call<kFunction>(parameter, inputs.vector(at)...), results + at);
  }
  if (const int64_t rest = count - at; kLanes > 1 && rest > 0) {
    store_first(call<kFunction>(parameter, inputs.first(at, rest)...), results + at, rest);
  }
}

template <auto kFunction>
void unary_loop(const void* const* inputs, void* output, int64_t count, float parameter) {
  map<kFunction>(output, count, parameter, Stream(inputs[0]));
}

template <auto kFunction, class First = Stream, class Second = Stream>
void binary_loop(const void* const* inputs, void* output, int64_t count, float parameter) {
  map<kFunction>(output, count, parameter, First(inputs[0]), Second(inputs[1]));
}

}  // namespace tenon::kernels::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
