// Ops that pick parts of a tensor by index.
#include <algorithm>
#include <array>

#include "ops/array/gather.h"
#include "ops/array/indices.h"
#include "ops/vjp_tools.h"
#include "ops/vmap.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

/// Nothing if the axis is not known. Only GatherV2 has one.
std::optional<GatherAxes> gather_axes(const OpContext& op) {
  if (op.input_count() == 2) return GatherAxes{};
  const std::optional<int64_t> axis = op.integer(2);
  if (!axis) return std::nullopt;
  return GatherAxes{*axis, op.attr<int64_t>("batch_dims")};
}

void infer_gather(Infer& op) {
  if (const std::optional<GatherAxes> axes = gather_axes(op)) {
    op.set_output(0, gathered_shape(op.shape(0), op.shape(1), *axes));
  }
}

void run_gather(Run& op) {
  const auto& gather =
      op.prepared([&] { return Gather(op.shape(0), op.shape(1), *gather_axes(op)); });
  gather(op.input(0), op.input(1), op.output(0), op.threads());
}

void infer_gather_slices(Infer& op) {
  const Shape& params = with_rank_at_least(op.shape(0), 1, "params");
  op.set_output(0, SliceFinder::slices_shape(params, op.shape(1)));
}

void run_gather_slices(Run& op) {
  const auto& slices = op.prepared([&] { return SliceFinder(op, op.shape(0), op.shape(1)); });
  const Indices indices(op.input(1));
  const int64_t width = slices.width();
  if (op.dtype(0) == DType::kString) {
    TextMeter meter(op.output(0));
    for (int64_t slice = 0; slice < slices.count(); ++slice) {
      const int64_t start = slices.find(indices, slice);
      if (start >= 0) meter.add_copies(op.input(0), start, width);
    }
  }
  visit_storage(op.dtype(0), [&]<class T>() {
    const T* const params = storage<T>(op.input(0));
    T* output = storage<T>(op.output(0));
    // Many slices are found before any is copied, so that their cache misses overlap.
    std::array<int64_t, 64> starts;
    for (int64_t first = 0; first < slices.count(); first += std::ssize(starts)) {
      const int64_t count = std::min(std::ssize(starts), slices.count() - first);
      for (int64_t i = 0; i < count; ++i) {
        starts[i] = slices.find(indices, first + i);
        __builtin_prefetch(params + std::max<int64_t>(starts[i], 0));
      }
      for (const int64_t start : std::span(starts).first(count)) {
        if (start < 0) {
          output = std::fill_n(output, width, T());
        } else if (width == 1) {
          *output++ = params[start];
        } else {
          output = std::copy_n(params + start, width, output);
        }
      }
    }
  });
}

void vjp_gather_slices(Vjp& op) {
  const Value indices = cast(op.input(1), DType::kInt64);
  const Value sizes = sizes_of(op.input(0), DType::kInt64);
  op.set_gradient(0, emit("ScatterNd", {indices, op.cotangent(0), sizes}, settings(op)));
}

void vmap_gather(Vmap& op) {
  GatherAxes axes;
  if (op.input_count() == 3) {
    const std::optional<Ints> axis = known_ints(op.shared(2));
    batch_only_if(axis.has_value());
    axes = {axis->front(), op.attr<int64_t>("batch_dims")};
  }
  if (axes.axis < 0) axes.axis += op.rank(0);
  if (axes.batch_dims < 0) axes.batch_dims += op.rank(1);
  if (axes.batch_dims == 0 && !op.is_batched(0)) {
    const Value found = emit("GatherV2", {op.input(0), op.input(1), axes.axis});
    return op.set_output(0, with_axis_moved(found, static_cast<int>(axes.axis), 0));
  }
  if (axes.batch_dims == 0 && !op.is_batched(1)) {
    return op.set_output(0, emit("GatherV2", {op.input(0), op.input(1), axes.axis + 1}));
  }
  op.set_output(0, emit("GatherV2", {op.batched(0), op.batched(1), axes.axis + 1},
                        {{"batch_dims", axes.batch_dims + 1}}));
}

void vmap_gather_slices(Vmap& op) {
  op.apply({{0, op.input(0)}, {1, op.is_batched(0) ? coordinates_in_batch(op, 1) : op.input(1)}});
}

}  // namespace

void register_gather_ops(OpRegistry& registry) {
  registry.add({
      {.schema = "Gather(params: Tparams, indices: Tindices) -> (output: Tparams) "
                 "where validate_indices: bool = true, Tparams: type, Tindices: index",
       .infer = infer_gather,
       .run = run_gather,
       .vjp = vjp_gather,
       .vmap = vmap_gather},
      {.schema = "GatherV2(params: Tparams, indices: Tindices, axis: Taxis) -> (output: Tparams) "
                 "where batch_dims: int = 0, Tparams: type, Tindices: int16 | index, Taxis: index",
       .infer = infer_gather,
       .run = run_gather,
       .vjp = vjp_gather,
       .vmap = vmap_gather},
      {.schema = "GatherNd(params: Tparams, indices: Tindices) -> (output: Tparams) "
                 "where Tparams: type, Tindices: int16 | index, bad_indices_policy: string = ''",
       .infer = infer_gather_slices,
       .run = run_gather_slices,
       .vjp = vjp_gather_slices,
       .vmap = vmap_gather_slices},
  });
}

}  // namespace tenon::core
