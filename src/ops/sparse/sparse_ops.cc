// Sparse tensors: a matrix of indices, a vector of values and a dense shape.
#include <algorithm>
#include <array>
#include <numeric>

#include "base/limits.h"
#include "base/polling.h"
#include "base/text.h"
#include "kernels/accumulate.h"
#include "kernels/transpose.h"
#include "ops/array/indices.h"
#include "ops/backward.h"
#include "ops/delegate.h"
#include "ops/family.h"
#include "ops/math/scalars.h"
#include "ops/sparse/entries.h"
#include "ops/sparse/rows.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

using Position = std::span<const int64_t>;

// The shape of the indices, given all that the first three inputs say of it.
Shape indices_shape(const OpContext& op) {
  return merge(
      op.shape(0),
      {with_rank(op.shape(1), 1, "the values")[0], with_rank(op.shape(2), 1, "the dense shape")[0]},
      "the indices' shape and the one that the values and the dense shape imply");
}

Position position_of(Position indices, int64_t entry, int64_t rank) {
  return indices.subspan(entry * rank, rank);
}

// The indices may also be a vector of positions in a vector, or a scalar for one of them.
Shape as_index_matrix(const Shape& indices) {
  require(indices.rank() <= 2, "the indices must have rank 2 at most, but have the shape {}",
          indices);
  if (indices.rank() == 0) return {1, 1};
  return {indices[0], indices.rank() == 1 ? 1 : indices[1]};
}

void infer_to_dense(Infer& op) {
  const Shape indices = as_index_matrix(op.shape(0));
  merge_dims(indices[1], with_rank(op.shape(1), 1, "the dense shape")[0],
             "the ranks of the indices and the dense shape");
  if (op.shape(2).rank() != 0) {
    merge_dims(indices[0], with_rank(op.shape(2), 1, "the values")[0],
               "the numbers of indices and values");
  }
  with_rank(op.shape(3), 0, "the default value");
  op.set_output(0, op.as_shape(1));
}

void run_to_dense(Run& op) {
  const Ints indices = to_ints(op.input(0));
  const Tensor& values = op.input(2);
  const bool must_be_sorted = op.attr<bool>("validate_indices");
  Tensor& dense = op.output(0);
  fill_with(dense, op.input(3));
  const int64_t count = as_index_matrix(op.shape(0))[0];
  check_allocation(count, sizeof(int64_t), "a list of indices");
  Ints offsets(count);
  for (int64_t i = 0; i < std::ssize(offsets); ++i) {
    const Position position = position_of(indices, i, dense.rank());
    offsets[i] = position_offset(position, dense.shape());
    if (must_be_sorted && i > 0 && offsets[i] <= offsets[i - 1]) {
      fail("the index {} is {}", bracketed(position),
           offsets[i] == offsets[i - 1] ? "repeated" : "out of order");
    }
  }
  const int64_t step = values.rank() == 0 ? 0 : 1;
  TextMeter(dense).add_copies(values, 0, values.size(), step == 0 ? count : 1);
  visit_storage(dense.dtype(), [&]<class T>() {
    const T* from = storage<T>(values);
    T* to = storage<T>(dense);
    for (size_t i = 0; i < offsets.size(); ++i) to[offsets[i]] = from[i * step];
  });
}

constexpr OpDef kSparseToDense{
    .schema =
        "SparseToDense(sparse_indices: Tindices, output_shape: Tindices, sparse_values: T, "
        "default_value: T) -> (dense: T) "
        "where validate_indices: bool = true, T: type, Tindices: index",
    .infer = infer_to_dense,
    .run = run_to_dense,
    .vjp = [](Vjp& op) { pull_back_copies(op, 0, {2, 3}); },
};

void infer_reshape(Infer& op) {
  const Shape indices = with_rank(op.shape(0), 2, "the indices");
  merge_dims(indices[1], with_rank(op.shape(1), 1, "the dense shape")[0],
             "the ranks of the indices and the dense shape");
  const int64_t rank = with_rank(op.shape(2), 1, "the new shape")[0];
  op.set_output(0, {indices[0], rank});
  op.set_output(1, {rank});
}

// `sizes`, with a -1 replaced so that it holds as many elements as `from`.
Shape resolve_sizes(const Shape& from, const Ints& sizes) {
  Ints resolved = sizes;
  const auto open = std::find(resolved.begin(), resolved.end(), kUnknown);
  if (open != resolved.end()) {
    *open = 1;
    const int64_t others = shape_of_sizes(resolved).element_count();
    require(others > 0, "the size -1 in {} could be any, since another is zero", bracketed(sizes));
    *open = from.element_count() / others;
  }
  Shape shape = shape_of_sizes(resolved);
  require(shape.element_count() == from.element_count(), "cannot reshape {} to {}", from,
          bracketed(sizes));
  return shape;
}

void run_reshape(Run& op) {
  const Shape from = shape_of_sizes(op.input(1).values<int64_t>());
  const Shape to = resolve_sizes(from, to_ints(op.input(2)));
  op.set_output(1, from_ints(to.dims(), DType::kInt64));
  if (from == to) return op.set_output(0, op.input(0));
  const Position indices = op.input(0).values<int64_t>();
  int64_t* moved = op.output(0).data<int64_t>();
  for (int64_t i = 0; i < op.shape(0)[0]; ++i) {
    unravel(position_offset(position_of(indices, i, from.rank()), from), to.dims(),
            moved + i * to.rank());
  }
}

constexpr OpDef kSparseReshape{
    .schema =
        "SparseReshape(input_indices: int64, input_shape: int64, new_shape: int64) -> "
        "(output_indices: int64, output_shape: int64)",
    .infer = infer_reshape,
    .run = run_reshape,
};

void infer_reorder(Infer& op) {
  const Shape indices = indices_shape(op);
  op.set_output(0, indices);
  op.set_output(1, {indices[0]});
}

void run_reorder(Run& op) {
  const Position indices = op.input(0).values<int64_t>();
  const int64_t rank = op.shape(0)[1];
  Ints order(op.input(1).size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int64_t left, int64_t right) {
    const Position a = position_of(indices, left, rank);
    const Position b = position_of(indices, right, rank);
    return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end());
  });
  op.set_output(0, take_rows(op.input(0), order));
  op.set_output(1, take_rows(op.input(1), order));
}

constexpr OpDef kSparseReorder{
    .schema =
        "SparseReorder(input_indices: int64, input_values: T, input_shape: int64) -> "
        "(output_indices: int64, output_values: T) where T: type",
    .infer = infer_reorder,
    .run = run_reorder,
    .vjp = [](Vjp& op) { pull_back_copies(op, 1, {1}); },
};

void infer_fill_empty_rows(Infer& op) {
  const Shape indices = indices_shape(op);
  require(indices[1] != 0, "the dense shape must not be empty");
  with_rank(op.shape(3), 0, "the default value");
  op.set_output(0, {kUnknown, indices[1]});
  op.set_output(1, {kUnknown});
  op.set_output(2, {op.as_shape(2)[0]});
  op.set_output(3, {indices[0]});
}

void run_fill_empty_rows(Run& op) {
  const Tensor& indices = op.input(0);
  const Tensor& values = op.input(1);
  const int64_t rank = indices.shape()[1];
  const std::span<bool> is_empty = op.output(2).values<bool>();
  const int64_t rows = std::ssize(is_empty);

  // First each row's number of entries, then the place of its next one.
  Ints places = entries_per_row(indices, rows);
  int64_t total = 0;
  for (int64_t row = 0; row < rows; ++row) {
    is_empty[row] = places[row] == 0;
    total += std::max<int64_t>(std::exchange(places[row], total), 1);
  }

  const std::span<int64_t> moved_to = op.output(3).values<int64_t>();
  for (int64_t i = 0; i < values.size(); ++i) {
    moved_to[i] = places[indices.data<int64_t>()[i * rank]]++;
  }
  if (total == values.size() && std::ranges::is_sorted(moved_to)) {
    op.set_output(0, indices);
    return op.set_output(1, values);
  }

  Tensor& filled_indices = op.allocate_output(0, {total, rank});
  Tensor& filled_values = op.allocate_output(1, {total});
  fill_zeros(filled_indices);
  TextMeter meter(filled_values);
  for (int64_t row = 0; row < rows; ++row) {
    if (!is_empty[row]) continue;
    filled_indices.data<int64_t>()[places[row] * rank] = row;
    meter.copy(op.input(3), 0, filled_values, places[row], 1);
  }
  for (int64_t i = 0; i < values.size(); ++i) {
    copy_elements(indices, i * rank, filled_indices, moved_to[i] * rank, rank);
    meter.copy(values, i, filled_values, moved_to[i], 1);
  }
}

constexpr OpDef kSparseFillEmptyRows{
    .schema =
        "SparseFillEmptyRows(indices: int64, values: T, dense_shape: int64, default_value: T) "
        "-> (output_indices: int64, output_values: T, empty_row_indicator: bool, "
        "reverse_index_map: int64) where T: type",
    .infer = infer_fill_empty_rows,
    .run = run_fill_empty_rows,
    .vjp = [](Vjp& op) { pull_back_copies(op, 1, {1, 3}); },
};

void infer_fill_ragged_rows(Infer& op) {
  const Shape entries =
      with_rank(merge(op.shape(0), op.shape(1), "the shapes of rows and values"), 1, "the values");
  with_rank(op.shape(2), 0, "the number of rows");
  with_rank(op.shape(3), 0, "the default value");
  for (const int output : {0, 1}) op.set_output(output, {kUnknown});
  op.set_output(2, with_rank(op.as_shape(2), 1, "the number of rows"));
  op.set_output(3, entries);
}

/// The values' rows are the indices of a sparse vector.
void run_fill_ragged_rows(Run& op) {
  std::vector<Tensor> filled = delegate_all(op, "SparseFillEmptyRows",
                                            {op.input(0).reshaped({op.input(0).size(), 1}),
                                             op.input(1), op.input(2).reshaped({1}), op.input(3)});
  filled[0] = filled[0].reshaped({filled[0].size()});
  for (int i = 0; i < op.output_count(); ++i) op.set_output(i, std::move(filled[i]));
}

constexpr OpDef kRaggedFillEmptyRows{
    .schema =
        "RaggedFillEmptyRows(value_rowids: int64, values: T, nrows: int64, default_value: T) -> "
        "(output_value_rowids: int64, output_values: T, empty_row_indicator: bool, "
        "reverse_index_map: int64) where T: type",
    .infer = infer_fill_ragged_rows,
    .run = run_fill_ragged_rows,
    .vjp = [](Vjp& op) { pull_back_copies(op, 1, {1, 3}); },
};

void infer_matmul(Infer& op) {
  indices_shape(op);
  const Shape a = with_rank(op.as_shape(2), 2, "the sparse operand");
  const Shape b = with_rank(op.shape(3), 2, "the dense operand");
  const int a_inner = op.attr<bool>("adjoint_a") ? 0 : 1;
  const int b_inner = op.attr<bool>("adjoint_b") ? 1 : 0;
  merge_dims(a[a_inner], b[b_inner], "the inner dimensions");
  op.set_output(0, {a[1 - a_inner], b[1 - b_inner]});
}

/// Adds a multiple of a row of `b` to a row of the product for each entry. The elements of a row
/// of `b` lie `step` apart.
template <class T>
void multiply_entries(Run& op, const T* b, int64_t row_stride, int64_t step) {
  const bool adjoint_a = op.attr<bool>("adjoint_a");
  const bool conjugates_b = kIsComplex<T> && op.attr<bool>("adjoint_b");
  const Indices indices(op.input(0));
  const std::span<const T> values = op.input(1).values<T>();
  const Shape a_shape = op.as_shape(2);
  const int64_t height = a_shape[0];
  const int64_t width = a_shape[1];
  const int64_t columns = op.output_shape(0)[1];
  T* const product = op.output(0).data<T>();
  // Many entries go to the kernel at once, since a call costs more than a short row does.
  std::array<kernels::Multiple<T>, 64> multiples;
  for (int64_t first = 0; first < std::ssize(values); first += std::ssize(multiples)) {
    const int64_t count = std::min(std::ssize(multiples), std::ssize(values) - first);
    poll_interruption(count * columns);
    for (int64_t i = first; i < first + count; ++i) {
      int64_t row = indices[2 * i];
      int64_t column = indices[2 * i + 1];
      if (row < 0 || row >= height || column < 0 || column >= width) {
        fail("the index {} is outside the shape {}", bracketed(Ints{row, column}), a_shape);
      }
      if (adjoint_a) std::swap(row, column);
      multiples[i - first] = {adjoint_a ? conjugate(values[i]) : values[i], b + column * row_stride,
                              product + row * columns};
    }
    const std::span<const kernels::Multiple<T>> batch(multiples.data(), count);
    if (step == 1 && !conjugates_b) {
      kernels::add_multiples(batch, columns);
      continue;
    }
    for (const auto [factor, terms, sums] : batch) {
      for (int64_t j = 0; j < columns; ++j) sums[j] += factor * conjugate(terms[j * step]);
    }
  }
}

void run_matmul(Run& op) {
  const bool adjoint_b = op.attr<bool>("adjoint_b");
  const int64_t columns = op.output_shape(0)[1];
  Tensor b = op.input(3);
  const int64_t depth = b.shape()[adjoint_b ? 1 : 0];
  // Transposing pays if the entries read each column about once or more.
  const bool reads_rows = !adjoint_b || op.input(1).size() >= depth;
  if (adjoint_b && reads_rows) {
    b = op.temporary(b.dtype(), {depth, columns});
    kernels::transpose(op.input(3), Ints{1, 0}, b, op.threads());
  }
  fill_zeros(op.output(0));
  visit_types<float, double, int32_t, complex64, complex128>(b.dtype(), [&]<class T>() {
    multiply_entries<T>(op, b.data<T>(), reads_rows ? columns : 1, reads_rows ? 1 : depth);
  });
}

void vjp_matmul(Vjp& op) {
  const bool adjoint_a = op.attr<bool>("adjoint_a");
  const Value dy = op.cotangent(0);
  const auto as_b = [&](const Value& matrix) {
    return op.attr<bool>("adjoint_b") ? transpose(matrix, {1, 0}) : matrix;
  };
  const auto rows = [&](const Value& matrix, bool by_column) {
    return emit("GatherV2", {matrix, emit("GatherV2", {op.input(0), by_column ? 1 : 0, 1}), 0});
  };
  op.set_gradient(1, [&] {
    return sum(rows(dy, adjoint_a) * rows(as_b(op.input(3)), !adjoint_a), {.axes = {1}});
  });
  op.set_gradient(3, [&] {
    return as_b(emit("SparseTensorDenseMatMul", {op.input(0), op.input(1), op.input(2), dy},
                     {{"adjoint_a", !adjoint_a}}));
  });
}

constexpr OpDef kSparseTensorDenseMatMul{
    .schema =
        "SparseTensorDenseMatMul(a_indices: Tindices, a_values: T, a_shape: int64, b: T) -> "
        "(product: T) where T: inexact | int32, Tindices: index = int64, "
        "adjoint_a: bool = false, adjoint_b: bool = false",
    .infer = infer_matmul,
    .run = run_matmul,
    .vjp = vjp_matmul,
};

}  // namespace

void register_sparse_ops(OpRegistry& registry) {
  registry.add({kSparseToDense, kSparseReshape, kSparseReorder, kSparseFillEmptyRows,
                kRaggedFillEmptyRows, kSparseTensorDenseMatMul});
}

}  // namespace tenon::core
