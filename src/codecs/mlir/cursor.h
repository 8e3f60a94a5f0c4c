// The numbers of which MLIR bytecode is made.
#pragma once

#include <bit>
#include <string_view>

#include "base/fail.h"
#include "codecs/byte_cursor.h"

namespace tenon::mlir {

/// Reads bytes from the front. Throws `Code::kDataLoss` on reaching past their end.
class Cursor {
 public:
  struct Flagged {
    uint64_t number;
    bool flag;
  };

  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  bool at_end() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) fail(Code::kDataLoss, "the bytecode is cut short");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }
  uint8_t byte() { return static_cast<uint8_t>(take(1)[0]); }

  /// The trailing zeros of the first byte tell how many bytes follow it.
  uint64_t varint() {
    const uint8_t first = byte();
    const int more = std::countr_zero(first);
    const uint64_t following = more == 0 ? 0 : ByteCursor(take(more)).fixed(more);
    return more == 8 ? following : (following << 8 | first) >> (more + 1);
  }
  int64_t signed_varint() {
    const uint64_t zigzag = varint();
    return static_cast<int64_t>(zigzag >> 1 ^ (0 - (zigzag & 1)));
  }
  /// A varint whose lowest bit is a flag.
  Flagged flagged() {
    const uint64_t both = varint();
    return {both >> 1, (both & 1) != 0};
  }
  /// The length of a list, each of whose items takes a byte or more.
  size_t count() {
    const uint64_t number = varint();
    if (number > rest_.size()) fail(Code::kDataLoss, "a list is longer than the bytecode");
    return number;
  }
  std::string_view blob() { return take(varint()); }

 private:
  std::string_view rest_;
};

/// The item of a table that the bytecode refers to.
template <class Table>
auto& entry_at(Table& table, uint64_t index) {
  if (index >= table.size()) fail(Code::kDataLoss, "an index is past the end of its table");
  return table[index];
}

}  // namespace tenon::mlir
