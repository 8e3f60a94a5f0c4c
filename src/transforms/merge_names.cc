#include "transforms/merge_names.h"

#include <algorithm>
#include <set>
#include <utility>

#include "graph/custom_gradient.h"
#include "graph/op.h"
#include "ops/state/variable.h"
#include "transforms/node_kinds.h"

namespace tenon::core {
namespace {

using Strings = std::vector<std::string>;
/// Takes a function's name, and says whether it has changed it.
using NameVisitor = FunctionRef<bool(std::string&)>;

template <class T>
const T* value_if(const AttrValue* value) {
  return value != nullptr && value->holds<T>() ? &value->get<T>() : nullptr;
}

/// Moves the name of the node's shared resource into `scope`. False if it has none.
bool scope_resource(Node& node, const std::string& scope) {
  const bool is_temporary = node.op.ends_with("TemporaryVariable");
  const char* attr = is_temporary ? "var_name" : "shared_name";
  const auto* given = value_if<std::string>(node.find_attr(attr));
  const std::string name = given != nullptr ? *given : "";
  const auto* shares = value_if<bool>(node.find_attr("use_node_name_sharing"));
  if (name == kAnonymous) {
    node.attrs.set("container", scope);
  } else if (!name.empty()) {
    node.attrs.set(attr, scope + "/" + name);
  } else if (node.op == "VarHandleOp") {
    node.attrs.set(attr, scope);  // All of a graph's handles that have no name are one variable.
  } else if (is_temporary || is_variable(node) || (shares != nullptr && *shares)) {
    node.attrs.set(attr, scope + "/" + node.name);
  } else {
    return false;
  }
  return true;
}

bool visit_callees(Attrs& attrs, NameVisitor visit) {
  const auto visit_one = [&](FunctionAttr& function) {
    const bool is_renamed = visit(function.name);
    return visit_callees(function.attrs, visit) || is_renamed;
  };
  bool is_changed = false;
  for (const Attrs given = attrs; const auto& [name, value] : given) {
    if (value.kind() != AttrValue::Kind::kFunction) continue;
    auto functions = value.is_list() ? value.get<std::vector<FunctionAttr>>()
                                     : std::vector{value.get<FunctionAttr>()};
    if (std::count_if(functions.begin(), functions.end(), visit_one) == 0) continue;
    attrs.set(name, value.is_list() ? AttrValue(functions) : AttrValue(functions.front()));
    is_changed = true;
  }
  return is_changed;
}

bool visit_callees(Node& node, NameVisitor visit) {
  bool is_renamed = node.def == nullptr && visit(node.op);
  if (const std::string* given = gradient_function(node)) {
    if (std::string name = *given; visit(name)) {
      node.attrs.set(kGradientFunction, std::move(name));
      is_renamed = true;
    }
  }
  return visit_callees(node.attrs, visit) || is_renamed;
}

/// The functions that this one refers to, its gradient among them.
std::set<std::string> callees_of(const Function& function, const FunctionLibrary& library) {
  std::set<std::string> callees;
  if (library.contains(function.traits().gradient)) callees.insert(function.traits().gradient);
  for (Node node : function.body().nodes) {
    visit_callees(node, [&](const std::string& name) {
      if (library.contains(name)) callees.insert(name);
      return false;
    });
  }
  return callees;
}

/// Whether a node keeps a resource or a stream of random numbers. An unknown op may.
bool has_own_state(const Function& function, const FunctionLibrary& library) {
  return std::ranges::any_of(function.body().nodes, [&](const Node& node) {
    if (node.def == nullptr) return !library.contains(node.op);
    return node.def->effect == Effect::kRandom || node.find_attr("shared_name") != nullptr ||
           node.find_attr("var_name") != nullptr;
  });
}

size_t hash_of(std::string_view bytes) { return std::hash<std::string_view>()(bytes); }

size_t hash_of(const AttrValue* value) {
  if (const auto* text = value_if<std::string>(value)) return hash_of(*text);
  if (const auto* integer = value_if<int64_t>(value)) return *integer;
  if (const auto* number = value_if<float>(value)) return std::hash<float>()(*number);
  const auto* tensor = value_if<Tensor>(value);
  if (tensor == nullptr || kObjects.contains(tensor->dtype())) return 0;
  if (tensor->dtype() != DType::kString) {
    return hash_of({static_cast<const char*>(raw_data(*tensor)), tensor->bytes().size()});
  }
  size_t hash = 0;
  for (const std::string& text : tensor->values<std::string>()) hash = hash * 31 + hash_of(text);
  return hash;
}

/// Its name, its gradient's, its results' names, by which callers refer to them, and a hash that
/// equal bodies share.
std::string digest_of(const Function& function) {
  size_t sum = 0;
  for (const Node& node : function.body().nodes) {
    if (node.def == nullptr || node.op == "_Arg") continue;
    size_t hash = hash_of(node.op);
    for (const AttrSchema& attr : node.def->signature().attrs) {
      hash = hash * 31 + hash_of(node.find_attr(attr.name));
    }
    sum += hash * (hash_of(node.name) | 1);
  }
  std::string digest = fmt::format("{} {} {}", function.name(), function.traits().gradient, sum);
  for (const ArgSchema& result : function.signature().outputs) digest += ":" + result.name;
  return digest;
}

struct Entry {
  std::shared_ptr<const Function> function;
  std::set<std::string> callees = {};
  std::vector<Entry*> callers = {};
  /// How many of its callees are yet to be named. It stays above 0 if any of them recurses.
  size_t waits_for = 0;
};

using Entries = std::map<std::string_view, Entry>;

/// Callees come before their callers, as far as recursion allows.
std::vector<Entry*> order_by_calls(const FunctionLibrary& library, Entries& entries) {
  for (const auto& [name, function] : library) {
    entries.emplace(name, Entry{function, callees_of(*function, library)});
  }
  std::vector<Entry*> order;
  for (auto& [name, entry] : entries) {
    for (const std::string& callee : entry.callees) entries.at(callee).callers.push_back(&entry);
    entry.waits_for = entry.callees.size();
    if (entry.waits_for == 0) order.push_back(&entry);
  }
  for (size_t done = 0; done < order.size(); ++done) {
    for (Entry* caller : order[done]->callers) {
      if (--caller->waits_for == 0) order.push_back(caller);
    }
  }
  for (auto& [name, entry] : entries) {
    if (entry.waits_for > 0) order.push_back(&entry);
  }
  return order;
}

const std::string& new_name(const std::string& name, const NameMap& renamed) {
  const auto found = renamed.find(name);
  return found != renamed.end() ? found->second : name;
}

/// The function itself if nothing in it changes. Its nodes and loops keep their names, since
/// inlining scopes those.
std::shared_ptr<const Function> adapt(const std::shared_ptr<const Function>& function,
                                      const NameMap& renamed, const std::string& scope) {
  bool is_changed = renamed.contains(function->name());
  Body body = function->body();
  for (Node& node : body.nodes) {
    is_changed |= rename_callees(node, renamed);
    is_changed |= scope_resource(node, scope);
  }
  Attrs attrs = function->attrs();
  for (const char* link : {"forward_function_name", "backward_function_name"}) {
    const auto* partner = value_if<std::string>(attrs.find(link));
    if (partner == nullptr || !renamed.contains(*partner)) continue;
    attrs.set(link, renamed.at(*partner));
    is_changed = true;
  }
  FunctionTraits traits = function->traits();
  traits.gradient = new_name(traits.gradient, renamed);
  // Loading has attached these to their nodes. Two graphs may mean different gradients by one name.
  traits.registered_as.clear();
  traits.as_saved = nullptr;
  if (!is_changed) {
    const FunctionTraits& old = function->traits();
    const bool is_same =
        old.gradient == traits.gradient && old.registered_as.empty() && !old.as_saved;
    return is_same ? function : with_traits(function, std::move(traits));
  }

  Schema signature = function->signature();
  signature.name = new_name(function->name(), renamed);
  traits.encoded = nullptr;
  return std::make_shared<const Function>(
      std::move(signature), std::move(attrs),
      [body = std::move(body)]() mutable { return std::move(body); }, std::move(traits));
}

}  // namespace

void move_into_scope(Node& node, const std::string& scope) {
  scope_resource(node, scope);
  node.name = scope + "/" + node.name;
  if (const auto* given = value_if<Strings>(node.attrs.find("_class"))) {
    constexpr std::string_view kBeside = "loc:@";
    Strings hints = *given;
    for (std::string& hint : hints) {
      if (hint.starts_with(kBeside)) hint.insert(kBeside.size(), scope + "/");
    }
    node.attrs.set("_class", std::move(hints));
  }
}

bool rename_callees(Node& node, const NameMap& functions) {
  return !functions.empty() && visit_callees(node, [&](std::string& name) {
    const auto found = functions.find(name);
    if (found != functions.end()) name = found->second;
    return found != functions.end();
  });
}

std::string LibraryMerger::claim_name(const std::string& wanted, const std::string& scope) {
  std::string name = wanted;
  while (!merged_.try_emplace(name).second) name += "_" + scope;
  return name;
}

NameMap LibraryMerger::add(const FunctionLibrary& library, const std::string& scope) {
  NameMap renamed;
  std::vector<std::shared_ptr<const Function>> added;
  Entries entries;
  for (const Entry* entry : order_by_calls(library, entries)) {
    const Function& function = *entry->function;
    std::vector<Variant> unshared;
    std::vector<Variant>* variants = &unshared;
    if (entry->waits_for == 0 && !has_own_state(function, library)) {
      std::string digest = digest_of(function);
      for (const std::string& callee : entry->callees) digest += " " + new_name(callee, renamed);
      variants = &variants_[digest];
    }
    auto variant = std::ranges::find_if(
        *variants, [&](const Variant& other) { return same_body(*other.original, function); });
    if (variant == variants->end()) {
      variant = variants->insert(variant, {entry->function, claim_name(function.name(), scope)});
      added.push_back(entry->function);
    }
    if (variant->name != function.name()) renamed.emplace(function.name(), variant->name);
  }
  for (const auto& function : added) {
    merged_[new_name(function->name(), renamed)] = adapt(function, renamed, scope);
  }
  return renamed;
}

}  // namespace tenon::core
