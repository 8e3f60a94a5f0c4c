// The left operand of a product, a block of rows at a time, in a microkernel's format.
#pragma once

#include <span>

#include "kernels/convolution.h"
#include "kernels/low_precision/activations.h"
#include "kernels/low_precision/matrix.h"

namespace tenon::kernels::low_precision {

/// How the rows are made.
enum class LeftLayout : uint8_t {
  /// Each window is one pixel, which is converted by itself.
  kPixels,
  /// Windows are copied from images that were converted whole.
  kWindows,
  /// Some lines of the images are converted, with their padding. The microkernel reads each window
  /// where it lies, so a row stands for every place of a line, and those at its end are unused.
  kLines,
};

/// The quickest for a convolution.
LeftLayout choose_layout(const Convolution& convolution, const Microkernel& kernel);

/// Where the rows come from.
struct LeftSource {
  const Convolution& convolution;
  const Matrix& weights;
  LeftLayout layout;
  Input input;
  /// For `kWindows`, the converted images. Unless they are float32, `kChunkBytes` follow them.
  const std::byte* images = nullptr;
  /// One for each image, if the windows cover several pixels and the format has integers.
  std::span<const Quantization> quantizations = {};

  /// A block starts and ends at multiples of this many output pixels.
  int64_t pixel_step() const;
  /// About what a block takes for each output pixel.
  int64_t bytes_per_pixel() const;
};

/// In the order of their output pixels.
struct LeftBlock {
  const std::byte* data;
  int64_t stride;
  std::span<const LeftRow> rows;
  /// As `Job::runs`.
  std::span<const int64_t> runs = {};
};

/// The rows of some output pixels. They last until this thread asks for others.
LeftBlock convert_block(const LeftSource& source, Range pixels);

}  // namespace tenon::kernels::low_precision
