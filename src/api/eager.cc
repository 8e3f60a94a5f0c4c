#include "tenon/eager.h"

#include "api/handles.h"
#include "api/tracing.h"
#include "protos/function_def.h"
#include "runtime/eager_builder.h"
#include "runtime/tape.h"

namespace tenon {
namespace {

core::EagerContext& context_in(const Graph& graph) {
  return static_cast<core::EagerBuilder&>(Handles::unwrap(graph)).context();
}

}  // namespace

Eager::Eager(const EagerOptions& options)
    : graph_(Handles::wrap(
          std::make_shared<core::EagerBuilder>(to_config({.threads = options.threads})))) {}

Value Eager::constant(const Tensor& tensor) const { return Graph(graph_).constant(tensor); }

Value Eager::variable(const std::string& name, const Operand& initial,
                      const VariableOptions& options) const {
  return Graph(graph_).variable(name, initial, options);
}

std::vector<Value> Eager::raw_op(std::string_view op, const std::vector<Operand>& inputs,
                                 const std::vector<Attribute>& attributes) const {
  return Graph(graph_).raw_op(op, inputs, attributes);
}

std::vector<Value> Eager::call(const Function& function,
                               const std::vector<Operand>& arguments) const {
  return Graph(graph_).call(function, arguments);
}

void Eager::add_function(const Function& function) const {
  const core::FunctionState& state = Handles::unwrap(function);
  context_in(graph_).change_functions([&](core::FunctionLibrary& library) {
    core::add_callable(library, state.function, state.library);
  });
}

std::string Eager::add_function(std::string_view function_def) const {
  std::string name;
  context_in(graph_).change_functions([&](core::FunctionLibrary& library) {
    std::shared_ptr<const core::Function> function;
    try {
      function = core::decode_function_def(function_def, library);
    } catch (const std::exception&) {
      throw current_error("the FunctionDef cannot be read");
    }
    core::add_callable(library, function, {});
    name = function->name();
  });
  return name;
}

bool Eager::has_function(std::string_view name) const {
  return context_in(graph_).function(name) != nullptr;
}

void Eager::remove_function(std::string_view name) const {
  context_in(graph_).change_functions([&](core::FunctionLibrary& library) {
    require(library.erase(std::string(name)) > 0, "there is no function named '{}' to remove",
            name);
  });
}

std::vector<Value> Eager::call(std::string_view name, const std::vector<Operand>& arguments) const {
  const std::shared_ptr<const core::Function> function = context_in(graph_).function(name);
  if (!function) fail(Code::kNotFound, "there is no function named '{}'", name);
  return call(Handles::wrap(function, context_in(graph_).function_with_callees(name)), arguments);
}

bool is_eager(const Value& value) { return core::GraphBuilder::owner(value).is_eager(); }

Tensor to_tensor(const Value& value) {
  if (!is_eager(value)) {
    fail(Code::kFailedPrecondition, "'{}' has no tensor: it belongs to a graph or a trace",
         value.name());
  }
  return static_cast<core::EagerBuilder&>(core::GraphBuilder::owner(value)).take_out(value).clone();
}

Tape::Tape() : tape_(core::Tape::open()) {}

Tape::~Tape() = default;

}  // namespace tenon
