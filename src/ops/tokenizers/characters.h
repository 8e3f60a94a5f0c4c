// What the tokenizers know of Unicode's characters. It comes from utf8proc and RE2, since ICU,
// which TensorFlow Text asks, would bring 30 MB of data.
#pragma once

#include <string_view>

#include "base/integers.h"
#include "codecs/unicode.h"

namespace tenon::core {

/// Stands for bytes that are not UTF-8.
inline constexpr int32_t kMalformed = -1;
inline constexpr int32_t kCodePointCount = 0x110000;

/// The code point at `position`, which must be inside the text and is moved past it.
inline int32_t next_character(std::string_view text, size_t& position) {
  const auto lead = static_cast<uint8_t>(text[position++]);
  if (lead < 0x80) return lead;
  // Nearly all other text is of these two forms, in which any continuation bytes are valid.
  const auto continues = [&](size_t at) {
    return at < text.size() && is_continuation_byte(text[at]);
  };
  if (lead >= 0xC2 && lead < 0xE0 && continues(position)) {
    return (lead & 0x1F) << 6 | (text[position++] & 0x3F);
  }
  if (lead > 0xE0 && lead < 0xED && continues(position) && continues(position + 1)) {
    position += 2;
    return (lead & 0xF) << 12 | (text[position - 2] & 0x3F) << 6 | (text[position - 1] & 0x3F);
  }
  std::string_view rest = text.substr(position - 1);
  const std::optional<char32_t> code = take_utf8(rest);
  position = text.size() - rest.size();
  return code ? static_cast<int32_t>(*code) : kMalformed;
}

/// Unicode's property White_Space.
bool is_white_space(int32_t code);

/// Whether BERT makes a word of this character alone, as it does of punctuation, ASCII's symbols
/// and Chinese characters.
bool is_word_by_itself(int32_t code);

/// The number that ICU gives the character's script, or -1 for what is no code point.
int32_t script_of(int32_t code);

}  // namespace tenon::core
