// Microkernels for products with so few columns that a row of weights would leave most of a vector
// idle, such as an image model's last layer. Their vectors run along the depth.
#pragma once

#include "kernels/microkernel.h"

namespace tenon::kernels {

/// Half of the widest vector.
inline constexpr int64_t kMostDotColumns = 8;

/// Whether the segments are long enough to repay adding up the lanes of each sum.
bool dots_win(std::span<const Segment> segments, int64_t columns, int64_t lanes);

/// Does a microkernel's job, for tiles of `rows` by `job.ragged_columns`. Each column of
/// `job.weights` is contiguous, and `job.weight_stride` after the one before.
void multiply_by_dots(const TileJob& job, int64_t rows);

}  // namespace tenon::kernels
