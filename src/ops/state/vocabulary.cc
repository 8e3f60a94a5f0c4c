#include "ops/state/vocabulary.h"

#include <algorithm>
#include <charconv>
#include <vector>
#include "base/limits.h"

namespace tenon::core {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// Removes the text up to the next delimiter, or all of it, from the front of `text`.
std::string_view take_until(std::string_view& text, char delimiter) {
  const std::string_view taken = text.substr(0, text.find(delimiter));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

std::vector<std::string_view> lines_of(std::string_view text, int64_t count) {
  check_allocation(std::ranges::count(text, '\n'), sizeof(std::string_view), "a list of lines");
  std::vector<std::string_view> lines;
  while (!text.empty() && std::ssize(lines) != count) {
    lines.push_back(take_until(text, '\n'));
    require(!lines.back().empty(), "line {} is empty", lines.size());
  }
  require(!lines.empty(), "it is empty");
  require(count == -1 || std::ssize(lines) == count, "it has {} lines, but the table needs {}",
          lines.size(), count);
  return lines;
}

std::string_view field_of(std::string_view line, int64_t line_number, int64_t column,
                          char delimiter) {
  if (column == VocabularyFormat::kWholeLine) return line;
  const int64_t column_count = std::ranges::count(line, delimiter) + 1;
  require(column < column_count, "line {} has {} column(s), but column {} is needed", line_number,
          column_count, column + 1);
  for (int64_t i = 0; i < column; ++i) take_until(line, delimiter);
  return take_until(line, delimiter);
}

template <class T>
T parse_field(std::string_view field, int64_t line_number) {
  if constexpr (std::is_same_v<T, std::string>) {
    return std::string(field);
  } else {
    if (field.starts_with(kByteOrderMark)) field.remove_prefix(kByteOrderMark.size());
    field = field.substr(0, field.find_last_not_of(" \t") + 1);
    field.remove_prefix(std::min(field.find_first_not_of(" \t+"), field.size()));
    T number = 0;
    const auto [end, error] = std::from_chars(field.data(), field.data() + field.size(), number);
    require(error == std::errc() && end == field.data() + field.size(),
            "'{}' on line {} is not a number of the type {}", field, line_number, kDTypeOf<T>);
    return number;
  }
}

Tensor read_column(std::span<const std::string_view> lines, int64_t column, DType dtype,
                   const VocabularyFormat& format) {
  require(column >= VocabularyFormat::kWholeLine, "there is no column {}", column);
  Tensor result = uninitialized(dtype, {std::ssize(lines)});
  if (column == VocabularyFormat::kLineNumber) {
    require(dtype == DType::kInt64, "line numbers are int64, but the table wants {}", dtype);
    for (int64_t i = 0; i < result.size(); ++i) result.data<int64_t>()[i] = i + format.offset;
    return result;
  }
  visit_types<std::string, int32_t, int64_t, float, double>(dtype, [&]<class T>() {
    for (int64_t i = 0; i < result.size(); ++i) {
      result.data<T>()[i] =
          parse_field<T>(field_of(lines[i], i + 1, column, format.delimiter), i + 1);
    }
  });
  if (dtype == DType::kInt32) {
    for (int32_t& number : result.values<int32_t>()) number += static_cast<int32_t>(format.offset);
  }
  return result;
}

}  // namespace

Table::Contents parse_vocabulary(std::string text, const VocabularyFormat& format,
                                 const Table::Type& type) {
  std::erase(text, '\r');
  const std::vector<std::string_view> lines = lines_of(text, format.line_count);
  return {read_column(lines, format.key_column, type.key, format),
          read_column(lines, format.value_column, type.value, format)};
}

}  // namespace tenon::core
