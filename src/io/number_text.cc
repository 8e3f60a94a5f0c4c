#include "io/number_text.h"

#include <charconv>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <optional>
#include <string>

#include "tensor/dtypes.h"
#include "tensor/quantized.h"

namespace tenon {
namespace {

constexpr size_t kMostDigitsShown = 40;

[[noreturn]] void refuse_number(std::string_view text, DType dtype) {
  require(natural_dtype(text) != DType::kInvalid, "'{}' is not a number",
          text.substr(0, kMostDigitsShown));
  fail("it takes {}, which cannot hold the value {}", dtype, text.substr(0, kMostDigitsShown));
}

/// `text` in the notation of `std::from_chars`, which has no plus sign and no booleans.
std::string_view plain_notation(std::string_view text) {
  if (text.empty() || text[0] == '-' || (text[0] >= '0' && text[0] <= '9')) return text;
  if (text == "true" || text == "True") return "1";
  if (text == "false" || text == "False") return "0";
  return text.starts_with('+') && !text.starts_with("+-") ? text.substr(1) : text;
}

/// An error unless all of `text` is a `T`.
template <class T>
std::errc read_all(std::string_view text, T& value) {
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  return stop == end ? error : std::errc::invalid_argument;
}

template <class T>
T read_float(std::string_view text, DType dtype) {
  const std::string_view plain = plain_notation(text);
  T value = 0;
  const std::errc error = read_all(plain, value);
  if (error == std::errc()) return value;
  if (error != std::errc::result_out_of_range) refuse_number(text, dtype);
  // Too close to zero is rounded, and too large for any float is how JSON writes infinity.
  const double wide = std::strtod(std::string(plain).c_str(), nullptr);
  if (std::isfinite(wide) && std::abs(wide) > 1) refuse_number(text, dtype);
  return static_cast<T>(wide);
}

/// The exact value of a number without a sign, such as "12.0" or "1.5e3", if it is whole and fits.
std::optional<uint64_t> whole_magnitude(std::string_view text) {
  const size_t e = text.find_first_of("eE");
  std::string digits(text.substr(0, e));
  const size_t point = digits.find('.');
  int64_t scale = 0;
  if (point != std::string::npos) {
    digits.erase(point, 1);
    scale = static_cast<int64_t>(point) - std::ssize(digits);
  }
  if (digits.find_first_not_of('0') == std::string::npos) return 0;
  if (e != std::string_view::npos) {
    int32_t exponent = 0;
    if (read_all(plain_notation(text.substr(e + 1)), exponent) != std::errc()) return std::nullopt;
    scale += exponent;
  }
  const bool omits_digits = point != std::string::npos && scale > 0;
  for (; scale < 0 && digits.ends_with('0'); ++scale) digits.pop_back();
  uint64_t value = 0;
  if (scale < 0 || read_all(digits, value) != std::errc()) return std::nullopt;
  for (; scale > 0; --scale) {
    if (__builtin_mul_overflow(value, 10, &value)) return std::nullopt;
  }
  // This is how a spreadsheet saves a long id, after rounding it.
  constexpr uint64_t kLargestExactFloat = uint64_t{1} << std::numeric_limits<double>::digits;
  require(!omits_digits || value <= kLargestExactFloat,
          "{} may be an integer that was rounded; write all of its digits",
          text.substr(0, kMostDigitsShown));
  return value;
}

template <class T>
T read_integer(std::string_view text, DType dtype) {
  const std::string_view plain = plain_notation(text);
  T value = 0;
  if (read_all(plain, value) == std::errc()) return value;
  if (natural_dtype(plain) == DType::kInvalid) refuse_number(text, dtype);
  const bool is_negative = plain.starts_with('-');
  const std::optional<uint64_t> magnitude = whole_magnitude(plain.substr(is_negative ? 1 : 0));
  if (!magnitude || __builtin_mul_overflow(*magnitude, is_negative ? -1 : 1, &value)) {
    refuse_number(text, dtype);
  }
  return value;
}

template <class T>
T read_element(std::string_view text) {
  constexpr DType kDType = kDTypeOf<T>;
  if constexpr (std::is_same_v<T, bool>) {
    const auto value = read_integer<uint8_t>(text, kDType);
    if (value > 1) refuse_number(text, kDType);
    return value == 1;
  } else if constexpr (std::is_integral_v<T>) {
    return read_integer<T>(text, kDType);
  } else if constexpr (std::is_floating_point_v<T>) {
    return read_float<T>(text, kDType);
  } else if constexpr (kIsComplex<T>) {
    return read_float<typename T::value_type>(text, kDType);
  } else {
    const auto wide = read_float<float>(text, kDType);
    const auto half = static_cast<T>(wide);
    if (std::isfinite(wide) && std::isinf(static_cast<float>(half))) refuse_number(text, kDType);
    return half;
  }
}

template <class T>
void parse_element(std::string_view text, void* element) {
  const T value = read_element<T>(text);
  std::memcpy(element, &value, sizeof value);
}

}  // namespace

NumberParser number_parser(DType dtype) {
  require(kPlain.contains(dtype) && !kFloat8.contains(dtype),
          "it takes {}, which cannot be given as text", dtype);
  const auto choose = []<class T>() -> NumberParser { return parse_element<T>; };
  dtype = without_quantization(dtype);
  if (kInteger.contains(dtype)) return visit_integer(dtype, choose);
  return visit_types<float, double, bool, Float16, BFloat16, complex64, complex128>(dtype, choose);
}

DType natural_dtype(std::string_view text) {
  const std::string_view plain = plain_notation(text);
  if (plain != text && !text.starts_with('+')) return DType::kBool;
  if (int64_t value = 0; read_all(plain, value) == std::errc()) return DType::kInt64;
  if (uint64_t value = 0; read_all(plain, value) == std::errc()) return DType::kUInt64;
  double value = 0;
  return read_all(plain, value) == std::errc::invalid_argument ? DType::kInvalid : DType::kFloat64;
}

}  // namespace tenon
