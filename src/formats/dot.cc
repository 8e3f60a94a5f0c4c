#include "formats/dot.h"

#include <cmath>
#include <numbers>
#include <numeric>

#include "base/printable.h"
#include "base/text.h"

namespace tenon::core {
namespace {

constexpr size_t kLongestLine = 200;

/// A line of a quoted label, in which nothing acts as markup.
std::string label_line(std::string_view text) {
  std::string line;
  for (const char c : printable(text.substr(0, kLongestLine))) {
    if (c == '"' || c == '\\') line += '\\';
    line += c;
    if (c == '&') line += "amp;";  // Graphviz reads HTML's entities even in plain labels.
  }
  return text.size() > kLongestLine ? line + "..." : line;
}

/// A scalar's value if that is known, else the dtype and shape.
std::string summary(const Fact& fact) {
  if (fact.value.is_valid() && fact.value.rank() == 0 && !kObjects.contains(fact.dtype)) {
    return fmt::format("{} {}", fact.dtype, to_string(fact.value));
  }
  return describe(fact.dtype, fact.shape);
}

std::string node_style(const ValueStatus& status) {
  std::string style = fmt::format(", style=\"filled,rounded{}{}\"", status.is_kept ? ",bold" : "",
                                  status.is_valid ? "" : ",dashed");
  if (!status.block) return style;
  // Steps of the golden ratio keep any number of hues well apart.
  const double hue = std::fmod(*status.block * std::numbers::phi, 1.0);
  return style + fmt::format(", fillcolor=\"{:.3f} 0.3 1\"", hue);
}

/// `evaluator` may be null.
std::string draw(GraphBuilder& builder, std::span<const NodeId> nodes, Evaluator* evaluator) {
  const Graph& graph = builder.graph();
  std::vector<int> readers(graph.size(), 0);
  std::string edges;
  for (const NodeId id : nodes) {
    for (const Output input : graph[id].inputs) {
      ++readers[input.node];
      edges += fmt::format("  n{} -> n{}{};\n", input.node, id,
                           input.index == 0 ? "" : fmt::format(" [label=\":{}\"]", input.index));
    }
    for (const NodeId control : graph[id].controls) {
      edges += fmt::format("  n{} -> n{} [style=dotted];\n", control, id);
    }
  }

  std::string text =
      "digraph {\n"
      "  node [shape=box, style=\"filled,rounded\", fillcolor=white, fontname=Helvetica];\n";
  for (const NodeId id : nodes) {
    std::vector<std::string> lines{
        fmt::format("#{} {}", id, graph[id].name),
        fmt::format("{}, {} reader{}", graph[id].op, readers[id], readers[id] == 1 ? "" : "s")};
    const Output first{id, 0};
    const bool is_evaluated =
        evaluator != nullptr && evaluator->fact(first).dtype != DType::kInvalid;
    const Fact& fact = is_evaluated ? evaluator->fact(first) : builder.fact(first);
    const bool has_tensor = fact.dtype != DType::kInvalid;
    if (has_tensor) lines.push_back(summary(fact));
    std::string style;
    if (evaluator != nullptr) {
      const ValueStatus status = evaluator->status({id, has_tensor ? 0 : kEffect});
      lines.push_back(describe(status));
      style = node_style(status);
    }
    for (std::string& line : lines) line = label_line(line);
    text += fmt::format("  n{} [label=\"{}\"{}];\n", id, join(lines, "\\n"), style);
  }
  return text + edges + "}\n";
}

}  // namespace

std::string to_dot(GraphBuilder& builder) {
  std::vector<NodeId> nodes(builder.graph().size());
  std::iota(nodes.begin(), nodes.end(), 0);
  return draw(builder, nodes, nullptr);
}

std::string to_dot(GraphBuilder& builder, Evaluator& evaluator) {
  return draw(builder, evaluator.used_nodes(), &evaluator);
}

std::string describe(const ValueStatus& status) {
  const char* keeping = status.is_kept ? "kept" : "recycled";
  return fmt::format("{}, {}{}, {} run{}", status.is_valid ? "valid" : "invalid",
                     status.is_frozen ? "frozen" : keeping,
                     status.block ? fmt::format(", block {}", *status.block) : "", status.runs,
                     status.runs == 1 ? "" : "s");
}

}  // namespace tenon::core
