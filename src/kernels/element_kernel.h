#pragma once

#include <array>

#include "base/integers.h"

namespace tenon::kernels {

/// Computes `count` results, each from the inputs' elements at the same position. The output may be
/// one of the inputs, but must not overlap one otherwise. `parameter` is for the few functions that
/// have one, such as a leaky ReLU.
using ElementLoop = void (*)(const void* const* inputs, void* output, int64_t count,
                             float parameter);

/// The inner loops of one elementwise function for one dtype.
struct ElementKernel {
  ElementLoop loop = nullptr;
  /// Optional loops for a binary function whose first, or second, input is a single element.
  std::array<ElementLoop, 2> with_scalar = {};
  /// The rough cost of an element, which decides how many threads are worth their while.
  float cycles = 1;
  float parameter = 0;
};

}  // namespace tenon::kernels
