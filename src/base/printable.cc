#include "base/printable.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>

namespace tenon {
namespace {

bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

/// The length of the character that `text` starts with, or 0 if it is malformed or not for show.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= ' ' && lead != 0x7F ? 1 : 0;

  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  char32_t code = lead & (0x7F >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if (!is_continuation(byte)) return 0;
    code = code << 6 | (byte & 0x3F);
  }
  // Below these lie overlong forms and the second block of control characters.
  constexpr std::array<char32_t, 3> kLeast{0xA0, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  const bool reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return code < kLeast[length - 2] || code > 0x10FFFF || is_surrogate || reorders ? 0 : length;
}

}  // namespace

std::string printable(std::string_view text, std::string_view special) {
  std::string shown;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    if (length > 0) {
      if (special.find(text[0]) != std::string_view::npos) shown += '\\';
      shown += text.substr(0, length);
    } else if (text[0] == '\n') {
      shown += "\\n";
    } else if (text[0] == '\t') {
      shown += "\\t";
    } else {
      shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return shown;
}

size_t character_count(std::string_view text) {
  return text.size() - std::count_if(text.begin(), text.end(), is_continuation);
}

}  // namespace tenon
