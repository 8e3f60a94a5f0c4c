#include "codecs/crc32.h"

#include <zlib.h>

#ifdef __x86_64__
#include <wmmintrin.h>
#endif

namespace tenon {
namespace {

uint32_t zlib_crc32(std::string_view bytes, uint32_t before) {
  return static_cast<uint32_t>(
      crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

#ifdef __x86_64__

constexpr size_t kFoldedVectors = 8;
constexpr size_t kFoldedBytes = kFoldedVectors * sizeof(__m128i);

/// x to this power modulo the checksum's polynomial, with x^0 in bit 32.
constexpr int64_t folding_factor(size_t exponent) {
  constexpr uint32_t kZipPolynomial = 0xEDB88320;
  uint32_t power = 1U << 31;
  for (; exponent > 0; --exponent) power = (power >> 1) ^ ((power & 1) * kZipPolynomial);
  return int64_t{power} << 1;
}

// The bytes are a polynomial over GF(2), of which only the remainder matters. So a block can be
// multiplied by the power of x that moves it one block on, and added to the block that is there.
// In the end one block stands for them all, and zlib takes it from there.
__attribute__((target("pclmul"))) uint32_t folded_crc32(std::string_view bytes) {
  const auto vector_at = [&](size_t i) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes.data()) + i);
  };
  constexpr int64_t kForLowHalf = folding_factor(8 * kFoldedBytes + 32);
  constexpr int64_t kForHighHalf = folding_factor(8 * kFoldedBytes - 32);
  const __m128i factors = _mm_set_epi64x(kForHighHalf, kForLowHalf);
  __m128i block[kFoldedVectors];
  for (size_t i = 0; i < kFoldedVectors; ++i) block[i] = vector_at(i);
  block[0] ^= _mm_cvtsi32_si128(-1);  // The checksum's first state.
  for (bytes.remove_prefix(kFoldedBytes); bytes.size() >= kFoldedBytes;
       bytes.remove_prefix(kFoldedBytes)) {
#pragma GCC unroll 8
    for (size_t i = 0; i < kFoldedVectors; ++i) {
      block[i] = _mm_clmulepi64_si128(block[i], factors, 0x00) ^
                 _mm_clmulepi64_si128(block[i], factors, 0x11) ^ vector_at(i);
    }
  }
  // zlib inverts what it is given, so this starts from a state of zero.
  return zlib_crc32(bytes, zlib_crc32({reinterpret_cast<const char*>(block), kFoldedBytes}, ~0U));
}

#endif

}  // namespace

uint32_t zip_crc32(std::string_view bytes) {
#ifdef __x86_64__
  if (bytes.size() >= kFoldedBytes && __builtin_cpu_supports("pclmul")) return folded_crc32(bytes);
#endif
  return zlib_crc32(bytes, 0);
}

}  // namespace tenon
