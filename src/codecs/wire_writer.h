// Writing protobuf's wire format.
//
//   const std::string dim = WireWriter().integer(kSize, 3).bytes(kName, "rows").take();
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "codecs/wire.h"

namespace tenon {

/// Appends fields to a message. Throws `Code::kResourceExhausted` if that would pass 2 GB, which no
/// protobuf reader accepts.
class WireWriter {
 public:
  /// An integer, enum or bool.
  WireWriter& integer(uint32_t number, int64_t value);
  WireWriter& float32(uint32_t number, float value);
  /// A string, a nested message or packed numbers.
  WireWriter& bytes(uint32_t number, std::string_view value);
  /// An entry of a map from strings to strings or messages.
  WireWriter& map_entry(uint32_t number, std::string_view key, std::string_view value);
  /// Fields that are encoded already.
  WireWriter& fields(std::string_view wire);
  /// The fields of `message` whose numbers `is_wanted` accepts.
  WireWriter& fields(std::string_view message, FunctionRef<bool(uint32_t)> is_wanted);

  std::string take() { return std::exchange(wire_, {}); }

 private:
  void check_room(size_t size) const;

  std::string wire_;
};

}  // namespace tenon
