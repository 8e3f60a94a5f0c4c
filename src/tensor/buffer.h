#pragma once

#include <atomic>
#include <functional>

#include "base/integers.h"
#include "tenon/tensor.h"

namespace tenon {

class BufferPool;

namespace detail {

/// A reference-counted block of elements. This header stands right in front of them, unless they
/// are external.
class alignas(64) Buffer {
 public:
  /// Room for `count` elements, with one reference. Plain elements are left uninitialised.
  static Buffer* create(DType dtype, int64_t count);
  /// Bytes that `count` elements take. Throws if that passes the limit `tensor_bytes`.
  static size_t bytes_for(DType dtype, int64_t count);

  enum class Access : uint8_t {
    kOwned,     // As good as Tenon's own memory, and counted against `memory_bytes` like it.
    kBorrowed,  // Read-only. The buffer is never unique, so nothing overwrites it or hands it out.
  };
  /// A buffer over memory from elsewhere, with one reference. `deleter` may be empty. It is called
  /// when the last reference goes, or if this throws.
  static Buffer* external(void* data, size_t bytes, Access access, std::function<void()> deleter);

  /// Counts memory that the elements hold against `memory_bytes`. Throws if that does not fit.
  void use(size_t bytes);

  void retain() noexcept { references_.fetch_add(1, std::memory_order_relaxed); }
  /// For a buffer that no other thread can reach, which spares the atomic instruction.
  void retain_unique() noexcept { references_.store(2, std::memory_order_relaxed); }
  void release() noexcept {
    if (!is_shared() || (references_.fetch_sub(1, std::memory_order_acq_rel) & ~kBorrowed) == 1) {
      destroy();
    }
  }
  bool is_shared() const noexcept {
    return (references_.load(std::memory_order_acquire) & ~kBorrowed) > 1;
  }
  /// Whether its one holder may overwrite it.
  bool is_unique() const noexcept { return references_.load(std::memory_order_acquire) == 1; }

  /// For a buffer that is not external.
  void* data() { return this + 1; }
  size_t capacity() const { return capacity_; }
  /// The bytes from `place`, which is in the buffer, to its end.
  size_t room_from(const void* place);

 private:
  friend class tenon::BufferPool;

  struct External;
  static constexpr int64_t kBorrowed = int64_t{1} << 62;  // A flag among the references.

  Buffer(void* allocation, DType dtype, size_t capacity)
      : allocation_(allocation), capacity_(capacity), dtype_(dtype) {}
  static Buffer* allocate(DType dtype, size_t capacity, size_t used);
  void destroy() noexcept;
  void free() noexcept;

  void* allocation_;
  size_t capacity_;
  int64_t counted_ = 0;  // Against `memory_bytes`.
  std::atomic<int64_t> references_ = 1;
  DType dtype_;                  // Tells whether the elements need destroying.
  bool is_external_ = false;     // Then an `External` follows this header.
  int16_t size_class_ = -1;      // Set for a buffer that a pool made.
  uint64_t last_used_ = 0;       // The pool's round in which it came back.
  Buffer* next_free_ = nullptr;  // The pool's list, or that of buffers to destroy.
};

static_assert(sizeof(Buffer) == alignof(Buffer));

}  // namespace detail

using detail::Buffer;

/// The library's own way into a tensor.
struct TensorStorage {
  /// Takes over one reference to `buffer`. `size` is `shape`'s element count.
  static Tensor adopt(Buffer* buffer, void* data, DType dtype, Shape shape, int64_t size) {
    Tensor tensor;
    tensor.buffer_ = buffer;
    tensor.data_ = data;
    tensor.dtype_ = dtype;
    tensor.size_ = size;
    tensor.shape_ = std::move(shape);
    return tensor;
  }
  /// Empties `tensor`, and hands over its reference.
  static Buffer* detach(Tensor& tensor) {
    tensor.dtype_ = DType::kInvalid;
    tensor.size_ = 0;
    return std::exchange(tensor.buffer_, nullptr);
  }
  static Buffer* buffer(const Tensor& tensor) { return tensor.buffer_; }
  static void* data(const Tensor& tensor) { return tensor.data_; }
};

}  // namespace tenon
