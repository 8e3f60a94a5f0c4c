// Reading tensors of indices, which are data and so may differ from run to run.
#pragma once

#include <string_view>

#include "ops/family.h"

namespace tenon::core {

/// The elements of an integer tensor as int64, without a copy. The tensor must outlive this.
class Indices {
 public:
  explicit Indices(const Tensor& tensor)
      : tensor_(tensor), data_(raw_data(tensor)), dtype_(tensor.dtype()) {}

  int64_t size() const { return tensor_.size(); }
  int64_t operator[](int64_t i) const {
    if (dtype_ == DType::kInt32) return static_cast<const int32_t*>(data_)[i];
    if (dtype_ == DType::kInt64) return static_cast<const int64_t*>(data_)[i];
    return unusual_element(i);
  }

  /// Throws unless every index is in `[0, limit)`. `name` is the input's.
  void expect_below(int64_t limit, std::string_view name) const;
  /// Throws the error for element `i`, which is not in `[0, limit)`.
  [[noreturn]] void refuse(int64_t i, int64_t limit, std::string_view name) const;

 private:
  int64_t unusual_element(int64_t i) const;

  const Tensor& tensor_;
  const void* data_;
  DType dtype_;
};

/// The slices of a tensor that rows of indices pick, as in GatherNd and ScatterNd.
class SliceFinder {
 public:
  /// The shape of all the slices together, as far as it is known.
  static Shape slices_shape(const Shape& tensor, const Shape& indices);

  /// Reads the op's `bad_indices_policy`, if it has one.
  SliceFinder(const OpContext& op, const Shape& tensor, const Shape& indices);

  int64_t count() const { return count_; }
  /// The number of elements in a slice.
  int64_t width() const { return width_; }

  /// Where a slice starts. For one that is out of range this throws, or gives a negative number if
  /// the policy is to ignore it.
  int64_t find(const Indices& indices, int64_t slice) const {
    int64_t next = slice * indexed_.rank();
    int64_t position = 0;
    for (const int64_t size : indexed_) {
      const int64_t index = indices[next];
      if (index < 0 || index >= size) [[unlikely]] {
        if (ignores_bad_indices_) return -1;
        indices.refuse(next, size, "indices");
      }
      position = position * size + index;
      ++next;
    }
    return position * width_;
  }

 private:
  Shape indexed_;
  int64_t count_;
  int64_t width_;
  bool ignores_bad_indices_;
};

}  // namespace tenon::core
