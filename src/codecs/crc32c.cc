#include "codecs/crc32c.h"

#include <array>
#include <cstring>

#if defined(__x86_64__)
#include <nmmintrin.h>
#define TENON_CRC_TARGET __attribute__((target("sse4.2")))
#elif defined(__aarch64__) && defined(__linux__) && (!defined(__clang__) || __clang_major__ >= 16)
#include <arm_acle.h>
#include <sys/auxv.h>
#define TENON_CRC_TARGET __attribute__((target("+crc")))
#endif

namespace tenon {
namespace {

// A state is a polynomial over GF(2) modulo this one, with x^0 in the highest bit.
constexpr uint32_t kPolynomial = 0x82F63B78;

constexpr uint32_t times_x(uint32_t state) { return (state >> 1) ^ ((state & 1) * kPolynomial); }

// kTables[k][b] is the state after the byte b and then k zero bytes.
constexpr auto kTables = [] {
  std::array<std::array<uint32_t, 256>, 8> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t state = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) state = times_x(state);
      table[byte] = state;
    }
  }
  return tables;
}();

uint64_t word_at(const char* bytes) {
  static_assert(std::endian::native == std::endian::little);
  uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof(word));
  return word;
}

#ifdef TENON_CRC_TARGET

#ifdef __x86_64__
bool has_crc_instruction() { return __builtin_cpu_supports("sse4.2"); }
TENON_CRC_TARGET uint32_t add_word(uint32_t state, const char* bytes) {
  return static_cast<uint32_t>(_mm_crc32_u64(state, word_at(bytes)));
}
#else
bool has_crc_instruction() { return (getauxval(AT_HWCAP) & HWCAP_CRC32) != 0; }
TENON_CRC_TARGET uint32_t add_word(uint32_t state, const char* bytes) {
  return __crc32cd(state, word_at(bytes));
}
#endif

constexpr uint32_t multiply(uint32_t a, uint32_t b) {
  uint32_t product = 0;
  for (; a != 0; a <<= 1, b = times_x(b)) product ^= (a >> 31) * b;
  return product;
}

constexpr size_t kStripe = size_t{1} << 13;

// x^(8 kStripe): the factor by which a stripe of zero bytes multiplies a state.
constexpr uint32_t kSkipStripe = [] {
  uint32_t power = times_x(1U << 31);
  for (size_t exponent = 1; exponent < 8 * kStripe; exponent *= 2) power = multiply(power, power);
  return power;
}();

// The instruction takes three cycles but can start in each, so three stripes go side by side.
TENON_CRC_TARGET uint32_t hardware_crc32c(std::string_view bytes, uint32_t before) {
  uint32_t state = ~before;
  for (; bytes.size() >= 3 * kStripe; bytes.remove_prefix(3 * kStripe)) {
    uint32_t second = 0;
    uint32_t third = 0;
    for (const char* word = bytes.data(); word != bytes.data() + kStripe; word += 8) {
      state = add_word(state, word);
      second = add_word(second, word + kStripe);
      third = add_word(third, word + 2 * kStripe);
    }
    state = multiply(multiply(state, kSkipStripe) ^ second, kSkipStripe) ^ third;
  }
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) state = add_word(state, bytes.data());
  return portable_crc32c(bytes, ~state);
}

#endif

}  // namespace

uint32_t portable_crc32c(std::string_view bytes, uint32_t before) {
  uint32_t state = ~before;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    const uint64_t word = word_at(bytes.data()) ^ state;
    state = 0;
    for (int i = 0; i < 8; ++i) state ^= kTables[7 - i][(word >> (8 * i)) & 0xFF];
  }
  for (const char byte : bytes) state = (state >> 8) ^ kTables[0][(state ^ byte) & 0xFF];
  return ~state;
}

uint32_t crc32c(std::string_view bytes, uint32_t before) {
#ifdef TENON_CRC_TARGET
  if (has_crc_instruction()) return hardware_crc32c(bytes, before);
#endif
  return portable_crc32c(bytes, before);
}

}  // namespace tenon
