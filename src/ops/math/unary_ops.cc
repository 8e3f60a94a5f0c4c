// Functions of one number.
#include <cmath>
#include <functional>
#include <limits>
#include <numbers>

#include "kernels/double_math.h"
#include "ops/math/elementwise.h"
#include "ops/math/scalars.h"
#include "ops/vjp_tools.h"

namespace tenon::core {
namespace {

constexpr DTypeSet kSignedReal = kFloating | kSigned;

constexpr auto kAbs = [](auto x) { return x < 0 ? -x : x + 0; };  // Adding zero turns -0 into 0.
constexpr auto kReciprocal = []<class T>(T x) { return T(1) / x; };

constexpr auto kSign = []<class T>(T x) -> T {
  if constexpr (kIsComplex<T>) {
    return x == T(0) ? x : x / std::abs(x);
  } else {
    return x > 0 ? 1 : (x < 0 ? -1 : x);
  }
};

constexpr auto kRound = []<class T>(T x) {
  if constexpr (std::is_integral_v<T>) {
    return x;
  } else {
    return std::rint(x);
  }
};

constexpr auto kExpm1 = []<class T>(T x) {
  if constexpr (kIsComplex<T>) {
    // cos(b) - 1 is -2 sin(b/2)^2, which does not cancel.
    const auto half_sine = std::sin(x.imag() / 2);
    return T(std::expm1(x.real()) * std::cos(x.imag()) - 2 * half_sine * half_sine,
             std::exp(x.real()) * std::sin(x.imag()));
  } else {
    return std::expm1(x);
  }
};

double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);  // std::lgamma writes to a global.
}

double digamma(double x) {
  constexpr double kPi = std::numbers::pi;
  double result = 0;
  if (x <= 0) {
    if (x == std::floor(x)) return std::numeric_limits<double>::quiet_NaN();
    result = -kPi / std::tan(kPi * (x - std::round(x)));
    x = 1 - x;
  }
  // The recurrence carries x to where the asymptotic series has converged.
  while (x < 16) {
    result -= 1 / x;
    x += 1;
  }
  const double t = 1 / (x * x);
  const double series = 1.0 / 12 - t * (1.0 / 120 - t * (1.0 / 252 - t * (1.0 / 240 - t / 132)));
  return result + std::log(x) - 0.5 / x - t * series;
}

constexpr VjpRule kReciprocalVjp =
    unary_vjp([](const UnaryPoint& at) { return emit("ReciprocalGrad", {at.y, at.dy}); });

Value erf_slope(const Value& x) { return 2 * std::numbers::inv_sqrtpi * exp(-square(x)); }

ElementKernel exp_kernel(DType dtype) {
  if (dtype != DType::kFloat64) {
    constexpr auto kExp = [](auto x) { return std::exp(x); };
    return choose_kernel<kComplex, Unary::kExp, decltype(kExp), 0>(dtype);
  }
  const auto loop = [](const void* const* inputs, void* output, int64_t count,
                       float /*parameter*/) {
    kernels::exponentiate(static_cast<const double*>(inputs[0]), static_cast<double*>(output),
                          count);
  };
  return {.loop = loop, .cycles = 3};
}

}  // namespace

void register_unary_ops(OpRegistry& registry) {
  registry.add({
      unary_op<kSignedReal, Unary::kAbs>(
          "Abs(x: T) -> (y: T) where T: floating | signed", kAbs,
          unary_vjp([](const UnaryPoint& at) { return at.dy * sign(at.x); })),
      unary_op<kSignedNumeric, Unary::kNeg>("Neg(x: T) -> (y: T) where T: inexact | signed",
                                            std::negate(),
                                            unary_vjp([](const UnaryPoint& at) { return -at.dy; })),
      unary_op<kSignedNumeric, Unary::kSign>("Sign(x: T) -> (y: T) where T: inexact | signed",
                                             kSign, vjp_zero),
      unary_op<kFloating, Unary::kFloor>(
          "Floor(x: T) -> (y: T) where T: floating", [](auto x) { return std::floor(x); },
          vjp_zero),
      unary_op<kFloating, Unary::kCeil>(
          "Ceil(x: T) -> (y: T) where T: floating", [](auto x) { return std::ceil(x); }, vjp_zero),
      unary_op<kSignedReal, Unary::kRound>("Round(x: T) -> (y: T) where T: floating | signed",
                                           kRound, vjp_zero),
      unary_op<kFloating, Unary::kRound>("Rint(x: T) -> (y: T) where T: floating", kRound,
                                         vjp_zero),

      unary_op<kNumeric, Unary::kSquare>(
          "Square(x: T) -> (y: T) where T: numeric", [](auto x) { return x * x; },
          unary_vjp([](const UnaryPoint& at) { return at.dy * (at.x * 2); })),
      unary_op<kInexact, Unary::kSqrt>(
          "Sqrt(x: T) -> (y: T) where T: inexact", [](auto x) { return std::sqrt(x); },
          unary_vjp([](const UnaryPoint& at) { return emit("SqrtGrad", {at.y, at.dy}); })),
      unary_op<kInexact, Unary::kRsqrt>(
          "Rsqrt(x: T) -> (y: T) where T: inexact",
          [](auto x) { return kReciprocal(std::sqrt(x)); },
          unary_vjp([](const UnaryPoint& at) { return emit("RsqrtGrad", {at.y, at.dy}); })),
      unary_op<kInexact, Unary::kReciprocal>("Reciprocal(x: T) -> (y: T) where T: inexact",
                                             kReciprocal, kReciprocalVjp),
      unary_op<kInexact, Unary::kReciprocal>("Inv(x: T) -> (y: T) where T: inexact", kReciprocal,
                                             kReciprocalVjp),

      elementwise_op<exp_kernel>("Exp(x: T) -> (y: T) where T: inexact", infer_same_shape,
                                 unary_vjp([](const UnaryPoint& at) { return at.dy * at.y; })),
      unary_op<kInexact, Unary::kExpm1>(
          "Expm1(x: T) -> (y: T) where T: inexact", kExpm1,
          unary_vjp([](const UnaryPoint& at) { return at.dy * exp(at.x); })),
      unary_op<kInexact, Unary::kLog>(
          "Log(x: T) -> (y: T) where T: inexact", [](auto x) { return std::log(x); },
          unary_vjp([](const UnaryPoint& at) { return at.dy / at.x; })),
      unary_op<kInexact, Unary::kLog1p>(
          "Log1p(x: T) -> (y: T) where T: inexact", [](auto x) { return log_one_plus(x); },
          unary_vjp([](const UnaryPoint& at) { return at.dy / (1 + at.x); })),
      unary_op<kInexact, Unary::kSigmoid>(
          "Sigmoid(x: T) -> (y: T) where T: inexact", [](auto x) { return sigmoid(x); },
          unary_vjp([](const UnaryPoint& at) { return emit("SigmoidGrad", {at.y, at.dy}); })),

      unary_op<kInexact, Unary::kSin>(
          "Sin(x: T) -> (y: T) where T: inexact", [](auto x) { return std::sin(x); },
          unary_vjp([](const UnaryPoint& at) { return at.dy * cos(at.x); })),
      unary_op<kInexact, Unary::kCos>(
          "Cos(x: T) -> (y: T) where T: inexact", [](auto x) { return std::cos(x); },
          unary_vjp([](const UnaryPoint& at) { return -at.dy * sin(at.x); })),
      unary_op<kInexact>(
          "Tan(x: T) -> (y: T) where T: inexact", [](auto x) { return std::tan(x); },
          unary_vjp([](const UnaryPoint& at) { return at.dy / square(cos(at.x)); })),
      unary_op<kInexact>(
          "Asin(x: T) -> (y: T) where T: inexact", [](auto x) { return std::asin(x); },
          unary_vjp([](const UnaryPoint& at) { return at.dy / sqrt(1 - square(at.x)); })),
      unary_op<kInexact>(
          "Acos(x: T) -> (y: T) where T: inexact", [](auto x) { return std::acos(x); },
          unary_vjp([](const UnaryPoint& at) { return -at.dy / sqrt(1 - square(at.x)); })),
      unary_op<kInexact, Unary::kAtan>(
          "Atan(x: T) -> (y: T) where T: inexact", [](auto x) { return std::atan(x); },
          unary_vjp([](const UnaryPoint& at) { return at.dy / (1 + square(at.x)); })),
      unary_op<kInexact>(
          "Sinh(x: T) -> (y: T) where T: inexact", [](auto x) { return std::sinh(x); },
          unary_vjp([](const UnaryPoint& at) { return at.dy * cosh(at.x); })),
      unary_op<kInexact>(
          "Cosh(x: T) -> (y: T) where T: inexact", [](auto x) { return std::cosh(x); },
          unary_vjp([](const UnaryPoint& at) { return at.dy * sinh(at.x); })),
      unary_op<kInexact, Unary::kTanh>(
          "Tanh(x: T) -> (y: T) where T: inexact", [](auto x) { return std::tanh(x); },
          unary_vjp([](const UnaryPoint& at) { return emit("TanhGrad", {at.y, at.dy}); })),
      unary_op<kInexact>(
          "Asinh(x: T) -> (y: T) where T: inexact", [](auto x) { return std::asinh(x); },
          unary_vjp([](const UnaryPoint& at) { return at.dy / cosh(at.y); })),
      unary_op<kInexact>(
          "Acosh(x: T) -> (y: T) where T: inexact", [](auto x) { return std::acosh(x); },
          unary_vjp([](const UnaryPoint& at) { return at.dy / sinh(at.y); })),
      unary_op<kInexact>(
          "Atanh(x: T) -> (y: T) where T: inexact", [](auto x) { return std::atanh(x); },
          unary_vjp([](const UnaryPoint& at) { return at.dy / (1 - square(at.x)); })),

      unary_op<kFloating, Unary::kErf>(
          "Erf(x: T) -> (y: T) where T: floating", [](auto x) { return std::erf(x); },
          unary_vjp([](const UnaryPoint& at) { return at.dy * erf_slope(at.x); })),
      unary_op<kFloating, Unary::kErfc>(
          "Erfc(x: T) -> (y: T) where T: floating", [](auto x) { return std::erfc(x); },
          unary_vjp([](const UnaryPoint& at) { return -at.dy * erf_slope(at.x); })),
      unary_op<kFloating>(
          "Lgamma(x: T) -> (y: T) where T: floating",
          []<class T>(T x) -> T { return log_gamma(x); },
          unary_vjp([](const UnaryPoint& at) { return at.dy * emit("Digamma", {at.x}); })),
      unary_op<kFloating>(
          "Digamma(x: T) -> (y: T) where T: floating", []<class T>(T x) -> T { return digamma(x); },
          unary_vjp([](const UnaryPoint& at) { return at.dy * emit("Polygamma", {1, at.x}); })),

      unary_op<kFloating>("IsNan(x: T) -> (y: bool) where T: floating",
                          [](auto x) { return std::isnan(x); }),
      unary_op<kFloating>("IsInf(x: T) -> (y: bool) where T: floating",
                          [](auto x) { return std::isinf(x); }),
      unary_op<kFloating>("IsFinite(x: T) -> (y: bool) where T: floating",
                          [](auto x) { return std::isfinite(x); }),
  });
}

}  // namespace tenon::core
