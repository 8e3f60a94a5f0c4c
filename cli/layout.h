// Text for people to read.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/integers.h"

namespace tenon::cli {

using Rows = std::vector<std::vector<std::string>>;

/// Rows in aligned columns, with every cell made safe for a terminal. `alignment` has a '<' or a
/// '>' for each column.
std::string table(const Rows& rows, std::string_view alignment, std::string_view indent = "");

/// An indented table under a title, or nothing if there are no rows. Rows past `limit` are only
/// counted.
std::string section(std::string_view title, Rows rows, std::string_view alignment,
                    size_t limit = SIZE_MAX);

/// "1,234,567".
std::string with_commas(int64_t number);
/// "1 node" or "1,200 nodes".
std::string counted(int64_t number, std::string_view noun);
/// "12.3 us" or "1.50 s".
std::string duration(double seconds);

/// `word` as a shell would need it.
std::string shell_word(std::string_view word);

/// The parts between separators. Empty text has none.
std::vector<std::string> split(std::string_view text, char separator);

/// ".csv" for "Data.CSV", or nothing if the file's name has no ending.
std::string ending_of(std::string_view path);

/// Writes to standard output. False if its reader has left, as `head` does when it has enough.
bool print(std::string_view text);

}  // namespace tenon::cli
