#include "drawing/dot.h"

#include <algorithm>
#include <array>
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

/// Steps of the golden ratio keep any number of hues well apart.
double hue_of_block(int64_t block) {
  return std::fmod(static_cast<double>(block) * std::numbers::phi, 1.0);
}

std::string node_style(const ValueStatus& status) {
  std::string style = fmt::format(", style=\"filled,rounded{}{}\"", status.is_kept ? ",bold" : "",
                                  status.is_valid ? "" : ",dashed");
  if (!status.block) return style;
  return style + fmt::format(", fillcolor=\"{:.3f} 0.3 1\"", hue_of_block(*status.block));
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

using Box = Diagram::Box;

/// Text for a label in Graphviz's HTML.
std::string html(std::string_view text) {
  std::string escaped;
  for (const char c : printable(text.substr(0, kLongestLine), "\\")) {
    escaped += std::string_view("&<>\"[]").find(c) == std::string_view::npos
                   ? std::string(1, c)
                   : fmt::format("&#{};", static_cast<int>(c));
  }
  return escaped.empty() ? " " : escaped;  // Graphviz refuses an empty element.
}

/// Ops that have one of these words in their names, and their hue.
struct OpKind {
  std::array<std::string_view, 7> words;
  double hue;
};
/// The kinds that say most about a box come first.
constexpr auto kOpKinds = std::to_array<OpKind>({
    {{"Conv"}, 0.58},
    {{"MatMul", "Einsum", "LSTM", "GRU"}, 0.72},
    {{"Gather", "Lookup"}, 0.9},
    {{"Pool", "Mean", "Resize"}, 0.45},
    {{"Norm", "LRN"}, 0.14},
    {{"Relu", "Sigmoid", "Tanh", "Softmax", "Elu", "Selu", "Softplus"}, 0.07},
});

/// A position in `kOpKinds`, or its size for any other op.
size_t kind_of(std::string_view op) {
  const auto has_op = [&](const OpKind& kind) {
    return std::ranges::any_of(kind.words, [&](std::string_view word) {
      return !word.empty() && op.find(word) != std::string_view::npos;
    });
  };
  return std::ranges::find_if(kOpKinds, has_op) - kOpKinds.begin();
}

using OpCount = std::pair<std::string, int>;

std::vector<OpCount> ranked_ops(const Box& box) {
  std::vector<OpCount> ops(box.op_counts.begin(), box.op_counts.end());
  std::ranges::stable_sort(
      ops, {}, [](const OpCount& op) { return std::pair(kind_of(op.first), -op.second); });
  return ops;
}

/// "3 Conv2D, Relu, 9 more".
std::string ops_text(std::span<const OpCount> ops) {
  constexpr size_t kMostNamed = 3;
  std::vector<std::string> parts;
  int others = 0;
  for (const auto& [op, count] : ops) {
    const bool is_minor =
        ops.size() > kMostNamed && !parts.empty() && kind_of(op) == kOpKinds.size();
    if (parts.size() == kMostNamed || is_minor) {
      others += count;
    } else {
      parts.push_back(count == 1 ? op : fmt::format("{} {}", count, op));
    }
  }
  if (others > 0) parts.push_back(fmt::format("{} more", others));
  return join(parts, ", ");
}

std::string weights_text(int64_t count) {
  const auto size = static_cast<double>(count);
  if (count < 1000) return fmt::format("{} weight{}", count, count == 1 ? "" : "s");
  return count < 1'000'000 ? fmt::format("{:.1f}k weights", size / 1e3)
                           : fmt::format("{:.1f}M weights", size / 1e6);
}

std::string box_attributes(const Box& box, const std::string& title, bool colors_memory) {
  if (box.role != Box::Role::kWork) {
    return fmt::format(
        R"(label=<<b>{}</b>  {}>, fillcolor="#334155", color="#334155", fontcolor=white, height=0.3)",
        html(title), box.dtype == DType::kInvalid ? "" : to_string(box.dtype));
  }
  const std::vector<OpCount> ops = ranked_ops(box);
  std::vector<std::string> facts;
  if (std::string text = ops_text(ops); text != title) facts.push_back(std::move(text));
  if (box.parameters > 0) facts.push_back(weights_text(box.parameters));
  if (box.block) facts.push_back(fmt::format("block {}", *box.block));
  std::string rows = "<tr><td><b>" + html(title) + "</b></td></tr>";
  if (!facts.empty()) {
    rows += fmt::format(R"(<tr><td><font point-size="9" color="#475569">{}{}</font></td></tr>)",
                        box.repeats > 1 ? fmt::format("{} times: ", box.repeats) : "",
                        html(join(facts, " · ")));
  }
  std::string text =
      fmt::format(R"(label=<<table border="0" cellspacing="0" cellpadding="1">{}</table>>{})", rows,
                  box.repeats > 1 ? ", peripheries=2" : "");

  const size_t kind = kind_of(ops[0].first);
  if (colors_memory ? !box.block : kind == kOpKinds.size()) return text;
  return text + fmt::format(R"(, fillcolor="{0:.3f} 0.16 1", color="{0:.3f} 0.55 0.78")",
                            box.block ? hue_of_block(*box.block) : kOpKinds[kind].hue);
}

/// "?×56×56×64", and nothing for a scalar or an unknown rank.
std::string shape_text(const Shape& shape) {
  std::vector<std::string> sizes;
  for (const int64_t size : shape) sizes.push_back(size == kUnknown ? "?" : std::to_string(size));
  return join(sizes, "×");
}

}  // namespace

std::string to_dot(const Graph& graph, const DrawOptions& options) {
  const Diagram diagram = diagram_of(graph, options);
  std::string text = R"(digraph {
  graph [fontname=Helvetica, fontsize=10, fontcolor="#64748b", ranksep=0.16, nodesep=0.3, pad=0.15,
         labeljust=l, style="rounded,filled", color="#e2e8f0", fillcolor="#f8fafc"];
  node [shape=box, style="rounded,filled", fillcolor="#f1f5f9", color="#94a3b8", fontcolor="#0f172a",
        fontname=Helvetica, fontsize=11, height=0.3, margin="0.14,0.03"];
  edge [color="#94a3b8", arrowsize=0.6, fontname=Helvetica, fontsize=9, fontcolor="#475569"];
)";
  // Boxes that share their first scope are framed together.
  std::map<std::string, std::vector<size_t>> frames;
  for (size_t i = 0; i < diagram.boxes.size(); ++i) {
    const std::vector<std::string>& path = diagram.boxes[i].path;
    frames[path.size() > 1 ? path[0] : ""].push_back(i);
  }
  for (const auto& [scope, members] : frames) {
    const bool is_framed = !scope.empty() && members.size() > 1;
    if (is_framed) {
      text += fmt::format("  subgraph cluster{} {{ label=<{}>;\n", members[0], html(scope));
    }
    for (const size_t i : members) {
      const Box& box = diagram.boxes[i];
      const std::string title = join(std::span(box.path).subspan(is_framed ? 1 : 0), "/");
      text +=
          fmt::format("  n{} [{}];\n", i, box_attributes(box, title, !options.placements.empty()));
    }
    if (is_framed) text += "  }\n";
  }
  for (const Diagram::Arrow& arrow : diagram.arrows) {
    text += fmt::format("  n{} -> n{} [label=\"  {}\"];\n", arrow.from, arrow.to,
                        shape_text(arrow.shape));
  }
  return text + "}\n";
}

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
