// What the derivatives of calls, conditionals and loops share.
//
// A function keeps its inner values to itself, and must not run twice, since it may draw random
// numbers or change state. So its node is extended: it gets a forward function, which also gives
// the values that the backward function needs. Outputs are only ever added.
#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "transforms/open_function.h"

namespace tenon::core {

/// A call, a conditional or a loop that is being differentiated.
struct Site {
  Differentiation& request;
  GraphBuilder& builder;
  NodeId id;
  /// The node as it was, with its types resolved.
  Node node;
  Paths paths;
  /// For each input, whether it depends on an x.
  std::vector<bool> varies;
  /// For each output. An invalid one stands for zeros.
  std::vector<Value> cotangents;

  Value input(int32_t index) const { return builder.value(node.inputs[index]); }
  Value output(int32_t index) const { return builder.value({id, index}); }
  bool output_varies(int32_t index) const;
};

// Each extends the node and adds its backward twin. It gives a gradient for each input, which is
// invalid where it is zero.

std::vector<Value> pull_back_branches(const Site& site);
std::vector<Value> pull_back_loop(const Site& site);

/// The outputs whose cotangents matter, and the inputs that those reach.
struct Route {
  Positions outputs;
  std::set<int32_t> inputs;
};
Route find_route(const Site& site);

/// An input or an output of the forward node, which the backward node reads.
struct SavedValue {
  bool is_output;
  int32_t index;

  Value at(const Site& site) const { return is_output ? site.output(index) : site.input(index); }
  friend auto operator<=>(const SavedValue&, const SavedValue&) = default;
};

/// Stands for a value of a branch that is not taken, or of a loop's body that never runs.
Value absent_value(GraphBuilder& builder, const Value& like);
Value empty_list(GraphBuilder& builder, DType dtype);

/// The functions that `callee` becomes, which name each other in their attributes.
struct Twins {
  FunctionAttr forward;
  FunctionAttr backward;
};
Twins add_twins(Graph& graph, const FunctionAttr& callee, const Draft& forward,
                const Draft& backward);

/// Gives the node other functions, more outputs and, if it is a loop, as many more inputs.
void extend_forward(const Site& site, const std::vector<FunctionAttr>& callees,
                    std::span<const Fact> outputs, const std::vector<Value>& inputs = {});

/// Adds a node of the same kind as the site's.
std::vector<Value> add_backward(const Site& site, const std::vector<FunctionAttr>& callees,
                                const std::vector<Value>& inputs, Attrs attrs);

}  // namespace tenon::core
