#include "io/csv.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "base/limits.h"
#include "codecs/unicode.h"

namespace tenon {
namespace {

constexpr size_t kLongestCell = size_t{64} << 20;
constexpr std::string_view kDigits = "0123456789";
constexpr size_t kNowhere = std::string_view::npos;

// The memory that reading a table takes for each cell and each byte of a row, at most. That covers
// the rows that are looked at ahead, and the index of the columns' names.
constexpr int64_t kMemoryPerCell = 400;
constexpr int64_t kMemoryPerByte = 8;

/// How many of the first rows `separator` cuts into the same number of cells.
int even_rows(TextStream& text, char separator) {
  constexpr int kRowsLookedAt = 100;
  const TextStream::LookAhead ahead(text);
  std::map<size_t, int> rows_by_width;
  int most = 0;
  try {
    CsvReader reader(text, separator);
    CsvRow row;
    for (int i = 0; i < kRowsLookedAt && reader.read(row); i += row.is_blank ? 0 : 1) {
      if (row.cells.size() > 1 && !row.is_blank) {
        most = std::max(most, ++rows_by_width[row.cells.size()]);
      }
      if (ahead.bytes_taken() > kLookAheadBytes && (i > 0 || row.is_blank)) break;
    }
  } catch (const Error& error) {
    // Any other error may come of the wrong separator. With the right one, reading meets it again.
    if (error.code() == Code::kResourceExhausted) throw;
  }
  return most;
}

std::optional<char> declared_separator(TextStream& text) try {
  constexpr size_t kLongest = std::string_view(R"("sep=;")").size();
  const TextStream::LookAhead ahead(text);
  std::string line;
  while (line.size() <= kLongest && text.peek() != '\n' && text.peek() != TextStream::kEnd) {
    line += static_cast<char>(text.take());
  }
  if (line.size() > kLongest) return std::nullopt;
  std::erase(line, '"');
  if (line.size() == 5 && utf8_to_lower(line).starts_with("sep=")) return line.back();
  return std::nullopt;
} catch (const Error&) {
  throw current_error("row 1");
}

bool is_digits(std::string_view text) { return text.find_first_not_of(kDigits) == kNowhere; }

/// The digits of "1234", or of "1 234" or "1,234" if the comma is not the decimal mark.
std::optional<std::string> ungrouped(std::string_view whole, char mark) {
  const size_t first = whole.find_first_not_of(kDigits);
  std::string digits(whole.substr(0, first));
  if (first == kNowhere) return digits;
  if (first == 0 || first > 3 || whole[0] == '0') return std::nullopt;
  whole.remove_prefix(first);
  const std::string_view separator = whole.substr(0, whole.find_first_of(kDigits));
  const bool is_space = separator == " " || separator == "\u00A0" || separator == "\u202F";
  if (!is_space && separator != (mark == '.' ? "," : ".")) return std::nullopt;
  for (const size_t step = separator.size() + 3; !whole.empty(); whole.remove_prefix(step)) {
    if (whole.size() < step || !whole.starts_with(separator)) return std::nullopt;
    digits += whole.substr(separator.size(), 3);
  }
  return is_digits(digits) ? std::optional(digits) : std::nullopt;
}

bool is_exponent(std::string_view text) {
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  return !text.empty() && is_digits(text);
}

/// What `cell` means if `mark` is the decimal mark.
std::optional<std::string> read_number(std::string_view cell, char mark) {
  cell = without_padding(cell);
  std::string number;
  for (const std::string_view sign : {"+", "-", "−"}) {
    if (!cell.starts_with(sign)) continue;
    cell.remove_prefix(sign.size());
    number = sign == "+" ? "" : "-";
    break;
  }
  if (cell.find_first_of(kDigits) == kNowhere) {
    const std::string word = utf8_to_lower(cell);
    if (word == "nan" || word == "inf" || word == "infinity") return number + word;
    if (number.empty() && (word == "true" || word == "false")) return word == "true" ? "1" : "0";
    return std::nullopt;
  }
  const size_t e = cell.find_first_of("eE");
  if (e != kNowhere && !is_exponent(cell.substr(e + 1))) return std::nullopt;
  const std::string_view mantissa = cell.substr(0, e);
  const size_t point = mantissa.find(mark);
  const std::string_view fraction = point == kNowhere ? "" : mantissa.substr(point + 1);
  const auto whole = ungrouped(mantissa.substr(0, point), mark);
  if (!whole || !is_digits(fraction) || (whole->empty() && fraction.empty())) return std::nullopt;
  number += *whole;
  if (point != kNowhere) number.append(".").append(fraction);
  return number.append(cell.substr(mantissa.size()));
}

}  // namespace

char take_separator(TextStream& text) {
  if (const std::optional<char> declared = declared_separator(text)) {
    std::string line;
    text.take_line(line);
    return *declared;
  }
  char best = ',';
  int most = 0;
  // The comma loses a tie to those before it, since it may be the decimal mark.
  for (const char separator : {'\t', ';', ',', '|'}) {
    if (const int rows = even_rows(text, separator); rows > most) {
      most = rows;
      best = separator;
    }
  }
  return best;
}

bool CsvReader::read(CsvRow& row) try {
  row.number = ++row_number_;
  row.cells.clear();
  row.is_blank = true;
  row_memory_ = checked_memory_ = 0;
  if (text_.peek() == TextStream::kEnd) return false;
  for (int last = 0; last != '\n' && last != TextStream::kEnd;) last = read_cell(row);
  return true;
} catch (const Error&) {
  throw current_error(fmt::format("row {}", row_number_));
}

int CsvReader::read_cell(CsvRow& row) {
  const int separator = static_cast<uint8_t>(separator_);
  count_memory(kMemoryPerCell);
  while (text_.peek() == ' ' && separator != ' ') text_.take();
  std::string& cell = row.cells.emplace_back();
  const bool has_quotes = text_.peek() == '"';
  if (has_quotes) read_quoted(cell);

  std::string bare;
  int last = text_.take();
  for (; last != separator && last != '\n' && last != TextStream::kEnd; last = text_.take()) {
    count_memory(kMemoryPerByte);
    bare += static_cast<char>(last);
  }
  const std::string_view content = without_padding(bare);
  require(!has_quotes || content.empty(),
          "'{}' follows a closing quote; a quote within quotes is written twice",
          content.substr(0, 20));
  if (!has_quotes) cell = content;
  row.is_blank = row.is_blank && !has_quotes && cell.empty();
  return last;
}

void CsvReader::read_quoted(std::string& cell) {
  text_.take();
  for (int c = text_.take(); c != '"' || text_.peek() == '"'; c = text_.take()) {
    require(c != TextStream::kEnd && cell.size() < kLongestCell, "a quote is never closed");
    if (c == '"') text_.take();
    count_memory(kMemoryPerByte);
    cell += static_cast<char>(c);
  }
}

void CsvReader::count_memory(int64_t bytes) {
  constexpr int64_t kBetweenChecks = 1 << 16;
  row_memory_ += bytes;
  if (row_memory_ - checked_memory_ < kBetweenChecks) return;
  check_allocation(checked_memory_ = row_memory_, 1, "the row");
}

std::string csv_text(std::string_view text) {
  const std::string_view start = without_padding(text);
  const bool is_formula = start.find_first_of("=+-@\r\n") == 0 &&
                          (start.find_first_of(kDigits) == kNowhere || !read_number(start, '.'));
  // A spreadsheet may be set to split at semicolons or tabs too.
  const bool is_plain = start == text && text.find_first_of(",;\t\"\r\n") == kNowhere;
  if (is_plain && !is_formula) return std::string(text);
  std::string cell = is_formula ? "\"'" : "\"";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

void NumberReader::learn(std::string_view cell) {
  if (mark_) return;
  const bool fits_point = read_number(cell, '.').has_value();
  if (fits_point != read_number(cell, ',').has_value()) mark_ = fits_point ? '.' : ',';
}

std::string NumberReader::plain(std::string_view cell) {
  learn(cell);
  const char mark = mark_.value_or('.');
  const char other_mark = mark == '.' ? ',' : '.';
  const std::optional<std::string> number = read_number(cell, mark);
  const bool is_beyond_doubt = is_stated_ || (mark_ && cell.find(other_mark) == kNowhere);
  if (number && is_beyond_doubt) return *number;

  const std::optional<std::string> other = read_number(cell, other_mark);
  require(number || other, "'{}' is not a number", cell.substr(0, 40));
  require(number.has_value(), "'{}' does not have the table's decimal mark, which is '{}'", cell,
          mark);
  require(!other || other == number, "'{}' could mean {} or {}", cell, *number, other.value_or(""));
  return *number;
}

bool NumberReader::is_number(std::string_view cell) {
  return read_number(cell, '.') || read_number(cell, ',');
}

}  // namespace tenon
