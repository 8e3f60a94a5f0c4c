// Choosing between the elements of two tensors.
#include "ops/math/elementwise.h"
#include "ops/vjp_tools.h"
#include "ops/vmap.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

template <class T>
void select_loop(const void* const* inputs, void* output, int64_t count, float /*parameter*/) {
  const auto* conditions = static_cast<const bool*>(inputs[0]);
  const auto* a = static_cast<const T*>(inputs[1]);
  const auto* b = static_cast<const T*>(inputs[2]);
  for (int64_t i = 0; i < count; ++i) static_cast<T*>(output)[i] = (conditions[i] ? a : b)[i];
}

ElementKernel select_kernel(DType dtype) {
  switch (element_size(dtype)) {
    case 1: return {.loop = select_loop<uint8_t>};
    case 2: return {.loop = select_loop<uint16_t>};
    case 4: return kernels::ternary_kernel(Ternary::kSelect);
    case 8: return {.loop = select_loop<uint64_t>};
    default: return {.loop = select_loop<complex128>};
  }
}

/// `view_inputs()` tells how the inputs broadcast.
void select(Run& op, FunctionRef<std::vector<kernels::Broadcast>()> view_inputs) {
  const bool* conditions = op.input(0).data<bool>();
  if (op.input(0).size() == 1) {
    const int chosen = *conditions ? 1 : 2;
    if (op.shape(chosen) == op.output_shape(0)) return op.set_output(0, op.take_input(chosen));
  }
  if (kPlain.contains(op.dtype(1))) {
    return run_elementwise(
        op, op.prepared([&] { return plan_elementwise(op, select_kernel, view_inputs()); }));
  }
  const std::vector<kernels::Broadcast> views = view_inputs();
  Tensor& output = op.allocate_output(0, op.output_shape(0));
  TextMeter meter(output);
  for (int64_t i = 0; i < output.size(); ++i) {
    const int chosen = conditions[views[0].index(i)] ? 1 : 2;
    meter.copy(op.input(chosen), views[chosen].index(i), output, i, 1);
  }
}

/// The condition is a scalar, has the branches' shape, or is a vector that picks their rows.
void infer_select(Infer& op) {
  const Shape& condition = op.shape(0);
  Shape shape = merge(op.shape(1), op.shape(2), "the branches' shapes");
  if (condition.rank() == 1) {
    with_rank_at_least(shape, 1, "with a vector of conditions, each branch");
    shape.set(0, merge_dims(condition[0], shape[0], "the numbers of conditions and of rows"));
  } else if (condition.rank() > 1) {
    shape = merge(condition, shape, "the shapes of the condition and the branches");
  }
  op.set_output(0, std::move(shape));
}

void run_select(Run& op) {
  select(op, [&] {
    Shape condition = op.shape(0);
    while (condition.rank() < op.shape(1).rank()) condition.push_back(1);
    return broadcast_inputs(op, 0, condition);
  });
}

void vjp_select(Vjp& op) {
  const Value dy = op.cotangent(0);
  const Value zeros = zeros_like(dy);
  op.set_gradient(1, [&] { return emit("Select", {op.input(0), dy, zeros}); });
  op.set_gradient(2, [&] { return emit("Select", {op.input(0), zeros, dy}); });
}

void vjp_broadcast_select(Vjp& op) {
  set_broadcast_gradient(op, 1, [&] { return where(op.input(0), op.cotangent(0), 0); });
  set_broadcast_gradient(op, 2, [&] { return where(op.input(0), 0, op.cotangent(0)); });
}

/// A condition with fewer axes than the branches is for their leading ones.
void vmap_select(Vmap& op) {
  Value condition = op.input(0);
  for (int rank = op.rank(0); rank < op.rank(1); ++rank) condition = expand_dims(condition, -1);
  op.set_output(0, emit("SelectV2", {condition, op.input(1), op.input(2)}));
}

}  // namespace

void register_select_ops(OpRegistry& registry) {
  registry.add({
      {.schema = "Select(condition: bool, t: T, e: T) -> (output: T) where T: type",
       .infer = infer_select,
       .run = run_select,
       .may_overwrite = {1, 2},
       .vjp = vjp_select,
       .vmap = vmap_select},
      {.schema = "SelectV2(condition: bool, t: T, e: T) -> (output: T) where T: type",
       .infer = infer_broadcast,
       .run = [](Run& op) { select(op, [&] { return broadcast_inputs(op); }); },
       .may_overwrite = {1, 2},
       .vjp = vjp_broadcast_select,
       .vmap = vmap_elementwise},
  });
}

}  // namespace tenon::core
