#include "kernels/low_precision/instructions.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace tenon::kernels::low_precision {
namespace {

#if defined(__x86_64__)

bool may_use_tiles() {
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr int kTileData = 18;               // XFEATURE_XTILEDATA
  return ::syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

Instructions detect() {
  const auto bit = [](unsigned word, int position) { return (word >> position & 1U) != 0; };
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  Instructions found;
  if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) == 0) return found;
  found.avx512_vnni = bit(ecx, 11);
  const bool has_tiles = bit(edx, 22) && bit(edx, 24) && bit(edx, 25);
  if (eax < 1) return found;
  __cpuid_count(7, 1, eax, ebx, ecx, edx);
  found.avx_vnni = bit(eax, 4);
  found.avx512_bf16 = bit(eax, 5);
  found.amx = has_tiles && found.avx512_bf16 && may_use_tiles();
  return found;
}

#elif defined(__aarch64__)

Instructions detect() { return {.neon_dot = (::getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0}; }

#else

Instructions detect() { return {}; }

#endif

}  // namespace

const Instructions& instructions() {
  static const Instructions found = detect();
  return found;
}

}  // namespace tenon::kernels::low_precision
