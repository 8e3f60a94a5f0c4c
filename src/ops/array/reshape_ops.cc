// Ops that give the same elements under another shape.
#include <algorithm>

#include "base/text.h"
#include "ops/array/moves.h"
#include "ops/vjp.h"
#include "ops/vmap.h"

namespace tenon::core {
namespace {

void vmap_reshape(Vmap& op) {
  // A size of -1 cannot be worked out from an empty batch, so known sizes are better.
  const Shape& shape = op.output_shape(0);
  if (!shape.is_known()) return op.apply({{0, op.batched(0)}, {1, op.batched_sizes(1)}});
  Extents extents{op.size()};
  extents.insert(extents.end(), shape.begin(), shape.end());
  op.set_output(0, reshape_to(op.batched(0), extents));
}

void vmap_squeeze(Vmap& op) {
  Ints axes = op.attr<Ints>("squeeze_dims");
  if (axes.empty()) {
    batch_only_if(op.output_shape(0).is_known());
    return vmap_reshape(op);
  }
  for (int64_t& axis : axes) axis = shifted(axis);
  op.apply({{0, op.batched(0)}}, {{"squeeze_dims", axes}});
}

constexpr OpDef reshaping(std::string_view schema, void (*infer)(Infer&), void (*vmap)(Vmap&)) {
  return {
      .schema = schema,
      .infer = infer,
      .run = [](Run& op) { op.set_output(0, op.take_input(0).reshaped(op.output_shape(0))); },
      .vjp = vjp_reshape,
      .vmap = vmap,
  };
}

int64_t product_of_positive(std::span<const int64_t> sizes) {
  int64_t product = 1;
  for (const int64_t size : sizes) product = multiply_dims(product, std::max<int64_t>(size, 1));
  return product;
}

void infer_reshape(Infer& op) {
  require(op.shape(1).rank() <= 1, "the new shape must be a vector, but has the shape {}",
          op.shape(1));
  const std::optional<Ints> sizes = op.ints(1);
  if (!sizes) return op.set_output(0, op.as_shape(1));
  if (std::ranges::count(*sizes, -1) > 1) {
    fail("only one size may be -1, but the new shape is {}", bracketed(*sizes));
  }

  Shape shape(*sizes);
  const int64_t count = op.shape(0).element_count();
  if (count != kUnknown) {
    if (const auto open = std::ranges::find(*sizes, -1); open != sizes->end()) {
      // Zeros on both sides cancel, so [0,6] reshaped to [0,2,-1] is [0,2,3].
      const bool has_zero = std::ranges::count(*sizes, 0) > 0;
      const int64_t total = has_zero ? product_of_positive(op.shape(0).dims()) : count;
      shape.set(open - sizes->begin(), total / product_of_positive(*sizes));
    }
    if (shape.element_count() != count) {
      fail("cannot reshape {}, which has {} elements, to {}", op.shape(0), count,
           bracketed(*sizes));
    }
  }
  op.set_output(0, std::move(shape));
}

void infer_expand_dims(Infer& op) {
  const Shape& shape = op.shape(0);
  const std::optional<int64_t> given_axis = op.integer(1);
  if (!shape.has_rank()) return;
  if (!given_axis) return op.set_output(0, unknown_dims(shape.rank() + 1));
  const int axis = normalize_axis(*given_axis, shape.rank() + 1);
  op.set_output(0, with_axis(shape, axis, 1));
}

void infer_squeeze(Infer& op) {
  const Shape& shape = op.shape(0);
  Ints axes = op.attr<Ints>("squeeze_dims");
  if (!shape.has_rank() || (axes.empty() && !shape.is_known())) return;
  for (int64_t& axis : axes) {
    axis = normalize_axis(axis, shape.rank());
    require(shape[axis] == 1 || shape[axis] == kUnknown,
            "cannot squeeze axis {} of {}, as its size is not 1", axis, shape);
  }
  Shape squeezed;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool is_dropped = axes.empty() ? shape[axis] == 1 : std::ranges::count(axes, axis) > 0;
    if (!is_dropped) squeezed.push_back(shape[axis]);
  }
  op.set_output(0, std::move(squeezed));
}

}  // namespace

void register_reshape_ops(OpRegistry& registry) {
  registry.add({
      reshaping(
          "Reshape(tensor: T, shape: Tshape) -> (output: T) where T: type, Tshape: index = int32",
          infer_reshape, vmap_reshape),
      reshaping("ExpandDims(input: T, dim: Tdim) -> (output: T) where T: type, Tdim: index = int32",
                infer_expand_dims, vmap_along_axes),
      reshaping("Squeeze(input: T) -> (output: T) where T: type, squeeze_dims: list(int) = []",
                infer_squeeze, vmap_squeeze),
  });
}

}  // namespace tenon::core
