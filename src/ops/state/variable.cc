#include "ops/state/variable.h"

#include <utility>

#include "weights/weight.h"

namespace tenon::core {

bool Variable::is_initialized() const { return dtype() != DType::kInvalid; }

Shape Variable::shape() const {
  const std::lock_guard lock(mutex_);
  if (weight_) return weight_->shape();
  return value_.is_valid() ? value_.shape() : declared_shape_;
}

DType Variable::dtype() const {
  const std::lock_guard lock(mutex_);
  return held_dtype();
}

void Variable::expect(DType dtype) const {
  const std::lock_guard lock(mutex_);
  check_holds(dtype);
}

Tensor Variable::read(DType dtype) const {
  const std::lock_guard lock(mutex_);
  check_holds(dtype);
  return weight_ ? weight_->keep_raw() : value_;
}

Tensor Variable::snapshot() const {
  const std::lock_guard lock(mutex_);
  check_holds(held_dtype());
  return weight_ ? weight_->value() : value_;
}

std::shared_ptr<Weight> Variable::weight(DType dtype) {
  const std::lock_guard lock(mutex_);
  check_holds(dtype);
  if (!weight_) {
    weight_ = std::make_shared<Weight>(value_);
    value_ = {};
    // A variable that is being trained would only be unpacked again by the next step.
    if (was_updated_) weight_->keep_raw();
  }
  return weight_;
}

std::shared_ptr<Weight> Variable::weight_if_any(DType dtype) const {
  const std::lock_guard lock(mutex_);
  check_holds(dtype);
  return weight_;
}

void Variable::assign(Tensor value) {
  std::shared_ptr<Weight> old;  // Freed once the lock is released.
  const std::lock_guard lock(mutex_);
  std::swap(value_, value);
  std::swap(weight_, old);
  ++version_;
}

void Variable::assign_weight(std::shared_ptr<Weight> weight) {
  const std::lock_guard lock(mutex_);
  value_ = {};
  std::swap(weight_, weight);
  ++version_;
}

void Variable::update(DType dtype, FunctionRef<void(Tensor&)> change) {
  const std::lock_guard lock(mutex_);
  check_holds(dtype);
  if (weight_) value_ = weight_->value();
  weight_ = nullptr;
  was_updated_ = true;
  ++version_;
  if (!is_unique(value_)) value_ = value_.clone();
  change(value_);
}

void Variable::set_advice(std::string advice) {
  const std::lock_guard lock(mutex_);
  advice_ = std::move(advice);
}

DType Variable::held_dtype() const { return weight_ ? weight_->dtype() : value_.dtype(); }

void Variable::check_holds(DType dtype) const {
  const DType held = held_dtype();
  if (held == DType::kInvalid) {
    fail(Code::kFailedPrecondition, "the variable '{}' has no value; {}", name_, advice_);
  }
  require(held == dtype, "the variable '{}' holds {}, not {}", name_, held, dtype);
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
