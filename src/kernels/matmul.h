#pragma once

#include "base/threads.h"
#include "tenon/tensor.h"

namespace tenon::kernels {

/// Which operands have their last two axes swapped. Nothing is conjugated.
struct Transposes {
  bool a = false;
  bool b = false;
};

/// Multiplies the matrices in the last two axes of `a` and `b`, whose other axes broadcast. `out`
/// has the product's shape, and all three have one numeric dtype that is not a half.
void matmul(const Tensor& a, const Tensor& b, Transposes transposes, Tensor& out,
            const Threads& threads);

}  // namespace tenon::kernels
