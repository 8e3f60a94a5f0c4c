#include "keras/config.h"

#include <charconv>
#include <cmath>

#include "base/limits.h"
#include "tensor/tensors.h"

namespace tenon::keras {
namespace {

/// Python writes numbers that JSON lacks. This wraps them as objects, and checks the depth.
std::string as_strict_json(std::string_view text) {
  std::string strict;
  size_t copied = 0;
  int64_t depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
    } else if (c == '[' || c == '{') {
      check_depth(Limit::kNesting, ++depth, "JSON values");
    } else if (c == ']' || c == '}') {
      --depth;
    } else if (c == 'N' || c == 'I' || c == '-') {
      for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
        if (!text.substr(at).starts_with(word)) continue;
        strict += text.substr(copied, at - copied);
        strict += fmt::format(R"({{"class_name":"__float__","config":"{}"}})", word);
        copied = at + word.size();
        at = copied - 1;
        break;
      }
    }
  }
  return strict += text.substr(copied);
}

void unwrap_values(Json& value) {
  if (!value.is_structured()) return;
  for (Json& item : value) unwrap_values(item);
  const std::string_view kind = class_of(value);
  if (kind == "__float__") {
    const std::string& word = to_text(member(value, "config"));
    value = word == "NaN" ? NAN : word == "Infinity" ? INFINITY : -INFINITY;
  } else if (kind == "__tuple__" || kind == "TensorShape") {
    Json items = std::move(value[value.contains("items") ? "items" : "config"]);
    value = std::move(items.contains("value") ? items["value"] : items);
  }
}

/// The elements of a serialised NumPy array or tensor, or else the value itself.
const Json& plain_value(const Json& value) {
  const std::string_view kind = class_of(value);
  if (kind == "__numpy__" || kind == "__tensor__") return member(member(value, "config"), "value");
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): no caller gives a temporary.
  return member(value, "type") == "ndarray" ? member(value, "value") : value;
}

[[noreturn]] void refuse_value(std::string_view wanted, const Json& value) {
  fail("expected {}, but the config has {}", wanted, brief(value));
}

void collect_elements(const Json& value, std::span<const int64_t> sizes,
                      std::vector<const Json*>& elements) {
  if (sizes.empty()) return elements.push_back(&value);
  if (std::ssize(to_list(value)) != sizes[0]) refuse_value("lists of equal length", value);
  for (const Json& item : value) collect_elements(item, sizes.subspan(1), elements);
}

template <class T, class Convert>
Tensor tensor_of(const Shape& shape, const std::vector<const Json*>& elements, Convert convert) {
  Tensor tensor(kDTypeOf<T>, shape);
  std::ranges::transform(elements, tensor.data<T>(), [&](const Json* e) { return convert(*e); });
  return tensor;
}

}  // namespace

Json parse_config(std::string_view text) {
  constexpr size_t kTreeBytesPerByte = 32;
  check_allocation(std::ssize(text), kTreeBytesPerByte, "the model's config");
  Json config = Json::parse(as_strict_json(text), nullptr, false);
  if (config.is_discarded())
    fail(Code::kDataLoss, "the model's config is truncated or damaged JSON");
  unwrap_values(config);
  return config;
}

const Json& member(const Json& object, std::string_view key) {
  static const Json null;
  const auto found = object.find(key);
  return found != object.end() ? *found : null;
}

std::string_view class_of(const Json& object) {
  const Json& name = member(object, "class_name");
  return name.is_string() ? std::string_view(to_text(name)) : "";
}

std::string brief(const Json& value) {
  constexpr size_t kLongest = 60;
  const std::string text = value.dump(-1, ' ', true, Json::error_handler_t::replace);
  return text.size() <= kLongest ? text : text.substr(0, kLongest) + "...";
}

const Json::array_t& to_list(const Json& value) {
  if (!value.is_array()) refuse_value("a list", value);
  return value.get_ref<const Json::array_t&>();
}

const std::string& to_text(const Json& value) {
  if (!value.is_string()) refuse_value("text", value);
  return value.get_ref<const std::string&>();
}

bool to_flag(const Json& value) {
  return value.is_boolean() ? value.get<bool>() : to_number(value) != 0;
}

double to_number(const Json& value) {
  const Json& number = plain_value(value);
  if (!number.is_number()) refuse_value("a number", value);
  return number.get<double>();
}

int64_t to_integer(const Json& value) {
  const double number = to_number(value);
  if (!(std::abs(number) <= INT32_MAX) || number != std::floor(number)) {
    refuse_value("an integer of 32 bits", value);
  }
  return static_cast<int64_t>(number);
}

Ints to_integers(const Json& value) {
  const Json& list = plain_value(value);
  if (!list.is_array()) return {to_integer(list)};
  Ints numbers;
  for (const Json& item : list) numbers.push_back(to_integer(item));
  return numbers;
}

Shape to_sizes(const Json& value) {
  if (std::ssize(to_list(value)) > kMaxRank) refuse_value("a shape", value);
  Ints sizes;
  for (const Json& size : value) sizes.push_back(size.is_null() ? kUnknown : to_integer(size));
  return Shape(sizes);
}

DType to_dtype(const Json& value) {
  const std::optional<DType> dtype = parse_dtype(to_text(value));
  if (!dtype || !(kReal | DType::kBool | DType::kString).contains(*dtype)) {
    refuse_value("a dtype of real numbers, booleans or strings", value);
  }
  return *dtype;
}

Tensor to_tensor(const Json& value) {
  const Json& whole = plain_value(value);
  Shape shape;
  for (const Json* at = &whole; at->is_array(); at = &at->front()) {
    shape.push_back(static_cast<int64_t>(at->size()));
    if (at->empty()) break;
  }
  std::vector<const Json*> elements;
  collect_elements(whole, shape.dims(), elements);
  if (std::ranges::all_of(elements, &Json::is_number_integer)) {
    return tensor_of<int64_t>(shape, elements, [](const Json& e) { return e.get<int64_t>(); });
  }
  if (elements[0]->is_string()) return tensor_of<std::string>(shape, elements, to_text);
  if (elements[0]->is_boolean()) return tensor_of<bool>(shape, elements, to_flag);
  return tensor_of<double>(shape, elements, to_number);
}

Version parse_version(std::string_view version, std::string_view backend, std::string_view config) {
  const auto has = [&](std::string_view key) { return config.find(key) != config.npos; };
  Version parsed{.is_theano = backend == "theano"};
  if (version.empty()) {
    if (has("\"batch_shape\"") || has("\"DTypePolicy\"")) parsed.numbers = {3, 99, 0};
    if (has("\"W_regularizer\"") || has("\"nb_filter\"")) parsed.numbers = {1, 0, 0};
    return parsed;
  }
  parsed.numbers.clear();
  for (const std::string_view part : split_at_each(version, '.')) {
    std::from_chars(part.data(), part.data() + part.size(), parsed.numbers.emplace_back());
  }
  parsed.numbers.resize(3);
  parsed.is_standalone = parsed.is_before({2, 4, 0}) && !version.ends_with("-tf");
  return parsed;
}

std::string snake_case(std::string_view name) {
  const auto is_lower = [&](size_t i) {
    return i < name.size() && name[i] >= 'a' && name[i] <= 'z';
  };
  std::string snake;
  for (size_t i = 0; i < name.size(); ++i) {
    const bool is_upper = name[i] >= 'A' && name[i] <= 'Z';
    if (is_upper && i > 0 && (is_lower(i - 1) || is_lower(i + 1))) snake += '_';
    snake += is_upper ? static_cast<char>(name[i] - 'A' + 'a') : name[i];
  }
  return snake;
}

std::vector<std::string_view> split_at_each(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    parts.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(parts.back().size() + 1, text.size()));
  }
  return parts;
}

}  // namespace tenon::keras
