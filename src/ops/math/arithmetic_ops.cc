// Functions of two numbers, which broadcast.
#include <cmath>
#include <cstring>
#include <functional>
#include <optional>

#include "ops/math/elementwise.h"
#include "ops/math/scalars.h"
#include "ops/vjp_tools.h"
#include "ops/vmap.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

constexpr DTypeSet kWideReal = kFloating | kIndex;
constexpr DTypeSet kWideNumeric = kInexact | kIndex;

void run_add(Run& op) {
  if (op.dtype(0) != DType::kString) return run_elementwise(op, add_kernel);
  // The sums go to a buffer of their own, whose text is then all that is counted for it.
  const Tensor& sums = op.allocate_output(0, op.output_shape(0));
  TextMeter meter(sums);
  for (const int i : {0, 1}) {
    meter.add_copies(op.input(i), 0, op.input(i).size(), sums.size() / op.input(i).size());
  }
  run_on_strings(op, std::plus());
}

/// Refuses zero, and tells whether `divisor` is -1, by which the lowest integer cannot be divided.
template <class T>
bool is_minus_one(T divisor) {
  require(divisor != 0, "integer division by zero");
  return std::is_signed_v<T> && divisor == static_cast<T>(-1);
}

constexpr auto kDivide = []<class T>(T x, T y) -> T {
  if constexpr (std::is_integral_v<T>) {
    if (is_minus_one(y)) return -x;
  }
  return x / y;
};

constexpr auto kTruncateDiv = []<class T>(T x, T y) -> T {
  if constexpr (std::is_integral_v<T>) {
    return kDivide(x, y);
  } else {
    return std::trunc(x / y);
  }
};

constexpr auto kTruncateMod = []<class T>(T x, T y) -> T {
  if constexpr (std::is_integral_v<T>) {
    return is_minus_one(y) ? 0 : x % y;
  } else {
    return std::fmod(x, y);
  }
};

/// Whether the division that left `rest` rounded a negative quotient up.
template <class T>
bool rounded_up(T rest, T divisor) {
  // The signs come first, since a branch on them is far easier to predict.
  return (rest < 0) != (divisor < 0) && rest != 0;
}

constexpr auto kFloorDiv = []<class T>(T x, T y) -> T {
  if constexpr (std::is_integral_v<T>) {
    return kDivide(x, y) - (rounded_up(kTruncateMod(x, y), y) ? 1 : 0);
  } else {
    return std::floor(x / y);
  }
};

constexpr auto kFloorMod = []<class T>(T x, T y) -> T {
  const T rest = kTruncateMod(x, y);
  return rounded_up(rest, y) ? rest + y : rest;
};

struct Power {
  template <class T>
  T operator()(T base, T exponent) const {
    if constexpr (std::is_integral_v<T>) {
      require(exponent >= 0, "cannot raise an integer to the negative power {}", int64_t{exponent});
      T result = 1;
      for (; exponent > 0; exponent /= 2, base *= base) {
        if (exponent % 2 != 0) result *= base;
      }
      return result;
    } else {
      return std::pow(base, exponent);
    }
  }
};

void scalar_exponent_loop(const void* const* inputs, void* output, int64_t count,
                          float /*parameter*/) {
  const auto* bases = static_cast<const float*>(inputs[0]);
  const float exponent = *static_cast<const float*>(inputs[1]);
  auto* results = static_cast<float*>(output);
  if (exponent == 1) {  // The derivative of a square asks for this.
    std::memmove(results, bases, count * sizeof(float));
    return;
  }
  if (const std::optional<Unary> function = kernels::fixed_power(exponent)) {
    return kernels::apply(kernels::unary_kernel(*function), bases, results, count);
  }
  for (int64_t i = 0; i < count; ++i) results[i] = std::pow(bases[i], exponent);
}

ElementKernel power_kernel(DType dtype) {
  ElementKernel kernel = choose_kernel<kSignedNumeric, nullptr, Power, 0, 1>(dtype);
  if (dtype == DType::kFloat32) kernel.with_scalar[1] = scalar_exponent_loop;
  return kernel;
}

void infer_clip(Infer& op) {
  for (const int bound : {1, 2}) {
    require(op.shape(bound).rank() == 0 || compatible(op.shape(bound), op.shape(0)),
            "a bound must be a scalar or have the input's shape {}, but has the shape {}",
            op.shape(0), op.shape(bound));
  }
  op.set_output(0, op.shape(0));
}

struct Clip {
  template <class T>
  T operator()(T x, T low, T high) const {
    return std::max(std::min(x, high), low);
  }
};

/// Where a function of two numbers is differentiated: its arguments, its result and the cotangent.
struct BinaryPoint {
  Value x;
  Value y;
  Value z;
  Value dz;
};

/// A rule from the gradients that the two arguments have after broadcasting.
template <class OfX, class OfY>
constexpr VjpRule binary_vjp(OfX /*of_x*/, OfY /*of_y*/) {
  return [](Vjp& op) {
    const BinaryPoint at{op.input(0), op.input(1), op.output(0), op.cotangent(0)};
    set_broadcast_gradient(op, 0, [&] { return OfX()(at); });
    set_broadcast_gradient(op, 1, [&] { return OfY()(at); });
  };
}

/// `name(1, y)`, but zero where `x` is, as in TensorFlow.
Value unit_factor(std::string_view name, const BinaryPoint& at) {
  return emit(name, {cast(not_equal(at.x, 0), at.x.dtype()), at.y});
}

constexpr VjpRule kAddVjp = binary_vjp([](const BinaryPoint& at) { return at.dz; },
                                       [](const BinaryPoint& at) { return at.dz; });

constexpr VjpRule kSubVjp = binary_vjp([](const BinaryPoint& at) { return at.dz; },
                                       [](const BinaryPoint& at) { return -at.dz; });

constexpr VjpRule kMulVjp = binary_vjp([](const BinaryPoint& at) { return at.dz * at.y; },
                                       [](const BinaryPoint& at) { return at.dz * at.x; });

constexpr VjpRule kSquaredDifferenceVjp =
    binary_vjp([](const BinaryPoint& at) { return at.dz * 2 * (at.x - at.y); },
               [](const BinaryPoint& at) { return at.dz * -2 * (at.x - at.y); });

constexpr VjpRule kDivVjp =
    binary_vjp([](const BinaryPoint& at) { return at.dz / at.y; },
               [](const BinaryPoint& at) { return at.dz * (at.z / -at.y); });

constexpr VjpRule kFloorModVjp =
    binary_vjp([](const BinaryPoint& at) { return at.dz; },
               [](const BinaryPoint& at) { return -at.dz * floor_divide(at.x, at.y); });

constexpr VjpRule kTruncateModVjp =
    binary_vjp([](const BinaryPoint& at) { return at.dz; },
               [](const BinaryPoint& at) { return -at.dz * emit("TruncateDiv", {at.x, at.y}); });

constexpr VjpRule kMulNoNanVjp =
    binary_vjp([](const BinaryPoint& at) { return emit("MulNoNan", {at.dz, at.y}); },
               [](const BinaryPoint& at) { return emit("MulNoNan", {at.x, at.dz}); });

constexpr VjpRule kDivNoNanVjp =
    binary_vjp([](const BinaryPoint& at) { return emit("DivNoNan", {at.dz, at.y}); },
               [](const BinaryPoint& at) { return at.dz * emit("DivNoNan", {at.z, -at.y}); });

constexpr VjpRule kXdivyVjp =
    binary_vjp([](const BinaryPoint& at) { return at.dz * unit_factor("Xdivy", at); },
               [](const BinaryPoint& at) { return at.dz * emit("Xdivy", {-at.x, square(at.y)}); });

constexpr VjpRule kXlogyVjp =
    binary_vjp([](const BinaryPoint& at) { return at.dz * unit_factor("Xlogy", at); },
               [](const BinaryPoint& at) { return at.dz * emit("Xdivy", {at.x, at.y}); });

constexpr VjpRule kXlog1pyVjp =
    binary_vjp([](const BinaryPoint& at) { return at.dz * unit_factor("Xlog1py", at); },
               [](const BinaryPoint& at) { return at.dz * emit("Xdivy", {at.x, at.y + 1}); });

/// The exponent has no gradient where the base is not positive.
constexpr VjpRule kPowVjp =
    binary_vjp([](const BinaryPoint& at) { return at.dz * at.y * pow(at.x, at.y - 1); },
               [](const BinaryPoint& at) { return at.dz * at.z * log(where(at.x > 0, at.x, 1)); });

constexpr VjpRule kAtan2Vjp =
    binary_vjp([](const BinaryPoint& at) { return at.dz * at.y / (square(at.x) + square(at.y)); },
               [](const BinaryPoint& at) { return at.dz * -at.x / (square(at.x) + square(at.y)); });

/// Of two equal arguments, the first gets the gradient.
template <bool kLarger>
void vjp_extreme(Vjp& op) {
  const Value is_first = kLarger ? op.input(0) >= op.input(1) : op.input(0) <= op.input(1);
  set_broadcast_gradient(op, 0, [&] { return where(is_first, op.cotangent(0), 0); });
  set_broadcast_gradient(op, 1, [&] { return where(is_first, 0, op.cotangent(0)); });
}

/// A value that lies on a bound keeps its gradient.
void vjp_clip(Vjp& op) {
  const Value dy = op.cotangent(0);
  const Value is_low = op.input(0) < op.input(1);
  const Value is_high = op.input(0) > op.input(2);
  op.set_gradient(0, [&] { return where(logical_or(is_low, is_high), 0, dy); });
  op.set_gradient(1, [&] { return unbroadcast(where(is_low, dy, 0), op.input(1)); });
  op.set_gradient(2, [&] { return unbroadcast(where(is_high, dy, 0), op.input(2)); });
}

}  // namespace

void register_arithmetic_ops(OpRegistry& registry) {
  registry.add({
      {.schema = "Add(x: T, y: T) -> (z: T) where T: numeric | string",
       .infer = infer_broadcast,
       .run = run_add,
       .may_overwrite = {0, 1},
       .vjp = kAddVjp,
       .vmap = vmap_elementwise},
      elementwise_op<add_kernel>("AddV2(x: T, y: T) -> (z: T) where T: numeric", infer_broadcast,
                                 kAddVjp),
      binary_op<kNumeric, Binary::kSub>("Sub(x: T, y: T) -> (z: T) where T: numeric", std::minus(),
                                        kSubVjp),
      binary_op<kNumeric, Binary::kMul>("Mul(x: T, y: T) -> (z: T) where T: numeric",
                                        std::multiplies(), kMulVjp),
      binary_op<kWideNumeric, Binary::kSquaredDifference>(
          "SquaredDifference(x: T, y: T) -> (z: T) where T: inexact | index",
          [](auto x, auto y) { return conjugate(x - y) * (x - y); }, kSquaredDifferenceVjp),

      binary_op<kNumeric, Binary::kDiv>("Div(x: T, y: T) -> (z: T) where T: numeric", kDivide,
                                        kDivVjp),
      binary_op<kInexact, Binary::kDiv>("RealDiv(x: T, y: T) -> (z: T) where T: inexact", kDivide,
                                        kDivVjp),
      binary_op<kReal>("FloorDiv(x: T, y: T) -> (z: T) where T: real", kFloorDiv, vjp_zero),
      binary_op<kReal>("FloorMod(x: T, y: T) -> (z: T) where T: real", kFloorMod, kFloorModVjp),
      binary_op<kReal>("TruncateDiv(x: T, y: T) -> (z: T) where T: real", kTruncateDiv, vjp_zero),
      binary_op<kWideReal>("TruncateMod(x: T, y: T) -> (z: T) where T: floating | index",
                           kTruncateMod, kTruncateModVjp),
      binary_op<kWideReal>("Mod(x: T, y: T) -> (z: T) where T: floating | index", kTruncateMod,
                           kTruncateModVjp),

      binary_op<kInexact>(
          "MulNoNan(x: T, y: T) -> (z: T) where T: inexact",
          []<class T>(T x, T y) { return y == T(0) ? T(0) : x * y; }, kMulNoNanVjp),
      binary_op<kInexact>(
          "DivNoNan(x: T, y: T) -> (z: T) where T: inexact",
          []<class T>(T x, T y) { return y == T(0) ? T(0) : x / y; }, kDivNoNanVjp),
      binary_op<kInexact>(
          "Xdivy(x: T, y: T) -> (z: T) where T: inexact",
          []<class T>(T x, T y) { return x == T(0) ? x : x / y; }, kXdivyVjp),
      binary_op<kInexact>(
          "Xlogy(x: T, y: T) -> (z: T) where T: inexact",
          []<class T>(T x, T y) { return x == T(0) ? x : x * std::log(y); }, kXlogyVjp),
      binary_op<kInexact>(
          "Xlog1py(x: T, y: T) -> (z: T) where T: inexact",
          []<class T>(T x, T y) { return x == T(0) ? x : x * log_one_plus(y); }, kXlog1pyVjp),

      elementwise_op<power_kernel>("Pow(x: T, y: T) -> (z: T) where T: inexact | signed",
                                   infer_broadcast, kPowVjp),
      binary_op<kFloating, Binary::kAtan2>(
          "Atan2(y: T, x: T) -> (z: T) where T: floating",
          [](auto y, auto x) { return std::atan2(y, x); }, kAtan2Vjp),

      binary_op<kReal, Binary::kMaximum>("Maximum(x: T, y: T) -> (z: T) where T: real", Larger(),
                                         vjp_extreme<true>),
      binary_op<kReal, Binary::kMinimum>("Minimum(x: T, y: T) -> (z: T) where T: real", Smaller(),
                                         vjp_extreme<false>),
      elementwise_op<choose_kernel<kReal, Ternary::kClip, Clip, 0, 1, 2>>(
          "ClipByValue(t: T, clip_value_min: T, clip_value_max: T) -> (output: T) where T: real",
          infer_clip, vjp_clip),
  });
}

}  // namespace tenon::core
