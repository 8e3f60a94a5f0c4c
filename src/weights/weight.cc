#include "weights/weight.h"

#include <atomic>
#include <utility>

#include "weights/packed_matrix.h"

namespace tenon {
namespace {

std::atomic<uint64_t> weights_made = 0;

}  // namespace

Weight::Weight(Tensor value)
    : dtype_(value.dtype()),
      shape_(value.shape()),
      serial_(++weights_made),
      raw_(std::move(value)) {}

Tensor Weight::value() const {
  std::unique_lock lock(mutex_);
  if (!only_form_) return raw_;
  const std::shared_ptr<const PackedMatrix> form = only_form_;
  lock.unlock();
  return form->unpack(shape_);
}

const Tensor& Weight::keep_raw() {
  const std::lock_guard lock(mutex_);
  if (only_form_) raw_ = only_form_->unpack(shape_);
  only_form_ = nullptr;
  keeps_raw_ = true;
  return raw_;
}

std::shared_ptr<PackedMatrix> Weight::packed(const kernels::Packing& packing,
                                             const Threads& threads) {
  const std::lock_guard lock(mutex_);
  std::erase_if(forms_, [](const auto& form) { return form.expired(); });
  for (const auto& known : forms_) {
    std::shared_ptr<PackedMatrix> form = known.lock();
    if (form && form->packing() == packing) return form;
  }
  forms_.reserve(forms_.size() + 1);  // Nothing may fail once the elements have moved.
  Tensor copy;  // A second reference to the raw elements keeps them from being packed in place.
  if (only_form_ || keeps_raw_) copy = only_form_ ? only_form_->unpack(shape_) : raw_;
  auto form = std::make_shared<PackedMatrix>(packing, copy.is_valid() ? copy : raw_, threads);
  forms_.push_back(form);
  if (!only_form_ && !keeps_raw_ && !is_shared(raw_)) {
    raw_ = {};
    only_form_ = form;
  }
  return form;
}

std::shared_ptr<const PackedMatrix> Weight::only_form() const {
  const std::lock_guard lock(mutex_);
  return only_form_;
}

void Weight::trim() {
  const std::lock_guard lock(mutex_);
  if (keeps_raw_ || is_shared(raw_)) return;
  for (const auto& form : forms_) {
    if (!only_form_) only_form_ = form.lock();
  }
  if (only_form_) raw_ = {};
}

}  // namespace tenon
