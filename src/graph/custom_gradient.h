// Nodes whose derivative is not their op's, as `tf.custom_gradient` and `gradient_override_map`
// make them.
//
// TensorFlow marks such a node with the name of a gradient, and a SavedModel keeps the function for
// that name elsewhere. Loading moves all that is needed into the node's own attributes, so that it
// follows the node through inlining, pruning, merging and saving.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/function.h"

namespace tenon::core {

/// TensorFlow's attribute for the name of a node's gradient.
inline constexpr const char* kGradientOpType = "_gradient_op_type";
/// The attribute that holds `CustomGradient::function`, as a string.
inline constexpr const char* kGradientFunction = "_gradient_function";

/// Marks a node whose gradient only tells TensorFlow what the call around it tells Tenon.
inline constexpr const char* kForTensorFlowOnly = "_for_tensorflow_only";
inline bool is_for_tensorflow_only(const Node& node) {
  return node.attrs.find(kForTensorFlowOnly) != nullptr;
}

/// A function that gives the gradients of a node's inputs.
struct CustomGradient {
  struct Argument {
    /// Whether it is an input of the node, and not the cotangent of an output.
    bool is_input;
    int64_t index;
  };

  std::string function;
  std::vector<Argument> arguments = {};
  /// For each result of the function, the input whose gradient it is.
  std::vector<int64_t> inputs = {};
};

/// The name of the gradient that replaces that of the node's op, or null.
const std::string* gradient_override(const Node& node);

/// The name in `kGradientFunction`, or null.
const std::string* gradient_function(const Node& node);

/// Nothing if the node's attributes name no function. The indices come from a file, unchecked.
std::optional<CustomGradient> custom_gradient_of(const Node& node);
void set_custom_gradient(Node& node, const CustomGradient& gradient);

/// How the gradient that a library gives to a function is called: with the function's arguments,
/// which are the node's inputs from `first_input` on, and then with the cotangents of its results.
CustomGradient library_gradient(const Function& function, int64_t first_input = 0);

}  // namespace tenon::core
