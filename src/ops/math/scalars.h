// Functions of single elements that several families of ops share.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>

#include "tensor/dtypes.h"

namespace tenon::core {

template <class T>
T conjugate(T x) {
  if constexpr (kIsComplex<T>) return std::conj(x);
  return x;
}

template <class T>
T log_one_plus(T x) {
  if constexpr (kIsComplex<T>) {
    // Scaling by x / (sum - 1) restores what rounding the sum has lost.
    const T one(1);
    const T sum = x + one;
    if (sum == one) return x;
    return std::norm(x) < 0.25 ? std::log(sum) * (x / (sum - one)) : std::log(sum);
  } else {
    return std::log1p(x);
  }
}

template <class T>
T sigmoid(T x) {
  return T(1) / (T(1) + std::exp(-x));
}

// These give NaN if either operand is.

struct Larger {
  template <class T>
  T operator()(T a, T b) const {
    return std::isnan(b) ? b : std::max(a, b);
  }
};

struct Smaller {
  template <class T>
  T operator()(T a, T b) const {
    return std::isnan(b) ? b : std::min(a, b);
  }
};

}  // namespace tenon::core
