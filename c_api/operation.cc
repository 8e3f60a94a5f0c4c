// Inspecting an operation: its edges and its attributes.
#include <algorithm>
#include <climits>

#include "c_api/graph.h"
#include "codecs/tensor_proto.h"
#include "graph/known_ports.h"
#include "protos/graph_def.h"
#include "protos/node_def.h"

using namespace tenon;
using namespace tenon::c_api;

namespace {

using Kind = core::AttrValue::Kind;

/// `look()`, under the lock of the operation's graph.
template <class Look>
auto inspect(TF_Operation* oper, const Look& look) {
  const auto lock = deref(oper, "the operation").graph->inspect();
  return look();
}

/// For the accessors that have no status.
template <class Look>
auto answer(TF_Operation* oper, const Look& look) {
  return guard(nullptr, [&] { return inspect(oper, look); });
}

/// Writes as many of the items as there is room for, and returns how many there are.
template <class Items, class Out, class Convert = std::identity>
int copy_out(const Items& items, Out* out, int64_t room, const Convert& convert = {}) {
  const std::span places =
      array_of(out, std::clamp<int64_t>(room, 0, std::ssize(items)), "results");
  for (size_t i = 0; i < places.size(); ++i) places[i] = convert(items[i]);
  return static_cast<int>(items.size());
}

TF_Operation::DTypes dtypes_of(const std::optional<std::vector<core::Port>>& ports) {
  if (!ports) return std::nullopt;
  std::vector<int> dtypes;
  for (const auto [arg, dtype] : *ports) {
    dtypes.push_back(static_cast<int>(dtype) + (arg->is_ref ? kReferenceOffset : 0));
  }
  return dtypes;
}

/// Zero if it is not known.
int dtype_at(const TF_Operation::DTypes& dtypes, int index) {
  return dtypes && index >= 0 && index < std::ssize(*dtypes) ? (*dtypes)[index] : 0;
}

std::span<const TF_Input> readers_of(TF_Output output) {
  output.oper->graph->index_consumers();
  const auto found = output.oper->readers.find(output.index);
  if (found == output.oper->readers.end()) return {};
  return found->second;
}

/// An unknown op has as many outputs as the graph mentions, and at least one.
int guess_output_count(TF_Operation& oper) {
  oper.graph->index_consumers();
  int64_t count = oper.readers.empty() ? 1 : int64_t{oper.readers.rbegin()->first} + 1;
  const core::AttrValue* shapes = oper.node->attrs.find("_output_shapes");
  if (shapes != nullptr && shapes->holds<std::vector<Shape>>()) {
    count = std::max<int64_t>(count, std::ssize(shapes->get<std::vector<Shape>>()));
  }
  return static_cast<int>(std::min<int64_t>(count, INT_MAX));
}

TF_Output source_of(TF_Input input) {
  const std::vector<core::Output>& inputs = input.oper->node->inputs;
  if (input.index < 0 || input.index >= std::ssize(inputs)) return {nullptr, -1};
  return input.oper->graph->output(inputs[input.index]);
}

int list_length(TF_Operation* oper, std::vector<core::ArgSchema> core::Schema::* side,
                const char* name, TF_Status* status) {
  return guard(status, -1, [&] {
    return inspect(oper, [&] {
      const core::Node& node = *oper->node;
      const core::Schema* signature = find_signature(node, oper->graph->nodes().functions);
      if (signature == nullptr) fail(Code::kNotFound, "the op of {} is unknown", describe(node));
      const auto& args = signature->*side;
      const auto arg = std::ranges::find(args, text_of(name, "the name"), &core::ArgSchema::name);
      require(arg != args.end(), "{} has no such argument as '{}'", describe(node), name);
      return arg_size(node, *arg);
    });
  });
}

core::AttrValue attr_of(TF_Operation* oper, const char* name,
                        Code if_absent = Code::kInvalidArgument) {
  return inspect(oper, [&] {
    const core::AttrValue* value = oper->node->find_attr(text_of(name, "the attribute's name"));
    if (value == nullptr)
      fail(if_absent, "{} has no attribute named '{}'", describe(*oper->node), name);
    return *value;
  });
}

/// TensorFlow's getters differ in what they say of an absent attribute.
template <class T>
constexpr Code kIfAbsent = core::kIsList<T> ? Code::kInvalidArgument : Code::kNotFound;
template <>
constexpr Code kIfAbsent<std::string> = Code::kInvalidArgument;
template <>
constexpr Code kIfAbsent<std::vector<Shape>> = Code::kNotFound;
template <>
constexpr Code kIfAbsent<std::vector<Tensor>> = Code::kNotFound;

/// Calls `use` with the attribute, which must be a `T`.
template <class T, class Use>
void read_attr(TF_Operation* oper, const char* name, TF_Status* status, const Use& use) {
  guard(status, [&] {
    const core::AttrValue value = attr_of(oper, name, kIfAbsent<T>);
    require(value.holds<T>(), "the attribute '{}' is of another kind: {}", name,
            kind_name(value.kind(), value.is_list()));
    use(value.get<T>());
  });
}

template <class T, class Out, class Convert = std::identity>
void get_attr(TF_Operation* oper, const char* name, Out* out, TF_Status* status,
              const Convert& convert = {}) {
  read_attr<T>(oper, name, status, [&](const T& value) {
    Out& place = deref(out, "the place for the value");
    place = convert(value);
  });
}

template <class T, class Out, class Convert = std::identity>
void get_list(TF_Operation* oper, const char* name, Out* out, int room, TF_Status* status,
              const Convert& convert = {}) {
  read_attr<std::vector<T>>(oper, name, status,
                            [&](const auto& values) { copy_out(values, out, room, convert); });
}

/// Copies `items` to the front of `storage`, which it shortens, and says where they are.
template <class T>
T* store(std::span<const T> items, std::span<T>& storage) {
  require(items.size() <= storage.size(), "the storage is too small for the attribute");
  std::ranges::copy(items, storage.begin());
  return std::exchange(storage, storage.subspan(items.size())).data();
}

TF_Tensor* give_copy(const Tensor& tensor) { return from_tensor(tensor.clone()); }

TF_AttrType attr_type(Kind kind) {
  if (kind == Kind::kFunction) return TF_ATTR_FUNC;
  if (kind == Kind::kPlaceholder) return TF_ATTR_PLACEHOLDER;
  return static_cast<TF_AttrType>(kind);  // The others have the same numbers.
}

/// An empty list does not say what it would hold, but its op may.
Kind declared_kind(TF_Operation& oper, const char* name) {
  const auto lock = oper.graph->inspect();
  const core::Schema* signature = find_signature(*oper.node, oper.graph->nodes().functions);
  const core::AttrSchema* attr = signature != nullptr ? signature->find_attr(name) : nullptr;
  return attr != nullptr ? attr->kind : Kind::kString;
}

template <class... Ts>
int64_t list_size(const core::AttrValue& list) {
  return (... + (list.holds<std::vector<Ts>>() ? std::ssize(list.get<std::vector<Ts>>()) : 0));
}

int64_t total_size(const core::AttrValue& value, Kind kind) {
  if (value.holds<std::string>()) return std::ssize(value.get<std::string>());
  if (value.holds<Shape>()) return value.get<Shape>().rank();
  int64_t total = 0;
  if (kind == Kind::kString) {
    for (const auto& text : value.get<std::vector<std::string>>()) total += std::ssize(text);
  } else if (kind == Kind::kShape) {
    for (const Shape& shape : value.get<std::vector<Shape>>()) total += std::ssize(shape.dims());
  } else {
    total = -1;
  }
  return total;
}

}  // namespace

TF_Operation::TF_Operation(TF_Graph& owner, core::NodeId node_id)
    : graph(&owner), id(node_id), node(&owner.nodes()[node_id]) {}

void TF_Operation::resolve_dtypes() {
  if (output_dtypes_ && resolved_attrs_.begin() == node->attrs.begin()) return;
  input_dtypes_ = dtypes_of(known_inputs(*node, graph->nodes().functions));
  output_dtypes_ = dtypes_of(known_outputs(*node, graph->nodes().functions));
  resolved_attrs_ = node->attrs;
}

const char* TF_Operation::op_type() {
  if (op_types_.empty() || op_types_.front() != node->op) op_types_.push_front(node->op);
  return op_types_.front().c_str();
}

const char* TF_OperationName(TF_Operation* oper) {
  return oper != nullptr ? oper->node->name.c_str() : "";
}

const char* TF_OperationOpType(TF_Operation* oper) {
  return guard(nullptr, "", [&] { return inspect(oper, [&] { return oper->op_type(); }); });
}

const char* TF_OperationDevice(TF_Operation* oper) {
  return oper != nullptr ? oper->node->device.c_str() : "";
}

void TF_OperationToNodeDef(TF_Operation* oper, TF_Buffer* node_def, TF_Status* status) {
  guard(status, [&] {
    fill_buffer(node_def, inspect(oper, [&] {
                  return encode_node(with_defaults(*oper->node),
                                     input_names(oper->graph->nodes(), *oper->node));
                }));
  });
}

int TF_OperationNumInputs(TF_Operation* oper) {
  return answer(oper, [&] { return static_cast<int>(oper->node->inputs.size()); });
}

TF_DataType TF_OperationInputType(TF_Input input) {
  return static_cast<TF_DataType>(answer(input.oper, [&] {
    if (const auto& dtypes = input.oper->input_dtypes()) return dtype_at(dtypes, input.index);
    const auto [source, index] = source_of(input);
    return source != nullptr ? dtype_at(source->output_dtypes(), index) : 0;
  }));
}

int TF_OperationInputListLength(TF_Operation* oper, const char* arg_name, TF_Status* status) {
  return list_length(oper, &core::Schema::inputs, arg_name, status);
}

TF_Output TF_OperationInput(TF_Input input) {
  return guard(nullptr, {nullptr, -1},
               [&] { return inspect(input.oper, [&] { return source_of(input); }); });
}

void TF_OperationAllInputs(TF_Operation* oper, TF_Output* inputs, int room) {
  answer(oper, [&] {
    copy_out(oper->node->inputs, inputs, room,
             [&](core::Output input) { return oper->graph->output(input); });
  });
}

int TF_OperationNumOutputs(TF_Operation* oper) {
  return answer(oper, [&] {
    const auto& dtypes = oper->output_dtypes();
    return dtypes ? static_cast<int>(dtypes->size()) : guess_output_count(*oper);
  });
}

TF_DataType TF_OperationOutputType(TF_Output output) {
  return static_cast<TF_DataType>(answer(output.oper, [&] {
    if (const auto& dtypes = output.oper->output_dtypes()) return dtype_at(dtypes, output.index);
    for (const auto [reader, index] : readers_of(output)) {
      if (const int expected = dtype_at(reader->input_dtypes(), index)) return expected;
    }
    return 0;
  }));
}

int TF_OperationOutputListLength(TF_Operation* oper, const char* arg_name, TF_Status* status) {
  return list_length(oper, &core::Schema::outputs, arg_name, status);
}

int TF_OperationOutputNumConsumers(TF_Output output) {
  return TF_OperationOutputConsumers(output, nullptr, 0);
}

int TF_OperationOutputConsumers(TF_Output output, TF_Input* consumers, int room) {
  return answer(output.oper, [&] { return copy_out(readers_of(output), consumers, room); });
}

int TF_OperationNumControlInputs(TF_Operation* oper) {
  return TF_OperationGetControlInputs(oper, nullptr, 0);
}

int TF_OperationGetControlInputs(TF_Operation* oper, TF_Operation** inputs, int room) {
  return answer(oper, [&] {
    return copy_out(oper->node->controls, inputs, room,
                    [&](core::NodeId id) { return oper->graph->operation(id); });
  });
}

int TF_OperationNumControlOutputs(TF_Operation* oper) {
  return TF_OperationGetControlOutputs(oper, nullptr, 0);
}

int TF_OperationGetControlOutputs(TF_Operation* oper, TF_Operation** outputs, int room) {
  return answer(oper, [&] {
    oper->graph->index_consumers();
    return copy_out(oper->waiters, outputs, room);
  });
}

TF_AttrMetadata TF_OperationGetAttrMetadata(TF_Operation* oper, const char* name,
                                            TF_Status* status) {
  return guard(status, [&] {
    const core::AttrValue value = attr_of(oper, name);
    const Kind kind = value.kind() == Kind::kNone ? declared_kind(*oper, name) : value.kind();
    const int64_t size =
        list_size<std::string, int64_t, float, bool, DType, Shape, Tensor, core::FunctionAttr>(
            value);
    return TF_AttrMetadata{value.is_list(), value.is_list() ? size : -1, attr_type(kind),
                           total_size(value, kind)};
  });
}

void TF_OperationGetAttrString(TF_Operation* oper, const char* name, void* value, size_t room,
                               TF_Status* status) {
  read_attr<std::string>(oper, name, status, [&](const std::string& text) {
    copy_out(text, static_cast<char*>(value), static_cast<int64_t>(std::min(room, text.size())));
  });
}

void TF_OperationGetAttrStringList(TF_Operation* oper, const char* name, void** values,
                                   size_t* lengths, int room, void* storage, size_t storage_size,
                                   TF_Status* status) {
  read_attr<std::vector<std::string>>(oper, name, status, [&](const auto& texts) {
    std::span rest =
        array_of(static_cast<char*>(storage), static_cast<int64_t>(storage_size), "storage");
    copy_out(texts, lengths, room, [](const std::string& text) { return text.size(); });
    copy_out(texts, values, room, [&](const std::string& text) { return store<char>(text, rest); });
  });
}

void TF_OperationGetAttrInt(TF_Operation* oper, const char* name, int64_t* value,
                            TF_Status* status) {
  get_attr<int64_t>(oper, name, value, status);
}

void TF_OperationGetAttrIntList(TF_Operation* oper, const char* name, int64_t* values, int room,
                                TF_Status* status) {
  get_list<int64_t>(oper, name, values, room, status);
}

void TF_OperationGetAttrFloat(TF_Operation* oper, const char* name, float* value,
                              TF_Status* status) {
  get_attr<float>(oper, name, value, status);
}

void TF_OperationGetAttrFloatList(TF_Operation* oper, const char* name, float* values, int room,
                                  TF_Status* status) {
  get_list<float>(oper, name, values, room, status);
}

void TF_OperationGetAttrBool(TF_Operation* oper, const char* name, unsigned char* value,
                             TF_Status* status) {
  get_attr<bool>(oper, name, value, status);
}

void TF_OperationGetAttrBoolList(TF_Operation* oper, const char* name, unsigned char* values,
                                 int room, TF_Status* status) {
  get_list<bool>(oper, name, values, room, status);
}

void TF_OperationGetAttrType(TF_Operation* oper, const char* name, TF_DataType* value,
                             TF_Status* status) {
  get_attr<DType>(oper, name, value, status, from_dtype);
}

void TF_OperationGetAttrTypeList(TF_Operation* oper, const char* name, TF_DataType* values,
                                 int room, TF_Status* status) {
  get_list<DType>(oper, name, values, room, status, from_dtype);
}

void TF_OperationGetAttrShape(TF_Operation* oper, const char* name, int64_t* dims, int room,
                              TF_Status* status) {
  read_attr<Shape>(oper, name, status,
                   [&](const Shape& shape) { copy_out(shape.dims(), dims, room); });
}

void TF_OperationGetAttrShapeList(TF_Operation* oper, const char* name, int64_t** dims,
                                  int* num_dims, int room, int64_t* storage, int storage_size,
                                  TF_Status* status) {
  read_attr<std::vector<Shape>>(oper, name, status, [&](const auto& shapes) {
    std::span rest = array_of(storage, storage_size, "storage");
    copy_out(shapes, num_dims, room, [](const Shape& shape) { return shape.rank(); });
    copy_out(shapes, dims, room, [&](const Shape& shape) { return store(shape.dims(), rest); });
  });
}

void TF_OperationGetAttrTensorShapeProto(TF_Operation* oper, const char* name, TF_Buffer* value,
                                         TF_Status* status) {
  guard(status, [&] { fill_buffer(value, encode_shape_proto(attr_of(oper, name).get<Shape>())); });
}

void TF_OperationGetAttrValueProto(TF_Operation* oper, const char* name, TF_Buffer* value,
                                   TF_Status* status) {
  guard(status, [&] { fill_buffer(value, encode_attr_value(attr_of(oper, name))); });
}

void TF_OperationGetAttrTensorShapeProtoList(TF_Operation* oper, const char* name,
                                             TF_Buffer** values, int room, TF_Status* status) {
  guard(status, [&] {
    give_each(attr_of(oper, name).get<std::vector<Shape>>(), values, room, TF_DeleteBuffer,
              [](const Shape& shape) { return new_buffer(encode_shape_proto(shape)); });
  });
}

void TF_OperationGetAttrTensor(TF_Operation* oper, const char* name, TF_Tensor** value,
                               TF_Status* status) {
  if (value != nullptr) *value = nullptr;
  get_attr<Tensor>(oper, name, value, status, give_copy);
}

void TF_OperationGetAttrTensorList(TF_Operation* oper, const char* name, TF_Tensor** values,
                                   int room, TF_Status* status) {
  read_attr<std::vector<Tensor>>(oper, name, status, [&](const auto& tensors) {
    give_each(tensors, values, room, TF_DeleteTensor, give_copy);
  });
}
