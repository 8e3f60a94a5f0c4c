// Functions: making them from graphs, their FunctionDefs, and a graph's library.
#include <set>
#include <unordered_map>

#include "c_api/graph.h"
#include "ops/registry.h"
#include "protos/function_def.h"
#include "protos/function_edits.h"
#include "protos/node_def.h"
#include "transforms/prune.h"

using namespace tenon;
using namespace tenon::c_api;

namespace {

/// Copies chosen nodes of a graph into a body, with arguments in place of chosen tensors.
class BodyCopier {
 public:
  explicit BodyCopier(TF_Graph& graph) : graph_(graph) {}

  void add_argument(core::Output tensor) {
    const core::Fact& fact = graph_.builder->fact(require_value(tensor));
    core::Node argument = core::make_argument(std::ssize(body_.nodes), fact.dtype);
    argument.name = graph_.nodes()[tensor.node].name;
    const core::Output added = append(body_, std::move(argument));
    require(arguments_.emplace(std::pair(tensor.node, tensor.index), added).second,
            "'{}' is given twice as an input", graph_.nodes().name_of(tensor));
  }

  void add_node(core::NodeId id) {
    if (!copies_.contains(id)) copies_[id] = append(body_, with_defaults(graph_.nodes()[id])).node;
  }

  void add_all_but_arguments() {
    for (core::NodeId id = 0; id < graph_.nodes().size(); ++id) {
      if (!argument_from(id)) {
        add_node(id);
      } else if (const auto& dtypes = graph_.operation(id)->output_dtypes()) {
        require(dtypes->size() == 1, "{} gives an input and has other outputs, so list the body",
                describe(graph_.nodes()[id]));
      }
    }
  }

  /// Also states the results' dtypes in `options`.
  core::Body finish(const std::vector<core::Output>& results, std::span<const core::NodeId> effects,
                    core::FunctionOptions& options) && {
    for (core::Node& node : body_.nodes) {
      for (core::Output& input : node.inputs) input = copy_of(input);
      for (core::NodeId& control : node.controls) {
        const auto argument = copies_.contains(control) ? std::nullopt : argument_from(control);
        control = argument ? *argument : copy_of(control);
      }
    }
    for (const core::Output result : results) {
      body_.results.push_back(copy_of(require_value(result)));
      options.result_dtypes.push_back(graph_.builder->fact(result).dtype);
    }
    for (const core::NodeId effect : effects) body_.effects.push_back(copy_of(effect));
    return std::move(body_);
  }

 private:
  core::Output require_value(core::Output tensor) const {
    const auto& dtypes = graph_.operation(tensor.node)->output_dtypes();
    require(!dtypes || (*dtypes)[tensor.index] < kReferenceOffset,
            "'{}' is a reference, which a function cannot take or give",
            graph_.nodes().name_of(tensor));
    return tensor;
  }

  std::optional<core::NodeId> argument_from(core::NodeId id) const {
    const auto found = arguments_.lower_bound({id, 0});
    if (found == arguments_.end() || found->first.first != id) return std::nullopt;
    return found->second.node;
  }

  core::NodeId copy_of(core::NodeId id) const {
    const auto found = copies_.find(id);
    require(found != copies_.end(), "the function needs {}, which is not an input or in its body",
            describe(graph_.nodes()[id]));
    return found->second;
  }

  core::Output copy_of(core::Output tensor) const {
    const auto found = arguments_.find({tensor.node, tensor.index});
    return found != arguments_.end() ? found->second
                                     : core::Output{copy_of(tensor.node), tensor.index};
  }

  TF_Graph& graph_;
  core::Body body_;
  std::map<std::pair<core::NodeId, int32_t>, core::Output> arguments_;
  std::unordered_map<core::NodeId, core::NodeId> copies_;
};

std::vector<std::string> names_of(const char* const* names, int count) {
  std::vector<std::string> result;
  for (const char* name : array_of(names, names != nullptr ? count : 0, "names")) {
    result.emplace_back(text_of(name, "a name"));
  }
  return result;
}

std::vector<core::NodeId> ids_of(const TF_Graph& graph, const TF_Operation* const* opers,
                                 int count) {
  std::vector<core::NodeId> ids;
  for (const auto* oper : array_of(opers, count, "operations")) ids.push_back(graph.locate(oper));
  return ids;
}

/// A function that uses another as an op knows that one's outputs only by name. So it is decoded
/// again whenever one of them comes.
void add_to_library(TF_Graph& graph, const std::shared_ptr<const core::Function>& function) {
  core::FunctionLibrary& library = graph.nodes().functions;
  if (!library.emplace(function->name(), function).second) return;
  std::set<std::string> callers;
  for (const core::Node& node : function->body().nodes) {
    if (node.def != nullptr) continue;
    callers.insert(function->name());
    if (!library.contains(node.op)) graph.early_callers.emplace(node.op, function->name());
  }
  const auto [first, last] = graph.early_callers.equal_range(function->name());
  for (auto entry = first; entry != last; ++entry) callers.insert(entry->second);
  for (const std::string& name : callers) library[name] = core::linked(*library[name], library);
}

void require_room(const core::FunctionLibrary& library, const core::Function& function) {
  require(core::builtin_ops().find(function.name()) == nullptr,
          "the function '{}' has the name of an op", function.name());
  const auto held = library.find(function.name());
  require(held == library.end() || same_body(*held->second, function),
          "the graph already has another function named '{}'", function.name());
  function.body();  // Throws if it is damaged.
}

const core::Function& function_of(const TF_Function* function) {
  return *deref(function, "the function").function;
}

}  // namespace

TF_Function* TF_GraphToFunction(const TF_Graph* graph, const char* name, unsigned char append_hash,
                                int num_opers, const TF_Operation* const* opers, int num_inputs,
                                const TF_Output* inputs, int num_outputs, const TF_Output* outputs,
                                const char* const* output_names, const TF_FunctionOptions* options,
                                const char* description, TF_Status* status) {
  return TF_GraphToFunctionWithControlOutputs(
      graph, name, append_hash, num_opers, opers, num_inputs, inputs, num_outputs, outputs,
      output_names, 0, nullptr, nullptr, options, description, status);
}

TF_Function* TF_GraphToFunctionWithControlOutputs(
    const TF_Graph* graph, const char* name, unsigned char append_hash, int num_opers,
    const TF_Operation* const* opers, int num_inputs, const TF_Output* inputs, int num_outputs,
    const TF_Output* outputs, const char* const* output_names, int num_controls,
    const TF_Operation* const* controls, const char* const* control_names,
    const TF_FunctionOptions* /*options*/, const char* description, TF_Status* status) {
  return guard(status, [&] {
    auto& source = const_cast<TF_Graph&>(deref(graph, "the graph"));  // Only caches will change.
    const auto lock = source.inspect();
    BodyCopier copier(source);
    for (const core::Output input : source.locate(inputs, num_inputs)) copier.add_argument(input);
    if (num_opers == -1) {
      copier.add_all_but_arguments();
    } else {
      for (const core::NodeId id : ids_of(source, opers, num_opers)) copier.add_node(id);
    }
    core::FunctionOptions options{.result_names = names_of(output_names, num_outputs),
                                  .effect_names = names_of(control_names, num_controls)};
    core::Body body = std::move(copier).finish(source.locate(outputs, num_outputs),
                                               ids_of(source, controls, num_controls), options);

    const core::FunctionLibrary& library = source.nodes().functions;
    std::string full_name(text_of(name, "the function's name"));
    const std::string wire = encode_function_def(
        *make_function(full_name, std::move(body), library, std::move(options)), library);
    if (append_hash != 0) full_name += fmt::format("_{:016x}", std::hash<std::string>()(wire));
    return new TF_Function{core::decode_function_def(
        core::with_title(wire, full_name, description != nullptr ? description : ""))};
  });
}

TF_Function* TF_FunctionImportFunctionDef(const void* proto, size_t proto_len, TF_Status* status) {
  return guard(status, [&] {
    return new TF_Function{blame_argument("the FunctionDef cannot be read", [&] {
      return core::decode_function_def(bytes_of(proto, proto_len, "bytes"));
    })};
  });
}

void TF_DeleteFunction(TF_Function* function) { delete function; }

const char* TF_FunctionName(TF_Function* function) {
  return function != nullptr ? function->function->name().c_str() : "";
}

void TF_FunctionToFunctionDef(TF_Function* function, TF_Buffer* function_def, TF_Status* status) {
  guard(status, [&] { fill_buffer(function_def, encode_function_def(function_of(function))); });
}

void TF_FunctionSetAttrValueProto(TF_Function* function, const char* name, const void* proto,
                                  size_t proto_len, TF_Status* status) {
  guard(status, [&] {
    auto& held = deref(function, "the function").function;
    held =
        with_attr(held, text_of(name, "the attribute's name"), parse_attr_value(proto, proto_len));
  });
}

void TF_FunctionGetAttrValueProto(TF_Function* function, const char* name, TF_Buffer* value,
                                  TF_Status* status) {
  guard(status, [&] {
    const core::Function& held = function_of(function);
    const core::AttrValue* found = held.attrs().find(text_of(name, "the attribute's name"));
    require(found != nullptr, "the function '{}' has no attribute named '{}'", held.name(), name);
    fill_buffer(value, encode_attr_value(*found));
  });
}

void TF_GraphCopyFunction(TF_Graph* graph, const TF_Function* function, const TF_Function* gradient,
                          TF_Status* status) {
  guard(status, [&] {
    const auto lock = deref(graph, "the graph").edit();
    core::FunctionLibrary& library = graph->nodes().functions;
    const std::string& name = function_of(function).name();
    require_room(library, *function->function);
    if (gradient == nullptr) return add_to_library(*graph, function->function);

    const std::string& gradient_name = gradient->function->name();
    require_room(library, *gradient->function);
    const auto held = library.find(name);
    const std::string old_gradient = held != library.end() ? held->second->traits().gradient : "";
    require(old_gradient.empty() || old_gradient == gradient_name,
            "the function '{}' already has the gradient '{}'", name, old_gradient);
    add_to_library(*graph, function->function);
    add_to_library(*graph, gradient->function);
    library[name] = with_gradient(library[name], gradient_name);
  });
}

int TF_GraphNumFunctions(TF_Graph* graph) {
  return guard(nullptr, [&] {
    const auto lock = deref(graph, "the graph").inspect();
    return static_cast<int>(graph->nodes().functions.size());
  });
}

int TF_GraphGetFunctions(TF_Graph* graph, TF_Function** functions, int room, TF_Status* status) {
  return guard(status, [&] {
    const auto lock = deref(graph, "the graph").inspect();
    const core::FunctionLibrary& library = graph->nodes().functions;
    return give_each(library, functions, room, TF_DeleteFunction, [&](const auto& entry) {
      return new TF_Function{with_gradient(as_decoded(entry.second, library), "")};
    });
  });
}
