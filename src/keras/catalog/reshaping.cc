#include "keras/catalog/catalog.h"
#include "layers/shaping.h"
#include "ops/emit/emit.h"
#include "tenon/array.h"
#include "tenon/indexing.h"
#include "tenon/nn.h"

namespace tenon::keras {
namespace {

/// Keeps the batch. A -1 in `sizes` is worked out now if it can be, for the layers that follow.
Value reshape_examples(const Value& x, Ints sizes) {
  const int64_t count = subshape(x.shape(), 1).element_count();
  if (const auto open = std::ranges::find(sizes, -1); open != sizes.end() && count != kUnknown) {
    *open = 1;
    const int64_t others = Shape(sizes).element_count();
    *open = others > 0 ? count / others : -1;
  }
  merge_dims(count, Shape(sizes).element_count(), "the sizes of an example before and after");
  core::Extents extents{core::Extent(x, 0)};
  extents.insert(extents.end(), sizes.begin(), sizes.end());
  // With sizes that only a run knows, a constant shape would take a wrong size for more examples.
  return count == kUnknown ? core::reshape_to(x, extents) : core::reshaped(x, extents);
}

Outputs build_flatten(Call& call) {
  const Value x = call.input();
  return reshape_examples(x.shape().rank() > 2 ? to_channels_last(call, x) : x, {-1});
}

Outputs build_permute(Call& call) {
  Ints order = call.integers("dims");
  order.insert(order.begin(), 0);
  return transpose(call.input(), order);
}

/// The amounts before and after for each axis of the input. The config has one number for all, one
/// for each spatial axis, or a pair for each.
std::vector<std::pair<int64_t, int64_t>> margins_of(const Call& call, std::string_view name) {
  const int rank = call.spatial_rank();
  const Json& given = call.option(name);
  const bool is_per_axis = given.is_array() && (rank > 1 || given.size() == 1);
  if (is_per_axis && std::ssize(given) != rank) call.refuse_option(name);
  std::vector<std::pair<int64_t, int64_t>> margins(rank + 2);
  for (int axis = 0; axis < rank; ++axis) {
    const Ints pair = to_integers(is_per_axis ? given[axis] : given);
    if (pair.empty() || pair.size() > 2 || std::ranges::min(pair) < 0) call.refuse_option(name);
    margins[axis + (is_channels_first(call) ? 2 : 1)] = {pair.front(), pair.back()};
  }
  return margins;
}

Outputs build_cropping(Call& call) {
  std::vector<Index> kept;
  for (const auto& [before, after] : margins_of(call, "cropping")) {
    kept.emplace_back(after > 0 ? Slice{before, -after} : Slice{before});
  }
  return slice(call.input(), kept);
}

Outputs build_upsampling(Call& call) {
  const Value x = spatial_input(call);
  const Ints factors = call.per_axis("size", {2});
  const std::string method = call.text("interpolation", "nearest");
  if (factors.size() != 2) return from_channels_last(call, upsample(x, factors));
  const core::Extent height = core::Extent(x, 1) * factors[0];
  const core::Extent width = core::Extent(x, 2) * factors[1];
  const Operand size = core::to_operand({height, width});
  // Standalone Keras used TensorFlow 1's resizing, which takes a pixel to lie at its corner.
  const Value y = method == "bilinear" && call.version().is_standalone
                      ? core::emit("ResizeBilinear", {x, size})
                      : resize_images(x, size, method, false);
  return from_channels_last(call, y);
}

constexpr LayerKind kReshapingLayers[] = {
    {"Reshape", "target_shape",
     [](Call& call) -> Outputs {
       return reshape_examples(call.input(), call.integers("target_shape"));
     }},
    {"Flatten", "data_format", build_flatten},
    {"Permute", "dims", build_permute},
    {"RepeatVector", "n",
     [](Call& call) -> Outputs {
       return tile(expand_dims(call.input(), 1), {1, call.count("n"), 1});
     }},
    {"ZeroPadding#D", "padding data_format",
     [](Call& call) -> Outputs {
       return core::pad_with_zeros(call.input(), margins_of(call, "padding"));
     }},
    {"Cropping#D", "cropping data_format", build_cropping},
    {"UpSampling#D", "size data_format interpolation", build_upsampling},
};

}  // namespace

LayerTable reshaping_layers() { return kReshapingLayers; }

}  // namespace tenon::keras
