// The bodies of REST's responses.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "serve/protocol/inference.h"

namespace tenon::serve {

/// A request with "instances" has rows, and one with "inputs" has columns. So has its response.
enum class JsonLayout { kRows, kColumns };

/// Appends nested lists. A float has the fewest digits that read back exactly.
void append_json(std::string& json, const Tensor& tensor);

std::string prediction_json(JsonLayout layout, std::span<const std::string_view> keys,
                            std::span<const Tensor> outputs);
std::string scores_json(ExampleMethod method, const Scores& scores);
std::string status_json(std::span<const VersionStatus> versions);
std::string metadata_json(const Servable& servable);
std::string error_json(std::string_view message);

/// Appends the comma that goes before an item, unless `json` ends with the start of its list.
inline std::string& next_item(std::string& json) {
  return json.back() == '[' || json.back() == '{' ? json : json += ", ";
}

}  // namespace tenon::serve
