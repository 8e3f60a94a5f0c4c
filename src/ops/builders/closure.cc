#include "tenon/closure.h"

#include "ops/builders/emit.h"
#include "ops/builders/extent.h"
#include "ops/builders/graph_builder.h"
#include "ops/flow/host_function.h"
#include "tenon/array.h"
#include "tenon/indexing.h"
#include "tenon/math.h"

namespace tenon {
namespace {

using core::emit;

template <class Signature>
void require_callable(const std::function<Signature>& function) {
  require(function != nullptr, "the function is empty");
}

Value first_accumulator(const Value& x, const Operand& initial, int64_t axis) {
  core::GraphBuilder& builder = core::GraphBuilder::of(x);
  const OperandParts given(initial);
  if (!given.is_untyped) return core::to_value(builder, initial, given.dtype());
  core::Extents extents = core::extents_of(x, x.shape().rank());
  extents.erase(extents.begin() + normalize_axis(axis, x.shape().rank()));
  const Value number = core::to_value(builder, initial, x.dtype());
  return core::with_shape(emit("BroadcastTo", {number, to_operand(extents)}), to_shape(extents));
}

}  // namespace

Value map_slices(const Value& x, const std::function<Value(const Value&)>& function, int64_t axis) {
  require_callable(function);
  std::vector<Value> slices = unstack(x, axis);
  require(!slices.empty(), "axis {} of the shape {} has no slice to map", axis, x.shape());
  for (Value& slice : slices) slice = function(slice);
  return stack(slices, axis);
}

Value fold_slices(const Value& x, const Operand& initial, const Accumulate& function,
                  int64_t axis) {
  require_callable(function);
  const std::vector<Value> slices = unstack(x, axis);
  Value so_far = first_accumulator(x, initial, axis);
  for (const Value& slice : slices) so_far = function(so_far, slice);
  return so_far;
}

Value scan_slices(const Value& x, const Accumulate& function, int64_t axis) {
  require_callable(function);
  std::vector<Value> slices = unstack(x, axis);
  for (size_t i = 1; i < slices.size(); ++i) slices[i] = function(slices[i - 1], slices[i]);
  return slices.empty() ? x : stack(slices, axis);
}

Value host_callback(const std::vector<Value>& inputs, DType dtype, const Shape& shape,
                    std::function<Tensor(const std::vector<Tensor>&)> function) {
  require_callable(function);
  require(!inputs.empty(), "a host callback needs at least one input");
  const auto held = std::make_shared<core::HostFunction>(std::move(function));
  return emit(
      "_HostCallback", std::vector<Operand>(inputs.begin(), inputs.end()),
      {{"dtype", dtype}, {"shape", shape}, {"function", object_tensor(DType::kVariant, held)}});
}

Value host_callback(const Value& x, std::function<Tensor(const Tensor&)> function) {
  require_callable(function);
  auto checked = [function = std::move(function)](const std::vector<Tensor>& inputs) {
    Tensor result = function(inputs[0]);
    core::check_host_result(result, inputs[0].dtype(), inputs[0].shape());
    return result;
  };
  return host_callback({x}, x.dtype(), x.shape(), std::move(checked));
}

Value debug_print(const Value& x, const PrintOptions& options) {
  Value text = emit("StringFormat", {x}, {{"summarize", options.edge_items}});
  if (!options.label.empty()) {
    text = emit("StringJoin", {Tensor::scalar(options.label), text}, {{"separator", " "}});
  }
  return emit_all(core::GraphBuilder::of(x), "Identity", {x}, {}, {emit("PrintV2", {text})})[0];
}

}  // namespace tenon
