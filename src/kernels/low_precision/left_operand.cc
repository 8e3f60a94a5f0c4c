#include "kernels/low_precision/left_operand.h"

#include <algorithm>
#include <cstring>

#include "kernels/low_precision/product.h"
#include "kernels/patch.h"
#include "kernels/scratch.h"

namespace tenon::kernels::low_precision {
namespace {

// The lines that one line of the output reads stay in the L2 cache if they take no more than this.
constexpr int64_t kMostLineBytes = 512 << 10;

/// Rows that are an even number of cache lines apart would crowd into a few of the cache's sets.
int64_t spaced(int64_t bytes) { return (ceil_div(bytes, kChunkBytes) | 1) * kChunkBytes; }

int64_t padded_row_bytes(const Matrix& weights) {
  const Microkernel& kernel = weights.kernel();
  return weights.words() * weights_per_word(kernel.precision) * element_bytes(kernel.left);
}

int64_t reach(const WindowAxis& axis) { return (axis.size - 1) * axis.dilation; }

/// The pixels from one padded line to the next. A line's right margin is the next one's left.
int64_t line_pitch(const WindowAxis& width) {
  const int64_t after = width.position(width.output - 1, width.size - 1) + 1 - width.input;
  const int64_t least = width.input + std::max(width.pad_before, after);
  return std::max(ceil_div(least, width.stride), width.output) * width.stride;
}

struct Memory {
  std::byte* bytes;
  LeftRow* rows;
  int64_t* runs;
};

Memory reserve_block(int64_t bytes, int64_t rows, int64_t runs) {
  thread_local Scratch<std::byte> byte_scratch;
  thread_local Scratch<LeftRow> row_scratch;
  thread_local Scratch<int64_t> run_scratch;
  return {byte_scratch.reserve(bytes), row_scratch.reserve(rows), run_scratch.reserve(runs)};
}

Quantization quantization_of(const LeftSource& source, int64_t image) {
  return source.quantizations.empty() ? Quantization() : source.quantizations[image];
}

LeftBlock convert_pixels(const LeftSource& source, Range pixels) {
  const ActivationLoops& loops = activation_loops();
  const Window& window = source.convolution.window;
  const LeftFormat format = source.weights.kernel().left;
  const int64_t depth = source.weights.depth();
  const int64_t stride = spaced(padded_row_bytes(source.weights));
  const int64_t most_rows = is_integer(format) ? 2 * pixels.size() : pixels.size();
  const Memory memory = reserve_block((most_rows + kGroupRows) * stride, most_rows, 0);
  // Rows that are in the right format already are read where they lie, unless they are the last.
  if (source.input.is_rounded() && source.convolution.is_pointwise() &&
      2 * depth == padded_row_bytes(source.weights) &&
      pixels.end + kGroupRows <= source.convolution.rows()) {
    std::fill_n(memory.rows, pixels.size(), LeftRow());
    return {(source.input + pixels.begin * depth).bytes(),
            2 * depth,
            {memory.rows, static_cast<size_t>(pixels.size())}};
  }

  int64_t count = 0;
  const auto add = [&](int64_t first, int64_t rows, int64_t step) {
    const InputRows from{source.input + first * depth, step * depth, rows, depth};
    std::byte* const to = memory.bytes + count * stride;
    if (is_integer(format)) {
      count += loops.quantize_rows(from, format, to, stride, memory.rows + count);
    } else {
      loops.convert_rows(from, format, {}, to, stride);
      std::fill_n(memory.rows + count, rows, LeftRow());
      count += rows;
    }
  };
  if (source.convolution.is_pointwise()) {
    add(pixels.begin, pixels.size(), 1);
  } else {
    Odometer pixel = output_pixel(window, pixels.begin);
    for (int64_t left = pixels.size(), rows = 0; left > 0; left -= rows, pixel.advance(rows)) {
      rows = std::min(left, window.width().output - pixel[2]);
      add(Patch(window, pixel).input_pixel(window, window_tap(window, 0)), rows,
          window.width().stride);
    }
  }
  return {memory.bytes, stride, {memory.rows, static_cast<size_t>(count)}};
}

/// Copies any window, a few taps at a time.
void copy_window(const LeftSource& source, const Odometer& pixel, std::byte* to) {
  const auto& [depth, height, width] = source.convolution.window.axes;
  const int64_t pixel_bytes =
      source.convolution.input_channels * element_bytes(source.weights.kernel().left);
  const Range planes{depth.first_tap(pixel[0]), depth.end_tap(pixel[0])};
  const Range lines{height.first_tap(pixel[1]), height.end_tap(pixel[1])};
  const Range taps{width.first_tap(pixel[2]), width.end_tap(pixel[2])};
  // The weights beyond the window are zero, but zero times a stray NaN is not.
  std::memset(to, static_cast<int>(quantization_of(source, pixel.block()).zero_point),
              padded_row_bytes(source.weights));
  // Taps side by side are one run of memory.
  const int64_t run = width.dilation == 1 ? taps.size() : 1;
  for (int64_t z = planes.begin; z < planes.end; ++z) {
    const int64_t plane = pixel.block() * depth.input + depth.position(pixel[0], z);
    for (int64_t y = lines.begin; y < lines.end; ++y) {
      const int64_t line = plane * height.input + height.position(pixel[1], y);
      for (int64_t x = taps.begin; x < taps.end; x += run) {
        const int64_t from = line * width.input + width.position(pixel[2], x);
        std::memcpy(to + ((z * height.size + y) * width.size + x) * pixel_bytes,
                    source.images + from * pixel_bytes, run * pixel_bytes);
      }
    }
  }
}

/// How many windows of a line, from this one on, lie wholly inside the image.
int64_t count_inside(const Window& window, const Odometer& pixel) {
  for (int axis = 0; axis < 3; ++axis) {
    const WindowAxis& along = window.axes[axis];
    const int64_t first = along.position(pixel[axis], 0);
    if (first < 0 || first + reach(along) >= along.input) return 0;
  }
  const WindowAxis& width = window.width();
  const int64_t room = width.input - 1 - width.position(pixel[2], width.size - 1);
  return std::min(room / width.stride + 1, width.output - pixel[2]);
}

LeftBlock copy_windows(const LeftSource& source, Range pixels) {
  const Window& window = source.convolution.window;
  const auto& [depth, height, width] = window.axes;
  const LeftFormat format = source.weights.kernel().left;
  const int64_t pixel_bytes = source.convolution.input_channels * element_bytes(format);
  const int64_t stride = spaced(padded_row_bytes(source.weights));
  const int64_t run_taps = width.dilation == 1 ? width.size : 1;
  const int64_t run_count = window.taps() / run_taps;
  const Memory memory =
      reserve_block((pixels.size() + kGroupRows) * stride, pixels.size(), run_count);
  Odometer tap = window_tap(window, 0);
  for (int64_t run = 0; run < run_count; ++run, tap.advance(run_taps)) {
    const int64_t line = tap[0] * depth.dilation * height.input + tap[1] * height.dilation;
    memory.runs[run] = (line * width.input + tap[2] * width.dilation) * pixel_bytes;
  }

  Odometer pixel = output_pixel(window, pixels.begin);
  for (int64_t row = 0, rows = 0; row < pixels.size(); row += rows, pixel.advance(rows)) {
    rows = format == LeftFormat::kFloat32 ? 0 : count_inside(window, pixel);
    rows = std::min(rows, pixels.size() - row);
    std::byte* const to = memory.bytes + row * stride;
    if (rows == 0) {
      rows = 1;
      copy_window(source, pixel, to);
    } else {
      const int64_t corner = Patch(window, pixel).input_pixel(window, window_tap(window, 0));
      activation_loops().gather_runs({.from = source.images + corner * pixel_bytes,
                                      .from_stride = width.stride * pixel_bytes,
                                      .runs = {memory.runs, static_cast<size_t>(run_count)},
                                      .run_bytes = run_taps * pixel_bytes,
                                      .rows = rows,
                                      .to = to,
                                      .to_stride = stride});
    }
    std::fill_n(memory.rows + row, rows, LeftRow{quantization_of(source, pixel.block())});
  }
  return {memory.bytes, stride, {memory.rows, static_cast<size_t>(pixels.size())}};
}

/// With a stride of `s` down the image, the lines are dealt out to `s` planes. One tap of every
/// window then lies in one plane, and the same distance from that of the window before.
LeftBlock convert_lines(const LeftSource& source, Range pixels) {
  const Window& window = source.convolution.window;
  const WindowAxis& height = window.height();
  const WindowAxis& width = window.width();
  const LeftFormat format = source.weights.kernel().left;
  const int64_t channels = source.convolution.input_channels;
  const Range lines{pixels.begin / width.output, pixels.end / width.output};
  const Range images{lines.begin / height.output, ceil_div(lines.end, height.output)};

  const int64_t pixel_bytes = spaced(channels * element_bytes(format));
  const int64_t pitch = line_pitch(width);
  const int64_t line_bytes = pitch * pixel_bytes;
  const int64_t line_rows = pitch / width.stride;
  const int64_t stride = width.stride * pixel_bytes;
  // Each image has lines below its last output's, and a right margin after the last of those.
  const int64_t extra_lines = reach(height) / height.stride + 1;
  const int64_t plane_lines = lines.size() + images.size() * extra_lines;
  const int64_t plane_bytes = plane_lines * line_bytes;
  const Memory memory = reserve_block(height.stride * plane_bytes + kGroupRows * stride,
                                      plane_lines * line_rows, window.taps());
  for (int64_t tap = 0; tap < window.taps(); ++tap) {
    const int64_t down = tap / width.size * height.dilation;
    memory.runs[tap] = down % height.stride * plane_bytes + down / height.stride * line_bytes +
                       tap % width.size * width.dilation * pixel_bytes;
  }

  std::fill_n(memory.rows, plane_lines * line_rows, LeftRow{.role = LeftRow::Role::kUnused});
  int64_t top = 0;
  for (int64_t image = images.begin; image < images.end; ++image) {
    const int64_t first = std::max<int64_t>(0, lines.begin - image * height.output);
    const int64_t count = std::min(height.output, lines.end - image * height.output) - first;
    const Quantization quantization = quantization_of(source, image);
    const auto pad = [&](std::byte* to, int64_t padded) {
      std::memset(to, static_cast<int>(quantization.zero_point), padded * pixel_bytes);
    };
    const int64_t lines_read = (count - 1) * height.stride + reach(height) + 1;
    for (int64_t line = 0; line < lines_read; ++line) {
      std::byte* const to = memory.bytes + line % height.stride * plane_bytes +
                            (top + line / height.stride) * line_bytes;
      const int64_t y = height.position(first, 0) + line;
      const int64_t used = y >= 0 && y < height.input ? width.input : 0;
      if (line < height.stride) pad(to, width.pad_before);
      pad(to + (width.pad_before + used) * pixel_bytes, pitch - used);
      if (used == 0) continue;
      const Input from = source.input + (image * height.input + y) * width.input * channels;
      activation_loops().convert_rows({from, channels, used, channels}, format, quantization,
                                      to + width.pad_before * pixel_bytes, pixel_bytes);
    }
    for (int64_t line = top; line < top + count; ++line) {
      std::fill_n(memory.rows + line * line_rows, width.output, LeftRow{quantization});
    }
    top += count + extra_lines;
  }
  const int64_t row_count = (plane_lines - extra_lines - 1) * line_rows + width.output;
  return {memory.bytes,
          stride,
          {memory.rows, static_cast<size_t>(row_count)},
          {memory.runs, static_cast<size_t>(window.taps())}};
}

}  // namespace

LeftLayout choose_layout(const Convolution& convolution, const Microkernel& kernel) {
  if (converts_by_pixel(convolution)) return LeftLayout::kPixels;
  const auto& [depth, height, width] = convolution.window.axes;
  const int64_t pixel_bytes = convolution.input_channels * element_bytes(kernel.left);
  const auto is_modest = [](const WindowAxis& axis) {
    return axis.pad_before >= 0 && std::max(axis.pad_before, reach(axis)) <= axis.input &&
           axis.stride <= axis.size;
  };
  const bool is_flat =
      depth.input == 1 && depth.output == 1 && depth.size == 1 && depth.pad_before == 0;
  if (!kernel.reads_runs || pixel_bytes % (kernel.word_step * int64_t{sizeof(uint32_t)}) != 0 ||
      !is_flat || !is_modest(height) || !is_modest(width)) {
    return LeftLayout::kWindows;
  }
  const int64_t pitch = line_pitch(width);
  const bool wastes_few_rows = 3 * (pitch / width.stride) <= 4 * width.output;
  const bool stays_cached = pitch * pixel_bytes <= kMostLineBytes / (reach(height) + 2);
  return wastes_few_rows && stays_cached ? LeftLayout::kLines : LeftLayout::kWindows;
}

int64_t LeftSource::pixel_step() const {
  return layout == LeftLayout::kLines ? convolution.window.width().output : kGroupRows / 2;
}

int64_t LeftSource::bytes_per_pixel() const {
  if (layout != LeftLayout::kLines) return padded_row_bytes(weights);
  const Window& window = convolution.window;
  return padded_row_bytes(weights) / window.taps() * window.height().stride * window.width().stride;
}

LeftBlock convert_block(const LeftSource& source, Range pixels) {
  if (source.layout == LeftLayout::kPixels) return convert_pixels(source, pixels);
  return source.layout == LeftLayout::kLines ? convert_lines(source, pixels)
                                             : copy_windows(source, pixels);
}

}  // namespace tenon::kernels::low_precision
