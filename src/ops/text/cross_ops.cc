// Feature crosses: for each row, every way to take one value from each column.
#include <limits>
#include <numeric>

#include "base/limits.h"
#include "base/polling.h"
#include "ops/family.h"
#include "ops/sparse/rows.h"
#include "ops/text/hashes.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

// The inputs are the sparse columns' indices, values and shapes, and then the dense columns.
struct ColumnCounts {
  int sparse;
  int dense;
};

ColumnCounts count_columns(const OpContext& op) {
  const int sparse = std::ssize(op.attr<std::vector<DType>>("sparse_types"));
  const int dense = std::ssize(op.attr<std::vector<DType>>("dense_types"));
  require(sparse == op.attr<int64_t>("N"), "there are {} sparse columns, but {} vectors of values",
          op.attr<int64_t>("N"), sparse);
  require(sparse + dense > 0, "there are no columns to cross");
  return {sparse, dense};
}

void infer_cross(Infer& op) {
  const auto [sparse, dense] = count_columns(op);
  for (int i = 0; i < sparse; ++i) {
    merge(op.shape(i), {with_rank(op.shape(sparse + i), 1, "the values")[0], 2},
          "the indices' shape and the one that the values imply");
    with_rank(op.as_shape(2 * sparse + i), 2, "a sparse column");
  }
  for (int i = 0; i < dense; ++i) with_rank(op.shape(3 * sparse + i), 2, "a dense column");
  op.set_output(0, {kUnknown, 2});
  op.set_output(1, {kUnknown});
  op.set_output(2, {2});
}

struct CrossedColumn {
  Tensor values;
  Ints splits;
};

std::vector<CrossedColumn> read_columns(const Run& op) {
  const auto [sparse, dense] = count_columns(op);
  std::vector<CrossedColumn> columns;
  int64_t rows = kUnknown;
  for (int i = 0; i < sparse + dense; ++i) {
    const int input = 2 * sparse + i;
    const Shape shape = i < sparse ? op.as_shape(input) : op.shape(input);
    rows = merge_dims(rows, shape[0], "the columns' numbers of rows");
    check_allocation(rows, (sparse + dense + 1) * sizeof(int64_t), "a list of rows");
    Ints splits = i < sparse ? entries_per_row(op.input(i), rows) : Ints(rows, shape[1]);
    splits.insert(splits.begin(), 0);
    std::partial_sum(splits.begin(), splits.end(), splits.begin());
    columns.push_back({op.input(i < sparse ? sparse + i : input), std::move(splits)});
  }
  return columns;
}

// Sets the outputs. `combine(choice, values, i, meter)` writes the `i`th value, given the place of
// the chosen value in each column.
void cross(Run& op, const std::vector<CrossedColumn>& columns,
           FunctionRef<void(const Ints&, Tensor&, int64_t, TextMeter&)> combine) {
  const int64_t rows = std::ssize(columns[0].splits) - 1;
  Ints lengths(columns.size());
  const auto measure = [&](int64_t row) {
    int64_t count = 1;
    for (size_t i = 0; i < columns.size(); ++i) {
      lengths[i] = columns[i].splits[row + 1] - columns[i].splits[row];
      count = multiply_dims(count, lengths[i]);
    }
    return count;
  };
  Ints splits = {0};
  for (int64_t row = 0; row < rows; ++row) splits.push_back(add_dims(splits.back(), measure(row)));

  Tensor& values = op.allocate_output(1, {splits.back()});
  TextMeter meter(values);
  Ints choice(columns.size());
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t way = 0, count = measure(row); way < count; ++way) {
      unravel(way, lengths, choice.data());
      for (size_t i = 0; i < columns.size(); ++i) choice[i] += columns[i].splits[row];
      combine(choice, values, splits[row] + way, meter);
    }
  }
  SparseLayout layout = sparse_layout({rows}, splits);
  op.set_output(0, std::move(layout.indices));
  op.set_output(2, std::move(layout.dense_shape));
}

void cross_as_text(Run& op, std::string_view separator) {
  const std::vector<CrossedColumn> columns = read_columns(op);
  cross(op, columns, [&](const Ints& choice, Tensor& values, int64_t index, TextMeter& meter) {
    std::string& text = values.data<std::string>()[index];
    for (size_t i = 0; i < columns.size(); ++i) {
      const Tensor& column = columns[i].values;
      if (i > 0) meter.append(text, separator);
      if (column.dtype() == DType::kString) {
        meter.append(text, column.data<std::string>()[choice[i]]);
      } else {
        meter.append(text, std::to_string(column.data<int64_t>()[choice[i]]));
      }
    }
  });
}

uint64_t hash_of(const Tensor& column, int64_t index) {
  if (column.dtype() != DType::kString) return column.data<int64_t>()[index];
  const std::string& text = column.data<std::string>()[index];
  poll_interruption(std::ssize(text) / 16);
  return fingerprint(text);
}

void cross_as_hashes(Run& op) {
  const uint64_t key = op.attr<int64_t>("hash_key");
  const int64_t wanted = op.attr<int64_t>("num_buckets");
  const uint64_t buckets = wanted > 0 ? wanted : std::numeric_limits<int64_t>::max();
  const std::vector<CrossedColumn> columns = read_columns(op);
  cross(op, columns, [&](const Ints& choice, Tensor& values, int64_t index, TextMeter&) {
    poll_interruption(std::ssize(columns));
    uint64_t hash = key;
    for (size_t i = 0; i < columns.size(); ++i) {
      hash = combine_fingerprints(hash, hash_of(columns[i].values, choice[i]));
    }
    values.data<int64_t>()[index] = hash % buckets;
  });
}

void run_cross(Run& op) {
  if (op.output_dtype(1) == DType::kString) return cross_as_text(op, "_X_");
  cross_as_hashes(op);
}

}  // namespace

void register_cross_ops(OpRegistry& registry) {
  registry.add({
      {"SparseCross(indices: N * int64, values: sparse_types, shapes: N * int64, "
       "dense_inputs: dense_types) -> "
       "(output_indices: int64, output_values: out_type, output_shape: int64) "
       "where N: int, hashed_output: bool, num_buckets: int, hash_key: int, "
       "sparse_types: list(int64 | string), dense_types: list(int64 | string), "
       "out_type: int64 | string, internal_type: int64 | string",
       infer_cross, run_cross},
      {"SparseCrossV2(indices: N * int64, values: sparse_types, shapes: N * int64, "
       "dense_inputs: dense_types, sep: string) -> "
       "(output_indices: int64, output_values: string, output_shape: int64) "
       "where N: int, sparse_types: list(int64 | string), dense_types: list(int64 | string)",
       infer_cross,
       [](Run& op) { cross_as_text(op, op.input(op.input_count() - 1).item<std::string>()); }},
  });
}

}  // namespace tenon::core
