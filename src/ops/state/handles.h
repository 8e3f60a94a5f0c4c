// Keeping resources from referring to each other in a cycle, which would never be freed.
//
// Variables, tables and tensor arrays hold no handles. A stack may hold those three, as the
// gradient of a loop needs it to, but nothing that leads any further.
#pragma once

#include <algorithm>
#include <span>

#include "tensor/tensors.h"

namespace tenon::core {

/// An object that may refer to resources.
class Holder : public Object {
 public:
  virtual bool may_hold_handles() const { return true; }
};

/// Whether one of the tensor's objects may itself hold a handle.
inline bool has_holders(const Tensor& tensor) {
  if (!kObjects.contains(tensor.dtype())) return false;
  return std::ranges::any_of(std::span(storage<ObjectPtr>(tensor), tensor.size()),
                             [](const ObjectPtr& object) {
                               const auto* holder = dynamic_cast<const Holder*>(object.get());
                               return holder != nullptr && holder->may_hold_handles();
                             });
}

inline bool leads_to_handles(const Tensor& tensor) {
  return tensor.dtype() == DType::kResource || has_holders(tensor);
}

/// Throws if `value` leads to a handle. `kind` is that of the resource that is to hold it.
inline void check_free_of_handles(const Tensor& value, std::string_view kind) {
  require(!leads_to_handles(value), "a {} cannot hold resource handles or datasets", kind);
}

}  // namespace tenon::core
