// Feature crosses: for each row, every way to take one value from each column.
#include <algorithm>
#include <limits>
#include <numeric>

#include "base/limits.h"
#include "base/polling.h"
#include "ops/family.h"
#include "ops/sparse/entries.h"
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

Ints splits_of_lengths(Ints lengths) {
  lengths.insert(lengths.begin(), 0);
  std::partial_sum(lengths.begin(), lengths.end(), lengths.begin());
  return lengths;
}

// These two check that the splits of all the `columns` fit in memory.

CrossedColumn sparse_column(const Run& op, SparseInput input, int64_t columns) {
  const int64_t rows = op.as_shape(input.dense_shape)[0];
  check_allocation(rows, (columns + 1) * sizeof(int64_t), "a list of rows");
  return {op.input(input.values),
          splits_of_lengths(entries_per_row(op.input(input.indices), rows))};
}

CrossedColumn dense_column(const Tensor& values, int64_t columns) {
  check_allocation(values.shape()[0], (columns + 1) * sizeof(int64_t), "a list of rows");
  return {values, splits_of_lengths(Ints(values.shape()[0], values.shape()[1]))};
}

std::vector<CrossedColumn> read_columns(const Run& op) {
  const auto [sparse, dense] = count_columns(op);
  std::vector<CrossedColumn> columns;
  columns.reserve(sparse + dense);
  for (int i = 0; i < sparse + dense; ++i) {
    columns.push_back(i < sparse
                          ? sparse_column(op, {i, sparse + i, 2 * sparse + i}, sparse + dense)
                          : dense_column(op.input(2 * sparse + i), sparse + dense));
  }
  return columns;
}

/// The columns of a RaggedCross, in the order in which they are crossed.
std::vector<CrossedColumn> read_ragged_columns(const Run& op) {
  const auto count = [&](std::string_view name) {
    return static_cast<int>(op.attr<std::vector<DType>>(name).size());
  };
  const int ragged = count("ragged_values_types");
  const int sparse = count("sparse_values_types");
  const auto& order = op.attr<std::string>("input_order");
  require(ragged == count("ragged_splits_types") && sparse == op.attr<int64_t>("Nsparse") &&
              ragged == std::ranges::count(order, 'R') &&
              sparse == std::ranges::count(order, 'S') &&
              count("dense_types") == std::ranges::count(order, 'D') &&
              ragged + sparse + count("dense_types") == std::ssize(order) && !order.empty(),
          "the input order '{}' does not suit the inputs", order);
  int next_ragged = 0;
  int next_sparse = 2 * ragged;
  int next_dense = 2 * ragged + 3 * sparse;
  std::vector<CrossedColumn> columns;
  for (const char kind : order) {
    if (kind == 'R') {
      const Tensor& values = op.input(next_ragged);
      const int64_t size = with_rank(values.shape(), 1, "the values")[0];
      columns.push_back({values, checked_splits(op.input(ragged + next_ragged++), size)});
    } else if (kind == 'S') {
      const SparseInput input{next_sparse, next_sparse + sparse, next_sparse + 2 * sparse};
      merge_dims(sparse_rank(op, input), 2, "a sparse column's rank and the one needed");
      columns.push_back(sparse_column(op, input, std::ssize(order)));
      ++next_sparse;
    } else {
      with_rank(op.shape(next_dense), 2, "a dense column");
      columns.push_back(dense_column(op.input(next_dense++), std::ssize(order)));
    }
  }
  return columns;
}

/// The crosses of each row, one row after another.
struct Crosses {
  Tensor values;
  Ints splits;
};

// `combine(choice, values, i, meter)` writes the `i`th value, given the place of the chosen value
// in each column.
Crosses cross(const std::vector<CrossedColumn>& columns, DType dtype,
              FunctionRef<void(const Ints&, Tensor&, int64_t, TextMeter&)> combine) {
  const int64_t rows = std::ssize(columns[0].splits) - 1;
  for (const CrossedColumn& column : columns) {
    merge_dims(rows, std::ssize(column.splits) - 1, "the columns' numbers of rows");
  }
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

  Tensor values = uninitialized(dtype, {splits.back()});
  TextMeter meter(values);
  Ints choice(columns.size());
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t way = 0, count = measure(row); way < count; ++way) {
      unravel(way, lengths, choice.data());
      for (size_t i = 0; i < columns.size(); ++i) choice[i] += columns[i].splits[row];
      combine(choice, values, splits[row] + way, meter);
    }
  }
  return {std::move(values), std::move(splits)};
}

void set_sparse_crosses(Run& op, Crosses crosses) {
  SparseLayout layout = sparse_layout({std::ssize(crosses.splits) - 1}, crosses.splits);
  op.set_output(0, std::move(layout.indices));
  op.set_output(1, std::move(crosses.values));
  op.set_output(2, std::move(layout.dense_shape));
}

Crosses cross_as_text(const std::vector<CrossedColumn>& columns, std::string_view separator) {
  const auto join = [&](const Ints& choice, Tensor& values, int64_t index, TextMeter& meter) {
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
  };
  return cross(columns, DType::kString, join);
}

/// Replaces the values of a column with their hashes. Of an integer, TensorFlow hashes only the
/// four low bytes.
void hash_column(CrossedColumn& column, FunctionRef<uint64_t(std::string_view)> hash) {
  const Tensor& values = column.values;
  Tensor hashes = uninitialized(DType::kInt64, values.shape());
  for (int64_t i = 0; i < values.size(); ++i) {
    const std::string_view bytes = values.dtype() == DType::kString
                                       ? values.data<std::string>()[i]
                                       : std::string_view(storage<char>(values) + 8 * i, 4);
    hashes.data<int64_t>()[i] = static_cast<int64_t>(hash(bytes));
  }
  column.values = std::move(hashes);
}

/// Strings are fingerprinted first, and integers serve as their own hashes.
Crosses cross_as_hashes(std::vector<CrossedColumn> columns, std::optional<uint64_t> key,
                        int64_t bucket_count) {
  require(bucket_count >= 0, "num_buckets must not be negative, but is {}", bucket_count);
  const uint64_t buckets = bucket_count > 0 ? bucket_count : std::numeric_limits<int64_t>::max();
  for (CrossedColumn& column : columns) {
    if (column.values.dtype() == DType::kString) {
      hash_column(column, [](std::string_view bytes) { return fingerprint(bytes); });
    }
  }
  const auto combine = [&](const Ints& choice, Tensor& values, int64_t index, TextMeter&) {
    poll_interruption(std::ssize(columns));
    std::optional<uint64_t> hash = key;
    for (size_t i = 0; i < columns.size(); ++i) {
      const uint64_t next = columns[i].values.data<int64_t>()[choice[i]];
      hash = hash ? combine_fingerprints(*hash, next) : next;
    }
    values.data<int64_t>()[index] = hash.value_or(0) % buckets;
  };
  return cross(columns, DType::kInt64, combine);
}

/// Crosses as the attributes of SparseCross and RaggedCross say.
Crosses cross_by_attrs(const Run& op, std::vector<CrossedColumn> columns, DType dtype) {
  if (dtype == DType::kString) return cross_as_text(columns, "_X_");
  return cross_as_hashes(std::move(columns), op.attr<int64_t>("hash_key"),
                         op.attr<int64_t>("num_buckets"));
}

void run_cross(Run& op) {
  set_sparse_crosses(op, cross_by_attrs(op, read_columns(op), op.output_dtype(1)));
}

void run_cross_with_separator(Run& op) {
  const auto& separator = op.input(op.input_count() - 1).item<std::string>();
  set_sparse_crosses(op, cross_as_text(read_columns(op), separator));
}

void run_cross_hashed(Run& op) {
  const int last = op.input_count() - 1;
  const Ints salt = to_ints(op.input(last));
  require(salt.size() == 2, "the salt must be two numbers, but has {}", salt.size());
  const bool is_strong = op.input(last - 1).item<bool>();
  std::vector<CrossedColumn> columns = read_columns(op);
  const size_t hashed = is_strong ? columns.size() : count_columns(op).sparse;
  for (CrossedColumn& column : std::span(columns).first(hashed)) {
    hash_column(column, [&](std::string_view bytes) {
      return is_strong ? sip_hash(salt[0], salt[1], bytes) : fingerprint(bytes);
    });
  }
  set_sparse_crosses(
      op, cross_as_hashes(std::move(columns), std::nullopt, op.input(last - 2).item<int64_t>()));
}

void infer_ragged_cross(Infer& op) {
  for (const int output : {0, 1}) op.set_output(output, {kUnknown});
}

void run_ragged_cross(Run& op) {
  Crosses crosses = cross_by_attrs(op, read_ragged_columns(op), op.output_dtype(0));
  op.set_output(0, std::move(crosses.values));
  op.set_output(1, from_ints(crosses.splits, op.output_dtype(1)));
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
       infer_cross, run_cross_with_separator},
      {"SparseCrossHashed(indices: N * int64, values: sparse_types, shapes: N * int64, "
       "dense_inputs: dense_types, num_buckets: int64, strong_hash: bool, salt: int64) -> "
       "(output_indices: int64, output_values: int64, output_shape: int64) "
       "where N: int, sparse_types: list(int64 | string), dense_types: list(int64 | string)",
       infer_cross, run_cross_hashed},
      {"RaggedCross(ragged_values: ragged_values_types, ragged_row_splits: ragged_splits_types, "
       "sparse_indices: Nsparse * int64, sparse_values: sparse_values_types, "
       "sparse_shape: Nsparse * int64, dense_inputs: dense_types) -> "
       "(output_values: out_values_type, output_row_splits: out_row_splits_type) "
       "where Nsparse: int, input_order: string, hashed_output: bool, num_buckets: int, "
       "hash_key: int, ragged_values_types: list(int64 | string), "
       "ragged_splits_types: list(index), sparse_values_types: list(int64 | string), "
       "dense_types: list(int64 | string), out_values_type: int64 | string, "
       "out_row_splits_type: index",
       infer_ragged_cross, run_ragged_cross},
  });
}

}  // namespace tenon::core
