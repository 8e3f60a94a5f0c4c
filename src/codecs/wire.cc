#include "codecs/wire.h"

#include <bit>
#include <cstring>
#include <protozero/pbf_reader.hpp>

#include "base/fail.h"

namespace tenon {
namespace {

static_assert(std::endian::native == std::endian::little, "wire numbers are copied as they lie");

[[noreturn]] void refuse_damaged(const protozero::exception& cause) {
  const bool is_cut = dynamic_cast<const protozero::end_of_buffer_exception*>(&cause) != nullptr;
  fail(Code::kDataLoss, "the protobuf data {}",
       is_cut ? "ends in the middle of a field" : "has a malformed field");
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
  try {
    protozero::pbf_reader reader(rest_.data(), rest_.size());
    reader.next();
    field_.number_ = reader.tag();
    field_.type_ = static_cast<WireType>(reader.wire_type());
    if (field_.type_ == WireType::kVarint) {
      field_.varint_ = reader.get_uint64();
    } else if (field_.type_ == WireType::kBytes) {
      const protozero::data_view view = reader.get_view();
      field_.bytes_ = {view.data(), view.size()};
    } else {
      const char* start = reader.data().data();
      reader.skip();
      field_.bytes_ = {start, reader.data().data()};
    }
    rest_.remove_prefix(rest_.size() - reader.length());
  } catch (const protozero::exception& cause) {
    refuse_damaged(cause);
  }
}

std::string_view find_bytes(std::string_view message, uint32_t number) {
  std::string_view last;
  for_each_bytes(message, number, [&](std::string_view bytes) { last = bytes; });
  return last;
}

std::string_view peek_bytes(std::string_view message, uint32_t number) {
  try {
    for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) {
      if (reader.wire_type() == protozero::pbf_wire_type::length_delimited) {
        const char* next = reader.data().data();
        const uint64_t length = protozero::decode_varint(&next, message.data() + message.size());
        const std::string_view bytes = message.substr(next - message.data(), length);
        if (reader.tag() == number) return bytes;
        // Every load looks at a file's start alone, and a first exception is slow.
        if (bytes.size() < length) return {};
      }
      reader.skip();
    }
    return {};
  } catch (const protozero::exception&) {
    return {};
  }
}

void for_each_bytes(std::string_view message, uint32_t number,
                    FunctionRef<void(std::string_view)> visit) {
  for (const WireField& field : WireFields(message)) {
    if (field.number() == number) visit(field.bytes());
  }
}

size_t count_fields(std::string_view message, uint32_t number) {
  size_t count = 0;
  for (const WireField& field : WireFields(message)) count += field.number() == number ? 1 : 0;
  return count;
}

MapEntry decode_map_entry(std::string_view entry) {
  MapEntry decoded;
  for (const WireField& field : WireFields(entry)) {
    if (field.number() == 1) decoded.key = field.bytes();
    if (field.number() == 2) decoded.value = field.bytes();
  }
  return decoded;
}

uint64_t take_varint(std::string_view& bytes) {
  try {
    const char* next = bytes.data();
    const uint64_t value = protozero::decode_varint(&next, next + bytes.size());
    bytes.remove_prefix(next - bytes.data());
    return value;
  } catch (const protozero::exception& cause) {
    refuse_damaged(cause);
  }
}

}  // namespace tenon
