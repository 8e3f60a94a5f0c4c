#pragma once

#include <string_view>

#include "ops/tokenizers/flat_table.h"

namespace tenon::core {

/// A map from byte strings to numbers, as a double array in the layout of the library darts-clone.
/// SentencePiece and the fast tokenizers store theirs so. It borrows the array, and checks each
/// access.
class Trie {
 public:
  /// A position in the array, with the 32 bits that lie there.
  struct Cursor {
    uint32_t index;
    uint32_t unit;

    bool ends_key() const { return (unit & 0x100) != 0; }
    /// A unit that holds a key's value has the top bit, and so matches no byte.
    uint32_t label() const { return unit & 0x800000FF; }
    /// Where the key's value lies. The child for a byte lies at this position XOR that byte.
    uint32_t children() const { return index ^ ((unit >> 10) << ((unit & 0x200) != 0 ? 8 : 0)); }
  };

  explicit Trie(FlatArray<uint32_t> units) : units_(units) {}

  size_t size() const { return units_.size(); }
  Cursor at(uint32_t index) const { return {index, units_[index]}; }
  Cursor root() const { return at(0); }

  /// Moves along these bytes. If no key goes on so, returns false and leaves the cursor.
  bool advance(Cursor& cursor, std::string_view bytes) const {
    Cursor next = cursor;
    for (const char byte : bytes) {
      next = at(next.children() ^ static_cast<uint8_t>(byte));
      if (next.label() != static_cast<uint8_t>(byte)) return false;
    }
    cursor = next;
    return true;
  }

  /// The value of the key that ends at the cursor.
  uint32_t value(Cursor cursor) const { return units_[cursor.children()] & 0x7FFFFFFF; }

  /// Calls `visit(length, value)` for each key that begins the text, from the shortest on. Returns
  /// the number of bytes that it read.
  template <class Visit>
  size_t for_each_prefix(std::string_view text, const Visit& visit) const {
    size_t length = 0;
    if (size() == 0) return length;
    for (Cursor cursor = root(); length < text.size() && advance(cursor, {&text[length], 1});) {
      ++length;
      if (cursor.ends_key()) visit(length, value(cursor));
    }
    return length;
  }

 private:
  FlatArray<uint32_t> units_;
};

}  // namespace tenon::core
