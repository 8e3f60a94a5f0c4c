// Containers that a model can grow for as long as it likes, and so count against `memory_bytes`.
#pragma once

#include <memory>
#include <vector>

#include "base/limits.h"

namespace tenon {

template <class T>
struct CountedAllocator {
  using value_type = T;  // NOLINT(readability-identifier-naming)

  CountedAllocator() = default;
  template <class Other>
  CountedAllocator(const CountedAllocator<Other>& /*other*/) {}

  static T* allocate(size_t count) {
    check_allocation(static_cast<int64_t>(count), kItemBytes, "a list, table or dataset");
    take_memory(bytes_of(count));
    try {
      return std::allocator<T>().allocate(count);
    } catch (...) {
      give_back_memory(bytes_of(count));
      throw;
    }
  }

  static void deallocate(T* items, size_t count) noexcept {
    std::allocator<T>().deallocate(items, count);
    give_back_memory(bytes_of(count));
  }

  friend bool operator==(CountedAllocator, CountedAllocator) = default;

 private:
  static constexpr size_t kItemBytes = sizeof(T);  // NOLINT(bugprone-sizeof-expression)

  static int64_t bytes_of(size_t count) { return static_cast<int64_t>(count * kItemBytes); }
};

template <class T>
using CountedVector = std::vector<T, CountedAllocator<T>>;

}  // namespace tenon
