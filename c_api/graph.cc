// Graphs as wholes, what is known of their tensors, and their gradients.
#include "c_api/graph.h"

#include <algorithm>
#include <unordered_set>

#include "c_api/attributes.h"
#include "codecs/tensor_proto.h"
#include "codecs/wire_writer.h"
#include "ops/flow/control.h"
#include "ops/registry.h"
#include "protos/function_edits.h"
#include "protos/graph_def.h"
#include "protos/graph_import.h"
#include "protos/node_def.h"
#include "protos/op_def.h"
#include "runtime/constant.h"
#include "tenon/array.h"
#include "transforms/composites/decompose.h"
#include "transforms/differentiate.h"
#include "transforms/extract.h"

using namespace tenon;
using namespace tenon::c_api;

namespace {

namespace handle_field {
enum : uint32_t { kIsSet = 1, kContents = 2 };
}
namespace contents_field {
enum : uint32_t { kShape = 1, kDType = 2 };
}

std::shared_ptr<core::GraphBuilder> builder_for(std::shared_ptr<core::Graph> graph) {
  auto builder = std::make_shared<core::GraphBuilder>(std::move(graph));
  builder->uses_recorded_shapes = true;
  return builder;
}

Shape known_shape(TF_Graph* handle, TF_Output output) {
  TF_Graph& graph = deref(handle, "the graph");
  const auto lock = graph.inspect();
  graph.refiner.catch_up(*graph.builder);
  return graph.builder->fact(graph.locate(output)).shape;
}

bool passes_handle_on(const core::Node& node) {
  const core::Flow flow = core::flow_of(node);
  return !node.inputs.empty() &&
         (node.op == "Identity" || flow == core::Flow::kEnter || flow == core::Flow::kSwitch);
}

/// Empty if nothing is known.
std::string find_handle_data(const TF_Graph& graph, core::Output handle) {
  for (core::NodeId steps = 0; steps < graph.nodes().size(); ++steps) {  // A cycle ends too.
    const auto given = graph.handle_data.find({handle.node, handle.index});
    if (given != graph.handle_data.end()) return given->second;
    const core::Node& node = graph.nodes()[handle.node];
    if (node.op == "VarHandleOp") {
      WireWriter contents;
      contents.bytes(contents_field::kShape, encode_shape_proto(node.attr<Shape>("shape")));
      contents.integer(contents_field::kDType, static_cast<int64_t>(node.attr<DType>("dtype")));
      return WireWriter()
          .integer(handle_field::kIsSet, 1)
          .bytes(handle_field::kContents, contents.take())
          .take();
    }
    if (!passes_handle_on(node)) break;
    handle = node.inputs[0];
  }
  return {};
}

std::string gradient_scope(const core::Graph& graph, const char* prefix) {
  const core::TakenNames taken(graph);
  if (prefix == nullptr) return taken.free_name("gradients");
  require(core::is_valid_node_name(prefix), "'{}' cannot be a prefix of names", prefix);
  require(!taken.contains(prefix), "the graph already uses the prefix '{}'", prefix);
  return prefix;
}

using NodeSet = std::unordered_set<core::NodeId>;

/// The nodes that the tensors are computed from, their own included.
NodeSet sources_of(const core::Graph& graph, std::vector<core::Output> pending) {
  NodeSet reached;
  while (!pending.empty()) {
    const core::NodeId id = pending.back().node;
    pending.pop_back();
    if (!reached.insert(id).second) continue;
    pending.insert(pending.end(), graph[id].inputs.begin(), graph[id].inputs.end());
  }
  return reached;
}

/// Those of `candidates` that are computed from the tensors.
std::vector<core::Node> dependents_of(TF_Graph& graph, const std::vector<core::Output>& tensors,
                                      NodeSet candidates) {
  graph.index_consumers();
  std::vector<TF_Input> pending;
  for (const auto [id, index] : tensors) {
    const std::vector<TF_Input>& readers = graph.operation(id)->readers[index];
    pending.insert(pending.end(), readers.begin(), readers.end());
  }
  std::vector<core::Node> found;
  while (!pending.empty()) {
    const TF_Operation& reader = *pending.back().oper;
    pending.pop_back();
    if (candidates.erase(reader.id) == 0) continue;
    found.push_back(*reader.node);
    for (const auto& [index, readers] : reader.readers) {
      pending.insert(pending.end(), readers.begin(), readers.end());
    }
  }
  return found;
}

/// TensorFlow refuses an x that no y comes from, where Tenon would give zeros.
void refuse_unconnected(TF_Graph& graph, const std::vector<core::Output>& ys,
                        const std::vector<core::Output>& xs) {
  const NodeSet sources = sources_of(graph.nodes(), ys);
  for (const core::Output x : xs) {
    require(sources.contains(x.node), "no y is computed from '{}'", graph.nodes().name_of(x));
  }
}

/// Sign is the one op for which TensorFlow's C API gives zeros, where Tenon gives no gradient.
bool passes_sign(TF_Graph& graph, core::Output x, const std::vector<core::Output>& ys) {
  return std::ranges::count(dependents_of(graph, {x}, sources_of(graph.nodes(), ys)), "Sign",
                            &core::Node::op) > 0;
}

std::vector<Value> values_of(core::GraphBuilder& builder,
                             const std::vector<core::Output>& outputs) {
  std::vector<Value> values;
  for (const core::Output output : outputs) values.push_back(builder.value(output));
  return values;
}

/// Without `weights`, each y counts once. The gradient of an x is invalid if every way to it is
/// stopped.
std::vector<Value> differentiate(core::GraphBuilder& builder, const std::string& scope,
                                 std::vector<Value> ys, const std::vector<Value>& xs,
                                 std::vector<Value> weights) {
  const std::unique_ptr<std::string, void (*)(std::string*)> leave_scope(
      &(builder.name_prefix = scope + "/"), [](std::string* prefix) { prefix->clear(); });
  try {
    while (weights.size() < ys.size()) weights.push_back(ones_like(ys[weights.size()]));
    // Nothing passes a StopGradient, so its dtype does not matter.
    for (size_t i = ys.size(); i-- > 0;) {
      if (kFloating.contains(ys[i].dtype()) ||
          builder.producer(builder.output(ys[i])).op != "StopGradient")
        continue;
      ys.erase(ys.begin() + static_cast<ptrdiff_t>(i));
      weights.erase(weights.begin() + static_cast<ptrdiff_t>(i));
    }
    core::check_floating(ys);
    core::check_floating(xs);
    core::check_pairs(ys, weights, "cotangent");
    if (ys.empty()) return std::vector<Value>(xs.size());
    core::Differentiation request{builder.graph()};
    return core::pull_back(request, ys, xs, weights);
  } catch (const Error& error) {
    // TensorFlow's code for an op without a gradient.
    throw Error(error.code() == Code::kUnimplemented ? Code::kNotFound : error.code(),
                error.what());
  }
}

}  // namespace

namespace tenon::c_api {

core::Node with_defaults(core::Node node) {
  if (node.def == nullptr) return node;
  std::vector<core::Attr> attrs;
  for (const core::AttrSchema& attr : node.def->signature().attrs) {
    if (attr.default_value) attrs.push_back({attr.name, *attr.default_value});
  }
  attrs.insert(attrs.end(), node.attrs.begin(), node.attrs.end());
  node.attrs = core::Attrs(std::move(attrs));
  return node;
}

core::AttrValue parse_attr_value(const void* proto, size_t length) {
  return blame_argument("the AttrValue cannot be read",
                        [&] { return core::decode_attr_value(bytes_of(proto, length, "bytes")); });
}

}  // namespace tenon::c_api

TF_Graph::TF_Graph() : builder(builder_for(std::make_shared<core::Graph>())) {
  nodes().versions.producer = core::kGraphDefVersion;
}

void TF_Graph::adopt(std::shared_ptr<core::Graph> loaded) {
  const auto lock = edit();
  require(nodes().size() == 0, "a model can be loaded only into an empty graph");
  builder = builder_for(std::move(loaded));
}

TF_Operation* TF_Graph::operation(core::NodeId id) {
  while (id >= std::ssize(operations_)) operations_.emplace_back(*this, operations_.size());
  return &operations_[id];
}

core::NodeId TF_Graph::locate(const TF_Operation* operation) const {
  const TF_Operation& given = deref(operation, "the operation");
  require(given.graph == this, "the operation '{}' belongs to another graph", given.node->name);
  return given.id;
}

core::Output TF_Graph::locate(TF_Output output) {
  const core::NodeId id = locate(output.oper);
  const TF_Operation::DTypes& dtypes = output.oper->output_dtypes();
  if (output.index < 0 || (dtypes && output.index >= std::ssize(*dtypes))) {
    fail(Code::kOutOfRange, "{} has no output {}", describe(nodes()[id]), output.index);
  }
  return {id, output.index};
}

std::vector<core::Output> TF_Graph::locate(const TF_Output* outputs, int count) {
  std::vector<core::Output> found;
  for (const TF_Output output : array_of(outputs, count, "tensors"))
    found.push_back(locate(output));
  return found;
}

void TF_Graph::index_consumers() try {
  for (; indexed_ < nodes().size(); ++indexed_) {
    TF_Operation* consumer = operation(indexed_);
    int position = 0;
    for (const auto [id, index] : consumer->node->inputs) {
      operation(id)->readers[index].push_back({consumer, position++});
    }
    for (const core::NodeId id : consumer->node->controls)
      operation(id)->waiters.push_back(consumer);
  }
} catch (...) {
  forget_consumers();  // A node that is half indexed would be listed twice.
  throw;
}

void TF_Graph::forget_consumers() {
  for (TF_Operation& known : operations_) {
    known.readers.clear();
    known.waiters.clear();
  }
  indexed_ = 0;
}

std::string TF_Graph::encode() const {
  core::Graph shown;
  for (const core::Node& node : nodes()) shown.add(with_defaults(node));
  shown.functions = nodes().functions;
  shown.versions = nodes().versions;
  return core::encode_graph_def(shown);
}

TF_Graph* TF_NewGraph() {
  return guard(nullptr, [] {
    const auto graph = std::make_shared<TF_Graph>();
    graph->client_reference = graph;
    return graph.get();
  });
}

void TF_DeleteGraph(TF_Graph* graph) {
  if (graph != nullptr) std::exchange(graph->client_reference, nullptr);
}

TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* name) {
  return guard(nullptr, [&] {
    const auto lock = deref(graph, "the graph").inspect();
    const core::NodeId id = graph->nodes().find(text_of(name, "the name"));
    return id == core::kNoNode ? nullptr : graph->operation(id);
  });
}

TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* position) {
  return guard(nullptr, [&] {
    const auto lock = deref(graph, "the graph").inspect();
    const bool is_past =
        std::cmp_greater_equal(deref(position, "the position"), graph->nodes().size());
    return is_past ? nullptr : graph->operation(static_cast<core::NodeId>((*position)++));
  });
}

void TF_GraphToGraphDef(TF_Graph* graph, TF_Buffer* graph_def, TF_Status* status) {
  guard(status, [&] {
    const auto lock = deref(graph, "the graph").inspect();
    fill_buffer(graph_def, graph->encode());
  });
}

void TF_GraphVersions(TF_Graph* graph, TF_Buffer* version_def, TF_Status* status) {
  guard(status, [&] {
    const auto lock = deref(graph, "the graph").inspect();
    fill_buffer(version_def, core::encode_versions(graph->nodes().versions));
  });
}

void TF_GraphGetOpDef(TF_Graph* graph, const char* op_name, TF_Buffer* op_def, TF_Status* status) {
  guard(status, [&] {
    const auto lock = deref(graph, "the graph").inspect();
    const core::FunctionLibrary& library = graph->nodes().functions;
    const auto function = library.find(text_of(op_name, "the op's name"));
    if (function != library.end()) {
      return fill_buffer(op_def, core::encode_op_def(*as_decoded(function->second, library)));
    }
    const core::Op* op = core::builtin_ops().find(op_name);
    if (op == nullptr || core::is_plan_only(*op)) {
      fail(Code::kNotFound, "there is no op or function named '{}'", op_name);
    }
    fill_buffer(op_def, core::encode_op_def(*op));
  });
}

TF_Buffer* TF_GetAllOpList() {
  return guard(nullptr, [] { return new_buffer(core::encode_op_list(core::builtin_ops())); });
}

int TF_GraphGetTensorNumDims(TF_Graph* graph, TF_Output output, TF_Status* status) {
  return guard(status, -1, [&] { return known_shape(graph, output).rank(); });
}

void TF_GraphGetTensorShape(TF_Graph* graph, TF_Output output, int64_t* dims, int num_dims,
                            TF_Status* status) {
  guard(status, [&] {
    const Shape shape = known_shape(graph, output);
    require(num_dims == shape.rank(), "the tensor has the rank {}, not {}", shape.rank(), num_dims);
    std::ranges::copy(shape, array_of(dims, std::ssize(shape.dims()), "dimensions").begin());
  });
}

void TF_GraphSetTensorShape(TF_Graph* graph, TF_Output output, const int64_t* dims, int num_dims,
                            TF_Status* status) {
  guard(status, [&] {
    const auto lock = deref(graph, "the graph").inspect();
    graph->builder->refine(graph->locate(output), shape_of(dims, num_dims));
  });
}

TF_Buffer* TF_GetHandleShapeAndType(TF_Graph* graph, TF_Output output) {
  return guard(nullptr, [&] {
    const auto lock = deref(graph, "the graph").inspect();
    const std::string data = find_handle_data(*graph, graph->locate(output));
    return data.empty() ? nullptr : new_buffer(data);
  });
}

void TF_SetHandleShapeAndType(TF_Graph* graph, TF_Output output, const void* proto,
                              size_t proto_len, TF_Status* status) {
  guard(status, [&] {
    const auto lock = deref(graph, "the graph").inspect();
    const core::Output handle = graph->locate(output);
    const std::string_view data = bytes_of(proto, proto_len, "bytes");
    const Shape held = blame_argument("the HandleData cannot be read", [&] {
      const std::string_view contents = find_bytes(data, handle_field::kContents);
      return contents.empty() ? Shape::unknown()
                              : decode_shape_proto(find_bytes(contents, contents_field::kShape));
    });
    graph->builder->refine(handle, Shape::unknown(), held);
    graph->handle_data[{handle.node, handle.index}] = data;
  });
}

unsigned char TF_TryEvaluateConstant(TF_Graph* graph, TF_Output output, TF_Tensor** result,
                                     TF_Status* status) {
  return guard(status, [&] {
    deref(result, "the place for the result") = nullptr;
    const auto lock = deref(graph, "the graph").inspect();
    const Tensor value = core::constant_value(*graph->builder, graph->locate(output));
    if (value.is_valid()) *result = from_tensor(value.clone());
    return value.is_valid();
  });
}

void TF_AddGradients(TF_Graph* graph, TF_Output* y, int ny, TF_Output* x, int nx, TF_Output* dx,
                     TF_Status* status, TF_Output* dy) {
  TF_AddGradientsWithPrefix(graph, nullptr, y, ny, x, nx, dx, status, dy);
}

void TF_AddGradientsWithPrefix(TF_Graph* graph, const char* prefix, TF_Output* y, int ny,
                               TF_Output* x, int nx, TF_Output* dx, TF_Status* status,
                               TF_Output* dy) {
  guard(status, [&] {
    const auto lock = deref(graph, "the graph").edit();
    const std::span results = array_of(dy, nx, "gradients");
    const std::vector<core::Output> ys = graph->locate(y, ny);
    const std::vector<core::Output> xs = graph->locate(x, nx);
    refuse_unconnected(*graph, ys, xs);
    graph->forget_consumers();  // A loop gains inputs when it is differentiated.
    core::GraphBuilder& builder = *graph->builder;
    const std::vector<Value> gradients = differentiate(
        builder, gradient_scope(graph->nodes(), prefix), values_of(builder, ys),
        values_of(builder, xs), values_of(builder, graph->locate(dx, dx != nullptr ? ny : 0)));
    for (size_t i = 0; i < xs.size(); ++i) {
      Value gradient = gradients[i];
      if (!gradient.is_valid() && passes_sign(*graph, xs[i], ys)) {
        gradient = zeros_like(builder.value(xs[i]));
      }
      results[i] =
          gradient.is_valid() ? graph->output(builder.output(gradient)) : TF_Output{nullptr, -1};
    }
  });
}
