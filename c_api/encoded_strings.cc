#include "c_api/encoded_strings.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <optional>

#include "c_api/boundary.h"
#include "codecs/wire.h"

using namespace tenon;
using namespace tenon::c_api;

namespace tenon::c_api {
namespace {

/// A flag, by the string's hash, that `TF_StringEncode` sets. A program that was built for
/// TF_TString never sets one, since its TensorFlow has no such function.
std::atomic<bool>& was_encoded(std::string_view string) {
  static std::array<std::atomic<bool>, 1 << 16> flags;
  return flags[std::hash<std::string_view>()(string) % flags.size()];
}

/// Removes a varint length, and a string of that length, from the front of `encoded`.
std::optional<std::string_view> take_string(std::string_view& encoded) {
  uint64_t size = 0;
  try {
    size = take_varint(encoded);
  } catch (const Error&) {
    return std::nullopt;
  }
  if (size > encoded.size()) return std::nullopt;
  const std::string_view string = encoded.substr(0, size);
  encoded.remove_prefix(size);
  return string;
}

}  // namespace

bool read_encoded_strings(std::string_view bytes, std::span<std::string> strings) {
  // Bytes of just this length may be valid in both layouts, since an emptied TF_TString keeps its
  // capacity and its pointer. What counts then is whether TF_StringEncode wrote them.
  const bool fits_tstrings = bytes.size() == strings.size() * sizeof(TF_TString);
  const size_t table_size = strings.size() * sizeof(uint64_t);
  std::string_view rest = bytes.substr(std::min(table_size, bytes.size()));
  if (rest.empty()) return false;
  for (size_t i = 0; i < strings.size(); ++i) {
    uint64_t offset = 0;
    std::memcpy(&offset, bytes.data() + i * sizeof offset, sizeof offset);
    if (offset != bytes.size() - table_size - rest.size()) return false;
    const std::optional<std::string_view> string = take_string(rest);
    if (!string || (fits_tstrings && !was_encoded(*string))) return false;
    strings[i] = *string;
  }
  return rest.empty();
}

}  // namespace tenon::c_api

size_t TF_StringEncodedSize(size_t size) {
  size_t total = size + 1;
  for (size_t rest = size >> 7; rest > 0; rest >>= 7) ++total;
  return total;
}

size_t TF_StringEncode(const char* data, size_t size, char* encoded, size_t room,
                       TF_Status* status) {
  return guard(status, [&] {
    const std::string_view string = bytes_of(data, size, "the string");
    const size_t needed = TF_StringEncodedSize(size);
    require(needed <= room, "the string needs {} bytes, but there is room for {}", needed, room);
    char* next = &deref(encoded, "the destination");
    for (; size > 0x7f; size >>= 7) *next++ = static_cast<char>(size | 0x80);
    *next++ = static_cast<char>(size);
    std::ranges::copy(string, next);
    was_encoded(string) = true;
    return needed;
  });
}

size_t TF_StringDecode(const char* encoded, size_t room, const char** data, size_t* size,
                       TF_Status* status) {
  return guard(status, [&] {
    std::string_view rest = bytes_of(encoded, room, "the encoded string");
    const std::optional<std::string_view> string = take_string(rest);
    require(string.has_value(), "the encoded string is cut short");
    deref(data, "the place for the string") = string->data();
    deref(size, "the place for the size") = string->size();
    return room - rest.size();
  });
}
