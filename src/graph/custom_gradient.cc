#include "graph/custom_gradient.h"

namespace tenon::core {
namespace {

// The cotangent of output `i` is listed as `i`, and input `i` as `-1 - i`.
constexpr const char* kGradientArguments = "_gradient_arguments";
constexpr const char* kGradientInputs = "_gradient_inputs";

const std::string* nonempty_text(const Node& node, std::string_view name) {
  const AttrValue* value = node.attrs.find(name);
  if (value == nullptr || !value->holds<std::string>()) return nullptr;
  return value->get<std::string>().empty() ? nullptr : &value->get<std::string>();
}

}  // namespace

const std::string* gradient_override(const Node& node) {
  const std::string* name = nonempty_text(node, kGradientOpType);
  // tf.function gives its calls names such as "PartitionedCall-12", for their ordinary gradient.
  return name == nullptr || *name == node.op || name->starts_with("PartitionedCall") ? nullptr
                                                                                     : name;
}

const std::string* gradient_function(const Node& node) {
  return nonempty_text(node, kGradientFunction);
}

std::optional<CustomGradient> custom_gradient_of(const Node& node) {
  const std::string* function = gradient_function(node);
  if (function == nullptr) return std::nullopt;
  CustomGradient gradient{.function = *function,
                          .inputs = node.attr<std::vector<int64_t>>(kGradientInputs)};
  for (const int64_t code : node.attr<std::vector<int64_t>>(kGradientArguments)) {
    gradient.arguments.push_back({code < 0, code < 0 ? -1 - code : code});
  }
  return gradient;
}

void set_custom_gradient(Node& node, const CustomGradient& gradient) {
  std::vector<int64_t> codes;
  codes.reserve(gradient.arguments.size());
  for (const auto [is_input, index] : gradient.arguments) {
    codes.push_back(is_input ? -1 - index : index);
  }
  // With this mark TensorFlow refuses to differentiate the node, where it would use the op's rule.
  if (gradient_override(node) == nullptr) {
    node.attrs.set(kGradientOpType, "CustomGradient-" + gradient.function);
  }
  node.attrs.set(kGradientFunction, gradient.function);
  node.attrs.set(kGradientArguments, std::move(codes));
  node.attrs.set(kGradientInputs, gradient.inputs);
}

CustomGradient library_gradient(const Function& function, int64_t first_input) {
  CustomGradient gradient{function.traits().gradient};
  for (int64_t i = 0; i < std::ssize(function.signature().inputs); ++i) {
    gradient.arguments.push_back({.is_input = true, .index = first_input + i});
    gradient.inputs.push_back(first_input + i);
  }
  for (int64_t i = 0; i < std::ssize(function.signature().outputs); ++i) {
    gradient.arguments.push_back({.is_input = false, .index = i});
  }
  return gradient;
}

}  // namespace tenon::core
