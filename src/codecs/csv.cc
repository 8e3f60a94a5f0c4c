#include "codecs/csv.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "codecs/unicode.h"

namespace tenon {
namespace {

constexpr size_t kLongestCell = size_t{64} << 20;
constexpr std::string_view kDigits = "0123456789";
constexpr size_t kNowhere = std::string_view::npos;

/// How many of the first rows `separator` cuts into the same number of cells.
int even_rows(const File& file, char separator) {
  constexpr int kRowsLookedAt = 100;
  std::map<size_t, int> rows_by_width;
  int most = 0;
  try {
    CsvReader reader(file, separator);
    CsvRow row;
    for (int i = 0; i < kRowsLookedAt && reader.read(row); ++i) {
      if (row.cells.size() > 1) most = std::max(most, ++rows_by_width[row.cells.size()]);
    }
  } catch (const Error&) {
    return most;  // If this separator is chosen all the same, reading meets the error again.
  }
  return most;
}

char likely_separator(const File& file) {
  char best = ',';
  int most = 0;
  // The comma loses a tie to those before it, since it may be the decimal mark.
  for (const char separator : {'\t', ';', ',', '|'}) {
    if (const int rows = even_rows(file, separator); rows > most) {
      most = rows;
      best = separator;
    }
  }
  return best;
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

CsvReader::CsvReader(const File& file, std::optional<char> separator) : text_(file) {
  std::string line;
  TextStream after_line = text_;
  after_line.take_line(line);
  std::erase(line, '"');
  const bool is_declared = line.size() == 5 && utf8_to_lower(line).starts_with("sep=");
  if (is_declared) text_ = after_line;
  separator_ = separator ? *separator : is_declared ? line.back() : likely_separator(file);
}

bool CsvReader::read(CsvRow& row) {
  while (read_cells(row.cells)) {
    row.number = row_number_;
    if (!std::ranges::all_of(row.cells, &std::string::empty)) return true;
  }
  return false;
}

bool CsvReader::read_cells(std::vector<std::string>& cells) {
  cells.clear();
  if (text_.peek() == TextStream::kEnd) return false;
  ++row_number_;
  const int separator = static_cast<uint8_t>(separator_);
  const auto ends_row = [](int c) { return c == '\n' || c == TextStream::kEnd; };
  for (int last = 0; !ends_row(last);) {
    while (text_.peek() == ' ' && separator != ' ') text_.take();
    std::string quoted;
    const bool has_quotes = text_.peek() == '"';
    if (has_quotes) read_quoted(quoted);
    std::string bare;
    for (last = text_.take(); last != separator && !ends_row(last); last = text_.take()) {
      require(last != 0, "row {}: it holds a zero byte, so the file is not text; save it as CSV",
              row_number_);
      bare += static_cast<char>(last);
    }
    bare = without_padding(utf8_or_windows_1252(std::move(bare)));
    require(!has_quotes || bare.empty(),
            "row {}: '{}' follows a closing quote; a quote within quotes is written twice",
            row_number_, bare.substr(0, 20));
    cells.push_back(has_quotes ? utf8_or_windows_1252(std::move(quoted)) : std::move(bare));
  }
  return true;
}

void CsvReader::read_quoted(std::string& cell) {
  text_.take();
  for (int c = text_.take(); c != '"' || text_.peek() == '"'; c = text_.take()) {
    require(c != TextStream::kEnd && cell.size() < kLongestCell, "row {}: a quote is never closed",
            row_number_);
    if (c == '"') text_.take();
    cell += static_cast<char>(c);
  }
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
