#include "codecs/byte_cursor.h"

#include "base/fail.h"
#include "codecs/wire.h"

namespace tenon {

std::string_view ByteCursor::take(uint64_t count) {
  if (count > rest_.size()) {
    fail(Code::kDataLoss, "the data is damaged: {} bytes are needed where {} are left", count,
         rest_.size());
  }
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

uint64_t ByteCursor::fixed(uint64_t width) {
  const std::string_view bytes = take(width);
  uint64_t value = 0;
  for (uint64_t i = 0; i < width; ++i) value |= uint64_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
  return value;
}

uint64_t ByteCursor::varint() { return take_varint(rest_); }

void append_fixed(std::string& bytes, uint64_t value, int width) {
  for (int i = 0; i < width; ++i) bytes += static_cast<char>(value >> (8 * i));
}

void append_varint(std::string& bytes, uint64_t value) {
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  bytes += static_cast<char>(value);
}

}  // namespace tenon
