// Advice to the system about pages of memory. Each function affects only the whole pages that lie
// inside its range.
#pragma once

#include "base/integers.h"

namespace tenon {

inline constexpr int64_t kHugePageSize = int64_t{2} << 20;

int64_t page_size();

/// Huge pages make a large block much quicker to fill for the first time, and spare the TLB.
void prefer_huge_pages(void* start, int64_t bytes);

/// Gives the pages back to the system, and so loses their contents. The addresses stay valid.
void discard_pages(void* start, int64_t bytes) noexcept;

}  // namespace tenon
