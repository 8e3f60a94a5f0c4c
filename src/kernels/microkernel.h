// The innermost loops of matrix products and convolutions. gemm.h drives them.
#pragma once

#include <array>
#include <span>

#include "kernels/epilogue.h"

namespace tenon::kernels {

/// The most rows of a product that are held in registers at once.
inline constexpr int kTileRows = 6;
/// The most vectors, and the most floats, across a panel of weights on any target.
inline constexpr int kMostPanelVectors = 4;
inline constexpr int kMostPanelColumns = 64;
/// The steps along the depth that a microkernel takes between prefetches.
inline constexpr int kTileUnroll = 4;

/// A stretch of the depth along which each of a tile's rows is contiguous.
struct Segment {
  std::array<const float*, kTileRows> rows;
  int32_t start;  // The row of the weights that it begins at.
  int32_t length;
};

/// Computes `out = clamp(segments * weights * scales + bias + addend)` for a grid of tiles.
struct TileJob {
  std::span<const Segment> segments;
  /// The first row of tiles reads this far beyond where the segments point, and each of the others
  /// `left_step` further on.
  int64_t left_offset;
  int64_t left_step;
  int64_t tile_rows;

  const float* weights;
  int64_t weight_stride;  // From one row of a panel to the next.
  int64_t panel_stride;
  int64_t panel_count;

  /// Weights to bring into cache meanwhile. They are `panel_stride` apart as well, and the pointer
  /// moves by `upcoming_step` for every `kTileUnroll` of depth, and by `upcoming_share` for every
  /// row of tiles.
  const float* upcoming;
  int64_t upcoming_step;
  int64_t upcoming_share;
  /// Whether the weights come from memory, and too few rows use them for `upcoming` to keep up.
  bool streams;

  const float* scales;  // May be null.
  const float* bias;    // May be null.
  TileOutput output;
  /// If the columns do not fill their vectors: the lanes before the first, and how many they are.
  /// There is one panel then.
  int64_t skipped_lanes;
  int64_t ragged_columns;
};

/// The microkernels of one SIMD target.
struct Microkernels {
  int64_t lanes;
  int64_t panel_columns;
  /// By rows less one, and by vectors across less one.
  std::array<std::array<void (*)(const TileJob&), kMostPanelVectors>, kTileRows> tiles;
  /// Copies a `depth` x `columns` matrix to a panel whose rows are filled up to whole vectors with
  /// zeros. One of the strides is 1. `scales` is null, or has a factor for each column.
  void (*pack_panel)(const float* from, int64_t row_stride, int64_t column_stride, int64_t depth,
                     int64_t columns, const float* scales, float* panel);
};

/// Those for the best target that this CPU has.
const Microkernels& microkernels();

}  // namespace tenon::kernels
