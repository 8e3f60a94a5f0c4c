#include "tenon/graph.h"

#include "api/handles.h"
#include "base/fail.h"
#include "base/memory_files.h"
#include "formats/graph_def.h"
#include "formats/model_file.h"
#include "ops/builders/emit.h"
#include "ops/registry.h"
#include "transforms/prune.h"

namespace tenon {
namespace {

// The version of GraphDef, TensorFlow 2.19's, whose meaning built nodes have.
constexpr int32_t kProducerVersion = 2129;

Value add_named(core::GraphBuilder& builder, core::Node node, std::string name) {
  require(!name.empty(), "a name cannot be empty");
  node.name = std::move(name);
  return builder.add(std::move(node))[0];
}

}  // namespace

Graph Value::graph() const {
  return Handles::wrap(core::GraphBuilder::of(*this).shared_from_this());
}

Graph::Graph(std::shared_ptr<core::GraphBuilder> builder) : builder_(std::move(builder)) {}

Graph::Graph() : Graph(Handles::wrap(std::make_shared<core::Graph>())) {
  builder_->graph().versions.producer = kProducerVersion;
}

Graph Graph::load(const std::string& path) {
  return Handles::wrap(core::load_model({.path = path, .initialize = false}).graph);
}

Graph Graph::parse(std::string_view bytes) {
  // A frozen graph is mostly weights, so it is decoded where it lies.
  if (core::binary_format(bytes) == core::ModelFormat::kGraphDef) {
    try {
      return Handles::wrap(std::make_shared<core::Graph>(core::decode_graph_def(bytes)));
    } catch (const std::exception&) {
      throw current_error("the GraphDef cannot be read");
    }
  }
  const std::string name = "<bytes>";
  const std::shared_ptr<FileSystem> files = memory_files();
  files->write(name, {&bytes, 1});
  return Handles::wrap(core::load_model({.path = name, .files = files, .initialize = false}).graph);
}

std::vector<NodeInfo> Graph::nodes() const {
  std::vector<NodeInfo> nodes;
  nodes.reserve(builder_->graph().size());
  for (const core::Node& node : builder_->graph()) nodes.push_back({node.name, node.op});
  return nodes;
}

Value Graph::value(std::string_view name) const {
  return builder_->value(builder_->graph().output_named(name));
}

Value Graph::input(const std::string& name, DType dtype, const Shape& shape) {
  return add_named(*builder_,
                   core::make_node("Placeholder", {}, {{"dtype", dtype}, {"shape", shape}}), name);
}

Value Graph::constant(const Tensor& tensor) { return builder_->constant(tensor.clone()); }

Value Graph::variable(const std::string& name, const Operand& initial) {
  const OperandParts given(initial);
  const bool is_plain_float = given.is_untyped && given.dtype() == f64;
  const Value first = core::to_value(*builder_, initial, is_plain_float ? f32 : given.dtype());
  require(first.shape().is_known(), "the variable '{}' needs a known shape, not {}", name,
          first.shape());
  const core::Output source = builder_->output(first);
  for (const core::Node& node : core::cut(builder_->graph(), {}, {&source, 1}, {}).nodes) {
    require(!core::is_placeholder(node), "the variable '{}' cannot start from the input '{}'", name,
            node.name);
  }

  const core::Attrs attrs{
      {"dtype", first.dtype()}, {"shape", first.shape()}, {"shared_name", name}};
  const core::Output handle =
      builder_->output(add_named(*builder_, core::make_node("VarHandleOp", {}, attrs), name));
  const Value initializer =
      add_named(*builder_, core::make_node("AssignVariableOp", {handle, source}),
                builder_->unused_name(name + "/Assign"));
  builder_->graph().initializers.push_back(builder_->output(initializer).node);
  return add_named(*builder_,
                   core::make_node("ReadVariableOp", {handle}, {{"dtype", first.dtype()}}),
                   builder_->unused_name(name + "/Read"));
}

std::vector<Value> Graph::raw_op(std::string_view op, const std::vector<Operand>& inputs,
                                 const std::vector<Attribute>& attributes) {
  return core::emit_all(*builder_, op, inputs, core::to_attrs(op, attributes));
}

}  // namespace tenon
