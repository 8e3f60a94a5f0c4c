#include "codecs/wire.h"

#include <bit>
#include <cstring>
#include <protozero/varint.hpp>
#include <vector>

#include "base/fail.h"

namespace tenon {
namespace {

static_assert(std::endian::native == std::endian::little, "wire numbers are copied as they lie");

constexpr auto kGroupEnd = static_cast<WireType>(4);
/// As in protobuf's own readers.
constexpr size_t kDeepestGroup = 100;

[[noreturn]] void refuse_damaged(bool is_cut) {
  fail(Code::kDataLoss, "the protobuf data {}",
       is_cut ? "ends in the middle of a field" : "has a malformed field");
}

struct FieldHeader {
  uint32_t number;
  WireType type;
  /// A varint's value.
  uint64_t value;
  /// How many more bytes belong to the field. A group's are not counted.
  uint64_t length;
};

// protozero's own reader refuses groups and the numbers 19000 to 19999, which protobuf skips.
FieldHeader take_header(std::string_view& bytes) {
  const uint64_t tag = take_varint(bytes);
  if (tag < 8 || tag > UINT32_MAX) refuse_damaged(false);
  FieldHeader header{static_cast<uint32_t>(tag >> 3), static_cast<WireType>(tag & 7), 0, 0};
  switch (header.type) {
    case WireType::kVarint: header.value = take_varint(bytes); break;
    case WireType::kFixed64: header.length = 8; break;
    case WireType::kBytes: header.length = take_varint(bytes); break;
    case WireType::kFixed32: header.length = 4; break;
    case WireType::kGroup: break;
    default:
      if (header.type != kGroupEnd) refuse_damaged(false);
  }
  return header;
}

std::string_view take_bytes(std::string_view& bytes, uint64_t length) {
  if (length > bytes.size()) refuse_damaged(true);
  const std::string_view taken = bytes.substr(0, length);
  bytes.remove_prefix(length);
  return taken;
}

/// Removes the rest of a group whose start has been taken.
void skip_group(std::string_view& bytes, uint32_t number) {
  for (std::vector<uint32_t> open{number}; !open.empty();) {
    const FieldHeader header = take_header(bytes);
    take_bytes(bytes, header.length);
    if (header.type == WireType::kGroup) {
      if (open.size() == kDeepestGroup) refuse_damaged(false);
      open.push_back(header.number);
    } else if (header.type == kGroupEnd) {
      if (header.number != open.back()) refuse_damaged(false);
      open.pop_back();
    }
  }
}

}  // namespace

void WireField::expect(WireType type) const {
  if (type_ != type) {
    fail(Code::kDataLoss, "the protobuf field {} has the wrong wire type", number_);
  }
}

int64_t WireField::integer() const {
  expect(WireType::kVarint);
  return static_cast<int64_t>(varint_);
}

float WireField::float32() const { return std::bit_cast<float>(fixed32()); }

uint32_t WireField::fixed32() const {
  expect(WireType::kFixed32);
  uint32_t value = 0;
  std::memcpy(&value, bytes_.data(), sizeof value);
  return value;
}

std::string_view WireField::bytes() const {
  expect(WireType::kBytes);
  return bytes_;
}

void WireField::for_each_integer(FunctionRef<void(int64_t)> visit) const {
  if (type_ != WireType::kBytes) return visit(integer());
  for (std::string_view rest = bytes_; !rest.empty();) {
    visit(static_cast<int64_t>(take_varint(rest)));
  }
}

std::string_view WireField::fixed_values(size_t width) const {
  if (type_ != WireType::kBytes) expect(width == 4 ? WireType::kFixed32 : WireType::kFixed64);
  if (bytes_.size() % width != 0) {
    fail(Code::kDataLoss, "the protobuf field {} ends in the middle of a number", number_);
  }
  return bytes_;
}

WireFields& WireFields::operator++() {
  if (rest_.empty()) {
    field_.number_ = 0;
    return *this;
  }
  // Most fields have one byte of tag, and one of value or length.
  const auto tag = static_cast<uint8_t>(rest_[0]);
  const auto next = static_cast<uint8_t>(rest_.size() > 1 ? rest_[1] : 0x80);
  const auto type = static_cast<WireType>(tag & 7);
  const size_t length = type == WireType::kBytes ? next : 0;
  if (tag >= 8 && (tag | next) < 0x80 && length + 2 <= rest_.size() &&
      (type == WireType::kBytes || type == WireType::kVarint)) {
    field_.number_ = tag >> 3;
    field_.type_ = type;
    field_.varint_ = next;
    field_.bytes_ = {rest_.data() + 2, length};
    rest_.remove_prefix(length + 2);
  } else {
    take_any_field();
  }
  return *this;
}

[[gnu::noinline]] void WireFields::take_any_field() {
  const FieldHeader header = take_header(rest_);
  if (header.type == kGroupEnd) refuse_damaged(false);
  if (header.type == WireType::kGroup) skip_group(rest_, header.number);
  field_.number_ = header.number;
  field_.type_ = header.type;
  field_.varint_ = header.value;
  field_.bytes_ = take_bytes(rest_, header.length);
}

std::string_view find_bytes(std::string_view message, uint32_t number) {
  std::string_view last;
  for_each_bytes(message, number, [&](std::string_view bytes) { last = bytes; });
  return last;
}

std::string_view peek_bytes(std::string_view message, uint32_t number) {
  try {
    while (!message.empty()) {
      const FieldHeader header = take_header(message);
      if (header.number == number && header.type == WireType::kBytes) {
        return message.substr(0, header.length);
      }
      // Every load looks at a file's start alone, and a first exception is slow.
      if (header.length > message.size() || header.type == kGroupEnd) return {};
      message.remove_prefix(header.length);
      if (header.type == WireType::kGroup) skip_group(message, header.number);
    }
    return {};
  } catch (const Error& error) {
    if (error.code() != Code::kDataLoss) throw;
    return {};
  }
}

void for_each_bytes(std::string_view message, uint32_t number,
                    FunctionRef<void(std::string_view)> visit) {
  for (const WireField& field : WireFields(message)) {
    if (field.tag() == bytes_tag(number)) visit(field.bytes());
  }
}

int64_t find_integer(std::string_view message, uint32_t number) {
  int64_t last = 0;
  for (const WireField& field : WireFields(message)) {
    if (field.tag() == varint_tag(number)) last = field.integer();
  }
  return last;
}

size_t count_fields(std::string_view message, uint32_t number) {
  size_t count = 0;
  for (const WireField& field : WireFields(message)) count += field.number() == number ? 1 : 0;
  return count;
}

MapEntry decode_map_entry(std::string_view entry) {
  MapEntry decoded;
  for (const WireField& field : WireFields(entry)) {
    if (field.tag() == bytes_tag(1)) decoded.key = field.bytes();
    if (field.tag() == bytes_tag(2)) decoded.value = field.bytes();
  }
  return decoded;
}

uint64_t take_varint(std::string_view& bytes) {
  try {
    const char* next = bytes.data();
    const uint64_t value = protozero::decode_varint(&next, next + bytes.size());
    bytes.remove_prefix(next - bytes.data());
    return value;
  } catch (const protozero::end_of_buffer_exception&) {
    refuse_damaged(true);
  } catch (const protozero::exception&) {
    refuse_damaged(false);
  }
}

}  // namespace tenon
