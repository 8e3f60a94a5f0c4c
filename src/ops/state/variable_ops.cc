// Ops that name, read and assign variables.
#include <utility>

#include "base/polling.h"
#include "ops/array/gather.h"
#include "ops/state/handles.h"
#include "ops/state/update.h"
#include "ops/state/variable_rules.h"
#include "ops/vjp.h"
#include "ops/vmap.h"
#include "tensor/text_meter.h"
#include "weights/weight.h"

namespace tenon::core {
namespace {

void run_handle(Run& op) {
  op.set_output(0, op.prepared([&] {
    return object_tensor(DType::kResource, variable_for(op.node(), op.environment().resources()));
  }));
}

constexpr OpDef reference_variable(std::string_view schema) {
  return {.schema = schema,
          .infer = [](Infer& op) { op.set_output(0, declared_variable_shape(op.node())); },
          .run = run_handle,
          .effect = Effect::kHandle};
}

constexpr OpDef kVarHandle{
    .schema =
        "VarHandleOp() -> (resource: resource) where container: string = '', "
        "shared_name: string = '', debug_name: string = '', dtype: type, shape: shape, "
        "allowed_devices: list(string) = []",
    .infer =
        [](Infer& op) {
          infer_scalars(op);
          op.set_held_shape(0, declared_variable_shape(op.node()));
        },
    .run = run_handle,
    .effect = Effect::kHandle,
};

constexpr OpDef kRead{
    .schema = "ReadVariableOp(resource: resource) -> (value: dtype) where dtype: type",
    .infer = [](Infer& op) { op.set_output(0, op.held_shape(0)); },
    .run = [](Run& op) { op.set_output(0, variable_at(op, 0).read(op.output_dtype(0))); },
    .effect = Effect::kRead,
    .vjp = vjp_forward,
};

constexpr OpDef is_initialized(std::string_view schema) {
  return {.schema = schema,
          .infer = infer_scalars,
          .run = [](Run& op) { *op.output(0).data<bool>() = variable_at(op, 0).is_initialized(); },
          .effect = Effect::kRead};
}

void run_variable_shape(Run& op) {
  const Variable& variable = variable_at(op, 0);
  variable.expect(variable.dtype());
  op.set_output(0, from_ints(variable.shape().dims(), op.output_dtype(0)));
}

constexpr OpDef kVariableShape{
    .schema = "VariableShape(input: resource) -> (output: out_type) where out_type: index = int32",
    .infer = [](Infer& op) { op.set_output(0, {op.held_shape(0).rank()}); },
    .run = run_variable_shape,
    .effect = Effect::kRead,
};

GatherAxes gather_axes(const OpContext& op) {
  const auto batch_dims = op.attr<int64_t>("batch_dims");
  require(batch_dims >= 0, "batch_dims cannot be {}", batch_dims);
  return {.axis = batch_dims, .batch_dims = batch_dims};
}

// The variable's shape may change while its handle's does not, so the plan is made each time.
void run_variable_gather(Run& op) {
  const GatherAxes axes = op.prepared([&] { return gather_axes(op); });
  const Variable& variable = variable_at(op, 0);
  if (const auto weight = variable.weight_if_any(op.output_dtype(0)); weight && axes.axis == 0) {
    Tensor& output = op.allocate_output(0, gathered_shape(weight->shape(), op.shape(1), axes));
    return gather_rows(*weight, op.input(1), output, op.threads());
  }
  const Tensor table = variable.read(op.output_dtype(0));
  Tensor& output = op.allocate_output(0, gathered_shape(table.shape(), op.shape(1), axes));
  if (output.size() == 0) return;
  Gather(table.shape(), op.shape(1), axes)(table, op.input(1), output, op.threads());
}

constexpr OpDef kGather{
    .schema =
        "ResourceGather(resource: resource, indices: Tindices) -> (output: dtype) where "
        "batch_dims: int = 0, validate_indices: bool = true, dtype: type, Tindices: index",
    .infer =
        [](Infer& op) {
          op.set_output(0, gathered_shape(op.held_shape(0), op.shape(1), gather_axes(op)));
        },
    .run = run_variable_gather,
    .effect = Effect::kRead,
    .vjp = vjp_gather,
    .vmap =
        [](Vmap& op) {
          batch_only_if(op.attr<int64_t>("batch_dims") == 0);
          op.apply({{1, op.input(1)}});
        },
};

void check_fits(const Variable& variable, const Shape& shape, const Tensor& value) {
  require(compatible(shape, value.shape()),
          "the variable '{}' has the shape {}, but the value for it has {}", variable.name(), shape,
          value.shape());
}

void infer_assign(Infer& op) {
  if (op.output_count() > 0) op.set_output(0, op.shape(1));
}

void run_assign(Run& op) {
  Variable& variable = variable_at(op, 0);
  const bool validates_shape = op.prepared([&] { return op.attr<bool>("validate_shape"); });
  Tensor value = op.take_input(1);
  check_free_of_handles(value, Variable::kKind);
  if (variable.is_initialized()) variable.expect(value.dtype());
  // Only a ref variable is held to its declared shape while it has no value.
  if (validates_shape && (variable.is_initialized() || op.output_count() > 0)) {
    check_fits(variable, variable.shape(), value);
  }
  // A shared buffer may be a feed's, which its owner is free to change after the run.
  variable.assign(is_unique(value) ? std::move(value) : value.clone());
  pass_reference(op);
}

constexpr OpDef assigning(std::string_view schema) {
  return {.schema = schema, .infer = infer_assign, .run = run_assign, .effect = Effect::kWrite};
}

template <Update kHow>
void run_accumulate(Run& op) {
  Variable& variable = variable_at(op, 0);
  const Tensor& change = op.input(1);
  variable.update(change.dtype(), [&](Tensor& value) {
    check_fits(variable, value.shape(), change);
    op.threads().for_ranges(value.size(), 0.5, [&](int64_t begin, int64_t end) {
      update_elements(kHow, change, begin, value, begin, end - begin);
    });
  });
  pass_reference(op);
}

template <Update kHow>
constexpr OpDef accumulating(std::string_view schema) {
  return {.schema = schema,
          .infer = infer_assign,
          .run = run_accumulate<kHow>,
          .effect = Effect::kWrite};
}

// The number of elements that each index selects.
int64_t check_scatter(const Shape& shape, std::span<const int64_t> rows, const Run& op) {
  const Shape row = subshape(with_rank_at_least(shape, 1, "the variable"), 1);
  const Shape expected = concat(op.shape(1), row);
  require(op.shape(2) == expected || op.shape(2).rank() == 0,
          "the updates must be a scalar or have the shape {}, but have {}", expected, op.shape(2));
  for (const int64_t index : rows) {
    require(index >= 0 && index < shape[0], "the index {} is outside a variable of {} rows", index,
            shape[0]);
  }
  return row.element_count();
}

void run_variable_scatter(Run& op, Update how) {
  const Ints rows = to_ints(op.input(1));
  Tensor updates = op.input(2);
  check_free_of_handles(updates, Variable::kKind);
  variable_at(op, 0).update(updates.dtype(), [&](Tensor& value) {
    if (rows.empty()) return;
    const int64_t width = check_scatter(value.shape(), rows, op);
    const int64_t stride = updates.rank() == 0 ? 0 : width;
    if (updates.rank() == 0) {
      TextMeter().add_copies(updates, 0, 1, multiply_dims(std::ssize(rows), width));
      updates = op.temporary(value.dtype(), {width});
      for (int64_t i = 0; i < width; ++i) copy_elements(op.input(2), 0, updates, i, 1);
    }
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      if (stride == 0) poll_interruption(width);
      update_elements(how, updates, i * stride, value, rows[i] * width, width);
    }
  });
  pass_reference(op);
}

template <Update kHow>
constexpr OpDef scattering(std::string_view schema) {
  return {.schema = schema,
          .infer = infer_reference,
          .run = [](Run& op) { run_variable_scatter(op, kHow); },
          .effect = Effect::kWrite};
}

void run_count_up_to(Run& op) {
  const auto limit = op.attr<int64_t>("limit");
  variable_at(op, 0).update(op.output_dtype(0), [&](Tensor& counter) {
    with_rank(counter.shape(), 0, "the counter");
    visit_index(counter.dtype(), [&]<class T>() {
      T& count = *counter.data<T>();
      if (count >= limit) fail(Code::kOutOfRange, "the counter has reached its limit of {}", limit);
      *op.output(0).data<T>() = count++;
    });
  });
}

constexpr OpDef counting(std::string_view schema) {
  return {
      .schema = schema, .infer = infer_scalars, .run = run_count_up_to, .effect = Effect::kWrite};
}

// Other resources last for as long as their session, or a handle to them, does.
void run_destroy(Run& op) {
  auto* variable = dynamic_cast<Variable*>(first_object(op.input(0), "resource").get());
  if (variable == nullptr) return;
  if (!variable->is_initialized() && !op.attr<bool>("ignore_lookup_error")) {
    fail(Code::kNotFound, "the variable '{}' has no value to destroy", variable->name());
  }
  variable->assign({});
}

constexpr OpDef kDestroy{
    .schema = "DestroyResourceOp(resource: resource) -> () where ignore_lookup_error: bool = true",
    .run = run_destroy,
    .effect = Effect::kWrite,
};

// Reading never copies here, so there is nothing to turn off.
constexpr OpDef kDisableCopyOnRead{
    .schema = "DisableCopyOnRead(resource: resource) -> ()",
    .run = [](Run&) {},
    .effect = Effect::kRead,
};

}  // namespace

#define TENON_SCATTER_INTO_REFERENCE                                      \
  "(ref: Ref(T), indices: Tindices, updates: T) -> (output_ref: Ref(T)) " \
  "where T: numeric, Tindices: index, use_locking: bool = false"
#define TENON_SCATTER_INTO_RESOURCE                                                                \
  "(resource: resource, indices: Tindices, updates: dtype) -> () where dtype: numeric, Tindices: " \
  "index"

void register_variable_ops(OpRegistry& registry) {
  using enum Update;
  registry.add({
      reference_variable("Variable() -> (ref: Ref(dtype)) where shape: shape, dtype: type, "
                         "container: string = '', shared_name: string = ''"),
      reference_variable("VariableV2() -> (ref: Ref(dtype)) where shape: shape, dtype: type, "
                         "container: string = '', shared_name: string = ''"),
      kVarHandle,
      kRead,
      kVariableShape,
      kGather,
      kDestroy,
      kDisableCopyOnRead,
      is_initialized("IsVariableInitialized(ref: Ref(dtype)) -> (is_initialized: bool) "
                     "where dtype: type"),
      is_initialized("VarIsInitializedOp(resource: resource) -> (is_initialized: bool)"),
      assigning("Assign(ref: Ref(T), value: T) -> (output_ref: Ref(T)) "
                "where T: type, validate_shape: bool = true, use_locking: bool = true"),
      assigning("AssignVariableOp(resource: resource, value: dtype) -> () "
                "where dtype: type, validate_shape: bool = false"),
      accumulating<kAdd>("AssignAdd(ref: Ref(T), value: T) -> (output_ref: Ref(T)) "
                         "where T: numeric, use_locking: bool = false"),
      accumulating<kSubtract>("AssignSub(ref: Ref(T), value: T) -> (output_ref: Ref(T)) "
                              "where T: numeric, use_locking: bool = false"),
      accumulating<kAdd>("AssignAddVariableOp(resource: resource, value: dtype) -> () "
                         "where dtype: numeric"),
      accumulating<kSubtract>("AssignSubVariableOp(resource: resource, value: dtype) -> () "
                              "where dtype: numeric"),
      scattering<kReplace>(
          "ScatterUpdate(ref: Ref(T), indices: Tindices, updates: T) -> (output_ref: Ref(T)) "
          "where T: type, Tindices: index, use_locking: bool = true"),
      scattering<kReplace>(
          "ResourceScatterUpdate(resource: resource, indices: Tindices, updates: dtype) -> () "
          "where dtype: type, Tindices: index"),
      scattering<kAdd>("ScatterAdd" TENON_SCATTER_INTO_REFERENCE),
      scattering<kAdd>("ResourceScatterAdd" TENON_SCATTER_INTO_RESOURCE),
      scattering<kSubtract>("ScatterSub" TENON_SCATTER_INTO_REFERENCE),
      scattering<kSubtract>("ResourceScatterSub" TENON_SCATTER_INTO_RESOURCE),
      scattering<kMultiply>("ScatterMul" TENON_SCATTER_INTO_REFERENCE),
      scattering<kMultiply>("ResourceScatterMul" TENON_SCATTER_INTO_RESOURCE),
      scattering<kDivide>("ScatterDiv" TENON_SCATTER_INTO_REFERENCE),
      scattering<kDivide>("ResourceScatterDiv" TENON_SCATTER_INTO_RESOURCE),
      scattering<kMinimum>("ScatterMin" TENON_SCATTER_INTO_REFERENCE),
      scattering<kMinimum>("ResourceScatterMin" TENON_SCATTER_INTO_RESOURCE),
      scattering<kMaximum>("ScatterMax" TENON_SCATTER_INTO_REFERENCE),
      scattering<kMaximum>("ResourceScatterMax" TENON_SCATTER_INTO_RESOURCE),
      counting("CountUpTo(ref: Ref(T)) -> (output: T) where limit: int, T: index"),
      counting("ResourceCountUpTo(resource: resource) -> (output: T) where limit: int, T: index"),
  });
}

}  // namespace tenon::core
