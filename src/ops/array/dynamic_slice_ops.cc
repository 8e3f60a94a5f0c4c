// XLA's slices, whose size is fixed and whose start is computed. A text generator keeps its cache
// with them. A start that would take the slice out of the tensor is moved until the slice fits.
#include <algorithm>

#include "ops/array/moves.h"
#include "ops/vjp_tools.h"

namespace tenon::core {
namespace {

/// The shape `part` with the input's rank, once it is checked against the input and the starts.
Shape fitting_part(const OpContext& op, const Shape& part, int starts) {
  const Shape& whole = op.shape(0);
  const int64_t rank = merge_dims(
      merge_dims(whole.rank(), part.rank(), "the ranks of the input and of the slice"),
      vector_length(op, starts, "the start"), "the input's rank and the length of the start");
  if (!part.has_rank()) return unknown_dims(rank);
  for (int axis = 0; whole.has_rank() && axis < rank; ++axis) {
    require(whole[axis] == kUnknown || part[axis] <= whole[axis],
            "a slice of the shape {} does not fit in {}", part, whole);
  }
  return part;
}

/// The starts change from one step of a loop to the next, so no plan is kept for them.
Layout clamped_layout(const Shape& whole, const Shape& part, const Tensor& starts) {
  Layout layout(whole);
  int axis = 0;
  for (const int64_t start : to_ints(starts)) {
    layout.slice(axis, std::clamp<int64_t>(start, 0, whole[axis] - part[axis]), part[axis], 1);
    ++axis;
  }
  return layout;
}

constexpr OpDef kDynamicSlice{
    .schema =
        "XlaDynamicSlice(input: T, start_indices: Tindices, size_indices: Tindices) -> (output: T) "
        "where T: type, Tindices: index",
    .infer =
        [](Infer& op) {
          vector_length(op, 2, "the size");
          op.set_output(0, fitting_part(op, op.as_shape(2), 1));
        },
    .run =
        [](Run& op) {
          select_into(op, 0, op.input(0),
                      StridedCopy(clamped_layout(op.shape(0), op.output_shape(0), op.input(1))));
        },
    .vjp =
        [](Vjp& op) {
          op.set_gradient(0, emit("XlaDynamicUpdateSlice",
                                  {zeros_like(op.input(0)), op.cotangent(0), op.input(1)}));
        },
};

constexpr OpDef kDynamicUpdateSlice{
    .schema =
        "XlaDynamicUpdateSlice(input: T, update: T, indices: Tindices) -> (output: T) "
        "where T: type, Tindices: index",
    .infer =
        [](Infer& op) {
          fitting_part(op, op.shape(1), 2);
          op.set_output(0, op.shape(0));
        },
    .run =
        [](Run& op) {
          const Shape& part = op.shape(1);
          const StridedCopy assign(Layout(part), clamped_layout(op.shape(0), part, op.input(2)));
          Tensor& output = output_from_input(op);
          // An update that is the input itself has nothing to change.
          if (raw_data(output) != raw_data(op.input(1))) assign(op.input(1), output, op.threads());
        },
    .may_overwrite = {0},
    .vjp =
        [](Vjp& op) {
          const Value dy = op.cotangent(0);
          const Value& start = op.input(2);
          op.set_gradient(0, [&] {
            return emit("XlaDynamicUpdateSlice", {dy, zeros_like(op.input(1)), start});
          });
          op.set_gradient(1, [&] {
            return emit("XlaDynamicSlice", {dy, start, sizes_of(op.input(1), start.dtype())});
          });
        },
};

}  // namespace

void register_dynamic_slice_ops(OpRegistry& registry) {
  registry.add({kDynamicSlice, kDynamicUpdateSlice});
}

}  // namespace tenon::core
