#pragma once

#include <nlohmann/json_fwd.hpp>

namespace tenon::core {

/// Reads the request's computations, and then merges or calls them.
nlohmann::json compute(const nlohmann::json& request);

}  // namespace tenon::core
