// UTF-8 and Unicode's case mapping. Nothing here depends on a locale.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tenon {

inline constexpr char32_t kReplacementCharacter = 0xFFFD;

constexpr bool is_continuation_byte(char byte) { return (byte & 0xC0) == 0x80; }

/// Whether `code` is within Unicode's range and is not a surrogate.
constexpr bool is_scalar_value(char32_t code) {
  return code < 0xD800 || (code > 0xDFFF && code <= 0x10FFFF);
}

/// Removes a character from the front of `text`, which must not be empty. If it is malformed,
/// removes as many bytes as could have begun a character, at least one, and gives nothing.
std::optional<char32_t> take_utf8(std::string_view& text);

/// Full case mapping, under which a character may become several. Malformed bytes are replaced.
std::string utf8_to_lower(std::string_view text);
std::string utf8_to_upper(std::string_view text);

}  // namespace tenon
