#include "drawing/diagram.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_map>

#include "base/function_ref.h"
#include "base/text.h"
#include "transforms/body_builder.h"
#include "transforms/hoist.h"
#include "transforms/prune.h"
#include "transforms/refs.h"
#include "transforms/stablehlo/translate.h"

namespace tenon::core {
namespace {

using Box = Diagram::Box;
using Arrow = Diagram::Arrow;
using BoxRole = Box::Role;
using Path = std::vector<std::string>;

constexpr size_t kBoxesOnPage = 28;
/// Fewer say too little about a graph that has many more.
constexpr size_t kFewestBoxes = 10;
/// How many levels of scopes are tried for a grouping that fits.
constexpr size_t kMostLevels = 64;

/// Without the scopes that stand for calls, which TensorFlow names after their op.
Path path_of(std::string_view name) {
  Path path;
  for (size_t slash = name.find('/'); slash != std::string_view::npos; slash = name.find('/')) {
    const std::string_view scope = name.substr(0, slash);
    if (!scope.starts_with("StatefulPartitionedCall") && !scope.starts_with("PartitionedCall")) {
      path.emplace_back(scope);
    }
    name.remove_prefix(slash + 1);
  }
  path.emplace_back(name);
  return path;
}

/// Makes the diagram that has a box for each op.
class Sketch {
 public:
  Sketch(const Graph& graph, const DrawOptions& options) : options_(options) {
    std::vector<CutFeed> feeds;
    for (const DrawnTensor& input : options.inputs) {
      feeds.push_back({input.tensor, graph.dtype_of(input.tensor), input.shape});
    }
    std::vector<Output> fetches;
    for (const DrawnTensor& output : options.outputs) fetches.push_back(output.tensor);
    body_ =
        hoist_weights(read_refs(inline_with_xla(cut(graph, feeds, fetches, {}), graph.functions)));
    for (Node node : body_.nodes) {
      for (Output& input : node.inputs) {
        if (input.node >= facts_.size()) input = {};
      }
      facts_.add(std::move(node));
    }
  }

  Diagram finish() && {
    choose_shown_nodes();
    number_blocks();
    std::vector<int> box_of(body_.nodes.size());
    is_counted_ = is_shown_;
    for (NodeId id = 0; id < facts_.size(); ++id) {
      if (!is_shown_[id]) continue;
      box_of[id] = passes_on(id) ? box_of[body_.nodes[id].inputs[0].node]
                                 : static_cast<int>(diagram_.boxes.size());
      if (!passes_on(id)) diagram_.boxes.push_back(box_for(id));
    }
    const auto add_arrow = [&](Output from, int to) {
      if (from.node == kNoNode || !is_shown_[from.node]) return;
      diagram_.arrows.push_back({box_of[from.node], to, facts_.fact(from).shape});
    };
    for (NodeId id = 0; id < facts_.size(); ++id) {
      if (!is_shown_[id] || passes_on(id)) continue;
      for (const Output input : body_.nodes[id].inputs) add_arrow(input, box_of[id]);
    }
    for (size_t i = 0; i < body_.results.size(); ++i) {
      add_arrow(body_.results[i], static_cast<int>(diagram_.boxes.size()));
      diagram_.boxes.push_back({.role = BoxRole::kOutput,
                                .path = {options_.outputs[i].name},
                                .dtype = facts_.fact(body_.results[i]).dtype});
    }
    return std::move(diagram_);
  }

 private:
  /// A file's own node of that op is opaque, and stands for no feed.
  static bool is_fed(const Node& node) { return node.op == "_Arg" && node.def != nullptr; }
  static bool is_input(const Node& node) { return is_fed(node) || is_placeholder(node); }
  static bool is_source(const Node& node) {
    return node.inputs.empty() || node.op == "_ReadWeight";
  }
  static bool reads_only_shapes(const Node& node) {
    return node.op == "Shape" || node.op == "ShapeN" || node.op == "Size" || node.op == "Rank";
  }

  /// Whether the node is an identity of what has a box already.
  bool passes_on(NodeId id) const {
    const Node& node = body_.nodes[id];
    const NodeId source = node.inputs.empty() ? kNoNode : node.inputs[0].node;
    return node.op == "Identity" && source != kNoNode && source < id && is_shown_[source];
  }

  /// Those that the inputs' values flow through, and all the work for an output that they miss.
  void choose_shown_nodes() {
    std::vector<std::vector<NodeId>> readers(body_.nodes.size());
    std::vector<NodeId> pending;
    for (NodeId id = 0; id < facts_.size(); ++id) {
      const Node& node = body_.nodes[id];
      if (is_input(node)) pending.push_back(id);
      for (const Output input : node.inputs) {
        if (input.node != kNoNode && !reads_only_shapes(node)) readers[input.node].push_back(id);
      }
    }
    is_shown_.resize(body_.nodes.size());
    const auto show_pending = [&](FunctionRef<void(NodeId)> add_neighbours) {
      while (!pending.empty()) {
        const NodeId id = pending.back();
        pending.pop_back();
        if (id == kNoNode || is_shown_[id]) continue;
        is_shown_[id] = true;
        add_neighbours(id);
      }
    };
    show_pending(
        [&](NodeId id) { pending.insert(pending.end(), readers[id].begin(), readers[id].end()); });
    for (const Output result : body_.results) pending.push_back(result.node);
    show_pending([&](NodeId id) {
      for (const Output input : body_.nodes[id].inputs) {
        if (input.node != kNoNode && !is_source(body_.nodes[input.node]))
          pending.push_back(input.node);
      }
    });
  }

  void number_blocks() {
    std::unordered_map<const void*, int> numbers;
    for (const Placement& placement : options_.placements) {
      if (placement.node.empty() || placement.block == nullptr || placement.output != 0) continue;
      const int next = static_cast<int>(numbers.size());
      blocks_[placement.node] = numbers.try_emplace(placement.block, next).first->second;
    }
  }

  /// The elements of the variables and float constants behind a node that no other has counted.
  int64_t take_parameters(NodeId reader) {
    double total = 0;
    std::vector<Output> pending = body_.nodes[reader].inputs;
    while (!pending.empty()) {
      const NodeId id = pending.back().node;
      pending.pop_back();
      if (id == kNoNode || is_counted_[id]) continue;
      is_counted_[id] = true;
      const Node& node = body_.nodes[id];
      if (!is_source(node)) pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
      const Fact& fact = facts_.fact({id, 0});
      const bool is_variable = fact.dtype == DType::kResource;
      const Shape& shape = is_variable ? fact.held_shape : fact.shape;
      const bool is_weight = is_variable || (kInexact | kQuantized).contains(fact.dtype);
      if (is_source(node) && is_weight && shape.is_known() && shape.rank() > 0) {
        total += std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies());
      }
    }
    return static_cast<int64_t>(std::min(total, 1e15));
  }

  Box box_for(NodeId id) {
    const Node& node = body_.nodes[id];
    if (is_input(node)) {
      return {
          .role = BoxRole::kInput,
          .path = {is_fed(node) ? options_.inputs.at(node.attr<int64_t>("index")).name : node.name},
          .dtype = facts_.fact({id, 0}).dtype};
    }
    Box box{
        .path = path_of(node.name), .op_counts = {{node.op, 1}}, .parameters = take_parameters(id)};
    if (const auto found = blocks_.find(node.name); found != blocks_.end()) {
      box.block = found->second;
    }
    return box;
  }

  const DrawOptions& options_;
  Body body_;
  BodyBuilder facts_;  // Has the body's nodes at the same positions.
  std::vector<bool> is_shown_;
  std::vector<bool> is_counted_;
  std::unordered_map<std::string_view, int> blocks_;
  Diagram diagram_;
};

void drop_common_scopes(Diagram& diagram) {
  std::optional<Path> common;
  for (const Box& box : diagram.boxes) {
    if (box.role != BoxRole::kWork) continue;
    if (!common) common = box.path;
    const auto end =
        std::mismatch(common->begin(), common->end(), box.path.begin(), box.path.end() - 1).first;
    common->erase(end, common->end());
  }
  for (Box& box : diagram.boxes) {
    if (box.role == BoxRole::kWork && common) {
      box.path.erase(box.path.begin(), box.path.begin() + std::ssize(*common));
    }
  }
}

/// Sets of boxes that are to become one. The first box of a set stands for it.
class Groups {
 public:
  explicit Groups(const Diagram& diagram) : diagram_(diagram), leaders_(diagram.boxes.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
  }

  /// Inputs and outputs stay by themselves.
  void join(int a, int b) {
    if (diagram_.boxes[a].role != BoxRole::kWork || diagram_.boxes[b].role != BoxRole::kWork)
      return;
    a = leader(a);
    b = leader(b);
    leaders_[std::max(a, b)] = std::min(a, b);
  }

  /// `combine(all, members)` completes the box of each set that has several, in which the members'
  /// counts are already added up.
  Diagram merged(FunctionRef<void(Box&, std::span<const Box* const>)> combine) {
    std::vector<int> place(leaders_.size());
    std::vector<std::vector<const Box*>> members;
    for (int i = 0; i < std::ssize(leaders_); ++i) {
      if (leader(i) == i) members.emplace_back();
      place[i] = leader(i) == i ? static_cast<int>(members.size()) - 1 : place[leader(i)];
      members[place[i]].push_back(&diagram_.boxes[i]);
    }
    Diagram result;
    for (const std::vector<const Box*>& set : members) {
      Box& all = result.boxes.emplace_back(*set[0]);
      for (const Box* box : std::span(set).subspan(1)) {
        for (const auto& [op, count] : box->op_counts) all.op_counts[op] += count;
        all.parameters += box->parameters;
        if (box->block) all.block = box->block;
      }
      if (set.size() > 1) combine(all, set);
    }
    std::set<std::pair<int, int>> drawn;
    for (const Arrow& arrow : diagram_.arrows) {
      const int from = place[arrow.from];
      const int to = place[arrow.to];
      if (from != to && drawn.emplace(from, to).second) {
        result.arrows.push_back({from, to, arrow.shape});
      }
    }
    return result;
  }

 private:
  int leader(int box) {
    while (leaders_[box] != box) box = leaders_[box] = leaders_[leaders_[box]];
    return box;
  }

  const Diagram& diagram_;
  std::vector<int> leaders_;
};

Diagram by_scopes(Diagram diagram, size_t depth) {
  Groups groups(diagram);
  std::map<Path, int> first_with;
  for (int i = 0; i < std::ssize(diagram.boxes); ++i) {
    Box& box = diagram.boxes[i];
    if (box.role != BoxRole::kWork) continue;
    box.path.resize(std::min(box.path.size(), depth));
    groups.join(i, first_with.try_emplace(box.path, i).first->second);
  }
  return groups.merged([](Box&, std::span<const Box* const>) {});
}

/// Keras puts all layers in one scope, but people name them "block3_conv" and "block3_pool". This
/// joins neighbours whose names start with the same `count` words.
Diagram by_words(const Diagram& diagram, int count) {
  const auto stem = [count](Path path) {
    size_t end = 0;
    for (int i = 0; i < count && end != std::string::npos; ++i) {
      end = path.back().find('_', end + 1);
    }
    path.back() = path.back().substr(0, end);
    return path;
  };
  Groups groups(diagram);
  for (const Arrow& arrow : diagram.arrows) {
    if (stem(diagram.boxes[arrow.from].path) == stem(diagram.boxes[arrow.to].path)) {
      groups.join(arrow.from, arrow.to);
    }
  }
  return groups.merged([&](Box& all, std::span<const Box* const>) { all.path = stem(all.path); });
}

void name_as_range(Box& all, std::span<const Box* const> members) {
  const Path& last = members.back()->path;
  const bool shares_scope =
      std::equal(last.begin(), last.end() - 1, all.path.begin(), all.path.end() - 1);
  all.path = shares_scope ? all.path : Path{join(all.path, "/")};
  all.path.back() += " … " + (shares_scope ? last.back() : join(last, "/"));
}

/// Joins what lies between a fork and the box where its branches meet, as in a residual block.
Diagram by_forks(const Diagram& diagram) {
  std::vector<int> opened(diagram.boxes.size() + 1);  // Arrows that start to pass by, less ends.
  for (const Arrow& arrow : diagram.arrows) {
    const auto [first, last] = std::minmax(arrow.from, arrow.to);
    if (diagram.boxes[first].role != BoxRole::kWork || diagram.boxes[last].role != BoxRole::kWork) {
      continue;
    }
    ++opened[first + 1];
    --opened[last];
  }
  Groups groups(diagram);
  for (int i = 0, passing = 0; i + 1 < std::ssize(diagram.boxes); ++i) {
    passing += opened[i];
    if (passing > 0) groups.join(i, i + 1);
  }
  return groups.merged(&name_as_range);
}

/// Joins a chain of boxes that do the same work on the same shapes.
Diagram by_repeats(const Diagram& diagram) {
  std::vector<std::vector<const Arrow*>> into(diagram.boxes.size());
  std::vector<std::vector<const Arrow*>> out_of(diagram.boxes.size());
  for (const Arrow& arrow : diagram.arrows) {
    into[arrow.to].push_back(&arrow);
    out_of[arrow.from].push_back(&arrow);
  }
  Groups groups(diagram);
  for (const Arrow& arrow : diagram.arrows) {
    const auto is_link = [&](int box) {
      return into[box].size() == 1 && out_of[box].size() == 1 &&
             into[box][0]->shape == out_of[box][0]->shape;
    };
    const Box& a = diagram.boxes[arrow.from];
    const Box& b = diagram.boxes[arrow.to];
    if (is_link(arrow.from) && is_link(arrow.to) && a.op_counts == b.op_counts &&
        a.parameters == b.parameters) {
      groups.join(arrow.from, arrow.to);
    }
  }
  return groups.merged([](Box& all, std::span<const Box* const> members) {
    all.op_counts = members[0]->op_counts;
    all.parameters = members[0]->parameters;
    all.repeats = static_cast<int>(members.size());
    name_as_range(all, members);
  });
}

size_t work_count(const Diagram& diagram) {
  return std::ranges::count(diagram.boxes, BoxRole::kWork, &Box::role);
}

bool has_cycle(const Diagram& diagram) {
  std::vector<int> awaited(diagram.boxes.size());
  std::vector<std::vector<int>> readers(diagram.boxes.size());
  for (const Arrow& arrow : diagram.arrows) {
    ++awaited[arrow.to];
    readers[arrow.from].push_back(arrow.to);
  }
  std::vector<int> ready;
  for (int box = 0; box < std::ssize(awaited); ++box) {
    if (awaited[box] == 0) ready.push_back(box);
  }
  for (size_t i = 0; i < ready.size(); ++i) {
    for (const int reader : readers[ready[i]]) {
      if (--awaited[reader] == 0) ready.push_back(reader);
    }
  }
  return ready.size() < diagram.boxes.size();
}

/// The mildest grouping of one level of scopes that fits a page, or else the shortest.
Diagram condensed(const Diagram& layers) {
  Diagram best = by_repeats(layers);
  const auto consider = [&](const Diagram& grouped) {
    Diagram candidate = by_repeats(grouped);
    const size_t count = work_count(candidate);
    const size_t before = work_count(best);
    if (before > kBoxesOnPage && count < before && work_count(grouped) >= kFewestBoxes / 2) {
      best = std::move(candidate);
    }
  };
  for (const int words : {3, 2, 1}) consider(by_words(layers, words));
  consider(by_forks(layers));
  return best;
}

Diagram fitted_to_page(const Diagram& ops) {
  size_t deepest = 1;
  for (const Box& box : ops.boxes) deepest = std::max(deepest, box.path.size());
  Diagram fitting;
  for (size_t depth = 1; depth <= std::min(deepest, kMostLevels); ++depth) {
    Diagram deeper = by_scopes(ops, depth);
    // A loop is clearer as one box.
    if (work_count(fitting) > 2 && has_cycle(deeper) && !has_cycle(fitting)) break;
    if (work_count(deeper) > kBoxesOnPage) {
      if (work_count(fitting) >= kFewestBoxes) break;
      deeper = condensed(deeper);
      const bool is_too_long = work_count(deeper) > kBoxesOnPage && work_count(fitting) > 2;
      return is_too_long ? fitting : deeper;
    }
    fitting = std::move(deeper);
  }
  return fitting;
}

}  // namespace

Diagram diagram_of(const Graph& graph, const DrawOptions& options) {
  Diagram ops = Sketch(graph, options).finish();
  drop_common_scopes(ops);
  return options.depth > 0 ? by_scopes(std::move(ops), options.depth) : fitted_to_page(ops);
}

}  // namespace tenon::core
