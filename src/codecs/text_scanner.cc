#include "codecs/text_scanner.h"

#include <algorithm>
#include <charconv>

#include "base/fail.h"
#include "codecs/text_encoding.h"

namespace tenon {
namespace {

bool is_word_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         c == '.' || c == '/' || c == '+' || c == '-';
}

}  // namespace

bool TextScanner::take(char symbol) {
  if (!at(symbol)) return false;
  ++position_;
  skip_blanks();
  return true;
}

void TextScanner::expect(char symbol) {
  if (!take(symbol)) fail_expecting(fmt::format("'{}'", symbol));
}

std::string_view TextScanner::word(std::string_view what) {
  const size_t start = position_;
  while (!at_end() && is_word_letter(text_[position_])) ++position_;
  if (position_ == start) fail_expecting(what);
  const std::string_view found = text_.substr(start, position_ - start);
  skip_blanks();
  return found;
}

void TextScanner::string(std::string& value) {
  if (!at_string()) fail_expecting("a string in quotes");
  while (at_string()) {
    const size_t start = position_;
    const char quote = text_[position_++];
    while (!at(quote)) {
      if (at_end()) fail_at(start, "the text ends inside this string, so it may be cut short");
      const char letter = text_[position_++];
      if (letter == '\n') fail_at(start, "this string has no closing quote");
      if (letter != '\\') {
        value.push_back(letter);
      } else if (!at_end()) {
        escape(value);
      }
    }
    take(quote);
  }
}

void TextScanner::escape(std::string& value) {
  constexpr std::string_view kLetters = "abfnrtv\\'\"?";
  constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\'\"?";
  const size_t start = position_ - 1;
  const char letter = text_[position_];
  if (letter >= '0' && letter <= '7') return value.push_back(static_cast<char>(digits(8, 1, 3)));
  ++position_;
  if (letter == 'x' || letter == 'X') return value.push_back(static_cast<char>(digits(16, 1, 2)));
  if (letter == 'u' || letter == 'U') {
    return append_utf8(code_point(start, letter == 'u' ? 4 : 8), value);
  }
  const size_t known = kLetters.find(letter);
  if (known == std::string_view::npos) fail_at(start, "this is not an escape sequence");
  value.push_back(kMeanings[known]);
}

char32_t TextScanner::code_point(size_t start, size_t digit_count) {
  const char32_t first = digits(16, digit_count, digit_count);
  if (first > 0x10FFFF) fail_at(start, "this is not a Unicode character");
  if (!text_.substr(position_).starts_with("\\u")) return first;
  const size_t next_escape = position_;
  position_ += 2;
  if (const char32_t joined = join_surrogates(first, digits(16, 4, 4))) return joined;
  position_ = next_escape;
  return first;
}

uint32_t TextScanner::digits(int base, size_t least, size_t most) {
  const std::string_view room = text_.substr(position_, most);
  uint32_t value = 0;
  const size_t count =
      std::from_chars(room.data(), room.data() + room.size(), value, base).ptr - room.data();
  if (count < least) fail_at(position_, "the escape sequence has too few digits");
  position_ += count;
  return value;
}

void TextScanner::skip_blanks() {
  while (!at_end()) {
    const char letter = text_[position_];
    if (letter == '#') {
      position_ = std::min(text_.find('\n', position_), text_.size());
    } else if (letter == ' ' || (letter >= '\t' && letter <= '\r')) {
      ++position_;
    } else {
      return;
    }
  }
}

void TextScanner::fail_at(size_t position, std::string_view cause) const {
  const std::string_view before = text_.substr(0, position);
  const size_t line_start = before.rfind('\n') + 1;  // Wraps to zero on the first line.
  fail("line {}, column {}: {}", std::count(before.begin(), before.end(), '\n') + 1,
       position - line_start + 1, cause);
}

void TextScanner::fail_expecting(std::string_view what) const {
  if (at_end()) {
    fail_at(position_, fmt::format("expected {}, but the text ends, so it may be cut short", what));
  }
  const auto byte = static_cast<uint8_t>(text_[position_]);
  const std::string found = byte > ' ' && byte <= '~' ? fmt::format("'{}'", text_[position_])
                                                      : fmt::format("the byte 0x{:02X}", byte);
  fail_at(position_, fmt::format("expected {}, but found {}", what, found));
}

}  // namespace tenon
