// Rearrangements that several layers need.
#pragma once

#include "ops/emit/extent.h"

namespace tenon::core {

/// As `reshape_to`. If only one length is not known, the shape is a constant, which plans see
/// through.
Value reshaped(const Value& x, Extents extents);

/// As `pad` with zeros, by the op that a plan folds into the convolution or pooling after it.
Value pad_with_zeros(const Value& x, const std::vector<std::pair<int64_t, int64_t>>& widths);

/// The filter with `rate - 1` zeros between its neighbours along an axis.
Value dilate_filter(const Value& filter, int axis, int64_t rate);

}  // namespace tenon::core
