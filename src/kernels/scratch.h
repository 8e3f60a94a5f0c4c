#pragma once

#include <cstdint>
#include <vector>

#include "base/integers.h"

namespace tenon::kernels {

inline constexpr int64_t kFloatsPerCacheLine = 16;

/// Working memory that only grows. As a `thread_local`, it spares a warm run any allocation.
template <class T>
class Scratch {
 public:
  /// Room for `count` elements, from the start of a cache line. What was never written is zero.
  T* reserve(int64_t count) {
    const size_t size = static_cast<size_t>(count) + kCacheLine / sizeof(T);
    if (storage_.size() < size) storage_ = std::vector<T>(size);
    const auto address = reinterpret_cast<std::uintptr_t>(storage_.data());
    const size_t skipped = (kCacheLine - address % kCacheLine) / sizeof(T);
    return storage_.data() + skipped;
  }

 private:
  static constexpr size_t kCacheLine = 64;

  std::vector<T> storage_;
};

/// `count` zeros, which last until this thread asks for more.
inline const float* zeros(int64_t count) {
  thread_local Scratch<float> scratch;
  return scratch.reserve(count);
}

}  // namespace tenon::kernels
