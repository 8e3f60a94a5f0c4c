#include "serve/protocol/json_responses.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/limits.h"
#include "codecs/base64.h"
#include "codecs/message_types.h"
#include "codecs/wire.h"
#include "io/json.h"
#include "tensor/tensors.h"

namespace tenon::serve {
namespace {

template <class T>
void append_number(std::string& json, T value) {
  if constexpr (std::is_floating_point_v<T>) {
    if (!std::isfinite(value)) {
      json += std::isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity";
      return;
    }
  }
  char digits[32];
  char* const end = std::to_chars(digits, std::end(digits), value).ptr;
  json.append(digits, end - digits);
  // A client's parser tells floats from integers by this.
  if (std::is_floating_point_v<T> &&
      std::none_of(digits, end, [](char c) { return c == '.' || c == 'e'; })) {
    json += ".0";
  }
}

/// Writes a tensor's elements in order, all at once or a row at a time.
class TensorWriter {
 public:
  /// As in TensorFlow Serving, the key tells whether strings are binary.
  TensorWriter(const Tensor& tensor, std::string_view key)
      : tensor_(widened(tensor)), is_binary_(key.ends_with("_bytes")) {
    // A tensor with no elements may still have any number of empty lists.
    constexpr size_t kBytesPerItem = 24;
    int64_t items = 1;
    for (const int64_t size : tensor.shape()) {
      if (size == 0) break;
      if (__builtin_mul_overflow(items, size, &items)) items = INT64_MAX;
    }
    check_allocation(items, kBytesPerItem, "the response");
  }

  /// Appends the next lists of the dimensions from `axis` on.
  void append(std::string& json, int axis) {
    if (axis == tensor_.rank()) return append_element(json, next_++);
    json += '[';
    for (int64_t i = 0, size = tensor_.shape()[axis]; i < size; ++i) {
      if (i > 0) json += ", ";
      append(json, axis + 1);
    }
    json += ']';
  }

 private:
  static Tensor widened(const Tensor& tensor) {
    const DType dtype = tensor.dtype();
    if (kHalves.contains(dtype)) return cast(tensor, f32);
    if (kInteger.contains(dtype) && dtype != DType::kUInt64) return cast(tensor, i64);
    require(kReal.contains(dtype) || dtype == DType::kBool || dtype == DType::kString,
            "Failed to write JSON value for tensor type: {}", dtype);
    return tensor;
  }

  void append_element(std::string& json, int64_t at) const {
    switch (tensor_.dtype()) {
      case f32: return append_number(json, tensor_.data<float>()[at]);
      case f64: return append_number(json, tensor_.data<double>()[at]);
      case i64: return append_number(json, tensor_.data<int64_t>()[at]);
      case DType::kUInt64: return append_number(json, tensor_.data<uint64_t>()[at]);
      case DType::kBool: json += tensor_.data<bool>()[at] ? "true" : "false"; return;
      default: break;
    }
    const std::string& text = tensor_.data<std::string>()[at];
    json += is_binary_ ? R"({"b64": ")" +
                             encode_base64(text, Base64Alphabet::kStandard, /*pad=*/true) + "\"}"
                       : json_string(text);
  }

  Tensor tensor_;
  bool is_binary_;
  int64_t next_ = 0;
};

/// Appends the only output, or an object of them all.
void append_outputs(std::string& json, std::span<const std::string_view> keys,
                    std::span<TensorWriter> writers, int axis) {
  if (keys.size() == 1) return writers[0].append(json, axis);
  json += '{';
  for (size_t i = 0; i < keys.size(); ++i) {
    writers[i].append(next_item(json).append(json_string(keys[i])).append(": "), axis);
  }
  json += '}';
}

// The metadata follows protobuf's mapping to JSON, which puts 64-bit integers in quotes.

std::string dtype_json(int64_t number) {
  const MessageType* type = &kMetaGraphDefType;
  for (const char* field : {"asset_file_def", "tensor_info"}) type = type->find(field)->message;
  for (const EnumValue& value : type->find("dtype")->values) {
    if (value.number == number) return json_string(value.name);
  }
  return std::to_string(number);
}

std::string shape_json(std::string_view shape) {
  std::string json = R"({"dim": [)";
  for_each_bytes(shape, 2, [&](std::string_view dim) {
    next_item(json) += fmt::format(R"({{"size": "{}", "name": {}}})", find_integer(dim, 1),
                                   json_string(find_bytes(dim, 2)));
  });
  return json + fmt::format(R"(], "unknown_rank": {}}})", find_integer(shape, 3) != 0);
}

std::string tensor_info_json(std::string_view info, int depth) {
  enum : uint32_t { kName = 1, kDType = 2, kShape = 3, kSparse = 4, kComposite = 5 };
  check_depth(Limit::kNesting, depth, "composite tensors");
  std::string json = R"({"dtype": )" + dtype_json(find_integer(info, kDType));
  if (count_fields(info, kShape) > 0)
    json += R"(, "tensor_shape": )" + shape_json(find_bytes(info, kShape));
  if (const std::string_view sparse = find_bytes(info, kSparse); !sparse.empty()) {
    json += fmt::format(
        R"(, "coo_sparse": {{"values_tensor_name": {}, "indices_tensor_name": {}, "dense_shape_tensor_name": {}}})",
        json_string(find_bytes(sparse, 1)), json_string(find_bytes(sparse, 2)),
        json_string(find_bytes(sparse, 3)));
  } else if (const std::string_view composite = find_bytes(info, kComposite); !composite.empty()) {
    json += R"(, "composite_tensor": {"components": [)";
    for_each_bytes(composite, 2, [&](std::string_view part) {
      const std::string text = tensor_info_json(part, depth + 1);
      next_item(json) += text;
    });
    json += "]}";
  } else {
    json += R"(, "name": )" + json_string(find_bytes(info, kName));
  }
  return json + '}';
}

std::string map_json(std::string_view message, uint32_t number,
                     FunctionRef<std::string(std::string_view)> value_json) {
  std::string json = "{";
  for_each_bytes(message, number, [&](std::string_view wire) {
    const MapEntry entry = decode_map_entry(wire);
    next_item(json) += json_string(entry.key) + ": " + value_json(entry.value);
  });
  return json + '}';
}

std::string signature_json(std::string_view signature) {
  const auto info_json = [](std::string_view info) { return tensor_info_json(info, 1); };
  const auto default_json = [](std::string_view tensor) {
    return fmt::format(R"({{"dtype": {}, "tensor_shape": {}}})",
                       dtype_json(find_integer(tensor, 1)), shape_json(find_bytes(tensor, 2)));
  };
  return fmt::format(R"({{"inputs": {}, "outputs": {}, "method_name": {}, "defaults": {}}})",
                     map_json(signature, 1, info_json), map_json(signature, 2, info_json),
                     json_string(find_bytes(signature, 3)), map_json(signature, 4, default_json));
}

}  // namespace

void append_json(std::string& json, const Tensor& tensor) {
  TensorWriter(tensor, "").append(json, 0);
}

std::string prediction_json(JsonLayout layout, std::span<const std::string_view> keys,
                            std::span<const Tensor> outputs) {
  require(!outputs.empty(), "Cannot convert empty tensor map to JSON");
  std::vector<TensorWriter> writers;
  for (size_t i = 0; i < keys.size(); ++i) writers.emplace_back(outputs[i], keys[i]);
  if (layout == JsonLayout::kColumns) {
    std::string json = R"({"outputs": )";
    append_outputs(json, keys, writers, 0);
    return std::move(json += "}\n");
  }
  for (size_t i = 0; i < keys.size(); ++i) {
    require(outputs[i].rank() > 0,
            "Tensor name: {} has no shape information, so it has no rows; send 'inputs' and not "
            "'instances'",
            keys[i]);
    require(outputs[i].shape()[0] == outputs[0].shape()[0],
            "Tensor name: {} has inconsistent batch size: {} expecting: {}", keys[i],
            outputs[i].shape()[0], outputs[0].shape()[0]);
  }
  std::string json = R"({"predictions": [)";
  for (int64_t row = 0; row < outputs[0].shape()[0]; ++row) {
    append_outputs(next_item(json), keys, writers, 1);
  }
  return std::move(json += "]}\n");
}

std::string scores_json(ExampleMethod method, const Scores& scores) {
  std::string json = R"({"results": [)";
  for (int64_t row = 0; row < scores.rows; ++row) {
    if (method == ExampleMethod::kRegress) {
      append_number(next_item(json), scores.value(row));
      continue;
    }
    next_item(json) += '[';
    for (int64_t at = row * scores.columns; at < (row + 1) * scores.columns; ++at) {
      next_item(json) += '[' + json_string(scores.label(at)) + ", ";
      append_number(json, scores.value(at));
      json += ']';
    }
    json += ']';
  }
  return std::move(json += "]}\n");
}

std::string status_json(std::span<const VersionStatus> versions) {
  std::string json = R"({"model_version_status": [)";
  for (const VersionStatus& version : versions) {
    next_item(json) += fmt::format(
        R"({{"version": "{}", "state": "{}", "status": {{"error_code": "{}", "error_message": {}}}}})",
        version.number, state_name(version.state), code_name(version.status.code),
        json_string(version.status.message));
  }
  return json + "]}\n";
}

std::string metadata_json(const Servable& servable) {
  std::string json =
      fmt::format(R"({{"model_spec": {{"name": {}, "signature_name": "", "version": "{}"}}, )",
                  json_string(servable.name()), servable.version());
  json += R"("metadata": {"signature_def": {"signature_def": {)";
  for (const auto& [key, definition] : servable.definitions()) {
    next_item(json) += json_string(key) + ": " + signature_json(definition);
  }
  return json + "}}}}\n";
}

std::string error_json(std::string_view message) {
  return R"({"error": )" + json_string(message) + "}\n";
}

}  // namespace tenon::serve
