// Ops that read or change the slices of a variable that indices or a subscript pick.
#include "ops/array/indices.h"
#include "ops/array/slice_assignment.h"
#include "ops/state/handles.h"
#include "ops/state/update.h"
#include "ops/state/variable_rules.h"
#include "ops/vjp_tools.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

// A variable's shape may change while its handle's does not, so nothing here is prepared.

void run_gather_variable_slices(Run& op) {
  const Tensor source = variable_at(op, 0).read(op.output_dtype(0));
  Tensor& output = op.allocate_output(0, SliceFinder::slices_shape(source.shape(), op.shape(1)));
  if (output.size() == 0) return;
  const SliceFinder slices(op, source.shape(), op.shape(1));
  const Indices indices(op.input(1));
  TextMeter meter(output);
  for (int64_t i = 0; i < slices.count(); ++i) {
    meter.copy(source, slices.find(indices, i), output, i * slices.width(), slices.width());
  }
}

constexpr OpDef kGatherSlices{
    .schema =
        "ResourceGatherNd(resource: resource, indices: Tindices) -> (output: dtype) "
        "where dtype: type, Tindices: index",
    .infer =
        [](Infer& op) {
          op.set_output(0, SliceFinder::slices_shape(op.held_shape(0), op.shape(1)));
        },
    .run = run_gather_variable_slices,
    .effect = Effect::kRead,
    .vjp =
        [](Vjp& op) {
          const Value sizes = sizes_of(op.input(0), op.input(1).dtype());
          op.set_gradient(0, emit("ScatterNd", {op.input(1), op.cotangent(0), sizes}));
        },
};

void scatter_variable_slices(Run& op, Update how) {
  const Tensor& updates = op.input(2);
  check_free_of_handles(updates, Variable::kKind);
  variable_at(op, 0).update(updates.dtype(), [&](Tensor& value) {
    merge(SliceFinder::slices_shape(with_rank_at_least(value.shape(), 1, "the variable"),
                                    op.shape(1)),
          updates.shape(), "the shapes of the indexed slices and of the updates");
    if (updates.size() == 0) return;
    const SliceFinder slices(op, value.shape(), op.shape(1));
    const Indices indices(op.input(1));
    // A bad index leaves the variable as it was.
    for (int64_t i = 0; i < slices.count(); ++i) slices.find(indices, i);
    for (int64_t i = 0; i < slices.count(); ++i) {
      const int64_t start = slices.find(indices, i);
      if (start >= 0)
        update_elements(how, updates, i * slices.width(), value, start, slices.width());
    }
  });
  pass_reference(op);
}

template <Update kHow>
constexpr OpDef scattering_slices(std::string_view schema) {
  return {.schema = schema,
          .infer = infer_reference,
          .run = [](Run& op) { scatter_variable_slices(op, kHow); },
          .effect = Effect::kWrite};
}

void run_assign_slice(Run& op) {
  const Tensor& part = op.input(4);
  check_free_of_handles(part, Variable::kKind);
  variable_at(op, 0).update(part.dtype(), [&](Tensor& value) {
    slice_assignment(op, value.shape())(part, value, op.threads());
  });
  pass_reference(op);
}

}  // namespace

#define TENON_SLICES_OF_REFERENCE(dtypes, locking)                                        \
  "(ref: Ref(T), indices: Tindices, updates: T) -> (output_ref: Ref(T)) where T: " dtypes \
  ", Tindices: index, use_locking: bool = " locking ", bad_indices_policy: string = ''"
#define TENON_SLICES_OF_RESOURCE(dtypes)                                  \
  "(ref: resource, indices: Tindices, updates: T) -> () where T: " dtypes \
  ", Tindices: index, use_locking: bool = true, bad_indices_policy: string = ''"
#define TENON_SUBSCRIPT_ATTRS                                              \
  " where T: type, Index: index, begin_mask: int = 0, end_mask: int = 0, " \
  "ellipsis_mask: int = 0, new_axis_mask: int = 0, shrink_axis_mask: int = 0"

void register_variable_slice_ops(OpRegistry& registry) {
  using enum Update;
  registry.add({
      kGatherSlices,
      scattering_slices<kReplace>("ScatterNdUpdate" TENON_SLICES_OF_REFERENCE("type", "true")),
      scattering_slices<kAdd>("ScatterNdAdd" TENON_SLICES_OF_REFERENCE("numeric", "false")),
      scattering_slices<kSubtract>("ScatterNdSub" TENON_SLICES_OF_REFERENCE("numeric", "false")),
      scattering_slices<kMinimum>("ScatterNdMin" TENON_SLICES_OF_REFERENCE("real", "false")),
      scattering_slices<kMaximum>("ScatterNdMax" TENON_SLICES_OF_REFERENCE("real", "false")),
      scattering_slices<kReplace>("ResourceScatterNdUpdate" TENON_SLICES_OF_RESOURCE("type")),
      scattering_slices<kAdd>("ResourceScatterNdAdd" TENON_SLICES_OF_RESOURCE("numeric")),
      scattering_slices<kSubtract>("ResourceScatterNdSub" TENON_SLICES_OF_RESOURCE("numeric")),
      scattering_slices<kMinimum>("ResourceScatterNdMin" TENON_SLICES_OF_RESOURCE("real")),
      scattering_slices<kMaximum>("ResourceScatterNdMax" TENON_SLICES_OF_RESOURCE("real")),
      {"StridedSliceAssign(ref: Ref(T), begin: Index, end: Index, strides: Index, value: T) -> "
       "(output_ref: Ref(T))" TENON_SUBSCRIPT_ATTRS,
       infer_reference, run_assign_slice, Effect::kWrite},
      {"ResourceStridedSliceAssign(ref: resource, begin: Index, end: Index, strides: Index, "
       "value: T) -> ()" TENON_SUBSCRIPT_ATTRS,
       infer_reference, run_assign_slice, Effect::kWrite},
  });
}

}  // namespace tenon::core
