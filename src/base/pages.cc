#include "base/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <memory>

namespace tenon {
namespace {

void advise_pages(void* start, size_t bytes, size_t page, int advice) {
  if (std::align(page, page, start, bytes) != nullptr) {
    ::madvise(start, bytes - bytes % page, advice);
  }
}

}  // namespace

int64_t page_size() { return ::sysconf(_SC_PAGESIZE); }

void prefer_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  advise_pages(start, bytes, kHugePageSize, MADV_HUGEPAGE);
#endif
}

void discard_pages(void* start, int64_t bytes) noexcept {
  advise_pages(start, bytes, page_size(), MADV_DONTNEED);
}

}  // namespace tenon
