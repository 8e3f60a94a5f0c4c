// The gradients of a convolution, and the plain loops that serve the dtypes other than float32.
#include <algorithm>

#include "kernels/convolution.h"
#include "kernels/patch.h"
#include "kernels/scratch.h"
#include "tensor/tensors.h"

namespace tenon::kernels {
namespace {

// The patches that a transposed convolution computes before it adds them to the image.
constexpr int64_t kPatchFloats = 256 * 1024;

/// Calls `visit(row, tap, input_pixel)` for each tap of some output pixels that is not padding.
template <class Visit>
void for_each_tap(const Window& window, Range rows, const Visit& visit) {
  Odometer pixel = output_pixel(window, rows.begin);
  for (int64_t row = rows.begin; row < rows.end; ++row, pixel.advance()) {
    const Patch patch(window, pixel);
    int64_t index = 0;
    for (Odometer tap = window_tap(window, 0); tap.block() == 0; tap.advance(), ++index) {
      const int64_t at = patch.input_pixel(window, tap);
      if (at != Patch::kPadding) visit(row, index, at);
    }
  }
}

/// Calls `visit(input, filter, output)` with the three offsets of each of the convolution's terms.
template <class Visit>
void for_each_term(const Convolution& convolution, Range rows, const Visit& visit) {
  const int64_t groups = convolution.groups;
  const int64_t inputs = convolution.group_inputs();
  const int64_t outputs = convolution.group_outputs();
  for_each_tap(convolution.window, rows, [&](int64_t row, int64_t tap, int64_t pixel) {
    const int64_t out = row * convolution.output_channels;
    for (int64_t i = 0; i < inputs; ++i) {
      const int64_t in = pixel * convolution.input_channels + i;
      const int64_t filter = (tap * inputs + i) * convolution.output_channels;
      if (inputs == 1 && outputs == 1) {  // A loop that the compiler can vectorise.
        for (int64_t c = 0; c < groups; ++c) visit(in + c, filter + c, out + c);
        continue;
      }
      for (int64_t group = 0; group < groups; ++group) {
        for (int64_t c = group * outputs; c < (group + 1) * outputs; ++c) {
          visit(in + group * inputs, filter + c, out + c);
        }
      }
    }
  });
}

template <class Visitor>
void visit_convolvable(DType dtype, const Visitor& visitor) {
  visit_types<float, double, int32_t>(dtype, visitor);
}

double cycles_per_row(const Convolution& convolution) {
  return static_cast<double>(convolution.depth() * convolution.output_channels);
}

bool suits_gemm(const Convolution& convolution, DType dtype) {
  return dtype == DType::kFloat32 && (convolution.groups == 1 || convolution.group_inputs() > 1);
}

/// Each output pixel's gradient times the transposed filter is a patch, to be added to the image.
void scatter_patches(const Convolution& convolution, const float* filter, const float* gradient,
                     float* image, const Threads& threads) {
  const int64_t depth = convolution.depth();
  const int64_t inputs = convolution.group_inputs();
  const int64_t channels = convolution.output_channels;
  const int64_t rows_at_once =
      std::min(convolution.rows(), std::max<int64_t>(kPatchFloats / depth, 16 * kTileRows));
  thread_local Scratch<float> scratch;
  float* patches = scratch.reserve(rows_at_once * depth);

  for (int64_t first = 0; first < convolution.rows(); first += rows_at_once) {
    const Range rows{first, std::min(convolution.rows(), first + rows_at_once)};
    for (int64_t group = 0; group < convolution.groups; ++group) {
      const int64_t outputs = convolution.group_outputs();
      multiply({gradient + first * channels + group * outputs, channels},
               {rows.size(), outputs, depth, {filter + group * outputs, 1, channels}, patches},
               threads);
      for_each_tap(convolution.window, rows, [&](int64_t row, int64_t tap, int64_t pixel) {
        const float* from = patches + (row - first) * depth + tap * inputs;
        float* to = image + pixel * convolution.input_channels + group * inputs;
        for (int64_t i = 0; i < inputs; ++i) to[i] += from[i];
      });
    }
  }
}

/// The left operand of the filter's gradient: a row for each tap and channel, across all patches.
int64_t locate_transposed_patches(const Convolution& convolution, const float* input,
                                  LeftTile& tile) {
  const Window& window = convolution.window;
  const int64_t inputs = convolution.group_inputs();
  const int64_t length = tile.depth.size();
  Segment& segment = tile.segments[0];
  segment.start = 0;
  segment.length = static_cast<int32_t>(length);
  for (int64_t r = 0; r < tile.rows.size();) {
    // These rows belong to one tap.
    const Odometer tap = window_tap(window, (tile.rows.begin + r) / inputs);
    const int64_t channel = (tile.rows.begin + r) % inputs;
    const int64_t count = std::min(tile.rows.size() - r, inputs - channel);
    const float* image = input + tile.group * inputs + channel;
    float* copies = tile.copies.data() + r * length;
    Odometer pixel = output_pixel(window, tile.depth.begin);
    for (int64_t k = 0; k < length; ++k, pixel.advance()) {
      const int64_t at = Patch(window, pixel).input_pixel(window, tap);
      for (int64_t i = 0; i < count; ++i) {
        copies[i * length + k] =
            at != Patch::kPadding ? image[at * convolution.input_channels + i] : 0;
      }
    }
    for (int64_t i = 0; i < count; ++i) segment.rows[r++] = copies + i * length;
  }
  return 1;
}

}  // namespace

void convolve(const Convolution& convolution, const Tensor& input, const Tensor& filter,
              Tensor& out, const Threads& threads) {
  if (out.dtype() == DType::kFloat32) {
    return convolve(convolution, input.data<float>(),
                    {filter.data<float>(), convolution.output_channels}, {}, out.data<float>(),
                    threads);
  }
  fill_zeros(out);
  visit_types<double, int32_t>(out.dtype(), [&]<class T>() {
    const T* x = input.data<T>();
    const T* w = filter.data<T>();
    T* y = out.data<T>();
    threads.for_ranges(
        convolution.rows(), cycles_per_row(convolution), [&](int64_t begin, int64_t end) {
          for_each_term(convolution, {begin, end},
                        [&](int64_t i, int64_t f, int64_t o) { y[o] += x[i] * w[f]; });
        });
  });
}

void convolve_back_to_input(const Convolution& convolution, const Tensor& filter,
                            const Tensor& out_gradient, Tensor& input_gradient,
                            const Threads& threads) {
  fill_zeros(input_gradient);
  if (out_gradient.size() == 0 || input_gradient.size() == 0) return;
  if (suits_gemm(convolution, filter.dtype())) {
    return scatter_patches(convolution, filter.data<float>(), out_gradient.data<float>(),
                           input_gradient.data<float>(), threads);
  }
  const int64_t pixels = convolution.window.output_pixels();
  visit_convolvable(filter.dtype(), [&]<class T>() {
    const T* w = filter.data<T>();
    const T* dy = out_gradient.data<T>();
    T* dx = input_gradient.data<T>();
    threads.for_ranges(
        convolution.window.batch, static_cast<double>(pixels) * cycles_per_row(convolution),
        [&](int64_t begin, int64_t end) {
          for_each_term(convolution, {begin * pixels, end * pixels},
                        [&](int64_t i, int64_t f, int64_t o) { dx[i] += dy[o] * w[f]; });
        });
  });
}

void convolve_back_to_filter(const Convolution& convolution, const Tensor& input,
                             const Tensor& out_gradient, Tensor& filter_gradient,
                             const Threads& threads) {
  fill_zeros(filter_gradient);
  if (out_gradient.size() == 0 || input.size() == 0) return;
  if (suits_gemm(convolution, input.dtype())) {
    const float* images = input.data<float>();
    return multiply(
        [&](LeftTile& tile) { return locate_transposed_patches(convolution, images, tile); },
        {.rows = convolution.depth(),
         .depth = convolution.rows(),
         .columns = convolution.output_channels,
         .right = {out_gradient.data<float>(), convolution.output_channels},
         .out = filter_gradient.data<float>(),
         .groups = convolution.groups},
        threads);
  }
  visit_floating(input.dtype(), [&]<class T>() {
    const T* x = input.data<T>();
    const T* dy = out_gradient.data<T>();
    // One long sum in float32 would lose too many digits.
    Tensor totals(DType::kFloat64, filter_gradient.shape());
    auto* dw = totals.data<double>();
    for_each_term(convolution, {0, convolution.rows()},
                  [&](int64_t i, int64_t f, int64_t o) { dw[f] += x[i] * dy[o]; });
    convert_elements(totals, filter_gradient);
  });
}

}  // namespace tenon::kernels
