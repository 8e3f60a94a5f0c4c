#include "base/float_mode.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace tenon {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kMode = 0x9fc0;  // MXCSR's default, with flush-to-zero and denormals-are-zero.
uint64_t read_mode() { return _mm_getcsr(); }
void write_mode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr uint64_t kMode = 1U << 24;  // FPCR's default, with flush-to-zero.
uint64_t read_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void write_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
constexpr uint64_t kMode = 0;
uint64_t read_mode() { return 0; }
void write_mode(uint64_t) {}
#endif

}  // namespace

// The whole mode is set, since a host may round otherwise, or trap on a division by zero.
FlushDenormals::FlushDenormals() : saved_(read_mode()) { write_mode(kMode); }

FlushDenormals::~FlushDenormals() { write_mode(saved_); }

}  // namespace tenon
