// Ops that compute with shapes, and never look at a tensor's data.
#include "ops/array/moves.h"
#include "ops/vmap.h"

namespace tenon::core {
namespace {

/// An output's value if it is known. Otherwise the tensor is not valid, and only `shape` counts.
struct Answer {
  Tensor value = {};
  Shape shape = Shape::scalar();
};

Answer vector_answer(const OpContext& op, std::span<const int64_t> values) {
  return {.value = from_ints(values, op.output_dtype(0))};
}

Answer scalar_answer(const OpContext& op, int64_t value) {
  if (value == kUnknown) return {};
  return {.value = vector_answer(op, {&value, 1}).value.reshaped({})};
}

/// An op whose outputs follow from shapes and parameters, so that they are worked out once.
template <Answer (*Compute)(const OpContext&, int output)>
constexpr OpDef answering(std::string_view schema, void (*vmap)(Vmap&) = nullptr) {
  const auto infer = [](Infer& op) {
    for (int i = 0; i < op.output_count(); ++i) {
      Answer answer = Compute(op, i);
      op.set_output(i, std::move(answer.shape));
      if (answer.value.is_valid()) op.set_value(i, std::move(answer.value));
    }
  };
  const auto run = [](Run& op) {
    const auto& values = op.prepared([&] {
      std::vector<Tensor> computed(op.output_count());
      for (int i = 0; i < op.output_count(); ++i) computed[i] = Compute(op, i).value;
      return computed;
    });
    for (int i = 0; i < op.output_count(); ++i) op.set_output(i, values[i]);
  };
  return {.schema = schema, .infer = infer, .run = run, .vmap = vmap};
}

Answer shape_of_input(const OpContext& op, int input) {
  const Shape& shape = op.shape(input);
  return shape.is_known() ? vector_answer(op, shape.dims()) : Answer{.shape = {shape.rank()}};
}

Answer size_of_input(const OpContext& op, int input) {
  return scalar_answer(op, op.shape(input).element_count());
}

Answer rank_of_input(const OpContext& op, int input) {
  return scalar_answer(op, op.shape(input).rank());
}

/// The shape to which the two that the inputs spell out broadcast.
Shape broadcast_of_inputs(const OpContext& op) {
  vector_length(op, 0, "the first shape");
  vector_length(op, 1, "the second shape");
  return broadcast(op.as_shape(0), op.as_shape(1));
}

Answer broadcast_args(const OpContext& op, int /*output*/) {
  const Shape shape = broadcast_of_inputs(op);
  if (op.value(0) == nullptr || op.value(1) == nullptr) return {.shape = {shape.rank()}};
  return vector_answer(op, shape.dims());
}

/// The axes to sum a gradient over, to undo the broadcasting of one operand.
Answer broadcast_axes(const OpContext& op, int operand) {
  const int rank = broadcast_of_inputs(op).rank();
  if (op.value(0) == nullptr || op.value(1) == nullptr) return {.shape = {kUnknown}};
  const Shape shape = op.as_shape(operand);
  Ints axes;
  if (shape != op.as_shape(1 - operand)) {
    for (int axis = 0; axis < rank; ++axis) {
      if (axis < rank - shape.rank() || shape[axis - rank] == 1) axes.push_back(axis);
    }
  }
  return vector_answer(op, axes);
}

/// Where one of the pieces starts in their concatenation.
Answer concat_offset(const OpContext& op, int piece) {
  const int64_t rank = vector_length(op, piece + 1, "a shape");
  const std::optional<int64_t> given_axis = op.integer(0);
  Shape common = op.as_shape(piece + 1);
  if (!given_axis || !common.is_known()) return {.shape = {rank}};

  const int axis = normalize_axis(*given_axis, common.rank());
  common.set(axis, kUnknown);
  Ints offset(rank, 0);
  for (int earlier = 0; earlier < piece; ++earlier) {
    const Shape shape = merge(op.as_shape(earlier + 1), common, "the shapes apart from the axis");
    offset[axis] = add_dims(offset[axis], shape[axis]);
  }
  return offset[axis] == kUnknown ? Answer{.shape = {rank}} : vector_answer(op, offset);
}

// The examples have one shape, so they share the answers about it. That of a list is a scalar's.

void vmap_shape(Vmap& op) {
  for (int i = 0; i < op.input_count(); ++i) {
    op.set_shared_output(i, op.sizes(i, op.attr<DType>("out_type")));
  }
}

void vmap_size(Vmap& op) { op.set_shared_output(0, prod(op.sizes(0, op.attr<DType>("out_type")))); }

void vmap_rank(Vmap& op) { op.set_shared_output(0, emit("Size", {op.sizes(0)})); }

}  // namespace

void register_shape_ops(OpRegistry& registry) {
  registry.add({
      answering<shape_of_input>(
          "Shape(input: T) -> (output: out_type) where T: type, out_type: index = int32",
          vmap_shape),
      answering<shape_of_input>("ShapeN(input: N * T) -> (output: N * out_type) "
                                "where N: int, T: type, out_type: index = int32",
                                vmap_shape),
      answering<size_of_input>(
          "Size(input: T) -> (output: out_type) where T: type, out_type: index = int32", vmap_size),
      answering<rank_of_input>("Rank(input: T) -> (output: int32) where T: type", vmap_rank),
      answering<broadcast_args>("BroadcastArgs(s0: T, s1: T) -> (r0: T) where T: index = int32"),
      answering<broadcast_axes>(
          "BroadcastGradientArgs(s0: T, s1: T) -> (r0: T, r1: T) where T: index = int32"),
      answering<concat_offset>(
          "ConcatOffset(concat_dim: int32, shape: N * shape_type) -> (offset: N * shape_type) "
          "where N: int, shape_type: index = int32"),
  });
}

}  // namespace tenon::core
