// Numbers to text and back. Nothing here depends on a locale.
#include <algorithm>
#include <charconv>
#include <limits>

#include "base/printable.h"
#include "ops/family.h"
#include "ops/text/strings.h"
#include "ops/text/summary.h"

namespace tenon::core {
namespace {

void infer_as_string(Infer& op) {
  constexpr int64_t kMaxSize = 1 << 16;
  const auto& fill = op.attr<std::string>("fill");
  const int64_t precision = op.attr<int64_t>("precision");
  const bool scientific = op.attr<bool>("scientific");
  const bool shortest = op.attr<bool>("shortest");
  require(kInexact.contains(op.dtype(0)) || (precision < 0 && !scientific && !shortest),
          "precision, scientific and shortest do not apply to {}", op.dtype(0));
  require(!scientific || !shortest, "scientific and shortest exclude each other");
  require(fill.size() <= 1 && fill.find_first_not_of(" +-0#") == std::string::npos,
          "the fill must be a space or one of + - 0 #, but is '{}'", fill);
  require(precision <= kMaxSize && op.attr<int64_t>("width") <= kMaxSize,
          "the width and the precision must be {} at most", kMaxSize);
  infer_same_shape(op);
}

// The attributes, which are the parts of a printf conversion, in fmt's notation.
std::string format_of(const Run& op) {
  const DType dtype = op.dtype(0);
  const int64_t width = op.attr<int64_t>("width");
  std::string flag = op.attr<std::string>("fill");
  if (flag == "-") {
    flag = "<";
  } else if (flag != "0") {
    flag = kUnsigned.contains(dtype) ? ">" : ">" + flag;
  }
  std::string format = "{:" + flag + (width > 0 ? std::to_string(width) : "");
  if (kInexact.contains(dtype)) {
    const int64_t precision = op.attr<int64_t>("precision");
    const char style = op.attr<bool>("shortest") ? 'g' : op.attr<bool>("scientific") ? 'e' : 'f';
    format += fmt::format(".{}{}", precision < 0 ? 6 : precision, style);
  }
  return format + '}';
}

DType widest_of_kind(DType dtype) {
  if (kComplex.contains(dtype)) return DType::kComplex128;
  if (kFloating.contains(dtype)) return DType::kFloat64;
  if (kSigned.contains(dtype)) return DType::kInt64;
  return kUnsigned.contains(dtype) ? DType::kUInt64 : dtype;
}

// The width counts bytes, where fmt would count columns.
std::string padded(const Run& op, std::string text) {
  const int64_t width = std::max<int64_t>(op.attr<int64_t>("width"), std::ssize(text));
  const bool pads_end = op.attr<std::string>("fill") == "-";
  return text.insert(pads_end ? text.size() : 0, width - text.size(), ' ');
}

void run_as_string(Run& op) {
  const std::string& format = op.prepared([&] { return format_of(op); });
  const Tensor wide = cast(op.input(0), widest_of_kind(op.dtype(0)));
  const auto text = [&](const auto& value) { return fmt::format(fmt::runtime(format), value); };
  std::string* result = op.output(0).data<std::string>();
  TextMeter meter(op.output(0));
  visit_types<double, int64_t, uint64_t, complex128, bool, std::string>(
      wide.dtype(), [&]<class T>() {
        for (const T& value : wide.values<T>()) {
          if constexpr (kIsComplex<T>) {
            *result = fmt::format("({},{})", text(value.real()), text(value.imag()));
          } else if constexpr (std::is_same_v<T, bool>) {
            *result = value ? "true" : "false";
          } else if constexpr (std::is_same_v<T, std::string>) {
            *result = padded(op, value);
          } else {
            *result = text(value);
          }
          meter.add(result++->size());
        }
      });
}

constexpr OpDef kAsString{
    .schema =
        "AsString(input: T) -> (output: string) where T: numeric | bool | string, "
        "precision: int = -1, scientific: bool = false, shortest: bool = false, "
        "width: int = -1, fill: string = ''",
    .infer = infer_as_string,
    .run = run_as_string,
};

// What a decimal number that a type cannot hold rounds to.
template <class T>
T beyond_range(std::string_view digits) {
  const size_t exponent = digits.find_first_of("eE");
  const bool is_tiny = exponent != std::string_view::npos
                           ? digits[exponent + 1] == '-'
                           : digits.find_first_not_of('0') == digits.find('.');
  return is_tiny ? 0 : std::numeric_limits<T>::infinity();
}

template <class T>
std::optional<T> parse_number(std::string_view text) {
  T value = 0;
  const char* end = text.data() + text.size();
  std::from_chars_result result{};
  if constexpr (std::is_integral_v<T>) {
    if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
    result = std::from_chars(text.data(), end, value);
  } else {
    const bool is_negative = text.starts_with('-');
    if (is_negative || text.starts_with('+')) text.remove_prefix(1);
    const bool is_hex = text.starts_with("0x") || text.starts_with("0X");
    if (is_hex) text.remove_prefix(2);
    if (text.starts_with('-')) return std::nullopt;
    result = std::from_chars(text.data(), end, value,
                             is_hex ? std::chars_format::hex : std::chars_format::general);
    if (result.ec == std::errc::result_out_of_range && !is_hex) {
      value = beyond_range<T>(text.substr(0, result.ptr - text.data()));
      result.ec = {};
    }
    if (is_negative) value = -value;
  }
  return result.ec == std::errc() && result.ptr == end ? std::optional(value) : std::nullopt;
}

void run_to_number(Run& op) {
  const DType dtype = op.output_dtype(0);
  visit_types<float, double, int32_t, int64_t, uint32_t, uint64_t>(dtype, [&]<class T>() {
    map_strings(op, [&](const std::string& text) {
      const std::optional<T> number = parse_number<T>(stripped(text));
      if (!number) fail("cannot read '{}' as {}", printable(text), dtype);
      return *number;
    });
  });
}

constexpr OpDef kStringToNumber{
    .schema =
        "StringToNumber(string_tensor: string) -> (output: out_type) "
        "where out_type: float32 | float64 | index | uint32 | uint64 = float32",
    .infer = infer_same_shape,
    .run = run_to_number,
};

// The text around the template's placeholders.
std::vector<std::string_view> template_parts(const OpContext& op) {
  std::string_view rest = op.attr<std::string>("template");
  const auto& placeholder = op.attr<std::string>("placeholder");
  require(!placeholder.empty(), "the placeholder must not be empty");
  std::vector<std::string_view> parts;
  for (size_t at = rest.find(placeholder); at != std::string_view::npos;
       at = rest.find(placeholder)) {
    parts.push_back(rest.substr(0, at));
    rest.remove_prefix(at + placeholder.size());
  }
  require(std::ssize(parts) == op.input_count(),
          "the template has {} placeholders, but there are {} inputs", parts.size(),
          op.input_count());
  parts.push_back(rest);
  return parts;
}

void run_format(Run& op) {
  const std::vector<std::string_view> parts = template_parts(op);
  std::string& text = *op.output(0).data<std::string>();
  TextMeter meter(op.output(0));
  meter.append(text, parts[0]);
  for (int i = 0; i < op.input_count(); ++i) {
    meter.append(text, summarize_ends(op.input(i), op.attr<int64_t>("summarize")));
    meter.append(text, parts[i + 1]);
  }
}

constexpr OpDef kStringFormat{
    .schema =
        "StringFormat(inputs: T) -> (output: string) where T: list(type), "
        "template: string = '%s', placeholder: string = '%s', summarize: int = 3",
    .infer = infer_scalars,
    .run = run_format,
};

}  // namespace

void register_number_text_ops(OpRegistry& registry) {
  registry.add({kAsString, kStringToNumber, kStringFormat});
}

}  // namespace tenon::core
