// Sets that lie along the last axis of a dense or a sparse tensor.
#include <algorithm>
#include <iterator>
#include <numeric>

#include "base/limits.h"
#include "ops/family.h"
#include "ops/sparse/entries.h"
#include "ops/sparse/rows.h"

namespace tenon::core {
namespace {

/// Set `i` holds the members from `splits[i]` up to `splits[i + 1]`, which may repeat.
struct SetBatch {
  Shape batch;
  /// Strings, or int64 for any integers.
  Tensor members;
  Ints splits = {};

  template <class T>
  std::vector<T> sorted(int64_t set) const {
    std::vector<T> items(members.data<T>() + splits[set], members.data<T>() + splits[set + 1]);
    std::sort(items.begin(), items.end());
    items.erase(std::unique(items.begin(), items.end()), items.end());
    return items;
  }
};

/// The batch dimensions of the sets that start at `input`.
Shape batch_of_sets(const OpContext& op, int input, bool is_sparse) {
  if (is_sparse) sparse_rank(op, {input});
  const Shape shape = is_sparse ? op.as_shape(input + 2) : op.shape(input);
  return subshape(with_rank_at_least(shape, 2, "the sets"), 0, -1);
}

SetBatch read_sets(const Run& op, int input, bool is_sparse) {
  const Tensor& values = op.input(is_sparse ? input + 1 : input);
  SetBatch sets{batch_of_sets(op, input, is_sparse),
                values.dtype() == DType::kString ? values : cast(values, DType::kInt64)};
  const int64_t count = add_dims(sets.batch.element_count(), 1);
  check_allocation(count, 3 * sizeof(int64_t), "a list of sets");
  sets.splits.assign(count, is_sparse ? 0 : values.shape()[-1]);
  sets.splits[0] = 0;
  if (is_sparse) {
    const Entries entries(op, {input});
    const bool validates = op.attr<bool>("validate_indices");
    if (validates) require_rising(op.input(input));
    Ints places(entries.count());
    for (int64_t i = 0; i < entries.count(); ++i) {
      if (validates) check_row(entries[i].back(), entries.shape()[-1]);
      places[i] = position_offset(entries[i], sets.batch);
      ++sets.splits[places[i] + 1];
    }
    require(std::ranges::is_sorted(places), "the indices are out of order");
  }
  std::partial_sum(sets.splits.begin(), sets.splits.end(), sets.splits.begin());
  return sets;
}

/// The first `kDense` of the two operands are dense.
template <int kDense>
void infer_set_operation(Infer& op) {
  const auto& name = op.attr<std::string>("set_operation");
  require(name == "a-b" || name == "b-a" || name == "intersection" || name == "union",
          "the set operation must be a-b, b-a, intersection or union, but is '{}'", name);
  const Shape batch =
      merge(batch_of_sets(op, 0, kDense == 0), batch_of_sets(op, kDense == 0 ? 3 : 1, kDense < 2),
            "the sets' leading dimensions");
  infer_sparse_result(op, kUnknown, concat(batch, {kUnknown}).rank());
}

void combine_sets(Run& op, const SetBatch& first, const SetBatch& second) {
  const auto& operation = op.attr<std::string>("set_operation");
  Ints splits(first.splits.size());
  const Tensor members = visit_types<int64_t, std::string>(first.members.dtype(), [&]<class T>() {
    std::vector<T> values;
    const auto out = std::back_inserter(values);
    for (int64_t set = 0; set + 1 < std::ssize(splits); ++set) {
      std::vector<T> a = first.sorted<T>(set);
      std::vector<T> b = second.sorted<T>(set);
      if (operation == "union") {
        std::set_union(a.begin(), a.end(), b.begin(), b.end(), out);
      } else if (operation == "intersection") {
        std::set_intersection(a.begin(), a.end(), b.begin(), b.end(), out);
      } else {
        if (operation == "b-a") a.swap(b);
        std::set_difference(a.begin(), a.end(), b.begin(), b.end(), out);
      }
      splits[set + 1] = std::ssize(values);
    }
    return Tensor::of({std::ssize(values)}, values);
  });
  SparseLayout layout = sparse_layout(first.batch, splits);
  op.set_output(0, std::move(layout.indices));
  op.set_output(1, cast(members, op.output_dtype(1)));
  op.set_output(2, std::move(layout.dense_shape));
}

template <int kDense>
constexpr OpDef set_operation(std::string_view schema) {
  return {.schema = schema, .infer = infer_set_operation<kDense>, .run = [](Run& op) {
            combine_sets(op, read_sets(op, 0, kDense == 0),
                         read_sets(op, kDense == 0 ? 3 : 1, kDense < 2));
          }};
}

void run_set_size(Run& op) {
  const SetBatch sets = read_sets(op, 0, true);
  const std::span sizes = op.output(0).values<int32_t>();
  visit_types<int64_t, std::string>(sets.members.dtype(), [&]<class T>() {
    for (int64_t set = 0; set < std::ssize(sizes); ++set) {
      sizes[set] = static_cast<int32_t>(sets.sorted<T>(set).size());
    }
  });
}

}  // namespace

#define TENON_MEMBERS "validate_indices: bool = true, T: signed | uint8 | uint16 | string"
#define TENON_COMBINED                                                  \
  " -> (result_indices: int64, result_values: T, result_shape: int64) " \
  "where set_operation: string, " TENON_MEMBERS

void register_set_operation_ops(OpRegistry& registry) {
  registry.add({
      set_operation<2>("DenseToDenseSetOperation(set1: T, set2: T)" TENON_COMBINED),
      set_operation<1>("DenseToSparseSetOperation(set1: T, set2_indices: int64, set2_values: T, "
                       "set2_shape: int64)" TENON_COMBINED),
      set_operation<0>(
          "SparseToSparseSetOperation(set1_indices: int64, set1_values: T, set1_shape: int64, "
          "set2_indices: int64, set2_values: T, set2_shape: int64)" TENON_COMBINED),
      {"SetSize(set_indices: int64, set_values: T, set_shape: int64) -> (size: int32) "
       "where " TENON_MEMBERS,
       [](Infer& op) { op.set_output(0, batch_of_sets(op, 0, true)); }, run_set_size},
  });
}

}  // namespace tenon::core
