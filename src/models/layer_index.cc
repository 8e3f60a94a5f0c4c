#include "models/layer_index.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "base/fail.h"
#include "base/text.h"
#include "graph/known_ports.h"
#include "ops/state/variable.h"

namespace tenon::core {
namespace {

/// "dense" for "dense_3", which is how TensorFlow names a scope that is opened again.
std::string_view without_number(std::string_view name) {
  const size_t end = name.find_last_not_of("0123456789");
  const bool has_number = end != std::string::npos && end + 1 < name.size() && name[end] == '_';
  return has_number ? name.substr(0, end) : name;
}

bool names_call(std::string_view part) {
  return without_number(part) == "StatefulPartitionedCall" ||
         without_number(part) == "PartitionedCall";
}

Output behind_identities(const Body& body, Output tensor) {
  while (body.nodes[tensor.node].op == "Identity" && !body.nodes[tensor.node].inputs.empty() &&
         body.nodes[tensor.node].inputs[0].node < tensor.node) {
    tensor = body.nodes[tensor.node].inputs[0];
  }
  return tensor;
}

/// "dense" for the variable "model/dense/kernel".
std::string_view owner_of_variable(std::string_view name) {
  const size_t end = name.rfind('/');
  if (end == std::string_view::npos) return {};
  name = name.substr(0, end);
  return name.substr(name.rfind('/') + 1);
}

}  // namespace

LayerIndex::LayerIndex(const Body& body, const FunctionLibrary& library)
    : body_(body), library_(library), scopes_(1) {
  is_computed_.resize(body.nodes.size());
  for (size_t id = 0; id < body.nodes.size(); ++id) {
    const Node& node = body.nodes[id];
    places_.push_back(scope_of(node.name));
    is_computed_[id] = node.op == "_Arg" || node.op.starts_with("Placeholder") ||
                       std::ranges::any_of(node.inputs, [&](Output input) {
                         return static_cast<bool>(is_computed_[input.node]);
                       });
    for (int scope = places_[id]; is_computed_[id] && !scopes_[scope].is_computed;) {
      scopes_[scope].is_computed = true;
      scope = scopes_[scope].parent;
    }
  }
  restore_names();
}

int LayerIndex::scope_of(const std::string& node_name) {
  int scope = kRoot;
  for (const auto range : std::views::split(node_name, '/')) {
    const std::string part(range.begin(), range.end());
    if (names_call(part)) continue;
    const auto [child, is_new] =
        children_.try_emplace({scope, part}, static_cast<int>(scopes_.size()));
    if (is_new) scopes_.push_back({scope, part});
    scopes_[scope].has_children = true;
    scope = child->second;
  }
  return scope;
}

// Some versions of Keras open each layer's scope twice, so the layer "dense" computes in the scope
// "dense_1", which may be the name of another layer. Variables keep their layers' real names.
void LayerIndex::restore_names() {
  std::set<int> numbered;
  bool has_plain = false;
  for (size_t id = 0; id < body_.nodes.size(); ++id) {
    const Node& reader = body_.nodes[id];
    if (reader.inputs.empty() || reader.op == "Identity") continue;
    const Node& source = body_.nodes[behind_identities(body_, reader.inputs[0]).node];
    if (!is_variable(source)) continue;
    const std::string_view owner = owner_of_variable(source.name);
    int found = kRoot;
    int scope = places_[id];
    for (; scope != kRoot && scopes_[scope].name != owner; scope = scopes_[scope].parent) {
      if (found == kRoot && without_number(scopes_[scope].name) == owner) found = scope;
    }
    has_plain = has_plain || scope != kRoot;
    if (scope == kRoot && found != kRoot) numbered.insert(found);
  }
  const bool are_all_numbered = !numbered.empty() && !has_plain;
  for (int scope = 1; scope < std::ssize(scopes_); ++scope) {
    std::string& name = scopes_[scope].name;
    if (numbered.contains(scope) || (are_all_numbered && scopes_[scope].has_children)) {
      name.resize(without_number(name).size());
    }
  }
}

std::string LayerIndex::path_of(int scope) const {
  std::vector<std::string> parts;
  for (; scope != kRoot; scope = scopes_[scope].parent) parts.push_back(scopes_[scope].name);
  std::ranges::reverse(parts);
  return join(parts, "/");
}

std::vector<std::string> LayerIndex::names() const {
  std::vector<std::string> paths;
  std::vector<bool> is_listed(scopes_.size());
  for (size_t id = 0; id < places_.size(); ++id) {
    if (!is_computed_[id]) continue;
    const size_t start = paths.size();
    for (int at = places_[id]; at != kRoot && !is_listed[at]; at = scopes_[at].parent) {
      is_listed[at] = true;
      if (scopes_[at].has_children) paths.insert(paths.begin() + start, path_of(at));
    }
  }
  return paths;
}

bool LayerIndex::ends_with(int scope, std::string_view name) const {
  for (; scope != kRoot; scope = scopes_[scope].parent) {
    const size_t slash = name.rfind('/');
    if (name.substr(slash + 1) != scopes_[scope].name) return false;
    if (slash == std::string_view::npos) return true;
    name = name.substr(0, slash);
  }
  return false;
}

int LayerIndex::find(std::string_view name) const {
  std::vector<int> found;
  for (int scope = 1; scope < std::ssize(scopes_); ++scope) {
    if (scopes_[scope].is_computed && ends_with(scope, name)) found.push_back(scope);
  }
  const auto prefer = [&](const auto& is_better) {
    if (std::ranges::any_of(found, is_better)) std::erase_if(found, std::not_fn(is_better));
  };
  prefer([&](int scope) { return scopes_[scope].has_children; });
  prefer([&](int scope) { return path_of(scope) == name; });
  if (found.size() == 1) return found[0];

  std::vector<std::string> choices;
  for (const int scope : found) choices.push_back(path_of(scope));
  if (!found.empty()) {
    require(choices[0] != choices[1], "the layer '{}' is called {} times, so it has no one output",
            name, found.size());
    fail("'{}' may mean any of {}; give more of its path", name, quoted_list(choices));
  }
  for (const Scope& scope : scopes_ | std::views::drop(1)) {
    const bool is_layer = scope.is_computed && scope.has_children;
    if (is_layer && std::ranges::count(choices, scope.name) == 0) choices.push_back(scope.name);
  }
  const std::string near = suggest(name, choices);
  fail(Code::kNotFound, "there is no layer '{}'{}", name,
       !near.empty() || choices.empty() ? near : "; the layers are " + quoted_list(choices));
}

/// The tensors that are computed inside the scope and read outside it, each once.
std::vector<Output> LayerIndex::exits_of(int scope) const {
  std::vector<bool> is_inside(scopes_.size());
  for (int at = scope; at < std::ssize(scopes_); ++at) {
    is_inside[at] = at == scope || is_inside[scopes_[at].parent];
  }
  std::vector<Output> exits;
  std::set<std::pair<NodeId, int32_t>> sources;
  const auto note = [&](Output tensor) {
    if (!is_inside[places_[tensor.node]] || !is_computed_[tensor.node]) return;
    const Output source = behind_identities(body_, tensor);
    if (sources.emplace(source.node, source.index).second) exits.push_back(tensor);
  };
  for (size_t id = 0; id < body_.nodes.size(); ++id) {
    if (!is_inside[places_[id]]) std::ranges::for_each(body_.nodes[id].inputs, note);
  }
  std::ranges::for_each(body_.results, note);
  return exits;
}

Output LayerIndex::output_of(std::string_view name) const {
  std::vector<Output> exits = exits_of(find(name));
  // The others are masks and shapes.
  const auto is_floating = [&](Output exit) {
    const Output source = behind_identities(body_, exit);
    const auto ports = known_outputs(body_.nodes[source.node], library_);
    return ports && source.index < std::ssize(*ports) &&
           kFloating.contains((*ports)[source.index].dtype);
  };
  if (std::ranges::any_of(exits, is_floating)) std::erase_if(exits, std::not_fn(is_floating));
  require(!exits.empty(), "nothing reads what the layer '{}' computes", name);
  if (exits.size() == 1) return exits[0];
  std::vector<std::string> choices;
  for (const Output exit : exits) {
    choices.push_back(path_of(places_[behind_identities(body_, exit).node]));
  }
  fail("the layer '{}' has {} outputs; name one of their nodes, {}", name, exits.size(),
       quoted_list(choices));
}

}  // namespace tenon::core
