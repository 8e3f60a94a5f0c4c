#include "tensor/buffer.h"

#include <cstdlib>
#include <memory>
#include <new>
#include <utility>

#include "base/limits.h"
#include "base/pages.h"
#include "base/text.h"
#include "tensor/dtypes.h"

namespace tenon {
namespace {

// What a buffer takes beside its elements.
constexpr size_t kOverhead = alignof(Buffer) + sizeof(Buffer);

}  // namespace

struct Buffer::External {
  std::byte* data;
  std::function<void()> deleter;
};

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

Buffer* Buffer::external(void* data, size_t bytes, Access access, std::function<void()> deleter) {
  Buffer* buffer = nullptr;
  try {
    buffer = allocate(DType::kUInt8, sizeof(External), access == Access::kOwned ? bytes : 0);
  } catch (const std::exception&) {
    if (deleter) deleter();
    throw;
  }
  new (buffer->data()) External{static_cast<std::byte*>(data), std::move(deleter)};
  buffer->is_external_ = true;
  buffer->capacity_ = bytes;
  if (access == Access::kBorrowed) {
    buffer->references_.store(kBorrowed + 1, std::memory_order_relaxed);
  }
  return buffer;
}

size_t Buffer::room_from(const void* place) {
  const std::byte* start =
      is_external_ ? static_cast<External*>(data())->data : static_cast<std::byte*>(data());
  return start + capacity_ - static_cast<const std::byte*>(place);
}

void Buffer::use(size_t bytes) {
  take_memory(static_cast<int64_t>(bytes));
  counted_ += static_cast<int64_t>(bytes);
}

Buffer* Buffer::allocate(DType dtype, size_t capacity, size_t used) {
  const auto counted = static_cast<int64_t>(kOverhead + used);
  take_memory(counted);
  // Aligning by hand is several times faster than glibc's aligned_alloc.
  size_t space = kOverhead + capacity;
  // So large an allocation is mapped afresh each time. It is put on whole huge pages, since the
  // small ones at its ends would take a tenth of the time that filling it does.
  constexpr size_t kAlwaysMapped = size_t{32} << 20;
  const size_t alignment = space >= kAlwaysMapped ? kHugePageSize : alignof(Buffer);
  if (space >= kAlwaysMapped) space += 2 * alignment;
  void* allocation = std::malloc(space);
  if (allocation == nullptr) {
    give_back_memory(counted);
    fail(Code::kResourceExhausted, "a tensor of {} is too large for the available memory",
         byte_size(static_cast<double>(capacity)));
  }
  if (std::cmp_greater_equal(space, kHugePageSize)) {
    prefer_huge_pages(allocation, static_cast<int64_t>(space));
  }
  void* start = allocation;
  std::align(alignment, sizeof(Buffer) + capacity, start, space);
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
  if (is_external_) {
    auto* external = static_cast<External*>(data());
    if (external->deleter) external->deleter();
    std::destroy_at(external);
  } else if (dtype_ == DType::kString) {
    std::destroy_n(static_cast<std::string*>(data()), capacity_ / sizeof(std::string));
  } else if (kObjects.contains(dtype_)) {
    std::destroy_n(static_cast<ObjectPtr*>(data()), capacity_ / sizeof(ObjectPtr));
  }
  give_back_memory(counted_);
  std::free(allocation_);
}

}  // namespace tenon
