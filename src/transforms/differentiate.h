// The internal interface of automatic differentiation. The public one is tenon/gradient.h.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ops/emit/graph_builder.h"
#include "tenon/value.h"
#include "transforms/gradient_paths.h"

namespace tenon::core {

void check_floating(const std::vector<Value>& values);

/// Throws unless each value has a partner of its dtype and shape. `kind` says what a partner is.
void check_pairs(const std::vector<Value>& values, const std::vector<Value>& partners,
                 std::string_view kind);

/// The state of one request for gradients, shared by all the functions that it passes through.
struct Differentiation {
  /// Its library has the functions that are called, and gets those that are made.
  Graph& graph;
  GradientPaths paths{graph.functions};
  /// The functions that are being differentiated, from the outermost in.
  std::vector<std::string> entered = {};
  size_t copied_nodes = 0;
};

/// Reverse mode, for values of any dtype that can carry a gradient. That of a variable's handle is
/// a tensor, and that of a list a list. Gives an invalid value for each x on which no y depends.
std::vector<Value> pull_back(Differentiation& request, const std::vector<Value>& ys,
                             const std::vector<Value>& xs, const std::vector<Value>& cotangents);

}  // namespace tenon::core
