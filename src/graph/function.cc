#include "graph/function.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/fail.h"
#include "graph/custom_gradient.h"
#include "graph/node_types.h"
#include "graph/op.h"

namespace tenon::core {
namespace {

class NameSet {
 public:
  /// `wanted` if it is new, else the same with a number from 0 after it.
  std::string claim(const std::string& wanted) {
    std::string name = wanted;
    while (!repeats_.try_emplace(name, 0).second) {
      name = fmt::format("{}_{}", wanted, repeats_[wanted]++);
    }
    return name;
  }

 private:
  std::unordered_map<std::string, int> repeats_;
};

/// The name of an argument or result has only small letters, digits and underscores.
std::string port_name(std::string name) {
  for (char& c : name) {
    const auto byte = static_cast<unsigned char>(c);
    c = byte < 128 && std::isalnum(byte) != 0 ? static_cast<char>(std::tolower(byte)) : '_';
  }
  return !name.empty() && name[0] >= 'a' ? name : "arg" + name;
}

/// The dtypes of each node's outputs, as far as they can be told. Passes leave out the attributes
/// that inputs reveal, but TensorFlow wants them stated, so this fills them in.
class TypeTable {
 public:
  TypeTable(Body& body, const FunctionLibrary& library) {
    for (Node& node : body.nodes) dtypes_.push_back(resolve(node, library));
  }

  DType operator[](Output output) const {
    const bool is_known =
        output.node < std::ssize(dtypes_) && output.index < std::ssize(dtypes_[output.node]);
    return is_known ? dtypes_[output.node][output.index] : DType::kInvalid;
  }

 private:
  std::vector<DType> resolve(Node& node, const FunctionLibrary& library) const {
    std::vector<DType> outputs;
    if (const auto callee = library.find(node.op); callee != library.end()) {
      for (const ArgSchema& arg : callee->second->signature().outputs) {
        outputs.push_back(arg.type_attr.empty() ? arg.dtype : node.attr<DType>(arg.type_attr));
      }
    }
    if (node.def == nullptr) return outputs;
    std::vector<DType> inputs;
    for (const Output input : node.inputs) inputs.push_back((*this)[input]);
    try {
      resolve_types(node, inputs);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): TensorFlow may run what Tenon cannot.
    }
    try {
      for (const Port& port : output_ports(node)) outputs.push_back(port.dtype);
    } catch (const Error&) {
      return {};
    }
    return outputs;
  }

  std::vector<std::vector<DType>> dtypes_;
};

bool same_value(const AttrValue& a, const AttrValue& b);

template <class T>
bool same_item(const T& a, const T& b) {
  return a == b;
}

bool same_item(float a, float b) {
  return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b);
}

bool same_item(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape() || kObjects.contains(a.dtype()))
    return false;
  if (a.dtype() != DType::kString) return std::ranges::equal(a.bytes(), b.bytes());
  return std::ranges::equal(a.values<std::string>(), b.values<std::string>());
}

bool same_item(const FunctionAttr& a, const FunctionAttr& b) {
  return a.name == b.name && std::ranges::equal(a.attrs, b.attrs, [](const Attr& x, const Attr& y) {
           return x.name == y.name && same_value(x.value, y.value);
         });
}

template <class T>
bool same_items(const AttrValue& a, const AttrValue& b) {
  if (!a.is_list()) return same_item(a.get<T>(), b.get<T>());
  return std::ranges::equal(a.get<std::vector<T>>(), b.get<std::vector<T>>(),
                            [](const T& x, const T& y) { return same_item(x, y); });
}

bool same_value(const AttrValue& a, const AttrValue& b) {
  using Kind = AttrValue::Kind;
  if (a.kind() != b.kind() || a.is_list() != b.is_list()) return false;
  switch (a.kind()) {
    case Kind::kString: return same_items<std::string>(a, b);
    case Kind::kInt: return same_items<int64_t>(a, b);
    case Kind::kFloat: return same_items<float>(a, b);
    case Kind::kBool: return same_items<bool>(a, b);
    case Kind::kType: return same_items<DType>(a, b);
    case Kind::kShape: return same_items<Shape>(a, b);
    case Kind::kTensor:
      return a.is_list() ? same_items<Tensor>(a, b) : same_item(a.tensor(), b.tensor());
    case Kind::kFunction: return same_items<FunctionAttr>(a, b);
    case Kind::kPlaceholder: return a.get<AttrPlaceholder>().name == b.get<AttrPlaceholder>().name;
    case Kind::kNone: break;
  }
  return true;
}

/// Whether `b` has, or defaults to, the value of each attribute of `a` that affects the results.
bool has_attrs_of(const Node& a, const Node& b) {
  return std::ranges::all_of(a.attrs, [&](const Attr& attr) {
    if (attr.name == "_output_shapes" || attr.name == "_class") return true;
    const AttrValue* other = b.find_attr(attr.name);
    return other != nullptr && same_value(attr.value, *other);
  });
}

/// For each node of `a`, the node of `b` with its name, or for an argument its position.
std::vector<NodeId> counterparts(const Body& a, const Body& b) {
  const auto key = [](const Node& node) {
    return node.op == "_Arg" ? fmt::format(":{}", node.attr<int64_t>("index")) : node.name;
  };
  std::unordered_map<std::string, NodeId> ids;
  for (NodeId id = 0; id < std::ssize(b.nodes); ++id) ids.emplace(key(b.nodes[id]), id);
  std::vector<NodeId> found;
  for (const Node& node : a.nodes)
    found.push_back(ids.try_emplace(key(node), kNoNode).first->second);
  return found;
}

}  // namespace

const Body& Function::body() const {
  const std::lock_guard lock(mutex_);
  if (make_body_) {
    try {
      body_ = make_body_();
    } catch (const Error&) {
      throw current_error(fmt::format("function '{}'", name()));
    }
    make_body_ = nullptr;
  }
  return body_;
}

std::shared_ptr<const Function> with_traits(const std::shared_ptr<const Function>& function,
                                            FunctionTraits traits) {
  return std::make_shared<const Function>(
      function->signature(), function->attrs(), [function] { return function->body(); },
      std::move(traits));
}

const Function& find_function(const FunctionLibrary& library, std::string_view name) {
  const auto found = library.find(name);
  if (found == library.end()) {
    fail(Code::kNotFound,
         "the function '{}' is not in the graph's library; export the model again with its "
         "functions",
         name);
  }
  return *found->second;
}

FunctionLibrary functions_used(std::span<const Node> nodes, const FunctionLibrary& library) {
  FunctionLibrary used;
  std::vector<std::span<const Node>> bodies{nodes};
  std::vector<const Attrs*> attr_sets;
  const auto use = [&](const std::string& name) {
    for (auto found = library.find(name); found != library.end() && used.insert(*found).second;
         found = library.find(found->second->traits().gradient)) {
      bodies.emplace_back(found->second->body().nodes);
    }
  };
  const auto use_with_attrs = [&](const FunctionAttr& function) {
    use(function.name);
    attr_sets.push_back(&function.attrs);
  };
  for (size_t done = 0; done < bodies.size(); ++done) {
    for (const Node& node : std::span(bodies[done])) {
      use(node.op);
      if (const std::string* gradient = gradient_function(node)) use(*gradient);
      attr_sets.push_back(&node.attrs);
    }
    while (!attr_sets.empty()) {
      const Attrs& attrs = *attr_sets.back();
      attr_sets.pop_back();
      for (const Attr& attr : attrs) {
        if (attr.value.holds<FunctionAttr>()) use_with_attrs(attr.value.get<FunctionAttr>());
        if (!attr.value.holds<std::vector<FunctionAttr>>()) continue;
        std::ranges::for_each(attr.value.get<std::vector<FunctionAttr>>(), use_with_attrs);
      }
    }
  }
  return used;
}

bool is_stateful(const Node& node, const FunctionLibrary& library) {
  if (node.def == nullptr) {
    const auto callee = library.find(node.op);
    return callee == library.end() || callee->second->traits().is_stateful;
  }
  // The registry marks every call and control flow op as a write, but these promise to have no
  // effect.
  if (node.op == "PartitionedCall" || node.op.starts_with("Stateless")) return false;
  return node.op != "_Arg" && node.def->effect != Effect::kPure;
}

std::vector<NodeId> argument_nodes(const Body& body) {
  std::vector<NodeId> ids(std::ranges::count(body.nodes, "_Arg", &Node::op), kNoNode);
  for (NodeId id = 0; id < std::ssize(body.nodes); ++id) {
    if (body.nodes[id].op != "_Arg") continue;
    const int64_t index = body.nodes[id].attr<int64_t>("index");
    require(index >= 0 && index < std::ssize(ids) && ids[index] == kNoNode,
            "{} cannot be argument {} of {}", describe(body.nodes[id]), index, ids.size());
    ids[index] = id;
  }
  return ids;
}

std::shared_ptr<const Function> make_function(std::string name, Body body,
                                              const FunctionLibrary& library,
                                              FunctionOptions options) {
  const auto fits = [](const auto& given, const auto& items) {
    return given.empty() || given.size() == items.size();
  };
  require(fits(options.result_names, body.results) && fits(options.result_dtypes, body.results) &&
              fits(options.effect_names, body.effects),
          "the function '{}' has {} results and {} effects, and needs a name for each or for none",
          name, body.results.size(), body.effects.size());

  const TypeTable dtypes(body, library);
  Schema signature{.name = std::move(name)};
  // As in TensorFlow, results, arguments and nodes share their names, and pick in that order.
  NameSet names;
  for (const std::string& given : options.result_names) {
    require(names.claim(given) == given, "two results are named '{}'", given);
  }
  for (size_t i = options.result_names.size(); i < body.results.size(); ++i) {
    const Node& source = body.nodes[body.results[i].node];
    options.result_names.push_back(
        names.claim(port_name(source.name.empty() ? source.op : source.name)));
  }
  for (const NodeId id : argument_nodes(body)) {
    Node& argument = body.nodes[id];
    argument.name = names.claim(port_name(argument.name));
    signature.inputs.push_back({argument.name, argument.attr<DType>("T")});
  }
  FunctionTraits traits{.effect_names = std::move(options.effect_names)};
  for (Node& node : body.nodes) {
    if (node.op != "_Arg") node.name = names.claim(node.name.empty() ? node.op : node.name);
    node.attrs.erase("_class");  // Its hints name nodes of the source graph.
    traits.is_stateful |= is_stateful(node, library);
  }
  for (size_t i = 0; i < body.results.size(); ++i) {
    const Node& source = body.nodes[body.results[i].node];
    const ArgSchema& result = signature.outputs.emplace_back(ArgSchema{
        options.result_names[i],
        options.result_dtypes.empty() ? dtypes[body.results[i]] : options.result_dtypes[i]});
    require(result.dtype != DType::kInvalid,
            "result {} of the function '{}' comes from {}, whose dtype is not known", i,
            signature.name, describe(source));
  }
  return std::make_shared<const Function>(
      std::move(signature), std::move(options.attrs),
      [body = std::move(body)]() mutable { return std::move(body); }, std::move(traits));
}

bool same_body(const Function& a, const Function& b) {
  const auto& encoded = a.traits().encoded;
  if (&a == &b || (encoded && b.traits().encoded && *encoded == *b.traits().encoded)) return true;
  const Body& first = a.body();
  const Body& second = b.body();
  if (first.nodes.size() != second.nodes.size()) return false;
  const std::vector<NodeId> match = counterparts(first, second);
  const auto same_output = [&](Output x, Output y) { return Output{match[x.node], x.index} == y; };
  const auto same_nodes = [&](const std::vector<NodeId>& xs, const std::vector<NodeId>& ys) {
    std::set<NodeId> matched;
    for (const NodeId x : xs) matched.insert(match[x]);
    return matched == std::set<NodeId>(ys.begin(), ys.end());
  };
  for (size_t id = 0; id < match.size(); ++id) {
    if (match[id] == kNoNode) return false;
    const Node& x = first.nodes[id];
    const Node& y = second.nodes[match[id]];
    if (x.op != y.op || !std::ranges::equal(x.inputs, y.inputs, same_output) ||
        !same_nodes(x.controls, y.controls) || !has_attrs_of(x, y) || !has_attrs_of(y, x)) {
      return false;
    }
  }
  return std::ranges::equal(first.results, second.results, same_output) &&
         same_nodes(first.effects, second.effects);
}

void add_function(FunctionLibrary& library, const std::shared_ptr<const Function>& function,
                  const FunctionLibrary& callees) {
  FunctionLibrary added;
  if (!callees.empty()) {
    added = functions_used(function->body().nodes, callees);
    const Node gradient{.op = function->traits().gradient};
    added.merge(functions_used({&gradient, 1}, callees));
  }
  added[function->name()] = function;
  for (const auto& [name, candidate] : added) {
    const auto held = library.find(name);
    if (held == library.end()) continue;
    require(same_body(*held->second, *candidate),
            "cannot add the function '{}': another one of that name is there, with another body",
            name);
    const std::string& old_gradient = held->second->traits().gradient;
    const std::string& gradient = candidate->traits().gradient;
    require(old_gradient.empty() || gradient.empty() || old_gradient == gradient,
            "the function '{}' already has the gradient '{}'", name, old_gradient);
  }
  for (const auto& [name, candidate] : added) {
    if (!candidate->traits().gradient.empty()) library[name] = candidate;
  }
  library.merge(added);
}

}  // namespace tenon::core
