#include "data/records.h"

#include <algorithm>

#include "base/fail.h"
#include "data/header_row.h"
#include "io/csv.h"
#include "io/json.h"
#include "layout.h"

namespace tenon::cli {
namespace {

using Names = std::span<const std::string>;

class CsvRecords final : public Records {
 public:
  CsvRecords(TextStream& text, Names expected, const TableOptions& options)
      : text_(text), options_(options), separator_(take_separator(text)) {
    const std::vector<CsvRow> rows = first_rows(options.header_row.value_or(0));
    require(!rows.empty(), "the table is empty");
    if (const CsvRow* header = find_header(rows, expected, options.header_row)) {
      for (const std::string& name : header->cells) add_column(name);
      // What seemed to separate the cells below is then part of them, as in "1,5".
      if (columns().size() == 1) separator_ = CsvReader::kNoSeparator;
      width_ = width_of(*header);
      header_number_ = header->number;
    } else {
      width_ = rows[0].cells.size();
      for (size_t i = 1; i <= width_; ++i) add_column(std::to_string(i));
    }
    reader_.emplace(text, separator_);
  }

  bool read(Record& record) override {
    if (!read_data_row()) return false;
    require(width_of(row_) <= width_, "row {}: it has {} cells, but the table has {}", row_.number,
            width_of(row_), counted(width_, "column"));
    record.number = row_.number;
    record.cells.assign(columns().size(), {});
    for (size_t i = 0; i < std::min(row_.cells.size(), columns().size()); ++i) {
      record.cells[i] = {Cell::Kind::kUntyped, std::move(row_.cells[i])};
    }
    return true;
  }

  double progress() const override { return text_.progress(); }
  bool suggests_decimal_point() const override { return separator_ != ';' && separator_ != '\t'; }

 private:
  /// Those that are not blank, up to `needed_row` at least.
  std::vector<CsvRow> first_rows(int64_t needed_row) const {
    constexpr size_t kRowsLookedAt = 50;
    const TextStream::LookAhead ahead(text_);
    CsvReader reader(text_, separator_);
    std::vector<CsvRow> rows;
    for (CsvRow row; reader.read(row);) {
      if (!row.is_blank) rows.push_back(row);
      const bool has_enough = rows.size() >= kRowsLookedAt ||
                              (rows.size() >= 2 && ahead.bytes_taken() > kLookAheadBytes);
      if (has_enough && row.number >= needed_row) break;
    }
    return rows;
  }

  /// A row of empty cells may be a gap in a sheet, or an example whose values are all missing. To
  /// skip such an example would pair every later result with the wrong row, unless the results have
  /// a column that was kept to tell them by.
  bool read_data_row() {
    int64_t empty_row = 0;
    while (reader_->read(row_)) {
      if (row_.number <= header_number_) continue;
      if (!row_.is_blank) {
        require(empty_row == 0 || options_.keeps_empty_rows || !options_.kept_columns.empty(),
                "row {}: it is empty, and without it the later results would not line up with "
                "their rows; give --empty-rows skip, or --empty-rows keep for empty strings",
                empty_row);
        return true;
      }
      const bool has_cells = row_.cells.size() > 1 || columns().size() == 1;
      if (has_cells && options_.keeps_empty_rows.value_or(false)) return true;
      if (has_cells && empty_row == 0) empty_row = row_.number;
    }
    return false;
  }

  TextStream& text_;
  const TableOptions& options_;
  char separator_;
  std::optional<CsvReader> reader_;
  CsvRow row_;
  int64_t header_number_ = 0;
  /// Up to the last column that has a name.
  size_t width_ = 0;
};

/// JSON Lines, which stream, or one list. The first object's keys name the columns, and a row that
/// is not an object is the one cell of its row.
class JsonRecords final : public Records {
 public:
  JsonRecords(TextStream& text, bool is_one_list, Names expected) : text_(text) {
    for (const std::string& name : expected) expected_.push_back(loose_name(name));
    if (is_one_list) {
      source_ = text.take_all();
      list_ = json_.split(source_).parts;
    }
    require(advance(), "the table is empty");
    has_keys_ = is_object();
    if (!has_keys_) add_column("1");
    for (size_t i = 0; has_keys_ && i < row_.parts.size(); ++i) add_column(row_.parts[i].key);
  }

  bool read(Record& record) override {
    if (!std::exchange(is_first_, false) && !advance()) return false;
    record.number = number_;
    record.cells.assign(columns().size(), {});
    try {
      require(is_object() == has_keys_, "it is {} object, unlike the first row",
              has_keys_ ? "not an" : "an");
      if (!has_keys_) record.cells[0] = cell_of(row_.root);
      if (has_keys_) read_members(record);
    } catch (const Error&) {
      throw current_error(fmt::format("row {}", number_));
    }
    return true;
  }

  double progress() const override {
    return list_.empty() ? text_.progress() : static_cast<double>(number_) / list_.size();
  }

 private:
  static Cell cell_of(JsonValue& value) {
    if (value.kind == JsonValue::Kind::kNull) return {};
    if (value.kind != JsonValue::Kind::kString) return {Cell::Kind::kJson, std::string(value.json)};
    return {Cell::Kind::kJsonString, std::move(value.string)};
  }

  bool is_object() const { return row_.root.kind == JsonValue::Kind::kObject; }

  /// Whether an input would take a column of this name, such as "x" or "x_3".
  bool is_expected(const std::string& key) const {
    const std::string name = loose_name(key);
    const size_t end = name.find_last_not_of("0123456789");
    const bool is_numbered = end != std::string::npos && end + 1 < name.size() && name[end] == '_';
    return std::ranges::count(expected_, name) > 0 ||
           (is_numbered && std::ranges::count(expected_, name.substr(0, end)) > 0);
  }

  void read_members(Record& record) {
    std::vector<bool> is_filled(columns().size());
    for (JsonValue& member : row_.parts) {
      const std::optional<size_t> column = find_column(member.key);
      if (!column) {
        require(!is_expected(member.key), "it has the key '{}', which the first row lacks",
                member.key);
        continue;
      }
      require(!is_filled[*column], "it has the key '{}' twice", member.key);
      is_filled[*column] = true;
      record.cells[*column] = cell_of(member);
    }
  }

  bool advance() try {
    if (!list_.empty()) {
      if (number_ == std::ssize(list_)) return false;
      row_ = json_.split(list_[number_++].json);
      return true;
    }
    do {
      ++number_;
      if (!text_.take_line(source_)) return false;
    } while (without_padding(source_).empty() || without_padding(source_).starts_with("//"));
    row_ = json_.split(source_);
    return true;
  } catch (const Error&) {
    throw current_error(fmt::format("row {}", number_));
  }

  TextStream& text_;
  std::vector<std::string> expected_;
  JsonReader json_;
  /// The whole list, or the current line. `list_` and `row_` borrow from it.
  std::string source_;
  CountedVector<JsonValue> list_;
  JsonReader::Document row_;
  int64_t number_ = 0;
  bool has_keys_ = false;
  bool is_first_ = true;
};

}  // namespace

std::unique_ptr<Records> open_records(InputFile& file, Names expected,
                                      const TableOptions& options) {
  const InputFile::Kind kind = file.kind();
  if (kind == InputFile::Kind::kCsv) {
    return std::make_unique<CsvRecords>(file.text(), expected, options);
  }
  return std::make_unique<JsonRecords>(file.text(), kind == InputFile::Kind::kJsonRows, expected);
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
