// The rows of a table as values for a model's inputs.
#pragma once

#include <deque>

#include "data/inputs.h"
#include "data/records.h"
#include "io/csv.h"
#include "io/json.h"

namespace tenon::cli {

struct Example {
  int64_t row = 0;
  /// One for each input, without the dimension of the batch.
  std::vector<Tensor> values;
  /// One for each of the columns to keep.
  std::vector<std::string> kept;
};

/// Matches columns to inputs, and reads their cells. An error names the row and the column.
class ExampleReader {
 public:
  /// The table may feed any of `open`, and must feed all of `required`. They are inputs of `graph`.
  ExampleReader(InputFile& file, std::span<const Endpoint> open, std::span<const Endpoint> required,
                const TableOptions& options, const core::Graph& graph);

  /// Those that the table feeds.
  const std::vector<Endpoint>& inputs() const { return inputs_; }
  double progress() const { return records_->progress(); }

  /// False at the end.
  bool read(Example& example);

 private:
  using Columns = std::vector<size_t>;

  void take_sample();
  size_t column_named(const std::string& name) const;
  Columns columns_named_for(const Endpoint& input) const;
  Columns remaining_columns(const Endpoint& input) const;
  void settle_decimal_mark();

  void refuse_total(const Record& record, const Example& example);
  Tensor read_value(const Record& record, const Endpoint& input, const Columns& columns);
  Tensor read_features(const Record& record, const Endpoint& input, const Columns& columns) const;
  Tensor read_list(const Cell& cell, DType dtype);
  void store(const Cell& cell, Tensor& value, int64_t index);

  std::unique_ptr<Records> records_;
  /// Whether the cells are the features of tf.Examples, and not text.
  bool has_features_ = false;
  /// The first rows, which show what the columns hold.
  std::deque<Record> sample_;
  NumberReader numbers_;
  JsonReader json_;
  Columns kept_;
  std::vector<Endpoint> inputs_;
  std::vector<Columns> columns_;  // Of each input.
  /// Of the first number of each row so far.
  double sum_ = 0;
  int64_t summed_rows_ = 0;
};

}  // namespace tenon::cli
