#include "kernels/double_math.h"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/double_math.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The coefficients of the series of exp, as far as they matter within half of ln 2 from zero.
constexpr auto kInverseFactorials = [] {
  std::array<double, 14> terms{1};
  for (size_t i = 1; i < terms.size(); ++i) terms[i] = terms[i - 1] / static_cast<double>(i);
  return terms;
}();

template <class D>
HWY_INLINE hn::Vec<D> exp(D d, hn::Vec<D> x) {
  // Adding this rounds a number to an integer, and leaves its exponent field in the low bits.
  const auto rounder = hn::Set(d, 0x1.8p52 + 1023);
  const auto limit = hn::Set(d, 750);
  x = hn::IfThenElse(hn::Abs(x) > limit, hn::CopySignToAbs(limit, x), x);
  // x = n ln 2 + r. The first part of ln 2 has so few bits that its product with n is exact.
  const auto n = hn::MulAdd(x, hn::Set(d, 1.4426950408889634), rounder) - rounder;
  const auto r = hn::NegMulAdd(n, hn::Set(d, 1.9082149292705877e-10),
                               hn::NegMulAdd(n, hn::Set(d, 0x1.62e42feep-1), x));
  auto result = hn::Set(d, kInverseFactorials.back());
  HWY_UNROLL(16)
  for (size_t i = kInverseFactorials.size() - 1; i > 0; --i) {
    result = hn::MulAdd(result, r, hn::Set(d, kInverseFactorials[i - 1]));
  }
  // 2 to the power of n may be out of range, so it is applied in two halves.
  const auto first = hn::MulAdd(n, hn::Set(d, 0.5), rounder);
  const auto second = n - (first - rounder) + rounder;
  const hn::RebindToUnsigned<D> bits;
  return result * hn::BitCast(d, hn::ShiftLeft<52>(hn::BitCast(bits, first))) *
         hn::BitCast(d, hn::ShiftLeft<52>(hn::BitCast(bits, second)));
}

/// Does the whole vectors from `i` on, and gives the first element that is left.
template <class D>
HWY_INLINE int64_t exponentiate_vectors(D d, const double* x, double* results, int64_t i,
                                        int64_t count) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (; i + lanes <= count; i += lanes) {
    hn::StoreU(exp(d, hn::LoadU(d, x + i)), d, results + i);
  }
  return i;
}

void exponentiate_all(const double* x, double* results, int64_t count) {
  const int64_t done = exponentiate_vectors(hn::ScalableTag<double>(), x, results, 0, count);
  exponentiate_vectors(hn::CappedTag<double, 1>(), x, results, done, count);
}

}  // namespace
}  // namespace tenon::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels {

HWY_EXPORT(exponentiate_all);

void exponentiate(const double* x, double* results, int64_t count) {
  HWY_DYNAMIC_DISPATCH(exponentiate_all)(x, results, count);
}

}  // namespace tenon::kernels
#endif
