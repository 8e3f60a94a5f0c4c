// TensorFlow's messages for dtypes, shapes and tensors. Damaged bytes throw `Code::kDataLoss`;
// a sound message that describes an impossible tensor throws another code.
#pragma once

#include <string>
#include <string_view>

#include "base/integers.h"
#include "tenon/tensor.h"

namespace tenon {

/// A value of the DataType enum. A reference type gives the type that it refers to.
DType decode_dtype(int64_t number);

/// A TensorShapeProto.
Shape decode_shape_proto(std::string_view wire);
std::string encode_shape_proto(const Shape& shape);

/// A TensorProto.
Tensor decode_tensor_proto(std::string_view wire);
std::string encode_tensor_proto(const Tensor& tensor);
/// The values of a TensorProto whose dtype and shape are stated elsewhere, as in a V1 checkpoint.
Tensor decode_tensor_proto(std::string_view wire, DType dtype, Shape shape);

/// Where a TensorProto keeps strings: in `string_val`, or after their lengths in `tensor_content`.
enum class StringLayout : uint8_t { kListed, kInContent };
/// The very bytes that TensorFlow's ops write, which never shorten a tensor of equal elements.
std::string serialize_tensor(const Tensor& tensor, StringLayout layout);

}  // namespace tenon
