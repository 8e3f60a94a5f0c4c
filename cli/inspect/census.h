// What a graph and its functions are made of.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace tenon::cli {

/// Counts stop at the largest int64, since a file may claim any size.
struct Parameters {
  int64_t tensors = 0;
  int64_t elements = 0;
  int64_t bytes = 0;
};

/// An op that Tenon has, with a dtype that it does not take.
struct DTypeUse {
  std::string op;
  DType dtype;

  friend auto operator<=>(const DTypeUse&, const DTypeUse&) = default;
};

struct Census {
  int64_t function_nodes = 0;
  /// A function that is called by its name counts as an op.
  std::map<std::string, int64_t> op_counts;
  /// The ops inside the StableHLO modules that XlaCallModule nodes hold.
  std::map<std::string, int64_t> module_op_counts;
  std::set<std::string> unsupported_ops;
  std::set<DTypeUse> unsupported_dtypes;
  Parameters variables;
  /// Floating-point and quantized constants other than scalars. The rest are sizes and settings.
  Parameters constants;
  std::vector<std::string> faults;
};

inline bool is_variable_op(std::string_view op) {
  return op == "VarHandleOp" || op == "VariableV2" || op == "Variable";
}

Census take_census(const core::Graph& graph);

struct Needs {
  std::set<std::string> ops;
  std::set<DTypeUse> unsupported_dtypes;
};

/// Of the nodes that are `needed`, and of the functions that those may call.
Needs needs_of(const core::Graph& graph, const std::vector<bool>& needed);

}  // namespace tenon::cli
