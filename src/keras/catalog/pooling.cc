#include <numeric>

#include "base/limits.h"
#include "keras/catalog/catalog.h"
#include "keras/catalog/convolution.h"
#include "tenon/array.h"
#include "tenon/indexing.h"
#include "tenon/math.h"

namespace tenon::keras {
namespace {

Value pool_over(const Call& call, const Value& x, const ReduceOptions& options) {
  return call.is("Max") ? max(x, options) : mean(x, options);
}

Outputs build_pooling(Call& call) {
  const Value x = spatial_input(call);
  const Ints window = call.per_axis("pool_size", {2});
  const PoolOptions options{call.per_axis("strides", window), padding_of(call)};
  return from_channels_last(
      call, call.is("Max") ? max_pool(x, window, options) : avg_pool(x, window, options));
}

Outputs build_global_pooling(Call& call) {
  const Value x = call.real();
  with_rank(x.shape(), call.spatial_rank() + 2, "its input");
  ReduceOptions options{Ints(call.spatial_rank()), call.flag("keepdims")};
  std::iota(options.axes.begin(), options.axes.end(), is_channels_first(call) ? 2 : 1);
  const Value mask = call.is("AveragePooling1D") ? call.mask() : Value();
  if (!mask.is_valid()) return pool_over(call, x, options);
  const Value counted = expand_dims(mask, is_channels_first(call) ? 1 : 2);
  return sum(where(counted, x, 0), options) / sum(cast(counted, x.dtype()), options);
}

/// Each window is a box, so the axes can be pooled one after another.
Outputs build_adaptive_pooling(Call& call) {
  Value x = spatial_input(call);
  const Ints counts = call.per_axis("output_size");
  for (int axis = 1; axis <= std::ssize(counts); ++axis) {
    const int64_t length = x.shape()[axis];
    const int64_t count = counts[axis - 1];
    require(length > 0, "it needs to know its input's spatial sizes");
    if (!is_within(Limit::kGraphNodes, count * 1000)) call.refuse_option("output_size");
    std::vector<Index> window(axis + 1, Slice{});
    std::vector<Value> pooled;
    for (int64_t i = 0; i < count; ++i) {
      window.back() = Slice{i * length / count, ((i + 1) * length + count - 1) / count};
      pooled.push_back(pool_over(call, slice(x, window), {{axis}, true}));
    }
    x = concatenate(pooled, axis);
  }
  return from_channels_last(call, x);
}

constexpr LayerKind kPoolingLayers[] = {
    {"MaxPooling#D AveragePooling#D", "pool_size strides padding data_format", build_pooling},
    {"GlobalMaxPooling#D GlobalAveragePooling#D", "data_format keepdims", build_global_pooling,
     false, "inputs mask"},
    {"AdaptiveMaxPooling#D AdaptiveAveragePooling#D", "output_size data_format",
     build_adaptive_pooling},
};

}  // namespace

LayerTable pooling_layers() { return kPoolingLayers; }

}  // namespace tenon::keras
