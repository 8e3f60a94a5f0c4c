#include "kernels/factorization/sweeps.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/factorization/sweeps.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::factorization::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Complex = std::complex<double>;

#if HWY_TARGET == HWY_SCALAR

// This target's vectors are too short for a complex number.
template <class T>
struct Lanes {
  static constexpr int64_t kCount = 1;

  static T load(const T* from) { return *from; }
  static void store(T x, T* to) { *to = x; }

  struct Factor {
    T value = 0;
    T multiply_add(T x, T sum) const { return sum + value * x; }
  };
  struct Dot {
    T sum = 0;
    void add(T x, T y) { sum += adjoint(x) * y; }
    T total() const { return sum; }
  };
};

#else

/// Arithmetic on vectors of `T`. A complex number takes two neighbouring lanes.
template <class T>
struct Lanes {
  using Tag = hn::ScalableTag<double>;
  using Vector = hn::Vec<Tag>;
  static constexpr bool kIsReal = std::is_same_v<T, double>;
  static constexpr int64_t kCount = hn::MaxLanes(Tag()) / (kIsReal ? 1 : 2);

  static HWY_INLINE Vector load(const T* from) {
    return hn::Load(Tag(), reinterpret_cast<const double*>(from));
  }
  static HWY_INLINE void store(Vector x, T* to) {
    hn::Store(x, Tag(), reinterpret_cast<double*>(to));
  }
  static HWY_INLINE Vector swap_parts(Vector x) { return hn::Shuffle01(x); }
  static HWY_INLINE double sum_of(Vector x) { return hn::GetLane(hn::SumOfLanes(Tag(), x)); }

  class Factor {
   public:
    HWY_INLINE explicit Factor(T value = 0)
        : real_(hn::Set(Tag(), std::real(value))),
          imaginary_(
              hn::OddEven(hn::Set(Tag(), std::imag(value)), hn::Set(Tag(), -std::imag(value)))) {}

    HWY_INLINE Vector multiply_add(Vector x, Vector sum) const {
      sum = hn::MulAdd(real_, x, sum);
      return kIsReal ? sum : hn::MulAdd(imaginary_, swap_parts(x), sum);
    }

   private:
    Vector real_;
    Vector imaginary_;
  };

  /// The sum of the products of each `x`'s conjugate and its `y`.
  class Dot {
   public:
    HWY_INLINE Dot() : straight_(hn::Zero(Tag())), crossed_(hn::Zero(Tag())) {}

    HWY_INLINE void add(Vector x, Vector y) {
      straight_ = hn::MulAdd(x, y, straight_);
      if constexpr (!kIsReal) crossed_ = hn::MulAdd(swap_parts(x), y, crossed_);
    }
    HWY_INLINE T total() const {
      if constexpr (kIsReal) {
        return sum_of(straight_);
      } else {
        return {sum_of(straight_), sum_of(hn::OddEven(crossed_, hn::Neg(crossed_)))};
      }
    }

   private:
    Vector straight_;
    Vector crossed_;
  };
};

#endif

template <class T>
int64_t line_start(int64_t row) {
  return row - row % Columns<T>::kLine;
}

/// Does `kColumns` columns together, which share their loads and hide each other's latency.
template <class T, bool kBothSides, int kColumns>
HWY_INLINE void reflect_group(Columns<T>& matrix, int64_t first, Reflector<T> reflector,
                              RightSide<T> right) {
  using L = Lanes<T>;
  using Factor = typename L::Factor;
  T* const columns = matrix[first];
  const int64_t stride = matrix.stride();
  const int64_t begin = line_start<T>(reflector.top);
  typename L::Dot dots[kColumns];
  Factor factors[kColumns];
  for (int c = 0; c < kColumns && kBothSides; ++c)
    factors[c] = Factor{-adjoint(right.u[first + c])};
  for (int64_t i = begin; i < stride; i += L::kCount) {
    const auto v = L::load(reflector.vector + i);
    const auto w = kBothSides ? L::load(right.w + i) : v;
    for (int c = 0; c < kColumns; ++c) {
      auto x = L::load(columns + c * stride + i);
      if constexpr (kBothSides) {
        x = factors[c].multiply_add(w, x);
        L::store(x, columns + c * stride + i);
      }
      dots[c].add(v, x);
    }
  }
  Factor weights[kColumns];
  for (int c = 0; c < kColumns; ++c) {
    const T change = -reflector.tau * dots[c].total();
    factors[c] = Factor{change};
    if constexpr (kBothSides) {
      right.row[first + c] = adjoint(columns[c * stride + reflector.top] + change);
      weights[c] = Factor{right.row[first + c]};
    }
  }
  for (int64_t i = begin; i < stride; i += L::kCount) {
    const auto v = L::load(reflector.vector + i);
    auto sum = kBothSides ? L::load(right.product + i) : v;
    for (int c = 0; c < kColumns; ++c) {
      const auto x = factors[c].multiply_add(v, L::load(columns + c * stride + i));
      L::store(x, columns + c * stride + i);
      if constexpr (kBothSides) sum = weights[c].multiply_add(x, sum);
    }
    if constexpr (kBothSides) L::store(sum, right.product + i);
  }
}

template <class T, bool kBothSides>
void reflect_columns(Columns<T>& matrix, Range columns, Reflector<T> reflector,
                     RightSide<T> right) {
  constexpr int kGroup = Columns<T>::kLine / 2;
  int64_t at = columns.begin;
  for (; at + kGroup <= columns.end; at += kGroup) {
    reflect_group<T, kBothSides, kGroup>(matrix, at, reflector, right);
  }
  for (; at < columns.end; ++at) reflect_group<T, kBothSides, 1>(matrix, at, reflector, right);
}

template <class T>
void reflect(Columns<T>& matrix, Range columns, Reflector<T> reflector) {
  reflect_columns<T, false>(matrix, columns, reflector, {});
}

template <class T>
void update_hermitian(Columns<T>& matrix, int64_t first, const T* v, const T* w, const T* x,
                      T* product) {
  using L = Lanes<T>;
  const int64_t stride = matrix.stride();
  for (int64_t j = first; j < matrix.width(); ++j) {
    T* const column = matrix[j];
    const typename L::Factor of_v{-adjoint(w[j])};
    const typename L::Factor of_w{-adjoint(v[j])};
    const typename L::Factor weight{x[j]};
    typename L::Dot dot;
    // The elements below the diagonal's cache line also stand for their mirror images.
    const int64_t below = line_start<T>(j) + Columns<T>::kLine;
    for (int64_t i = line_start<T>(j); i < stride; i += L::kCount) {
      const auto element =
          of_w.multiply_add(L::load(w + i), of_v.multiply_add(L::load(v + i), L::load(column + i)));
      L::store(element, column + i);
      dot.add(element, L::load(x + i));
      if (i >= below) L::store(weight.multiply_add(element, L::load(product + i)), product + i);
    }
    product[j] += dot.total();
  }
}

Sweeps<double> real_sweeps() {
  return {reflect<double>, reflect_columns<double, true>, update_hermitian<double>};
}
Sweeps<Complex> complex_sweeps() {
  return {reflect<Complex>, reflect_columns<Complex, true>, update_hermitian<Complex>};
}

}  // namespace
}  // namespace tenon::kernels::factorization::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels::factorization {

HWY_EXPORT(real_sweeps);
HWY_EXPORT(complex_sweeps);

template <>
Sweeps<double> sweeps() {
  return HWY_DYNAMIC_DISPATCH(real_sweeps)();
}

template <>
Sweeps<std::complex<double>> sweeps() {
  return HWY_DYNAMIC_DISPATCH(complex_sweeps)();
}

}  // namespace tenon::kernels::factorization
#endif
