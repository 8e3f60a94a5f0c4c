// The little-endian numbers and varints of which checkpoint files are made.
#pragma once

#include <string>
#include <string_view>

#include "base/integers.h"

namespace tenon {

/// Reads bytes from the front. Throws `Code::kDataLoss` on reaching past their end.
class ByteCursor {
 public:
  explicit ByteCursor(std::string_view bytes) : rest_(bytes) {}

  bool at_end() const { return rest_.empty(); }
  std::string_view take(uint64_t count);
  /// A number of `width` bytes, at most 8.
  uint64_t fixed(uint64_t width);
  uint64_t varint();

 private:
  std::string_view rest_;
};

void append_fixed(std::string& bytes, uint64_t value, int width);
void append_varint(std::string& bytes, uint64_t value);

}  // namespace tenon
