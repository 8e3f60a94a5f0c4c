#include "codecs/text_encoding.h"

#include "base/integers.h"

namespace tenon {
namespace {

constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

std::string from_utf16(std::string_view bytes, bool is_big_endian) {
  const auto unit = [&](size_t at) -> char32_t {
    if (at + 1 >= bytes.size()) return 0;
    const auto first = static_cast<uint8_t>(bytes[at]);
    const auto second = static_cast<uint8_t>(bytes[at + 1]);
    return is_big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  text.reserve(bytes.size() / 2);
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    const char32_t joined = join_surrogates(unit(at), unit(at + 2));
    append_utf8(joined != 0 ? joined : unit(at), text);
    if (joined != 0) at += 2;
  }
  return text;
}

}  // namespace

void append_utf8(char32_t code_point, std::string& text) {
  if (code_point < 0x80) return text.push_back(static_cast<char>(code_point));
  const int tail = code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  text.push_back(static_cast<char>(0xFF80 >> tail | code_point >> (6 * tail)));
  for (int shift = 6 * (tail - 1); shift >= 0; shift -= 6) {
    text.push_back(static_cast<char>(0x80 | (code_point >> shift & 0x3F)));
  }
}

char32_t join_surrogates(char32_t high, char32_t low) {
  if (high >> 10 != 0xD800 >> 10 || low >> 10 != 0xDC00 >> 10) return 0;
  return 0x10000 + ((high & 0x3FF) << 10 | (low & 0x3FF));
}

std::string_view as_utf8(std::string_view file, std::string& storage) {
  if (file.size() >= 2) {
    // Without a mark, the zero half of a first letter that is ASCII gives UTF-16 away.
    const bool is_big_endian = file.starts_with("\xFE\xFF") || file[0] == '\0';
    if (is_big_endian || file.starts_with("\xFF\xFE") || file[1] == '\0') {
      storage = from_utf16(file, is_big_endian);
      file = storage;
    }
  }
  if (file.starts_with(kUtf8Mark)) file.remove_prefix(kUtf8Mark.size());
  return file;
}

}  // namespace tenon
