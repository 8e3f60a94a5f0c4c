// Reading the fields of any protobuf message, whose type a descriptor gives.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "codecs/wire.h"
#include "tenon/tensor.h"

namespace tenon {

/// What a FieldDescriptorProto says.
struct ProtoField {
  /// With the numbers of protobuf's own enum.
  enum class Type : uint8_t {
    kDouble = 1,
    kFloat,
    kInt64,
    kUInt64,
    kInt32,
    kFixed64,
    kFixed32,
    kBool,
    kString,
    kGroup,
    kMessage,
    kBytes,
    kUInt32,
    kEnum,
    kSFixed32,
    kSFixed64,
    kSInt32,
    kSInt64,
  };

  /// An extension has its full name.
  std::string name;
  uint32_t number = 0;
  Type type = Type::kBytes;
  bool is_repeated = false;
  /// As a descriptor spells it, but with an enum's number in place of its name.
  std::string default_text = {};

  /// Whether a tensor of `dtype` can hold every value. A message is held as its bytes.
  bool fits(DType dtype) const;

  // `dtype`, and that of `values`, must fit.

  /// A scalar.
  Tensor default_value(DType dtype) const;
  /// The number of values in one occurrence on the wire, which is 0 if that has another type.
  int64_t count_values(const WireField& occurrence) const;
  /// Writes those values from `first` on, or each of them at `first` if the field is not repeated.
  void read_values(const WireField& occurrence, Tensor& values, int64_t first) const;
};

/// The fields and extensions of the message with this full name, such as "google.protobuf.Any",
/// among the files of a FileDescriptorSet. Throws if there is no such message.
std::vector<ProtoField> described_fields(std::string_view descriptors, std::string_view message);

/// The same, for TensorFlow's messages for examples, shapes and tensors.
std::vector<ProtoField> tensorflow_fields(std::string_view message);

}  // namespace tenon
