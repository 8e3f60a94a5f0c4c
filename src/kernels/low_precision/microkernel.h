// The innermost loops of products in bfloat16 and int8, one for each instruction that can do them.
//
// All read their weights as *words* of 32 bits. A word holds two bfloat16 or four int8 weights of
// one column that follow each other along the depth, which is what every processor's dot product
// instructions take. A panel holds `panel_columns` columns, a row of words at a time.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "base/integers.h"
#include "tenon/precision.h"

namespace tenon::kernels::low_precision {

/// The most rows and columns that a microkernel is given at once.
inline constexpr int64_t kGroupRows = 32;
inline constexpr int64_t kGroupColumns = 256;

/// The numbers in which a microkernel reads its left operand.
enum class LeftFormat : uint8_t { kFloat32, kBFloat16, kUInt8, kInt8 };

inline int64_t element_bytes(LeftFormat format) {
  return format == LeftFormat::kFloat32 ? 4 : format == LeftFormat::kBFloat16 ? 2 : 1;
}

inline bool is_integer(LeftFormat format) { return element_bytes(format) == 1; }

inline int64_t weights_per_word(Precision precision) {
  return precision == Precision::kBFloat16 ? 2 : 4;
}

/// Computes `sums = left * weights`. The sums are int32 if the left operand's numbers are integers,
/// and otherwise float32.
struct Job {
  /// `kGroupRows` rows may be read, however few are used.
  const std::byte* left;
  int64_t left_stride;  // In bytes.
  /// If there are any, a row is in this many pieces of equal length, each so many bytes from where
  /// the row would start.
  std::span<const int64_t> runs = {};
  int64_t rows;
  const uint32_t* weights;  // Panels, one after another.
  int64_t words;            // Along the depth.
  int64_t columns;
  /// Has room for `kGroupRows` rows of whole panels.
  float* sums;
  int64_t sums_stride;
  /// Memory to bring into the cache meanwhile, by `prefetch_interleaved`.
  std::uintptr_t upcoming = 0;
  int64_t upcoming_bytes = 0;
};

struct Microkernel {
  std::string_view name;
  Precision precision;
  LeftFormat left;
  int64_t panel_columns;
  void (*multiply)(const Job& job);
  /// The depth is filled up with zeros to a multiple of this many words.
  int64_t word_step = 1;
  /// Whether the instruction adds two products in 16 bits. That cannot overflow if the two weights
  /// add up to 128 at most, which packing then ensures.
  bool limits_pairs = false;
  /// Whether a job may have `runs`, each a multiple of `word_step` words.
  bool reads_runs = false;
  /// If set, a thread calls these before and after a series of jobs.
  void (*acquire)() = nullptr;
  void (*release)() = nullptr;
};

/// Those that this processor can run on the SIMD target now in use, the fastest first. The last is
/// the portable one, which widens the weights and multiplies in float32.
std::vector<const Microkernel*> microkernels(Precision precision);

/// The fastest for bfloat16, or null if the processor has no instruction for that.
const Microkernel* bfloat16_microkernel();

}  // namespace tenon::kernels::low_precision
