#include "codecs/text_stream.h"

#include <algorithm>

#include "codecs/text_encoding.h"
#include "codecs/unicode.h"

namespace tenon {
namespace {

constexpr int64_t kChunkSize = 1 << 16;
constexpr std::string_view kBigEndianMark = "\xFE\xFF";
constexpr std::string_view kLittleEndianMark = "\xFF\xFE";

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    if (!take_utf8(text)) return false;
  }
  return true;
}

}  // namespace

bool TextStream::refill() {
  text_.clear();
  at_ = 0;
  while (text_.empty() && offset_ < file_->size()) {
    std::string bytes(std::min(kChunkSize, file_->size() - offset_), '\0');
    file_->read_at(offset_, std::as_writable_bytes(std::span(bytes)));
    const bool is_first = offset_ == 0;
    if (is_first && bytes.size() >= 2) {
      if (bytes.starts_with(kLittleEndianMark) || bytes[1] == '\0') utf16_mark_ = kLittleEndianMark;
      if (bytes.starts_with(kBigEndianMark) || bytes[0] == '\0') utf16_mark_ = kBigEndianMark;
    }
    if (!utf16_mark_.empty() && std::ssize(bytes) == kChunkSize) {
      // The first half of a surrogate pair waits for the second.
      const char high = bytes[kChunkSize - (utf16_mark_ == kBigEndianMark ? 2 : 1)];
      if ((high & 0xFC) == 0xD8) bytes.resize(kChunkSize - 2);
    }
    offset_ += std::ssize(bytes);

    if (!is_first) bytes.insert(0, utf16_mark_);
    std::string storage;
    for (const char c : is_first || !utf16_mark_.empty() ? as_utf8(bytes, storage) : bytes) {
      if (c != '\n' || !follows_return_) text_ += c == '\r' ? '\n' : c;
      follows_return_ = c == '\r';
    }
  }
  return !text_.empty();
}

bool TextStream::take_line(std::string& line) {
  line.clear();
  if (peek() == kEnd) return false;
  for (int c = take(); c != '\n' && c != kEnd; c = take()) line += static_cast<char>(c);
  return true;
}

double TextStream::progress() const {
  const auto unread = static_cast<double>(text_.size() - at_);
  return offset_ == 0 ? 0 : std::max(0.0, (offset_ - unread) / static_cast<double>(file_->size()));
}

std::string utf8_or_windows_1252(std::string text) {
  if (is_utf8(text)) return text;
  // Bytes 0x80 to 0x9F. All the others are their own code points.
  constexpr std::u16string_view kSpecial = u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8DŽ\x8F\x90‘’“”•–—˜™š›œ\x9DžŸ";
  static_assert(kSpecial.size() == 0x20);
  std::string converted;
  for (const unsigned char byte : text) {
    append_utf8(byte >= 0x80 && byte < 0xA0 ? kSpecial[byte - 0x80] : byte, converted);
  }
  return converted;
}

std::string_view without_padding(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\u00A0"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

}  // namespace tenon
