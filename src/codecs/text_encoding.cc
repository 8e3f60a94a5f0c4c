#include "codecs/text_encoding.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <utility>

#include "base/fail.h"

namespace tenon {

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

std::string_view take_byte_order_mark(std::string_view& bytes) {
  using namespace std::string_view_literals;
  // The mark of UTF-32LE starts with that of UTF-16LE, so it comes first.
  constexpr std::pair<std::string_view, std::string_view> kMarks[] = {
      {"\xEF\xBB\xBF", "UTF-8"}, {"\xFF\xFE\0\0"sv, "UTF-32LE"}, {"\0\0\xFE\xFF"sv, "UTF-32BE"},
      {"\xFF\xFE", "UTF-16LE"},  {"\xFE\xFF", "UTF-16BE"},
  };
  for (const auto& [mark, encoding] : kMarks) {
    if (!bytes.starts_with(mark)) continue;
    bytes.remove_prefix(mark.size());
    return encoding;
  }
  return {};
}

TextDecoder::TextDecoder(const std::string& encoding) {
  // To iconv an empty name is the locale's encoding, and "//IGNORE" asks it to drop characters.
  const bool is_name = !encoding.empty() && encoding.find('/') == std::string::npos;
  if (is_name) converter_ = iconv_open("UTF-8", encoding.c_str());
  require(is_name && reinterpret_cast<std::intptr_t>(converter_) != -1,
          "there is no encoding '{}'; 'iconv --list' prints their names", encoding);
}

TextDecoder::~TextDecoder() { iconv_close(converter_); }

bool TextDecoder::decode(std::string_view& bytes, std::string& text) {
  std::array<char, 1 << 12> buffer{};
  while (!bytes.empty()) {
    char* from = const_cast<char*>(bytes.data());  // iconv does not write to it.
    size_t unread = bytes.size();
    char* to = buffer.data();
    size_t room = buffer.size();
    const int error = iconv(converter_, &from, &unread, &to, &room) == SIZE_MAX ? errno : 0;
    text.append(buffer.data(), to);
    bytes = {from, unread};
    if (error != 0 && error != E2BIG) return error == EINVAL;
  }
  return true;
}

void TextDecoder::finish(std::string& text) {
  std::array<char, 16> buffer{};
  char* to = buffer.data();
  size_t room = buffer.size();
  iconv(converter_, nullptr, nullptr, &to, &room);
  text.append(buffer.data(), to);
}

std::string_view as_utf8(std::string_view file, std::string& storage) {
  const std::string encoding(take_byte_order_mark(file));
  if (encoding.empty() || encoding == "UTF-8") return file;
  storage.clear();
  if (!TextDecoder(encoding).decode(file, storage)) {
    fail("line {}: the text is not valid {}, though its byte order mark says so",
         std::ranges::count(storage, '\n') + 1, encoding);
  }
  return storage;
}

}  // namespace tenon
