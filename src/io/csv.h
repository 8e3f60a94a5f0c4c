// Tables of separated values, as programs and spreadsheets write them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/text_stream.h"

namespace tenon {

struct CsvRow {
  /// As a spreadsheet numbers it: from 1, and counting blank rows.
  int64_t number = 0;
  std::vector<std::string> cells;
  /// Whether it has nothing but separators and spaces. A row with the cell "" is not blank.
  bool is_blank = false;
};

/// How much text a look at a table's first rows may take before it settles for the rows it has.
inline constexpr size_t kLookAheadBytes = 1 << 18;

/// Takes a first line such as "sep=;" and returns its separator. Without one, returns whichever of
/// tab, semicolon, comma and bar cuts the first rows most evenly.
char take_separator(TextStream& text);

/// Reads a row at a time, in flat memory. A row must fit in `memory_bytes`.
class CsvReader {
 public:
  /// The separator of a table that has one column.
  static constexpr char kNoSeparator = '\n';

  /// The text must outlive the reader.
  CsvReader(TextStream& text, char separator) : text_(text), separator_(separator) {}

  /// False at the end. Cells lose the spaces outside their quotes. An error names the row.
  bool read(CsvRow& row);

 private:
  /// Returns the byte that ended the cell.
  int read_cell(CsvRow& row);
  void read_quoted(std::string& cell);
  void count_memory(int64_t bytes);

  TextStream& text_;
  char separator_;
  int64_t row_number_ = 0;
  int64_t row_memory_ = 0;
  int64_t checked_memory_ = 0;
};

/// `text` as a cell between commas. If a spreadsheet would take it for a formula, it gets an
/// apostrophe in front.
std::string csv_text(std::string_view text);

/// Reads the numbers of one table, in which either a point or a comma is the decimal mark.
class NumberReader {
 public:
  /// `stated_mark` is '.' or ','. Only if it is stated can "1,234" be read as thousands.
  explicit NumberReader(std::optional<char> stated_mark = {})
      : mark_(stated_mark), is_stated_(stated_mark.has_value()) {}

  /// Takes the mark from `cell`, if none is known yet and the cell leaves no doubt.
  void learn(std::string_view cell);
  /// Takes `mark` if none is known yet.
  void assume(char mark) { mark_ = mark_.value_or(mark); }

  /// The number as C writes it. Throws if `cell` is no number, if it has another mark than the
  /// cells before it, or if it could mean two numbers.
  std::string plain(std::string_view cell);

  /// Whether `cell` is a number under either mark. True and false count as 1 and 0.
  static bool is_number(std::string_view cell);

 private:
  std::optional<char> mark_;
  bool is_stated_;
};

}  // namespace tenon
