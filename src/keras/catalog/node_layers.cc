// TensorFlowOpLayer, in which TensorFlow 2.0 to 2.3 kept an op as a NodeDef in protobuf's JSON
// form.
#include <charconv>

#include "api/handles.h"
#include "codecs/base64.h"
#include "keras/catalog/catalog.h"
#include "ops/emit/emit.h"
#include "ops/registry.h"
#include "tensor/tensors.h"

namespace tenon::keras {
namespace {

/// That form writes 64-bit integers as text.
int64_t integer_in_text(const std::string& text) {
  int64_t number = 0;
  const char* end = text.data() + text.size();
  require(!text.empty() && std::from_chars(text.data(), end, number).ptr == end,
          "'{}' is not an integer", text);
  return number;
}

int64_t node_integer(const Json& value) {
  return value.is_string() ? integer_in_text(to_text(value)) : to_integer(value);
}

DType node_dtype(const Json& value) {
  const std::string name = snake_case(to_text(value));
  require(name.starts_with("dt_"), "{} is not a dtype", brief(value));
  if (name == "dt_float" || name == "dt_double") return name == "dt_float" ? f32 : f64;
  return to_dtype(name == "dt_half" ? "float16" : name.substr(3));
}

core::AttrValue node_attribute(const Json& value) {
  if (value.contains("type")) return node_dtype(value["type"]);
  if (value.contains("i")) return node_integer(value["i"]);
  if (value.contains("f")) return static_cast<float>(to_number(value["f"]));
  if (value.contains("b")) return to_flag(value["b"]);
  if (value.contains("s")) return decode_base64(to_text(value["s"]), Base64Alphabet::kStandard);
  const Json& list = member(value, "list");
  require(list.is_object() && list.size() == list.count("i"), "Tenon cannot read the attribute {}",
          brief(value));
  Ints numbers;
  for (const Json& item : member(list, "i")) numbers.push_back(node_integer(item));
  return numbers;
}

/// Scalars and lists of integers take the dtype that the op calls for.
Operand node_constant(const Call& call, const Json& literal) {
  const Tensor tensor = to_tensor(literal);
  if (tensor.dtype() == f64 && tensor.rank() == 0) return tensor.item<double>();
  if (tensor.dtype() == i64 && tensor.rank() == 0) return tensor.item<int64_t>();
  if (tensor.dtype() == i64 && tensor.rank() == 1) return to_ints(tensor);
  return constant_of(call.graph(), literal);
}

Outputs build_node_layer(Call& call) {
  const Json& node = call.option("node_def");
  const std::string& op = to_text(member(node, "op"));
  const core::Op* definition = core::make_node(op).def;
  if (definition == nullptr || definition->effect != core::Effect::kPure || op.starts_with('_')) {
    fail(Code::kUnimplemented, "Tenon does not run the op '{}' in a Keras model", op);
  }
  core::Attrs attrs;
  for (const auto& [name, value] : member(node, "attr").items()) {
    if (!name.starts_with('_')) attrs.set(name, node_attribute(value));
  }
  std::vector<Operand> operands;
  for (const KerasTensor& input : call.tensors()) operands.emplace_back(input.value);
  std::map<int64_t, const Json*> constants;
  for (const auto& [position, value] : call.option("constants").items()) {
    constants[integer_in_text(position)] = &value;
  }
  for (const auto& [position, value] : constants) {
    if (position < 0 || position > std::ssize(operands)) call.refuse_option("constants");
    operands.insert(operands.begin() + position, node_constant(call, *value));
  }
  return core::emit_all(Handles::unwrap(call.graph()), op, operands, attrs);
}

constexpr LayerKind kNodeLayers[] = {{"TensorFlowOpLayer", "node_def constants", build_node_layer}};

}  // namespace

LayerTable node_layers() { return kNodeLayers; }

}  // namespace tenon::keras
