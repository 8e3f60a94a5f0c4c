#include "kernels/packed_filter.h"

#include "kernels/winograd.h"
#include "tensor/lasting.h"

namespace tenon::kernels {

bool PackedFilter::may_overwrite_residual(const Convolution& convolution) {
  return !winograd_wins(convolution);
}

const float* PackedFilter::packed(Tensor& form, FunctionRef<Tensor()> pack) {
  const std::lock_guard lock(mutex_);
  if (!form.is_valid()) form = pack();
  return form.data<float>();
}

void PackedFilter::convolve(const Convolution& convolution, const float* input,
                            const Epilogue& epilogue, float* out, const Threads& threads) {
  const auto* filter = filter_.data<float>();
  const auto* scales = scales_.data<float>();
  if (winograd_wins(convolution)) {
    const float* points =
        packed(winograd_, [&] { return pack_for_winograd(convolution, filter, scales, threads); });
    if (convolve_winograd(convolution, input, points, epilogue, out, threads)) return;
  }
  // A larger image has so few windows at its edges that copying it would cost more than they do.
  constexpr int64_t kMostChannelsCopied = 16;
  constexpr int64_t kWidestCopied = 64;
  Convolution direct = convolution;
  if (direct.input_channels <= kMostChannelsCopied &&
      direct.window.width().input <= kWidestCopied) {
    input = absorb_padding(direct, input, threads);
  }
  kernels::convolve(direct, input, Matrix::packed(panels(direct, threads)), epilogue, out, threads);
}

const float* PackedFilter::panels(const Convolution& convolution, const Threads& threads) {
  return packed(direct_, [&] {
    const int64_t columns = convolution.output_channels;
    Tensor form = lasting_tensor(DType::kFloat32, {packed_size(convolution.depth(), columns)});
    pack({filter_.data<float>(), columns}, convolution.depth(), columns, scales_.data<float>(),
         form.data<float>(), threads);
    return form;
  });
}

}  // namespace tenon::kernels
