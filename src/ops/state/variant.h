// The arithmetic that gradient graphs do on tensor lists and optionals.
#pragma once

#include "ops/state/handles.h"
#include "tensor/tensors.h"

namespace tenon::core {

/// The value of a variant that gradients pass through. It never changes while it is shared.
class Variant : public Holder {
 public:
  virtual ObjectPtr zeros_like() const = 0;
  /// `other` is of the same kind.
  virtual ObjectPtr plus(const Variant& other) const = 0;

  bool may_hold_handles() const override { return may_hold_handles_; }
  /// Throws if variants nest in this one further than the limit, or the stack, allows.
  void check_nesting() const;

 protected:
  /// To be called for each tensor that the value takes in. It limits how deep variants nest, since
  /// their arithmetic recurses.
  void admit(const Tensor& part) {
    if (kObjects.contains(part.dtype())) admit_objects(part);
  }

 private:
  void admit_objects(const Tensor& part);

  int depth_ = 0;
  bool may_hold_handles_ = false;
};

/// ZerosLike, for a variant tensor or any tensor that a variant holds. An invalid tensor, which
/// stands for zeros of a shape not yet known, stays invalid.
Tensor zeros_like_variant(const Tensor& tensor);

/// The sum of two such tensors.
Tensor add_variants(const Tensor& a, const Tensor& b);

}  // namespace tenon::core
