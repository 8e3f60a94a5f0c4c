#include "data/records.h"

#include <algorithm>
#include <map>

#include "base/disk.h"
#include "codecs/csv.h"
#include "codecs/unicode.h"
#include "json.h"
#include "layout.h"

namespace tenon::cli {
namespace {

using Names = std::span<const std::string>;

std::string loose_name(std::string_view name) {
  std::string loose = utf8_to_lower(without_padding(name));
  std::ranges::replace_if(loose, [](char c) { return c == ' ' || c == '-' || c == '\n'; }, '_');
  if (loose.ends_with(":0")) loose.resize(loose.size() - 2);
  return loose;
}

bool is_value(const std::string& cell) {
  return NumberReader::is_number(cell) || cell.starts_with('[');
}

/// Without the empty cells at its end.
size_t width_of(const CsvRow& row) {
  size_t width = row.cells.size();
  while (width > 0 && row.cells[width - 1].empty()) --width;
  return width;
}

const CsvRow* row_with_names(std::span<const CsvRow> rows, Names expected) {
  std::vector<std::string> wanted;
  for (const std::string& name : expected) wanted.push_back(loose_name(name));
  const CsvRow* best = nullptr;
  ptrdiff_t most = 0;
  size_t width_of_values = 0;  // Below a row of values, a name is only a cell's text.
  for (const CsvRow& row : rows) {
    const ptrdiff_t count = std::ranges::count_if(row.cells, [&](const std::string& cell) {
      return !is_value(cell) && std::ranges::find(wanted, loose_name(cell)) != wanted.end();
    });
    if (count > most && width_of(row) > width_of_values) {
      best = &row;
      most = count;
    }
    if (std::ranges::any_of(row.cells, is_value)) {
      width_of_values = std::max(width_of_values, width_of(row));
    }
  }
  return best;
}

/// pandas names columns 0, 1, 2 if they have no names.
bool counts_from_zero(const CsvRow& row) {
  const size_t first = row.cells[0].empty() ? 1 : 0;
  for (size_t i = first; i < width_of(row); ++i) {
    if (row.cells[i] != std::to_string(i - first)) return false;
  }
  return width_of(row) > 1;
}

/// For columns whose names say nothing: the header's row, or null if the values start at once.
const CsvRow* row_above_values(std::span<const CsvRow> rows) {
  std::map<size_t, int> rows_by_width;
  for (const CsvRow& row : rows) ++rows_by_width[width_of(row)];
  const auto commonest = std::ranges::max_element(
      rows_by_width, {}, [](const auto& entry) { return std::pair(entry.second, entry.first); });
  // Titles are narrower than the table, and hold no values.
  const auto first = std::ranges::find_if(rows, [&](const CsvRow& row) {
    return width_of(row) >= commonest->first || std::ranges::all_of(row.cells, is_value);
  });
  require(!counts_from_zero(*first),
          "row {0} could be names or values; give --header {0} for names, or --header 0",
          first->number);
  if (std::ranges::none_of(first->cells, is_value)) return &*first;
  const auto is_word = [](const std::string& cell) { return !cell.empty() && !is_value(cell); };
  require(first == rows.begin() && std::ranges::none_of(first->cells, is_word),
          "cannot tell whether row {} is a header; give the header's row with --header, or 0 for "
          "none",
          first->number);
  return nullptr;
}

class CsvRecords final : public Records {
 public:
  CsvRecords(const std::string& path, Names expected, const TableOptions& options)
      : file_(disk()->open(path)), reader_(*file_) {
    const std::vector<CsvRow> rows = first_rows(options.header_row.value_or(0));
    require(!rows.empty(), "the table is empty");
    const CsvRow* header = find_header(rows, expected, options);
    if (header == nullptr) {
      for (size_t i = 1; i <= rows[0].cells.size(); ++i) add_column(std::to_string(i));
      return;
    }
    for (const std::string& name : header->cells) add_column(name);
    // What seemed to separate the cells below is then part of them, as in "1,5".
    if (columns().size() == 1) reader_ = CsvReader(*file_, CsvReader::kNoSeparator);
    named_width_ = width_of(*header);
    header_number_ = header->number;
  }

  bool read(Record& record) override {
    do {
      if (!reader_.read(row_)) return false;
    } while (row_.number <= header_number_);
    const size_t width = named_width_.value_or(columns().size());
    require(width_of(row_) <= width, "row {}: it has {} cells, but the table has {}", row_.number,
            width_of(row_), counted(width, "column"));
    record.number = row_.number;
    record.cells.assign(std::move_iterator(row_.cells.begin()),
                        std::move_iterator(row_.cells.end()));
    record.cells.resize(columns().size());
    return true;
  }

  double progress() const override { return reader_.progress(); }
  bool suggests_decimal_point() const override {
    return reader_.separator() != ';' && reader_.separator() != '\t';
  }

 private:
  std::vector<CsvRow> first_rows(int64_t needed_row) const {
    constexpr int64_t kRowsLookedAt = 50;
    std::vector<CsvRow> rows;
    CsvReader reader = reader_;
    for (CsvRow row; std::ssize(rows) < std::max(kRowsLookedAt, needed_row) && reader.read(row);) {
      rows.push_back(row);
    }
    return rows;
  }

  static const CsvRow* find_header(std::span<const CsvRow> rows, Names expected,
                                   const TableOptions& options) {
    if (!options.header_row) {
      const CsvRow* named = row_with_names(rows, expected);
      return named != nullptr ? named : row_above_values(rows);
    }
    if (*options.header_row == 0) return nullptr;
    const auto header = std::ranges::find(rows, *options.header_row, &CsvRow::number);
    require(header != rows.end(), "row {} is blank or missing, so it is not the header",
            *options.header_row);
    return &*header;
  }

  std::unique_ptr<File> file_;
  CsvReader reader_;
  CsvRow row_;
  int64_t header_number_ = 0;
  std::optional<size_t> named_width_;
};

/// JSON Lines, which stream, or one list. The first object's keys name the columns, and a row that
/// is not an object is the one cell of its row.
class JsonRecords final : public Records {
 public:
  explicit JsonRecords(const std::string& path) : file_(disk()->open(path)), text_(*file_) {
    if (ending_of(path) == ".json") list_ = parse_json(disk()->read(path));
    require(advance(), "the table is empty");
    if (!row_.is_object()) add_column("1");
    for (auto it = row_.begin(); row_.is_object() && it != row_.end(); ++it) {
      add_column(it.key());
    }
  }

  bool read(Record& record) override {
    if (!std::exchange(is_first_, false) && !advance()) return false;
    record.number = number_;
    record.cells.assign(columns().size(), std::nullopt);
    if (!row_.is_object()) {
      require(columns().size() == 1, "row {}: it is not an object, as the first row is", number_);
      record.cells[0] = cell_of(row_);
      return true;
    }
    for (const auto& member : row_.items()) {
      if (const auto column = find_column(member.key())) {
        record.cells[*column] = cell_of(member.value());
      }
    }
    return true;
  }

  double progress() const override {
    return list_.is_array() ? static_cast<double>(number_) / list_.size() : text_.progress();
  }

 private:
  static std::optional<std::string> cell_of(const Json& value) {
    if (value.is_null()) return std::nullopt;
    return value.is_string() ? value.get<std::string>() : value.dump();
  }

  bool advance() try {
    if (list_.is_array()) {
      if (number_ == std::ssize(list_)) return false;
      row_ = std::move(list_[number_++]);
      return true;
    }
    std::string line;
    do {
      if (!text_.take_line(line)) return false;
      ++number_;
    } while (without_padding(line).empty());
    row_ = parse_json(line);
    return true;
  } catch (const Error&) {
    throw current_error(fmt::format("row {}", number_));
  }

  std::unique_ptr<File> file_;
  TextStream text_;
  Json list_;
  Json row_;
  int64_t number_ = 0;
  bool is_first_ = true;
};

/// The next byte of JSON that is not a space or in a comment.
int take_token_start(TextStream& text) {
  while (true) {
    const int byte = text.take();
    if (byte == '/' && text.peek() == '/') {
      std::string comment;
      text.take_line(comment);
    } else if (byte == '/' && text.peek() == '*') {
      text.take();
      while (text.peek() != TextStream::kEnd && (text.take() != '*' || text.peek() != '/'))
        continue;
      text.take();
    } else if (byte != ' ' && byte != '\t' && byte != '\n') {
      return byte;
    }
  }
}

bool is_csv_ending(const std::string& ending) { return ending == ".csv" || ending == ".tsv"; }

}  // namespace

bool is_table(const std::string& path) {
  const std::string ending = ending_of(path);
  if (ending != ".json") return is_csv_ending(ending) || ending == ".jsonl" || ending == ".ndjson";
  const std::unique_ptr<File> file = disk()->open(path);
  TextStream text(*file);
  if (take_token_start(text) != '[') return false;
  return take_token_start(text) == '{';
}

std::unique_ptr<Records> open_records(const std::string& path, Names expected,
                                      const TableOptions& options) {
  if (is_csv_ending(ending_of(path))) return std::make_unique<CsvRecords>(path, expected, options);
  return std::make_unique<JsonRecords>(path);
}

void Records::add_column(const std::string& name) {
  by_name_.emplace(name, columns_.size());
  by_loose_name_.emplace(loose_name(name), columns_.size());
  columns_.push_back(name);
}

std::optional<size_t> Records::find_column(const std::string& name) const {
  const auto [first, last] = by_name_.contains(name) ? by_name_.equal_range(name)
                                                     : by_loose_name_.equal_range(loose_name(name));
  if (first == last) return std::nullopt;
  if (const auto second = std::next(first); second != last) {
    fail("columns {} and {} are both named '{}'", first->second + 1, second->second + 1, name);
  }
  return first->second;
}

}  // namespace tenon::cli
