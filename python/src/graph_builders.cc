// Graphs and values themselves, and what works on whole pieces of graph: functions, derivatives,
// optimisers and the evaluator.
#include <cfenv>

#include "api/handles.h"
#include "builders.h"
#include "drawing/dot.h"
#include "models/endpoints.h"
#include "ops/emit/emit.h"
#include "ops/registry.h"
#include "runtime/eager_builder.h"
#include "runtime/tape.h"
#include "tenon/tenon.h"

namespace tenon::python {
namespace {

using core::GraphBuilder;
using V = const Value&;
using O = const Operand&;
using G = const Graph&;
using Text = const std::string&;
using Renames = std::map<std::string, std::string>;

/// Whether the value belongs to a trace that has ended.
bool is_spent(V value) {
  try {
    GraphBuilder::owner(value).require_usable();
    return false;
  } catch (const Error&) {
    return true;
  }
}

void add_values(Builders& to) {
  to.helper("as_dtype", [](DType dtype) { return dtype; });
  to.helper("dtype", [](V value) { return value.dtype(); });
  to.helper("shape", [](V value) { return value.shape(); });
  to.helper("name", [](V value) { return value.name(); });
  to.helper("graph", [](V value) { return value.graph(); });
  to.helper("place", [](V value) { return GraphBuilder::place_of(value).node; });
  to.helper("is_eager", is_eager);
  to.helper("is_spent", is_spent);
  to.helper("is_variable", [](V value) { return core::variable_behind(value).has_value(); });
  to.helper("is_tracing", [] { return GraphBuilder::open_trace() != nullptr; });
  to.builder("to_tensor", [](V value) { return tenon::to_tensor(value); });
  to.builder("peek", [](V value) {
    if (!is_eager(value)) return tenon::to_tensor(value);
    return static_cast<core::EagerBuilder&>(GraphBuilder::owner(value)).read(value).clone();
  });
  to.helper("is_taping", [] { return core::Tape::current() != nullptr; });
  to.helper("name_in_session", [](V value, const Session& session) {
    check_origin(value, session.graph());
    return value.name();
  });
  to.helper("name_in_graph", [](V value, G graph) {
    check_origin(value, graph);
    return value.name();
  });
  to.builder("snapshot", core::snapshot);
  to.builder("named", named);
  to.builder("assign", assign);
  to.builder("group", group);
}

/// If `outputs` is empty, the graph's likely outputs are drawn.
std::string draw(G source, const Renames& inputs, const Renames& outputs, int depth) {
  const core::Graph& graph = Handles::unwrap(source).graph();
  core::DrawOptions options{.depth = depth};
  for (const auto& [key, name] : inputs) {
    const core::Output tensor = graph.output_named(name);
    // A signature may have two keys for one tensor.
    if (std::ranges::count(options.inputs, tensor, &core::DrawnTensor::tensor) > 0) continue;
    options.inputs.push_back({key, tensor, source.value(name).shape()});
  }
  for (const auto& [key, name] : outputs)
    options.outputs.push_back({key, graph.output_named(name)});
  if (outputs.empty()) {
    for (const core::Output tensor : core::likely_outputs(graph)) {
      options.outputs.push_back({graph[tensor.node].name, tensor});
    }
  }
  return options.outputs.empty() ? to_dot(source) : core::to_dot(graph, options);
}

void add_graphs(Builders& to) {
  to.helper("new_graph", [] { return box(Graph()); });
  to.helper("eager_graph", [] { return Graph(Eager()); });
  to.job("load_graph", Graph::load);
  to.job("parse_graph", [](const Bytes& bytes) { return Graph::parse(bytes.content); });
  to.helper("graph_id",
            [](G graph) { return reinterpret_cast<intptr_t>(&Handles::unwrap(graph)); });
  to.helper("input", [](Graph graph, Text name, DType dtype, const Shape& shape) {
    return graph.input(name, dtype, shape);
  });
  to.helper("constant", [](Graph graph, nb::handle data, std::optional<DType> dtype) {
    return graph.constant(to_tensor(data, dtype.value_or(DType::kInvalid)));
  });
  to.builder("variable", [](Graph graph, Text name, O initial, bool trainable) {
    return graph.variable(name, initial, {trainable});
  });
  to.helper("value", [](G graph, Text name) { return graph.value(name); });
  to.helper("variables", [](G graph) { return graph.variables(); });
  to.helper("nodes", [](G graph) {
    nb::list nodes;
    for (const NodeInfo& node : graph.nodes()) nodes.append(to_tuple(node.name, node.op));
    return nodes;
  });
  to.helper("finalize", [](Graph graph) { graph.finalize(); });
  to.helper("is_finalized", [](G graph) { return graph.is_finalized(); });
  to.helper("simplify", [](const Values& outputs, const Values& inputs) {
    return simplify(outputs.at(0).graph(), outputs, {inputs});
  });
  to.helper("graph_to_dot", [](G graph) { return to_dot(graph); });
  to.helper("draw", draw);
}

nb::list from_specs(const std::vector<Spec>& specs) {
  nb::list pairs;
  for (const Spec& spec : specs) pairs.append(to_tuple(spec.dtype, spec.shape));
  return pairs;
}

/// A run flushes denormal floats to zero, which Python's code does not expect.
class OrdinaryFloats {
 public:
  OrdinaryFloats() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~OrdinaryFloats() { std::fesetenv(&saved_); }
  OrdinaryFloats(const OrdinaryFloats&) = delete;
  OrdinaryFloats& operator=(const OrdinaryFloats&) = delete;

 private:
  std::fenv_t saved_{};
};

Value add_host_callback(const Values& inputs, DType dtype, const Shape& shape,
                        const std::shared_ptr<nb::handle>& function) {
  return host_callback(inputs, dtype, shape, [function, dtype](const std::vector<Tensor>& given) {
    const nb::gil_scoped_acquire held;
    const OrdinaryFloats ordinary;
    const nb::object result = (*function)(*to_python(given));
    return to_tensor(result, dtype);
  });
}

/// A reference to a Python object that takes the GIL when it is dropped, so any thread may hold it.
std::shared_ptr<nb::handle> share(nb::handle object) {
  return {new nb::handle(object.inc_ref()), [](const nb::handle* shared) {
            if (nb::is_alive()) {
              const nb::gil_scoped_acquire held;
              shared->dec_ref();
            }
            delete shared;
          }};
}

void add_functions(Builders& to) {
  using F = const Function&;
  using Code = const Callable&;
  using Operands = const std::vector<Operand>&;
  to.helper("spec",
            [](DType dtype, const Shape& shape, Text name) { return Spec{dtype, shape, name}; });
  to.helper("trace_function", [](Text name, const std::vector<Spec>& arguments, Code code) {
    return trace(name, arguments, code);
  });
  to.helper("parse_function", [](const Bytes& bytes, const std::vector<Function>& callees) {
    return Function::parse(bytes.content, callees);
  });
  to.helper("serialize_function", [](F function) { return Bytes{function.serialize()}; });
  to.helper("function_name", [](F function) { return function.name(); });
  to.helper("arguments", [](F function) { return from_specs(function.arguments()); });
  to.helper("results", [](F function) { return from_specs(function.results()); });
  to.helper("captures", [](F function) { return function.captures(); });
  to.helper("callees", [](F function) { return function.callees(); });
  to.helper("add_function", [](Graph graph, F function) { graph.add_function(function); });
  to.helper("functions", [](G graph) {
    std::map<std::string, Function> functions;
    for (Text name : graph.function_names()) functions.emplace(name, graph.function(name));
    return functions;
  });
  to.builder("call",
             [](Graph graph, F function, Operands given) { return graph.call(function, given); });

  to.builder("cond", cond);
  to.builder("while_loop", [](Code condition, Code body, const Values& initial,
                              std::optional<int64_t> limit, const std::vector<Shape>& shapes) {
    return while_loop(condition, body, {initial.begin(), initial.end()}, {limit, shapes});
  });
  to.builder("scan", [](Code step, Operands initial, const Values& xs, int64_t axis, bool reverse) {
    return scan(step, initial, xs, {axis, reverse});
  });
  to.builder("fold", [](Code step, Operands initial, const Values& xs, int64_t axis, bool reverse) {
    return fold(step, initial, xs, {axis, reverse});
  });
  using Axes = const std::vector<std::optional<int64_t>>&;
  to.builder("vmap", [](const Values& stacks, F function, Axes in_axes, Axes out_axes) {
    return vmap(function, stacks, {in_axes, out_axes});
  });
  to.helper("ops_with_batching_rules", [] {
    std::vector<std::string> names;
    for (const core::Op* op : core::builtin_ops().all()) {
      if (op->vmap != nullptr && !op->is_internal()) names.emplace_back(op->name());
    }
    return names;
  });
  to.builder("jacobians", jacobians);
  to.builder("custom_vjp", custom_vjp);
  to.helper("share", share);
  to.builder("host_callback", add_host_callback);
  to.builder("debug_print", [](V x, Text label, int64_t edge_items) {
    return debug_print(x, {label, edge_items});
  });
}

void add_training(Builders& to) {
  to.helper("open_tape", [] { return std::make_shared<Tape>(); });
  to.builder("gradients", gradients);
  to.builder("vjp", vjp);
  to.builder("jvp", jvp);
}

void add_evaluator(Builders& to) {
  to.helper(
      "evaluator", [](const Values& outputs, const std::optional<Session>& session, int threads) {
        return session ? Evaluator(outputs, *session) : Evaluator(outputs, {.threads = threads});
      });
  to.helper("tensor", [](nb::handle data, DType dtype) { return box(to_tensor(data, dtype)); });
  to.job("assign_tensor",
         [](Evaluator self, V target, const Tensor& given) { self.assign(target, given); });
  to.job("assign_value", [](Evaluator self, V target, V given) { self.assign(target, given); });
  to.job("feed_back", [](Evaluator self, V source, V target) { self.feed_back(source, target); });
  to.job("read", [](Evaluator self, V value) { return self.value(value); });
  to.job("evaluate", [](Evaluator self) { return self.evaluate(); });
  to.job("step", [](Evaluator self) { return self.step(); });
  to.job("freeze", [](Evaluator self, V value) { self.freeze(value); });
  to.job("unfreeze", [](Evaluator self, V value) { self.unfreeze(value); });
  to.job("keep", [](Evaluator self, V value) { self.keep(value); });
  to.helper("status", [](const Evaluator& self, V value) {
    const ValueStatus is = self.status(value);
    return to_tuple(is.shape, is.is_valid, is.is_kept, is.is_frozen, is.block, is.runs);
  });
  to.helper("describe", [](const Evaluator& self, V value) { return self.describe(value); });
  to.helper("activation_bytes", [](const Evaluator& self) { return self.activation_bytes(); });
  to.helper("evaluator_to_dot", [](const Evaluator& self) { return to_dot(self); });
}

}  // namespace

void add_graph_builders(Builders& to) {
  add_values(to);
  add_graphs(to);
  add_functions(to);
  add_training(to);
  add_evaluator(to);
}

}  // namespace tenon::python
