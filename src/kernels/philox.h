// The Philox 4x32-10 generator, and distributions that consume its words as TensorFlow's do.
#pragma once

#include <array>
#include <span>

#include "base/integers.h"
#include "base/threads.h"

namespace tenon::kernels {

/// A stream of random words, four for each value of a 128-bit counter.
class Philox {
 public:
  Philox(uint64_t key, uint64_t counter_low, uint64_t counter_high)
      : key_(key), low_(counter_low), high_(counter_high) {}

  /// The stream that starts `blocks` counter values later.
  Philox skipped(uint64_t blocks) const {
    return {key_, low_ + blocks, high_ + (low_ + blocks < low_ ? 1 : 0)};
  }

  uint32_t next32() {
    if (used_ == block_.size()) refill();
    return block_[used_++];
  }
  /// Two words, the low one first.
  uint64_t next64() {
    const uint64_t low = next32();
    return low | uint64_t{next32()} << 32;
  }
  /// A number in [0, 1), from two words.
  double next_double();

 private:
  void refill();

  uint64_t key_;
  uint64_t low_;
  uint64_t high_;
  std::array<uint32_t, 4> block_{};
  size_t used_ = block_.size();
};

/// No distribution uses more counter values than this for each number that it makes.
inline constexpr uint64_t kBlocksPerSample = 256;

// The results of these do not depend on the number of threads.

/// Multiples of 2^-`bits` in [0, 1). `bits` is at most 23.
void fill_uniform(const Philox& stream, int bits, std::span<float> out, const Threads& threads);
void fill_uniform(const Philox& stream, std::span<double> out, const Threads& threads);

/// Standard normal numbers. If `truncated`, those of magnitude 2 or more are drawn again.
void fill_normal(const Philox& stream, bool truncated, std::span<float> out,
                 const Threads& threads);
void fill_normal(const Philox& stream, bool truncated, std::span<double> out,
                 const Threads& threads);

/// Integers from `low` up to `low + range`, wrapping around. A range of 0 means every value.
void fill_integers(const Philox& stream, uint32_t low, uint32_t range, std::span<uint32_t> out,
                   const Threads& threads);
void fill_integers(const Philox& stream, uint64_t low, uint64_t range, std::span<uint64_t> out,
                   const Threads& threads);

}  // namespace tenon::kernels
