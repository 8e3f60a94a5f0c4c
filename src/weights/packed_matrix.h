#pragma once

#include <mutex>
#include <optional>

#include "kernels/convolution.h"
#include "kernels/low_precision/matrix.h"
#include "kernels/packing.h"
#include "tensor/tensors.h"

namespace tenon {

/// A weight in the form that a product's kernels read. It never changes, and threads may share it.
class PackedMatrix final : public Object {
 public:
  static constexpr std::string_view kKind = "packed matrix";

  /// Packs `raw`, which has as many float32 elements as `packing` describes. If nothing else holds
  /// `raw`, it is packed where it is and left invalid. If this throws, `raw` is unchanged.
  PackedMatrix(const kernels::Packing& packing, Tensor& raw, const Threads& threads);
  /// For a packing in bfloat16 or int8.
  PackedMatrix(const kernels::Packing& packing, kernels::low_precision::RowReader raw);

  std::string_view kind() const override { return kKind; }
  const kernels::Packing& packing() const { return packing_; }
  /// Null in float32.
  const kernels::low_precision::Matrix* rounded() const { return rounded_ ? &*rounded_ : nullptr; }

  // The rest are for float32.

  kernels::Panels panels() const { return {storage<float>(panels_)}; }

  /// The exact values that were packed, under a shape that holds as many.
  Tensor unpack(const Shape& shape) const;

  /// The filter of `convolution` as Winograd's method reads it. Whether that method pays depends on
  /// the images' size, so this larger form is made when a run first asks for it.
  const float* winograd_form(const kernels::Convolution& convolution, const Threads& threads);

 private:
  const kernels::Packing packing_;
  Tensor panels_;
  std::optional<kernels::low_precision::Matrix> rounded_;  // A view of `panels_`.
  std::mutex mutex_;
  Tensor winograd_;
};

}  // namespace tenon
