#pragma once

#include <string>
#include <string_view>

namespace tenon {

/// The last two digits are + and / in the standard alphabet, and - and _ in the web-safe one.
enum class Base64Alphabet { kStandard, kWebSafe };

std::string encode_base64(std::string_view bytes, Base64Alphabet alphabet, bool pad);

/// Padding is optional. Throws for a digit that `alphabet` lacks.
std::string decode_base64(std::string_view text, Base64Alphabet alphabet);

}  // namespace tenon
