#include "tensor/buffer.h"

#include <sys/mman.h>

#include <cstdlib>
#include <memory>
#include <new>
#include <utility>

#include "base/limits.h"
#include "base/text.h"
#include "tensor/dtypes.h"

namespace tenon {
namespace {

// What a buffer takes beside its elements.
constexpr size_t kOverhead = alignof(Buffer) + sizeof(Buffer);

/// Huge pages make a large tensor much quicker to fill for the first time, and spare the TLB.
void ask_for_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePage = size_t{2} << 20;
  if (std::align(kHugePage, kHugePage, start, bytes) != nullptr) {
    madvise(start, bytes - bytes % kHugePage, MADV_HUGEPAGE);
  }
#endif
}

}  // namespace

size_t Buffer::bytes_for(DType dtype, int64_t count) {
  // No limit lets a size through whose sums could overflow.
  constexpr size_t kAddressSpace = size_t{1} << 52;
  const size_t size = element_size(dtype);
  size_t bytes = 0;
  if (__builtin_mul_overflow(size, count, &bytes) || bytes > kAddressSpace ||
      !is_within(Limit::kTensorBytes, static_cast<int64_t>(bytes))) {
    const double wanted = static_cast<double>(count) * static_cast<double>(size);
    refuse_over(Limit::kTensorBytes, fmt::format("a tensor of {} is too large", byte_size(wanted)));
  }
  return bytes;
}

Buffer* Buffer::create(DType dtype, int64_t count) {
  const size_t bytes = bytes_for(dtype, count);
  Buffer* buffer = allocate(dtype, bytes, bytes);
  if (dtype == DType::kString) {
    std::uninitialized_value_construct_n(static_cast<std::string*>(buffer->data()), count);
  } else if (kObjects.contains(dtype)) {
    std::uninitialized_value_construct_n(static_cast<ObjectPtr*>(buffer->data()), count);
  }
  return buffer;
}

Buffer* Buffer::reserve(size_t bytes) { return allocate(DType::kUInt8, bytes, 0); }

void Buffer::use(size_t bytes) {
  take_memory(static_cast<int64_t>(bytes));
  counted_ += static_cast<int64_t>(bytes);
}

Buffer* Buffer::allocate(DType dtype, size_t capacity, size_t used) {
  const auto counted = static_cast<int64_t>(kOverhead + used);
  take_memory(counted);
  // Aligning by hand is several times faster than glibc's aligned_alloc.
  size_t space = kOverhead + capacity;
  void* allocation = std::malloc(space);
  if (allocation == nullptr) {
    give_back_memory(counted);
    fail(Code::kResourceExhausted, "a tensor of {} is too large for the available memory",
         byte_size(static_cast<double>(capacity)));
  }
  ask_for_huge_pages(allocation, space);
  void* start = allocation;
  std::align(alignof(Buffer), sizeof(Buffer) + capacity, start, space);
  auto* buffer = new (start) Buffer(allocation, dtype, capacity);
  buffer->counted_ = counted;
  return buffer;
}

void Buffer::destroy() noexcept {
  if (!kObjects.contains(dtype_)) return free();
  // Objects hold tensors of objects to any depth, so the inner ones queue and nothing recurses.
  thread_local Buffer* waiting = nullptr;
  thread_local bool is_destroying = false;
  next_free_ = std::exchange(waiting, this);
  if (std::exchange(is_destroying, true)) return;
  while (waiting != nullptr) std::exchange(waiting, waiting->next_free_)->free();
  is_destroying = false;
}

void Buffer::free() noexcept {
  if (dtype_ == DType::kString) {
    std::destroy_n(static_cast<std::string*>(data()), capacity_ / sizeof(std::string));
  } else if (kObjects.contains(dtype_)) {
    std::destroy_n(static_cast<ObjectPtr*>(data()), capacity_ / sizeof(ObjectPtr));
  }
  give_back_memory(counted_);
  std::free(allocation_);
}

}  // namespace tenon
