#include "protos/graph_import.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <set>
#include <unordered_map>
#include <utility>

#include "graph/copy.h"
#include "graph/known_ports.h"
#include "ops/emit/graph_builder.h"
#include "ops/flow/control.h"
#include "protos/graph_def.h"
#include "protos/node_def.h"
#include "protos/saved_gradients.h"
#include "transforms/extract.h"

namespace tenon::core {
namespace {

constexpr std::string_view kColocation = "loc:@";

/// Prepares everything aside, and changes the graph last. Until then the GraphDef's nodes are
/// numbered in their own order, after the graph's.
class Importer {
 public:
  Importer(Graph& graph, std::string_view wire, const ImportOptions& options)
      : graph_(graph),
        options_(options),
        first_(graph.size()),
        parts_(decode_graph_def_parts(wire)) {}

  ImportResults run() && {
    index_names();
    connect();
    const std::vector<NodeId> order = dependency_order();
    check_edges();
    ImportResults results = find_results();
    rename();
    add_functions();
    add_nodes(order, results);
    graph_.versions.producer = std::min(graph_.versions.producer, parts_.versions.producer);
    graph_.versions.min_consumer =
        std::max(graph_.versions.min_consumer, parts_.versions.min_consumer);
    return results;
  }

 private:
  bool is_new(NodeId id) const { return id >= first_; }
  const Node& node(NodeId id) const { return is_new(id) ? parts_.nodes[id - first_] : graph_[id]; }

  NodeId find(std::string_view name) const {
    const auto found = ids_.find(name);
    return found == ids_.end() ? kNoNode : found->second;
  }

  /// Whether the node has that output, as far as anybody can tell.
  bool exists(Output output) const {
    if (output.node == kNoNode || output.index < kEffect) return false;
    const auto ports = outputs_of(node(output.node));
    return !ports || output.index < std::ssize(*ports);
  }

  std::optional<std::vector<Port>> outputs_of(const Node& node) const {
    return known_outputs(node, library_for(node));
  }

  const FunctionLibrary& library_for(const Node& node) const {
    return parts_.functions.contains(node.op) ? parts_.functions : graph_.functions;
  }

  void index_names() {
    ids_.reserve(parts_.nodes.size());
    for (const Node& added : parts_.nodes) {
      require(is_valid_node_name(added.name), "'{}' cannot name a node", added.name);
      require(!added.op.empty(), "the node '{}' names no op", added.name);
      require(ids_.emplace(added.name, first_ + std::ssize(ids_)).second,
              "two nodes are named '{}'", added.name);
    }
  }

  Output resolve(std::string_view name, int32_t index) {
    if (!options_.input_map.empty()) {
      const auto mapped = options_.input_map.find({std::string(name), index});
      if (mapped != options_.input_map.end()) {
        used_mappings_.insert(&mapped->first);
        return mapped->second;
      }
    }
    return {find(name), index};
  }

  void connect() {
    for (const auto& [from, to] : options_.input_map) {
      require((from.index == kEffect) == (to.index == kEffect),
              "the mapping of '{}' mixes a tensor with a control input", from.node);
    }
    const SavedGradients gradients(parts_.functions);
    gradients.attach(parts_.functions);
    for (size_t i = 0; i < parts_.nodes.size(); ++i) {
      Node& added = parts_.nodes[i];
      // A fault in an attribute waits for a run, but a lost input is an error now.
      auto fault = std::exchange(added.fault, nullptr);
      connect_node(
          added, parts_.node_defs[i],
          [&](std::string_view name) {
            const TensorName tensor = parse_tensor_name(name);
            return resolve(tensor.node, tensor.index);
          },
          [&](std::string_view name) { return resolve(name, kEffect).node; });
      if (added.fault) throw Error(*added.fault);
      added.fault = std::move(fault);
      gradients.attach(added);
      add_controls(added);
    }
  }

  void add_controls(Node& added) const {
    const auto is_inherited = [&](NodeId id) {
      return is_new(id) && !is_back_edge(node(id), added);
    };
    if (std::ranges::none_of(added.inputs, is_inherited, &Output::node) &&
        std::ranges::none_of(added.controls, is_inherited)) {
      added.controls.insert(added.controls.end(), options_.controls.begin(),
                            options_.controls.end());
    }
    drop_repeats(added.controls);
  }

  /// As near to the GraphDef's own order as that can be.
  std::vector<NodeId> dependency_order() const {
    const size_t count = parts_.nodes.size();
    std::vector<int> awaited(count);
    std::vector<std::vector<NodeId>> followers(count);
    std::priority_queue<NodeId, std::vector<NodeId>, std::greater<>> ready;
    for (NodeId i = 0; i < std::ssize(parts_.nodes); ++i) {
      const Node& added = parts_.nodes[i];
      const auto await = [&](NodeId id) {
        if (!is_new(id)) return;
        followers[id - first_].push_back(i);
        ++awaited[i];
      };
      for (const Output input : added.inputs) {
        if (!is_back_edge(node(input.node), added)) await(input.node);
      }
      for (const NodeId control : added.controls) await(control);
      if (awaited[i] == 0) ready.push(i);
    }
    std::vector<NodeId> order;
    while (!ready.empty()) {
      order.push_back(ready.top());
      ready.pop();
      for (const NodeId follower : followers[order.back()]) {
        if (--awaited[follower] == 0) ready.push(follower);
      }
    }
    for (size_t i = 0; i < count; ++i) {
      require(awaited[i] == 0, "the node '{}' is in or after a cycle that is not a loop",
              parts_.nodes[i].name);
    }
    return order;
  }

  void check_edges() const {
    // A node may have as many readers as outputs, so its ports are worked out once.
    std::unordered_map<NodeId, std::optional<std::vector<Port>>> outputs;
    for (const Node& added : parts_.nodes) {
      const auto wanted = known_inputs(added, library_for(added));
      if (wanted && wanted->size() != added.inputs.size()) {
        fail("{} takes {} inputs, but has {}", describe(added), wanted->size(),
             added.inputs.size());
      }
      for (size_t i = 0; i < added.inputs.size(); ++i) {
        const auto [id, index] = added.inputs[i];
        const auto [entry, is_first] = outputs.try_emplace(id);
        if (is_first) entry->second = outputs_of(node(id));
        const auto& given = entry->second;
        if (!given) continue;
        if (index >= std::ssize(*given)) {
          fail("{} reads '{}:{}', which does not exist", describe(added), node(id).name, index);
        }
        if (wanted && (*wanted)[i].dtype != (*given)[index].dtype) {
          fail("input {} of {} must be {}, but '{}:{}' is {}", i, describe(added),
               (*wanted)[i].dtype, node(id).name, index, (*given)[index].dtype);
        }
      }
    }
  }

  ImportResults find_results() {
    ImportResults results;
    for (const auto& [from, to] : options_.input_map) {
      if (!used_mappings_.contains(&from) && !exists({find(from.node), from.index})) {
        results.missing_inputs.push_back(from);
      }
    }
    for (const auto& [name, index] : options_.return_outputs) {
      results.outputs.push_back(resolve(name, index));
      require(exists(results.outputs.back()), "the GraphDef has no tensor '{}:{}' to return", name,
              index);
    }
    for (const std::string& name : options_.return_nodes) {
      results.nodes.push_back(find(name));
      require(results.nodes.back() != kNoNode, "the GraphDef has no node '{}' to return", name);
    }
    return results;
  }

  /// Empty, or ending in a slash.
  std::string choose_prefix(const TakenNames& taken) const {
    std::string prefix = options_.prefix;
    if (prefix.empty()) return prefix;
    if (prefix.ends_with('/')) prefix.pop_back();
    require(is_valid_node_name(prefix), "'{}' cannot be a prefix of names", options_.prefix);
    return (options_.uniquify_prefix ? taken.free_name(prefix) : prefix) + "/";
  }

  std::vector<std::string> choose_names(const std::string& prefix, const TakenNames& taken) const {
    std::vector<std::string> names;
    names.reserve(parts_.nodes.size());
    for (const Node& added : parts_.nodes) names.push_back(prefix + added.name);
    if (options_.uniquify_names) {
      TakenNames all = taken;
      for (const std::string& name : names) all.add(name);
      for (std::string& name : names) {
        if (taken.contains(name)) all.add(name = all.free_name(name));
      }
    }
    for (const std::string& name : names) {
      require(graph_.find(name) == kNoNode, "the graph already has a node named '{}'", name);
    }
    return names;
  }

  void rename() {
    const bool uniquifies = options_.uniquify_names || options_.uniquify_prefix;
    const TakenNames taken = uniquifies ? TakenNames(graph_) : TakenNames();
    const std::string prefix = choose_prefix(taken);
    std::vector<std::string> names = choose_names(prefix, taken);
    for (Node& added : parts_.nodes) rename_colocations(added, names);
    frame_prefix_ = choose_frame_prefix(prefix);
    ids_.clear();
    for (size_t i = 0; i < names.size(); ++i) parts_.nodes[i].name = std::move(names[i]);
  }

  void rename_colocations(Node& added, const std::vector<std::string>& names) const {
    const AttrValue* value = added.attrs.find("_class");
    if (value == nullptr || !value->holds<std::vector<std::string>>()) return;
    std::vector<std::string> hints = value->get<std::vector<std::string>>();
    for (std::string& hint : hints) {
      if (!hint.starts_with(kColocation)) continue;
      const NodeId id = find(std::string_view(hint).substr(kColocation.size()));
      if (id != kNoNode) {
        hint = std::string(kColocation) + names[id - first_];
      } else if (options_.check_colocations) {
        fail("{} is to be placed at '{}', which the GraphDef does not have", describe(added), hint);
      }
    }
    added.attrs.set("_class", std::move(hints));
  }

  /// What goes before the names of the new loops: their nodes' prefix, and more if one is taken.
  std::string choose_frame_prefix(const std::string& prefix) const {
    if (!options_.uniquify_names) return prefix;
    std::set<std::string_view> taken;
    for (const Node& existing : graph_) {
      if (const std::string* frame = frame_of(existing)) taken.insert(*frame);
    }
    const bool clashes = std::ranges::any_of(parts_.nodes, [&](const Node& added) {
      const std::string* frame = frame_of(added);
      return frame != nullptr && taken.contains(prefix + *frame);
    });
    return clashes ? fmt::format("{}import_{}/", prefix, first_) : prefix;
  }

  void add_functions() {
    // A trial among those that share a name keeps a clash from leaving some added.
    FunctionLibrary trial;
    for (const auto& [name, function] : parts_.functions) {
      const auto held = graph_.functions.find(name);
      if (held == graph_.functions.end()) continue;
      trial.insert(*held);
      add_function(trial, function, {});
    }
    for (const auto& [name, function] : trial) graph_.functions[name] = function;
    graph_.functions.merge(parts_.functions);
  }

  void add_nodes(const std::vector<NodeId>& order, ImportResults& results) {
    std::vector<NodeId> places(order.size());
    for (NodeId place = 0; place < std::ssize(order); ++place)
      places[order[place]] = first_ + place;
    const auto place_of = [&](NodeId id) { return is_new(id) ? places[id - first_] : id; };
    for (const NodeId i : order) {
      Node& added = parts_.nodes[i];
      renumber(added, place_of, frame_prefix_);
      if (added.device.empty()) added.device = options_.default_device;
      graph_.add(std::move(added));
    }
    for (Output& output : results.outputs) output.node = place_of(output.node);
    for (NodeId& id : results.nodes) id = place_of(id);
  }

  Graph& graph_;
  const ImportOptions& options_;
  const NodeId first_;
  GraphDefParts parts_;
  std::unordered_map<std::string_view, NodeId> ids_;  // By the names in the GraphDef.
  std::set<const NamedOutput*> used_mappings_;
  std::string frame_prefix_;
};

}  // namespace

ImportResults import_graph_def(Graph& graph, std::string_view wire, const ImportOptions& options) {
  return Importer(graph, wire, options).run();
}

void drop_repeats(std::vector<NodeId>& nodes) {
  if (nodes.size() < 2) return;
  std::unordered_set<NodeId> seen;
  std::erase_if(nodes, [&](NodeId id) { return !seen.insert(id).second; });
}

TakenNames::TakenNames(const Graph& graph) {
  for (const Node& node : graph) add(node.name);
}

void TakenNames::add(std::string_view name) {
  // The scopes around a name that is here are here too.
  while (names_.emplace(name).second) name = name.substr(0, name.rfind('/'));
}

std::string TakenNames::free_name(const std::string& name) const {
  std::string free = name;
  for (int number = 1; contains(free); ++number) free = fmt::format("{}_{}", name, number);
  return free;
}

}  // namespace tenon::core
