#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "codecs/text_encoding.h"
#include "io/input_stream.h"

namespace tenon {

/// How to read text that has no byte order mark.
struct TextEncoding {
  /// A name that iconv knows.
  std::string name = "UTF-8";
  /// Ends the message about text in another encoding, to say how the user can name that.
  std::string advice = {};
};

/// Text of any size, as UTF-8, a byte at a time. Every line ends in '\n'. Reading throws on
/// reaching bytes that are not text, and not before, so the caller can say where they are.
class TextStream {
 public:
  static constexpr int kEnd = -1;

  TextStream(InputStream input, TextEncoding encoding);

  int peek() { return at_ < text_.size() || refill() ? static_cast<uint8_t>(text_[at_]) : kEnd; }
  int take() {
    const int byte = peek();
    at_ += byte != kEnd ? 1 : 0;
    return byte;
  }
  /// The next line without its ending, or false at the end of the text.
  bool take_line(std::string& line);
  /// All that is left. An error names the line.
  std::string take_all();

  /// The share of the file that has been read, or zero if its size is not known.
  double progress() const { return input_.progress(); }

  /// Puts back, when it ends, all that was taken while it lived. Until then that stays in memory.
  class LookAhead {
   public:
    explicit LookAhead(TextStream& text) : text_(text), start_(text.at_) { ++text.look_aheads_; }
    LookAhead(const LookAhead&) = delete;
    LookAhead& operator=(const LookAhead&) = delete;
    ~LookAhead() {
      text_.at_ = start_;
      --text_.look_aheads_;
    }

    size_t bytes_taken() const { return text_.at_ - start_; }

   private:
    TextStream& text_;
    size_t start_;
  };

 private:
  bool refill();
  void decode_more();
  void append_lines(std::string_view decoded);

  InputStream input_;
  TextEncoding encoding_;
  std::optional<TextDecoder> decoder_;
  std::string undecoded_;
  /// Why nothing can follow `text_`, if that is not just the end.
  std::string problem_;
  bool has_ended_ = false;
  /// Carriage returns whose meaning depends on whether a line feed comes next.
  size_t pending_returns_ = 0;
  std::string text_;
  size_t at_ = 0;
  int look_aheads_ = 0;
};

/// `text` without the spaces, tabs and no-break spaces at its ends.
std::string_view without_padding(std::string_view text);

}  // namespace tenon
