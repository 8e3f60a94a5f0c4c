#include "ops/state/variant.h"

#include <algorithm>

#include "base/limits.h"
#include "base/polling.h"
#include "ops/state/update.h"

namespace tenon::core {
namespace {

const Variant& as_variant(const Object& object) {
  const auto* variant = dynamic_cast<const Variant*>(&object);
  if (variant == nullptr) fail(Code::kUnimplemented, "a {} has no arithmetic", object.kind());
  variant->check_nesting();
  // Lists may share their parts, so a few can stand for very many.
  poll_interruption(16);
  return *variant;
}

ObjectPtr add_objects(const ObjectPtr& a, const ObjectPtr& b) {
  if (!a || !b) return a ? a : b;
  require(a->kind() == b->kind(), "cannot add a {} and a {}", a->kind(), b->kind());
  return as_variant(*a).plus(as_variant(*b));
}

}  // namespace

void Variant::admit_objects(const Tensor& part) {
  may_hold_handles_ = may_hold_handles_ || leads_to_handles(part);
  for (const ObjectPtr& object : std::span(storage<ObjectPtr>(part), part.size())) {
    if (const auto* inner = dynamic_cast<const Variant*>(object.get())) {
      depth_ = std::max(depth_, inner->depth_ + 1);
    }
  }
  check_nesting();
}

void Variant::check_nesting() const { check_depth(Limit::kNesting, depth_, "lists and optionals"); }

Tensor zeros_like_variant(const Tensor& tensor) {
  if (!tensor.is_valid()) return {};
  Tensor zeros(tensor.dtype(), tensor.shape());
  if (tensor.dtype() == DType::kVariant) {
    const ObjectPtr* objects = storage<ObjectPtr>(tensor);
    std::transform(
        objects, objects + tensor.size(), storage<ObjectPtr>(zeros),
        [](const ObjectPtr& one) { return one ? as_variant(*one).zeros_like() : nullptr; });
  }
  return zeros;
}

Tensor add_variants(const Tensor& a, const Tensor& b) {
  if (!a.is_valid() || !b.is_valid()) return a.is_valid() ? a : b;
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) {
    fail("cannot add {} and {}", describe(a), describe(b));
  }
  Tensor sum = a.clone();
  if (a.dtype() == DType::kVariant) {
    ObjectPtr* objects = storage<ObjectPtr>(sum);
    std::transform(objects, objects + sum.size(), storage<ObjectPtr>(b), objects, add_objects);
  } else {
    update_elements(Update::kAdd, b, 0, sum, 0, sum.size());
  }
  return sum;
}

}  // namespace tenon::core
