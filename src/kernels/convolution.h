// Convolutions of channels-last images.
#pragma once

#include <limits>

#include "kernels/gemm.h"
#include "kernels/window.h"
#include "tenon/tensor.h"

namespace tenon::kernels {

/// The filter is [taps, input_channels / groups, output_channels]. Each group of output channels
/// reads its own group of input channels.
struct Convolution {
  Window window;
  int64_t input_channels;
  int64_t output_channels;
  int64_t groups;

  int64_t group_inputs() const { return input_channels / groups; }
  int64_t group_outputs() const { return output_channels / groups; }
  /// As a matrix product, there is a row for each output pixel.
  int64_t rows() const { return window.batch * window.output_pixels(); }
  int64_t depth() const { return window.taps() * group_inputs(); }

  /// Whether each output pixel reads just the input pixel in its place.
  bool is_pointwise() const;
  /// Whether any window reaches outside the image.
  bool is_padded() const;
};

/// With few channels, telling image from padding takes longer than copying the image. This then
/// gives a copy with its zeros around it, which lasts until this thread asks again, and changes
/// `convolution` to suit. Otherwise it gives `input`.
const float* absorb_padding(Convolution& convolution, const float* input, const Threads& threads);

/// `filter` is `depth()` by `output_channels`. The residual may be `out` itself.
void convolve(const Convolution& convolution, const float* input, const RightOperand& filter,
              const Epilogue& epilogue, float* out, const Threads& threads);

/// Rows of an image that wrap around in memory: row `y` stands in place `(first + y) % size`. None
/// wraps twice.
struct Ring {
  int64_t first = 0;
  int64_t size = std::numeric_limits<int64_t>::max();

  int64_t place(int64_t y) const { return first + y < size ? first + y : first + y - size; }
};

/// A 2-D convolution with one filter for each channel. The residual may not be `out`.
void convolve_depthwise(const Window& window, int64_t channels, const float* input,
                        const float* filter, const Epilogue& epilogue, float* out,
                        const Threads& threads, Ring input_rows = {});

// These take float32, float64 or int32. A depthwise convolution has a group for each input channel.

void convolve(const Convolution& convolution, const Tensor& input, const Tensor& filter,
              Tensor& out, const Threads& threads);
/// The transposed convolution, which gives the gradient of the input from that of the output.
void convolve_back_to_input(const Convolution& convolution, const Tensor& filter,
                            const Tensor& out_gradient, Tensor& input_gradient,
                            const Threads& threads);
void convolve_back_to_filter(const Convolution& convolution, const Tensor& input,
                             const Tensor& out_gradient, Tensor& filter_gradient,
                             const Threads& threads);

}  // namespace tenon::kernels
