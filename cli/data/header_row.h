// Finding the row of a CSV file that names its columns.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "io/csv.h"

namespace tenon::cli {

/// A column's name as it is compared: in lower case, with underscores for spaces and hyphens.
std::string loose_name(std::string_view name);

/// The number of cells, without the empty ones at the end.
size_t width_of(const CsvRow& row);

/// The header among a table's first rows that are not blank, or null if it has none. That is the
/// `stated` row, else the first that has most of the `expected` names, else the first that is about
/// as wide as those below it. Throws if that could as well be a row of data.
const CsvRow* find_header(std::span<const CsvRow> rows, std::span<const std::string> expected,
                          std::optional<int> stated);

}  // namespace tenon::cli
