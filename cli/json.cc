#include "json.h"

#include "codecs/text_encoding.h"
#include "codecs/text_stream.h"

namespace tenon::cli {

Json parse_json(std::string_view bytes) {
  std::string storage;
  const std::string text = utf8_or_windows_1252(std::string(as_utf8(bytes, storage)));
  Json json;
  try {
    json = Json::parse(text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // It starts with a code in brackets.
    fail("it is not valid JSON: {}", message.substr(message.find("] ") + 2, 300));
  }
  // The library recurses to copy and to print a value.
  std::vector<std::pair<const Json*, int>> pending{{&json, 0}};
  while (!pending.empty()) {
    const auto [value, depth] = pending.back();
    pending.pop_back();
    require(depth <= kMaxRank, "its lists are nested too deeply");
    for (const Json& item : *value) {
      if (item.is_structured()) pending.emplace_back(&item, depth + 1);
    }
  }
  return json;
}

}  // namespace tenon::cli
