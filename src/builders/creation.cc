#include "tenon/creation.h"

#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "ops/emit/graph_builder.h"
#include "tenon/array.h"
#include "tenon/math.h"

namespace tenon {
namespace {

using core::emit;

/// An operand that has the promoted dtype of `a` and `b`, to promote with a third. It is a plain
/// number only if both are.
Operand promoted(const Operand& a, const Operand& b) {
  const DType dtype = core::promoted_dtype(a, b);
  if (!OperandParts(a).is_untyped || !OperandParts(b).is_untyped) return Tensor::zeros({}, dtype);
  return OperandParts(a).dtype() == dtype ? a : b;
}

/// Casts a value or a tensor. Plain numbers are left for the op to convert.
Operand typed(const Operand& operand, DType dtype) {
  const OperandParts parts(operand);
  if (parts.is_untyped) return operand;
  return parts.tensor.is_valid() ? Operand(cast(parts.tensor, dtype)) : cast(parts.value, dtype);
}

}  // namespace

Value zeros(Graph graph, const Shape& shape, DType dtype) {
  return full(std::move(graph), shape, Tensor::zeros({}, dtype), dtype);
}

Value ones(Graph graph, const Shape& shape, DType dtype) {
  return full(std::move(graph), shape, 1, dtype);
}

Value full(Graph graph, const Shape& shape, const Operand& value, DType dtype) {
  const Value sizes = core::shape_constant(graph, shape);
  return emit("Fill", {sizes, core::to_value(core::GraphBuilder::of(sizes), value, dtype)});
}

Value eye(Graph graph, int64_t rows, const EyeOptions& options) {
  const int64_t columns = options.columns.value_or(rows);
  require(rows >= 0 && columns >= 0, "a matrix cannot have {} rows and {} columns", rows, columns);
  const Value across = arange(graph, 0, columns);
  const Value numbers = across - expand_dims(arange(std::move(graph), 0, rows), 1);
  return cast(equal(numbers, options.diagonal), options.dtype);
}

Value arange(Graph graph, const Operand& start, const Operand& stop, const ArangeOptions& options) {
  const DType dtype =
      options.dtype.value_or(core::promoted_dtype(promoted(start, stop), options.step));
  const std::vector<Operand> inputs{typed(start, dtype), typed(stop, dtype),
                                    typed(options.step, dtype)};
  return graph.raw_op("Range", inputs, {{"Tidx", dtype}})[0];
}

Value one_hot(const Value& indices, int64_t depth, DType dtype) {
  require(kInteger.contains(indices.dtype()), "one_hot needs integers, not {}", indices.dtype());
  return emit("OneHot", {kIndex.contains(indices.dtype()) ? indices : cast(indices, i64), depth,
                         Tensor::ones({}, dtype), Tensor::zeros({}, dtype)});
}

Value from_function(Graph graph, const Shape& shape,
                    const std::function<Value(const std::vector<Value>&)>& function, DType dtype) {
  require(function != nullptr, "the function is empty");
  const Value sizes = core::shape_constant(graph, shape);
  std::vector<Value> indices;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    Shape column(Ints(shape.rank() - axis, 1));
    column.set(0, shape[axis]);
    const Value positions = cast(arange(graph, 0, shape[axis]), dtype);
    indices.push_back(broadcast_to(reshape(positions, column), sizes));
  }
  const Value result = function(indices);
  return result.shape() == shape ? core::snapshot(result) : broadcast_to(result, sizes);
}

}  // namespace tenon
