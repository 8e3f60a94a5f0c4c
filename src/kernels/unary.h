// Vectorised functions of one float32.
#pragma once

#include <optional>

#include "kernels/element_kernel.h"

namespace tenon::kernels {

enum class Unary : uint8_t {
  kAbs,
  kNeg,
  kSign,
  kFloor,
  kCeil,
  kRound,
  kSquare,
  kCube,
  kSqrt,
  kRsqrt,
  kHalfPower,  // These two differ from the roots as `pow` does, at -0 and minus infinity.
  kNegativeHalfPower,
  kReciprocal,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kSin,
  kCos,
  kAtan,
  kTanh,
  kErf,
  kErfc,
  kSigmoid,
  kRelu,
  kRelu6,
  kLeakyRelu,  // The parameter is the slope below zero.
  kElu,
  kSelu,
  kSoftplus,
  kSoftsign,
  kSwish,      // x sigmoid(x)
  kHardSwish,  // x relu6(x + 3) / 6
  kTanhGelu,   // x (1 + tanh(kGeluSlope (x + kGeluCubic x^3))) / 2
  kGelu,       // x times the normal distribution's share below x
  kRoughGelu,  // With that share within 6e-5, for results that are rounded anyway.
};

/// Selu is `kSeluScale` x above zero, and `kSeluScaledAlpha` (exp(x) - 1) below.
inline constexpr double kSeluScale = 1.0507009873554805;
inline constexpr double kSeluScaledAlpha = 1.7580993408473768;

inline constexpr double kGeluSlope = 0.7978845608028654;
inline constexpr double kGeluCubic = 0.044715;

/// The function that raises to this power, if there is one.
std::optional<Unary> fixed_power(float exponent);

/// The loop for the best SIMD target. Look it up once: a call of the loop costs next to nothing.
ElementKernel unary_kernel(Unary function, float parameter = 0);

/// Applies a unary kernel to `count` floats on this thread. `output` may be `input`.
inline void apply(const ElementKernel& kernel, const float* input, float* output, int64_t count) {
  const void* inputs = input;
  kernel.loop(&inputs, output, count, kernel.parameter);
}

}  // namespace tenon::kernels
