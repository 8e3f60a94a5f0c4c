// Ops that make a tensor by repeating a value or a smaller tensor.
#include "ops/array/indices.h"
#include "ops/array/moves.h"
#include "ops/state/variant.h"
#include "ops/vjp_tools.h"
#include "ops/vmap.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

StridedCopy plan_fill(const Run& op) { return StridedCopy(Layout::repeated(op.output_shape(0))); }

/// Broadcasts each example of the input `x` to the shape in the input `sizes`.
void broadcast_examples(Vmap& op, int x, int sizes) {
  const Value batched_sizes = op.batched_sizes(sizes);
  const Value widened = widen_examples(op.batched(x), Extent(batched_sizes, 0) - 1);
  op.set_output(0, broadcast_to(widened, batched_sizes));
}

/// All the examples have the same shape, so they can share the result.
void vmap_filled_like(Vmap& op) {
  const DType dtype = op.input(0).dtype();
  if (dtype == DType::kVariant) return vmap_leading_axes(op);
  const Tensor element =
      op.node().op == "OnesLike" ? Tensor::ones({}, dtype) : Tensor::zeros({}, dtype);
  op.set_shared_output(0, with_shape(emit("Fill", {op.sizes(0), element}), op.shape(0)));
}

void vmap_one_hot(Vmap& op) {
  op.apply({{0, op.batched(0)}}, {{"axis", shifted(op.attr<int64_t>("axis"))}});
}

constexpr OpDef kFill{
    .schema =
        "Fill(dims: index_type, value: T) -> (output: T) "
        "where T: type, index_type: index = int32",
    .infer =
        [](Infer& op) {
          expect_single(op, 1, "the value");
          op.set_output(0, op.as_shape(0));
        },
    .run =
        [](Run& op) {
          op.prepared([&] { return plan_fill(op); })(op.input(1), op.output(0), op.threads());
        },
    .vjp = [](Vjp& op) { set_total_gradient(op, 1, [&] { return op.cotangent(0); }); },
    .vmap = [](Vmap& op) { broadcast_examples(op, 1, 0); },
};

void run_zeros(Run& op) { fill_zeros(op.output(0)); }

constexpr OpDef kEmpty{
    .schema = "Empty(shape: int32) -> (output: dtype) where dtype: type, init: bool = false",
    .infer = [](Infer& op) { op.set_output(0, op.as_shape(0)); },
    .run = run_zeros,
};

constexpr OpDef kZerosLike{
    .schema = "ZerosLike(x: T) -> (y: T) where T: type",
    .infer = infer_same_shape,
    .run =
        [](Run& op) {
          if (op.dtype(0) != DType::kVariant) return run_zeros(op);
          op.set_output(0, zeros_like_variant(op.input(0)));
        },
    .vjp = vjp_zero,
    .vmap = vmap_filled_like,
};

constexpr OpDef kOnesLike{
    .schema = "OnesLike(x: T) -> (y: T) where T: numeric | bool",
    .infer = infer_same_shape,
    .run =
        [](Run& op) {
          const auto& [fill, one] = op.prepared(
              [&] { return std::pair(plan_fill(op), cast(Tensor::scalar(1.0F), op.dtype(0))); });
          fill(one, op.output(0), op.threads());
        },
    .may_overwrite = {0},
    .native_halves = true,
    .vjp = vjp_zero,
    .vmap = vmap_filled_like,
};

void infer_one_hot(Infer& op) {
  expect_single(op, 2, "on_value");
  expect_single(op, 3, "off_value");
  const std::optional<int64_t> depth = op.integer(1);
  require(depth.value_or(0) >= 0, "the depth must not be negative, but is {}", depth.value_or(0));
  const Shape& indices = op.shape(0);
  if (!indices.has_rank()) return;
  const int axis = normalize_axis(op.attr<int64_t>("axis"), indices.rank() + 1);
  op.set_output(0, with_axis(indices, axis, depth.value_or(kUnknown)));
}

void run_one_hot(Run& op) {
  const auto& plan = op.prepared([&] {
    return std::pair(plan_fill(op), split_at(op.output_shape(0), op.attr<int64_t>("axis")));
  });
  plan.first(op.input(3), op.output(0), op.threads());
  const Indices indices(op.input(0));
  TextMeter(op.output(0)).add_copies(op.input(2), 0, 1, indices.size());
  visit_storage(op.dtype(2), [&]<class T>() {
    const auto [outer, depth, inner] = plan.second;
    const T& on = *storage<T>(op.input(2));
    T* output = storage<T>(op.output(0));
    for (int64_t block = 0; block < outer; ++block) {
      for (int64_t i = 0; i < inner; ++i) {
        const int64_t index = indices[block * inner + i];
        if (index >= 0 && index < depth) output[(block * depth + index) * inner + i] = on;
      }
    }
  });
}

void vjp_one_hot(Vjp& op) {
  const Value is_on = emit("OneHot", {op.input(0), op.input(1), true, false}, settings(op));
  set_total_gradient(op, 2, [&] { return where(is_on, op.cotangent(0), 0); });
  set_total_gradient(op, 3, [&] { return where(is_on, 0, op.cotangent(0)); });
}

constexpr OpDef kOneHot{
    .schema =
        "OneHot(indices: TI, depth: int32, on_value: T, off_value: T) -> (output: T) "
        "where axis: int = -1, T: type, TI: uint8 | int8 | index = int64",
    .infer = infer_one_hot,
    .run = run_one_hot,
    .vjp = vjp_one_hot,
    .vmap = vmap_one_hot,
};

void infer_tile(Infer& op) {
  const int64_t rank = merge_dims(op.shape(0).rank(), vector_length(op, 1, "multiples"),
                                  "the input's rank and the number of multiples");
  Shape shape = unknown_dims(rank);
  if (const std::optional<Ints> multiples = op.ints(1)) {
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t multiple = (*multiples)[axis];
      require(multiple >= 0, "multiples[{}] must not be negative, but is {}", axis, multiple);
      shape.set(axis, multiply_dims(op.shape(0)[axis], multiple));
    }
  }
  op.set_output(0, std::move(shape));
}

/// Tiling is broadcasting along a new axis in front of each.
Layout tiled_layout(const OpContext& op) {
  const Ints multiples = *op.ints(1);
  Shape once;
  Shape repeated;
  for (int axis = 0; axis < op.shape(0).rank(); ++axis) {
    once = concat(once, {1, op.shape(0)[axis]});
    repeated = concat(repeated, {multiples[axis], op.shape(0)[axis]});
  }
  return broadcast_layout(once, repeated);
}

void vjp_tile(Vjp& op) {
  const Value& multiples = op.input(1);
  const Value pairs = stack({multiples, sizes_of(op.input(0), multiples.dtype())}, 1);
  const Value tiles = reshape(op.cotangent(0), reshape(pairs, Shape{kUnknown}));
  op.set_gradient(0, emit("Sum", {tiles, emit("Range", {0, emit("Size", {pairs}), 2})}));
}

constexpr OpDef kTile{
    .schema =
        "Tile(input: T, multiples: Tmultiples) -> (output: T) "
        "where T: type, Tmultiples: index = int32",
    .infer = infer_tile,
    .run = run_selection<tiled_layout>,
    .vjp = vjp_tile,
    .vmap = [](Vmap& op) { op.apply({{0, op.batched(0)}, {1, Vmap::prepend(1, op.shared(1))}}); },
};

void infer_broadcast_to(Infer& op) {
  const Shape& shape = op.shape(0);
  const Shape target = op.as_shape(1);
  if (!target.has_rank()) return;
  bool fits = shape.rank() <= target.rank();
  for (int axis = -1; fits && axis >= -shape.rank(); --axis) {
    fits = shape[axis] == 1 || compatible({shape[axis]}, {target[axis]});
  }
  require(fits, "the shape {} does not broadcast to {}", shape, target);
  op.set_output(0, target);
}

Layout broadcast_to_layout(const OpContext& op) {
  return broadcast_layout(op.shape(0), op.as_shape(1));
}

constexpr OpDef kBroadcastTo{
    .schema =
        "BroadcastTo(input: T, shape: Tidx) -> (output: T) "
        "where T: type, Tidx: index = int32",
    .infer = infer_broadcast_to,
    .run = run_selection<broadcast_to_layout>,
    .vjp = unary_vjp([](const UnaryPoint& at) { return unbroadcast(at.dy, at.x); }),
    .vmap = [](Vmap& op) { broadcast_examples(op, 0, 1); },
};

}  // namespace

void register_fill_ops(OpRegistry& registry) {
  registry.add({kFill, kEmpty, kZerosLike, kOnesLike, kOneHot, kTile, kBroadcastTo});
}

}  // namespace tenon::core
