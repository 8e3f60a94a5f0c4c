#include "data/literal.h"

#include <algorithm>
#include <charconv>
#include <string>
#include <utility>

#include "base/fail.h"
#include "io/json.h"
#include "io/tensor_builder.h"

namespace tenon::cli {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";

class LiteralParser {
 public:
  LiteralParser(std::string_view text, DType dtype) : rest_(text), builder_(dtype) {}

  Tensor parse() {
    read_value();
    skip_spaces();
    require(rest_.empty(), "unexpected '{}' after the value", rest_.substr(0, 20));
    return builder_.finish();
  }

 private:
  void read_value() {
    if (accept('[')) return read_list();
    if (is_delimited(rest_)) return builder_.add_string(read_quoted());
    builder_.add_number(read_bare());
  }

  void read_list() {
    builder_.begin_list();
    for (bool separated = true; !accept(']'); separated = accept(',')) {
      require(!rest_.empty(), "a ']' is missing; quote the value if it has spaces");
      require(separated, "a ',' is missing before '{}'", rest_.substr(0, 20));
      read_value();
    }
    builder_.end_list();
  }

  std::string_view read_bare() {
    const std::string_view item = rest_.substr(0, rest_.find_first_of(",[]"));
    require(!item.empty(), "a value is missing");
    rest_.remove_prefix(item.size());
    return item.substr(0, item.find_last_not_of(kSpaces) + 1);
  }

  std::string read_quoted() {
    const char quote = next();
    std::string item;
    for (char c = next(); c != quote; c = next()) {
      if (c == '\\' && rest_.starts_with('u')) {
        item += read_unicode();
      } else {
        item += c == '\\' ? read_escaped() : c;
      }
    }
    return item;
  }

  /// JSON's escapes. All that follow each other are read together, since a character may take two.
  std::string read_unicode() {
    constexpr size_t kEscapeSize = 6;
    size_t size = kEscapeSize - 1;
    while (size < rest_.size() && rest_.substr(size).starts_with("\\u")) size += kEscapeSize;
    const std::string json = fmt::format("\"\\{}\"", rest_.substr(0, size));
    rest_.remove_prefix(std::min(size, rest_.size()));
    try {
      return JsonReader().tensor(json, DType::kString).item<std::string>();
    } catch (const Error&) {
      fail("\\u needs the four hexadecimal digits of a character, or a surrogate pair");
    }
  }

  char read_escaped() {
    switch (const char c = next()) {
      case 'n': return '\n';
      case 'r': return '\r';
      case 't': return '\t';
      case 'b': return '\b';
      case 'f': return '\f';
      case 'x': return read_byte();
      case '\\':
      case '\'':
      case '"': return c;
      default: fail("there is no escape \\{}", c);
    }
  }

  char read_byte() {
    const char digits[] = {next(), next()};
    uint8_t byte = 0;
    require(std::from_chars(digits, std::end(digits), byte, 16).ptr == std::end(digits),
            "\\x needs two hexadecimal digits");
    return static_cast<char>(byte);
  }

  char next() {
    require(!rest_.empty(), "a closing quote is missing");
    return std::exchange(rest_, rest_.substr(1))[0];
  }

  bool accept(char c) {
    skip_spaces();
    if (!rest_.starts_with(c)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(kSpaces), rest_.size()));
  }

  std::string_view rest_;
  TensorBuilder builder_;
};

}  // namespace

bool is_delimited(std::string_view text) {
  return text.starts_with('[') || text.starts_with('"') || text.starts_with('\'');
}

Tensor parse_literal(std::string_view text, DType dtype) {
  if (dtype == DType::kString && !is_delimited(text)) return Tensor::scalar(std::string(text));
  return LiteralParser(text, dtype).parse();
}

}  // namespace tenon::cli
