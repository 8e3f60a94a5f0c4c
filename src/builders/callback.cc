#include "tenon/callback.h"

#include "base/fail.h"
#include "ops/emit/emit.h"
#include "ops/emit/graph_builder.h"
#include "ops/flow/host_function.h"

namespace tenon {
namespace {

using core::emit;

template <class Signature>
void require_callable(const std::function<Signature>& function) {
  require(function != nullptr, "the function is empty");
}

}  // namespace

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
