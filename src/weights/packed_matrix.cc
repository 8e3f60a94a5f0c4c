#include "weights/packed_matrix.h"

#include <utility>

#include "kernels/winograd.h"
#include "weights/weight_arena.h"

namespace tenon {

PackedMatrix::PackedMatrix(const kernels::Packing& packing, Tensor& raw, const Threads& threads)
    : packing_(packing) {
  const Shape shape{packing.size()};
  if (is_unique(raw) && room_in_buffer(raw) >= packing.size() * sizeof(float)) {
    float* const data = raw.data<float>();
    kernels::pack_in_place(packing, data, threads);
    panels_ = TensorStorage::adopt(TensorStorage::detach(raw), data, f32, shape, packing.size());
  } else {
    panels_ = allocate_weight(f32, shape);
    kernels::pack(packing, raw.data<float>(), panels_.data<float>(), threads);
  }
}

PackedMatrix::PackedMatrix(const kernels::Packing& packing, kernels::low_precision::RowReader raw)
    : packing_(packing) {
  const bool is_table = packing.panel_columns == 1;
  rounded_.emplace(
      packing.precision,
      is_table ? nullptr : kernels::low_precision::microkernels(packing.precision).front(),
      packing.depth, packing.columns);
  panels_ = allocate_weight(DType::kUInt8, {rounded_->bytes()});
  rounded_->pack(raw, packing.is_transposed, raw_data(panels_));
}

Tensor PackedMatrix::unpack(const Shape& shape) const {
  Tensor raw = allocate_weight(f32, shape);
  kernels::unpack(packing_, panels_.data<float>(), {0, packing_.raw_rows()}, raw.data<float>());
  return raw;
}

const float* PackedMatrix::winograd_form(const kernels::Convolution& convolution,
                                         const Threads& threads) {
  const std::lock_guard lock(mutex_);
  if (!winograd_.is_valid()) {
    Tensor form = allocate_weight(f32, {kernels::winograd_filter_size(convolution)});
    kernels::pack_for_winograd(convolution, panels(), form.data<float>(), threads);
    winograd_ = std::move(form);
  }
  return winograd_.data<float>();
}

}  // namespace tenon
