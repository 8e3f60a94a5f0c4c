// Reading protobuf's wire format. Damaged bytes throw `Code::kDataLoss`.
//
//   for (const WireField& field : WireFields(message)) {
//     if (field.tag() == bytes_tag(kName)) name = field.bytes();
//   }
//
// To protobuf, a field with a known number and another wire type is an unknown field, which readers
// skip. Comparing tags, which hold both, does that.
#pragma once

#include <iterator>
#include <string_view>

#include "base/function_ref.h"
#include "base/integers.h"

namespace tenon {

enum class WireType : uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kGroup = 3, kFixed32 = 5 };

constexpr uint32_t wire_tag(uint32_t number, WireType type) {
  return number << 3 | static_cast<uint32_t>(type);
}
constexpr uint32_t varint_tag(uint32_t number) { return wire_tag(number, WireType::kVarint); }
constexpr uint32_t bytes_tag(uint32_t number) { return wire_tag(number, WireType::kBytes); }

/// One field of a message, whose bytes it borrows. An accessor throws if the field is encoded as
/// something else.
class WireField {
 public:
  uint32_t number() const { return number_; }
  WireType type() const { return type_; }
  uint32_t tag() const { return wire_tag(number_, type_); }
  /// Whether this is a share, packed or not, of a repeated number whose items have that wire type.
  bool lists(uint32_t number, WireType item = WireType::kVarint) const {
    return number_ == number && (type_ == item || type_ == WireType::kBytes);
  }

  /// An integer or enum of any width.
  int64_t integer() const;
  bool boolean() const { return integer() != 0; }
  float float32() const;
  uint32_t fixed32() const;
  /// A string or a nested message.
  std::string_view bytes() const;

  /// Visits this field's share of a repeated integer, whether packed or not.
  void for_each_integer(FunctionRef<void(int64_t)> visit) const;
  /// The bytes of this field's share of a repeated number that is `width` bytes wide, whether
  /// packed or not.
  std::string_view fixed_values(size_t width) const;

 private:
  friend class WireFields;

  void expect(WireType type) const;

  uint32_t number_ = 0;
  WireType type_ = WireType::kVarint;
  uint64_t varint_ = 0;
  std::string_view bytes_;  // Of every type but a varint and a group.
};

/// The fields of a message, as a range that can be walked once.
class WireFields {
 public:
  explicit WireFields(std::string_view message) : rest_(message) { ++*this; }

  WireFields begin() const { return *this; }
  static std::default_sentinel_t end() { return {}; }

  const WireField& operator*() const { return field_; }
  WireFields& operator++();
  bool operator==(std::default_sentinel_t /*end*/) const { return field_.number_ == 0; }
  /// The bytes after the current field.
  std::string_view rest() const { return rest_; }

 private:
  void take_any_field();

  std::string_view rest_;
  WireField field_;
};

/// The last string or nested message with this number, or nothing if there is none.
std::string_view find_bytes(std::string_view message, uint32_t number);

/// The first string or nested message with this number, as far as it is there, in bytes that may be
/// cut short or no message at all. Damage is no error.
std::string_view peek_bytes(std::string_view message, uint32_t number);

/// Visits each string or nested message with this number.
void for_each_bytes(std::string_view message, uint32_t number,
                    FunctionRef<void(std::string_view)> visit);

/// The last integer with this number, or zero if there is none.
int64_t find_integer(std::string_view message, uint32_t number);

size_t count_fields(std::string_view message, uint32_t number);

/// An entry of a map from strings to strings or messages.
struct MapEntry {
  std::string_view key;
  std::string_view value;
};
MapEntry decode_map_entry(std::string_view entry);

/// Removes a varint from the front of `bytes`.
uint64_t take_varint(std::string_view& bytes);

}  // namespace tenon
