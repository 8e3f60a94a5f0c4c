// The functions of statistics and physics, which are computed in float64, and a few on bits.
#include <bit>
#include <cmath>
#include <numbers>

#include "kernels/special/functions.h"
#include "ops/math/elementwise.h"
#include "ops/vjp_tools.h"

namespace tenon::core {
namespace {

template <auto kFunction>
struct InDouble {
  template <class T, class... Others>
  T operator()(T first, Others... others) const {
    return static_cast<T>(kFunction(first, others...));
  }
};

double erfinv(double x) {
  // Adding a tiny x to one would lose its digits, so the series takes over there.
  constexpr double kSlope = 0.5 / std::numbers::inv_sqrtpi;
  if (std::abs(x) < 1e-4) return kSlope * x * (1 + std::numbers::pi / 12 * x * x);
  return std::copysign(kernels::ndtri((1 - std::abs(x)) / 2), x) / std::numbers::sqrt2;
}

Value lgamma_of(const Value& x) { return emit("Lgamma", {x}); }

/// `kSign` is -1 for the complement.
template <int kSign>
void vjp_igamma(Vjp& op) {
  const Value& a = op.input(0);
  const Value& x = op.input(1);
  const Value dy = op.cotangent(0) * kSign;
  set_broadcast_gradient(op, 0, [&] { return dy * emit("IgammaGradA", {a, x}); });
  set_broadcast_gradient(op, 1, [&] { return dy * exp((a - 1) * log(x) - x - lgamma_of(a)); });
}

/// As in TensorFlow, the parameters of these three functions count as constants.
void vjp_betainc(Vjp& op) {
  const Value& a = op.input(0);
  const Value& b = op.input(1);
  const Value& x = op.input(2);
  op.set_zero_gradient(0);
  op.set_zero_gradient(1);
  op.set_gradient(2, [&] {
    const Value log_beta = lgamma_of(a) + lgamma_of(b) - lgamma_of(a + b);
    const Value density = exp(emit("Xlog1py", {b - 1, -x}) + emit("Xlogy", {a - 1, x}) - log_beta);
    return unbroadcast(op.cotangent(0) * density, x);
  });
}

void vjp_polygamma(Vjp& op) {
  op.set_zero_gradient(0);
  set_broadcast_gradient(
      op, 1, [&] { return op.cotangent(0) * emit("Polygamma", {op.input(0) + 1, op.input(1)}); });
}

void vjp_zeta(Vjp& op) {
  const Value& x = op.input(0);
  op.set_zero_gradient(0);
  set_broadcast_gradient(op, 1,
                         [&] { return -op.cotangent(0) * x * emit("Zeta", {x + 1, op.input(1)}); });
}

/// The slope of a Bessel function of order one at `at`, from that of order zero. It is 1/2 at zero.
Value bessel_slope(const UnaryPoint& at, std::string_view order_zero, bool is_scaled) {
  const Value is_zero = abs(at.x) < 1e-8;
  const Value x = where(is_zero, 1, at.x);
  const Value decay = is_scaled ? sign(x) + reciprocal(x) : reciprocal(x);
  return where(is_zero, 0.5, emit(order_zero, {x}) - at.y * decay);
}

void vjp_next_after(Vjp& op) {
  set_broadcast_gradient(op, 0, [&] { return op.cotangent(0); });
  op.set_zero_gradient(1);
}

}  // namespace

void register_special_function_ops(OpRegistry& registry) {
  registry.add({
      unary_op<kFloating>("Ndtri(x: T) -> (y: T) where T: floating", InDouble<kernels::ndtri>(),
                          unary_vjp([](const UnaryPoint& at) {
                            return at.dy * exp(square(at.y) / 2) * std::sqrt(2 * std::numbers::pi);
                          })),
      unary_op<kFloating>("Erfinv(x: T) -> (y: T) where T: floating", InDouble<erfinv>(),
                          unary_vjp([](const UnaryPoint& at) {
                            return at.dy * exp(square(at.y)) * (0.5 / std::numbers::inv_sqrtpi);
                          })),
      binary_op<kFloating>("Igamma(a: T, x: T) -> (z: T) where T: floating",
                           InDouble<kernels::igamma>(), vjp_igamma<1>),
      binary_op<kFloating>("Igammac(a: T, x: T) -> (z: T) where T: floating",
                           InDouble<kernels::igammac>(), vjp_igamma<-1>),
      binary_op<kFloating>("IgammaGradA(a: T, x: T) -> (z: T) where T: float32 | float64",
                           InDouble<kernels::igamma_by_a>()),
      elementwise_op<choose_kernel<kFloating, nullptr, InDouble<kernels::betainc>, 0, 1, 2>>(
          "Betainc(a: T, b: T, x: T) -> (z: T) where T: float32 | float64", infer_broadcast,
          vjp_betainc),
      binary_op<kFloating>("Polygamma(a: T, x: T) -> (z: T) where T: float32 | float64",
                           InDouble<kernels::polygamma>(), vjp_polygamma),
      binary_op<kFloating>("Zeta(x: T, q: T) -> (z: T) where T: float32 | float64",
                           InDouble<kernels::zeta>(), vjp_zeta),

      unary_op<kFloating>(
          "BesselI0(x: T) -> (y: T) where T: floating", InDouble<kernels::bessel_i0>(),
          unary_vjp([](const UnaryPoint& at) { return at.dy * emit("BesselI1", {at.x}); })),
      unary_op<kFloating>("BesselI0e(x: T) -> (y: T) where T: floating",
                          InDouble<kernels::bessel_i0e>(), unary_vjp([](const UnaryPoint& at) {
                            return at.dy * (emit("BesselI1e", {at.x}) - sign(at.x) * at.y);
                          })),
      unary_op<kFloating>("BesselI1(x: T) -> (y: T) where T: floating",
                          InDouble<kernels::bessel_i1>(), unary_vjp([](const UnaryPoint& at) {
                            return at.dy * bessel_slope(at, "BesselI0", false);
                          })),
      unary_op<kFloating>("BesselI1e(x: T) -> (y: T) where T: floating",
                          InDouble<kernels::bessel_i1e>(), unary_vjp([](const UnaryPoint& at) {
                            return at.dy * bessel_slope(at, "BesselI0e", true);
                          })),

      binary_op<kFloating>(
          "NextAfter(x1: T, x2: T) -> (output: T) where T: float32 | float64 = float32",
          [](auto from, auto towards) { return std::nextafter(from, towards); }, vjp_next_after),
      unary_op<kInteger>("PopulationCount(x: T) -> (y: uint8) where T: integer",
                         []<class T>(T x) {
                           return static_cast<uint8_t>(
                               std::popcount(static_cast<std::make_unsigned_t<T>>(x)));
                         }),
  });
}

}  // namespace tenon::core
