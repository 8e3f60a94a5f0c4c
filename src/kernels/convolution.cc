// Convolution as a matrix product whose left operand is never made: its rows point into the image.
#include "kernels/convolution.h"

#include <algorithm>

#include "kernels/patch.h"

namespace tenon::kernels {
namespace {

constexpr std::array<float, kBlockDepth> kZeros = {};

int64_t locate_patches(const Convolution& convolution, const float* input, LeftTile& tile) {
  const Window& window = convolution.window;
  const WindowAxis& width = window.width();
  const int64_t rows = tile.rows.size();

  // Taps side by side are one run of memory, unless the image's edge cuts through them.
  bool joins_taps = width.dilation == 1 && convolution.groups == 1;
  std::array<Patch, kTileRows> patches;
  Odometer pixel = output_pixel(window, tile.rows.begin);
  for (int64_t r = 0; r < rows; ++r, pixel.advance()) {
    patches[r] = Patch(window, pixel);
    joins_taps &= patches[r].left() >= 0 && patches[r].left() + width.size <= width.input;
  }
  const int64_t group_inputs = convolution.group_inputs();
  const int64_t run_taps = joins_taps ? width.size : 1;
  const int64_t run_length = run_taps * group_inputs;
  input += tile.group * group_inputs;

  int64_t count = 0;
  int64_t skipped = tile.depth.begin % run_length;
  Odometer tap = window_tap(window, tile.depth.begin / run_length * run_taps);
  for (int64_t start = 0; start < tile.depth.size(); tap.advance(run_taps), skipped = 0) {
    Segment& segment = tile.segments[count];
    segment.start = static_cast<int32_t>(start);
    segment.length =
        static_cast<int32_t>(std::min(run_length - skipped, tile.depth.size() - start));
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
  return count;
}

}  // namespace

bool Convolution::is_pointwise() const {
  return std::ranges::all_of(window.axes, [](const WindowAxis& axis) {
    return axis.size == 1 && axis.stride == 1 && axis.output == axis.input;
  });
}

void convolve(const Convolution& convolution, const float* input, const Matrix& filter,
              const Epilogue& epilogue, float* out, const Threads& threads) {
  const Gemm gemm{.rows = convolution.rows(),
                  .depth = convolution.depth(),
                  .columns = convolution.output_channels,
                  .right = filter,
                  .out = out,
                  .epilogue = epilogue,
                  .groups = convolution.groups};
  if (convolution.is_pointwise())
    return multiply({input, convolution.input_channels}, gemm, threads);
  multiply([&](LeftTile& tile) { return locate_patches(convolution, input, tile); }, gemm, threads);
}

}  // namespace tenon::kernels
