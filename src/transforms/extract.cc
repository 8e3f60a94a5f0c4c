#include "transforms/extract.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/fail.h"
#include "graph/node_types.h"
#include "ops/registry.h"
#include "transforms/body_builder.h"
#include "transforms/extension.h"
#include "transforms/infer_shapes.h"
#include "transforms/node_kinds.h"
#include "transforms/prune.h"

namespace tenon::core {
namespace {

bool may_begin_name(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.';
}

bool may_continue_name(char c) {
  return may_begin_name(c) || c == '_' || c == '/' || c == '-' || c == '>';
}

std::string valid_name(std::string name) {
  std::ranges::replace_if(name, std::not_fn(may_continue_name), '_');
  return is_valid_node_name(name) ? name : "node" + name;
}

/// Whether the node is a placeholder already, with at most a constant as its default.
bool is_ready_input(const Graph& graph, const Node& node) {
  return is_placeholder(node) || (node.op == "PlaceholderWithDefault" && node.inputs.size() == 1 &&
                                  graph[node.inputs[0].node].op == "Const");
}

/// A feed for each distinct input that must become a placeholder.
std::vector<CutFeed> feeds_for(const Graph& graph, std::span<const Output> inputs) {
  std::vector<CutFeed> feeds;
  std::vector<Output> tensors;
  std::set<std::pair<NodeId, int32_t>> seen;
  for (const Output input : inputs) {
    if (is_ready_input(graph, graph[input.node])) continue;
    if (!seen.emplace(input.node, input.index).second) continue;
    feeds.push_back({tensors.emplace_back(input), graph.dtype_of(input)});
    require(feeds.back().dtype != DType::kInvalid,
            "'{}' cannot be an input, since its dtype is not known", graph.name_of(input));
  }
  const std::vector<Fact> facts = infer_shapes(graph, {}, tensors);
  for (size_t i = 0; i < feeds.size(); ++i) {
    const Node& node = graph[tensors[i].node];
    feeds[i].shape = is_input(node) ? declared_shape(node) : facts[i].shape;
  }
  return feeds;
}

/// Its results are the outputs and then the inputs, so that unused inputs stay too.
Body cut_out(const Graph& graph, const Boundary& boundary) {
  const std::vector<CutFeed> feeds = feeds_for(graph, boundary.inputs);
  std::vector<Output> results = boundary.outputs;
  results.insert(results.end(), boundary.inputs.begin(), boundary.inputs.end());
  Body body = retract_extensions(cut(graph, feeds, results, boundary.targets));
  for (Node& node : body.nodes) {
    if (node.fault) throw Error(*node.fault);
    if (node.op != "_Arg") continue;
    const int64_t position = node.attr<int64_t>("index");
    require(position >= 0 && position < std::ssize(feeds), "{} belongs in a function",
            describe(node));
    const CutFeed& feed = feeds[position];
    node = make_node("Placeholder", {}, {{"dtype", feed.dtype}, {"shape", feed.shape}});
    node.name = graph[feed.tensor.node].name;
    if (feed.tensor.index != 0) node.name += fmt::format("_{}", feed.tensor.index);
  }
  return body;
}

/// Names the nodes of a transformed body, and completes them.
class Assembler {
 public:
  Assembler(const Graph& source, const Boundary& boundary, Body body)
      : source_(source), old_(boundary), body_(std::move(body)), is_named_(body_.nodes.size()) {}

  Extract run(const FunctionLibrary& library) && {
    Extract result;
    result.boundary.inputs.assign(body_.results.begin() + std::ssize(old_.outputs),
                                  body_.results.end());
    name_outputs_and_targets(result.boundary);
    // Inputs are fed by name, and variables and tables may be shared by name, so these choose
    // first.
    for (NodeId id = 0; id < std::ssize(body_.nodes); ++id) {
      const Node& node = body_.nodes[id];
      const bool may_be_handle = node.def == nullptr || node.def->effect == Effect::kHandle;
      if (may_be_handle || node.op.starts_with("Placeholder")) name_uniquely(id, node.name);
    }
    // Where several nodes replace one, the last computes its value, and so should get its name.
    for (auto id = static_cast<NodeId>(body_.nodes.size()); id-- > 0;) {
      name_uniquely(id, valid_name(body_.nodes[id].name));
    }
    for (Node& node : body_.nodes) {
      state_types(node);
      drop_stale_hints(node);
    }
    result.graph.functions = functions_used(body_.nodes, library);
    result.graph.versions = source_.versions;
    for (Node& node : body_.nodes) result.graph.add(std::move(node));
    return result;
  }

 private:
  /// What stands in the new body for those outputs of an old node that are on the boundary, and for
  /// its effect.
  struct Parts {
    std::map<int32_t, Output> outputs;
    NodeId target = kNoNode;
    NodeId bearer = kNoNode;  // The node that takes its name.
  };

  void name_outputs_and_targets(Boundary& boundary) {
    std::map<NodeId, Parts> kept;
    for (size_t i = 0; i < old_.outputs.size(); ++i) {
      kept[old_.outputs[i].node].outputs[old_.outputs[i].index] = body_.results[i];
    }
    for (size_t i = 0; i < old_.targets.size(); ++i)
      kept[old_.targets[i]].target = body_.effects[i];
    for (auto& [old, parts] : kept) {
      parts.bearer = bearer_of(source_[old].name, parts);
      name_uniquely(parts.bearer, source_[old].name);
    }
    for (const Output old : old_.outputs) {
      boundary.outputs.push_back({kept[old.node].bearer, old.index});
    }
    for (const NodeId old : old_.targets) boundary.targets.push_back(kept[old].bearer);
  }

  /// A node that can take the old name, with each output at its old index. If the body has none, an
  /// Identity, IdentityN or NoOp is added.
  NodeId bearer_of(const std::string& name, const Parts& parts) {
    const NodeId first = parts.outputs.empty() ? parts.target : parts.outputs.begin()->second.node;
    const bool is_whole = (parts.target == kNoNode || parts.target == first) &&
                          std::ranges::all_of(parts.outputs, [&](const auto& part) {
                            return part.second == Output{first, part.first};
                          });
    const Node& node = body_.nodes[first];
    if (is_whole && !is_named_[first] && (node.name == name || can_be_weight(node))) return first;

    std::vector<Output> values;
    for (const auto& [index, value] : parts.outputs) values.resize(index + 1, value);
    const char* op = values.empty() ? "NoOp" : "Identity";
    Node cover = make_node(values.size() > 1 ? "IdentityN" : op, values);
    if (parts.target != kNoNode) cover.controls = {parts.target};
    is_named_.push_back(false);
    return append(body_, std::move(cover)).node;
  }

  void name_uniquely(NodeId id, const std::string& wanted) {
    if (is_named_[id]) return;
    std::string name = wanted;
    while (!repeats_.try_emplace(name, 0).second) {
      name = fmt::format("{}_{}", wanted, ++repeats_[wanted]);
    }
    body_.nodes[id].name = std::move(name);
    is_named_[id] = true;
  }

  DType dtype_for(const Node& reader, Output input) const {
    if (input.node >= std::ssize(dtypes_)) return DType::kInvalid;
    if (input.index < std::ssize(dtypes_[input.node])) return dtypes_[input.node][input.index];
    // The dtype of an unknown op's output is known only from its readers in the source graph.
    // Finding those is slow, so it is done only where the reader needs it.
    const NodeId old = source_.find(body_.nodes[input.node].name);
    const bool is_told = reader.def == nullptr || reader.attrs.find("T") != nullptr;
    return is_told || old == kNoNode ? DType::kInvalid : source_.dtype_of({old, input.index});
  }

  /// Passes leave out the attributes that inputs reveal, but TensorFlow wants them stated.
  void state_types(Node& node) {
    std::vector<DType> inputs;
    inputs.reserve(node.inputs.size());
    for (const Output input : node.inputs) inputs.push_back(dtype_for(node, input));
    std::vector<DType>& outputs = dtypes_.emplace_back();
    if (node.def == nullptr) return;
    node.fault = nullptr;
    try {
      resolve_types(node, inputs);
    } catch (const Error& error) {
      set_fault(node, error);  // TensorFlow may run what Tenon cannot.
    }
    try {
      for (const Port& port : output_ports(node)) outputs.push_back(port.dtype);
    } catch (const Error&) {
      throw current_error(describe(node));
    }
  }

  /// TensorFlow refuses a graph that asks for a node to be placed with one that is not there.
  void drop_stale_hints(Node& node) const {
    constexpr std::string_view kPlacedWith = "loc:@";
    if (!is_placeholder(node)) node.attrs.erase("_output_shapes");
    const AttrValue* given = node.attrs.find("_class");
    if (given == nullptr || !given->holds<std::vector<std::string>>()) return;
    auto hints = given->get<std::vector<std::string>>();
    std::erase_if(hints, [&](const std::string& hint) {
      return hint.starts_with(kPlacedWith) && !repeats_.contains(hint.substr(kPlacedWith.size()));
    });
    hints.empty() ? node.attrs.erase("_class") : node.attrs.set("_class", std::move(hints));
  }

  const Graph& source_;
  const Boundary& old_;
  Body body_;
  std::vector<bool> is_named_;
  std::unordered_map<std::string, int> repeats_;  // The names in use, and their last suffixes.
  std::vector<std::vector<DType>> dtypes_;
};

}  // namespace

Extract extract(const Graph& graph, const Boundary& boundary,
                FunctionRef<Body(Body, FunctionLibrary&)> transform) {
  FunctionLibrary library = graph.functions;
  return Assembler(graph, boundary, transform(cut_out(graph, boundary), library)).run(library);
}

const Node* find_opaque_callee(const Body& body, const FunctionLibrary& library) {
  std::set<std::string> entered;
  for (std::vector pending{&body}; !pending.empty();) {
    const Body& caller = *pending.back();
    pending.pop_back();
    for (const Node& node : caller.nodes) {
      if (&caller != &body && node.def == nullptr && !library.contains(node.op)) return &node;
      if (node.fault) continue;
      for (const FunctionAttr& callee : callees_of(node, library)) {
        const auto found = library.find(callee.name);
        if (found != library.end() && entered.insert(callee.name).second) {
          pending.push_back(&found->second->body());
        }
      }
    }
  }
  return nullptr;
}

bool is_valid_node_name(std::string_view name) {
  return !name.empty() && may_begin_name(name[0]) && std::ranges::all_of(name, may_continue_name);
}

}  // namespace tenon::core
