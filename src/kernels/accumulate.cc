#include "kernels/accumulate.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/accumulate.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Does the whole vectors of channels from `c` on, and gives the first channel that is left.
template <class D>
HWY_INLINE int64_t add_vectors(D d, Pixels<float> sums, Pixels<const float> a,
                               Pixels<const float> b, int64_t count, int64_t c, int64_t channels) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (; c + lanes <= channels; c += lanes) {
    const float* left = a.data + c;
    const float* right = b.data + c;
    float* to = sums.data + c;
    if (sums.step == 0) {
      auto total = hn::Zero(d);
      for (int64_t i = 0; i < count; ++i) {
        total =
            hn::MulAdd(hn::LoadU(d, left + i * a.step), hn::LoadU(d, right + i * b.step), total);
      }
      hn::StoreU(hn::Add(hn::LoadU(d, to), total), d, to);
      continue;
    }
    for (int64_t i = 0; i < count; ++i) {
      hn::StoreU(hn::MulAdd(hn::LoadU(d, left + i * a.step), hn::LoadU(d, right + i * b.step),
                            hn::LoadU(d, to + i * sums.step)),
                 d, to + i * sums.step);
    }
  }
  return c;
}

void add_channel_products(Pixels<float> sums, Pixels<const float> a, Pixels<const float> b,
                          int64_t count, int64_t channels) {
  const int64_t done = add_vectors(hn::ScalableTag<float>(), sums, a, b, count, 0, channels);
  add_vectors(hn::CappedTag<float, 1>(), sums, a, b, count, done, channels);
}

template <class T>
HWY_INLINE void add_multiple_of(T factor, const T* terms, T* sums, int64_t count) {
  int64_t i = 0;
  const auto add_all = [&](auto d) HWY_ATTR {
    for (const auto lanes = static_cast<int64_t>(hn::Lanes(d)); i + lanes <= count; i += lanes) {
      hn::StoreU(hn::MulAdd(hn::Set(d, factor), hn::LoadU(d, terms + i), hn::LoadU(d, sums + i)), d,
                 sums + i);
    }
  };
  add_all(hn::ScalableTag<T>());
  add_all(hn::CappedTag<T, 4>());
  add_all(hn::CappedTag<T, 1>());
}

void add_floats(float factor, const float* terms, float* sums, int64_t count) {
  add_multiple_of(factor, terms, sums, count);
}

void add_doubles(double factor, const double* terms, double* sums, int64_t count) {
  add_multiple_of(factor, terms, sums, count);
}

void add_scattered_floats(std::span<const Multiple<float>> multiples, int64_t count) {
  for (const auto [factor, terms, sums] : multiples) add_multiple_of(factor, terms, sums, count);
}

void add_channels(Pixels<float> sums, Pixels<const float> terms, int64_t count, int64_t channels) {
  for (int64_t i = 0; i < count; ++i) {
    add_multiple_of(1.0F, terms.data + i * terms.step, sums.data + i * sums.step, channels);
  }
}

/// Does the whole vectors from `i` on, and gives the first element that is left.
template <class D>
HWY_INLINE int64_t adam_vectors(D d, AdamRates rates, const float* gradient, float* weights,
                                float* mean, float* squares, int64_t i, int64_t count) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto move_towards = [&](float* average, hn::Vec<D> value, float beta) HWY_ATTR {
    const auto old = hn::LoadU(d, average);
    const auto moved = hn::MulAdd(hn::Sub(value, old), hn::Set(d, 1 - beta), old);
    hn::StoreU(moved, d, average);
    return moved;
  };
  for (; i + lanes <= count; i += lanes) {
    const auto g = hn::LoadU(d, gradient + i);
    const auto m = move_towards(mean + i, g, rates.beta1);
    const auto v = move_towards(squares + i, hn::Mul(g, g), rates.beta2);
    const auto change = hn::Div(hn::Mul(m, hn::Set(d, rates.learning_rate)),
                                hn::Add(hn::Sqrt(v), hn::Set(d, rates.epsilon)));
    hn::StoreU(hn::Sub(hn::LoadU(d, weights + i), change), d, weights + i);
  }
  return i;
}

void adam_elements(AdamRates rates, const float* gradient, float* weights, float* mean,
                   float* squares, int64_t count) {
  const int64_t done =
      adam_vectors(hn::ScalableTag<float>(), rates, gradient, weights, mean, squares, 0, count);
  adam_vectors(hn::CappedTag<float, 1>(), rates, gradient, weights, mean, squares, done, count);
}

}  // namespace
}  // namespace tenon::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels {

HWY_EXPORT(add_channel_products);
HWY_EXPORT(add_channels);
HWY_EXPORT(add_floats);
HWY_EXPORT(add_doubles);
HWY_EXPORT(add_scattered_floats);
HWY_EXPORT(adam_elements);

void add_pixels(Pixels<float> sums, Pixels<const float> terms, int64_t count, int64_t channels) {
  HWY_DYNAMIC_DISPATCH(add_channels)(sums, terms, count, channels);
}

void add_multiples(std::span<const Multiple<float>> multiples, int64_t count) {
  HWY_DYNAMIC_DISPATCH(add_scattered_floats)(multiples, count);
}

void detail::add_long_multiple(float factor, const float* terms, float* sums, int64_t count) {
  HWY_DYNAMIC_DISPATCH(add_floats)(factor, terms, sums, count);
}

void detail::add_long_multiple(double factor, const double* terms, double* sums, int64_t count) {
  HWY_DYNAMIC_DISPATCH(add_doubles)(factor, terms, sums, count);
}

void add_products(Pixels<float> sums, Pixels<const float> a, Pixels<const float> b, int64_t count,
                  int64_t channels) {
  HWY_DYNAMIC_DISPATCH(add_channel_products)(sums, a, b, count, channels);
}

void adam_step(AdamRates rates, const float* gradient, float* weights, float* mean, float* squares,
               int64_t count) {
  HWY_DYNAMIC_DISPATCH(adam_elements)(rates, gradient, weights, mean, squares, count);
}

}  // namespace tenon::kernels
#endif
