#include "tensor/lasting.h"

#include <utility>

#include "tensor/tensors.h"

namespace tenon {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;
// Only the pages that are written take memory.
constexpr int64_t kSlabBytes = 16 * kHugePage;
// A model with fewer bytes of weights than this is not worth a huge page.
constexpr int64_t kSmallModel = 192 << 10;
// Smaller tensors gain nothing, and should not keep a slab alive.
constexpr int64_t kSmallTensor = 8 << 10;
constexpr int64_t kAlignment = alignof(Buffer);

thread_local LastingMemory* current = nullptr;

}  // namespace

LastingMemory::LastingMemory() : is_outermost_(current == nullptr) {
  if (is_outermost_) current = this;
}

LastingMemory::~LastingMemory() {
  if (is_outermost_) current = nullptr;
}

Tensor lasting_tensor(DType dtype, const Shape& shape) {
  const int64_t count = shape.element_count();
  if (current == nullptr || !kPlain.contains(dtype) || count == kUnknown) {
    return uninitialized(dtype, shape);
  }
  LastingMemory& memory = *current;
  const int64_t bytes = round_up(static_cast<int64_t>(Buffer::bytes_for(dtype, count)), kAlignment);
  memory.asked_ += bytes;
  if (bytes < kSmallTensor || bytes > kSlabBytes / 2 || memory.asked_ < kSmallModel) {
    return uninitialized(dtype, shape);
  }
  if (memory.used_ + bytes > memory.slab_.size()) {
    constexpr int64_t kSize = kSlabBytes + kHugePage;
    Buffer* slab = Buffer::reserve(kSize);
    memory.slab_ = TensorStorage::adopt(slab, slab->data(), DType::kUInt8, {kSize}, kSize);
    const auto address = reinterpret_cast<std::intptr_t>(raw_data(memory.slab_));
    memory.used_ = round_up(address, kHugePage) - address;
  }
  TensorStorage::buffer(memory.slab_)->use(bytes);
  const int64_t start = std::exchange(memory.used_, memory.used_ + bytes);
  return reinterpret(view(memory.slab_, start, {count * static_cast<int64_t>(element_size(dtype))}),
                     dtype, shape);
}

}  // namespace tenon
