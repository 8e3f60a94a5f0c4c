// What the library does with tensors beyond their public interface.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "tenon/tensor.h"
#include "tensor/buffer.h"
#include "tensor/dtypes.h"
#include "tensor/shapes.h"

namespace tenon {

/// A tensor whose plain elements are left as they are found. Strings are empty and objects null.
Tensor uninitialized(DType dtype, Shape shape);

/// Whether nothing else shares the tensor's buffer, so that its holder may overwrite it.
inline bool is_unique(const Tensor& tensor) {
  const Buffer* buffer = TensorStorage::buffer(tensor);
  return buffer != nullptr && buffer->is_unique();
}

/// Whether another tensor holds the same buffer.
inline bool is_shared(const Tensor& tensor) {
  const Buffer* buffer = TensorStorage::buffer(tensor);
  return buffer != nullptr && buffer->is_shared();
}

/// A vector of uint8 over memory from elsewhere: see `Buffer::external`.
Tensor external_bytes(void* data, int64_t bytes, Buffer::Access access,
                      std::function<void()> deleter);

/// The bytes from a valid tensor's first element to the end of its buffer.
inline size_t room_in_buffer(const Tensor& tensor) {
  return TensorStorage::buffer(tensor)->room_from(TensorStorage::data(tensor));
}

/// The first element. A view may be aligned to no more than its element type.
inline const void* raw_data(const Tensor& tensor) { return TensorStorage::data(tensor); }
inline void* raw_data(Tensor& tensor) { return TensorStorage::data(tensor); }

/// The elements as the stand-in type that `visit_storage` chose.
template <class T>
const T* storage(const Tensor& tensor) {
  return static_cast<const T*>(raw_data(tensor));
}
template <class T>
T* storage(Tensor& tensor) {
  return static_cast<T*>(raw_data(tensor));
}

/// A view of the elements from `offset` on, as many as `shape` holds.
Tensor view(const Tensor& tensor, int64_t offset, Shape shape);
/// A view of the same bytes as another plain dtype.
Tensor reinterpret(const Tensor& tensor, DType dtype, Shape shape);

/// Copies `count` elements between tensors of one dtype. Throws if either range is out of bounds.
void copy_elements(const Tensor& from, int64_t from_offset, Tensor& to, int64_t to_offset,
                   int64_t count);
/// Sets every element to zero, the empty string or no object.
void fill_zeros(Tensor& tensor);

/// Converts as the Cast op does, between any of the numeric dtypes and bool. `to` has as many
/// elements as `from`.
void convert_elements(const Tensor& from, Tensor& to);
/// `tensor` itself if it has `dtype`, else a converted copy.
Tensor cast(const Tensor& tensor, DType dtype);

/// The elements of a tensor of any integer dtype.
Ints to_ints(const Tensor& tensor);
/// A vector of the integer type `dtype`. Throws if a value does not fit an int32 that is asked for.
Tensor from_ints(std::span<const int64_t> values, DType dtype);

/// "float32[2,3]".
std::string describe(DType dtype, const Shape& shape);
inline std::string describe(const Tensor& tensor) {
  return describe(tensor.dtype(), tensor.shape());
}

/// A resource or variant scalar.
Tensor object_tensor(DType dtype, ObjectPtr object);
/// The object in a resource or variant tensor's first element. Throws if there is none.
const ObjectPtr& first_object(const Tensor& tensor, std::string_view wanted_kind);

/// The `T` that a resource or variant tensor holds. Throws if it holds something else.
template <class T>
T& object_of(const Tensor& tensor) {
  Object& object = *first_object(tensor, T::kKind);
  auto* typed = dynamic_cast<T*>(&object);
  if (typed == nullptr) fail("expected a {}, but got a {}", T::kKind, object.kind());
  return *typed;
}

}  // namespace tenon
