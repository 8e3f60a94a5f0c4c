#include "ops/flow/control.h"

#include <string_view>

#include "tensor/tensors.h"

namespace tenon::core {

Flow flow_of(const Node& node) {
  std::string_view op = node.op;
  if (op.starts_with("Ref")) op.remove_prefix(3);
  if (op == "Switch") return Flow::kSwitch;
  if (op == "Merge") return Flow::kMerge;
  if (op == "Enter") return Flow::kEnter;
  if (op == "Exit") return Flow::kExit;
  if (op == "NextIteration") return Flow::kNextIteration;
  if (op == "LoopCond") return Flow::kLoopCond;
  if (op == "ControlTrigger") return Flow::kControlTrigger;
  return Flow::kNone;
}

bool is_constant_enter(const Node& node) {
  const AttrValue* flag = flow_of(node) == Flow::kEnter ? node.find_attr("is_constant") : nullptr;
  return flag != nullptr && flag->holds<bool>() && flag->get<bool>();
}

bool is_back_edge(const Node& producer, const Node& consumer) {
  return flow_of(consumer) == Flow::kMerge && flow_of(producer) == Flow::kNextIteration;
}

bool is_true(const Tensor& condition) {
  if (condition.rank() != 0) return condition.size() > 0;
  if (condition.dtype() == DType::kString) return !condition.item<std::string>().empty();
  return cast(condition, DType::kBool).item<bool>();
}

}  // namespace tenon::core
