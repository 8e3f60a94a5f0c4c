// Fetching weights that are too large for the cache, and are each used only a few times.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tenon::kernels {

/// How far ahead of their use such weights are asked for, in bytes.
inline constexpr std::uintptr_t kStreamingDistance = 32 << 10;

/// Brings a cache line into the L2 cache. The address need not exist.
inline void prefetch_line(std::uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

/// Called for every `kStep` bytes of some memory in turn, this prefetches all those places, but in
/// an order that takes turns between eight pages. The processor then follows eight streams at once,
/// and one core reads memory a third faster than along a single one.
template <std::uintptr_t kStep = 64>
inline void prefetch_interleaved(std::uintptr_t address) {
  constexpr std::uintptr_t kPage = 4096;
  constexpr std::uintptr_t kPages = kStreamingDistance / kPage;
  const std::uintptr_t turn = address % kStreamingDistance / kStep;
  const std::uintptr_t block = address - address % kStreamingDistance;
  prefetch_line(block + turn % kPages * kPage + turn / kPages * kStep);
}

}  // namespace tenon::kernels
