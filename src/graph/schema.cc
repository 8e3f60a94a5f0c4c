#include "graph/schema.h"

#include <array>
#include <cctype>
#include <charconv>
#include <utility>

#include "tensor/shapes.h"

namespace tenon::core {
namespace {

using Kind = AttrValue::Kind;

constexpr std::array<std::pair<std::string_view, DTypeSet>, 10> kDTypeClasses{{
    {"floating", kFloating},
    {"complex", kComplex},
    {"inexact", kInexact},
    {"signed", kSigned},
    {"unsigned", kUnsigned},
    {"integer", kInteger},
    {"index", kIndex},
    {"real", kReal},
    {"numeric", kNumeric},
    {"quantized", kQuantized},
}};

class SchemaParser {
 public:
  explicit SchemaParser(std::string_view text) : text_(text), rest_(text) {}

  Schema parse() {
    Schema schema{.name = std::string(word())};
    schema.inputs = args();
    expect("->");
    schema.outputs = args();
    if (accept("where")) {
      do {
        schema.attrs.push_back(attr());
      } while (accept(","));
    }
    if (!rest_.empty()) refuse("the end");
    for (ArgSchema& arg : schema.inputs) link(arg, schema);
    for (ArgSchema& arg : schema.outputs) link(arg, schema);
    return schema;
  }

 private:
  [[noreturn]] void refuse(std::string_view wanted) const {
    fail(Code::kInternal, "expected {} at \"{}\" in the schema \"{}\"", wanted, rest_, text_);
  }

  std::string_view take(size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(length);
    while (rest_.starts_with(' ') || rest_.starts_with('\n')) rest_.remove_prefix(1);
    return taken;
  }

  bool accept(std::string_view symbol) {
    return rest_.starts_with(symbol) && !take(symbol.size()).empty();
  }

  void expect(std::string_view symbol) {
    if (!accept(symbol)) refuse(symbol);
  }

  /// A name or a number.
  std::string_view word() {
    const auto belongs = [](unsigned char c) {
      return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '-' || c == '+' || c == '>';
    };
    size_t length = 0;
    while (length < rest_.size() && belongs(rest_[length])) ++length;
    if (length == 0) refuse("a word");
    return take(length);
  }

  std::string quoted() {
    const size_t end = rest_.find('\'', 1);
    if (!rest_.starts_with('\'') || end == std::string_view::npos) refuse("a quoted string");
    return std::string(take(end + 1).substr(1, end - 1));
  }

  template <class Number>
  Number number() {
    const std::string_view digits = word();
    Number value{};
    if (std::from_chars(digits.begin(), digits.end(), value).ptr != digits.end())
      refuse("a number");
    return value;
  }

  DType dtype(std::string_view name) const {
    const std::optional<DType> parsed = parse_dtype(name);
    if (!parsed) refuse(fmt::format("a dtype or an attribute in place of {}", name));
    return *parsed;
  }

  DTypeSet dtypes(std::string_view name) const {
    for (const auto& [class_name, members] : kDTypeClasses) {
      if (class_name == name) return members;
    }
    return dtype(name);
  }

  std::vector<ArgSchema> args() {
    std::vector<ArgSchema> parsed;
    expect("(");
    while (!accept(")")) {
      if (!parsed.empty()) expect(",");
      ArgSchema& arg = parsed.emplace_back(ArgSchema{.name = std::string(word())});
      expect(":");
      arg.is_ref = accept("Ref(");
      arg.type_attr = word();
      if (accept("*")) arg.count_attr = std::exchange(arg.type_attr, word());
      if (arg.is_ref) expect(")");
    }
    return parsed;
  }

  /// Settles whether the word after an argument's colon is an attribute or a dtype.
  void link(ArgSchema& arg, const Schema& schema) const {
    if (const AttrSchema* attr = schema.find_attr(arg.type_attr)) {
      arg.is_type_list = attr->is_list;
    } else {
      arg.dtype = dtype(std::exchange(arg.type_attr, {}));
    }
    if (!arg.count_attr.empty() && schema.find_attr(arg.count_attr) == nullptr) {
      refuse(fmt::format("the attribute {}", arg.count_attr));
    }
  }

  AttrSchema attr() {
    AttrSchema attr{.name = std::string(word())};
    expect(":");
    attr.is_list = accept("list(");
    element_kind(attr);
    if (attr.is_list) expect(")");
    if (accept("=")) attr.default_value = attr.is_list ? list(attr.kind) : single(attr.kind);
    return attr;
  }

  void element_kind(AttrSchema& attr) {
    if (rest_.starts_with('\'')) {
      attr.kind = Kind::kString;
      do {
        attr.choices.push_back(quoted());
      } while (accept("|"));
      return;
    }
    const std::string_view first = word();
    for (int kind = 0; kind <= static_cast<int>(Kind::kFunction); ++kind) {
      attr.kind = static_cast<Kind>(kind);
      if (kind_name(attr.kind, false) == first && !rest_.starts_with('|')) return;
    }
    attr.kind = Kind::kType;
    attr.dtypes = dtypes(first);
    while (accept("|")) attr.dtypes = attr.dtypes | dtypes(word());
  }

  template <class Parse>
  auto elements(const Parse& parse_one) {
    std::vector<decltype(parse_one())> values;
    expect("[");
    while (!accept("]")) {
      if (!values.empty()) expect(",");
      values.push_back(parse_one());
    }
    return values;
  }

  AttrValue list(Kind kind) {
    if (kind == Kind::kInt) return elements([&] { return number<int64_t>(); });
    if (kind == Kind::kFloat) return elements([&] { return number<float>(); });
    if (kind == Kind::kType) return elements([&] { return dtype(word()); });
    return elements([&] { return quoted(); });
  }

  AttrValue single(Kind kind) {
    switch (kind) {
      case Kind::kString: return quoted();
      case Kind::kInt: return number<int64_t>();
      case Kind::kFloat: return number<float>();
      case Kind::kBool: return word() == "true";
      case Kind::kType: return dtype(word());
      case Kind::kShape:
        return accept("unknown") ? Shape::unknown() : Shape(list(Kind::kInt).get<Ints>());
      default: refuse("no default");
    }
  }

  std::string_view text_;
  std::string_view rest_;
};

}  // namespace

const AttrSchema* Schema::find_attr(std::string_view attr_name) const {
  for (const AttrSchema& attr : attrs) {
    if (attr.name == attr_name) return &attr;
  }
  return nullptr;
}

Schema parse_schema(std::string_view text) { return SchemaParser(text).parse(); }

}  // namespace tenon::core
