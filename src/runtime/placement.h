// Where a run put its tensors.
#pragma once

#include <span>
#include <string_view>

#include "base/integers.h"
#include "tenon/tensor.h"

namespace tenon::core {

/// The memory that one tensor was in. It does not keep that memory alive.
struct Placement {
  /// Good for as long as the plan is. Empty for a tensor that no step gave.
  std::string_view node = {};
  int32_t output = 0;
  /// Equal for tensors that shared a buffer.
  const void* block = nullptr;
  size_t capacity = 0;
  /// What the tensor needs of its own, which is nothing for a view of another.
  size_t bytes = 0;
};

/// That of a tensor which is not a view.
Placement placement_of(const Tensor& tensor);

struct ActivationMemory {
  /// The buffers that the tensors were in, each counted once and whole.
  size_t held = 0;
  /// The tensors themselves, as if no buffer were reused.
  size_t without_reuse = 0;
};
ActivationMemory activation_memory(std::span<const Placement> placements);

}  // namespace tenon::core
