// The fields of TensorFlow's protobuf messages, for converting between text and wire. Only
// debugging information is left out.
#pragma once

#include <span>
#include <string_view>

#include "base/integers.h"

namespace tenon {

struct MessageType;

struct EnumValue {
  std::string_view name;
  int32_t number;
};

enum class FieldKind : uint8_t {
  kInt32,
  kInt64,
  kSInt64,
  kUInt32,
  kUInt64,
  kBool,
  kFloat,
  kDouble,
  kBytes,
  kEnum,
  kMessage,
};

struct FieldType {
  std::string_view name;
  uint32_t number;
  FieldKind kind;
  const MessageType* message = nullptr;
  std::span<const EnumValue> values = {};
};

struct MessageType {
  /// In the order of their numbers. A map is a list of messages with a key and a value.
  std::span<const FieldType> fields;
  /// Whether a text may have no other field. That suits a file that people write by hand.
  bool is_closed = false;

  /// Null if there is none of that name.
  const FieldType* find(std::string_view name) const;
};

extern const MessageType kGraphDefType;
extern const MessageType kMetaGraphDefType;
extern const MessageType kSavedModelType;
extern const MessageType kCheckpointStateType;
/// google.protobuf.Any, which holds the URL of a type and a message of that type.
extern const MessageType kAnyType;

/// The type that an Any's URL names, or null if it is not one that Tenon reads.
const MessageType* find_packed_type(std::string_view url);

}  // namespace tenon
