#pragma once

#include "tenon/tensor.h"

namespace tenon {

/// While one of these lives, the weights that its thread makes with `lasting_tensor` lie side by
/// side on huge pages. Those fill several times faster than small ones, spare the TLB, and spread
/// evenly over the cache. The weights' memory returns when the last of their neighbours has gone.
class LastingMemory {
 public:
  LastingMemory();
  ~LastingMemory();
  LastingMemory(const LastingMemory&) = delete;
  LastingMemory& operator=(const LastingMemory&) = delete;

 private:
  friend Tensor lasting_tensor(DType dtype, const Shape& shape);

  bool is_outermost_;
  Tensor slab_;
  int64_t used_ = 0;   // Bytes of the slab.
  int64_t asked_ = 0;  // Bytes in all.
};

/// As `uninitialized`, for a tensor that is likely to stay as long as its model.
Tensor lasting_tensor(DType dtype, const Shape& shape);

}  // namespace tenon
