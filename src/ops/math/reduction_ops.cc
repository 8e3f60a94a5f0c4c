// Ops that reduce a tensor along a set of axes.
#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "kernels/binary.h"
#include "ops/math/reduction.h"
#include "ops/vjp_tools.h"
#include "ops/vmap.h"

namespace tenon::core {
namespace {

std::vector<bool> mark_axes(const Ints& axes, int rank) {
  std::vector<bool> is_reduced(rank);
  for (const int64_t axis : axes) {
    const int position = normalize_axis(axis, rank);
    if (is_reduced[position]) fail("the axes {} name axis {} twice", bracketed(axes), position);
    is_reduced[position] = true;
  }
  return is_reduced;
}

void infer_reduction(Infer& op) {
  const Shape& input = op.shape(0);
  if (!input.has_rank()) return;
  const bool keep_dims = op.attr<bool>("keep_dims");
  const std::optional<Ints> axes = op.ints(1);
  if (!axes) {
    const int64_t count = keep_dims ? 0 : op.shape(1).element_count();
    if (count != kUnknown && count <= input.rank())
      op.set_output(0, unknown_dims(input.rank() - count));
    return;
  }
  const std::vector<bool> is_reduced = mark_axes(*axes, input.rank());
  Shape shape;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (!is_reduced[axis] || keep_dims) shape.push_back(is_reduced[axis] ? 1 : input[axis]);
  }
  op.set_output(0, std::move(shape));
}

/// Reduces input 0, or a copy of it in another dtype, along the axes that input 1 gives.
void reduce(Run& op, Reduction reduction, const Tensor& input, Tensor& output) {
  const kernels::ReductionPlan& plan = op.prepared([&] {
    return plan_reduction(reduction, input.dtype(), input.shape(),
                          mark_axes(*op.ints(1), input.rank()));
  });
  run_reduction(op, plan, input, output);
}

/// If each result comes from a single element, gives the input as the output.
bool forward_if_trivial(Run& op) {
  if (op.input(0).size() != op.output_shape(0).element_count()) return false;
  op.set_output(0, op.take_input(0).reshaped(op.output_shape(0)));
  return true;
}

template <Reduction kReduction>
void run_plain(Run& op) {
  if (!forward_if_trivial(op)) reduce(op, kReduction, op.input(0), op.output(0));
}

/// Integers truncate, and stay as they are if `count` is zero.
void divide(Tensor& tensor, int64_t count) {
  visit_numeric(tensor.dtype(), [&]<class T>() {
    if constexpr (std::is_same_v<T, float>) {
      const auto divisor = static_cast<float>(count);
      const std::array<const void*, 2> operands{raw_data(tensor), &divisor};
      kernels::binary_kernel(kernels::Binary::kDiv)
          .with_scalar[1](operands.data(), raw_data(tensor), tensor.size(), 0);
    } else if (!std::is_integral_v<T> || count > 0) {
      for (T& x : tensor.values<T>()) x /= static_cast<T>(count);
    }
  });
}

void run_mean(Run& op) {
  if (forward_if_trivial(op)) return;
  const Tensor& input = op.input(0);
  Tensor& output = op.output(0);
  const int64_t count = input.size() / output.size();
  if (!kInteger.contains(input.dtype())) {
    reduce(op, Reduction::kSum, input, output);
    return divide(output, count);
  }
  // The sum of integers may not fit their own type.
  const DType wide = kSigned.contains(input.dtype()) ? DType::kInt64 : DType::kUInt64;
  Tensor sums = op.temporary(wide, output.shape());
  reduce(op, Reduction::kSum, cast(input, wide), sums);
  divide(sums, count);
  convert_elements(sums, output);
}

void run_euclidean_norm(Run& op) {
  Tensor& output = op.output(0);
  reduce(op, Reduction::kSumOfSquares, op.input(0), output);
  visit_numeric(output.dtype(), [&]<class T>() {
    for (T& x : output.values<T>()) {
      if constexpr (std::is_integral_v<T>) x = std::max<T>(x, 0);  // The sum may have wrapped.
      x = static_cast<T>(std::sqrt(x));
    }
  });
}

void run_l2_loss(Run& op) {
  const Tensor& input = op.input(0);
  const kernels::ReductionPlan& plan = op.prepared([&] {
    return plan_reduction(Reduction::kSumOfSquares, input.dtype(), {input.size()}, {true});
  });
  run_reduction(op, plan, input, op.output(0));
  divide(op.output(0), 2);
}

/// The reduced axes in rising order, if they and the rank are known.
std::optional<Ints> known_axes(const Vjp& op) {
  const int rank = op.input(0).shape().rank();
  std::optional<Ints> axes = known_ints(op.input(1));
  if (!axes || rank < 0) return std::nullopt;
  for (int64_t& axis : *axes) axis = normalize_axis(axis, rank);
  std::ranges::sort(*axes);
  return axes;
}

/// A value of the output's shape, under one that broadcasts along the reduced axes.
Value aligned(const Vjp& op, Value reduced) {
  if (op.attr<bool>("keep_dims") || reduced.shape().rank() == 0) return reduced;
  if (const std::optional<Ints> axes = known_axes(op)) {
    for (const int64_t axis : *axes) reduced = expand_dims(reduced, axis);
    return reduced;
  }
  const Value& x = op.input(0);
  const Value axes = positive_axes(op.input(1), x);
  const Value every_axis = emit("Range", {0, emit("Rank", {x}), 1});
  return reshape(reduced, emit("DynamicStitch", {every_axis, axes, sizes_of(x), ones_like(axes)}));
}

Value spread(const Vjp& op, const Value& reduced) {
  return broadcast_to(aligned(op, reduced), sizes_of(op.input(0)));
}

void vjp_sum(Vjp& op) { op.set_gradient(0, spread(op, op.cotangent(0))); }

/// How many elements go into each result, or 1 if none do.
Operand term_count(const Vjp& op) {
  const Value& x = op.input(0);
  if (const std::optional<Ints> axes = known_axes(op)) {
    int64_t count = 1;
    for (const int64_t axis : *axes) count = multiply_dims(count, x.shape()[axis]);
    if (count != kUnknown) return std::max<int64_t>(count, 1);
  }
  const Value sizes =
      emit("GatherV2", {sizes_of(x, DType::kInt64), positive_axes(op.input(1), x), 0});
  return cast(maximum(prod(sizes), 1), x.dtype());
}

void vjp_mean(Vjp& op) { op.set_gradient(0, spread(op, op.cotangent(0) / term_count(op))); }

/// Multiplies the factors before each element by those after it, since dividing fails at zeros.
void vjp_product(Vjp& op) {
  const Value& x = op.input(0);
  const Value reduced = reshape(positive_axes(op.input(1), x), Shape{kUnknown});
  const Value kept = emit("ListDiff", {emit("Range", {0, emit("Rank", {x}), 1}), reduced});
  const auto count = [&](const Value& axes) {
    return prod(emit("GatherV2", {sizes_of(x), axes, 0}));
  };
  const Value order = concatenate({reduced, kept});
  const Value moved = emit("Transpose", {x, order});
  const Value columns = reshape(moved, stack({count(reduced), count(kept)}));
  const auto running = [&](bool reverse) {
    return emit("Cumprod", {columns, 0}, {{"exclusive", true}, {"reverse", reverse}});
  };
  const Value others = reshape_like(running(false) * running(true), moved);
  op.set_gradient(0, aligned(op, op.cotangent(0)) *
                         emit("Transpose", {others, emit("InvertPermutation", {order})}));
}

/// Equal extremes share the gradient evenly.
void vjp_reduce_extreme(Vjp& op) {
  const Value& x = op.input(0);
  const Value chosen = cast(equal(x, aligned(op, op.output(0))), x.dtype());
  op.set_gradient(0, chosen * aligned(op, op.cotangent(0) / reapply(op, "Sum", 0, chosen)));
}

void vjp_euclidean_norm(Vjp& op) {
  op.set_gradient(0, op.input(0) * aligned(op, op.cotangent(0) / op.output(0)));
}

constexpr OpDef reduction(std::string_view schema, void (*run)(Run&), VjpRule vjp = nullptr) {
  return {
      .schema = schema, .infer = infer_reduction, .run = run, .vjp = vjp, .vmap = vmap_along_axes};
}

void vmap_l2_loss(Vmap& op) {
  const Value& x = op.input(0);
  op.set_output(0, emit("Sum", {square(x), emit("Range", {1, emit("Rank", {x}), 1})}) / 2);
}

}  // namespace

void register_reduction_ops(OpRegistry& registry) {
  registry.add({
      reduction("Sum(input: T, reduction_indices: Tidx) -> (output: T) "
                "where keep_dims: bool = false, T: numeric, Tidx: index = int32",
                run_plain<Reduction::kSum>, vjp_sum),
      reduction("Mean(input: T, reduction_indices: Tidx) -> (output: T) "
                "where keep_dims: bool = false, T: numeric, Tidx: index = int32",
                run_mean, vjp_mean),
      reduction("Prod(input: T, reduction_indices: Tidx) -> (output: T) "
                "where keep_dims: bool = false, T: numeric, Tidx: index = int32",
                run_plain<Reduction::kProduct>, vjp_product),
      reduction("Min(input: T, reduction_indices: Tidx) -> (output: T) "
                "where keep_dims: bool = false, T: real, Tidx: index = int32",
                run_plain<Reduction::kMinimum>, vjp_reduce_extreme),
      reduction("Max(input: T, reduction_indices: Tidx) -> (output: T) "
                "where keep_dims: bool = false, T: real, Tidx: index = int32",
                run_plain<Reduction::kMaximum>, vjp_reduce_extreme),
      reduction("All(input: bool, reduction_indices: Tidx) -> (output: bool) "
                "where keep_dims: bool = false, Tidx: index = int32",
                run_plain<Reduction::kMinimum>),
      reduction("Any(input: bool, reduction_indices: Tidx) -> (output: bool) "
                "where keep_dims: bool = false, Tidx: index = int32",
                run_plain<Reduction::kMaximum>),
      reduction("EuclideanNorm(input: T, reduction_indices: Tidx) -> (output: T) "
                "where keep_dims: bool = false, T: numeric, Tidx: index = int32",
                run_euclidean_norm, vjp_euclidean_norm),
      {.schema = "L2Loss(t: T) -> (output: T) where T: floating",
       .infer = infer_scalars,
       .run = run_l2_loss,
       .vjp = unary_vjp([](const UnaryPoint& at) { return at.x * at.dy; }),
       .vmap = vmap_l2_loss},
  });
}

}  // namespace tenon::core
