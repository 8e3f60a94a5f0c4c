// The rows of a table, as cells under the names of their columns.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "arguments.h"
#include "base/integers.h"
#include "data/input_file.h"
#include "tenon/tensor.h"

namespace tenon::cli {

struct Cell {
  enum class Kind {
    /// The row stops short of the column, has no such key, or has null.
    kMissing,
    /// A cell of CSV, which may be a number, a list or a string.
    kUntyped,
    kJsonString,
    /// Any other JSON value.
    kJson,
    /// A feature of a tf.Example, which is in `values` as a vector, and has no text.
    kValues,
  };

  Kind kind = Kind::kMissing;
  std::string text;
  Tensor values = {};
};

struct Record {
  /// For messages.
  int64_t number = 0;
  /// One for each column.
  std::vector<Cell> cells;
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
  /// The share of the table that has been read, or zero if its size is not known.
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

/// `expected` are the names of the columns that will be looked for. The file must outlive the
/// records.
std::unique_ptr<Records> open_records(InputFile& file, std::span<const std::string> expected,
                                      const TableOptions& options);

}  // namespace tenon::cli
