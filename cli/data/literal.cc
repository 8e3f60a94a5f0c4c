#include "data/literal.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <optional>
#include <vector>

#include "tensor/tensors.h"

namespace tenon::cli {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";

/// Takes nested lists apart into a shape and the text of each item.
class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {
    read_value(0);
    skip_spaces();
    require(rest_.empty(), "unexpected '{}' after the value", rest_.substr(0, 20));
  }

  Shape shape() const { return Shape(sizes_); }
  const std::vector<std::string>& items() const { return items_; }
  bool has_quotes() const { return has_quotes_; }

 private:
  static constexpr const char* kRagged = "its lists differ in length or depth";

  void read_value(size_t depth) {
    if (accept('[')) return read_list(depth);
    require(depth == sizes_.size(), kRagged);
    items_.push_back(is_delimited(rest_) ? read_quoted() : read_bare());
  }

  void read_list(size_t depth) {
    require(depth < kMaxRank, "its lists are nested too deeply");
    if (depth == sizes_.size()) {
      require(items_.empty(), kRagged);
      sizes_.push_back(kUnknown);
    }
    int64_t count = 0;
    for (bool separated = true; !accept(']'); separated = accept(',')) {
      require(!rest_.empty(), "a ']' is missing; quote the value if it has spaces");
      require(separated, "a ',' is missing before '{}'", rest_.substr(0, 20));
      read_value(depth + 1);
      ++count;
    }
    require(sizes_[depth] == kUnknown || sizes_[depth] == count, kRagged);
    sizes_[depth] = count;
  }

  std::string read_bare() {
    const std::string_view item = rest_.substr(0, rest_.find_first_of(",[]"));
    require(!item.empty(), "a value is missing");
    rest_.remove_prefix(item.size());
    return std::string(item.substr(0, item.find_last_not_of(kSpaces) + 1));
  }

  std::string read_quoted() {
    has_quotes_ = true;
    const char quote = next();
    std::string item;
    for (char c = next(); c != quote; c = next()) item += c == '\\' ? read_escaped() : c;
    return item;
  }

  char read_escaped() {
    switch (const char c = next()) {
      case 'n': return '\n';
      case 'r': return '\r';
      case 't': return '\t';
      case 'b': return '\b';
      case 'f': return '\f';
      case 'u':  // JSON writes the other control characters so.
        require(read_byte() == 0 && rest_ < "8",
                "\\u is only for ASCII; write other characters as they are");
        return read_byte();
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
            "\\x needs two hexadecimal digits, and \\u four");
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
  Ints sizes_;
  std::vector<std::string> items_;
  bool has_quotes_ = false;
};

template <class T>
std::optional<T> parse_item(const std::string& item) {
  if (item == "true" || item == "True") return T{1};
  if (item == "false" || item == "False") return T{0};
  const char* const end = item.data() + item.size();
  if constexpr (std::is_floating_point_v<T>) {
    char* stop = nullptr;
    const T value = std::strtod(item.c_str(), &stop);
    if (stop == end) return value;
  } else if constexpr (!std::is_same_v<T, bool>) {
    T value = 0;
    const auto [stop, error] = std::from_chars(item.data(), end, value);
    if (stop == end && error == std::errc()) return value;
  }
  return std::nullopt;
}

/// A tensor of the first of the types that holds every item.
template <class T, class... Others>
Tensor parse_numbers(const Parser& parsed) {
  Tensor tensor(kDTypeOf<T>, parsed.shape());
  T* element = tensor.data<T>();
  for (const std::string& item : parsed.items()) {
    if (const std::optional<T> value = parse_item<T>(item)) {
      *element++ = *value;
    } else if constexpr (sizeof...(Others) > 0) {
      return parse_numbers<Others...>(parsed);
    } else {
      fail("'{}' is {} a number", item, tensor.rank() == 0 ? "neither a file nor" : "not");
    }
  }
  return tensor;
}

}  // namespace

bool is_delimited(std::string_view text) { return text.find_first_of("[\"'") == 0; }

Tensor parse_literal(std::string_view text, bool wants_strings) {
  if (wants_strings && !is_delimited(text)) return Tensor::scalar(std::string(text));
  const Parser parsed(text);
  if (wants_strings || parsed.has_quotes()) return Tensor::of(parsed.shape(), parsed.items());
  return parse_numbers<bool, int64_t, uint64_t, double>(parsed);
}

}  // namespace tenon::cli
