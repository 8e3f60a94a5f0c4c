#include "ops/sparse/rows.h"

#include <algorithm>

#include "base/limits.h"
#include "ops/array/moves.h"
#include "tensor/text_meter.h"

namespace tenon::core {

void check_row(int64_t row, int64_t count) {
  require(row >= 0 && row < count, "the row {} is not in [0, {})", row, count);
}

Ints checked_splits(const Tensor& splits, int64_t value_count) {
  row_count(splits.shape());
  Ints values = to_ints(splits);
  if (value_count == kUnknown) value_count = values.back();
  require(values.front() == 0 && values.back() == value_count,
          "the row splits must run from 0 to {}, but run from {} to {}", value_count,
          values.front(), values.back());
  const auto drop = std::is_sorted_until(values.begin(), values.end());
  if (drop != values.end())
    fail("the row splits must be sorted, but {} follows {}", *drop, drop[-1]);
  return values;
}

Ints checked_rows(const Tensor& rows, int64_t count) {
  Ints values = to_ints(rows);
  for (const int64_t row : values) check_row(row, count);
  return values;
}

Ints entries_per_row(const Tensor& indices, int64_t rows) {
  check_allocation(rows, sizeof(int64_t), "a list of rows");
  Ints counts(rows);
  for (int64_t i = 0; i < indices.size(); i += indices.shape()[1]) {
    const int64_t row = indices.data<int64_t>()[i];
    check_row(row, rows);
    ++counts[row];
  }
  return counts;
}

int64_t row_count(const Shape& splits) {
  const int64_t length = with_rank(splits, 1, "the row splits")[0];
  require(length != 0, "the row splits must not be empty");
  return length == kUnknown ? kUnknown : length - 1;
}

int64_t longest_row(std::span<const int64_t> splits) {
  int64_t longest = 0;
  for (size_t i = 1; i < splits.size(); ++i) longest = std::max(longest, splits[i] - splits[i - 1]);
  return longest;
}

Shape with_rows(Shape shape, int64_t count) {
  shape.set(0, count);
  return shape;
}

Tensor take_rows(const Tensor& tensor, std::span<const int64_t> rows) {
  Tensor taken = uninitialized(tensor.dtype(), with_rows(tensor.shape(), std::ssize(rows)));
  const int64_t width = subshape(tensor.shape(), 1).element_count();
  TextMeter meter(taken);
  for (const int64_t row : rows) meter.add_copies(tensor, row * width, width);
  visit_storage(tensor.dtype(), [&]<class T>() {
    const T* from = storage<T>(tensor);
    T* to = storage<T>(taken);
    for (const int64_t row : rows) to = std::copy_n(from + row * width, width, to);
  });
  return taken;
}

void fill_with(Tensor& tensor, const Tensor& value) {
  const StridedCopy repeat(broadcast_layout(value.shape(), tensor.shape()));
  if (value.size() > 0) {
    TextMeter(tensor).add_copies(value, 0, value.size(), tensor.size() / value.size());
  }
  repeat(value, tensor, Threads(1));
}

SparseLayout sparse_layout(const Shape& batch, std::span<const int64_t> splits) {
  const int rank = batch.rank();
  Tensor indices = uninitialized(DType::kInt64, {splits.back(), rank + 1});
  int64_t* position = indices.data<int64_t>();
  for (int64_t row = 0; row + 1 < std::ssize(splits); ++row) {
    for (int64_t column = 0; column < splits[row + 1] - splits[row]; ++column) {
      unravel(row, batch.dims(), position);
      position[rank] = column;
      position += rank + 1;
    }
  }
  return {std::move(indices),
          from_ints(concat(batch, {longest_row(splits)}).dims(), DType::kInt64)};
}

void unravel(int64_t offset, std::span<const int64_t> shape, int64_t* position) {
  if (shape.empty()) return;
  for (size_t axis = shape.size() - 1; axis > 0; --axis) {
    position[axis] = offset % shape[axis];
    offset /= shape[axis];
  }
  position[0] = offset;
}

Tensor string_vector(std::vector<std::string> strings) {
  Tensor tensor(DType::kString, {std::ssize(strings)});
  std::move(strings.begin(), strings.end(), tensor.data<std::string>());
  TextMeter(tensor).add_copies(tensor, 0, tensor.size());
  return tensor;
}

}  // namespace tenon::core
