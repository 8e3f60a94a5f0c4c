#include "codecs/tensor_proto.h"

#include <algorithm>
#include <cstring>
#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>

#include "base/limits.h"
#include "codecs/wire_writer.h"
#include "tensor/buffer.h"
#include "tensor/tensors.h"
#include "weights/weight_arena.h"

namespace tenon {
namespace {

namespace shape_field {
enum : uint32_t { kDim = 2, kUnknownRank = 3 };
}
namespace dim_field {
enum : uint32_t { kSize = 1 };
}
namespace tensor_field {
enum : uint32_t {
  kDType = 1,
  kShape = 2,
  kContent = 4,
  kFloats = 5,
  kDoubles = 6,
  kInts = 7,
  kStrings = 8,
  kComplex64s = 9,
  kInt64s = 10,
  kBools = 11,
  kComplex128s = 12,
  kHalfBits = 13,
  kUInt32s = 16,
  kUInt64s = 17,
  kFloat8s = 18,
};
}

constexpr int64_t kRefOffset = 100;

int64_t decode_dim(std::string_view wire) {
  int64_t size = 0;
  for (const WireField& field : WireFields(wire)) {
    if (field.tag() == varint_tag(dim_field::kSize)) size = field.integer();
  }
  return size;
}

/// The repeated field that lists a dtype's values.
struct ValueList {
  uint32_t number;
  WireType item = WireType::kVarint;

  /// Zero for varints and strings.
  size_t fixed_width() const {
    return item == WireType::kFixed32 ? 4 : item == WireType::kFixed64 ? 8 : 0;
  }
};

ValueList value_list(DType dtype) {
  switch (dtype) {
    case DType::kFloat32: return {tensor_field::kFloats, WireType::kFixed32};
    case DType::kFloat64: return {tensor_field::kDoubles, WireType::kFixed64};
    case DType::kComplex64: return {tensor_field::kComplex64s, WireType::kFixed32};
    case DType::kComplex128: return {tensor_field::kComplex128s, WireType::kFixed64};
    case DType::kFloat16:
    case DType::kBFloat16: return {tensor_field::kHalfBits};
    case DType::kString: return {tensor_field::kStrings, WireType::kBytes};
    case DType::kBool: return {tensor_field::kBools};
    case DType::kInt64: return {tensor_field::kInt64s};
    case DType::kUInt32: return {tensor_field::kUInt32s};
    case DType::kUInt64: return {tensor_field::kUInt64s};
    default: return {tensor_field::kInts};
  }
}

Tensor from_plain_content(std::string_view content, DType dtype, const Shape& shape) {
  const size_t needed = Buffer::bytes_for(dtype, shape.element_count());
  require(content.size() == needed, "a {} tensor takes {} bytes, but its content has {}",
          describe(dtype, shape), needed, content.size());
  Tensor tensor = allocate_weight(dtype, shape);
  if (dtype == DType::kBool) {
    std::transform(content.begin(), content.end(), tensor.data<bool>(),
                   [](char byte) { return byte != 0; });
  } else {
    fill_weight(tensor, content.data());
  }
  return tensor;
}

/// The content is every string's length, and then every string.
Tensor from_string_content(std::string_view content, const Shape& shape) {
  const auto check = [&](bool fits) {
    require(fits, "the content does not hold the strings of a tensor of the shape {}", shape);
  };
  const auto ends_varint = [](char byte) { return static_cast<uint8_t>(byte) < 0x80; };
  check(std::count_if(content.begin(), content.end(), ends_varint) >= shape.element_count());
  std::vector<uint64_t> lengths(shape.element_count());
  for (uint64_t& length : lengths) length = take_varint(content);

  Tensor tensor = uninitialized(DType::kString, shape);
  std::string* next = tensor.data<std::string>();
  for (const uint64_t length : lengths) {
    check(length <= content.size());
    *next++ = content.substr(0, length);
    content.remove_prefix(length);
  }
  check(content.empty());
  return tensor;
}

/// Reads as many listed values as the tensor has room for, and returns how many that was.
int64_t read_listed_values(std::string_view wire, Tensor& tensor) {
  if (kFloat8.contains(tensor.dtype())) {
    const std::string_view bytes = find_bytes(wire, tensor_field::kFloat8s);
    return static_cast<int64_t>(bytes.copy(storage<char>(tensor), tensor.size()));
  }
  const ValueList list = value_list(tensor.dtype());
  const size_t size = element_size(tensor.dtype());
  const size_t room = tensor.size() * size;
  size_t filled = 0;
  const auto append = [&](const void* bytes, size_t count) {
    count = std::min(count, room - filled);
    std::memcpy(storage<char>(tensor) + filled, bytes, count);
    filled += count;
  };
  for (const WireField& field : WireFields(wire)) {
    if (!field.lists(list.number, list.item)) continue;
    if (list.fixed_width() != 0) {
      const std::string_view bytes = field.fixed_values(list.fixed_width());
      append(bytes.data(), bytes.size());
    } else if (tensor.dtype() != DType::kString) {
      field.for_each_integer([&](int64_t value) {
        if (tensor.dtype() == DType::kBool) value = value != 0 ? 1 : 0;
        append(&value, size);
      });
    } else if (filled < room) {
      tensor.data<std::string>()[filled / size] = field.bytes();
      filled += size;
    }
  }
  return static_cast<int64_t>(filled / size);
}

/// A short list repeats its last value, and an empty one means zeros.
Tensor from_list(std::string_view wire, DType dtype, Shape shape) {
  Tensor tensor = uninitialized(dtype, std::move(shape));
  const int64_t count = read_listed_values(wire, tensor);
  if (count == 0) {
    fill_zeros(tensor);
    return tensor;
  }
  if (dtype == DType::kString) {
    check_allocation(tensor.size() - count, tensor.data<std::string>()[count - 1].size(),
                     "the repeated string");
  }
  visit_storage(dtype, [&]<class T>() {
    T* elements = storage<T>(tensor);
    std::fill(elements + count, elements + tensor.size(), elements[count - 1]);
  });
  return tensor;
}

void require_storable(DType dtype) {
  if (!kPlain.contains(dtype) && dtype != DType::kString) {
    fail(Code::kUnimplemented, "stored tensors of {} are not supported", dtype);
  }
}

/// Lists one element, which stands for all of them.
void list_element(WireWriter& wire, DType dtype, std::string_view element) {
  const ValueList list = value_list(dtype);
  if (list.fixed_width() != 0) {
    wire.bytes(list.number, element);
    return;
  }
  const bool is_negative = kSigned.contains(dtype) && static_cast<int8_t>(element.back()) < 0;
  int64_t value = is_negative ? -1 : 0;
  std::memcpy(&value, element.data(), element.size());
  wire.integer(list.number, value);
}

}  // namespace

DType decode_dtype(int64_t number) {
  return static_cast<DType>(number > kRefOffset ? number - kRefOffset : number);
}

Shape decode_shape_proto(std::string_view wire) {
  Shape shape;
  for (const WireField& field : WireFields(wire)) {
    if (field.tag() == bytes_tag(shape_field::kDim)) shape.push_back(decode_dim(field.bytes()));
    if (field.tag() == varint_tag(shape_field::kUnknownRank) && field.boolean())
      return Shape::unknown();
  }
  return shape;
}

Tensor decode_tensor_proto(std::string_view wire) {
  DType dtype = DType::kInvalid;
  Shape shape;
  for (const WireField& field : WireFields(wire)) {
    if (field.tag() == varint_tag(tensor_field::kDType)) dtype = decode_dtype(field.integer());
    if (field.tag() == bytes_tag(tensor_field::kShape)) shape = decode_shape_proto(field.bytes());
  }
  return decode_tensor_proto(wire, dtype, std::move(shape));
}

Tensor decode_tensor_proto(std::string_view wire, DType dtype, Shape shape) {
  require_storable(dtype);
  require(shape.is_known(), "a tensor needs a fully known shape, not {}", shape);
  const std::string_view content = find_bytes(wire, tensor_field::kContent);
  if (content.empty() || shape.element_count() == 0) {
    return from_list(wire, dtype, std::move(shape));
  }
  return dtype == DType::kString ? from_string_content(content, shape)
                                 : from_plain_content(content, dtype, shape);
}

std::string encode_shape_proto(const Shape& shape) {
  WireWriter wire;
  if (!shape.has_rank()) return wire.integer(shape_field::kUnknownRank, 1).take();
  for (const int64_t size : shape) {
    wire.bytes(shape_field::kDim, WireWriter().integer(dim_field::kSize, size).take());
  }
  return wire.take();
}

std::string encode_tensor_proto(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  require_storable(dtype);
  WireWriter wire;
  wire.integer(tensor_field::kDType, static_cast<int64_t>(dtype))
      .bytes(tensor_field::kShape, encode_shape_proto(tensor.shape()));
  if (dtype == DType::kString) {
    for (const std::string& text : tensor.values<std::string>()) {
      wire.bytes(tensor_field::kStrings, text);
    }
  } else if (tensor.size() > 0) {
    const size_t size = element_size(dtype);
    const std::string_view content(storage<char>(tensor), tensor.size() * size);
    if (!(kQuantized | kFloat8).contains(dtype) && content.starts_with(content.substr(size))) {
      list_element(wire, dtype, content.substr(0, size));
    } else {
      wire.bytes(tensor_field::kContent, content);
    }
  }
  return wire.take();
}

std::string serialize_tensor(const Tensor& tensor, StringLayout layout) {
  require_storable(tensor.dtype());
  WireWriter shape;
  for (const int64_t size : tensor.shape()) {
    shape.bytes(shape_field::kDim,
                size == 0 ? "" : WireWriter().integer(dim_field::kSize, size).take());
  }
  WireWriter wire;
  wire.integer(tensor_field::kDType, static_cast<int64_t>(tensor.dtype()))
      .bytes(tensor_field::kShape, shape.take());
  if (tensor.size() == 0) return wire.take();
  if (tensor.dtype() != DType::kString) {
    return wire.bytes(tensor_field::kContent, {storage<char>(tensor), tensor.bytes().size()})
        .take();
  }
  const std::span<const std::string> texts = tensor.values<std::string>();
  if (layout == StringLayout::kListed) {
    for (const std::string& text : texts) wire.bytes(tensor_field::kStrings, text);
    return wire.take();
  }
  std::string content;
  for (const std::string& text : texts) protozero::add_varint_to_buffer(&content, text.size());
  for (const std::string& text : texts) content += text;
  return wire.bytes(tensor_field::kContent, content).take();
}

}  // namespace tenon
