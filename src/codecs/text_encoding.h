#pragma once

#include <string>
#include <string_view>

namespace tenon {

void append_utf8(char32_t code_point, std::string& text);

/// The code point that a pair of UTF-16 units stands for, or zero if they are not such a pair.
char32_t join_surrogates(char32_t high, char32_t low);

/// The text of a file as UTF-8 without a byte order mark. The file may be UTF-8 or UTF-16 of either
/// byte order. The result borrows from `file` or from `storage`.
std::string_view as_utf8(std::string_view file, std::string& storage);

}  // namespace tenon
