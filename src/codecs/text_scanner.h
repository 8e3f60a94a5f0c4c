#pragma once

#include <string>
#include <string_view>

#include "base/integers.h"

namespace tenon {

/// The tokens of protobuf's text format. Between calls it stands at the start of one.
class TextScanner {
 public:
  explicit TextScanner(std::string_view text) : text_(text) { skip_blanks(); }

  size_t position() const { return position_; }
  bool at_end() const { return position_ == text_.size(); }
  bool at(char symbol) const { return !at_end() && text_[position_] == symbol; }
  bool at_string() const { return at('"') || at('\''); }

  /// Passes over `symbol` if it comes next.
  bool take(char symbol);
  void expect(char symbol);
  /// A name, a type's URL or a number without its sign. `what` names it in the error.
  std::string_view word(std::string_view what);
  /// Appends a string, which may be written as several in a row, without its quotes and escapes.
  void string(std::string& value);

  /// Throws `Code::kInvalidArgument`, with the line and column of `position` in front.
  [[noreturn]] void fail_at(size_t position, std::string_view cause) const;
  /// Throws that `what` should come next.
  [[noreturn]] void fail_expecting(std::string_view what) const;

 private:
  void skip_blanks();
  void escape(std::string& value);
  char32_t code_point(size_t start, size_t digit_count);
  uint32_t digits(int base, size_t least, size_t most);

  std::string_view text_;
  size_t position_ = 0;
};

}  // namespace tenon
