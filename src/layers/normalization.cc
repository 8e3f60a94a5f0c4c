#include "layers/shaping.h"
#include "ops/emit/extent.h"
#include "tenon/array.h"
#include "tenon/layers.h"
#include "tenon/math.h"

namespace tenon {
namespace {

/// A weight that spans `axes` of `x`, shaped so that it broadcasts with `x`.
Value spread_over(const Value& weight, const Value& x, const Ints& axes) {
  const int rank = core::known_rank(x, "a normalisation");
  require(!axes.empty(), "a normalisation needs an axis");
  if (axes.size() == 1 && normalize_axis(axes[0], rank) == rank - 1) return weight;
  core::Extents sizes(rank, 1);
  for (const int64_t axis : axes) sizes[normalize_axis(axis, rank)] = core::Extent(x, axis);
  return core::reshaped(weight, sizes);
}

Value scale_and_offset(Value x, const NormalizationOptions& options) {
  if (options.scale.is_valid()) x = x * spread_over(options.scale, x, options.axes);
  if (options.offset.is_valid()) x = x + spread_over(options.offset, x, options.axes);
  return x;
}

Value over_root_mean_square(const Value& x, const Ints& axes, double epsilon) {
  return x * rsqrt(mean(square(x), {axes, true}) + epsilon);
}

Value standardize(const Value& x, const Ints& axes, double epsilon) {
  return over_root_mean_square(x - mean(x, {axes, true}), axes, epsilon);
}

}  // namespace

Value batch_norm(const Value& x, const Value& mean, const Value& variance,
                 const NormalizationOptions& options) {
  // One product and one sum with weights, which a plan folds into the layer before.
  Value factor = rsqrt(variance + options.epsilon);
  if (options.scale.is_valid()) factor = factor * options.scale;
  const Value shift = options.offset.is_valid() ? options.offset - mean * factor : -mean * factor;
  return scale_and_offset(x, {.axes = options.axes, .scale = factor, .offset = shift});
}

Value layer_norm(const Value& x, const NormalizationOptions& options) {
  return scale_and_offset(standardize(x, options.axes, options.epsilon), options);
}

Value rms_norm(const Value& x, const NormalizationOptions& options) {
  return scale_and_offset(over_root_mean_square(x, options.axes, options.epsilon), options);
}

Value group_norm(const Value& x, int64_t groups, const NormalizationOptions& options) {
  const int rank = core::known_rank(x, "a group normalisation");
  require(options.axes.size() == 1, "a group normalisation takes one axis");
  const int axis = normalize_axis(options.axes[0], rank);
  const int64_t channels = x.shape()[axis];
  require(axis > 0 && groups > 0 && channels > 0 && channels % groups == 0,
          "axis {} of {} does not make {} groups", axis, x.shape(), groups);
  const core::Extents sizes = core::extents_of(x, rank);
  core::Extents grouped = sizes;
  grouped[axis] = channels / groups;
  grouped.insert(grouped.begin() + axis, groups);
  Ints within;
  for (int other = 1; other <= rank; ++other) {
    if (other != axis) within.push_back(other);
  }
  const Value y = standardize(core::reshaped(x, grouped), within, options.epsilon);
  return scale_and_offset(core::reshaped(y, sizes), options);
}

}  // namespace tenon
