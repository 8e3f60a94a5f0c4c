#pragma once

#include <atomic>

#include "tensor/tensors.h"

namespace tenon {

class BufferPool;

/// A variant's value that holds tensors, whose buffers a pool takes back along with the variant.
class Container {
 public:
  /// Called on a value that nothing else refers to, just before it is destroyed.
  virtual void recycle_into(BufferPool& pool) = 0;

 protected:
  ~Container() = default;
};

/// Whether this is a variant scalar whose value nothing else can see, so that it may be changed.
inline bool is_sole_handle(const Tensor& handle) {
  const bool is_sole = handle.dtype() == DType::kVariant && handle.rank() == 0 &&
                       is_unique(handle) && storage<ObjectPtr>(handle)->use_count() == 1;
  // `use_count` alone does not order this thread after another that has let go of the value.
  std::atomic_thread_fence(std::memory_order_acquire);
  return is_sole;
}

}  // namespace tenon
