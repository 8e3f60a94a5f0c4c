#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "base/integers.h"

namespace tenon::core {

/// A static table whose entries are made when they are first asked for, and are never freed. It
/// takes no lock, so two threads may both make an entry, of which one is kept.
template <class T, size_t kSize>
class LazyArray {
 public:
  /// `make()` gives a `std::unique_ptr<T>`.
  template <class Make>
  const T& get(size_t index, const Make& make) {
    const T* entry = entries_[index].load(std::memory_order_acquire);
    if (entry != nullptr) [[likely]] {
      return *entry;
    }
    std::unique_ptr<T> made = make();
    return entries_[index].compare_exchange_strong(entry, made.get()) ? *made.release() : *entry;
  }

 private:
  std::array<std::atomic<const T*>, kSize> entries_ = {};
};

}  // namespace tenon::core
