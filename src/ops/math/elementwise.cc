#include "ops/math/elementwise.h"

#include <functional>

namespace tenon::core {

void infer_equal_shapes(Infer& op) {
  require(op.input_count() > 0, "it needs at least one input");
  Shape shape = op.shape(0);
  for (int i = 1; i < op.input_count(); ++i)
    shape = merge(shape, op.shape(i), "the inputs' shapes");
  op.set_output(0, std::move(shape));
}

std::vector<kernels::Broadcast> broadcast_inputs(const Run& op) {
  return broadcast_inputs(op, 0, op.shape(0));
}

std::vector<kernels::Broadcast> broadcast_inputs(const Run& op, int input, const Shape& seen_as) {
  std::vector<kernels::Broadcast> views;
  views.reserve(op.input_count());
  for (int i = 0; i < op.input_count(); ++i) {
    views.emplace_back(i == input ? seen_as : op.shape(i), op.output_shape(0),
                       element_size(op.dtype(i)));
  }
  return views;
}

ElementwisePlan plan_elementwise(const Run& op, KernelChoice choose,
                                 std::vector<kernels::Broadcast> inputs) {
  ElementKernel kernel = choose(op.dtype(op.input_count() - 1));
  for (const AttrSchema& attr : op.node().def->signature().attrs) {
    if (attr.kind == AttrValue::Kind::kFloat) kernel.parameter = op.attr<float>(attr.name);
  }
  return {kernel, std::move(inputs), op.output_shape(0).element_count(),
          element_size(op.output_dtype(0))};
}

void run_elementwise(Run& op, const ElementwisePlan& plan) {
  std::array<const void*, ElementwisePlan::kMaxInputs> inputs{};
  for (int i = 0; i < op.input_count(); ++i) inputs[i] = raw_data(op.input(i));
  plan.run(inputs.data(), raw_data(op.output(0)), op.threads());
}

void run_elementwise(Run& op, KernelChoice choose) {
  run_elementwise(op,
                  op.prepared([&] { return plan_elementwise(op, choose, broadcast_inputs(op)); }));
}

ElementKernel add_kernel(DType dtype) {
  return choose_kernel<kNumeric, Binary::kAdd, std::plus<>, 0, 1>(dtype);
}

}  // namespace tenon::core
