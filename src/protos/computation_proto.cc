#include "protos/computation_proto.h"

#include <array>
#include <span>

#include "codecs/tensor_proto.h"
#include "codecs/wire_writer.h"
#include "protos/computation_type.h"

namespace tenon::core {
namespace {

namespace computation_field {
enum : uint32_t { kType = 1, kTensorFlow = 2 };
}
namespace block_field {
enum : uint32_t { kGraphDef = 1, kParameter = 2, kResult = 3, kInitOp = 4, kSessionToken = 6 };
}
namespace any_field {
enum : uint32_t { kTypeUrl = 1, kValue = 2 };
}
namespace type_field {
enum : uint32_t { kFunction = 1, kStruct = 2, kSequence = 3, kTensor = 4 };
}
namespace function_type_field {
enum : uint32_t { kParameter = 1, kResult = 2 };
}
namespace element_field {
enum : uint32_t { kName = 1, kValue = 2 };
}
namespace tensor_field {
enum : uint32_t { kDType = 1, kDims = 2, kUnknownRank = 3 };
}
namespace binding_field {
enum : uint32_t { kStruct = 1, kTensor = 2, kSequence = 3 };
}
// Of StructType, SequenceType and StructBinding.
constexpr uint32_t kElement = 1;
// Of TensorBinding and SequenceBinding.
constexpr uint32_t kTensorName = 1;
constexpr uint32_t kVariantName = 2;

constexpr std::string_view kGraphDefUrl = "type.googleapis.com/tensorflow.GraphDef";

// The members of each `oneof`, by field number.
constexpr auto kComputationKinds = std::to_array<std::string_view>(
    {"", "", "tensorflow", "intrinsic", "lambda", "block", "reference", "call", "struct",
     "selection", "data", "placement", "xla", "", "literal"});
constexpr auto kTypeKinds = std::to_array<std::string_view>(
    {"", "function", "struct", "sequence", "tensor", "abstract", "placement", "federated"});
constexpr auto kBindingKinds =
    std::to_array<std::string_view>({"", "struct", "tensor", "sequence"});
constexpr auto kSequenceBindingKinds = std::to_array<std::string_view>(
    {"", "iterator_string_handle_name", "variant_tensor_name", "graph_def_tensor_name"});

struct Member {
  uint32_t number = 0;
  std::string_view kind;
  std::string_view bytes;
};

/// The member of a `oneof` that is set. `what` names the message, as in "a type".
Member decode_member(std::string_view message, std::span<const std::string_view> kinds,
                     std::string_view what) {
  Member member;
  for (const WireField& field : WireFields(message)) {
    if (field.type() == WireType::kBytes && field.number() < kinds.size() &&
        !kinds[field.number()].empty()) {
      member = {field.number(), kinds[field.number()], field.bytes()};
    }
  }
  require(member.number != 0, "{} is missing, or of an unknown kind", what);
  return member;
}

Type decode_tensor_type(std::string_view wire) {
  DType dtype = DType::kInvalid;
  std::vector<int64_t> dims;
  bool has_rank = true;
  for (const WireField& field : WireFields(wire)) {
    if (field.tag() == varint_tag(tensor_field::kDType)) {
      dtype = decode_dtype(field.integer());
    } else if (field.lists(tensor_field::kDims)) {
      field.for_each_integer([&](int64_t size) { dims.push_back(size); });
    } else if (field.tag() == varint_tag(tensor_field::kUnknownRank)) {
      has_rank = !field.boolean();
    }
  }
  return Type::tensor(dtype, has_rank ? Shape(dims) : Shape::unknown());
}

Type decode_type(std::string_view wire, int depth) {
  check_type_depth(depth);
  const Member member = decode_member(wire, kTypeKinds, "a type");
  const auto part = [&](std::string_view message, uint32_t number) {
    return decode_type(find_bytes(message, number), depth + 1);
  };
  switch (member.number) {
    case type_field::kTensor: return decode_tensor_type(member.bytes);
    case type_field::kSequence: return Type::sequence(part(member.bytes, kElement));
    case type_field::kStruct: {
      std::vector<Type::Field> fields;
      for_each_bytes(member.bytes, kElement, [&](std::string_view element) {
        fields.emplace_back(std::string(find_bytes(element, element_field::kName)),
                            part(element, element_field::kValue));
      });
      return Type::structure(std::move(fields));
    }
    case type_field::kFunction: {
      std::optional<Type> parameter;
      if (!find_bytes(member.bytes, function_type_field::kParameter).empty()) {
        parameter = part(member.bytes, function_type_field::kParameter);
      }
      return Type::function(parameter, part(member.bytes, function_type_field::kResult));
    }
    default: fail(Code::kUnimplemented, "types of the kind '{}' are not supported", member.kind);
  }
}

std::string encode_tensor_type(const Type& type) {
  WireWriter wire;
  wire.integer(tensor_field::kDType, static_cast<int>(type.dtype()));
  std::string dims;
  for (const int64_t size : type.shape()) {
    // A packed value is a field without its one-byte tag.
    dims.append(WireWriter().integer(tensor_field::kDims, size).take(), 1);
  }
  if (!dims.empty()) wire.bytes(tensor_field::kDims, dims);
  if (!type.shape().has_rank()) wire.integer(tensor_field::kUnknownRank, 1);
  return wire.take();
}

std::string one_field(uint32_t number, std::string_view bytes) {
  return WireWriter().bytes(number, bytes).take();
}

std::string encode_type(const Type& type) {
  WireWriter wire;
  switch (type.kind()) {
    case Type::Kind::kTensor: return one_field(type_field::kTensor, encode_tensor_type(type));
    case Type::Kind::kSequence:
      return one_field(type_field::kSequence, one_field(kElement, encode_type(type.element())));
    case Type::Kind::kFunction:
      if (const std::optional<Type> parameter = type.parameter()) {
        wire.bytes(function_type_field::kParameter, encode_type(*parameter));
      }
      wire.bytes(function_type_field::kResult, encode_type(type.result()));
      return one_field(type_field::kFunction, wire.take());
    case Type::Kind::kStruct: break;
  }
  for (const Type::Field& field : type.fields()) {
    WireWriter element;
    if (!field.name.empty()) element.bytes(element_field::kName, field.name);
    wire.bytes(kElement, element.bytes(element_field::kValue, encode_type(field.type)).take());
  }
  return one_field(type_field::kStruct, wire.take());
}

/// Appends the names at the binding's leaves.
void decode_binding(std::string_view wire, const Type& type, std::vector<std::string>& names) {
  const Member member = decode_member(wire, kBindingKinds, "a binding");
  if (member.number == binding_field::kTensor && type.kind() == Type::Kind::kTensor) {
    names.emplace_back(find_bytes(member.bytes, kTensorName));
  } else if (member.number == binding_field::kSequence && type.kind() == Type::Kind::kSequence) {
    const Member name = decode_member(member.bytes, kSequenceBindingKinds, "a sequence's binding");
    if (name.number != kVariantName) {
      fail(Code::kUnimplemented, "sequences that are bound by '{}' are not supported", name.kind);
    }
    names.emplace_back(name.bytes);
  } else {
    require(member.number == binding_field::kStruct && type.kind() == Type::Kind::kStruct,
            "the type {} has a {} binding", type, member.kind);
    std::vector<std::string_view> parts;
    for_each_bytes(member.bytes, kElement, [&](std::string_view part) { parts.push_back(part); });
    require(parts.size() == type.fields().size(), "the type {} has a binding of {} elements", type,
            parts.size());
    for (size_t i = 0; i < parts.size(); ++i) {
      decode_binding(parts[i], type.fields()[i].type, names);
    }
  }
}

/// Takes the names for its leaves from `name` on.
std::string encode_binding(const Type& type, const std::string*& name) {
  if (type.kind() == Type::Kind::kTensor) {
    return one_field(binding_field::kTensor, one_field(kTensorName, *name++));
  }
  if (type.kind() == Type::Kind::kSequence) {
    return one_field(binding_field::kSequence, one_field(kVariantName, *name++));
  }
  WireWriter wire;
  for (const Type::Field& field : type.fields()) {
    wire.bytes(kElement, encode_binding(field.type, name));
  }
  return one_field(binding_field::kStruct, wire.take());
}

}  // namespace

ComputationProto decode_computation(std::string_view wire) {
  const Member member = decode_member(wire, kComputationKinds, "the computation's body");
  if (member.number != computation_field::kTensorFlow) {
    fail(Code::kUnimplemented,
         "computations of the kind '{}' are not supported, only those of the kind 'tensorflow'",
         member.kind);
  }
  const std::string_view block = member.bytes;
  const std::string_view graph = find_bytes(block, block_field::kGraphDef);
  require(find_bytes(graph, any_field::kTypeUrl).ends_with("/tensorflow.GraphDef"),
          "the computation holds no GraphDef");

  ComputationProto computation{
      .type = decode_type(find_bytes(wire, computation_field::kType), 1),
      .graph_def = find_bytes(graph, any_field::kValue),
      .init_op = std::string(find_bytes(block, block_field::kInitOp)),
      .session_token = std::string(find_bytes(block, block_field::kSessionToken))};
  const std::string_view parameter_binding = find_bytes(block, block_field::kParameter);
  if (const std::optional<Type> parameter = computation.type.parameter()) {
    decode_binding(parameter_binding, *parameter, computation.inputs);
  } else {
    require(parameter_binding.empty(), "the type {} has no parameter to bind", computation.type);
  }
  decode_binding(find_bytes(block, block_field::kResult), computation.type.result(),
                 computation.outputs);
  return computation;
}

std::string encode_computation(const ComputationProto& computation) {
  WireWriter block;
  block.bytes(block_field::kGraphDef, WireWriter()
                                          .bytes(any_field::kTypeUrl, kGraphDefUrl)
                                          .bytes(any_field::kValue, computation.graph_def)
                                          .take());
  const std::string* input = computation.inputs.data();
  if (const std::optional<Type> parameter = computation.type.parameter()) {
    block.bytes(block_field::kParameter, encode_binding(*parameter, input));
  }
  const std::string* output = computation.outputs.data();
  block.bytes(block_field::kResult, encode_binding(computation.type.result(), output));
  if (!computation.init_op.empty()) block.bytes(block_field::kInitOp, computation.init_op);
  return WireWriter()
      .bytes(computation_field::kType, encode_type(computation.type))
      .bytes(computation_field::kTensorFlow, block.take())
      .take();
}

}  // namespace tenon::core
