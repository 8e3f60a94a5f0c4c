// Fetching weights that are too large for the cache, and are each used only a few times.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tenon::kernels {

/// How far ahead of their use such weights are asked for, in bytes.
inline constexpr std::uintptr_t kStreamingDistance = 32 << 10;

/// Called for each cache line of some memory in turn, this brings all of it into the L2 cache, but
/// in an order that takes turns between eight pages. The processor then follows eight streams at
/// once, and one core reads memory a third faster than along a single one. The address need not
/// exist.
inline void prefetch_interleaved(std::uintptr_t address) {
  constexpr std::uintptr_t kLine = 64;
  constexpr std::uintptr_t kPage = 4096;
  constexpr std::uintptr_t kPages = kStreamingDistance / kPage;
  const std::uintptr_t line = address % kStreamingDistance / kLine;
  const std::uintptr_t block = address - address % kStreamingDistance;
  const std::uintptr_t chosen = block + line % kPages * kPage + line / kPages * kLine;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(chosen), 0, 2);
}

}  // namespace tenon::kernels
