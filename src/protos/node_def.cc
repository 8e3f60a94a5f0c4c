#include "protos/node_def.h"

#include <cstring>
#include <optional>
#include <set>

#include "base/fail.h"
#include "codecs/tensor_proto.h"
#include "codecs/wire_writer.h"
#include "ops/registry.h"
#include "transforms/composites/decompose.h"

namespace tenon::core {
namespace {

namespace node_field {
enum : uint32_t { kName = 1, kOp = 2, kInput = 3, kDevice = 4, kAttr = 5, kFullType = 7 };
}
// A list numbers its fields as a single value does, but for its functions.
namespace attr_field {
enum : uint32_t {
  kList = 1,
  kString = 2,
  kInt = 3,
  kFloat = 4,
  kBool = 5,
  kType = 6,
  kShape = 7,
  kTensor = 8,
  kPlaceholder = 9,
  kListedFunction = 9,
  kFunction = 10,
};
}
namespace function_attr_field {
enum : uint32_t { kName = 1, kAttr = 2 };
}

// Function attributes hold attributes in turn, so decoding them recurses.
constexpr int kDeepestNesting = 32;

// The fields of a NodeDef that a `Node` cannot hold. As an attribute, they follow it through
// copies.
constexpr const char* kUnheldFields = "_unheld_fields";

AttrValue decode_value(std::string_view wire, int depth);

Attrs decode_map(std::string_view message, uint32_t number, int depth) {
  std::vector<Attr> attrs;
  for_each_bytes(message, number, [&](std::string_view wire) {
    const MapEntry entry = decode_map_entry(wire);
    attrs.push_back({std::string(entry.key), decode_value(entry.value, depth)});
  });
  return Attrs(std::move(attrs));
}

FunctionAttr decode_function_attr(std::string_view wire, int depth) {
  require(depth < kDeepestNesting, "function attributes nest more than {} deep", kDeepestNesting);
  return {std::string(find_bytes(wire, function_attr_field::kName)),
          decode_map(wire, function_attr_field::kAttr, depth + 1)};
}

template <class T>
AttrValue list_of_integers(std::string_view list, uint32_t number, FunctionRef<T(int64_t)> decode) {
  std::vector<T> values;
  for (const WireField& field : WireFields(list)) {
    if (!field.lists(number)) continue;
    field.for_each_integer([&](int64_t value) { values.push_back(decode(value)); });
  }
  return values;
}

template <class T>
AttrValue list_of_messages(std::string_view list, uint32_t number,
                           FunctionRef<T(std::string_view)> decode) {
  std::vector<T> values;
  for_each_bytes(list, number, [&](std::string_view wire) { values.push_back(decode(wire)); });
  return values;
}

AttrValue list_of_floats(std::string_view list) {
  std::vector<float> values;
  for (const WireField& field : WireFields(list)) {
    if (!field.lists(attr_field::kFloat, WireType::kFixed32)) continue;
    const std::string_view bytes = field.fixed_values(sizeof(float));
    for (size_t at = 0; at < bytes.size(); at += sizeof(float)) {
      std::memcpy(&values.emplace_back(), bytes.data() + at, sizeof(float));
    }
  }
  return values;
}

/// The wire type of the items in this field of a list.
WireType listed_type(uint32_t number) {
  switch (number) {
    case attr_field::kInt:
    case attr_field::kBool:
    case attr_field::kType: return WireType::kVarint;
    case attr_field::kFloat: return WireType::kFixed32;
    default: return WireType::kBytes;
  }
}

AttrValue decode_list(std::string_view list, int depth) {
  for (const WireField& first : WireFields(list)) {
    const uint32_t number = first.number();
    if (!first.lists(number, listed_type(number))) continue;
    switch (number) {
      case attr_field::kString:
        return list_of_messages<std::string>(list, number,
                                             [](auto bytes) { return std::string(bytes); });
      case attr_field::kInt:
        return list_of_integers<int64_t>(list, number, [](int64_t value) { return value; });
      case attr_field::kFloat: return list_of_floats(list);
      case attr_field::kBool:
        return list_of_integers<bool>(list, number, [](int64_t value) { return value != 0; });
      case attr_field::kType:
        return list_of_integers<DType>(list, number,
                                       [](int64_t value) { return decode_dtype(value); });
      case attr_field::kShape:
        return list_of_messages<Shape>(list, number,
                                       [](auto wire) { return decode_shape_proto(wire); });
      case attr_field::kTensor:
        return list_of_messages<Tensor>(list, number,
                                        [](auto wire) { return decode_tensor_proto(wire); });
      case attr_field::kListedFunction:
        return list_of_messages<FunctionAttr>(
            list, number, [&](auto wire) { return decode_function_attr(wire, depth); });
      default: break;
    }
  }
  return EmptyList{};
}

AttrValue decode_value(std::string_view wire, int depth) {
  AttrValue value = EmptyList{};  // Early writers left an empty list out altogether.
  for (const WireField& field : WireFields(wire)) {
    switch (field.tag()) {
      case bytes_tag(attr_field::kList): value = decode_list(field.bytes(), depth); break;
      case bytes_tag(attr_field::kString): value = std::string(field.bytes()); break;
      case varint_tag(attr_field::kInt): value = field.integer(); break;
      case wire_tag(attr_field::kFloat, WireType::kFixed32): value = field.float32(); break;
      case varint_tag(attr_field::kBool): value = field.boolean(); break;
      case varint_tag(attr_field::kType): value = decode_dtype(field.integer()); break;
      case bytes_tag(attr_field::kShape): value = decode_shape_proto(field.bytes()); break;
      case bytes_tag(attr_field::kTensor): value = decode_tensor_proto(field.bytes()); break;
      case bytes_tag(attr_field::kPlaceholder):
        value = AttrPlaceholder{std::string(field.bytes())};
        break;
      case bytes_tag(attr_field::kFunction):
        value = decode_function_attr(field.bytes(), depth);
        break;
      default: break;
    }
  }
  return value;
}

/// Whether an attribute of dtypes has a reference type, which decoding does not keep.
bool has_reference_type(std::string_view wire) {
  bool found = false;
  for (const std::string_view message : {wire, find_bytes(wire, attr_field::kList)}) {
    for (const WireField& field : WireFields(message)) {
      if (!field.lists(attr_field::kType)) continue;
      field.for_each_integer(
          [&](int64_t number) { found |= static_cast<int64_t>(decode_dtype(number)) != number; });
    }
  }
  return found;
}

void add_item(WireWriter& wire, const std::string& text) { wire.bytes(attr_field::kString, text); }
void add_item(WireWriter& wire, int64_t number) { wire.integer(attr_field::kInt, number); }
void add_item(WireWriter& wire, float number) { wire.float32(attr_field::kFloat, number); }
void add_item(WireWriter& wire, bool truth) { wire.integer(attr_field::kBool, truth ? 1 : 0); }
void add_item(WireWriter& wire, DType dtype) {
  wire.integer(attr_field::kType, static_cast<int64_t>(dtype));
}
void add_item(WireWriter& wire, const Shape& shape) {
  wire.bytes(attr_field::kShape, encode_shape_proto(shape));
}
void add_item(WireWriter& wire, const Tensor& tensor) {
  wire.bytes(attr_field::kTensor, encode_tensor_proto(tensor));
}

template <class T>
void add_items(WireWriter& wire, const AttrValue& value) {
  if (!value.is_list()) return add_item(wire, value.get<T>());
  for (const auto& item : value.get<std::vector<T>>()) add_item(wire, item);
}

std::string encode_function_attr(const FunctionAttr& function) {
  WireWriter wire;
  wire.bytes(function_attr_field::kName, function.name);
  for (const auto& [name, value] : function.attrs) {
    wire.map_entry(function_attr_field::kAttr, name, encode_attr_value(value));
  }
  return wire.take();
}

void add_functions(WireWriter& wire, const AttrValue& value) {
  if (!value.is_list()) {
    wire.bytes(attr_field::kFunction, encode_function_attr(value.get<FunctionAttr>()));
    return;
  }
  for (const FunctionAttr& function : value.get<std::vector<FunctionAttr>>()) {
    wire.bytes(attr_field::kListedFunction, encode_function_attr(function));
  }
}

/// The attributes of a NodeDef. `fault` is set if one that the op may need cannot be held.
Attrs decode_node_attrs(std::string_view wire, std::optional<Error>& fault) {
  std::vector<Attr> attrs;
  attrs.reserve(count_fields(wire, node_field::kAttr));
  WireWriter unheld;
  const auto add_attr = [&](const MapEntry& entry) {
    if (entry.key == kUnheldFields) return;
    try {
      attrs.push_back({std::string(entry.key), decode_attr_value(entry.value)});
      if (attrs.back().value.kind() != AttrValue::Kind::kType || !has_reference_type(entry.value)) {
        return;
      }
    } catch (const Error& error) {
      if (error.code() == Code::kDataLoss) throw;
      const bool is_hint = entry.key.starts_with('_');
      if (!is_hint) fault = current_error(fmt::format("the attribute '{}'", entry.key));
    }
    unheld.map_entry(node_field::kAttr, entry.key, entry.value);
  };
  for (const WireField& field : WireFields(wire)) {
    switch (field.tag()) {
      case bytes_tag(node_field::kAttr): add_attr(decode_map_entry(field.bytes())); break;
      case bytes_tag(node_field::kFullType):
        unheld.bytes(node_field::kFullType, field.bytes());
        break;
      default: break;
    }
  }
  if (std::string rest = unheld.take(); !rest.empty()) {
    attrs.push_back({kUnheldFields, std::move(rest)});
  }
  return Attrs(std::move(attrs));
}

std::string_view unheld_fields(const Node& node) {
  const AttrValue* value = node.attrs.find(kUnheldFields);
  return value != nullptr ? std::string_view(value->get<std::string>()) : std::string_view();
}

void require_exportable(const Node& node) {
  // A value that Tenon cannot use, such as a variant, was kept as it came.
  if (node.fault && (node.fault->code() != Code::kUnimplemented || unheld_fields(node).empty())) {
    throw Error(*node.fault);
  }
  if (node.def != nullptr && is_plan_only(*node.def)) {
    fail(Code::kUnimplemented, "{} runs only in Tenon: TensorFlow has no such op", describe(node));
  }
}

}  // namespace

AttrValue decode_attr_value(std::string_view wire) { return decode_value(wire, 0); }

std::string encode_attr_value(const AttrValue& value) {
  using Kind = AttrValue::Kind;
  WireWriter wire;
  switch (value.kind()) {
    case Kind::kString: add_items<std::string>(wire, value); break;
    case Kind::kInt: add_items<int64_t>(wire, value); break;
    case Kind::kFloat: add_items<float>(wire, value); break;
    case Kind::kBool: add_items<bool>(wire, value); break;
    case Kind::kType: add_items<DType>(wire, value); break;
    case Kind::kShape: add_items<Shape>(wire, value); break;
    case Kind::kTensor:
      value.is_list() ? add_items<Tensor>(wire, value) : add_item(wire, value.tensor());
      break;
    case Kind::kFunction: add_functions(wire, value); break;
    case Kind::kPlaceholder:
      wire.bytes(attr_field::kPlaceholder, value.get<AttrPlaceholder>().name);
      break;
    case Kind::kNone: break;
  }
  return value.is_list() ? WireWriter().bytes(attr_field::kList, wire.take()).take() : wire.take();
}

Attrs decode_attrs(std::string_view message, uint32_t number) {
  return decode_map(message, number, 0);
}

Node decode_node(std::string_view wire) {
  SharedAttrs shared;
  return decode_node(wire, shared);
}

Node decode_node(std::string_view wire, SharedAttrs& shared) {
  constexpr size_t kLongestShared = 512;
  constexpr size_t kMostShared = 4096;
  Node node;
  std::string_view attr_bytes;  // From the start of the first attribute to the end of the last.
  bool has_full_type = false;
  const char* start = wire.data();
  for (WireFields fields(wire); fields != WireFields::end();
       start = fields.rest().data(), ++fields) {
    const WireField& field = *fields;
    switch (field.tag()) {
      case bytes_tag(node_field::kName): node.name = field.bytes(); break;
      case bytes_tag(node_field::kOp): node.op = field.bytes(); break;
      case bytes_tag(node_field::kDevice): node.device = field.bytes(); break;
      case bytes_tag(node_field::kAttr):
        attr_bytes = {attr_bytes.empty() ? start : attr_bytes.data(), fields.rest().data()};
        break;
      case bytes_tag(node_field::kFullType): has_full_type = true; break;
      default: break;
    }
  }
  std::optional<Error> fault;
  const bool may_share = !has_full_type && attr_bytes.size() <= kLongestShared;
  if (const auto known = may_share ? shared.find(attr_bytes) : shared.end();
      known != shared.end()) {
    node.attrs = known->second;
  } else {
    node.attrs = decode_node_attrs(wire, fault);
    if (may_share && !fault && shared.size() < kMostShared) shared.emplace(attr_bytes, node.attrs);
  }
  // Internal ops trust the plans that make them, so a file cannot name one.
  const Op* def = builtin_ops().find(node.op);
  if (def != nullptr && !is_plan_only(*def)) node.def = def;
  // Passes know an argument by its op's name, and trust its index.
  if (node.op == "_Arg") {
    fault = Error(Code::kInvalidArgument, "it stands for an argument that the graph does not have");
  }
  if (fault) set_fault(node, *fault);
  return node;
}

void connect_node(Node& node, std::string_view wire,
                  FunctionRef<Output(std::string_view)> find_output,
                  FunctionRef<NodeId(std::string_view)> find_node) {
  for_each_bytes(wire, node_field::kInput, [&](std::string_view name) {
    try {
      const bool is_control = name.starts_with('^');
      const Output source = is_control ? Output{find_node(name.substr(1))} : find_output(name);
      require(source.node != kNoNode, "its input '{}' names a node that the graph does not have",
              name);
      if (is_control) {
        node.controls.push_back(source.node);
      } else {
        node.inputs.push_back(source);
      }
    } catch (const Error& error) {
      set_fault(node, error);
      node.attrs.erase(kUnheldFields);  // They no longer make the node whole.
    }
  });
}

std::string encode_node(const Node& node, std::span<const std::string> inputs) {
  require_exportable(node);
  const std::string_view unheld = unheld_fields(node);
  std::set<std::string_view> skipped{kUnheldFields};
  for_each_bytes(unheld, node_field::kAttr,
                 [&](std::string_view entry) { skipped.insert(decode_map_entry(entry).key); });
  WireWriter wire;
  wire.bytes(node_field::kName, node.name).bytes(node_field::kOp, node.op);
  for (const std::string& input : inputs) wire.bytes(node_field::kInput, input);
  if (!node.device.empty()) wire.bytes(node_field::kDevice, node.device);
  try {
    for (const auto& [name, value] : node.attrs) {
      if (!skipped.contains(name))
        wire.map_entry(node_field::kAttr, name, encode_attr_value(value));
    }
  } catch (const Error&) {
    throw current_error(describe(node));
  }
  return wire.fields(unheld).take();
}

}  // namespace tenon::core
