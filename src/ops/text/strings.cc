#include "ops/text/strings.h"

namespace tenon::core {

std::string_view stripped(std::string_view text) {
  const size_t first = text.find_first_not_of(kWhitespace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kWhitespace) + 1 - first);
}

}  // namespace tenon::core
