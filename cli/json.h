// The JSON of --json. Data is read and written with io/json.h.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "tensor/dtypes.h"
#include "tensor/shapes.h"

namespace tenon::cli {

using Json = nlohmann::ordered_json;

/// All ASCII, whatever bytes the strings hold.
inline std::string json_text(const Json& json) {
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

/// Whatever is unknown is null: the dtype, a dimension, or the whole shape.
inline Json tensor_json(const std::string& name, DType dtype, const Shape& shape) {
  Json dims = shape.has_rank() ? Json::array() : Json();
  for (const int64_t size : shape) dims.push_back(size == kUnknown ? Json() : Json(size));
  return {{"name", name},
          {"dtype", dtype == DType::kInvalid ? Json() : Json(to_string(dtype))},
          {"shape", dims}};
}

}  // namespace tenon::cli
