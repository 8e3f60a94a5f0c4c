#include "weights/weight.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "weights/packed_matrix.h"
#include "weights/weight_arena.h"

namespace tenon {
namespace {

std::atomic<uint64_t> weights_made = 0;

}  // namespace

Weight::Weight(Tensor value)
    : dtype_(value.dtype()),
      shape_(value.shape()),
      serial_(++weights_made),
      raw_(std::move(value)) {}

Weight::Weight(Shape shape, Reader reader)
    : dtype_(f32), shape_(std::move(shape)), serial_(++weights_made), reader_(std::move(reader)) {}

Tensor Weight::fetch() const {
  if (raw_.is_valid()) return raw_;
  if (only_form_) return only_form_->unpack(shape_);
  constexpr int64_t kPartSize = 48 * 1024;
  Tensor raw = allocate_weight(f32, shape_);
  auto* next = raw.data<float>();
  reader_(kPartSize,
          [&](std::span<const float> part) { next = std::ranges::copy(part, next).out; });
  return raw;
}

Tensor Weight::value() const {
  std::unique_lock lock(mutex_);
  if (!only_form_) return fetch();
  const std::shared_ptr<const PackedMatrix> form = only_form_;
  lock.unlock();
  return form->unpack(shape_);
}

const Tensor& Weight::keep_raw() {
  const std::lock_guard lock(mutex_);
  if (!raw_.is_valid()) raw_ = fetch();
  only_form_ = nullptr;
  keeps_raw_ = true;
  return raw_;
}

std::shared_ptr<PackedMatrix> Weight::round(const kernels::Packing& packing) const {
  const int64_t width = packing.raw_columns();
  const Tensor held = raw_.is_valid() || only_form_ ? fetch() : Tensor();
  const auto read = [&](int64_t band_rows, FunctionRef<void(kernels::Range, const float*)> take) {
    if (held.is_valid()) return take({0, packing.raw_rows()}, held.data<float>());
    int64_t row = 0;
    reader_(band_rows * width, [&](std::span<const float> band) {
      const int64_t first = std::exchange(row, row + std::ssize(band) / width);
      take({first, row}, band.data());
    });
  };
  return std::make_shared<PackedMatrix>(packing, read);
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
  if (packing.precision != Precision::kFloat32) {
    std::shared_ptr<PackedMatrix> form = round(packing);
    forms_.push_back(form);
    return form;
  }
  if (!only_form_ && !raw_.is_valid()) raw_ = fetch();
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
  for (const auto& known : forms_) {
    const std::shared_ptr<PackedMatrix> form = known.lock();
    if (!only_form_ && form && form->rounded() == nullptr) only_form_ = form;
  }
  if (only_form_) raw_ = {};
}

void Weight::leave_to(Reader reader) {
  const std::lock_guard lock(mutex_);
  reader_ = std::move(reader);
  if (!keeps_raw_) raw_ = {};
}

}  // namespace tenon
