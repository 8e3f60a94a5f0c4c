#pragma once

#include <string>
#include <string_view>

namespace tenon {

/// `text` made safe for a terminal. Printable UTF-8 stays as it is. Control characters and stray
/// bytes become `\n`, `\t` or `\x1b`, and each character in `special` gets a backslash in front.
std::string printable(std::string_view text, std::string_view special = "");

/// The number of characters in UTF-8 text.
size_t character_count(std::string_view text);

}  // namespace tenon
