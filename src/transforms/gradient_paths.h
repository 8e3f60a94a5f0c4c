// Which inputs of a call, a conditional or a loop can change which of its outputs.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "graph/function.h"

namespace tenon::core {

/// An unknown dtype counts too, so that an unknown op is refused and not given a zero gradient.
bool may_carry_gradient(DType dtype);

/// Positions among inputs or outputs.
using Positions = std::vector<int32_t>;

/// For each output, the inputs that a gradient could pass to. Empty if that is not known.
using Paths = std::vector<Positions>;

/// The inputs that a gradient of `output` can reach: all of them, if `paths` does not tell.
Positions inputs_behind(const Node& node, const Paths& paths, int32_t output);

/// Analyses each function once. In one that is damaged or recurses, every input is taken to reach
/// every output.
class GradientPaths {
 public:
  explicit GradientPaths(const FunctionLibrary& library) : library_(library) {}

  /// For a loop, these hold after any number of iterations, and so for its body's arguments too.
  Paths through(const Node& node);
  /// Whether the node may change a variable or a table that it is handed.
  bool writes_resources(const Node& node);

 private:
  struct Summary {
    Paths paths = {};
    bool writes_resources = true;
  };

  void summarize_callees(const Node& node);
  Summary summarize(const Body& body) const;
  std::vector<const Summary*> summaries_for(const Node& node) const;
  Paths known_paths(const Node& node) const;
  bool is_known_to_write(const Node& node) const;

  const FunctionLibrary& library_;
  std::unordered_map<std::string, Summary> summaries_;
};

}  // namespace tenon::core
