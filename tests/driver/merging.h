#pragma once

#include <nlohmann/json.hpp>

namespace tenon::core {

/// Merges the graphs in some files through the public API, and saves the result as a GraphDef.
nlohmann::json merge_graph_files(const nlohmann::json& request);

}  // namespace tenon::core
