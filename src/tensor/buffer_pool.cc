#include "tensor/buffer_pool.h"

#include <algorithm>
#include <bit>
#include <memory>

#include "base/limits.h"
#include "base/pages.h"
#include "tensor/buffer.h"
#include "tensor/container.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

// Capacities start at 64 bytes and take four steps to double.
constexpr size_t kSmallestCapacity = 64;
constexpr int kStepsPerDoubling = 4;
// A buffer up to four times too large is better than a new one, which is cold and adds memory.
constexpr int kClassesSearched = 2 * kStepsPerDoubling + 1;
constexpr uint64_t kRoundsKept = 16;
constexpr size_t kLargeBuffer = 128 << 10;

size_t capacity_of(int size_class) {
  const size_t step = kSmallestCapacity / kStepsPerDoubling << (size_class / kStepsPerDoubling);
  return step * (kStepsPerDoubling + size_class % kStepsPerDoubling);
}

int size_class_for(size_t bytes) {
  if (bytes <= kSmallestCapacity) return 0;
  const int doublings = static_cast<int>(std::bit_width((bytes - 1) / kSmallestCapacity)) - 1;
  const size_t step = kSmallestCapacity / kStepsPerDoubling << doublings;
  return (doublings - 1) * kStepsPerDoubling + static_cast<int>((bytes - 1) / step) + 1;
}

}  // namespace

BufferPool::~BufferPool() { clear(); }

Tensor BufferPool::allocate(DType dtype, const Shape& shape) {
  const int64_t count = shape.element_count();
  if (kObjects.contains(dtype) || count == kUnknown) return uninitialized(dtype, shape);

  const int wanted = size_class_for(Buffer::bytes_for(dtype, count));
  Buffer* buffer = nullptr;
  for (int tried = wanted; tried < std::min(wanted + kClassesSearched, kSizeClasses); ++tried) {
    buffer = free_[tried];
    if (buffer != nullptr) {
      free_[tried] = buffer->next_free_;
      idle_bytes_ -= buffer->capacity_;
      break;
    }
  }
  if (buffer == nullptr) {
    try {
      buffer = Buffer::allocate(DType::kUInt8, capacity_of(wanted), capacity_of(wanted));
    } catch (const Error&) {
      // Where memory is short, none is kept idle or spent on rounding up.
      clear();
      return uninitialized(dtype, shape);
    }
    buffer->size_class_ = static_cast<int16_t>(wanted);
  }
  if (dtype == DType::kString) {
    // Until it comes back it is a buffer of just these strings, which its end would destroy.
    std::uninitialized_value_construct_n(static_cast<std::string*>(buffer->data()), count);
    buffer->dtype_ = dtype;
    buffer->capacity_ = count * sizeof(std::string);
  }
  return TensorStorage::adopt(buffer, buffer->data(), dtype, shape, count);
}

void BufferPool::recycle(Tensor& tensor) {
  if (tensor.dtype() == DType::kVariant && is_sole_handle(tensor)) {
    auto* container = dynamic_cast<Container*>(storage<ObjectPtr>(tensor)->get());
    if (container != nullptr) container->recycle_into(*this);
  }
  Buffer* buffer = TensorStorage::detach(tensor);
  if (buffer == nullptr) return;
  if (buffer->size_class_ < 0 || !buffer->is_unique()) return buffer->release();
  if (buffer->dtype_ == DType::kString) {
    std::destroy_n(static_cast<std::string*>(buffer->data()),
                   buffer->capacity_ / sizeof(std::string));
    buffer->dtype_ = DType::kUInt8;
    buffer->capacity_ = capacity_of(buffer->size_class_);
    // Their text no longer counts.
    const auto kept = static_cast<int64_t>(sizeof(Buffer) + buffer->capacity_);
    if (buffer->counted_ > kept) give_back_memory(std::exchange(buffer->counted_, kept) - kept);
  }
  buffer->last_used_ = round_;
  idle_bytes_ += buffer->capacity_;
  buffer->next_free_ = std::exchange(free_[buffer->size_class_], buffer);
}

void BufferPool::end_round() {
  if (++round_ % kRoundsKept == 0) free_unused_since(round_ - kRoundsKept);
}

void BufferPool::clear() { free_unused_since(round_ + 1); }

void BufferPool::free_unused_since(uint64_t round) {
  for (Buffer*& head : free_) {
    Buffer** link = &head;
    while (*link != nullptr && (*link)->last_used_ >= round) link = &(*link)->next_free_;
    while (*link != nullptr) {
      Buffer* buffer = std::exchange(*link, (*link)->next_free_);
      idle_bytes_ -= buffer->capacity_;
      // The C library might keep the pages for a later allocation.
      if (buffer->capacity_ >= kLargeBuffer) {
        discard_pages(buffer->data(), static_cast<int64_t>(buffer->capacity_));
      }
      buffer->release();
    }
  }
}

}  // namespace tenon
