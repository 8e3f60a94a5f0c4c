#include "protos/saved_gradients.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "codecs/wire.h"
#include "graph/custom_gradient.h"
#include "graph/graph.h"
#include "graph/known_ports.h"
#include "protos/meta_graph_fields.h"
#include "transforms/node_kinds.h"

namespace tenon::core {

/// What the object graph says of a function.
struct ConcreteFunction {
  /// The objects that are its last arguments.
  std::vector<int64_t> captures;
  /// For each item that it returned in Python, whether that was None.
  std::vector<bool> is_none;
};

namespace {

namespace structure_field {
enum : uint32_t { kNone = 1, kList = 51, kTuple = 52, kItem = 1 };  // The last is within those two.
}

/// A position among the objects of a SavedObjectGraph.
using ObjectId = int64_t;
/// The tensors of one function that stand for objects.
using ObjectTensors = std::map<ObjectId, Output>;

ConcreteFunction decode_concrete_function(std::string_view wire) {
  ConcreteFunction function;
  for (const WireField& field : WireFields(wire)) {
    if (!field.lists(object_graph_field::kBoundInput)) continue;
    field.for_each_integer([&](int64_t id) { function.captures.push_back(id); });
  }
  const auto add_item = [&](std::string_view item) {
    function.is_none.push_back(count_fields(item, structure_field::kNone) > 0);
  };
  const std::string_view results = find_bytes(wire, object_graph_field::kOutputSignature);
  for (const uint32_t sequence : {structure_field::kList, structure_field::kTuple}) {
    for_each_bytes(find_bytes(results, sequence), structure_field::kItem, add_item);
  }
  if (function.is_none.empty()) add_item(results);
  return function;
}

std::vector<int64_t> positions_between(int64_t first, int64_t end) {
  std::vector<int64_t> positions(end - first);
  std::iota(positions.begin(), positions.end(), first);
  return positions;
}

/// Makes a tensor an input of an IdentityN, unless it is one already, and gives its position.
int64_t pass_through(Node& node, Output tensor, DType dtype) {
  const auto position = std::ranges::find(node.inputs, tensor) - node.inputs.begin();
  if (position < std::ssize(node.inputs)) return position;
  node.inputs.push_back(tensor);
  auto dtypes = node.attr<std::vector<DType>>("T");
  dtypes.push_back(dtype);
  node.attrs.set("T", std::move(dtypes));
  // These list the old outputs.
  node.attrs.erase("_output_shapes");
  node.attrs.erase("_unheld_fields");
  return position;
}

}  // namespace

class SavedGradients::Index {
 public:
  Index(FunctionLibrary library, std::string_view object_graph) : library_(std::move(library)) {
    for (const auto& [name, function] : library_) {
      for (const std::string& type : function->traits().registered_as) {
        registered_.emplace(type, function.get());
      }
    }
    for_each_bytes(object_graph, object_graph_field::kFunction, [&](std::string_view wire) {
      const MapEntry entry = decode_map_entry(wire);
      concrete_.emplace(entry.key, decode_concrete_function(entry.value));
    });
    ObjectId id = 0;
    for_each_bytes(object_graph, object_graph_field::kObject, [&](std::string_view object) {
      const std::string_view tensor = find_bytes(object, object_field::kCapturedTensor);
      if (!tensor.empty()) {
        captured_[std::string(find_bytes(tensor, object_field::kTensorFunction))].emplace_back(
            id, find_bytes(tensor, object_field::kTensorName));
      }
      ++id;
    });
  }

  /// `find_object` gives the tensor that stands for an object beside the node, or `Output{}`.
  void attach(Node& node, FunctionRef<Output(ObjectId, DType)> find_object) const {
    const std::string* type = gradient_override(node);
    const auto registered = type != nullptr ? registered_.find(*type) : registered_.end();
    if (registered == registered_.end() || node.fault || gradient_function(node) != nullptr) return;
    const Schema& signature = registered->second->signature();
    const auto concrete = concrete_.find(signature.name);
    const std::span<const ObjectId> captures =
        concrete != concrete_.end() ? concrete->second.captures : std::span<const ObjectId>();

    // TensorFlow traces a gradient with the node's inputs standing for its cotangents.
    const int64_t count = std::ssize(node.inputs);
    std::optional<std::vector<int64_t>> inputs = differentiated_inputs(node, signature);
    if (!inputs || count + std::ssize(captures) != std::ssize(signature.inputs)) return;
    CustomGradient gradient{.function = signature.name, .inputs = std::move(*inputs)};
    for (int64_t i = 0; i < count; ++i) gradient.arguments.push_back({false, i});

    // What the gradient captures is passed through the node, so that every pass keeps it at hand.
    Node changed = node;
    for (const ObjectId object : captures) {
      if (node.op != "IdentityN") return;
      const DType dtype = signature.inputs[gradient.arguments.size()].dtype;
      const Output tensor = find_object(object, dtype);
      if (tensor.node == kNoNode) return;
      gradient.arguments.push_back({true, pass_through(changed, tensor, dtype)});
    }
    set_custom_gradient(changed, gradient);
    node = std::move(changed);
  }

  Body body_with_gradients(const Function& function) const {
    Body body = function.body();
    const ObjectTensors own = own_objects(function);
    for (NodeId id = 0; id < std::ssize(body.nodes); ++id) {
      attach(body.nodes[id], [&](ObjectId object, DType dtype) {
        const auto found = own.find(object);
        const Output tensor = found != own.end() ? found->second : handed_down(function, object);
        // Nodes are stored in the order in which they were made. A later one may read this one.
        const bool is_earlier = tensor.node != kNoNode && tensor.node < id;
        return is_earlier && gives(body.nodes[tensor.node], tensor.index, dtype) ? tensor
                                                                                 : Output{};
      });
    }
    return body;
  }

 private:
  /// A capture that does not fit must not keep the node from running, so it is checked first.
  bool gives(const Node& node, int32_t index, DType dtype) const {
    const auto outputs = known_outputs(node, library_);
    return outputs && index < std::ssize(*outputs) && (*outputs)[index].dtype == dtype;
  }

  /// The inputs that the gradient's results belong to, if the file tells.
  std::optional<std::vector<int64_t>> differentiated_inputs(const Node& node,
                                                            const Schema& gradient) const {
    const int64_t count = std::ssize(node.inputs);
    const int64_t results = std::ssize(gradient.outputs);
    const auto concrete = concrete_.find(gradient.name);
    if (concrete == concrete_.end()) {
      // tf.custom_gradient lists its function's results first, and gives those no gradient.
      const bool is_evident = results == count || (results == count - 1 && node.op == "IdentityN");
      return is_evident ? std::optional(positions_between(count - results, count)) : std::nullopt;
    }
    const std::vector<bool>& is_none = concrete->second.is_none;
    std::vector<int64_t> inputs = positions_between(0, std::ssize(is_none));
    std::erase_if(inputs, [&](int64_t i) { return is_none[i]; });
    if (std::ssize(is_none) != count || std::ssize(inputs) != results) return std::nullopt;
    return inputs;
  }

  /// The objects that the object graph places in the function itself.
  ObjectTensors own_objects(const Function& function) const {
    ObjectTensors tensors;
    if (const auto concrete = concrete_.find(function.name()); concrete != concrete_.end()) {
      // A decoded body starts with its arguments.
      const std::vector<ObjectId>& captures = concrete->second.captures;
      auto argument = std::ssize(function.signature().inputs) - std::ssize(captures);
      for (size_t i = 0; argument >= 0 && i < captures.size(); ++i) {
        tensors[captures[i]] = {static_cast<NodeId>(argument++), 0};
      }
    }
    const auto captured = captured_.find(function.name());
    if (captured == captured_.end()) return tensors;
    std::unordered_map<std::string_view, NodeId> ids;
    for (NodeId id = 0; const Node& node : function.body().nodes) ids[node.name] = id++;
    for (const auto& [object, name] : captured->second) {
      const TensorName tensor = parse_tensor_name(name);
      const auto found = ids.find(tensor.node);
      if (found != ids.end()) tensors[object] = {found->second, tensor.index};
    }
    return tensors;
  }

  /// The argument through which the function's callers hand it an object, or `Output{}`.
  Output handed_down(const Function& function, ObjectId object) const {
    std::call_once(has_followed_calls_, [&] { follow_calls(); });
    const auto tensors = reached_.find(function.name());
    if (tensors == reached_.end()) return {};
    const auto found = tensors->second.find(object);
    return found != tensors->second.end() ? found->second : Output{};
  }

  /// Each function is entered once, from the first caller that is found.
  void follow_calls() const {
    std::vector<std::string> pending;
    for (const auto& [name, function] : concrete_) {
      if (library_.contains(name) && reached_.try_emplace(name).second) pending.push_back(name);
    }
    while (!pending.empty()) {
      const Function& caller = find_function(library_, pending.back());
      pending.pop_back();
      try {
        ObjectTensors& tensors = reached_[caller.name()];
        tensors.merge(own_objects(caller));
        std::multimap<NodeId, std::pair<ObjectId, int32_t>> objects;
        for (const auto& [object, at] : tensors) objects.insert({at.node, {object, at.index}});
        for (const Node& node : caller.body().nodes) {
          for (const FunctionAttr& callee : callees_of(node, library_)) {
            if (!library_.contains(callee.name) || reached_.contains(callee.name)) continue;
            reached_[callee.name] = objects_in_call(node, callee.name, objects);
            pending.push_back(callee.name);
          }
        }
      } catch (const Error&) {
        continue;  // A damaged function is reported if it runs.
      }
    }
  }

  ObjectTensors objects_in_call(
      const Node& call, const std::string& callee,
      const std::multimap<NodeId, std::pair<ObjectId, int32_t>>& objects) const {
    const Functional kind = functional_kind(call, library_);
    const std::vector<ArgSchema>& parameters = find_function(library_, callee).signature().inputs;
    const NodeId first = kind == Functional::kBranches ? 1 : 0;
    ObjectTensors tensors;
    // Captures come last, so of two arguments with one value the later is the object.
    for (NodeId i = 0; i < std::ssize(parameters) && first + i < std::ssize(call.inputs); ++i) {
      // Other variables of a loop only start as the object.
      if (kind == Functional::kLoop && parameters[i].dtype != DType::kResource) continue;
      const Output input = call.inputs[first + i];
      for (auto [entry, end] = objects.equal_range(input.node); entry != end; ++entry) {
        if (entry->second.second == input.index) tensors[entry->second.first] = {i, 0};
      }
    }
    return tensors;
  }

  FunctionLibrary library_;  // As it was decoded.
  std::map<std::string_view, const Function*> registered_;
  std::map<std::string, ConcreteFunction, std::less<>> concrete_;
  /// By function, the objects that are tensors of it, with those tensors' names.
  std::map<std::string, std::vector<std::pair<ObjectId, std::string>>> captured_;
  mutable std::once_flag has_followed_calls_;
  mutable std::map<std::string, ObjectTensors> reached_;
};

SavedGradients::SavedGradients(const FunctionLibrary& library, std::string_view object_graph) {
  const auto is_registered = [](const auto& entry) {
    return !entry.second->traits().registered_as.empty();
  };
  if (std::ranges::any_of(library, is_registered)) {
    index_ = std::make_shared<const Index>(library, object_graph);
  }
}

void SavedGradients::attach(Node& node) const {
  if (index_) index_->attach(node, [](ObjectId, DType) { return Output{}; });
}

void SavedGradients::attach(FunctionLibrary& library) const {
  if (!index_) return;
  for (auto& [name, function] : library) {
    if (function->traits().encoded->find(kGradientOpType) == std::string::npos) continue;
    FunctionTraits traits = function->traits();
    traits.encoded = nullptr;
    traits.as_saved = function;
    function = std::make_shared<const Function>(
        function->signature(), function->attrs(),
        [index = index_, saved = function] { return index->body_with_gradients(*saved); },
        std::move(traits));
  }
}

}  // namespace tenon::core
