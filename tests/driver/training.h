#pragma once

#include <nlohmann/json.hpp>

namespace tenon::core {

/// Loads a model through the public API, and trains it to lower the mean square of its only output.
nlohmann::json train(const nlohmann::json& request);

}  // namespace tenon::core
