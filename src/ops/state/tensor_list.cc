#include "ops/state/tensor_list.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/limits.h"
#include "tensor/buffer_pool.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

constexpr std::string_view kItemShapes = "the shapes of the list's items";

Shape known(const Shape& shape) {
  require(shape.is_known(),
          "no item that is set gives the shape of the list's items, which is known only as {}; "
          "state an element shape",
          shape);
  return shape;
}

// Copies an item into place, or zeros if it is not set.
void place(const Tensor& item, Tensor& result, int64_t offset, int64_t count, TextMeter& meter) {
  if (item.is_valid()) return meter.copy(item, 0, result, offset, count);
  Tensor gap = view(result, offset, {count});
  fill_zeros(gap);
}

}  // namespace

TensorList::TensorList(DType dtype, Shape element_shape, int64_t size, int64_t size_limit)
    : dtype_(dtype), element_shape_(std::move(element_shape)), size_limit_(size_limit) {
  resize(size);
}

ObjectPtr TensorList::zeros_like() const {
  auto zeros = std::make_shared<TensorList>(*this);
  for (Tensor& item : zeros->items_) item = zeros_like_variant(item);
  return zeros;
}

ObjectPtr TensorList::plus(const Variant& other) const {
  const auto& addend = static_cast<const TensorList&>(other);
  addend.check_dtype(dtype_);
  require(size() == addend.size(), "cannot add lists of {} and {} items", size(), addend.size());
  auto sum = std::make_shared<TensorList>(dtype_, element_shape_, size());
  sum->narrow(addend.element_shape_);
  for (int64_t i = 0; i < size(); ++i) sum->set(i, add_variants(items_[i], addend.items_[i]));
  return sum;
}

void TensorList::recycle_into(BufferPool& pool) {
  if (kObjects.contains(dtype_)) return;  // That would recurse.
  for (Tensor& item : items_) pool.recycle(item);
}

void TensorList::check_dtype(DType dtype) const {
  require(dtype == dtype_, "the list holds {}, not {}", dtype_, dtype);
}

void TensorList::check_index(int64_t index) const {
  require(index >= 0 && index < size(), "the index {} is outside a list of {} items", index,
          size());
}

const Tensor& TensorList::item(int64_t index) const {
  check_index(index);
  return items_[index];
}

Tensor TensorList::read(int64_t index, const Shape& hint) const {
  if (item(index).is_valid()) return items_[index];
  const Shape shape = merge(element_shape_, hint, kItemShapes);
  return {dtype_, shape.is_known() ? shape : common_shape(first_indices(size()), shape)};
}

Shape TensorList::common_shape(std::span<const int32_t> indices, const Shape& hint) const {
  Shape shape = merge(element_shape_, hint, kItemShapes);
  for (const int32_t index : indices) {
    const Tensor& one = item(index);
    if (one.is_valid() && one.shape() != shape) shape = merge(shape, one.shape(), kItemShapes);
  }
  return known(shape);
}

void TensorList::gather(std::span<const int32_t> indices, Tensor& result) const {
  if (indices.empty()) return;
  const int64_t width = result.size() / std::ssize(indices);
  TextMeter meter(result);
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    place(item(indices[i]), result, i * width, width, meter);
  }
}

void TensorList::move_strings(Tensor& result) {
  TextMeter meter(result);
  for (int64_t i = 0; i < size(); ++i) {
    const int64_t width = result.size() / size();
    if (!is_unique(items_[i]) || items_[i].size() != width) {
      place(items_[i], result, i * width, width, meter);
      continue;
    }
    std::string* next = result.data<std::string>() + i * width;
    for (std::string& text : items_[i].values<std::string>()) {
      if (!text.empty()) {
        meter.add(text.size());
        *next = std::move(text);
      }
      ++next;
    }
  }
}

TensorList::Concatenation TensorList::concatenate(const Shape& item_shape,
                                                  std::span<const int64_t> unset_lengths) const {
  Shape row_shape = subshape(item_shape, 1);
  const auto learn = [&](const Shape& shape) {
    row_shape = merge(row_shape, subshape(with_rank_at_least(shape, 1, "an item to join"), 1),
                      "the shapes of the items' rows");
  };
  learn(element_shape_);
  const int64_t count = size();
  Ints lengths(count, element_shape_[0] != kUnknown ? element_shape_[0] : item_shape[0]);
  Shape typical = Shape::unknown();
  for (int64_t i = 0; i < count; ++i) {
    if (!item(i).is_valid()) continue;
    learn(items_[i].shape());
    lengths[i] = items_[i].shape()[0];
    typical = typical.has_rank() ? either(typical, items_[i].shape()) : items_[i].shape();
  }
  int64_t total = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (lengths[i] == kUnknown)
      lengths[i] = i < std::ssize(unset_lengths) ? unset_lengths[i] : typical[0];
    require(lengths[i] >= 0, "item {} is not set, and nothing gives its length", i);
    total = add_dims(total, lengths[i]);
  }

  Tensor result = uninitialized(dtype_, concat({total}, known(row_shape)));
  const int64_t width = row_shape.element_count();
  TextMeter meter(result);
  for (int64_t i = 0, row = 0; i < count; row += lengths[i++]) {
    place(items_[i], result, row * width, lengths[i] * width, meter);
  }
  return {std::move(result), from_ints(lengths, DType::kInt64)};
}

void TensorList::set(int64_t index, Tensor item) {
  check_index(index);
  if (item.is_valid()) accept(item);
  items_[index] = std::move(item);
}

void TensorList::push_back(Tensor item) {
  require(size_limit_ == kNoLimit || size() < size_limit_, "the list is full, at {} items", size());
  accept(item);
  items_.push_back(std::move(item));
}

void TensorList::resize(int64_t size) {
  require(size >= 0, "a list cannot have {} items", size);
  items_.resize(size);
}

void TensorList::narrow(const Shape& element_shape) {
  element_shape_ = merge(element_shape_, element_shape, kItemShapes);
}

void TensorList::accept(const Tensor& item) {
  check_dtype(item.dtype());
  require(compatible(item.shape(), element_shape_),
          "an item of the shape {} does not fit a list whose items have the shape {}", item.shape(),
          element_shape_);
  admit(item);
}

std::vector<int32_t> first_indices(int64_t count) {
  std::vector<int32_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

std::vector<Tensor> unstack(const Tensor& tensor) {
  const Shape row = subshape(with_rank_at_least(tensor.shape(), 1, "the tensor to unstack"), 1);
  const int64_t width = row.element_count();
  check_allocation(tensor.shape()[0], sizeof(Tensor), "a list");
  std::vector<Tensor> rows(tensor.shape()[0]);
  for (int64_t i = 0; i < std::ssize(rows); ++i) rows[i] = view(tensor, i * width, row);
  return rows;
}

std::vector<Tensor> unstack(const Tensor& tensor, std::span<const int32_t> indices) {
  require(tensor.rank() > 0 && tensor.shape()[0] == std::ssize(indices),
          "a tensor of the shape {} does not have a row for each of {} indices", tensor.shape(),
          indices.size());
  return unstack(tensor);
}

std::vector<Tensor> split(const Tensor& tensor, std::span<const int64_t> lengths) {
  Shape shape = with_rank_at_least(tensor.shape(), 1, "the tensor to split");
  int64_t total = 0;
  for (const int64_t length : lengths) {
    require(length >= 0, "a part cannot have the length {}", length);
    total = add_dims(total, length);
  }
  require(total == shape[0], "the lengths add up to {}, but the tensor has {} rows", total,
          shape[0]);
  check_allocation(std::ssize(lengths), sizeof(Tensor), "a list");
  std::vector<Tensor> parts;
  int64_t offset = 0;
  for (const int64_t length : lengths) {
    shape.set(0, length);
    offset += parts.emplace_back(view(tensor, offset, shape)).size();
  }
  return parts;
}

}  // namespace tenon::core
