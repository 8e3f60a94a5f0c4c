#include "models/gradient_export.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "graph/custom_gradient.h"
#include "graph/node_sets.h"
#include "graph/op.h"
#include "models/restore_plan.h"
#include "ops/flow/control.h"
#include "ops/state/trainable.h"
#include "ops/state/variable.h"
#include "transforms/prune.h"

namespace tenon::core {
namespace {

/// The functions that are gradients of the nodes made for TensorFlow, each registered under the
/// name by which its node asks for it.
FunctionLibrary find_built_gradients(const FunctionLibrary& library) {
  FunctionLibrary gradients;
  for (const auto& [name, function] : library) {
    const std::shared_ptr<const std::string>& encoded = function->traits().encoded;
    if (encoded && encoded->find(kForTensorFlowOnly) == std::string::npos) continue;
    for (const Node& node : function->body().nodes) {
      if (!is_for_tensorflow_only(node) || gradient_override(node) == nullptr) continue;
      const std::string* wanted = gradient_function(node);
      const auto gradient = wanted != nullptr ? library.find(*wanted) : library.end();
      if (gradient == library.end()) continue;
      FunctionTraits traits = gradient->second->traits();
      traits.registered_as = {*gradient_override(node)};
      gradients[gradient->first] = with_traits(gradient->second, std::move(traits));
    }
  }
  return gradients;
}

/// Whether the node works only outside functions, or needs an object other than a variable.
bool needs_session(const Node& node) {
  return node.def == nullptr || flow_of(node) != Flow::kNone || is_placeholder(node) ||
         (node.def->effect == Effect::kHandle && node.inputs.empty());
}

class ObjectCollector {
 public:
  explicit ObjectCollector(const Graph& graph) : graph_(graph) {
    for (const Binding& binding : find_bindings(graph)) {
      const Node& node = graph[binding.variable];
      if (node.op != "VarHandleOp" || !binding.source.slice.empty()) continue;
      if (!positions_.emplace(variable_key(node), objects.variables.size()).second) continue;
      const DType dtype = node.attr<DType>("dtype");
      objects.variables.push_back({node.name, binding.source.key, dtype,
                                   declared_variable_shape(node),
                                   is_trainable(node) && kInexact.contains(dtype)});
    }
  }

  /// Returns false if no function can compute the signature.
  bool add_signature(const std::string& key, Signature signature) {
    std::ranges::sort(signature.inputs, {}, &SignatureEntry::key);
    std::ranges::sort(signature.outputs, {}, &SignatureEntry::key);
    std::vector<CutFeed> feeds;
    std::vector<Output> fetches;
    std::vector<NodeId> roots;
    FunctionOptions options;
    for (const SignatureEntry& input : signature.inputs) {
      feeds.push_back({graph_.output_named(input.tensor), input.dtype, input.shape});
    }
    for (const SignatureEntry& output : signature.outputs) {
      if (output.dtype == DType::kInvalid) return false;
      roots.push_back(fetches.emplace_back(graph_.output_named(output.tensor)).node);
      options.result_dtypes.push_back(output.dtype);
    }
    std::vector<size_t> captures;
    const std::vector<bool> is_needed = ancestors(graph_, std::move(roots));
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!is_needed[id] || graph_[id].op != "VarHandleOp") continue;
      const auto position = positions_.find(variable_key(graph_[id]));
      if (position == positions_.end()) return false;
      captures.push_back(position->second);
      feeds.push_back({{id, 0}, DType::kResource, Shape::scalar()});
    }

    // Fetching the feeds too keeps those that nothing reads.
    for (const CutFeed& feed : feeds) fetches.push_back(feed.tensor);
    Body body = cut(graph_, feeds, fetches, {});
    if (std::ranges::any_of(body.nodes, needs_session)) return false;
    for (size_t i = 0; i < captures.size(); ++i) {
      const ModelObjects::Variable& variable = objects.variables[captures[i]];
      Attrs& attrs = body.nodes[body.results[fetches.size() - captures.size() + i].node].attrs;
      attrs.set(kHandleDTypes, std::vector{variable.dtype});
      attrs.set(kHandleShapes, std::vector{variable.shape});
    }
    body.results.resize(signature.outputs.size());

    std::string name;
    for (size_t number = 0;
         name.empty() || graph_.functions.contains(name) || functions.contains(name); ++number) {
      name = fmt::format("__inference_signature_{}", number);
    }
    functions[name] = make_function(name, std::move(body), graph_.functions, std::move(options));
    objects.signatures.push_back({key, std::move(signature), name, std::move(captures)});
    return true;
  }

  ModelObjects objects;
  FunctionLibrary functions;

 private:
  const Graph& graph_;
  std::map<std::string, size_t> positions_;  // Among the objects' variables, by their keys.
};

/// TensorFlow 2 reads a variable only from a key with this ending.
void use_object_keys(std::vector<ModelObjects::Variable>& variables, Graph& graph,
                     std::span<SavedTensor> checkpoint) {
  constexpr std::string_view kEnding = "/.ATTRIBUTES/VARIABLE_VALUE";
  std::set<std::string> old_keys;
  for (ModelObjects::Variable& variable : variables) {
    if (variable.checkpoint_key.ends_with(kEnding)) continue;
    old_keys.insert(variable.checkpoint_key);
    variable.checkpoint_key += kEnding;
  }
  const auto renew = [&](std::string& key) {
    if (old_keys.contains(key)) key += kEnding;
  };
  for (SavedTensor& saved : checkpoint) renew(saved.name);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if ((node.op != "SaveV2" && node.op != "RestoreV2") || node.inputs.size() < 2) continue;
    Node& list = graph.edit(node.inputs[1].node);
    if (list.op != "Const" || list.fault) continue;
    Tensor keys = list.attr<Tensor>("value").clone();
    std::ranges::for_each(keys.values<std::string>(), renew);
    list.attrs.set("value", std::move(keys));
  }
}

}  // namespace

std::optional<ModelObjects> expose_custom_gradients(MetaGraph& meta,
                                                    std::span<SavedTensor> checkpoint) {
  if (!meta.init_ops.empty() || !meta.assets.empty()) return std::nullopt;
  FunctionLibrary gradients = find_built_gradients(meta.graph.functions);
  if (gradients.empty()) return std::nullopt;
  ObjectCollector collector(meta.graph);
  for (const auto& [key, signature] : meta.signatures) {
    if (!collector.add_signature(key, signature)) return std::nullopt;
  }
  for (const FunctionLibrary* added : {&gradients, &collector.functions}) {
    for (const auto& [name, function] : *added) meta.graph.functions[name] = function;
  }
  use_object_keys(collector.objects.variables, meta.graph, checkpoint);
  collector.objects.gradients = std::move(gradients);
  return std::move(collector.objects);
}

}  // namespace tenon::core
