#pragma once

#include <string>
#include <string_view>

#include "base/file_system.h"

namespace tenon {

/// A text file of any size, a byte at a time. UTF-16 comes as UTF-8, a byte order mark is dropped,
/// and every line ends in '\n'.
class TextStream {
 public:
  static constexpr int kEnd = -1;

  /// The file must outlive the stream.
  explicit TextStream(const File& file) : file_(&file) {}

  int peek() { return at_ < text_.size() || refill() ? static_cast<uint8_t>(text_[at_]) : kEnd; }
  int take() {
    const int byte = peek();
    at_ += byte != kEnd ? 1 : 0;
    return byte;
  }
  /// The next line without its ending, or false at the end of the file.
  bool take_line(std::string& line);

  /// The share of the file that has been read.
  double progress() const;

 private:
  bool refill();

  const File* file_;
  int64_t offset_ = 0;
  std::string utf16_mark_;
  bool follows_return_ = false;
  std::string text_;
  size_t at_ = 0;
};

/// `text` itself if it is UTF-8, or else what it means in Windows-1252.
std::string utf8_or_windows_1252(std::string text);

/// `text` without the spaces, tabs and no-break spaces at its ends.
std::string_view without_padding(std::string_view text);

}  // namespace tenon
