// Loops that add to arrays in place.
#pragma once

#include <span>
#include <type_traits>

#include "base/integers.h"

namespace tenon::kernels {

/// Pixels of adjacent channels, `step` floats apart. With a step of zero they are all one pixel.
template <class Float>
struct Pixels {
  Float* data;
  int64_t step;
};

/// `sums += a * b`, for each channel of `count` pixels.
void add_products(Pixels<float> sums, Pixels<const float> a, Pixels<const float> b, int64_t count,
                  int64_t channels);

/// `sums += terms`, for each channel of `count` pixels.
void add_pixels(Pixels<float> sums, Pixels<const float> terms, int64_t count, int64_t channels);

namespace detail {
void add_long_multiple(float factor, const float* terms, float* sums, int64_t count);
void add_long_multiple(double factor, const double* terms, double* sums, int64_t count);
}  // namespace detail

/// `sums += factor * terms`, for `count` elements.
template <class T>
void add_multiple(T factor, const T* terms, T* sums, int64_t count) {
  if constexpr (std::is_floating_point_v<T>) {
    constexpr int64_t kWorthACall = 16;
    if (count >= kWorthACall) return detail::add_long_multiple(factor, terms, sums, count);
  }
  for (int64_t i = 0; i < count; ++i) sums[i] += factor * terms[i];
}

/// The operands of one `add_multiple`.
template <class T>
struct Multiple {
  T factor;
  const T* terms;
  T* sums;
};

/// Adds each in turn. Their rows of `count` elements may lie anywhere.
void add_multiples(std::span<const Multiple<float>> multiples, int64_t count);

template <class T>
void add_multiples(std::span<const Multiple<T>> multiples, int64_t count) {
  for (const auto [factor, terms, sums] : multiples) add_multiple(factor, terms, sums, count);
}

struct AdamRates {
  /// With the bias already corrected.
  float learning_rate;
  float beta1;
  float beta2;
  float epsilon;
};

/// One step of Adam's method, in a single pass.
void adam_step(AdamRates rates, const float* gradient, float* weights, float* mean, float* squares,
               int64_t count);

}  // namespace tenon::kernels
