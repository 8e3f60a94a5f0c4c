#include "ops/text/hashes.h"

#include <farmhash.h>

#include <algorithm>
#include <bit>

namespace tenon::core {
namespace {

constexpr uint64_t kMurmurFactor = 0xC6A4A7935BD1E995;

uint64_t fold(uint64_t bits) { return bits ^ bits >> 47; }

uint64_t murmur_absorb(uint64_t state, uint64_t word) {
  return (state ^ fold(word * kMurmurFactor) * kMurmurFactor) * kMurmurFactor;
}

uint64_t murmur_finish(uint64_t state) { return fold(fold(state) * kMurmurFactor); }

// Removes up to eight bytes, and reads them as a little-endian number.
uint64_t take_word(std::string_view& bytes) {
  const size_t size = std::min<size_t>(bytes.size(), 8);
  uint64_t word = 0;
  for (size_t i = 0; i < size; ++i) word |= uint64_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
  bytes.remove_prefix(size);
  return word;
}

struct SipState {
  uint64_t a, b, c, d;

  void mix(int rounds) {
    for (int round = 0; round < rounds; ++round) {
      a += b;
      c += d;
      b = std::rotl(b, 13) ^ a;
      d = std::rotl(d, 16) ^ c;
      a = std::rotl(a, 32) + d;
      c += b;
      b = std::rotl(b, 17) ^ c;
      d = std::rotl(d, 21) ^ a;
      c = std::rotl(c, 32);
    }
  }

  void absorb(uint64_t word) {
    d ^= word;
    mix(2);
    a ^= word;
  }
};

}  // namespace

uint64_t fingerprint(std::string_view bytes) {
  return util::Fingerprint64(bytes.data(), bytes.size());
}

uint64_t combine_fingerprints(uint64_t first, uint64_t second) {
  return murmur_finish(murmur_absorb(first ^ kMurmurFactor, second));
}

uint64_t murmur_hash(std::string_view bytes) {
  uint64_t state = 0xDECAFCAFFE ^ bytes.size() * kMurmurFactor;
  while (bytes.size() >= 8) state = murmur_absorb(state, take_word(bytes));
  if (!bytes.empty()) state = (state ^ take_word(bytes)) * kMurmurFactor;
  return murmur_finish(state);
}

uint64_t sip_hash(uint64_t key0, uint64_t key1, std::string_view bytes) {
  SipState state{key0 ^ 0x736F6D6570736575, key1 ^ 0x646F72616E646F6D, key0 ^ 0x6C7967656E657261,
                 key1 ^ 0x7465646279746573};
  const uint64_t length_mark = uint64_t{bytes.size()} << 56;
  while (bytes.size() >= 8) state.absorb(take_word(bytes));
  state.absorb(take_word(bytes) | length_mark);
  state.c ^= 0xFF;
  state.mix(4);
  return state.a ^ state.b ^ state.c ^ state.d;
}

}  // namespace tenon::core
