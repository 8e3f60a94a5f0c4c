// Activation functions, and the ops that carry gradients back through unary functions.
#include <algorithm>
#include <cmath>

#include "kernels/softmax.h"
#include "ops/math/elementwise.h"
#include "ops/math/scalars.h"
#include "ops/vjp_tools.h"
#include "ops/vmap.h"

namespace tenon::core {
namespace {

using kernels::kSeluScale;
using kernels::kSeluScaledAlpha;

template <const DTypeSet& kDTypes, auto kSimd = nullptr, class Function>
constexpr OpDef gradient_op(std::string_view schema, Function function, VjpRule vjp) {
  return binary_op<kDTypes, kSimd>(schema, function, vjp, infer_equal_shapes);
}

/// Zero if `dy` is, even where the slope is infinite.
template <class T>
T chain(T dy, T slope) {
  return dy == T(0) ? dy : dy * conjugate(slope);
}

// The cube of y alone may overflow where the result does not.
constexpr auto kRsqrtGrad = []<class T>(T y, T dy) { return chain(chain(dy, y), T(-0.5) * y * y); };

constexpr auto kReciprocalGrad = [](auto y, auto dy) { return chain(dy, -y * y); };

void infer_softmax(Infer& op) { op.set_output(0, with_rank_at_least(op.shape(0), 1, "the input")); }

template <bool kLog>
void run_softmax(Run& op) {
  const Tensor& logits = op.input(0);
  const int64_t length = logits.shape()[logits.rank() - 1];
  const int64_t rows = logits.size() / length;
  visit_floating(logits.dtype(), [&]<class T>() {
    T* results = op.output(0).data<T>();
    kLog ? kernels::log_softmax(logits.data<T>(), results, rows, length, op.threads())
         : kernels::softmax(logits.data<T>(), results, rows, length, op.threads());
  });
}

Value row_sums(const Value& x) { return sum(x, {.axes = {-1}, .keep_dims = true}); }

void vjp_leaky_relu(Vjp& op) {
  op.set_gradient(0, emit("LeakyReluGrad", {op.cotangent(0), op.input(0)}, settings(op)));
}

/// A gradient op multiplies its input `kLinear` by a slope that depends on its other input.
/// `curvature(at, weight)` is `weight` times the derivative of that slope.
template <int kLinear, class Curvature>
constexpr VjpRule curved_vjp(Curvature /*curvature*/) {
  return [](Vjp& op) {
    const Value dz = op.cotangent(0);
    op.set_gradient(kLinear, [&] { return reapply(op, op.node().op, kLinear, dz); });
    op.set_gradient(1 - kLinear,
                    [&] { return Curvature()(op.input(1 - kLinear), dz * op.input(kLinear)); });
  };
}

/// For a gradient op whose slope is piecewise constant.
void vjp_straight(Vjp& op) {
  vjp_self_transposed(op);
  op.set_zero_gradient(1);
}

constexpr VjpRule kEluGradVjp =
    curved_vjp<0>([](const Value& y, const Value& weight) { return where(y < 0, weight, 0); });

constexpr VjpRule kReciprocalGradVjp =
    curved_vjp<1>([](const Value& y, const Value& weight) { return weight * (-2 * y); });

}  // namespace

void register_activation_ops(OpRegistry& registry) {
  registry.add({
      unary_op<kReal, Unary::kRelu>(
          "Relu(features: T) -> (activations: T) where T: real",
          []<class T>(T x) { return std::max<T>(x, 0); },
          unary_vjp([](const UnaryPoint& at) { return emit("ReluGrad", {at.dy, at.y}); })),
      unary_op<kReal, Unary::kRelu6>(
          "Relu6(features: T) -> (activations: T) where T: real",
          []<class T>(T x) { return std::clamp<T>(x, 0, 6); },
          unary_vjp([](const UnaryPoint& at) { return emit("Relu6Grad", {at.dy, at.y}); })),
      unary_op<kFloating, Unary::kLeakyRelu>(
          "LeakyRelu(features: T) -> (activations: T) "
          "where alpha: float = 0.2, T: floating = float32",
          [](auto x, float alpha) { return x > 0 ? x : alpha * x; }, vjp_leaky_relu),
      unary_op<kFloating, Unary::kElu>(
          "Elu(features: T) -> (activations: T) where T: floating",
          [](auto x) { return x < 0 ? std::expm1(x) : x; },
          unary_vjp([](const UnaryPoint& at) { return emit("EluGrad", {at.dy, at.y}); })),
      unary_op<kFloating, Unary::kSelu>(
          "Selu(features: T) -> (activations: T) where T: floating",
          []<class T>(T x) -> T {
            return x < 0 ? kSeluScaledAlpha * std::expm1(x) : kSeluScale * x;
          },
          unary_vjp([](const UnaryPoint& at) { return emit("SeluGrad", {at.dy, at.y}); })),
      unary_op<kFloating, Unary::kSoftplus>(
          "Softplus(features: T) -> (activations: T) where T: floating",
          []<class T>(T x) { return std::max<T>(x, 0) + std::log1p(std::exp(-std::abs(x))); },
          unary_vjp([](const UnaryPoint& at) { return emit("SoftplusGrad", {at.dy, at.x}); })),
      unary_op<kFloating, Unary::kSoftsign>(
          "Softsign(features: T) -> (activations: T) where T: floating",
          [](auto x) { return x / (1 + std::abs(x)); },
          unary_vjp([](const UnaryPoint& at) { return emit("SoftsignGrad", {at.dy, at.x}); })),
      {.schema = "Softmax(logits: T) -> (softmax: T) where T: floating",
       .infer = infer_softmax,
       .run = run_softmax<false>,
       .may_overwrite = {0},
       .vjp =
           unary_vjp([](const UnaryPoint& at) { return (at.dy - row_sums(at.dy * at.y)) * at.y; }),
       .vmap = vmap_leading_axes},
      {.schema = "LogSoftmax(logits: T) -> (logsoftmax: T) where T: floating",
       .infer = infer_softmax,
       .run = run_softmax<true>,
       .may_overwrite = {0},
       .vjp = unary_vjp([](const UnaryPoint& at) { return at.dy - row_sums(at.dy) * exp(at.y); }),
       .vmap = vmap_leading_axes},

      gradient_op<kReal, Binary::kReluGrad>(
          "ReluGrad(gradients: T, features: T) -> (backprops: T) where T: real",
          []<class T>(T dy, T x) { return dy * T(x > 0); }, vjp_straight),
      gradient_op<kReal, Binary::kRelu6Grad>(
          "Relu6Grad(gradients: T, features: T) -> (backprops: T) where T: real",
          []<class T>(T dy, T x) { return dy * T(x > 0 && x < 6); }, vjp_straight),
      gradient_op<kFloating, Binary::kLeakyReluGrad>(
          "LeakyReluGrad(gradients: T, features: T) -> (backprops: T) "
          "where alpha: float = 0.2, T: floating = float32",
          [](auto dy, auto x, float alpha) { return x > 0 ? dy : alpha * dy; }, vjp_straight),
      gradient_op<kFloating>(
          "EluGrad(gradients: T, outputs: T) -> (backprops: T) where T: floating",
          [](auto dy, auto y) { return y < 0 ? dy * (y + 1) : dy; }, kEluGradVjp),
      gradient_op<kFloating>(
          "SeluGrad(gradients: T, outputs: T) -> (backprops: T) where T: floating",
          []<class T>(T dy, T y) { return dy * (y < 0 ? y + T(kSeluScaledAlpha) : T(kSeluScale)); },
          kEluGradVjp),
      gradient_op<kFloating, Binary::kSoftplusGrad>(
          "SoftplusGrad(gradients: T, features: T) -> (backprops: T) where T: floating",
          [](auto dy, auto x) { return dy * sigmoid(x); },
          curved_vjp<0>([](const Value& x, const Value& weight) {
            return weight * (tenon::sigmoid(x) * tenon::sigmoid(-x));
          })),
      gradient_op<kFloating>(
          "SoftsignGrad(gradients: T, features: T) -> (backprops: T) where T: floating",
          [](auto dy, auto x) { return dy / ((1 + std::abs(x)) * (1 + std::abs(x))); },
          curved_vjp<0>([](const Value& x, const Value& weight) {
            return weight * (-2 * sign(x)) / pow(1 + abs(x), 3);
          })),
      gradient_op<kInexact, Binary::kSigmoidGrad>(
          "SigmoidGrad(y: T, dy: T) -> (z: T) where T: inexact",
          []<class T>(T y, T dy) { return dy * (y * (T(1) - y)); },
          curved_vjp<1>([](const Value& y, const Value& weight) { return weight * (1 - 2 * y); })),
      gradient_op<kInexact, Binary::kTanhGrad>(
          "TanhGrad(y: T, dy: T) -> (z: T) where T: inexact",
          []<class T>(T y, T dy) { return dy * (T(1) - y * y); },
          curved_vjp<1>([](const Value& y, const Value& weight) { return weight * (-2 * y); })),
      gradient_op<kInexact>(
          "SqrtGrad(y: T, dy: T) -> (z: T) where T: inexact",
          []<class T>(T y, T dy) { return chain(dy, T(0.5) / y); },
          curved_vjp<1>(
              [](const Value& y, const Value& weight) { return weight * -0.5 / square(y); })),
      gradient_op<kInexact>("RsqrtGrad(y: T, dy: T) -> (z: T) where T: inexact", kRsqrtGrad,
                            curved_vjp<1>([](const Value& y, const Value& weight) {
                              return weight * -1.5 * square(y);
                            })),
      gradient_op<kInexact>("ReciprocalGrad(y: T, dy: T) -> (z: T) where T: inexact",
                            kReciprocalGrad, kReciprocalGradVjp),
      gradient_op<kInexact>("InvGrad(y: T, dy: T) -> (z: T) where T: inexact", kReciprocalGrad,
                            kReciprocalGradVjp),
  });
}

}  // namespace tenon::core
