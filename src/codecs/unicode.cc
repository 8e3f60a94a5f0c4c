#include "codecs/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <span>

#include "base/integers.h"
#include "codecs/text_encoding.h"

namespace tenon {
namespace {

bool is_cased(char32_t code) {
  const auto signed_code = static_cast<int32_t>(code);
  const utf8proc_category_t category = utf8proc_category(signed_code);
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT) ||
         utf8proc_tolower(signed_code) != utf8proc_toupper(signed_code);
}

// Accents, modifiers and the punctuation within words.
bool is_case_ignorable(char32_t code) {
  constexpr std::u32string_view kWithinWords =
      U"'.:\u00B7\u0387\u055F\u05F4\u2018\u2019\u2024\u2027\uFE13\uFE52\uFE55\uFF07\uFF0E\uFF1A";
  switch (utf8proc_category(static_cast<int32_t>(code))) {
    case UTF8PROC_CATEGORY_MN:
    case UTF8PROC_CATEGORY_ME:
    case UTF8PROC_CATEGORY_CF:
    case UTF8PROC_CATEGORY_LM:
    case UTF8PROC_CATEGORY_SK: return true;
    default: return kWithinWords.find(code) != std::u32string_view::npos;
  }
}

template <class Iterator>
bool reaches_cased_letter(const Iterator& from, const Iterator& end) {
  const Iterator next = std::find_if_not(from, end, is_case_ignorable);
  return next != end && is_cased(*next);
}

std::u32string decode(std::string_view text) {
  std::u32string codes;
  while (!text.empty()) codes += take_utf8(text).value_or(kReplacementCharacter);
  return codes;
}

// utf8proc maps a letter to one other. Those that have several capitals, such as "ß", are the ones
// that it folds to several letters.
void append_capitals(int32_t code, std::string& text) {
  constexpr utf8proc_ssize_t kRoom = 4;
  int32_t letters[kRoom];
  utf8proc_ssize_t count =
      utf8proc_decompose_char(code, letters, kRoom, UTF8PROC_CASEFOLD, nullptr);
  if (count < 2 || count > kRoom || utf8proc_category(code) == UTF8PROC_CATEGORY_LU) {
    letters[0] = code;
    count = 1;
  }
  for (const int32_t letter : std::span(letters, count))
    append_utf8(utf8proc_toupper(letter), text);
}

}  // namespace

std::optional<char32_t> take_utf8(std::string_view& text) {
  const auto lead = static_cast<uint8_t>(text.front());
  text.remove_prefix(1);
  if (lead < 0x80) return lead;
  if (lead < 0xC2 || lead > 0xF4) return std::nullopt;

  const int followers = lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
  // The second byte's range rules out overlong forms, surrogates and codes past the last.
  uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x3F >> followers);
  for (int i = 0; i < followers; ++i, low = 0x80, high = 0xBF) {
    if (text.empty()) return std::nullopt;
    const auto byte = static_cast<uint8_t>(text.front());
    if (byte < low || byte > high) return std::nullopt;
    code = code << 6 | (byte & 0x3F);
    text.remove_prefix(1);
  }
  return code;
}

std::string utf8_to_lower(std::string_view text) {
  constexpr char32_t kCapitalSigma = 0x3A3;
  constexpr char32_t kDottedCapitalI = 0x130;
  std::u32string codes = decode(text);
  std::string lower;
  for (auto code = codes.begin(); code != codes.end(); ++code) {
    if (*code == kCapitalSigma && reaches_cased_letter(std::reverse_iterator(code), codes.rend()) &&
        !reaches_cased_letter(code + 1, codes.end())) {
      lower += "\u03C2";  // The form of sigma that ends a word.
    } else if (*code == kDottedCapitalI) {
      lower += "i\u0307";
    } else {
      append_utf8(utf8proc_tolower(static_cast<int32_t>(*code)), lower);
    }
  }
  return lower;
}

std::string utf8_to_upper(std::string_view text) {
  std::string upper;
  for (const char32_t code : decode(text)) append_capitals(static_cast<int32_t>(code), upper);
  return upper;
}

}  // namespace tenon
