// The op that calls back into the program. It is internal, so no file can hold it.
#include "base/fork.h"
#include "ops/family.h"
#include "ops/flow/host_function.h"

namespace tenon::core {
namespace {

Tensor call(const HostFunction& function, const std::vector<Tensor>& inputs) {
  const ForksAllowed in_callback;
  try {
    return function.call(inputs);
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    fail(Code::kUnknownCause, "the callback threw: {}", error.what());
  } catch (...) {
    fail(Code::kUnknownCause, "the callback threw something that is not a std::exception");
  }
}

void run_host_callback(Run& op) {
  // The callback may keep or change any tensor that it sees, so it shares none with the run.
  std::vector<Tensor> inputs;
  for (int i = 0; i < op.input_count(); ++i) inputs.push_back(op.input(i).clone());
  const Tensor result = call(object_of<HostFunction>(op.attr<Tensor>("function")), inputs);
  check_host_result(result, op.output_dtype(0), op.attr<Shape>("shape"));
  op.set_output(0, result.clone());
}

}  // namespace

void check_host_result(const Tensor& result, DType dtype, const Shape& shape) {
  if (result.dtype() == dtype && compatible(result.shape(), shape)) return;
  fail("the callback must return {}, but returned {}", describe(dtype, shape),
       result.is_valid() ? describe(result) : "no tensor");
}

void register_host_ops(OpRegistry& registry) {
  registry.add({
      .schema = "_HostCallback(inputs: T) -> (output: dtype) "
                "where T: list(type), dtype: type, shape: shape, function: tensor",
      .infer = [](Infer& op) { op.set_output(0, op.attr<Shape>("shape")); },
      .run = run_host_callback,
      .effect = Effect::kRead,
  });
}

}  // namespace tenon::core
