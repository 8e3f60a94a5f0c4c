// Vectorised functions of two or three float32s.
#pragma once

#include "kernels/element_kernel.h"

namespace tenon::kernels {

/// Each has the operands and the meaning of the op of its name.
enum class Binary : uint8_t {
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMaximum,
  kMinimum,
  kSquaredDifference,
  kAtan2,
  kReluGrad,
  kRelu6Grad,
  kLeakyReluGrad,  // The parameter is the slope below zero.
  kSoftplusGrad,
  kSigmoidGrad,
  kTanhGrad,
  // These give bool.
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
};

/// The loops for the best SIMD target.
ElementKernel binary_kernel(Binary function);

enum class Ternary : uint8_t {
  kClip,    // Of a value, a lower bound and an upper bound.
  kSelect,  // Of a bool and two elements of any dtype that has four bytes.
};

ElementKernel ternary_kernel(Ternary function);

}  // namespace tenon::kernels
