#include "data/header_row.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "codecs/unicode.h"

namespace tenon::cli {
namespace {

bool is_value(const std::string& cell) {
  return NumberReader::is_number(cell) || cell.starts_with('[');
}

bool has_values(const CsvRow& row) { return std::ranges::any_of(row.cells, is_value); }

[[noreturn]] void refuse_to_guess_header(const CsvRow& row) {
  fail("cannot tell whether row {} is a header; give the header's row with --header, or 0 for none",
       row.number);
}

const CsvRow* row_with_names(std::span<const CsvRow> rows, std::span<const std::string> expected) {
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
    if (has_values(row)) width_of_values = std::max(width_of_values, width_of(row));
  }
  // In a table of text, a row that runs on from one as wide may be data that happens to be a name.
  if (best != nullptr && best != rows.data() &&
      std::none_of(best, rows.data() + rows.size(), has_values)) {
    const CsvRow& above = best[-1];
    if (above.number + 1 == best->number && width_of(above) >= width_of(*best)) {
      refuse_to_guess_header(*best);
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
  // Only the numbers below it tell a header from a row of text.
  if (std::none_of(first, rows.end(), has_values)) refuse_to_guess_header(*first);
  if (!has_values(*first)) return &*first;
  const auto is_word = [](const std::string& cell) { return !cell.empty() && !is_value(cell); };
  if (first != rows.begin() || std::ranges::any_of(first->cells, is_word)) {
    refuse_to_guess_header(*first);
  }
  return nullptr;
}

}  // namespace

std::string loose_name(std::string_view name) {
  std::string loose = utf8_to_lower(without_padding(name));
  std::ranges::replace_if(loose, [](char c) { return c == ' ' || c == '-' || c == '\n'; }, '_');
  if (loose.ends_with(":0")) loose.resize(loose.size() - 2);
  return loose;
}

size_t width_of(const CsvRow& row) {
  size_t width = row.cells.size();
  while (width > 0 && row.cells[width - 1].empty()) --width;
  return width;
}

const CsvRow* find_header(std::span<const CsvRow> rows, std::span<const std::string> expected,
                          std::optional<int> stated) {
  if (!stated) {
    const CsvRow* named = row_with_names(rows, expected);
    return named != nullptr ? named : row_above_values(rows);
  }
  if (*stated == 0) return nullptr;
  const auto header = std::ranges::find(rows, *stated, &CsvRow::number);
  require(header != rows.end(), "row {} is blank or missing, so it is not the header", *stated);
  return &*header;
}

}  // namespace tenon::cli
