#include "ops/array/moves.h"

namespace tenon::core {

void select_into(Run& op, int output, const Tensor& source, const StridedCopy& copy) {
  if (const std::optional<int64_t> offset = copy.contiguous_offset()) {
    op.set_output(output, view(source, *offset, op.output_shape(output)));
  } else {
    copy(source, op.output(output), op.threads());
  }
}

Tensor& output_from_input(Run& op) {
  Tensor& output = op.output(0);
  if (raw_data(output) != raw_data(op.input(0))) {
    copy_elements(op.input(0), 0, output, 0, output.size());
  }
  return output;
}

Layout broadcast_layout(const Shape& shape, const Shape& target) {
  const Shape aligned = concat(Shape(Ints(target.rank() - shape.rank(), 1)), shape);
  Layout layout(aligned);
  for (int axis = 0; axis < target.rank(); ++axis) {
    if (aligned[axis] == 1) layout.broadcast(axis, target[axis]);
  }
  return layout;
}

Shape with_axis(const Shape& shape, int axis, int64_t size) {
  return concat(concat(subshape(shape, 0, axis), {size}), subshape(shape, axis));
}

void expect_single(const OpContext& op, int input, std::string_view what) {
  const int64_t count = op.shape(input).element_count();
  require(count == 1 || count == kUnknown, "{} must be a scalar, but has the shape {}", what,
          op.shape(input));
}

int64_t vector_length(const OpContext& op, int input, std::string_view what) {
  return with_rank(op.shape(input), 1, what)[0];
}

}  // namespace tenon::core
