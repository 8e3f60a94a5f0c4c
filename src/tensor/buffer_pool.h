#pragma once

#include <array>

#include "base/integers.h"
#include "tensor/buffer.h"

namespace tenon {

/// Recycles the buffers of one thread's tensors. Its tensors are ordinary ones: they may outlive
/// the pool, and are simply freed if they are never handed back.
class BufferPool {
 public:
  BufferPool() = default;
  ~BufferPool();
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;

  /// A tensor whose plain elements are uninitialised, in the smallest free buffer that suits.
  Tensor allocate(DType dtype, const Shape& shape);

  /// Empties `tensor`, and keeps its buffer if nothing else refers to it.
  void recycle(Tensor& tensor);

  /// Marks the end of a run. Buffers that many runs in a row have not used are freed.
  void end_round();

  /// Frees all the buffers that it keeps.
  void clear();

  /// The size of the buffers that it keeps.
  size_t idle_bytes() const { return idle_bytes_; }

 private:
  static constexpr int kSizeClasses = 200;

  void free_unused_since(uint64_t round);

  std::array<Buffer*, kSizeClasses> free_{};  // Most recently used first.
  uint64_t round_ = 0;
  size_t idle_bytes_ = 0;
};

}  // namespace tenon
