#include "codecs/text_format.h"

#include <cctype>
#include <charconv>
#include <limits>
#include <optional>
#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>
#include <vector>

#include "base/edit_distance.h"
#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"
#include "codecs/text_scanner.h"
#include "codecs/wire.h"

namespace tenon {
namespace {

/// Decimal, octal or hexadecimal, as in C.
std::optional<uint64_t> parse_unsigned(std::string_view word) {
  int base = word.starts_with('0') ? 8 : 10;
  if (word.starts_with("0x") || word.starts_with("0X")) {
    base = 16;
    word.remove_prefix(2);
  }
  uint64_t value = 0;
  const char* end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(word.data(), end, value, base);
  return error == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

std::optional<double> parse_real(std::string_view word) {
  double value = 0;
  const char* end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(word.data(), end, value);
  const std::string_view suffix(stop, end);
  if (error == std::errc::invalid_argument || !(suffix.empty() || suffix == "f" || suffix == "F")) {
    return std::nullopt;
  }
  if (error != std::errc::result_out_of_range) return value;
  const bool is_tiny = word.find('-') != std::string_view::npos;
  return is_tiny ? 0 : std::numeric_limits<double>::infinity();
}

/// A field's name without its underscores and capitals, so that "floatVal" equals "float_val".
std::string bare_name(std::string_view name) {
  std::string bare;
  for (const unsigned char c : name) {
    if (c != '_') bare += static_cast<char>(std::tolower(c));
  }
  return bare;
}

/// How far `name` is from the known one, if it is likelier a slip than a newer TensorFlow's field.
/// Newer fields add whole words, as "object_graph_def" did to "graph_def".
std::optional<size_t> slip_distance(std::string_view name, std::string_view known) {
  constexpr size_t kShortestPart = 3;
  constexpr size_t kShortestForTwoEdits = 6;
  constexpr size_t kLongestSlip = 64;
  if (name.size() > kLongestSlip) return std::nullopt;
  const std::string typed = bare_name(name);
  const std::string meant = bare_name(known);
  const size_t edits = edit_distance(typed, meant);
  const bool is_shortened = typed.size() >= kShortestPart && meant.find(typed) != std::string::npos;
  const bool is_spelt_out = known.size() >= kShortestPart && name.starts_with(known) &&
                            name.find('_', known.size()) == std::string_view::npos;
  const bool is_misspelt = edits <= (meant.size() >= kShortestForTwoEdits ? 2 : 1);
  return is_misspelt || is_shortened || is_spelt_out ? std::optional(edits) : std::nullopt;
}

class Transcoder {
 public:
  explicit Transcoder(std::string_view text) : scanner_(text) {}

  std::string transcode(const MessageType& type) && {
    while (!scanner_.at_end()) field(&type);
    return std::move(wire_);
  }

  const MessageType* guess(std::span<const MessageType* const> types) {
    while (!scanner_.at_end()) {
      const std::string_view name = scanner_.at('[') ? "" : TextScanner(scanner_).word("a field");
      for (const MessageType* type : types) {
        if (type->find(name) != nullptr) return type;
      }
      field(nullptr);
    }
    return nullptr;
  }

 private:
  // Throughout, a null type or field stands for one that is unknown, whose text is passed over.

  void field(const MessageType* type) {
    if (!scanner_.take('[')) {
      const size_t start = scanner_.position();
      const std::string_view name =
          scanner_.word(depth_ > 0 ? "a field or a closing brace" : "a field");
      const FieldType* known = type != nullptr ? type->find(name) : nullptr;
      if (type != nullptr && known == nullptr) refuse_near_miss(*type, name, start);
      return values(known);
    }
    // Brackets hold the name of an extension, or the type of an Any that is written out in full.
    const std::string_view url = scanner_.word("a type's name");
    scanner_.expect(']');
    const MessageType* packed = type == &kAnyType ? find_packed_type(url) : nullptr;
    if (packed == nullptr) return values(nullptr);
    delimited(type->find("type_url")->number, [&] { wire_ += url; });
    const FieldType content{"value", type->find("value")->number, FieldKind::kMessage, packed};
    values(&content);
  }

  /// Skipping a misspelt field would give it its default, such as a constant of zeros.
  void refuse_near_miss(const MessageType& type, std::string_view name, size_t start) const {
    std::string_view nearest;
    size_t least = SIZE_MAX;
    for (const FieldType& known : type.fields) {
      if (const size_t edits = slip_distance(name, known.name).value_or(SIZE_MAX); edits < least) {
        least = edits;
        nearest = known.name;
      }
    }
    if (nearest.empty() && type.is_closed) {
      scanner_.fail_at(start, fmt::format("there is no field '{}'", name));
    }
    if (nearest.empty()) return;
    scanner_.fail_at(start,
                     fmt::format("there is no field '{}'; did you mean '{}'?", name, nearest));
  }

  /// All that follows a field's name.
  void values(const FieldType* field) {
    const bool has_colon = scanner_.take(':');
    if (!scanner_.take('[')) {
      value(field, has_colon);
    } else if (!scanner_.take(']')) {
      do {
        value(field, has_colon);
      } while (scanner_.take(','));
      scanner_.expect(']');
    }
    if (!scanner_.take(',')) scanner_.take(';');
  }

  void value(const FieldType* field, bool has_colon) {
    const bool is_message = field != nullptr ? field->kind == FieldKind::kMessage
                                             : scanner_.at('{') || scanner_.at('<');
    if (!is_message && !has_colon) scanner_.fail_expecting(field != nullptr ? "':'" : "':' or '{'");
    if (field == nullptr) return is_message ? message(nullptr) : skip_scalar();
    const uint32_t number = field->number;
    switch (field->kind) {
      case FieldKind::kInt32: return varint_field(number, integer<int32_t>());
      case FieldKind::kInt64: return varint_field(number, integer<int64_t>());
      case FieldKind::kSInt64:
        return varint_field(number,
                            protozero::encode_zigzag64(static_cast<int64_t>(integer<int64_t>())));
      case FieldKind::kUInt32: return varint_field(number, integer<uint32_t>());
      case FieldKind::kUInt64: return varint_field(number, integer<uint64_t>());
      case FieldKind::kBool: return varint_field(number, boolean() ? 1 : 0);
      case FieldKind::kEnum: return varint_field(number, enumerator(*field));
      case FieldKind::kFloat: return fixed_field(number, static_cast<float>(real()));
      case FieldKind::kDouble: return fixed_field(number, real());
      case FieldKind::kBytes: return delimited(number, [&] { scanner_.string(wire_); });
      case FieldKind::kMessage: return delimited(number, [&] { message(field->message); });
    }
  }

  void message(const MessageType* type) {
    check_depth(Limit::kNesting, ++depth_, "messages");
    const char closer = scanner_.take('<') ? '>' : '}';
    if (closer == '}') scanner_.expect('{');
    while (!scanner_.take(closer)) field(type);
    --depth_;
  }

  void skip_scalar() {
    std::string ignored;
    if (scanner_.at_string()) return scanner_.string(ignored);
    scanner_.take('-');
    scanner_.word("a value");
  }

  /// A word with its sign, and where that starts.
  struct Token {
    size_t start;
    bool is_negative;
    std::string_view word;
  };

  Token token(std::string_view what) {
    return {scanner_.position(), scanner_.take('-'), scanner_.word(what)};
  }

  [[noreturn]] void refuse(const Token& found, std::string_view what,
                           std::string_view advice = "") const {
    scanner_.fail_at(found.start, fmt::format("expected {}, but found '{}{}'{}", what,
                                              found.is_negative ? "-" : "", found.word, advice));
  }

  template <class T>
  uint64_t integer() {
    return integer<T>(token("an integer"));
  }

  /// The integer's bits, with its sign extended.
  template <class T>
  uint64_t integer(const Token& found) const {
    using Limits = std::numeric_limits<T>;
    const std::optional<uint64_t> magnitude = parse_unsigned(found.word);
    const uint64_t most = found.is_negative ? 0 - static_cast<uint64_t>(Limits::min())
                                            : static_cast<uint64_t>(Limits::max());
    if (!magnitude || *magnitude > most) {
      refuse(found, fmt::format("an integer from {} to {}", Limits::min(), Limits::max()));
    }
    return found.is_negative ? 0 - *magnitude : *magnitude;
  }

  double real() {
    const Token found = token("a number");
    const std::optional<double> magnitude = parse_real(found.word);
    if (!magnitude) refuse(found, "a number");
    return found.is_negative ? -*magnitude : *magnitude;
  }

  bool boolean() {
    const Token found = token("true or false");
    const std::string_view word = found.is_negative ? "" : found.word;
    if (word == "true" || word == "True" || word == "t" || word == "1") return true;
    if (word == "false" || word == "False" || word == "f" || word == "0") return false;
    refuse(found, "true or false");
  }

  uint64_t enumerator(const FieldType& field) {
    const Token found = token("a name without quotes");
    if (found.is_negative || parse_unsigned(found.word)) return integer<int32_t>(found);
    for (const EnumValue& known : field.values) {
      if (known.name == found.word) return known.number;
    }
    std::vector<std::string> names;
    for (const EnumValue& known : field.values) names.emplace_back(known.name);
    refuse(found, fmt::format("a value of '{}'", field.name), suggest(found.word, names));
  }

  void tag(uint32_t number, WireType type) {
    protozero::add_varint_to_buffer(&wire_, wire_tag(number, type));
  }

  void varint_field(uint32_t number, uint64_t value) {
    tag(number, WireType::kVarint);
    protozero::add_varint_to_buffer(&wire_, value);
  }

  template <class T>
  void fixed_field(uint32_t number, T value) {
    tag(number, sizeof value == 4 ? WireType::kFixed32 : WireType::kFixed64);
    wire_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  /// Makes a field of the bytes that `write` appends.
  void delimited(uint32_t number, FunctionRef<void()> write) {
    tag(number, WireType::kBytes);
    const size_t start = wire_.size();
    write();
    char length[protozero::max_varint_length];
    wire_.insert(start, length, protozero::add_varint_to_buffer(length, wire_.size() - start));
  }

  TextScanner scanner_;
  std::string wire_;
  int depth_ = 0;
};

}  // namespace

std::string text_to_wire(std::string_view text, const MessageType& type) {
  return Transcoder(text).transcode(type);
}

const MessageType* guess_text_type(std::string_view text,
                                   std::span<const MessageType* const> types) {
  try {
    return Transcoder(text).guess(types);
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace tenon
