#pragma once

#include <vector>

#include "tenon/graph.h"
#include "tenon/value.h"

namespace tenon {

struct SimplifyOptions {
  /// Values to be fed. One that was computed becomes an input, and what led to it is dropped.
  std::vector<Value> inputs = {};
};

/// A new graph that computes `outputs` with less work: it has only the nodes that they need, with
/// calls inlined, constants folded, repeated work shared and idle arithmetic removed. NaN, infinity
/// and broadcasting are kept, and any batch size may still be fed.
///
/// Inputs, variables and `outputs` keep their names, by which `Graph::value` finds them; other
/// nodes may not. An input such as "split:1" is named "split_1". `graph` is not changed.
Graph simplify(const Graph& graph, const std::vector<Value>& outputs,
               const SimplifyOptions& options = {});

}  // namespace tenon
