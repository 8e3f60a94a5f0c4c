// The JSON forms that tests/oracle/driver.py reads and writes.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "graph/schema.h"

namespace tenon::core {

std::string to_hex(std::span<const std::byte> bytes);
std::string from_hex(const nlohmann::json& hex);

/// A list of sizes with -1 for an unknown one, or null for an unknown rank.
nlohmann::json encode_shape(const Shape& shape);
Shape decode_shape(const nlohmann::json& shape);

/// {dtype, shape, data}: the bytes in hex, or a list of such for strings.
nlohmann::json encode_tensor(const Tensor& tensor);
Tensor decode_tensor(const nlohmann::json& tensor);

nlohmann::json encode_schema(const Schema& schema);

}  // namespace tenon::core
