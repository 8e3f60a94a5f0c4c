// A graph reduced to the boxes and arrows that are worth drawing.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "runtime/placement.h"

namespace tenon::core {

struct DrawnTensor {
  std::string name;
  Output tensor;
  /// Only an input's is used.
  Shape shape = Shape::unknown();
};

struct DrawOptions {
  /// What lies between these is drawn. Other placeholders that the outputs need are inputs too.
  std::vector<DrawnTensor> inputs = {};
  std::vector<DrawnTensor> outputs = {};
  /// Nodes whose names agree in this many scopes share a box. Scopes that all nodes are in do not
  /// count. Zero chooses a grouping that fits a page.
  int depth = 0;
  /// Those of a run. If given, each box has the colour of the memory block that its result was in.
  std::span<const Placement> placements = {};
};

struct Diagram {
  struct Box {
    enum class Role : uint8_t { kInput, kWork, kOutput };

    Role role = Role::kWork;
    /// Its scopes, and then its own name.
    std::vector<std::string> path = {};
    /// Of an input or an output.
    DType dtype = DType::kInvalid;
    std::map<std::string, int> op_counts = {};
    int64_t parameters = 0;
    /// How many equal boxes in a row it stands for. The counts are those of one.
    int repeats = 1;
    std::optional<int> block = {};
  };
  struct Arrow {
    int from;
    int to;
    Shape shape;
  };

  /// In the order in which they start to run.
  std::vector<Box> boxes;
  std::vector<Arrow> arrows;
};

/// Calls are opened. Weights and arithmetic on shapes get no box, and a weight's size is counted
/// with its first reader.
Diagram diagram_of(const Graph& graph, const DrawOptions& options);

}  // namespace tenon::core
