#include "tensor/tensors.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "tensor/buffer.h"

namespace tenon {
namespace {

void check_range(const Tensor& tensor, int64_t offset, int64_t count) {
  require(offset >= 0 && count >= 0 && count <= tensor.size() - offset,
          "{} elements from {} on are outside a tensor of the shape {}", count, offset,
          tensor.shape());
}

Tensor share(const Tensor& tensor, size_t byte_offset, DType dtype, Shape shape) {
  const int64_t count = shape.element_count();
  Buffer* buffer = TensorStorage::buffer(tensor);
  buffer->retain();
  void* data = static_cast<std::byte*>(TensorStorage::data(tensor)) + byte_offset;
  return TensorStorage::adopt(buffer, data, dtype, std::move(shape), count);
}

}  // namespace

Tensor uninitialized(DType dtype, Shape shape) {
  const int64_t count = shape.element_count();
  require(count != kUnknown, "a tensor needs a fully known shape, not {}", shape);
  Buffer* buffer = Buffer::create(dtype, count);
  return TensorStorage::adopt(buffer, buffer->data(), dtype, std::move(shape), count);
}

Tensor external_bytes(void* data, int64_t bytes, Buffer::Access access,
                      std::function<void()> deleter) {
  return TensorStorage::adopt(Buffer::external(data, bytes, access, std::move(deleter)), data,
                              DType::kUInt8, {bytes}, bytes);
}

Tensor view(const Tensor& tensor, int64_t offset, Shape shape) {
  check_range(tensor, offset, shape.element_count());
  return share(tensor, offset * element_size(tensor.dtype()), tensor.dtype(), std::move(shape));
}

Tensor reinterpret(const Tensor& tensor, DType dtype, Shape shape) {
  const size_t size = element_size(dtype);
  if (!kPlain.contains(dtype) || !shape.is_known() ||
      Buffer::bytes_for(dtype, shape.element_count()) != tensor.bytes().size()) {
    fail("cannot read the bytes of {} as {}", describe(tensor), describe(dtype, shape));
  }
  const bool aligned = reinterpret_cast<std::uintptr_t>(raw_data(tensor)) % size == 0;
  return share(aligned ? tensor : tensor.clone(), 0, dtype, std::move(shape));
}

void copy_elements(const Tensor& from, int64_t from_offset, Tensor& to, int64_t to_offset,
                   int64_t count) {
  require(from.dtype() == to.dtype(), "cannot copy {} elements into a {} tensor", from.dtype(),
          to.dtype());
  check_range(from, from_offset, count);
  check_range(to, to_offset, count);
  visit_storage(from.dtype(), [&]<class T>() {
    std::copy_n(storage<T>(from) + from_offset, count, storage<T>(to) + to_offset);
  });
}

void fill_zeros(Tensor& tensor) {
  if (kPlain.contains(tensor.dtype())) {
    std::memset(raw_data(tensor), 0, tensor.bytes().size());
  } else if (tensor.dtype() == DType::kString) {
    for (std::string& text : tensor.values<std::string>()) text.clear();
  } else {
    std::fill_n(storage<ObjectPtr>(tensor), tensor.size(), nullptr);
  }
}

Ints to_ints(const Tensor& tensor) {
  require(kInteger.contains(tensor.dtype()), "expected integers, but got {}", tensor.dtype());
  return visit_integer(tensor.dtype(), [&]<class T>() {
    return Ints(tensor.data<T>(), tensor.data<T>() + tensor.size());
  });
}

Tensor from_ints(std::span<const int64_t> values, DType dtype) {
  Tensor tensor = uninitialized(dtype, {static_cast<int64_t>(values.size())});
  visit_integer(dtype, [&]<class T>() {
    T* element = tensor.data<T>();
    for (const int64_t value : values) {
      require(std::in_range<T>(value), "{} does not fit in {}", value, dtype);
      *element++ = static_cast<T>(value);
    }
  });
  return tensor;
}

std::string describe(DType dtype, const Shape& shape) { return fmt::format("{}{}", dtype, shape); }

Tensor object_tensor(DType dtype, ObjectPtr object) {
  require(kObjects.contains(dtype), "a {} tensor cannot hold an object", dtype);
  Tensor tensor = uninitialized(dtype, {});
  *storage<ObjectPtr>(tensor) = std::move(object);
  return tensor;
}

const ObjectPtr& first_object(const Tensor& tensor, std::string_view wanted_kind) {
  if (!kObjects.contains(tensor.dtype()) || tensor.size() == 0 || !*storage<ObjectPtr>(tensor)) {
    fail("expected a {}, but got a {} tensor", wanted_kind, describe(tensor));
  }
  return *storage<ObjectPtr>(tensor);
}

}  // namespace tenon
