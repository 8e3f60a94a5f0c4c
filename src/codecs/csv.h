// Tables of separated values, as programs and spreadsheets write them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file_system.h"
#include "codecs/text_stream.h"

namespace tenon {

struct CsvRow {
  /// As a spreadsheet numbers it: from 1, and counting blank rows.
  int64_t number = 0;
  std::vector<std::string> cells;
};

/// Reads a row at a time, in flat memory. Lines may end in LF, CRLF or CR.
class CsvReader {
 public:
  /// The separator of a table that has one column.
  static constexpr char kNoSeparator = '\n';

  /// Without a `separator`, uses that of a first line such as "sep=;", or else whichever of tab,
  /// semicolon, comma and bar cuts the first rows most evenly. The file must outlive the reader.
  explicit CsvReader(const File& file, std::optional<char> separator = {});

  char separator() const { return separator_; }
  /// The share of the file that has been read.
  double progress() const { return text_.progress(); }

  /// The next row that is not blank, or false at the end. Cells are UTF-8, and lose the spaces
  /// outside their quotes. An error names the row.
  bool read(CsvRow& row);

 private:
  bool read_cells(std::vector<std::string>& cells);
  void read_quoted(std::string& cell);

  TextStream text_;
  char separator_ = ',';
  int64_t row_number_ = 0;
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
