// Building an operation.
#include "c_api/attributes.h"
#include "c_api/graph.h"
#include "c_api/node_checks.h"
#include "codecs/tensor_proto.h"
#include "graph/known_ports.h"
#include "ops/registry.h"
#include "protos/graph_import.h"

using namespace tenon;
using namespace tenon::c_api;

struct TF_OperationDescription {
  /// What was given for one of the op's arguments.
  struct Argument {
    std::vector<TF_Output> tensors;
    bool is_list;
  };

  TF_Graph* graph = nullptr;
  core::Node node;
  std::vector<Argument> arguments;
  std::vector<TF_Operation*> controls;
  std::vector<std::string> colocations;
  HeldFailure mistake;
};

namespace {

template <class Change>
void describe_with(TF_OperationDescription* desc, const Change& change) noexcept {
  if (desc != nullptr) desc->mistake.attempt(change);
}

void store_attr(TF_OperationDescription* desc, const char* name, core::AttrValue value) {
  deref(desc, "the description")
      .node.attrs.set(text_of(name, "the attribute's name"), std::move(value));
}

template <class Make>
void describe_attr(TF_OperationDescription* desc, const char* name, const Make& make) {
  describe_with(desc, [&] { store_attr(desc, name, make()); });
}

template <class Make>
void describe_attr(TF_OperationDescription* desc, const char* name, TF_Status* status,
                   const Make& make) {
  guard(status, [&] { store_attr(desc, name, make()); });
}

Shape parse_shape(const void* proto, size_t length) {
  return blame_argument("the TensorShapeProto cannot be read",
                        [&] { return decode_shape_proto(bytes_of(proto, length, "bytes")); });
}

/// Adds the inputs for one argument, and the attributes that they settle.
void add_argument(TF_Graph& graph, core::Node& node, const core::ArgSchema& arg,
                  const TF_OperationDescription::Argument& given) {
  const bool is_list = arg.is_type_list || !arg.count_attr.empty();
  require(given.is_list == is_list, "its input '{}' must be {}", arg.name,
          is_list ? "a list" : "one tensor, not a list");
  std::vector<DType> dtypes;
  for (const TF_Output tensor : given.tensors) {
    node.inputs.push_back(graph.locate(tensor));
    dtypes.push_back(graph.builder->fact(node.inputs.back()).dtype);
    const TF_Operation::DTypes& offered = tensor.oper->output_dtypes();
    require(!arg.is_ref || !offered || (*offered)[tensor.index] > kReferenceOffset,
            "its input '{}' must be a reference to a variable", arg.name);
  }
  const auto settle = [&](const std::string& name, core::AttrValue value) {
    if (!name.empty() && node.attrs.find(name) == nullptr) node.attrs.set(name, std::move(value));
  };
  settle(arg.count_attr, int64_t{std::ssize(dtypes)});
  if (arg.is_type_list) {
    settle(arg.type_attr, dtypes);
  } else if (!dtypes.empty() && dtypes[0] != DType::kInvalid) {
    settle(arg.type_attr, dtypes[0]);
  }
  require(core::arg_size(node, arg) == std::ssize(dtypes),
          "its input '{}' needs {} tensors, but was given {}", arg.name, core::arg_size(node, arg),
          dtypes.size());
}

core::NodeId add_node(TF_Graph& graph, TF_OperationDescription& desc) {
  core::Node node = desc.node;
  if (node.def != nullptr && node.def->is_internal()) node.def = nullptr;
  const core::Schema* signature = find_signature(node, graph.nodes().functions);
  // The builder refuses an unknown op, and suggests others.
  if (signature == nullptr) return graph.builder->output(graph.builder->add(node)[0]).node;
  require(desc.arguments.size() == signature->inputs.size(), "it takes {} inputs, but was given {}",
          signature->inputs.size(), desc.arguments.size());
  for (size_t i = 0; i < desc.arguments.size(); ++i) {
    add_argument(graph, node, signature->inputs[i], desc.arguments[i]);
  }
  for (const TF_Operation* control : desc.controls) node.controls.push_back(graph.locate(control));
  core::drop_repeats(node.controls);
  if (!desc.colocations.empty()) node.attrs.set("_class", std::move(desc.colocations));
  if (node.name.empty()) node.name = graph.builder->unused_name(node.op);
  check_new_node(*graph.builder, node);
  return graph.nodes().add(std::move(node));
}

}  // namespace

TF_OperationDescription* TF_NewOperation(TF_Graph* graph, const char* op_type, const char* name) {
  auto* desc = guard(nullptr, [] { return new TF_OperationDescription(); });
  describe_with(desc, [&] {
    desc->graph = &deref(graph, "the graph");
    desc->node = core::make_node(text_of(op_type, "the op's type"));
    desc->node.name = text_of(name, "the operation's name");
  });
  return desc;
}

void TF_SetDevice(TF_OperationDescription* desc, const char* device) {
  describe_with(desc, [&] { desc->node.device = text_of(device, "the device"); });
}

void TF_AddInput(TF_OperationDescription* desc, TF_Output input) {
  describe_with(desc, [&] { desc->arguments.push_back({{input}, false}); });
}

void TF_AddInputList(TF_OperationDescription* desc, const TF_Output* inputs, int count) {
  describe_with(desc,
                [&] { desc->arguments.push_back({list_of<TF_Output>(inputs, count), true}); });
}

void TF_AddControlInput(TF_OperationDescription* desc, TF_Operation* input) {
  describe_with(desc, [&] { desc->controls.push_back(input); });
}

void TF_ColocateWith(TF_OperationDescription* desc, TF_Operation* oper) {
  describe_with(desc, [&] {
    desc->colocations.push_back("loc:@" + deref(oper, "the operation").node->name);
  });
}

void TF_SetAttrString(TF_OperationDescription* desc, const char* name, const void* value,
                      size_t length) {
  describe_attr(desc, name, [&] { return string_of(value, length); });
}

void TF_SetAttrStringList(TF_OperationDescription* desc, const char* name,
                          const void* const* values, const size_t* lengths, int count) {
  describe_attr(desc, name,
                [&] { return list_of<std::string>(values, lengths, count, string_of); });
}

void TF_SetAttrInt(TF_OperationDescription* desc, const char* name, int64_t value) {
  describe_attr(desc, name, [&] { return value; });
}

void TF_SetAttrIntList(TF_OperationDescription* desc, const char* name, const int64_t* values,
                       int count) {
  describe_attr(desc, name, [&] { return list_of<int64_t>(values, count); });
}

void TF_SetAttrFloat(TF_OperationDescription* desc, const char* name, float value) {
  describe_attr(desc, name, [&] { return value; });
}

void TF_SetAttrFloatList(TF_OperationDescription* desc, const char* name, const float* values,
                         int count) {
  describe_attr(desc, name, [&] { return list_of<float>(values, count); });
}

void TF_SetAttrBool(TF_OperationDescription* desc, const char* name, unsigned char value) {
  describe_attr(desc, name, [&] { return value != 0; });
}

void TF_SetAttrBoolList(TF_OperationDescription* desc, const char* name,
                        const unsigned char* values, int count) {
  describe_attr(desc, name, [&] { return list_of<bool>(values, count); });
}

void TF_SetAttrType(TF_OperationDescription* desc, const char* name, TF_DataType value) {
  describe_attr(desc, name, [&] { return dtype_of(value); });
}

void TF_SetAttrTypeList(TF_OperationDescription* desc, const char* name, const TF_DataType* values,
                        int count) {
  describe_attr(desc, name, [&] { return list_of<DType>(values, count, dtype_of); });
}

void TF_SetAttrFuncName(TF_OperationDescription* desc, const char* name, const char* value,
                        size_t length) {
  describe_attr(desc, name, [&] { return core::FunctionAttr{string_of(value, length)}; });
}

void TF_SetAttrShape(TF_OperationDescription* desc, const char* name, const int64_t* dims,
                     int num_dims) {
  describe_attr(desc, name, [&] { return shape_of(dims, num_dims); });
}

void TF_SetAttrShapeList(TF_OperationDescription* desc, const char* name,
                         const int64_t* const* dims, const int* num_dims, int count) {
  describe_attr(desc, name, [&] { return list_of<Shape>(dims, num_dims, count, shape_of); });
}

void TF_SetAttrTensorShapeProto(TF_OperationDescription* desc, const char* name, const void* proto,
                                size_t proto_len, TF_Status* status) {
  describe_attr(desc, name, status, [&] { return parse_shape(proto, proto_len); });
}

void TF_SetAttrTensorShapeProtoList(TF_OperationDescription* desc, const char* name,
                                    const void* const* protos, const size_t* proto_lens, int count,
                                    TF_Status* status) {
  describe_attr(desc, name, status,
                [&] { return list_of<Shape>(protos, proto_lens, count, parse_shape); });
}

void TF_SetAttrTensor(TF_OperationDescription* desc, const char* name, TF_Tensor* value,
                      TF_Status* status) {
  describe_attr(desc, name, status, [&] { return copy_of(value); });
}

void TF_SetAttrTensorList(TF_OperationDescription* desc, const char* name, TF_Tensor* const* values,
                          int count, TF_Status* status) {
  describe_attr(desc, name, status, [&] { return list_of<Tensor>(values, count, copy_of); });
}

void TF_SetAttrValueProto(TF_OperationDescription* desc, const char* name, const void* proto,
                          size_t proto_len, TF_Status* status) {
  describe_attr(desc, name, status, [&] { return parse_attr_value(proto, proto_len); });
}

TF_Operation* TF_FinishOperation(TF_OperationDescription* desc, TF_Status* status) {
  const std::unique_ptr<TF_OperationDescription> owner(desc);
  return guard(status, [&] {
    deref(desc, "the description");
    return blame_argument(fmt::format("cannot add {}", describe(desc->node)), [&] {
      desc->mistake.raise();
      const auto lock = desc->graph->edit();
      desc->graph->refiner.catch_up(*desc->graph->builder);
      return desc->graph->operation(add_node(*desc->graph, *desc));
    });
  });
}

void TF_SetAttr(TF_Graph* graph, TF_Operation* oper, const char* name, TF_Buffer* attr_value,
                TF_Status* status) {
  guard(status, [&] {
    const TF_Buffer& proto = deref(attr_value, "the value");
    const auto lock = deref(graph, "the graph").edit();
    graph->nodes()
        .edit(graph->locate(oper))
        .attrs.set(text_of(name, "the attribute's name"),
                   parse_attr_value(proto.data, proto.length));
  });
}
