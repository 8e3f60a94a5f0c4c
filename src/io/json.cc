#include "io/json.h"

#include <simdjson.h>

#include <algorithm>
#include <optional>

#include "codecs/base64.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

namespace ondemand = simdjson::ondemand;
using JsonKind = JsonValue::Kind;

constexpr std::string_view kBase64Key = "b64";

bool is_json_space(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }
bool starts_digits(char first) { return first == '-' || (first >= '0' && first <= '9'); }

std::string_view without_last_spaces(std::string_view text) {
  while (!text.empty() && is_json_space(text.back())) text.remove_suffix(1);
  return text;
}

/// Overwrites comments with spaces, which leaves all else in its place.
void blank_comments(std::string& json) {
  if (json.find('/') == std::string::npos) return;
  bool is_in_string = false;
  for (size_t at = 0; at + 1 < json.size(); ++at) {
    if (json[at] == '"') is_in_string = !is_in_string;
    if (is_in_string && json[at] == '\\') {
      ++at;
    } else if (!is_in_string && json[at] == '/' && (json[at + 1] == '/' || json[at + 1] == '*')) {
      const bool is_block = json[at + 1] == '*';
      const size_t close = json.find(is_block ? "*/" : "\n", at + 2);
      require(!is_block || close != std::string::npos,
              "it is not valid JSON: a comment is never closed");
      const size_t end = is_block ? close + 2 : std::min(close, json.size());
      std::fill(json.data() + at, json.data() + end, ' ');
      at = end - 1;
    }
  }
}

/// Only a token's start is looked at here. The rest is checked if the number is used.
bool starts_number(std::string_view token) {
  const char first = token.empty() ? ' ' : token[0];
  return starts_digits(first) || token == "true" || token == "false" || token == "NaN" ||
         token == "Infinity";
}

/// Many encoders break their lines, as the command `base64` does.
std::string decode_wrapped_base64(std::string_view text) {
  if (text.find('\n') == std::string_view::npos) {
    return decode_base64(text, Base64Alphabet::kStandard);
  }
  std::string digits(text);
  std::erase_if(digits, [](char c) { return c == '\n' || c == '\r'; });
  return decode_base64(digits, Base64Alphabet::kStandard);
}

std::string_view cause_of(simdjson::error_code error) {
  switch (error) {
    case simdjson::UNCLOSED_STRING: return "a quote is never closed";
    case simdjson::UNESCAPED_CHARS: return "a string holds a tab or line break, or is never closed";
    case simdjson::STRING_ERROR: return "a string has an escape that does not exist";
    case simdjson::UTF8_ERROR: return "it is not UTF-8";
    case simdjson::CAPACITY: return "it is larger than 4 GB";
    default: return "a comma, colon, quote or bracket is missing or out of place";
  }
}

// A handler has the functions of a `JsonListener`, which these two spare the virtual calls of.

struct TensorHandler {
  TensorBuilder& builder;
  int open_objects = 0;  // What an object holds is skipped, since it may turn out to be base64.

  void begin(char first, std::string_view /*key*/, int /*depth*/) {
    if (first == '{') ++open_objects;
    if (first == '[' && open_objects == 0) builder.begin_list();
  }
  void end(JsonKind kind, std::string_view json, std::string_view string, std::string_view /*key*/,
           int /*depth*/) {
    if (json[0] == '{') --open_objects;
    if (open_objects > 0) return;
    switch (kind) {
      case JsonKind::kNumber: return builder.add_number(json);
      case JsonKind::kString: return builder.add_string(string);
      case JsonKind::kList: return builder.end_list();
      case JsonKind::kNull: fail("it holds null, so a value is missing");
      case JsonKind::kObject: fail("expected a number, a string or a list, but found an object");
    }
  }
  void listed_number(std::string_view json, int /*depth*/) {
    if (open_objects == 0) builder.add_number(json);
  }
};

struct SplitHandler {
  JsonReader::Document document = {};
  bool is_decided = false;
  bool wants_parts = false;

  void begin(char first, std::string_view /*key*/, int depth) {
    if (is_decided) return;
    wants_parts = first == '{';
    is_decided = wants_parts || depth > 0;
  }
  void end(JsonKind kind, std::string_view json, std::string_view string, std::string_view key,
           int depth) {
    if (depth == 0) document.root = {kind, json, std::string(string)};
    if (depth == 1 && wants_parts) {
      document.parts.push_back({kind, json, std::string(string), std::string(key)});
    }
  }
  void listed_number(std::string_view json, int depth) {
    if (depth > 1) return;
    begin(json[0], {}, depth);
    end(JsonKind::kNumber, json, {}, {}, depth);
  }
};

}  // namespace

/// Walks through a text with simdjson's On-Demand API, which leaves the reading of numbers to us.
class JsonReader::Parser {
 public:
  template <class Handler>
  void walk(std::string_view json, Handler& handler) {
    // The copy, simdjson's index of it and its unescaped strings.
    check_allocation(std::ssize(json), 7, "reading the JSON");
    json_ = json;
    // Inside a list, a lone number or string is read as any other value is.
    padded_.reserve(json.size() + 2 + simdjson::SIMDJSON_PADDING);
    padded_.assign("[").append(json);
    blank_comments(padded_);
    padded_ += ']';
    const size_t size = padded_.size();
    padded_.append(simdjson::SIMDJSON_PADDING, ' ');

    const auto error = parser_.iterate(padded_.data(), size, padded_.size()).get(document_);
    if (error == simdjson::MEMALLOC) throw std::bad_alloc();
    require(error == simdjson::SUCCESS, "it is not valid JSON: {}", cause_of(error));
    int count = 0;
    for (auto item : checked(document_.get_array())) {
      ondemand::value value = checked(std::move(item));  // NOLINT(performance-move-const-arg)
      if (++count > 1) refuse(value.raw_json_token().data(), "more follows the value");
      visit(value, {}, 0, handler);
    }
    require(count == 1, "it is not valid JSON: it is empty");
    if (const char* rest = nullptr; document_.current_location().get(rest) == simdjson::SUCCESS) {
      refuse(rest, "more follows the value");
    }
  }

 private:
  /// Returns the content of a value that is a quoted string.
  template <class Handler>
  std::string_view visit(ondemand::value& value, std::string_view key, int depth,
                         Handler& handler) {
    // A tensor may lie in an object that is a row of a list.
    require(depth <= kMaxRank + 2, "its lists are nested too deeply");
    const std::string_view token = without_last_spaces(value.raw_json_token());
    const char first = token.empty() ? ' ' : token[0];
    handler.begin(first, key, depth);
    if (first == '[') {
      for (auto item : checked(value.get_array())) {
        ondemand::value inner = checked(std::move(item));  // NOLINT(performance-move-const-arg)
        if (const std::string_view text = inner.raw_json_token(); starts_digits(*text.data())) {
          handler.listed_number(original(without_last_spaces(text)), depth + 1);
        } else {
          visit(inner, {}, depth + 1, handler);
        }
      }
      handler.end(JsonKind::kList, original(token.data(), position()), {}, key, depth);
    } else if (first == '{') {
      visit_object(value, token.data(), key, depth, handler);
    } else if (first == '"') {
      const std::string_view string = checked(value.get_string());
      handler.end(JsonKind::kString, original(token), string, key, depth);
      return string;
    } else if (starts_number(token) || token == "null") {
      handler.end(first == 'n' ? JsonKind::kNull : JsonKind::kNumber, original(token), {}, key,
                  depth);
    } else {
      const bool is_punctuation = std::string_view(" ,:]}").find(first) != std::string_view::npos;
      refuse(token.data(), is_punctuation ? "a value is missing"
                                          : fmt::format("{} is not a value", token.substr(0, 20)));
    }
    return {};
  }

  template <class Handler>
  void visit_object(ondemand::value& value, const char* start, std::string_view key, int depth,
                    Handler& handler) {
    int64_t count = 0;
    std::optional<std::string_view> base64;
    for (auto member : checked(value.get_object())) {
      ondemand::field field = checked(std::move(member));
      const std::string_view name = checked(field.unescaped_key());
      const bool is_string = field.value().raw_json_token().starts_with('"');
      const std::string_view string = visit(field.value(), name, depth + 1, handler);
      if (is_string && name == kBase64Key) base64 = string;
      ++count;
    }
    const std::string_view json = original(start, position());
    if (base64 && count == 1) {
      handler.end(JsonKind::kString, json, decode_wrapped_base64(*base64), key, depth);
    } else {
      handler.end(JsonKind::kObject, json, {}, key, depth);
    }
  }

  template <class T>
  T checked(simdjson::simdjson_result<T>&& result) {
    T value;
    const simdjson::error_code error = std::move(result).get(value);
    if (error != simdjson::SUCCESS) refuse(position(), cause_of(error));
    return value;
  }

  /// The next token in the padded text. Past the last, a value has taken the closing bracket that
  /// was added, so it lacks its own.
  const char* position() {
    const char* next = nullptr;
    if (document_.current_location().get(next) == simdjson::SUCCESS) return next;
    refuse(padded_.data() + padded_.size(), "it ends too soon");
  }

  size_t offset_of(const char* place) const {
    return std::min<size_t>(std::max<ptrdiff_t>(place - padded_.data() - 1, 0), json_.size());
  }

  /// The caller's own text for a part of the padded one.
  std::string_view original(std::string_view part) const {
    return json_.substr(offset_of(part.data()), part.size());
  }
  std::string_view original(const char* start, const char* end) const {
    return original(without_last_spaces({start, end}));
  }

  [[noreturn]] void refuse(const char* place, std::string_view cause) const {
    const std::string_view before = json_.substr(0, offset_of(place));
    const size_t column = before.size() - (before.rfind('\n') + 1) + 1;
    const bool has_lines = json_.find('\n') != std::string_view::npos;
    fail("it is not valid JSON: {}column {}: {}",
         has_lines ? fmt::format("line {}, ", std::ranges::count(before, '\n') + 1) : "", column,
         cause);
  }

  std::string_view json_;
  std::string padded_;
  ondemand::parser parser_;
  ondemand::document document_;
};

JsonReader::JsonReader() : parser_(std::make_unique<Parser>()) {}
JsonReader::~JsonReader() = default;

Tensor JsonReader::tensor(std::string_view json, DType dtype) {
  TensorBuilder builder(dtype);
  add_to(builder, json);
  return builder.finish();
}

void JsonReader::add_to(TensorBuilder& builder, std::string_view json) {
  TensorHandler handler{builder};
  parser_->walk(json, handler);
}

JsonReader::Document JsonReader::split(std::string_view json) {
  SplitHandler handler;
  parser_->walk(json, handler);
  if (handler.document.root.kind == JsonKind::kString) handler.document.parts.clear();
  return std::move(handler.document);
}

void JsonReader::read(std::string_view json, JsonListener& listener) {
  parser_->walk(json, listener);
}

std::string json_string(std::string_view text) {
  if (!simdjson::validate_utf8(text.data(), text.size())) {
    return fmt::format(R"({{"{}": "{}"}})", kBase64Key,
                       encode_base64(text, Base64Alphabet::kStandard, /*pad=*/true));
  }
  constexpr std::string_view kSpecial = "\"\\\n\r\t";
  constexpr std::string_view kEscapes = "\"\\nrt";
  std::string json = "\"";
  for (const char c : text) {
    if (const size_t special = kSpecial.find(c); special != std::string_view::npos) {
      (json += '\\') += kEscapes[special];
    } else if (static_cast<uint8_t>(c) < ' ') {
      json += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      json += c;
    }
  }
  return json + '"';
}

}  // namespace tenon
