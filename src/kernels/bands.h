// Layers that follow each other, computed a band of rows at a time, so that what passes between
// them stays in cache. The rows of a matrix product count as an image that is one pixel wide.
#pragma once

#include <span>

#include "kernels/convolution.h"
#include "kernels/low_precision/product.h"

namespace tenon::kernels {

struct BandedLayer {
  /// Of images without a depth axis.
  Convolution convolution;
  bool is_depthwise;
  Precision precision;
  /// Whether its result is bfloat16, as the next layer then allows.
  bool rounds_output = false;
  Panels weights = {};
  /// In place of `weights`, unless the precision is float32.
  const low_precision::Matrix* rounded_weights = nullptr;
  /// Only the last layer's may have a residual, which is not the output itself.
  Epilogue epilogue = {};
};

inline constexpr size_t kMostBandedLayers = 8;
/// In all the layers, since every band reads them.
inline constexpr int64_t kMostBandedWeights = 64 * 1024;

/// How many of the first layers are best run in bands. One means that the first should run alone.
size_t count_banded(std::span<const BandedLayer> layers, int thread_count);

void run_in_bands(std::span<const BandedLayer> layers, low_precision::Input input,
                  low_precision::Output out, const Threads& threads);

}  // namespace tenon::kernels
