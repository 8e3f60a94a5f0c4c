// Turning bytes into UTF-8 text. Nothing is guessed: an encoding is named, or has a byte order
// mark.
#pragma once

#include <iconv.h>

#include <string>
#include <string_view>

namespace tenon {

void append_utf8(char32_t code_point, std::string& text);

/// The code point that a pair of UTF-16 units stands for, or zero if they are not such a pair.
char32_t join_surrogates(char32_t high, char32_t low);

/// Removes a byte order mark from the front of `bytes`, and returns the encoding that it stands
/// for. Empty if there is no mark.
std::string_view take_byte_order_mark(std::string_view& bytes);

/// Converts text to UTF-8, a piece at a time.
class TextDecoder {
 public:
  /// `encoding` is a name that iconv knows. Throws for any other.
  explicit TextDecoder(const std::string& encoding);
  TextDecoder(const TextDecoder&) = delete;
  TextDecoder& operator=(const TextDecoder&) = delete;
  ~TextDecoder();

  /// Moves characters from the front of `bytes` to the end of `text`. An incomplete last character
  /// stays in `bytes`. Stops and returns false at bytes that are not valid in the encoding.
  bool decode(std::string_view& bytes, std::string& text);
  /// Appends the last letter, which some encodings hold back in case an accent follows.
  void finish(std::string& text);

 private:
  iconv_t converter_ = {};
};

/// `file` without its byte order mark, and as UTF-8 if that mark named another encoding. The result
/// borrows from `file` or from `storage`. An incomplete last character is dropped, so `file` may be
/// only the start of one. Throws, naming the line, if the text is not what its mark says.
std::string_view as_utf8(std::string_view file, std::string& storage);

}  // namespace tenon
