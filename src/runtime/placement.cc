#include "runtime/placement.h"

#include <unordered_set>

#include "tensor/buffer.h"
#include "tensor/dtypes.h"

namespace tenon::core {

Placement placement_of(const Tensor& tensor) {
  const Buffer* buffer = TensorStorage::buffer(tensor);
  if (buffer == nullptr) return {};
  return {.block = buffer,
          .capacity = buffer->capacity(),
          .bytes = static_cast<size_t>(tensor.size()) * element_size(tensor.dtype())};
}

ActivationMemory activation_memory(std::span<const Placement> placements) {
  ActivationMemory memory;
  std::unordered_set<const void*> counted;
  for (const Placement& placement : placements) {
    memory.without_reuse += placement.bytes;
    if (placement.bytes > 0 && counted.insert(placement.block).second) {
      memory.held += placement.capacity;
    }
  }
  return memory;
}

}  // namespace tenon::core
