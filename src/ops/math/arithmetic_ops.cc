// Functions of two numbers, which broadcast.
#include <cmath>
#include <functional>
#include <optional>

#include "ops/math/elementwise.h"
#include "ops/math/scalars.h"

namespace tenon::core {
namespace {

constexpr DTypeSet kWideReal = kFloating | kIndex;
constexpr DTypeSet kWideNumeric = kInexact | kIndex;

void run_add(Run& op) {
  op.dtype(0) == DType::kString ? run_on_strings(op, std::plus()) : run_elementwise(op, add_kernel);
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
  return rest != 0 && (rest < 0) != (divisor < 0);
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

std::optional<Unary> fixed_power(float exponent) {
  if (exponent == 2) return Unary::kSquare;
  if (exponent == 3) return Unary::kCube;
  if (exponent == 0.5F) return Unary::kHalfPower;
  if (exponent == -0.5F) return Unary::kNegativeHalfPower;
  if (exponent == -1) return Unary::kReciprocal;
  return std::nullopt;
}

void scalar_exponent_loop(const void* const* inputs, void* output, int64_t count,
                          float /*parameter*/) {
  const auto* bases = static_cast<const float*>(inputs[0]);
  const float exponent = *static_cast<const float*>(inputs[1]);
  auto* results = static_cast<float*>(output);
  if (const std::optional<Unary> function = fixed_power(exponent)) {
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

}  // namespace

void register_arithmetic_ops(OpRegistry& registry) {
  registry.add({
      {.schema = "Add(x: T, y: T) -> (z: T) where T: numeric | string",
       .infer = infer_broadcast,
       .run = run_add,
       .may_overwrite = {0, 1}},
      elementwise_op<add_kernel>("AddV2(x: T, y: T) -> (z: T) where T: numeric", infer_broadcast),
      binary_op<kNumeric, Binary::kSub>("Sub(x: T, y: T) -> (z: T) where T: numeric", std::minus()),
      binary_op<kNumeric, Binary::kMul>("Mul(x: T, y: T) -> (z: T) where T: numeric",
                                        std::multiplies()),
      binary_op<kWideNumeric, Binary::kSquaredDifference>(
          "SquaredDifference(x: T, y: T) -> (z: T) where T: inexact | index",
          [](auto x, auto y) { return conjugate(x - y) * (x - y); }),

      binary_op<kNumeric, Binary::kDiv>("Div(x: T, y: T) -> (z: T) where T: numeric", kDivide),
      binary_op<kInexact, Binary::kDiv>("RealDiv(x: T, y: T) -> (z: T) where T: inexact", kDivide),
      binary_op<kReal>("FloorDiv(x: T, y: T) -> (z: T) where T: real", kFloorDiv),
      binary_op<kReal>("FloorMod(x: T, y: T) -> (z: T) where T: real", kFloorMod),
      binary_op<kReal>("TruncateDiv(x: T, y: T) -> (z: T) where T: real", kTruncateDiv),
      binary_op<kWideReal>("TruncateMod(x: T, y: T) -> (z: T) where T: floating | index",
                           kTruncateMod),
      binary_op<kWideReal>("Mod(x: T, y: T) -> (z: T) where T: floating | index", kTruncateMod),

      binary_op<kInexact>("MulNoNan(x: T, y: T) -> (z: T) where T: inexact",
                          []<class T>(T x, T y) { return y == T(0) ? T(0) : x * y; }),
      binary_op<kInexact>("DivNoNan(x: T, y: T) -> (z: T) where T: inexact",
                          []<class T>(T x, T y) { return y == T(0) ? T(0) : x / y; }),
      binary_op<kInexact>("Xdivy(x: T, y: T) -> (z: T) where T: inexact",
                          []<class T>(T x, T y) { return x == T(0) ? x : x / y; }),
      binary_op<kInexact>("Xlogy(x: T, y: T) -> (z: T) where T: inexact",
                          []<class T>(T x, T y) { return x == T(0) ? x : x * std::log(y); }),
      binary_op<kInexact>("Xlog1py(x: T, y: T) -> (z: T) where T: inexact",
                          []<class T>(T x, T y) { return x == T(0) ? x : x * log_one_plus(y); }),

      elementwise_op<power_kernel>("Pow(x: T, y: T) -> (z: T) where T: inexact | signed",
                                   infer_broadcast),
      binary_op<kFloating>("Atan2(y: T, x: T) -> (z: T) where T: floating",
                           [](auto y, auto x) { return std::atan2(y, x); }),

      binary_op<kReal, Binary::kMaximum>("Maximum(x: T, y: T) -> (z: T) where T: real", Larger()),
      binary_op<kReal, Binary::kMinimum>("Minimum(x: T, y: T) -> (z: T) where T: real", Smaller()),
      elementwise_op<choose_kernel<kReal, Ternary::kClip, Clip, 0, 1, 2>>(
          "ClipByValue(t: T, clip_value_min: T, clip_value_max: T) -> (output: T) where T: real",
          infer_clip),
  });
}

}  // namespace tenon::core
