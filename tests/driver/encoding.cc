#include "encoding.h"

#include <nlohmann/json.hpp>

#include "tensor/tensors.h"

namespace tenon::core {
namespace {

using nlohmann::json;

json encode_args(const std::vector<ArgSchema>& args) {
  json encoded = json::array();
  for (const ArgSchema& arg : args) {
    encoded.push_back({{"name", arg.name},
                       {"type", arg.dtype},
                       {"type_attr", arg.is_type_list ? "" : arg.type_attr},
                       {"type_list_attr", arg.is_type_list ? arg.type_attr : ""},
                       {"number_attr", arg.count_attr},
                       {"is_ref", arg.is_ref}});
  }
  return encoded;
}

/// `value` as the first of the types, or list of one, that it holds.
template <class T, class... Others>
json encode_value(const AttrValue& value) {
  if (value.holds<T>()) return value.get<T>();
  if (value.holds<std::vector<T>>()) return value.get<std::vector<T>>();
  if constexpr (sizeof...(Others) > 0) {
    return encode_value<Others...>(value);
  } else {
    return encode_shape(value.get<Shape>());
  }
}

json encode_attr(const AttrSchema& attr) {
  json encoded{{"type", kind_name(attr.kind, attr.is_list)}, {"choices", attr.choices}};
  if (attr.default_value) {
    encoded["default"] =
        encode_value<std::string, int64_t, float, bool, DType>(*attr.default_value);
  }
  return encoded;
}

}  // namespace

std::string to_hex(std::span<const std::byte> bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const std::byte byte : bytes) {
    hex += kDigits[std::to_integer<int>(byte) / 16];
    hex += kDigits[std::to_integer<int>(byte) % 16];
  }
  return hex;
}

std::string from_hex(const json& hex) {
  const auto& digits = hex.get_ref<const std::string&>();
  const auto number = [](char digit) { return digit <= '9' ? digit - '0' : digit - 'a' + 10; };
  std::string bytes(digits.size() / 2, '\0');
  for (size_t i = 0; i < bytes.size(); ++i) {
    bytes[i] = static_cast<char>(number(digits[2 * i]) * 16 + number(digits[2 * i + 1]));
  }
  return bytes;
}

json encode_shape(const Shape& shape) {
  return shape.has_rank() ? json(Ints(shape.begin(), shape.end())) : json();
}

Shape decode_shape(const json& shape) {
  return shape.is_null() ? Shape::unknown() : Shape(shape.get<Ints>());
}

json encode_tensor(const Tensor& tensor) {
  json data = json::array();
  if (tensor.dtype() == DType::kString) {
    for (const std::string& text : tensor.values<std::string>()) {
      data.push_back(to_hex(std::as_bytes(std::span(text))));
    }
  } else {
    data = to_hex(tensor.bytes());
  }
  return {{"dtype", tensor.dtype()}, {"shape", encode_shape(tensor.shape())}, {"data", data}};
}

Tensor decode_tensor(const json& tensor) {
  Tensor decoded(tensor.at("dtype").get<DType>(), decode_shape(tensor.at("shape")));
  const json& data = tensor.at("data");
  if (decoded.dtype() == DType::kString) {
    std::transform(data.begin(), data.end(), decoded.data<std::string>(), from_hex);
  } else {
    from_hex(data).copy(storage<char>(decoded), decoded.bytes().size());
  }
  return decoded;
}

json encode_schema(const Schema& schema) {
  json attrs = json::object();
  for (const AttrSchema& attr : schema.attrs) attrs[attr.name] = encode_attr(attr);
  return {{"name", schema.name},
          {"inputs", encode_args(schema.inputs)},
          {"outputs", encode_args(schema.outputs)},
          {"attrs", attrs}};
}

}  // namespace tenon::core
