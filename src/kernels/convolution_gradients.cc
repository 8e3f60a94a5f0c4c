// The gradients of a convolution, and the plain loops that serve the dtypes other than float32.
#include <algorithm>
#include <vector>

#include "base/limits.h"
#include "kernels/accumulate.h"
#include "kernels/convolution.h"
#include "kernels/patch.h"
#include "kernels/scratch.h"
#include "kernels/transpose.h"
#include "kernels/typed_gemm.h"
#include "tensor/tensors.h"

namespace tenon::kernels {
namespace {

// The patches that are in memory at once, which the L2 cache should hold.
constexpr int64_t kPatchFloats = 48 * 1024;
constexpr int64_t kLargestCopiedFilter = 256 * 1024;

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

bool is_depthwise(const Convolution& convolution) {
  return convolution.groups > 1 && convolution.group_inputs() == 1 &&
         convolution.group_outputs() == 1;
}

/// Whether the tuned loops serve. Groups of one input channel are too thin for a matrix product.
bool is_tuned(const Convolution& convolution, DType dtype) {
  return dtype == DType::kFloat32 &&
         (convolution.groups == 1 || convolution.group_inputs() > 1 || is_depthwise(convolution));
}

/// About how long either gradient takes.
double gradient_cycles(const Convolution& convolution) {
  const double terms = static_cast<double>(convolution.rows()) * cycles_per_row(convolution);
  return is_depthwise(convolution) ? terms / 4 : product_cycles(terms);
}

/// A line is the output pixels along the width. They are counted through the whole batch.
int64_t lines_per_image(const Window& window) {
  return window.depth().output * window.height().output;
}

/// The output pixels of one line at which one tap is not padding.
struct Stretch {
  int64_t tap;
  int64_t row;    // The first of them,
  int64_t pixel;  // and the input pixel that it reads. The next is a stride further.
  int64_t count;
};

template <class Visit>
void for_each_stretch(const Window& window, Range lines, const Visit& visit) {
  const WindowAxis& depth = window.depth();
  const WindowAxis& height = window.height();
  const WindowAxis& width = window.width();
  for (int64_t column = 0; column < width.size; ++column) {
    const auto outputs_before = [&](int64_t limit) {
      const int64_t distance = std::max<int64_t>(limit - width.position(0, column), 0);
      return std::min(width.output, ceil_div(distance, width.stride));
    };
    const Range inside{outputs_before(0), outputs_before(width.input)};
    Odometer at({1, depth.output, height.output}, lines.begin);
    for (int64_t line = lines.begin; line < lines.end && inside.size() > 0; ++line, at.advance()) {
      for (int64_t z = depth.first_tap(at[1]); z < depth.end_tap(at[1]); ++z) {
        const int64_t plane = at.block() * depth.input + depth.position(at[1], z);
        for (int64_t y = height.first_tap(at[2]), end = height.end_tap(at[2]); y < end; ++y) {
          const int64_t input_line = plane * height.input + height.position(at[2], y);
          visit(Stretch{.tap = (z * height.size + y) * width.size + column,
                        .row = line * width.output + inside.begin,
                        .pixel = input_line * width.input + width.position(inside.begin, column),
                        .count = inside.size()});
        }
      }
    }
  }
}

/// Calls `visit` on parts of `lines` that are few enough for their patches to stay in the cache.
void for_each_batch_of_lines(const Convolution& convolution, Range lines,
                             FunctionRef<void(Range lines, Range rows)> visit) {
  const int64_t width = convolution.window.width().output;
  const int64_t rows = std::clamp(kPatchFloats / convolution.depth(), kBlockDepth / 4, kBlockDepth);
  const int64_t at_once = std::max<int64_t>(rows / width, 1);
  for (int64_t first = lines.begin; first < lines.end; first += at_once) {
    const int64_t end = std::min(lines.end, first + at_once);
    visit({first, end}, {first * width, end * width});
  }
}

/// Room for the patches of some rows, which lasts until this thread asks again.
float* patch_scratch(const Convolution& convolution, Range rows) {
  thread_local Scratch<float> scratch;
  check_allocation(rows.size(), convolution.depth() * sizeof(float), "a line of patches");
  return scratch.reserve(rows.size() * convolution.depth());
}

/// The distance between the input pixels of a stretch. A stride may be too large to multiply.
int64_t input_step(const Convolution& convolution) {
  const WindowAxis& width = convolution.window.width();
  return std::min(width.stride, width.input) * convolution.input_channels;
}

/// Without strides, the input's gradient is an ordinary convolution by the flipped filter, which
/// needs no patches in memory. It pays if the input's channels fill a vector.
bool suits_flipping(const Convolution& convolution) {
  const auto is_dense = [](const WindowAxis& axis) { return axis.stride == 1; };
  return convolution.groups == 1 && convolution.input_channels >= microkernels().lanes &&
         std::ranges::all_of(convolution.window.axes, is_dense) &&
         convolution.window.input_pixels() <= 2 * convolution.window.output_pixels();
}

void convolve_by_flipped_filter(const Convolution& convolution, const float* filter,
                                const float* gradient, float* image, const Threads& threads) {
  const int64_t inputs = convolution.input_channels;
  const int64_t outputs = convolution.output_channels;
  Convolution reverse{convolution.window, outputs, inputs, 1};
  for (WindowAxis& axis : reverse.window.axes) {
    std::swap(axis.input, axis.output);
    axis.pad_before = (axis.size - 1) * axis.dilation - axis.pad_before;
  }
  thread_local Scratch<float> scratch;
  float* packed = scratch.reserve(packed_size(reverse.depth(), inputs));
  const int64_t taps = convolution.window.taps();
  threads.for_ranges(taps, static_cast<double>(inputs * outputs), [&](int64_t begin, int64_t end) {
    for (int64_t tap = begin; tap < end; ++tap) {
      pack_rows({filter + (taps - 1 - tap) * inputs * outputs, 1, outputs},
                {tap * outputs, (tap + 1) * outputs}, reverse.depth(), inputs, nullptr, packed);
    }
  });
  gradient = absorb_padding(reverse, gradient, threads);
  convolve(reverse, gradient, Panels{packed}, {}, image, threads);
}

/// Packs the transpose of each group's filter, which lasts until this thread asks again.
const float* pack_transposed(const Convolution& convolution, const float* filter,
                             const Threads& threads) {
  const int64_t outputs = convolution.group_outputs();
  const int64_t size = packed_size(outputs, convolution.depth());
  thread_local Scratch<float> scratch;
  float* const packed = scratch.reserve(convolution.groups * size);
  for (int64_t group = 0; group < convolution.groups; ++group) {
    pack({filter + group * outputs, 1, convolution.output_channels}, outputs, convolution.depth(),
         nullptr, packed + group * size, threads);
  }
  return packed;
}

/// Each output pixel's gradient times the transposed filter is a patch, to be added to the image.
/// The filter is from `pack_transposed`, unless it is depthwise.
void scatter_patches(const Convolution& convolution, Range lines, Range rows, const float* filter,
                     const float* gradient, float* image, const Threads& threads) {
  const int64_t depth = convolution.depth();
  const int64_t inputs = convolution.group_inputs();
  const int64_t outputs = convolution.group_outputs();
  const int64_t channels = convolution.output_channels;
  const int64_t step = input_step(convolution);
  if (is_depthwise(convolution)) {
    return for_each_stretch(convolution.window, lines, [&](const Stretch& at) {
      add_products({image + at.pixel * channels, step}, {gradient + at.row * channels, channels},
                   {filter + at.tap * channels, 0}, at.count, channels);
    });
  }
  float* patches = patch_scratch(convolution, rows);
  for (int64_t group = 0; group < convolution.groups; ++group) {
    multiply({gradient + rows.begin * channels + group * outputs, channels},
             {rows.size(), outputs, depth, Panels{filter + group * packed_size(outputs, depth)},
              patches},
             threads);
    for_each_stretch(convolution.window, lines, [&](const Stretch& at) {
      const float* from = patches + (at.row - rows.begin) * depth + at.tap * inputs;
      float* to = image + at.pixel * convolution.input_channels + group * inputs;
      add_pixels({to, step}, {from, depth}, at.count, inputs);
    });
  }
}

void find_input_gradient(const Convolution& convolution, const float* filter, const float* gradient,
                         float* image, const Threads& threads) {
  if (suits_flipping(convolution)) {
    return convolve_by_flipped_filter(convolution, filter, gradient, image, threads);
  }
  if (!is_depthwise(convolution)) filter = pack_transposed(convolution, filter, threads);
  // Patches overlap, so an image stays with one thread. With few images, the products are shared.
  const Window& window = convolution.window;
  const bool shares_images = window.batch >= threads.count() || is_depthwise(convolution);
  const Threads inner = shares_images ? Threads(1) : threads;
  const int64_t image_size = window.input_pixels() * convolution.input_channels;
  const int64_t image_lines = lines_per_image(window);
  const double cycles = gradient_cycles(convolution) / static_cast<double>(window.batch);
  (shares_images ? threads : Threads(1))
      .for_ranges(window.batch, cycles, [&](int64_t begin, int64_t end) {
        std::fill(image + begin * image_size, image + end * image_size, 0.0F);
        for_each_batch_of_lines(
            convolution, {begin * image_lines, end * image_lines}, [&](Range lines, Range rows) {
              scatter_patches(convolution, lines, rows, filter, gradient, image, inner);
            });
      });
}

/// Adds the transposed patches of some lines times those lines' gradient to `sums`.
void add_patch_products(const Convolution& convolution, Range lines, Range rows, const float* image,
                        const float* gradient, float* sums, const Threads& threads) {
  const int64_t inputs = convolution.group_inputs();
  const int64_t outputs = convolution.group_outputs();
  const int64_t channels = convolution.output_channels;
  const int64_t step = input_step(convolution);
  if (is_depthwise(convolution)) {
    return for_each_stretch(convolution.window, lines, [&](const Stretch& at) {
      add_products({sums + at.tap * channels, 0}, {image + at.pixel * channels, step},
                   {gradient + at.row * channels, channels}, at.count, channels);
    });
  }
  float* patches = patch_scratch(convolution, rows);
  if (convolution.is_padded()) std::fill_n(patches, rows.size() * convolution.depth(), 0.0F);
  for (int64_t group = 0; group < convolution.groups; ++group) {
    for_each_stretch(convolution.window, lines, [&](const Stretch& at) {
      const float* from = image + at.pixel * convolution.input_channels + group * inputs;
      float* to = patches + at.tap * inputs * rows.size() + at.row - rows.begin;
      if (step == 1) {
        std::copy_n(from, at.count, to);
      } else {
        transpose_words(reinterpret_cast<const uint32_t*>(from), step,
                        reinterpret_cast<uint32_t*>(to), rows.size(), at.count, inputs);
      }
    });
    float* out = sums + group * outputs;
    multiply({patches, rows.size()},
             {.rows = convolution.depth(),
              .depth = rows.size(),
              .columns = outputs,
              .right = Matrix{gradient + rows.begin * channels + group * outputs, channels},
              .out = out,
              .out_stride = channels,
              .epilogue = {.residual = out}},
             threads);
  }
}

/// `total` starts as zeros.
void find_filter_gradient(Convolution convolution, const float* image, const float* gradient,
                          float* total, const Threads& threads) {
  if (!is_depthwise(convolution)) image = absorb_padding(convolution, image, threads);
  // Each thread sums some lines into a filter of its own. A large filter's products are shared.
  const int64_t size = convolution.depth() * convolution.output_channels;
  const bool shares_lines = size <= kLargestCopiedFilter;
  const Threads outer = shares_lines ? threads.for_work(gradient_cycles(convolution)) : Threads(1);
  const Threads inner = shares_lines ? Threads(1) : threads;
  const EvenSplit parts(convolution.window.batch * lines_per_image(convolution.window),
                        outer.count());
  thread_local Scratch<float> scratch;
  float* copies = scratch.reserve((parts.count() - 1) * size);
  outer.for_each(parts.count(), [&](int64_t part, int) {
    float* sums = part == 0 ? total : copies + (part - 1) * size;
    if (part > 0) std::fill_n(sums, size, 0.0F);
    for_each_batch_of_lines(convolution, parts[part], [&](Range lines, Range rows) {
      add_patch_products(convolution, lines, rows, image, gradient, sums, inner);
    });
  });
  for (int64_t part = 1; part < parts.count(); ++part, copies += size) {
    for (int64_t i = 0; i < size; ++i) total[i] += copies[i];
  }
}

/// An ungrouped convolution as products of its patches, a few rows at a time.
template <class T>
void multiply_patches(const Convolution& convolution, const T* image, const T* filter, T* out,
                      const Threads& threads) {
  constexpr int64_t kRowsAtOnce = 128;
  const int64_t depth = convolution.depth();
  const int64_t inputs = convolution.input_channels;
  const int64_t outputs = convolution.output_channels;
  const int64_t at_once = std::clamp<int64_t>(4 * kPatchFloats / depth, 1, kRowsAtOnce);
  threads.for_ranges(
      convolution.rows(), cycles_per_row(convolution) / 4, [&](int64_t begin, int64_t end) {
        std::vector<T> patches;
        for (int64_t first = begin; first < end; first += at_once) {
          const Range rows{first, std::min(end, first + at_once)};
          patches.assign(rows.size() * depth, 0);
          for_each_tap(convolution.window, rows, [&](int64_t row, int64_t tap, int64_t pixel) {
            std::copy_n(image + pixel * inputs, inputs,
                        &patches[(row - first) * depth + tap * inputs]);
          });
          multiply_typed<T>({rows.size(),
                             depth,
                             outputs,
                             {patches.data(), depth},
                             {filter, outputs},
                             out + first * outputs},
                            Threads(1));
        }
      });
}

}  // namespace

void convolve(const Convolution& convolution, const Tensor& input, const Tensor& filter,
              Tensor& out, const Threads& threads) {
  if (out.dtype() == DType::kFloat32) {
    Convolution plain = convolution;
    const float* image = absorb_padding(plain, input.data<float>(), threads);
    return convolve(plain, image, Matrix{filter.data<float>(), convolution.output_channels}, {},
                    out.data<float>(), threads);
  }
  if (convolution.groups == 1 && convolution.depth() > 0) {
    const auto run = [&]<class T>(T* sums) {
      multiply_patches(convolution, storage<T>(input), storage<T>(filter), sums, threads);
    };
    return out.dtype() == DType::kInt32 ? run(storage<uint32_t>(out)) : run(out.data<double>());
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
  if (out_gradient.size() == 0 || input_gradient.size() == 0) return fill_zeros(input_gradient);
  if (is_tuned(convolution, filter.dtype())) {
    return find_input_gradient(convolution, filter.data<float>(), out_gradient.data<float>(),
                               input_gradient.data<float>(), threads);
  }
  fill_zeros(input_gradient);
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
  if (is_tuned(convolution, input.dtype())) {
    return find_filter_gradient(convolution, input.data<float>(), out_gradient.data<float>(),
                                filter_gradient.data<float>(), threads);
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
