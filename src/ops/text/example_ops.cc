// Parsing tf.Example records into dense, sparse and ragged tensors.
#include <algorithm>
#include <unordered_map>

#include "base/limits.h"
#include "codecs/example.h"
#include "ops/family.h"
#include "ops/sparse/rows.h"
#include "ops/text/feature_columns.h"

namespace tenon::core {
namespace {

using Strings = std::vector<std::string>;

// The features that a node asks for. Its outputs are the sparse ones' indices, values and shapes,
// then the dense ones, then the ragged ones' values and splits. Its last inputs are the defaults.
struct Request {
  explicit Request(const OpContext& op)
      : dense_shapes(op.attr<std::vector<Shape>>("dense_shapes")),
        sparse(list_length(op, "sparse_types")),
        dense(list_length(op, "Tdense")),
        ragged(list_length(op, "ragged_value_types")),
        first_default(op.input_count() - dense) {
    require(std::ssize(dense_shapes) == dense, "there are {} dense features, but {} dense shapes",
            dense, dense_shapes.size());
    require(list_length(op, "ragged_split_types") == ragged &&
                op.output_count() == ragged_output(2 * ragged),
            "the attributes disagree on the number of sparse or ragged features");
  }

  int dense_output(int i) const { return 3 * sparse + i; }
  int ragged_output(int i) const { return 3 * sparse + dense + i; }

  // The output that has the values of the feature whose key is at `position`.
  int values_output(int position) const {
    return position < sparse ? sparse + position : 2 * sparse + position;
  }

  const std::vector<Shape>& dense_shapes;
  int sparse;
  int dense;
  int ragged;
  int first_default;
};

bool has_variable_length(const Shape& shape) { return shape.rank() > 0 && shape[0] == kUnknown; }

void check_dense_feature(const Shape& shape, const Shape& fallback) {
  require(subshape(shape, 1).is_known(),
          "only the first dimension of a dense feature may be unknown, but its shape is {}", shape);
  const int64_t count = fallback.element_count();
  if (count == kUnknown) return;
  if (has_variable_length(shape)) {
    require(count == 1, "a feature of variable length needs one value to pad with, but has {}",
            count);
  } else if (count != 0) {
    merge(shape, fallback, "the shapes of a dense feature and its default");
  }
}

void infer_parse(Infer& op) {
  const Request request(op);
  const Shape& batch = op.shape(0);
  require(batch.rank() <= 1, "the records must be a scalar or a vector, but have the shape {}",
          batch);
  const int rank = concat(batch, {kUnknown}).rank();
  for (int i = 0; i < request.sparse; ++i) {
    op.set_output(i, {kUnknown, rank});
    op.set_output(request.sparse + i, {kUnknown});
    op.set_output(2 * request.sparse + i, {rank});
  }
  for (int i = 0; i < request.dense; ++i) {
    check_dense_feature(request.dense_shapes[i], op.shape(request.first_default + i));
    op.set_output(request.dense_output(i), concat(batch, request.dense_shapes[i]));
  }
  for (int i = 0; i < request.ragged; ++i) {
    op.set_output(request.ragged_output(i), {kUnknown});
    // A single example has no rows to split.
    op.set_output(request.ragged_output(request.ragged + i),
                  {batch.rank() == 0 ? 0 : add_dims(batch.element_count(), 1)});
  }
}

// The keys of the sparse, dense and ragged features, in that order.
Strings feature_keys(const Run& op, const Request& request) {
  Strings keys;
  const auto append = [&](std::span<const std::string> more) {
    keys.insert(keys.end(), more.begin(), more.end());
  };
  if (request.first_default == 1) {
    append(op.attr<Strings>("sparse_keys"));
    append(op.attr<Strings>("dense_keys"));
  }
  for (int i = 2; i < request.first_default; ++i) append(op.value(i)->values<std::string>());
  const int count = request.sparse + request.dense + request.ragged;
  require(std::ssize(keys) == count, "there are {} features, but {} keys", count, keys.size());
  return keys;
}

// Each key has one column, however many outputs it feeds.
struct Keys {
  explicit Keys(Strings all) : names(std::move(all)) {
    for (const std::string& name : names) columns.try_emplace(name, std::ssize(columns));
  }
  Keys(Keys&&) = default;

  Strings names;
  std::unordered_map<std::string_view, int64_t> columns;  // Borrows from `names`.
};

// A column for each key, with the feature as each record has it.
std::vector<Feature> find_features(std::span<const std::string> records, const Keys& keys) {
  check_allocation(std::ssize(records), keys.columns.size() * sizeof(Feature),
                   "a table of features");
  std::vector<Feature> table(keys.columns.size() * records.size());
  // Records mostly list the same names in one order, so the last record's are tried before hashing.
  constexpr int64_t kUnwanted = -1;
  constexpr size_t kMostRemembered = 4096;
  std::vector<std::pair<std::string_view, int64_t>> last;
  const auto column_of = [&](std::string_view name, size_t place) {
    if (place < last.size() && last[place].first == name) return last[place].second;
    const auto found = keys.columns.find(name);
    const int64_t column = found != keys.columns.end() ? found->second : kUnwanted;
    if (records.size() > 1 && place < kMostRemembered) {
      (place < last.size() ? last[place] : last.emplace_back()) = {name, column};
    }
    return column;
  };
  for (size_t row = 0; row < records.size(); ++row) {
    try {
      size_t place = 0;
      for_each_feature(records[row], [&](std::string_view name, const Feature& feature) {
        const int64_t column = column_of(name, place++);
        if (column != kUnwanted) table[column * records.size() + row] = feature;
      });
    } catch (const Error& error) {
      fail("record {} is not a serialized tf.Example: {}", row, error.what());
    }
  }
  return table;
}

Tensor pad_variable_length(const Column& column, const Shape& batch, const Shape& shape,
                           const Tensor& padding) {
  const int64_t step = std::max<int64_t>(subshape(shape, 1).element_count(), 1);
  const int64_t width = longest_row(column.splits);
  Tensor output = uninitialized(padding.dtype(), concat(batch, with_rows(shape, width / step)));
  fill_with(output, padding.reshaped({}));
  for (int64_t row = 0; row < column.rows(); ++row) {
    require(column.length(row) % step == 0, "its shape is {}, but record {} has {} values", shape,
            row, column.length(row));
    copy_elements(column.values, column.splits[row], output, row * width, column.length(row));
  }
  return output;
}

void set_feature_outputs(Run& op, const Request& request, int position, const Column& column) {
  const int output = request.values_output(position);
  if (position < request.sparse) {
    SparseLayout layout = sparse_layout(op.shape(0), column.splits);
    op.set_output(output - request.sparse, std::move(layout.indices));
    op.set_output(output, column.values);
    op.set_output(output + request.sparse, std::move(layout.dense_shape));
  } else if (const int dense = position - request.sparse; dense < request.dense) {
    const Shape& shape = request.dense_shapes[dense];
    const Tensor& fallback = op.input(request.first_default + dense);
    if (has_variable_length(shape)) {
      op.set_output(output, pad_variable_length(column, op.shape(0), shape, fallback));
    } else {
      fill_fixed_length(column, shape, fallback, op.output(output));
    }
  } else {
    const int splits = output + request.ragged;
    op.set_output(output, column.values);
    if (op.shape(0).rank() > 0)
      op.set_output(splits, from_ints(column.splits, op.output_dtype(splits)));
  }
}

struct Parser {
  Request request;
  Keys keys;
};

void run_parse(Run& op) {
  const auto& [request, keys] = op.prepared([&] {
    const Request wanted(op);
    return Parser{wanted, Keys(feature_keys(op, wanted))};
  });
  const std::span<const std::string> records = op.input(0).values<std::string>();
  const std::vector<Feature> table = find_features(records, keys);
  for (int position = 0; position < std::ssize(keys.names); ++position) {
    const std::string& name = keys.names[position];
    const auto features =
        std::span(table).subspan(keys.columns.at(name) * records.size(), records.size());
    try {
      const DType dtype = op.output_dtype(request.values_output(position));
      set_feature_outputs(op, request, position, read_column(features, dtype));
    } catch (const Error& error) {
      if (error.code() == Code::kResourceExhausted) throw;
      fail("feature '{}': {}", name, error.what());
    }
  }
}

}  // namespace

void register_example_ops(OpRegistry& registry) {
  registry.add({
      {"ParseExample(serialized: string, names: string, sparse_keys: Nsparse * string, "
       "dense_keys: Ndense * string, dense_defaults: Tdense) -> (sparse_indices: Nsparse * int64, "
       "sparse_values: sparse_types, sparse_shapes: Nsparse * int64, dense_values: Tdense) "
       "where Nsparse: int, Ndense: int, sparse_types: list(float32 | int64 | string), "
       "Tdense: list(float32 | int64 | string), dense_shapes: list(shape)",
       infer_parse, run_parse},
      {"ParseExampleV2(serialized: string, names: string, sparse_keys: string, dense_keys: string, "
       "ragged_keys: string, dense_defaults: Tdense) -> (sparse_indices: num_sparse * int64, "
       "sparse_values: sparse_types, sparse_shapes: num_sparse * int64, dense_values: Tdense, "
       "ragged_values: ragged_value_types, ragged_row_splits: ragged_split_types) "
       "where Tdense: list(float32 | int64 | string), num_sparse: int, "
       "sparse_types: list(float32 | int64 | string), "
       "ragged_value_types: list(float32 | int64 | string), ragged_split_types: list(index), "
       "dense_shapes: list(shape)",
       infer_parse, run_parse},
      {"ParseSingleExample(serialized: string, dense_defaults: Tdense) -> "
       "(sparse_indices: num_sparse * int64, sparse_values: sparse_types, "
       "sparse_shapes: num_sparse * int64, dense_values: Tdense) where num_sparse: int, "
       "sparse_keys: list(string), dense_keys: list(string), "
       "sparse_types: list(float32 | int64 | string), Tdense: list(float32 | int64 | string), "
       "dense_shapes: list(shape)",
       infer_parse, run_parse},
  });
}

}  // namespace tenon::core
