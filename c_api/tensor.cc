// Tensors and their strings.
#include <algorithm>
#include <cstring>
#include <memory>
#include <new>
#include <utility>

#include "c_api/boundary.h"
#include "c_api/encoded_strings.h"
#include "tensor/tensors.h"

using namespace tenon;
using namespace tenon::c_api;

struct TF_Tensor {
  TF_DataType dtype;
  Shape shape;
  /// What the caller reads and writes, which may be more than the shape needs.
  Tensor bytes;
  /// Whether `bytes` came from `TF_NewTensor`'s caller.
  bool is_borrowed = false;
  /// The elements of a resource or variant tensor, which have no bytes.
  Tensor objects = {};
};

namespace tenon::c_api {
namespace {

constexpr size_t kAlignment = 64;

using Deallocator = void (*)(void* data, size_t length, void* arg);

/// Memory that is handed to a deallocator when this is destroyed.
class ForeignMemory final : public Object {
 public:
  ForeignMemory(void* data, size_t length, Deallocator deallocator, void* arg)
      : data_(data), length_(length), deallocator_(deallocator), arg_(arg) {}
  ForeignMemory(ForeignMemory&& other) noexcept
      : ForeignMemory(other.data_, other.length_, std::exchange(other.deallocator_, nullptr),
                      other.arg_) {}
  ~ForeignMemory() override {
    if (deallocator_ != nullptr) deallocator_(data_, length_, arg_);
  }

  std::string_view kind() const override { return "block of memory"; }

  /// The memory as bytes. Their buffer holds nothing but this object, which so lives as long as any
  /// view of them.
  Tensor into_bytes() && {
    void* const data = data_;
    const auto size = static_cast<int64_t>(length_);
    Tensor holder =
        object_tensor(DType::kResource, std::make_shared<ForeignMemory>(std::move(*this)));
    return TensorStorage::adopt(TensorStorage::detach(holder), data, DType::kUInt8, {size}, size);
  }

 private:
  void* data_;
  size_t length_;
  Deallocator deallocator_;
  void* arg_;
};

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

void free_strings(void* data, size_t length, void* /*arg*/) {
  auto* strings = static_cast<TF_TString*>(data);
  for (TF_TString& string : std::span(strings, length / sizeof *strings)) TF_StringDealloc(&string);
  ::operator delete[](strings, std::align_val_t{kAlignment});
}

Tensor write_strings(std::span<const std::string> strings) {
  auto* element = new (std::align_val_t{kAlignment}) TF_TString[strings.size()]();
  ForeignMemory memory(element, strings.size() * sizeof *element, free_strings, nullptr);
  for (const std::string& string : strings) {
    char* bytes = TF_TString_ResizeUninitialized(element++, string.size());
    if (bytes == nullptr) throw std::bad_alloc();
    std::ranges::copy(string, bytes);
  }
  return std::move(memory).into_bytes();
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
    return new TF_Tensor{dtype, tensor.shape(), allocate_bytes(0), false, std::move(tensor)};
  }
  tensor = aligned(std::move(tensor));
  return new TF_Tensor{dtype, tensor.shape(),
                       dtype == TF_STRING
                           ? write_strings(tensor.values<std::string>())
                           : reinterpret(tensor, DType::kUInt8, {std::ssize(tensor.bytes())})};
}

}  // namespace tenon::c_api

size_t TF_DataTypeSize(TF_DataType dtype) {
  const DType core_dtype = to_dtype(dtype);
  if (kPlain.contains(core_dtype)) return element_size(core_dtype);
  return dtype >= TF_FLOAT8_E5M2 && dtype <= TF_UINT4 ? 1 : 0;
}

TF_Tensor* TF_NewTensor(TF_DataType dtype, const int64_t* dims, int num_dims, void* data,
                        size_t length, Deallocator deallocator, void* arg) {
  return guard(nullptr, [&] {
    ForeignMemory memory(data, length, deallocator, arg);
    const std::string_view bytes = bytes_of(data, length, "the data");
    Shape shape = shape_within(length, dtype, dims, num_dims);
    // A string may refer to bytes by their distance from itself, so strings are never moved.
    const bool is_usable = dtype == TF_STRING || is_aligned(data);
    if (data != nullptr && is_usable) {
      return new TF_Tensor{dtype, std::move(shape), std::move(memory).into_bytes(), true};
    }
    Tensor copy = allocate_bytes(length);
    std::ranges::copy(bytes, storage<char>(copy));
    return new TF_Tensor{dtype, std::move(shape), std::move(copy)};
  });
}

TF_Tensor* TF_AllocateTensor(TF_DataType dtype, const int64_t* dims, int num_dims, size_t length) {
  return guard(nullptr, [&] {
    Shape shape = shape_within(length, dtype, dims, num_dims);
    Tensor bytes = allocate_bytes(length);
    if (dtype == TF_STRING) fill_zeros(bytes);
    return new TF_Tensor{dtype, std::move(shape), std::move(bytes)};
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
  return tensor && !tensor->is_borrowed && is_unique(tensor->bytes) ? tensor : nullptr;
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
    deref(to, "the tensor to fill") = {dtype, std::move(shape), source.bytes, source.is_borrowed};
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
