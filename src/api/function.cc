#include "tenon/function.h"

#include <algorithm>
#include <atomic>
#include <cctype>
#include <mutex>

#include "api/handles.h"
#include "api/tracing.h"
#include "base/text.h"
#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "ops/registry.h"
#include "protos/function_def.h"
#include "tenon/eager.h"
#include "transforms/infer_shapes.h"

namespace tenon {
namespace core {
namespace {

/// The number that ends a traced function's name. It is a hash of the body, so functions with one
/// name are the same in any file, and exports are reproducible. It is large, so that it cannot
/// clash with TensorFlow's own numbers, which count up from zero.
uint64_t unique_number(const Function& function, const FunctionLibrary& library) {
  constexpr uint64_t kLeast = 100'000'000'000'000'000;
  try {
    return kLeast + std::hash<std::string>()(encode_function_def(function, library)) % (9 * kLeast);
  } catch (const Error&) {
    static std::atomic<uint64_t> unexportable = 0;
    return kLeast - ++unexportable;
  }
}

std::vector<DType> dtypes_of(const std::vector<ArgSchema>& args) {
  std::vector<DType> dtypes;
  dtypes.reserve(args.size());
  for (const ArgSchema& arg : args) dtypes.push_back(arg.dtype);
  return dtypes;
}

Node make_call(const Function& function) {
  const Schema& signature = function.signature();
  const auto is_generic = [](const ArgSchema& arg) { return !arg.type_attr.empty(); };
  if (std::ranges::any_of(signature.inputs, is_generic) ||
      std::ranges::any_of(signature.outputs, is_generic)) {
    fail(Code::kUnimplemented, "its dtypes depend on attributes");
  }
  return make_node(function.traits().is_stateful ? "StatefulPartitionedCall" : "PartitionedCall",
                   {},
                   {{"f", FunctionAttr{function.name()}},
                    {"Tin", dtypes_of(signature.inputs)},
                    {"Tout", dtypes_of(signature.outputs)}});
}

/// For a function that does not state its results' shapes, infers them from its arguments' shapes.
std::vector<Shape> infer_result_shapes(const Function& function, const FunctionLibrary& library) {
  std::vector<Shape> shapes(function.signature().outputs.size(), Shape::unknown());
  try {
    Graph graph;
    graph.functions = library;
    Node call = make_call(function);
    for (const NodeId id : argument_nodes(function.body())) {
      const Node& argument = function.body().nodes[id];
      Node source =
          make_node("Placeholder", {},
                    {{"dtype", argument.attr_value("T")}, {"shape", argument.attr_value("shape")}});
      if (argument.attrs.find(kHandleDTypes) != nullptr) {
        source = make_node("VarHandleOp", {},
                           {{"dtype", argument.attr<std::vector<DType>>(kHandleDTypes).at(0)},
                            {"shape", argument.attr<std::vector<Shape>>(kHandleShapes).at(0)},
                            {"shared_name", argument.name}});
      }
      source.name = argument.name;
      call.inputs.push_back({graph.add(std::move(source)), 0});
    }
    std::vector<Output> results(shapes.size(), {graph.add(std::move(call)), 0});
    for (int32_t i = 0; i < std::ssize(results); ++i) results[i].index = i;
    const std::vector<Fact> facts = infer_shapes(graph, {}, results);
    for (size_t i = 0; i < shapes.size(); ++i) shapes[i] = facts[i].shape;
  } catch (const Error&) {
    return shapes;  // A run reports what is wrong with the function.
  }
  return shapes;
}

Value to_argument(GraphBuilder& builder, const Operand& operand, const Spec& spec) {
  const OperandParts given(operand);
  if (spec.dtype == DType::kResource && !given.tensor.is_valid()) {
    const std::optional<Value> handle = variable_behind(given.value);
    if (handle && handle->dtype() == DType::kResource) return *handle;
  }
  if ((!given.is_untyped && given.dtype() != spec.dtype) ||
      !compatible(given.shape(), spec.shape)) {
    fail("its argument '{}' must be {}, but is {}", spec.name, describe(spec.dtype, spec.shape),
         describe(own_dtype(operand), given.shape()));
  }
  // The body may rely on the shape, so a run checks what cannot be checked now.
  const Value value = to_value(builder, operand, spec.dtype);
  return kObjects.contains(spec.dtype) ? value : with_shape(value, spec.shape);
}

/// If `builder` is null, the call goes to the builder of the arguments or else of the captures.
std::vector<Value> add_call(GraphBuilder* builder, const tenon::Function& function,
                            const std::vector<Operand>& arguments) try {
  const FunctionState& state = Handles::unwrap(function);
  const std::vector<Spec> specs = function.arguments();
  require(arguments.size() == specs.size(), "it takes {} argument{}, not {}", specs.size(),
          specs.size() == 1 ? "" : "s", arguments.size());
  if (builder == nullptr) builder = builder_for(arguments);
  if (builder == nullptr && !state.captures.empty()) builder = &GraphBuilder::of(state.captures[0]);
  require(builder != nullptr, "no argument is a value, so call it through a graph");

  Node node = make_call(*state.function);
  std::vector<Value> inputs;
  for (size_t i = 0; i < specs.size(); ++i) {
    inputs.push_back(to_argument(*builder, arguments[i], specs[i]));
  }
  std::vector<Value> results = apply_with_captures(*builder, std::move(node), std::move(inputs),
                                                   state.captures, state.library);
  if (!builder->is_eager()) {
    for (size_t i = 0; const Spec& result : function.results()) {
      builder->refine(builder->output(results[i++]), result.shape);
    }
  }
  return results;
} catch (const Error&) {
  throw current_error(fmt::format("cannot call '{}'", function.name()));
}

}  // namespace

std::shared_ptr<const Function> finish_named(Trace& trace, std::string_view name,
                                             const std::vector<Value>& results,
                                             const std::vector<Value>& captures,
                                             FunctionLibrary& library) {
  std::string stem = fmt::format("__inference_{}", name);
  std::ranges::replace_if(
      stem, [](unsigned char c) { return c > 127 || std::isalnum(c) == 0; }, '_');
  const FunctionLibrary& callees = trace.graph().functions;
  const std::shared_ptr<const Function> draft = trace.finish(stem, results, captures);
  Schema signature = draft->signature();
  signature.name = fmt::format("{}_{}", stem, unique_number(*draft, callees));
  auto function = std::make_shared<const Function>(
      std::move(signature), draft->attrs(), [draft] { return draft->body(); }, draft->traits());
  add_function(library, function, callees);
  return function;
}

std::vector<Value> apply_with_captures(GraphBuilder& builder, Node node, std::vector<Value> inputs,
                                       const std::vector<Value>& captures,
                                       const FunctionLibrary& library) {
  for (const Value& capture : captures) {
    GraphBuilder& owner = GraphBuilder::owner(capture);
    owner.require_usable();
    if (&owner == &builder || &builder == GraphBuilder::open_trace()) {
      inputs.push_back(capture);
      continue;
    }
    // The capture belongs to another graph, so it can only be copied, as a constant.
    const Tensor& known = fact_of(capture).value;
    require(known.is_valid() && !kObjects.contains(known.dtype()),
            "it has captured '{}', which belongs to another graph and is not a constant",
            capture.name());
    inputs.push_back(builder.constant(owner.is_eager() ? to_tensor(capture) : known));
  }
  return builder.apply(std::move(node), inputs, {}, library);
}

GraphBuilder* builder_for(const std::vector<Operand>& operands) {
  const auto is_value = [](const Operand& operand) {
    return !OperandParts(operand).tensor.is_valid();
  };
  return std::ranges::any_of(operands, is_value) ? &builder_of(operands)
                                                 : GraphBuilder::open_trace();
}

DType own_dtype(const Operand& operand) {
  const OperandParts parts(operand);
  if (!parts.is_untyped || parts.dtype() == DType::kBool) return parts.dtype();
  return parts.dtype() == f64 ? f32 : i32;
}

}  // namespace core

std::vector<Value> Callable::operator()(const std::vector<Value>& arguments) const {
  require(code_ != nullptr, "the function is empty");
  require(arity_ < 0 || arity_ == std::ssize(arguments),
          "the function takes {} value{}, but is given {}", arity_, arity_ == 1 ? "" : "s",
          arguments.size());
  return code_(arguments);
}

struct Function::Impl : core::FunctionState {
  mutable std::once_flag has_result_shapes = {};
  mutable std::vector<Shape> result_shapes = {};
};

Function Handles::wrap(core::FunctionState state) {
  auto impl = std::make_shared<Function::Impl>();
  static_cast<core::FunctionState&>(*impl) = std::move(state);
  return Function(std::move(impl));
}

Function Handles::wrap(const std::shared_ptr<const core::Function>& function,
                       const core::FunctionLibrary& callees) {
  core::FunctionState state{function};
  core::add_function(state.library, function, callees);
  return wrap(std::move(state));
}

const core::FunctionState& Handles::unwrap(const Function& function) { return *function.impl_; }

Function::Function(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

Function Function::parse(std::string_view bytes, const std::vector<Function>& callees) try {
  core::FunctionLibrary library;
  for (const Function& callee : callees) {
    core::add_function(library, callee.impl_->function, callee.impl_->library);
  }
  return Handles::wrap(core::decode_function_def(bytes, library), library);
} catch (const std::exception&) {
  throw current_error("the FunctionDef cannot be read");
}

std::string Function::serialize() const {
  return core::encode_function_def(*impl_->function, impl_->library);
}

const std::string& Function::name() const { return impl_->function->name(); }

std::vector<Spec> Function::arguments() const {
  const core::Body& body = impl_->function->body();
  const std::vector<core::NodeId> nodes = core::argument_nodes(body);
  std::vector<Spec> specs;
  for (size_t i = 0; i + impl_->captures.size() < nodes.size(); ++i) {
    const core::ArgSchema& arg = impl_->function->signature().inputs[i];
    specs.push_back({arg.dtype, body.nodes[nodes[i]].attr<Shape>("shape"), arg.name});
  }
  return specs;
}

std::vector<Spec> Function::results() const {
  const core::Function& function = *impl_->function;
  const std::vector<core::ArgSchema>& outputs = function.signature().outputs;
  std::call_once(impl_->has_result_shapes, [&] {
    const core::AttrValue* stated = function.attrs().find(core::kResultShapes);
    const bool is_stated = stated != nullptr && stated->holds<std::vector<Shape>>() &&
                           stated->get<std::vector<Shape>>().size() == outputs.size();
    impl_->result_shapes = is_stated ? stated->get<std::vector<Shape>>()
                                     : core::infer_result_shapes(function, impl_->library);
  });
  std::vector<Spec> specs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    specs.push_back({outputs[i].dtype, impl_->result_shapes[i], outputs[i].name});
  }
  return specs;
}

const std::vector<Value>& Function::captures() const { return impl_->captures; }

std::vector<Function> Function::callees() const {
  std::vector<Function> callees;
  for (const auto& [callee_name, callee] : impl_->library) {
    if (callee_name != name()) callees.push_back(Handles::wrap(callee, impl_->library));
  }
  return callees;
}

std::vector<Value> Function::call(const std::vector<Value>& arguments) const {
  return core::add_call(nullptr, *this, {arguments.begin(), arguments.end()});
}

Value Function::call_for_one(const std::vector<Operand>& arguments) const {
  const size_t count = impl_->function->signature().outputs.size();
  require(count <= 1, "'{}' has {} results: `call` gives them all", name(), count);
  return core::add_call(nullptr, *this, arguments)[0];
}

std::vector<Value> Graph::call(const Function& function, const std::vector<Operand>& arguments) {
  return core::add_call(&builder_->active(), function, arguments);
}

void Graph::add_function(const Function& function) {
  const core::FunctionState& state = Handles::unwrap(function);
  core::add_function(builder_->graph(), state.function, state.library);
}

Function Graph::function(std::string_view name) const {
  const core::FunctionLibrary& library = builder_->graph().functions;
  const auto found = library.find(name);
  if (found == library.end()) {
    fail(Code::kNotFound, "the graph has no function named '{}'{}", name,
         suggest(name, function_names()));
  }
  return Handles::wrap(found->second, library);
}

std::vector<std::string> Graph::function_names() const {
  std::vector<std::string> names;
  for (const auto& [name, function] : builder_->graph().functions) names.push_back(name);
  return names;
}

Function trace(std::string_view name, const std::vector<Spec>& arguments, const Callable& code) {
  const auto recording = std::make_shared<core::Trace>(fmt::format("the function '{}'", name));
  std::vector<Value> values;
  values.reserve(arguments.size());
  for (const Spec& spec : arguments) {
    values.push_back(recording->add_argument(spec.name, {spec.dtype, spec.shape}));
  }
  const std::vector<Value> results = recording->record(code, values);
  core::FunctionState state{.captures = recording->captures()};
  state.function = core::finish_named(*recording, name, results, state.captures, state.library);
  return Handles::wrap(std::move(state));
}

struct PolymorphicFunction::Impl {
  Impl(std::string label, Callable traced) : name(std::move(label)), code(std::move(traced)) {}

  /// Null if there is none yet. The mutex must be held.
  const Function* find(const std::vector<Spec>& arguments) const {
    const auto same = [](const Spec& a, const Spec& b) {
      return a.dtype == b.dtype && a.shape == b.shape;
    };
    for (const auto& [specs, function] : traces) {
      if (std::ranges::equal(specs, arguments, same)) return &function;
    }
    return nullptr;
  }

  const std::string name;
  const Callable code;
  std::mutex mutex;
  std::vector<std::pair<std::vector<Spec>, Function>> traces;
};

PolymorphicFunction::PolymorphicFunction(std::string name, Callable code)
    : impl_(std::make_shared<Impl>(std::move(name), std::move(code))) {}

Function PolymorphicFunction::concrete(const std::vector<Spec>& arguments) const {
  std::unique_lock lock(impl_->mutex);
  if (const Function* known = impl_->find(arguments)) return *known;
  // The code may call this function again, or wait for a thread that does.
  lock.unlock();
  const Function traced = trace(impl_->name, arguments, impl_->code);
  lock.lock();
  if (const Function* known = impl_->find(arguments)) return *known;
  return impl_->traces.emplace_back(arguments, traced).second;
}

std::vector<Function> PolymorphicFunction::concrete_functions() const {
  const std::lock_guard lock(impl_->mutex);
  std::vector<Function> functions;
  for (const auto& [specs, function] : impl_->traces) functions.push_back(function);
  return functions;
}

Function PolymorphicFunction::concrete_for(const std::vector<Operand>& arguments) const {
  std::vector<Spec> specs;
  specs.reserve(arguments.size());
  for (const Operand& argument : arguments) {
    specs.push_back({core::own_dtype(argument), OperandParts(argument).shape()});
  }
  return concrete(specs);
}

std::vector<Value> PolymorphicFunction::call(const std::vector<Value>& arguments) const {
  return concrete_for({arguments.begin(), arguments.end()}).call(arguments);
}

}  // namespace tenon
