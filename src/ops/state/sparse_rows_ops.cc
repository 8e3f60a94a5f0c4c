// Tensors of which all but a few rows are zeros, as plans hold the gradients of lookups. The pass
// in runtime/fusion/sparse_gradients.cc brings these ops in.
#include <numeric>
#include <unordered_map>
#include <utility>

#include "ops/family.h"
#include "ops/state/update.h"
#include "tensor/container.h"

namespace tenon::core {
namespace {

/// The rows that may be other than zeros, each once. It never changes while it is shared.
class SparseRows : public Object {
 public:
  static constexpr std::string_view kKind = "sparse tensor";

  SparseRows(DType dtype, Shape shape)
      : shape_(std::move(shape)), values_(dtype, concat({0}, row_shape())) {}
  SparseRows(const SparseRows& other, Tensor values)
      : shape_(other.shape_), rows_(other.rows_), values_(std::move(values)) {}

  std::string_view kind() const override { return kKind; }
  const Shape& shape() const { return shape_; }
  const Ints& rows() const { return rows_; }
  /// The elements of those rows, in their order.
  Tensor values() const { return view(values_, 0, concat({std::ssize(rows_)}, row_shape())); }

  /// Adds row `i` of `values` to the row `rows[i]`, unless that is negative.
  void add(std::span<const int64_t> rows, const Tensor& values) {
    reserve(std::min(std::ssize(rows_) + std::ssize(rows), height()));
    for (size_t i = places_.size(); i < rows_.size(); ++i) places_.emplace(rows_[i], i);
    const int64_t width = row_shape().element_count();
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      require(rows[i] < height(), "the segment id {} is not in [0, {})", rows[i], height());
      if (rows[i] < 0) continue;
      const auto [place, is_new] = places_.try_emplace(rows[i], std::ssize(rows_));
      if (is_new) rows_.push_back(rows[i]);
      update_elements(is_new ? Update::kReplace : Update::kAdd, values, i * width, values_,
                      place->second * width, width);
    }
  }

  void write_dense(Tensor& dense) const {
    fill_zeros(dense);
    const int64_t width = row_shape().element_count();
    for (int64_t i = 0; i < std::ssize(rows_); ++i) {
      copy_elements(values_, i * width, dense, rows_[i] * width, width);
    }
  }

  /// A scalar counts as one row.
  int64_t height() const { return shape_.rank() == 0 ? 1 : shape_[0]; }

 private:
  Shape row_shape() const { return subshape(shape_, 1); }

  /// Makes room in a buffer that nothing shares. It doubles, since a loop adds rows at every step.
  void reserve(int64_t count) {
    const int64_t room = values_.shape()[0];
    if (count <= room && is_unique(values_)) return;
    const int64_t wanted = count <= room ? room : std::min(std::max(count, 2 * room), height());
    Tensor larger = uninitialized(values_.dtype(), concat({wanted}, row_shape()));
    copy_elements(values_, 0, larger, 0, std::ssize(rows_) * row_shape().element_count());
    values_ = std::move(larger);
  }

  Shape shape_;
  Ints rows_;
  std::unordered_map<int64_t, int64_t> places_;  // In `rows_`. `add` brings it up to date.
  Tensor values_;
};

template <class... Arguments>
SparseRows& output_rows(Run& op, Arguments&&... arguments) {
  auto rows = std::make_shared<SparseRows>(std::forward<Arguments>(arguments)...);
  SparseRows& result = *rows;
  op.set_output(0, object_tensor(DType::kVariant, std::move(rows)));
  return result;
}

const SparseRows& input_rows(const Run& op, int input = 0) {
  return object_of<SparseRows>(op.input(input));
}

void run_sum_rows(Run& op) {
  const Shape& data = op.shape(0);
  const Shape& ids = op.shape(1);
  require(subshape(data, 0, ids.rank()) == ids,
          "the data's shape {} must start with the segment ids' shape {}", data, ids);
  const Shape count = shape_of_sizes(Ints{*op.integer(2)});
  output_rows(op, op.dtype(0), concat(count, subshape(data, ids.rank())))
      .add(to_ints(op.input(1)), op.input(0));
}

void run_add_rows(Run& op) {
  Tensor first = op.take_input(0);
  auto* sum = &object_of<SparseRows>(first);
  if (is_sole_handle(first)) {
    op.set_output(0, std::move(first));
  } else {
    sum = &output_rows(op, *sum, sum->values());
  }
  for (int i = 1; i < op.input_count(); ++i) {
    const SparseRows& term = input_rows(op, i);
    merge(sum->shape(), term.shape(), "the inputs' shapes");
    sum->add(term.rows(), term.values());
  }
}

/// Gradients are reshaped only to state the shape that they have. Any other has all its rows.
void run_reshape_rows(Run& op) {
  const SparseRows& given = input_rows(op);
  const Shape shape = op.as_shape(1);
  if (shape == given.shape()) return run_forward(op);
  require(shape.element_count() == given.shape().element_count(), "cannot reshape {} to {}",
          given.shape(), shape);
  Tensor dense = op.temporary(given.values().dtype(), given.shape());
  given.write_dense(dense);
  SparseRows& result = output_rows(op, dense.dtype(), shape);
  Ints all(result.height());
  std::iota(all.begin(), all.end(), 0);
  result.add(all, dense);
}

void run_split_rows(Run& op) {
  op.set_output(0, from_ints(input_rows(op).rows(), DType::kInt64));
  op.set_output(1, input_rows(op).values());
}

}  // namespace

void register_sparse_rows_ops(OpRegistry& registry) {
  registry.add({
      {"_SumRows(data: T, segment_ids: Tindices, num_segments: Tnumsegments) -> (rows: variant) "
       "where T: type, Tindices: type, Tnumsegments: index",
       infer_scalars, run_sum_rows},
      {"_ZeroRows(shape: Tshape) -> (rows: variant) where dtype: type, Tshape: index",
       infer_scalars, [](Run& op) { output_rows(op, op.attr<DType>("dtype"), op.as_shape(0)); }},
      {"_AddRows(inputs: N * variant) -> (sum: variant) where N: int", infer_scalars, run_add_rows},
      {"_ReshapeRows(rows: variant, shape: Tshape) -> (output: variant) where Tshape: index",
       infer_scalars, run_reshape_rows},
      {"_SplitRows(rows: variant) -> (indices: int64, values: dtype) where dtype: type", nullptr,
       run_split_rows},
      {"_WithRowValues(rows: variant, values: T) -> (output: variant) where T: type", infer_scalars,
       [](Run& op) { output_rows(op, input_rows(op), op.input(1)); }},
      {"_DenseRows(rows: variant) -> (dense: dtype) where dtype: type, shape: shape",
       [](Infer& op) { op.set_output(0, op.attr<Shape>("shape")); },
       [](Run& op) { input_rows(op).write_dense(op.allocate_output(0, input_rows(op).shape())); }},
  });
}

}  // namespace tenon::core
