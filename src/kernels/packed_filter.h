#pragma once

#include <mutex>

#include "kernels/convolution.h"
#include "tensor/dtypes.h"

namespace tenon::kernels {

/// A float32 filter that is used many times. The best way to convolve depends on the images' size,
/// so the filter is packed for each way when that is first taken. Threads may share it.
class PackedFilter : public Object {
 public:
  static constexpr std::string_view kKind = "packed filter";

  /// `scales` has a factor for each output channel.
  PackedFilter(Tensor filter, Tensor scales)
      : filter_(std::move(filter)), scales_(std::move(scales)) {}

  std::string_view kind() const override { return kKind; }

  /// Whether `convolve` allows the residual to be `out` itself.
  static bool may_overwrite_residual(const Convolution& convolution);

  void convolve(const Convolution& convolution, const float* input, const Epilogue& epilogue,
                float* out, const Threads& threads);

  /// The filter as `kernels::convolve` takes it.
  const float* panels(const Convolution& convolution, const Threads& threads);

 private:
  const float* packed(Tensor& form, FunctionRef<Tensor()> pack);

  const Tensor filter_;
  const Tensor scales_;
  std::mutex mutex_;
  Tensor direct_;
  Tensor winograd_;
};

}  // namespace tenon::kernels
