// Convolution as a matrix product whose left operand is never made: its rows point into the image.
#include "kernels/convolution.h"

#include <algorithm>

#include "kernels/narrow_groups.h"
#include "kernels/patch.h"
#include "kernels/scratch.h"

namespace tenon::kernels {
namespace {

constexpr std::array<float, kBlockDepth> kZeros = {};

/// Says that the windows from the tile's first up to column `end` of its line differ by a shift.
void mark_alike(const Convolution& convolution, int64_t first_column, int64_t end, LeftTile& tile) {
  tile.alike_end = std::max(tile.rows.end, tile.rows.begin + end - first_column);
  tile.row_step = convolution.window.width().stride * convolution.input_channels;
}

int64_t locate_patches(const Convolution& convolution, const float* input, LeftTile& tile) {
  const Window& window = convolution.window;
  const WindowAxis& width = window.width();
  const int64_t rows = tile.rows.size();

  // Taps side by side are one run of memory, as far as they are inside the image for every row.
  Range joined{0, width.dilation == 1 && convolution.groups == 1 ? width.size : 0};
  std::array<Patch, kTileRows> patches;
  Odometer pixel = output_pixel(window, tile.rows.begin);
  const int64_t first_column = pixel[2];
  for (int64_t r = 0; r < rows; ++r, pixel.advance()) {
    patches[r] = Patch(window, pixel);
    joined.begin = std::max(joined.begin, -patches[r].left());
    joined.end = std::min(joined.end, width.input - patches[r].left());
  }
  const int64_t group_inputs = convolution.group_inputs();
  input += tile.group * group_inputs;

  int64_t count = 0;
  int64_t skipped = tile.depth.begin % group_inputs;
  Odometer tap = window_tap(window, tile.depth.begin / group_inputs);
  for (int64_t start = 0, taps = 0; start < tile.depth.size(); tap.advance(taps), skipped = 0) {
    taps = tap[2] >= joined.begin && tap[2] < joined.end ? joined.end - tap[2] : 1;
    Segment& segment = tile.segments[count];
    segment.start = static_cast<int32_t>(start);
    segment.length =
        static_cast<int32_t>(std::min(taps * group_inputs - skipped, tile.depth.size() - start));
    start += segment.length;
    bool reads_image = false;
    for (int64_t r = 0; r < rows; ++r) {
      const int64_t at = patches[r].input_pixel(window, tap);
      reads_image |= at != Patch::kPadding;
      segment.rows[r] =
          at != Patch::kPadding ? input + at * convolution.input_channels + skipped : kZeros.data();
    }
    if (reads_image) ++count;
  }
  if (joined.size() == width.size && first_column + rows <= width.output) {
    const int64_t last_inside = (width.input + width.pad_before - width.size) / width.stride;
    mark_alike(convolution, first_column, std::min(width.output, last_inside + 1), tile);
  }
  return count;
}

/// As `locate_patches` for an ungrouped convolution without padding or a dilated width, all of
/// whose windows are alike.
int64_t locate_whole_patches(const Convolution& convolution, const float* input, LeftTile& tile) {
  const Window& window = convolution.window;
  const WindowAxis& width = window.width();
  const int64_t channels = convolution.input_channels;
  // Rows beyond the tile's repeat its last, so that the loops have a fixed length.
  std::array<const float*, kTileRows> corners;
  Odometer pixel = output_pixel(window, tile.rows.begin);
  mark_alike(convolution, pixel[2], width.output, tile);
  for (int r = 0; r < kTileRows; ++r) {
    int64_t at = pixel.block();
    for (int axis = 0; axis < 3; ++axis) {
      at = at * window.axes[axis].input + pixel[axis] * window.axes[axis].stride;
    }
    corners[r] = input + at * channels;
    if (r + 1 < tile.rows.size()) pixel.advance();
  }

  const int64_t run_length = width.size * channels;
  int64_t count = 0;
  int64_t skipped = tile.depth.begin % run_length;
  Odometer tap = window_tap(window, tile.depth.begin / run_length * width.size);
  for (int64_t start = 0; start < tile.depth.size(); tap.advance(width.size), skipped = 0) {
    const int64_t line = tap[0] * window.depth().dilation * window.height().input +
                         tap[1] * window.height().dilation;
    const int64_t length = std::min(run_length - skipped, tile.depth.size() - start);
    Segment& segment = tile.segments[count++];
    segment.start = static_cast<int32_t>(start);
    segment.length = static_cast<int32_t>(length);
    for (int r = 0; r < kTileRows; ++r) {
      segment.rows[r] = corners[r] + line * width.input * channels + skipped;
    }
    start += length;
  }
  return count;
}

int64_t pad_after(const WindowAxis& axis) {
  return std::max<int64_t>(axis.position(axis.output - 1, axis.size - 1) + 1 - axis.input, 0);
}

}  // namespace

bool Convolution::is_pointwise() const {
  return std::ranges::all_of(window.axes, [](const WindowAxis& axis) {
    return axis.size == 1 && axis.stride == 1 && axis.output == axis.input;
  });
}

bool Convolution::is_padded() const {
  return std::ranges::any_of(window.axes, [](const WindowAxis& axis) {
    return axis.pad_before != 0 || pad_after(axis) != 0;
  });
}

const float* absorb_padding(Convolution& convolution, const float* input, const Threads& threads) {
  constexpr int64_t kMostChannels = 64;
  constexpr int64_t kMostFloats = 4 << 20;
  const Window old = convolution.window;
  const int64_t channels = convolution.input_channels;
  const auto has_thin_margins = [](const WindowAxis& axis) {
    return axis.pad_before >= 0 && std::max(axis.pad_before, pad_after(axis)) <= axis.input / 4;
  };
  if (!convolution.is_padded() || channels > kMostChannels ||
      old.batch * old.input_pixels() * channels > kMostFloats ||
      !std::ranges::all_of(old.axes, has_thin_margins)) {
    return input;
  }
  Window& window = convolution.window;
  for (WindowAxis& axis : window.axes) {
    axis.input += axis.pad_before + pad_after(axis);
    axis.pad_before = 0;
  }
  const int64_t image_size = window.input_pixels() * channels;
  const int64_t line_size = old.width().input * channels;
  thread_local Scratch<float> scratch;
  float* padded = scratch.reserve(window.batch * image_size);
  threads.for_ranges(
      window.batch, static_cast<double>(image_size) / 4, [&](int64_t begin, int64_t end) {
        const float* from = input + begin * old.input_pixels() * channels;
        for (int64_t image = begin; image < end; ++image) {
          float* to = padded + image * image_size;
          std::fill_n(to, image_size, 0.0F);
          for (int64_t z = 0; z < old.depth().input; ++z) {
            const int64_t top =
                (z + old.depth().pad_before) * window.height().input + old.height().pad_before;
            for (int64_t y = 0; y < old.height().input; ++y, from += line_size) {
              const int64_t pixel = (top + y) * window.width().input + old.width().pad_before;
              std::copy_n(from, line_size, to + pixel * channels);
            }
          }
        }
      });
  return padded;
}

void convolve(const Convolution& convolution, const float* input, const RightOperand& filter,
              const Epilogue& epilogue, float* out, const Threads& threads) {
  if (has_narrow_groups(convolution)) {
    return convolve_narrow_groups(convolution, input, filter, epilogue, out, threads);
  }
  const Gemm gemm{.rows = convolution.rows(),
                  .depth = convolution.depth(),
                  .columns = convolution.output_channels,
                  .right = filter,
                  .out = out,
                  .epilogue = epilogue,
                  .groups = convolution.groups};
  if (convolution.is_pointwise())
    return multiply({input, convolution.input_channels}, gemm, threads);
  const bool are_alike = convolution.groups == 1 && convolution.window.width().dilation == 1 &&
                         !convolution.is_padded();
  const auto locate = are_alike ? locate_whole_patches : locate_patches;
  multiply([&](LeftTile& tile) { return locate(convolution, input, tile); }, gemm, threads);
}

}  // namespace tenon::kernels
