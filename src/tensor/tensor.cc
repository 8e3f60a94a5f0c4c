#include "tenon/tensor.h"

#include "tensor/buffer.h"
#include "tensor/tensors.h"

namespace tenon {

Tensor::Tensor(DType dtype, Shape shape) : Tensor(uninitialized(dtype, std::move(shape))) {
  fill_zeros(*this);
}

Tensor Tensor::full(Shape shape, double value, DType dtype) {
  const Tensor element = cast(scalar(value), dtype);
  Tensor tensor = uninitialized(dtype, std::move(shape));
  visit_storage(dtype, [&]<class T>() {
    std::fill_n(storage<T>(tensor), tensor.size(), *storage<T>(element));
  });
  return tensor;
}

Tensor Tensor::borrow(DType dtype, Shape shape, std::span<const std::byte> bytes,
                      std::function<void()> release) {
  Tensor tensor = external_bytes(const_cast<std::byte*>(bytes.data()), std::ssize(bytes),
                                 Buffer::Access::kBorrowed, std::move(release));
  require(kPlain.contains(dtype), "a {} tensor is not plain bytes", dtype);
  const size_t size = element_size(dtype);
  const int64_t count = shape.element_count();
  require(bytes.size() % size == 0 && std::cmp_equal(bytes.size() / size, count),
          "{} bytes are not a {} tensor", bytes.size(), describe(dtype, shape));
  const bool is_complex = dtype == DType::kComplex64 || dtype == DType::kComplex128;
  const size_t alignment = is_complex ? size / 2 : size;
  require(reinterpret_cast<std::uintptr_t>(bytes.data()) % alignment == 0,
          "the elements of a {} tensor must be aligned to {} bytes", dtype, alignment);
  tensor.dtype_ = dtype;
  tensor.size_ = count;
  tensor.shape_ = std::move(shape);
  return tensor;
}

Tensor::Tensor(const Tensor& other)
    : buffer_(other.buffer_),
      data_(other.data_),
      size_(other.size_),
      dtype_(other.dtype_),
      shape_(other.shape_) {
  if (buffer_ != nullptr) buffer_->retain();
}

std::span<const std::byte> Tensor::bytes() const {
  require(kPlain.contains(dtype_), "a {} tensor is not plain bytes", dtype_);
  return {static_cast<const std::byte*>(data_), size_ * element_size(dtype_)};
}

std::span<std::byte> Tensor::bytes() {
  return {static_cast<std::byte*>(data_), std::as_const(*this).bytes().size()};
}

Tensor Tensor::reshaped(Shape shape) const {
  require(is_valid() && shape.element_count() == size_, "cannot reshape {} to {}", shape_, shape);
  Tensor result = *this;
  result.shape_ = std::move(shape);
  return result;
}

Tensor Tensor::clone() const {
  if (!is_valid()) return {};
  Tensor copy = uninitialized(dtype_, shape_);
  copy_elements(*this, 0, copy, 0, size_);
  return copy;
}

void Tensor::release(Buffer* buffer) noexcept { buffer->release(); }

void Tensor::refuse_dtype(DType wanted) const {
  fail("expected a tensor of {}, but it holds {}", wanted, dtype_);
}

void Tensor::expect_size(size_t count) const {
  require(count == static_cast<size_t>(size_), "expected {} element{}, but the shape {} holds {}",
          count, count == 1 ? "" : "s", shape_, size_);
}

}  // namespace tenon
