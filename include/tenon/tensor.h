#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tenon/dtype.h"
#include "tenon/error.h"
#include "tenon/shape.h"

namespace tenon {

namespace detail {
class Buffer;
}

/// A dense array in row-major order. Copies are cheap and share their elements: `clone` makes an
/// independent one.
class Tensor {
 public:
  /// No tensor at all: `is_valid` is false.
  Tensor() = default;
  /// A tensor of zeros, or of empty strings. Throws `Error` if it does not fit in memory.
  Tensor(DType dtype, Shape shape);

  static Tensor zeros(Shape shape, DType dtype = f32) { return {dtype, std::move(shape)}; }
  static Tensor ones(Shape shape, DType dtype = f32) { return full(std::move(shape), 1, dtype); }
  static Tensor full(Shape shape, double value, DType dtype = f32);

  /// Copies `values`, which must be as many as `shape` holds.
  template <class T>
  static Tensor of(Shape shape, std::span<const T> values) {
    Tensor tensor(kDTypeOf<T>, std::move(shape));
    tensor.expect_size(values.size());
    std::copy(values.begin(), values.end(), tensor.data<T>());
    return tensor;
  }
  template <class T>
  static Tensor of(Shape shape, const std::vector<T>& values) {
    return of(std::move(shape), std::span<const T>(values));
  }
  template <class T>
  static Tensor of(Shape shape, std::initializer_list<T> values) {
    return of(std::move(shape), std::span<const T>(values.begin(), values.size()));
  }
  template <class T>
  static Tensor scalar(const T& value) {
    return of({}, std::span<const T>(&value, 1));
  }

  /// A tensor over memory that you own, without a copy. Tenon never writes to it, and no result of
  /// a run shares it. The memory must stay valid and unchanged until the last copy of the tensor is
  /// gone, which calls `release`. If this throws, it has called `release`.
  template <class T>
  static Tensor borrow(Shape shape, std::span<const T> values, std::function<void()> release = {}) {
    return borrow(kDTypeOf<T>, std::move(shape), std::as_bytes(values), std::move(release));
  }
  /// The same, for the bytes of any dtype but strings. They must be aligned as its elements are.
  static Tensor borrow(DType dtype, Shape shape, std::span<const std::byte> bytes,
                       std::function<void()> release = {});

  Tensor(const Tensor& other);
  Tensor(Tensor&& other) noexcept { *this = std::move(other); }
  Tensor& operator=(const Tensor& other) { return *this = Tensor(other); }
  Tensor& operator=(Tensor&& other) noexcept {
    if (this == &other) return *this;
    detail::Buffer* replaced = std::exchange(buffer_, std::exchange(other.buffer_, nullptr));
    data_ = std::exchange(other.data_, nullptr);
    size_ = std::exchange(other.size_, 0);
    dtype_ = std::exchange(other.dtype_, DType::kInvalid);
    shape_ = std::move(other.shape_);
    if (replaced != nullptr) release(replaced);
    return *this;
  }
  ~Tensor() {
    if (buffer_ != nullptr) release(buffer_);
  }

  bool is_valid() const { return dtype_ != DType::kInvalid; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return shape_.rank(); }
  /// The number of elements.
  std::int64_t size() const { return size_; }

  /// The elements. These throw `Error` unless `T` is the tensor's element type.
  template <class T>
  const T* data() const {
    if (dtype_ != kDTypeOf<T>) refuse_dtype(kDTypeOf<T>);
    return static_cast<const T*>(data_);
  }
  template <class T>
  T* data() {
    if (dtype_ != kDTypeOf<T>) refuse_dtype(kDTypeOf<T>);
    return static_cast<T*>(data_);
  }
  template <class T>
  std::span<const T> values() const {
    return {data<T>(), static_cast<std::size_t>(size_)};
  }
  template <class T>
  std::span<T> values() {
    return {data<T>(), static_cast<std::size_t>(size_)};
  }
  /// The value of a tensor that has exactly one element.
  template <class T>
  const T& item() const {
    expect_size(1);
    return *data<T>();
  }

  /// The elements' bytes. Throws `Error` for strings, resources and variants.
  std::span<const std::byte> bytes() const;
  std::span<std::byte> bytes();

  /// The same elements, shared, under a shape that holds as many.
  Tensor reshaped(Shape shape) const;
  Tensor clone() const;

 private:
  friend struct TensorStorage;

  static void release(detail::Buffer* buffer) noexcept;
  [[noreturn]] void refuse_dtype(DType wanted) const;
  void expect_size(std::size_t count) const;

  detail::Buffer* buffer_ = nullptr;
  void* data_ = nullptr;
  std::int64_t size_ = 0;
  DType dtype_ = DType::kInvalid;
  Shape shape_;
};

/// The values in nested brackets, with the middle of long dimensions left out.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace tenon
