#include "tenon/shape.h"

#include <algorithm>

#include "tensor/shapes.h"

namespace tenon {
namespace {

void check_size(int64_t size) {
  require(size >= kUnknown, "a dimension cannot have the size {}", size);
}

}  // namespace

Shape::Shape(std::span<const int64_t> dims) {
  for (const int64_t size : dims) push_back(size);
}

Shape Shape::unknown() {
  Shape shape;
  shape.rank_ = -1;
  return shape;
}

bool Shape::is_known() const { return has_rank() && std::find(begin(), end(), kUnknown) == end(); }

int64_t Shape::element_count() const {
  if (!has_rank()) return kUnknown;
  // Zeros are left out of the check, so that no product of some of the dimensions overflows.
  int64_t product = 1;
  bool empty = false;
  for (const int64_t size : *this) {
    if (size == kUnknown) return kUnknown;
    empty |= size == 0;
    if (size != 0 && __builtin_mul_overflow(product, size, &product)) {
      fail("the shape {} is too large: it has more than 2^63 elements", *this);
    }
  }
  return empty ? 0 : product;
}

void Shape::set(int64_t axis, int64_t size) {
  check_size(size);
  if (has_rank()) storage()[normalize_axis(axis, rank_)] = size;
}

void Shape::push_back(int64_t size) {
  check_size(size);
  if (!has_rank()) return;
  require(rank_ < kMaxRank, "a shape cannot have more than {} dimensions", kMaxRank);
  if (rank_ >= kInlineRank) {
    auto longer = std::make_unique<int64_t[]>(rank_ + 1);
    std::copy(begin(), end(), longer.get());
    spilled_ = std::move(longer);
  }
  storage()[rank_++] = size;
}

void Shape::copy_spilled(const Shape& other) {
  spilled_ = std::make_unique<int64_t[]>(other.rank_);
  std::copy(other.begin(), other.end(), spilled_.get());
}

int64_t Shape::unusual_dim(int64_t axis) const {
  if (!has_rank()) return kUnknown;
  require(axis < 0 && axis >= -rank_, "the shape {} has no axis {}", *this, axis);
  return end()[axis];
}

std::string to_string(const Shape& shape) {
  if (!shape.has_rank()) return "[...]";
  std::string text = "[";
  for (const int64_t size : shape) {
    if (text.size() > 1) text += ',';
    text += size == kUnknown ? "?" : std::to_string(size);
  }
  return text + "]";
}

}  // namespace tenon
