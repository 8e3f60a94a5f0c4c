// Ops that put a tensor's elements in another order: transposes, reversals and rolls.
#include <algorithm>

#include "kernels/transpose.h"
#include "ops/array/indices.h"
#include "ops/array/moves.h"
#include "ops/vjp_tools.h"
#include "ops/vmap.h"

namespace tenon::core {
namespace {

/// Throws unless `order` holds each position once.
Ints inverse_of(const Ints& order) {
  const int64_t count = std::ssize(order);
  Ints inverse(count, kUnknown);
  for (int64_t i = 0; i < count; ++i) {
    require(order[i] >= 0 && order[i] < count,
            "element {} of the permutation is {}, which is out of range [0, {})", i, order[i],
            count);
    require(inverse[order[i]] == kUnknown, "the permutation holds {} twice", order[i]);
    inverse[order[i]] = i;
  }
  return inverse;
}

constexpr OpDef kInvertPermutation{
    .schema = "InvertPermutation(x: T) -> (y: T) where T: index = int32",
    .infer = [](Infer& op) { op.set_output(0, with_rank(op.shape(0), 1, "the permutation")); },
    .run =
        [](Run& op) { op.set_output(0, from_ints(inverse_of(to_ints(op.input(0))), op.dtype(0))); },
};

/// The permutation of a transpose, whose axes may count from the end.
Ints axis_order(const OpContext& op) {
  Ints order = *op.ints(1);
  for (int64_t& axis : order) axis = normalize_axis(axis, static_cast<int>(order.size()));
  inverse_of(order);
  return order;
}

void infer_transpose(Infer& op) {
  const int64_t rank = merge_dims(op.shape(0).rank(), vector_length(op, 1, "the permutation"),
                                  "the input's rank and the permutation's length");
  op.set_output(0, op.value(1) != nullptr ? kernels::permuted(op.shape(0), axis_order(op))
                                          : unknown_dims(rank));
}

Layout transposed_layout(const OpContext& op) {
  return Layout(op.shape(0)).permute(axis_order(op));
}

void run_conjugate_transpose(Run& op) {
  if (!kComplex.contains(op.dtype(0))) return run_selection<transposed_layout>(op);
  kernels::transpose(op.input(0), axis_order(op), op.output(0), op.threads());
  visit_types<complex64, complex128>(op.dtype(0), [&]<class T>() {
    for (T& value : op.output(0).values<T>()) value = std::conj(value);
  });
}

Operand inverse_order(const Vjp& op) {
  std::optional<Ints> order = known_ints(op.input(1));
  if (!order) return emit("InvertPermutation", {positive_axes(op.input(1), op.input(0))});
  for (int64_t& axis : *order) axis = normalize_axis(axis, static_cast<int>(order->size()));
  return inverse_of(*order);
}

void vjp_transpose(Vjp& op) {
  op.set_gradient(0, emit("Transpose", {op.cotangent(0), inverse_order(op)}));
}

Ints reversed_axes(const OpContext& op) {
  Ints axes = *op.ints(1);
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    *axis = normalize_axis(*axis, op.shape(0).rank());
    require(std::find(axes.begin(), axis, *axis) == axis, "axis {} is given twice", *axis);
  }
  return axes;
}

void infer_reverse_axes(Infer& op) {
  vector_length(op, 1, "the list of axes");
  if (op.shape(0).rank() > 0 && op.value(1) != nullptr) reversed_axes(op);
  op.set_output(0, op.shape(0));
}

Layout layout_reversed_by_axes(const OpContext& op) {
  Layout layout(op.shape(0));
  if (op.shape(0).rank() == 0) return layout;  // TensorFlow ignores a scalar's axes.
  for (const int64_t axis : reversed_axes(op)) layout.reverse(static_cast<int>(axis));
  return layout;
}

void infer_reverse_flags(Infer& op) {
  merge_dims(op.shape(0).rank(), vector_length(op, 1, "dims"),
             "the input's rank and the length of dims");
  op.set_output(0, op.shape(0));
}

Layout layout_reversed_by_flags(const OpContext& op) {
  Layout layout(op.shape(0));
  for (int axis = 0; axis < op.shape(0).rank(); ++axis) {
    if (op.value(1)->data<bool>()[axis]) layout.reverse(axis);
  }
  return layout;
}

struct SequenceAxes {
  int batch;
  int time;
};

SequenceAxes sequence_axes(const OpContext& op) {
  const int rank = op.shape(0).rank();
  const SequenceAxes axes{normalize_axis(op.attr<int64_t>("batch_dim"), rank),
                          normalize_axis(op.attr<int64_t>("seq_dim"), rank)};
  require(axes.batch != axes.time, "batch_dim and seq_dim are both {}", axes.batch);
  return axes;
}

void infer_reverse_sequence(Infer& op) {
  const int64_t count = vector_length(op, 1, "seq_lengths");
  Shape shape = op.shape(0);
  if (!shape.has_rank()) return;
  const int batch = sequence_axes(op).batch;
  shape.set(batch, merge_dims(shape[batch], count, "the batch size and the number of lengths"));
  op.set_output(0, std::move(shape));
}

void run_reverse_sequence(Run& op) {
  const auto& [batch, time] = op.prepared([&] {
    const SequenceAxes axes = sequence_axes(op);
    return std::pair(split_at(op.shape(0), axes.batch), split_at(op.shape(0), axes.time));
  });
  const Indices lengths(op.input(1));
  lengths.expect_below(time.length + 1, "seq_lengths");
  const int64_t width = std::min(batch.inner, time.inner);
  Tensor& output = op.output(0);
  for (int64_t at = 0; at < output.size(); at += width) {
    const int64_t length = lengths[at / batch.inner % batch.length];
    const int64_t step = at / time.inner % time.length;
    const int64_t shift = step < length ? length - 1 - 2 * step : 0;
    copy_elements(op.input(0), at + shift * time.inner, output, at, width);
  }
}

/// How far each axis is rolled in all, from 0 up to its size.
Ints total_shifts(const OpContext& op) {
  const Shape& shape = op.shape(0);
  const Ints shifts = *op.ints(1);
  const Ints axes = *op.ints(2);
  Ints totals(shape.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = normalize_axis(axes[i], shape.rank());
    const int64_t size = std::max<int64_t>(shape[axis], 1);
    totals[axis] = (totals[axis] + shifts[i] % size + size) % size;
  }
  return totals;
}

void infer_roll(Infer& op) {
  const Shape shifts = merge(op.shape(1), op.shape(2), "the shapes of shift and axis");
  require(shifts.rank() <= 1, "shift must be a scalar or a vector, but has the shape {}", shifts);
  op.set_output(0, with_rank_at_least(op.shape(0), 1, "the input"));
}

/// Swaps the two parts of one axis.
struct Rotation {
  StridedCopy head;
  StridedCopy tail;
};

std::vector<Rotation> plan_roll(const OpContext& op) {
  const Shape& shape = op.shape(0);
  const Ints shifts = total_shifts(op);
  std::vector<Rotation> rotations;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const auto move = [&](int64_t from, int64_t to, int64_t count) {
      return StridedCopy(Layout(shape).slice(axis, from, count),
                         Layout(shape).slice(axis, to, count));
    };
    const int64_t shift = shifts[axis];
    const int64_t rest = shape[axis] - shift;
    if (shift != 0) rotations.push_back({move(0, shift, rest), move(rest, 0, shift)});
  }
  return rotations;
}

void run_roll(Run& op) {
  const auto& rotations = op.prepared([&] { return plan_roll(op); });
  if (rotations.empty()) return run_forward(op);
  Tensor source = op.input(0);
  for (const Rotation& rotation : rotations) {
    const bool is_last = &rotation == &rotations.back();
    Tensor target = is_last ? op.output(0) : op.temporary(source.dtype(), source.shape());
    rotation.head(source, target, op.threads());
    rotation.tail(source, target, op.threads());
    source = std::move(target);
  }
}

void vjp_roll(Vjp& op) {
  op.set_gradient(0, emit("Roll", {op.cotangent(0), -op.input(1), op.input(2)}));
}

void vmap_transpose(Vmap& op) {
  op.apply({{0, op.batched(0)}, {1, Vmap::prepend(0, op.shifted_axes(1))}});
}

}  // namespace

void register_reorder_ops(OpRegistry& registry) {
  registry.add({
      kInvertPermutation,
      {.schema = "Transpose(x: T, perm: Tperm) -> (y: T) where T: type, Tperm: index = int32",
       .infer = infer_transpose,
       .run = run_selection<transposed_layout>,
       .vjp = vjp_transpose,
       .vmap = vmap_transpose},
      {.schema = "ConjugateTranspose(x: T, perm: Tperm) -> (y: T) "
                 "where T: type, Tperm: index = int32",
       .infer = infer_transpose,
       .run = run_conjugate_transpose,
       .vjp = vjp_transpose,
       .vmap = vmap_transpose},
      {.schema = "Reverse(tensor: T, dims: bool) -> (output: T) where T: type",
       .infer = infer_reverse_flags,
       .run = run_selection<layout_reversed_by_flags>,
       .vjp = vjp_self_transposed},
      {.schema = "ReverseV2(tensor: T, axis: Tidx) -> (output: T) "
                 "where Tidx: index = int32, T: type",
       .infer = infer_reverse_axes,
       .run = run_selection<layout_reversed_by_axes>,
       .vjp = vjp_self_transposed,
       .vmap = vmap_along_axes},
      {.schema = "ReverseSequence(input: T, seq_lengths: Tlen) -> (output: T) "
                 "where seq_dim: int, batch_dim: int = 0, T: type, Tlen: index = int64",
       .infer = infer_reverse_sequence,
       .run = run_reverse_sequence,
       .vjp = vjp_self_transposed},
      {.schema = "Roll(input: T, shift: Tshift, axis: Taxis) -> (output: T) "
                 "where T: type, Tshift: index, Taxis: index",
       .infer = infer_roll,
       .run = run_roll,
       .vjp = vjp_roll,
       .vmap = vmap_along_axes},
  });
}

}  // namespace tenon::core
