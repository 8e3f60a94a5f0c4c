#include "codecs/snappy.h"

#include <algorithm>

#include "base/fail.h"
#include "codecs/byte_cursor.h"

namespace tenon {
namespace {

// The densest element copies 64 bytes and takes 3.
constexpr uint64_t kHighestRatio = 22;

// The low two bits of an element's first byte.
enum Element : uint8_t { kLiteral, kShortCopy, kCopy16, kCopy32 };

void expect(bool condition) {
  if (!condition) fail(Code::kDataLoss, "its Snappy-compressed data is damaged");
}

}  // namespace

std::string expand_snappy(std::string_view compressed) {
  ByteCursor input(compressed);
  const uint64_t size = input.varint();
  expect(size <= compressed.size() * kHighestRatio);
  std::string output;
  output.reserve(size);

  while (!input.at_end()) {
    const uint64_t tag = input.fixed(1);
    const uint64_t element = tag & 3;
    uint64_t length = (tag >> 2) + 1;
    if (element == kLiteral) {
      if (length > 60) length = input.fixed(length - 60) + 1;
      output += input.take(length);
      continue;
    }
    uint64_t distance = 0;
    if (element == kShortCopy) {
      length = ((tag >> 2) & 7) + 4;
      distance = (tag >> 5) << 8 | input.fixed(1);
    } else {
      distance = input.fixed(element == kCopy16 ? 2 : 4);
    }
    expect(distance > 0 && distance <= output.size());
    // A copy that is longer than its distance repeats itself.
    for (const size_t start = output.size() - distance; length > 0;) {
      const uint64_t count = std::min<uint64_t>(length, output.size() - start);
      output.append(output, start, count);
      length -= count;
    }
  }
  expect(output.size() == size);
  return output;
}

}  // namespace tenon
