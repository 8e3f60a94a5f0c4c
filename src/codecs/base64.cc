#include "codecs/base64.h"

#include <array>

#include "base/fail.h"
#include "base/integers.h"

namespace tenon {
namespace {

struct Base64Table {
  constexpr explicit Base64Table(std::string_view all) : digits(all) {
    values.fill(-1);
    for (int8_t value = 0; value < 64; ++value) values[digits[value]] = value;
  }

  std::string_view digits;
  std::array<int8_t, 256> values{};  // By byte, with -1 for one that is no digit.
};

constexpr Base64Table kStandardBase64(
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/");
constexpr Base64Table kWebSafeBase64(
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_");

const Base64Table& base64_table(Base64Alphabet alphabet) {
  return alphabet == Base64Alphabet::kStandard ? kStandardBase64 : kWebSafeBase64;
}

}  // namespace

std::string encode_base64(std::string_view bytes, Base64Alphabet alphabet, bool pad) {
  const std::string_view digits = base64_table(alphabet).digits;
  std::string text;
  uint32_t bits = 0;
  int count = 0;
  for (const char byte : bytes) {
    bits = bits << 8 | static_cast<uint8_t>(byte);
    for (count += 8; count >= 6; count -= 6) text += digits[bits >> (count - 6) & 63];
  }
  if (count > 0) text += digits[bits << (6 - count) & 63];
  if (pad) text.resize(round_up(std::ssize(text), 4), '=');
  return text;
}

std::string decode_base64(std::string_view text, Base64Alphabet alphabet) {
  const auto& values = base64_table(alphabet).values;
  const char* const name = alphabet == Base64Alphabet::kStandard
                               ? "base64"
                               : "web-safe base64, which has - and _ for + and /";
  if (text.size() % 4 == 0 && text.ends_with('=')) text.remove_suffix(text.ends_with("==") ? 2 : 1);
  require(text.size() % 4 != 1, "base64 text cannot have {} digits", text.size());
  std::string bytes;
  bytes.reserve(text.size() / 4 * 3 + 2);
  uint32_t bits = 0;
  int count = 0;
  for (const char digit : text) {
    const auto byte = static_cast<uint8_t>(digit);
    require(values[byte] >= 0, "the byte {:#04x} is not a digit of {}", byte, name);
    bits = bits << 6 | values[byte];
    count += 6;
    if (count >= 8) {
      count -= 8;
      bytes += static_cast<char>(bits >> count);
    }
  }
  return bytes;
}

}  // namespace tenon
