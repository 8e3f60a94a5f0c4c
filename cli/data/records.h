// The rows of a CSV or JSON table, as text under the names of their columns.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "arguments.h"
#include "base/integers.h"

namespace tenon::cli {

struct Record {
  /// For messages.
  int64_t number = 0;
  /// One for each column. Unset if the row stops short of it, or has no such key.
  std::vector<std::optional<std::string>> cells;
};

class Records {
 public:
  virtual ~Records() = default;

  /// The columns' names. Those of a table without a header are "1", "2" and so on.
  const std::vector<std::string>& columns() const { return columns_; }
  /// The column of this name. Failing that, the one that differs only in letter case, or in having
  /// spaces or hyphens for underscores. Throws if there are two.
  std::optional<size_t> find_column(const std::string& name) const;
  /// False at the end.
  virtual bool read(Record& record) = 0;
  /// The share of the table that has been read.
  virtual double progress() const = 0;
  /// Whether "1.234" is a fraction, unless other cells show a decimal comma.
  virtual bool suggests_decimal_point() const { return true; }

 protected:
  void add_column(const std::string& name);

 private:
  using Index = std::multimap<std::string, size_t>;

  std::vector<std::string> columns_;
  // A table of pixels has too many columns to search through for each.
  Index by_name_;
  Index by_loose_name_;
};

/// Whether the file is CSV, TSV, JSON Lines, or JSON that is a list of objects.
bool is_table(const std::string& path);

/// The header is the first row that has most of the `expected` names. If none has any, it is the
/// first row that is about as wide as those below it.
std::unique_ptr<Records> open_records(const std::string& path,
                                      std::span<const std::string> expected,
                                      const TableOptions& options);

}  // namespace tenon::cli
