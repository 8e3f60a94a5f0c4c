// Tensors and their strings.
#include <algorithm>
#include <cstring>
#include <functional>
#include <new>
#include <utility>

#include "c_api/boundary.h"
#include "c_api/encoded_strings.h"
#include "tensor/tensors.h"

using namespace tenon;
using namespace tenon::c_api;

struct TF_Tensor {
  /// What the caller reads and writes, which may be more than the shape needs. It comes first so
  /// that, as in TensorFlow, the struct starts with a pointer: TensorFlow.NET's tests count on that
  /// when they pass a tensor to `TF_StringGetType`.
  Tensor bytes;
  TF_DataType dtype;
  Shape shape;
  /// The elements of a resource or variant tensor, which have no bytes.
  Tensor objects = {};
};

namespace tenon::c_api {
namespace {

constexpr size_t kAlignment = 64;

using Deallocator = void (*)(void* data, size_t length, void* arg);

bool is_aligned(const void* data) { return reinterpret_cast<uintptr_t>(data) % kAlignment == 0; }

Tensor allocate_bytes(size_t length) {
  return uninitialized(DType::kUInt8, {static_cast<int64_t>(length)});
}

Shape full_shape(const int64_t* dims, int num_dims) {
  return shape_of_sizes(array_of(dims, num_dims, "dimensions"));
}

/// The bytes that the elements take, which is zero unless they are plain.
int64_t plain_size(TF_DataType dtype, const Shape& shape) {
  return multiply_dims(shape.element_count(), static_cast<int64_t>(TF_DataTypeSize(dtype)));
}

/// The shape of a new tensor. Throws if `length` bytes are too few for it.
Shape shape_within(size_t length, TF_DataType dtype, const int64_t* dims, int num_dims) {
  Shape shape = full_shape(dims, num_dims);
  require(plain_size(dtype, shape) <= static_cast<int64_t>(length), "the data is too short");
  return shape;
}

Tensor read_strings(const TF_Tensor& tensor) {
  Tensor result = uninitialized(DType::kString, tensor.shape);
  const std::span<std::string> strings = result.values<std::string>();
  const auto length = static_cast<size_t>(tensor.bytes.size());
  if (read_encoded_strings({storage<char>(tensor.bytes), length}, strings)) return result;

  require(length / sizeof(TF_TString) >= strings.size(),
          "a {} tensor needs {} bytes for each element, but has {} in all", describe(result),
          sizeof(TF_TString), length);
  const auto* element = storage<TF_TString>(tensor.bytes);
  for (std::string& string : strings) {
    string = bytes_of(TF_TString_GetDataPointer(element), TF_TString_GetSize(element), "a string");
    ++element;
  }
  return result;
}

Tensor write_strings(std::span<const std::string> strings) {
  const std::span elements(new (std::align_val_t{kAlignment}) TF_TString[strings.size()](),
                           strings.size());
  const auto free_strings = [elements] {
    for (TF_TString& string : elements) TF_StringDealloc(&string);
    ::operator delete[](elements.data(), std::align_val_t{kAlignment});
  };
  Tensor result = external_bytes(elements.data(), std::ssize(std::as_bytes(elements)),
                                 Buffer::Access::kOwned, free_strings);
  for (size_t i = 0; i < strings.size(); ++i) {
    char* bytes = TF_TString_ResizeUninitialized(&elements[i], strings[i].size());
    if (bytes == nullptr) throw std::bad_alloc();
    std::ranges::copy(strings[i], bytes);
  }
  return result;
}

}  // namespace

Tensor to_tensor(const TF_Tensor* tensor) {
  const TF_Tensor& given = deref(tensor, "the tensor");
  const DType dtype = to_dtype(given.dtype);
  if (given.objects.is_valid()) return given.objects;
  if (dtype == DType::kString) return read_strings(given);
  require(kPlain.contains(dtype), "a {} tensor cannot be made from bytes", dtype);
  return reinterpret(view(given.bytes, 0, {plain_size(given.dtype, given.shape)}), dtype,
                     given.shape);
}

Tensor aligned(Tensor tensor) {
  const bool is_usable =
      !kPlain.contains(tensor.dtype()) || is_aligned(TensorStorage::data(tensor));
  return is_usable ? std::move(tensor) : tensor.clone();
}

TF_Tensor* from_tensor(Tensor tensor) {
  const TF_DataType dtype = from_dtype(tensor.dtype());
  if (kObjects.contains(tensor.dtype())) {
    return new TF_Tensor{allocate_bytes(0), dtype, tensor.shape(), std::move(tensor)};
  }
  tensor = aligned(std::move(tensor));
  return new TF_Tensor{dtype == TF_STRING
                           ? write_strings(tensor.values<std::string>())
                           : reinterpret(tensor, DType::kUInt8, {std::ssize(tensor.bytes())}),
                       dtype, tensor.shape()};
}

}  // namespace tenon::c_api

size_t TF_DataTypeSize(TF_DataType dtype) {
  const DType core_dtype = to_dtype(dtype);
  if (kPlain.contains(core_dtype)) return element_size(core_dtype);
  return dtype >= TF_FLOAT8_E5M2 && dtype <= TF_UINT4 ? 1 : 0;
}

TF_Tensor* TF_NewTensor(TF_DataType dtype, const int64_t* dims, int num_dims, void* data,
                        size_t length, Deallocator deallocator, void* arg) {
  const auto give_back = [=] {
    if (deallocator != nullptr) deallocator(data, length, arg);
  };
  bool is_taken = false;
  TF_Tensor* const tensor = guard(nullptr, [&] {
    std::function<void()> deleter = give_back;
    is_taken = true;
    Tensor borrowed = external_bytes(data, static_cast<int64_t>(length), Buffer::Access::kBorrowed,
                                     std::move(deleter));
    const std::string_view bytes = bytes_of(data, length, "the data");
    Shape shape = shape_within(length, dtype, dims, num_dims);
    // A string may refer to bytes by their distance from itself, so strings are never moved.
    const bool is_usable = dtype == TF_STRING || is_aligned(data);
    if (data != nullptr && is_usable) {
      return new TF_Tensor{std::move(borrowed), dtype, std::move(shape)};
    }
    Tensor copy = allocate_bytes(length);
    std::ranges::copy(bytes, storage<char>(copy));
    return new TF_Tensor{std::move(copy), dtype, std::move(shape)};
  });
  if (!is_taken) give_back();
  return tensor;
}

TF_Tensor* TF_AllocateTensor(TF_DataType dtype, const int64_t* dims, int num_dims, size_t length) {
  return guard(nullptr, [&] {
    Shape shape = shape_within(length, dtype, dims, num_dims);
    Tensor bytes = allocate_bytes(length);
    if (dtype == TF_STRING) fill_zeros(bytes);
    return new TF_Tensor{std::move(bytes), dtype, std::move(shape)};
  });
}

void TF_DeleteTensor(TF_Tensor* tensor) { delete tensor; }

TF_DataType TF_TensorType(const TF_Tensor* tensor) {
  return tensor ? tensor->dtype : TF_DataType{};
}

int TF_NumDims(const TF_Tensor* tensor) { return tensor ? tensor->shape.rank() : 0; }

int64_t TF_Dim(const TF_Tensor* tensor, int axis) {
  return axis >= 0 && axis < TF_NumDims(tensor) ? tensor->shape[axis] : 0;
}

int64_t TF_TensorElementCount(const TF_Tensor* tensor) {
  return tensor ? tensor->shape.element_count() : 0;
}

size_t TF_TensorByteSize(const TF_Tensor* tensor) { return tensor ? tensor->bytes.size() : 0; }

void* TF_TensorData(const TF_Tensor* tensor) {
  return tensor ? TensorStorage::data(tensor->bytes) : nullptr;
}

TF_Tensor* TF_TensorMaybeMove(TF_Tensor* tensor) {
  return tensor && is_unique(tensor->bytes) ? tensor : nullptr;
}

void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType dtype, TF_Tensor* to,
                          const int64_t* dims, int num_dims, TF_Status* status) {
  guard(status, [&] {
    const TF_Tensor& source = deref(from, "the tensor to cast");
    Shape shape = full_shape(dims, num_dims);
    require(TF_DataTypeSize(source.dtype) > 0 && TF_DataTypeSize(dtype) > 0 &&
                plain_size(source.dtype, source.shape) == plain_size(dtype, shape),
            "cannot read the bytes of {} as {}", describe(to_dtype(source.dtype), source.shape),
            describe(to_dtype(dtype), shape));
    deref(to, "the tensor to fill") = {source.bytes, dtype, std::move(shape)};
  });
}

void TF_StringInit(TF_TString* string) {
  if (string != nullptr) TF_TString_Init(string);
}

void TF_StringDealloc(TF_TString* string) {
  if (string != nullptr) TF_TString_Dealloc(string);
}

void TF_StringCopy(TF_TString* string, const char* data, size_t size) {
  if (string != nullptr) TF_TString_Copy(string, data, data ? size : 0);
}

void TF_StringAssignView(TF_TString* string, const char* data, size_t size) {
  if (string != nullptr) TF_TString_AssignView(string, data, data ? size : 0);
}

const char* TF_StringGetDataPointer(const TF_TString* string) {
  return string ? TF_TString_GetDataPointer(string) : "";
}

size_t TF_StringGetSize(const TF_TString* string) {
  return string ? TF_TString_GetSize(string) : 0;
}

size_t TF_StringGetCapacity(const TF_TString* string) {
  return string ? TF_TString_GetCapacity(string) : 0;
}

TF_TString_Type TF_StringGetType(const TF_TString* string) {
  return string ? TF_TString_GetType(string) : TF_TSTR_SMALL;
}
