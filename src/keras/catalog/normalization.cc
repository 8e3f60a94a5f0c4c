#include "keras/catalog/catalog.h"
#include "ops/emit/extent.h"
#include "tenon/array.h"
#include "tenon/layers.h"
#include "tenon/math.h"

namespace tenon::keras {
namespace {

constexpr LayerWeight::Role kStatistic = LayerWeight::Role::kFixed;

/// The axes that a layer's weights span, in order.
struct SpannedAxes {
  SpannedAxes(const Value& x, const Ints& given) {
    const int rank = core::known_rank(x, "a normalisation");
    for (const int64_t axis : given) axes.push_back(normalize_axis(axis, rank));
    std::ranges::sort(axes);
    in_place = Shape(Ints(rank, 1));
    for (const int64_t axis : axes) {
      sizes.push_back(x.shape()[axis]);
      in_place.set(axis, x.shape()[axis]);
    }
  }

  Ints axes;
  Shape sizes;
  /// With a 1 for each other axis of the input.
  Shape in_place;
};

NormalizationOptions affine_options(const Call& call, const Ints& axes, const Shape& shape) {
  NormalizationOptions options{.axes = axes, .epsilon = call.number("epsilon", 1e-3)};
  const bool is_rms = call.flag("rms_scaling");
  if (call.flag("scale", true) || is_rms) options.scale = call.weight("gamma", shape);
  if (call.flag("center", true) && !is_rms) options.offset = call.weight("beta", shape);
  return options;
}

Outputs build_batch_norm(Call& call) {
  const Value x = call.real();
  if (call.integer("mode", 0) != 0) call.refuse_option("mode");
  const SpannedAxes spanned(x, call.integers("axis", {-1}));
  const Shape& shape = spanned.axes.size() == 1 ? spanned.sizes : spanned.in_place;
  const NormalizationOptions options = affine_options(call, spanned.axes, shape);
  const Value mean = call.weight("moving_mean", shape, kStatistic);
  const Value variance = call.weight("moving_variance", shape, kStatistic);
  if (call.flag("renorm")) {
    for (const char* name : {"moving_stddev", "renorm_mean", "renorm_stddev"}) {
      call.weight(name, shape, LayerWeight::Role::kUnused);
    }
  }
  if (!call.is_training() || call.layer().is_frozen) return batch_norm(x, mean, variance, options);

  // Such a call takes the batch's own statistics, as the generators of pix2pix do.
  if (call.flag("renorm") || call.mask().is_valid()) call.refuse_option("training");
  ReduceOptions others{.keep_dims = true};
  for (int axis = 0; axis < x.shape().rank(); ++axis) {
    if (!std::ranges::binary_search(spanned.axes, axis)) others.axes.push_back(axis);
  }
  const Value center = tenon::mean(x, others);
  const Value spread = tenon::mean(square(x - center), others);
  return batch_norm(x, reshape(center, shape), reshape(spread, shape), options);
}

Outputs build_layer_norm(Call& call) {
  const Value x = call.real();
  const SpannedAxes spanned(x, call.integers("axis", {-1}));
  const NormalizationOptions options = affine_options(call, spanned.axes, spanned.sizes);
  if (!call.flag("rms_scaling")) return layer_norm(x, options);
  // Despite its name, this option divides by the standard deviation.
  const ReduceOptions over{spanned.axes, true};
  const Value variance = mean(square(x - mean(x, over)), over);
  return x * rsqrt(variance + options.epsilon) * reshape(options.scale, spanned.in_place);
}

Outputs build_rms_norm(Call& call) {
  const Value x = call.real();
  const SpannedAxes spanned(x, call.integers("axis", {-1}));
  return rms_norm(x, {.axes = spanned.axes,
                      .scale = call.weight("scale", spanned.sizes),
                      .epsilon = call.number("epsilon", 1e-6)});
}

Outputs build_group_norm(Call& call) {
  const Value x = call.real();
  if (call.mask().is_valid() && !call.version().is_3()) {
    fail(Code::kUnimplemented, "Tenon has no group normalisation of a masked input");
  }
  const SpannedAxes spanned(x, {call.integer("axis", -1)});
  const int64_t groups = call.integer("groups", 32);
  return group_norm(x, groups == -1 ? spanned.sizes[0] : groups,
                    affine_options(call, spanned.axes, spanned.sizes));
}

Outputs build_unit_norm(Call& call) {
  return unit_vectors(call.real(), call.integers("axis", {-1}), call.version());
}

/// The preprocessing layer, whose statistics were adapted or given.
Outputs build_feature_norm(Call& call) {
  const Value x = call.real();
  const SpannedAxes spanned(x, call.integers("axis"));
  const auto statistic = [&](const char* name) {
    if (!call.has(name))
      return reshape(call.weight(name, spanned.sizes, kStatistic), spanned.in_place);
    const Value given = cast(constant_of(call.graph(), call.option(name)), call.dtype());
    if (given.shape().element_count() == 1) return reshape(given, Shape());
    return reshape(broadcast_to(given, spanned.sizes), spanned.in_place);
  };
  const Value mean = statistic("mean");
  const Value deviation = maximum(sqrt(statistic("variance")), 1e-7);
  if (!call.has("mean")) call.weight("count", {}, LayerWeight::Role::kUnused);
  const Value y = call.flag("invert") ? mean + x * deviation : (x - mean) / deviation;
  return KerasTensor{y, call.version().is_3() ? call.mask() : Value()};
}

constexpr LayerKind kNormalizationLayers[] = {
    {"BatchNormalization BatchNormalizationV1 BatchNormalizationV2 SyncBatchNormalization",
     "axis epsilon center scale momentum synchronized fused mode renorm renorm_clipping "
     "renorm_momentum",
     build_batch_norm, kKeepsMask, "inputs training"},
    {"LayerNormalization", "axis epsilon center scale rms_scaling", build_layer_norm, kKeepsMask},
    {"GroupNormalization", "groups axis epsilon center scale", build_group_norm, kKeepsMask},
    {"RMSNormalization", "axis epsilon", build_rms_norm, false, "inputs|x"},
    {"UnitNormalization", "axis", build_unit_norm, kKeepsMask},
    {"Normalization", "axis mean variance invert", build_feature_norm},
};

}  // namespace

Value unit_vectors(const Value& x, const Ints& axes, const Version& version) {
  return x * rsqrt(maximum(sum(square(x), {axes, true}), version.is_3() ? 1e-14 : 1e-12));
}

LayerTable normalization_layers() { return kNormalizationLayers; }

}  // namespace tenon::keras
