// SavedModels of functions over eager variables. The functions are called in a new graph, whose
// session holds what the variables hold now.
#include <algorithm>
#include <cctype>
#include <set>

#include "api/handles.h"
#include "base/fail.h"
#include "ops/emit/emit.h"
#include "ops/state/trainable.h"
#include "ops/state/variable.h"
#include "runtime/eager_builder.h"
#include "tenon/array.h"
#include "tenon/save.h"

namespace tenon {
namespace {

/// TensorFlow takes only some characters in a node's name, and eager names are free.
std::string as_node_name(std::string name) {
  const auto is_plain = [](unsigned char c) { return c < 128 && std::isalnum(c) != 0; };
  std::ranges::replace_if(
      name, [&](char c) { return !is_plain(c) && c != '/' && c != '.' && c != '-'; }, '_');
  return !name.empty() && is_plain(name[0]) ? name : "v" + name;
}

/// `given`, or else the names that the function has for these.
std::vector<std::string> keys_for(std::vector<std::string> given, std::vector<std::string> own,
                                  std::string_view side) {
  require(given.empty() || given.size() == own.size(), "it has {} {}, but {} keys for them",
          own.size(), side, given.size());
  std::vector<std::string> keys = std::move(given.empty() ? own : given);
  std::set<std::string> seen;
  for (const std::string& key : keys) {
    require(!key.empty() && seen.insert(key).second, "its {} need keys that differ", side);
  }
  return keys;
}

class FunctionExport {
 public:
  SignatureValues add(const std::string& key, const SavedFunction& saved) {
    const std::vector<Spec> specs = saved.function.arguments();
    std::vector<std::string> names;
    names.reserve(specs.size());
    for (const Spec& spec : specs) names.push_back(spec.name);
    names = keys_for(saved.inputs, names, "inputs");

    SignatureValues signature;
    std::vector<Operand> arguments;
    for (size_t i = 0; i < specs.size(); ++i) {
      const Value input =
          graph_.input(free_name(key + "_" + names[i]), specs[i].dtype, specs[i].shape);
      arguments.emplace_back(signature.inputs[names[i]] = input);
    }
    for (const Value& capture : saved.function.captures()) arguments.emplace_back(copy_of(capture));
    const core::FunctionState& state = Handles::unwrap(saved.function);
    const std::vector<Value> results =
        graph_.call(Handles::wrap(state.function, state.library), arguments);

    names.clear();
    for (size_t i = 0; i < saved.function.results().size(); ++i) {
      names.push_back(fmt::format("output_{}", i));
    }
    names = keys_for(saved.outputs, names, "outputs");
    for (size_t i = 0; i < names.size(); ++i) signature.outputs[names[i]] = results[i];
    return signature;
  }

  Session session() const {
    Session session(graph_);
    Handles::unwrap(session).enter([&](core::Environment& environment) {
      for (const auto& [source, copy] : variables_) {
        const core::Node& handle = core::producer_of(core::variable_behind(copy).value());
        core::variable_for(handle, environment.resources())->assign(source->snapshot());
      }
    });
    return session;
  }

 private:
  std::string free_name(const std::string& name) {
    return Handles::unwrap(graph_).unused_name(as_node_name(name));
  }

  Value copy_of(const Value& capture) {
    core::GraphBuilder& owner = core::GraphBuilder::owner(capture);
    require(owner.is_eager(),
            "it uses '{}', which belongs to a graph: call it in that graph, and save the session",
            capture.name());
    const Tensor held = static_cast<core::EagerBuilder&>(owner).read(capture);
    if (!kObjects.contains(held.dtype())) return Handles::unwrap(graph_).constant(held);
    const auto variable = std::dynamic_pointer_cast<core::Variable>(*storage<ObjectPtr>(held));
    if (!variable) {
      fail(Code::kUnimplemented, "it uses '{}', and of eager state only variables can be saved",
           capture.name());
    }
    Value& copy = variables_[variable];
    if (copy.is_valid()) return copy;
    // The values go into the checkpoint, so the graph holds only the recipe for zeros.
    const Value zeros =
        broadcast_to(graph_.constant(Tensor(variable->dtype(), {})), variable->shape());
    return copy = graph_.variable(free_name(variable->name()), zeros,
                                  {.trainable = core::is_trainable(core::producer_of(capture))});
  }

  Graph graph_;
  std::map<std::shared_ptr<core::Variable>, Value> variables_;
};

}  // namespace

void save_function(const SavedFunction& function, const std::string& folder) {
  save_functions({{"serving_default", function}}, folder);
}

void save_functions(const std::map<std::string, SavedFunction>& functions,
                    const std::string& folder) {
  require(core::GraphBuilder::open_trace() == nullptr, "a traced function cannot save a model");
  FunctionExport exported;
  SavedModelOptions options;
  for (const auto& [key, function] : functions) {
    try {
      options.signatures[key] = exported.add(key, function);
    } catch (const std::exception&) {
      throw current_error(fmt::format("the function for the signature '{}'", key));
    }
  }
  save_model(exported.session(), folder, options);
}

}  // namespace tenon
