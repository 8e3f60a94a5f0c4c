#pragma once

#include <span>
#include <vector>

#include "base/counted.h"
#include "ops/state/variant.h"
#include "tensor/container.h"

namespace tenon::core {

/// A sequence of tensors of one dtype. An item that was never set is an invalid tensor, and reads
/// as zeros if a shape can be found for it.
class TensorList final : public Variant, public Container {
 public:
  static constexpr std::string_view kKind = "tensor list";
  static constexpr int64_t kNoLimit = -1;

  TensorList(DType dtype, Shape element_shape, int64_t size, int64_t size_limit = kNoLimit);

  std::string_view kind() const override { return kKind; }
  ObjectPtr zeros_like() const override;
  ObjectPtr plus(const Variant& other) const override;
  void recycle_into(BufferPool& pool) override;

  int64_t size() const { return std::ssize(items_); }
  const Shape& element_shape() const { return element_shape_; }
  /// Throws unless the items are of `dtype`.
  void check_dtype(DType dtype) const;
  /// Throws unless there is such an item.
  void check_index(int64_t index) const;
  /// Throws unless the index is in range. The item may be invalid.
  const Tensor& item(int64_t index) const;

  /// The item, or zeros. `hint` is what else is known of the items' shape.
  Tensor read(int64_t index, const Shape& hint) const;
  /// The shape that these items share: all that they, the list and `hint` say. It must be known.
  Shape common_shape(std::span<const int32_t> indices, const Shape& hint) const;
  /// Lays items end to end to fill `result`, in which each has the same number of elements.
  void gather(std::span<const int32_t> indices, Tensor& result) const;
  /// The same for all the items of a list of strings that is not used again, into a new tensor.
  void move_strings(Tensor& result);

  struct Concatenation {
    Tensor tensor;
    Tensor lengths;
  };
  /// Joins the items along their first axis. `item_shape` is what else is known of each, and
  /// `unset_lengths` has the lengths of items that were never set.
  Concatenation concatenate(const Shape& item_shape, std::span<const int64_t> unset_lengths) const;

  /// Throws if the item does not fit the list's dtype and element shape. An invalid item unsets.
  void set(int64_t index, Tensor item);
  void push_back(Tensor item);
  void resize(int64_t size);
  /// Learns more of the element shape.
  void narrow(const Shape& element_shape);

 private:
  void accept(const Tensor& item);

  DType dtype_;
  Shape element_shape_;
  int64_t size_limit_;
  CountedVector<Tensor> items_;
};

/// 0, 1, 2 and so on.
std::vector<int32_t> first_indices(int64_t count);

/// Views of the tensor at each position of its first axis.
std::vector<Tensor> unstack(const Tensor& tensor);
/// The same, for a tensor that has one row for each of `indices`.
std::vector<Tensor> unstack(const Tensor& tensor, std::span<const int32_t> indices);
/// Views of the parts, of these lengths, into which the tensor's first axis is cut.
std::vector<Tensor> split(const Tensor& tensor, std::span<const int64_t> lengths);

}  // namespace tenon::core
