#include "ops/state/variable.h"

#include <utility>

namespace tenon::core {

bool Variable::is_initialized() const {
  const std::lock_guard lock(mutex_);
  return value_.is_valid();
}

Shape Variable::shape() const {
  const std::lock_guard lock(mutex_);
  return value_.is_valid() ? value_.shape() : declared_shape_;
}

Tensor Variable::read() const {
  const std::lock_guard lock(mutex_);
  check_holds(value_.dtype());
  return value_;
}

Tensor Variable::read(DType dtype) const {
  const std::lock_guard lock(mutex_);
  check_holds(dtype);
  return value_;
}

void Variable::assign(Tensor value) {
  const std::lock_guard lock(mutex_);
  std::swap(value_, value);
  ++version_;
}

void Variable::update(DType dtype, FunctionRef<void(Tensor&)> change) {
  const std::lock_guard lock(mutex_);
  check_holds(dtype);
  if (!is_unique(value_)) value_ = value_.clone();
  ++version_;
  change(value_);
}

void Variable::set_advice(std::string advice) {
  const std::lock_guard lock(mutex_);
  advice_ = std::move(advice);
}

void Variable::check_holds(DType dtype) const {
  if (!value_.is_valid()) {
    fail(Code::kFailedPrecondition, "the variable '{}' has no value; {}", name_, advice_);
  }
  require(value_.dtype() == dtype, "the variable '{}' holds {}, not {}", name_, value_.dtype(),
          dtype);
}

bool is_variable(const Node& node) {
  return node.op == "VarHandleOp" || node.op == "VariableV2" || node.op == "Variable";
}

Shape declared_variable_shape(const Node& node) {
  const auto& shape = node.attr<Shape>("shape");
  // The oldest op wrote an unknown shape as a scalar's.
  return node.op == "Variable" && shape.rank() == 0 ? Shape::unknown() : shape;
}

std::string variable_key(const Node& node) {
  if (node.op == "_Weight") return node.attr<std::string>("key");
  if (node.op != "VarHandleOp") return resource_key(node, "ref variable");
  // As in TensorFlow, handles without a shared name all name one variable.
  return fmt::format("variable:{}:{}", node.attr<std::string>("container"),
                     node.attr<std::string>("shared_name"));
}

std::shared_ptr<Variable> variable_for(const Node& node, Resources& resources) {
  return std::static_pointer_cast<Variable>(resources.find_or_create(variable_key(node), [&] {
    const auto& shared_name = node.attr<std::string>("shared_name");
    return std::make_shared<Variable>(shared_name.empty() ? node.name : shared_name,
                                      declared_variable_shape(node));
  }));
}

}  // namespace tenon::core
