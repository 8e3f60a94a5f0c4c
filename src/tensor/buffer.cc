#include "tensor/buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <new>

#include "tensor/dtypes.h"

namespace tenon {
namespace {

size_t physical_memory() {
  static const auto bytes = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return bytes;
}

[[noreturn]] void refuse_size(DType dtype, int64_t count) {
  const double bytes = static_cast<double>(count) * static_cast<double>(element_size(dtype));
  fail(Code::kResourceExhausted, "a tensor of {:.1f} GB is too large for the available memory",
       bytes / 1e9);
}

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
  size_t bytes = 0;
  // The system may grant more than it has, and end the process when the pages are written.
  if (__builtin_mul_overflow(element_size(dtype), count, &bytes) || bytes > physical_memory()) {
    refuse_size(dtype, count);
  }
  return bytes;
}

Buffer* Buffer::create(DType dtype, int64_t count) {
  const size_t bytes = bytes_for(dtype, count);
  // Aligning by hand is several times faster than glibc's aligned_alloc.
  size_t space = alignof(Buffer) + sizeof(Buffer) + bytes;
  void* allocation = std::malloc(space);
  if (allocation == nullptr) refuse_size(dtype, count);
  ask_for_huge_pages(allocation, space);
  void* start = allocation;
  std::align(alignof(Buffer), sizeof(Buffer) + bytes, start, space);

  auto* buffer = new (start) Buffer(allocation, dtype, bytes);
  if (dtype == DType::kString) {
    std::uninitialized_value_construct_n(static_cast<std::string*>(buffer->data()), count);
  } else if (kObjects.contains(dtype)) {
    std::uninitialized_value_construct_n(static_cast<ObjectPtr*>(buffer->data()), count);
  }
  return buffer;
}

void Buffer::destroy() noexcept {
  if (dtype_ == DType::kString) {
    std::destroy_n(static_cast<std::string*>(data()), capacity_ / sizeof(std::string));
  } else if (kObjects.contains(dtype_)) {
    std::destroy_n(static_cast<ObjectPtr*>(data()), capacity_ / sizeof(ObjectPtr));
  }
  std::free(allocation_);
}

}  // namespace tenon
