// The memory that a model's weights are loaded into.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "tenon/tensor.h"

namespace tenon {

/// While an arena lives, the large tensors that its thread makes with `allocate_weight` lie side by
/// side on huge pages. Those fill faster than small pages, spare the TLB, and spread evenly over
/// the cache. Each tensor still has a buffer of its own, whose pages go back to the system with it.
class WeightArena {
 public:
  /// `bytes` is how much may be asked for. Only what is written takes memory.
  explicit WeightArena(int64_t bytes);
  /// An arena for the constants of a file that was read into `file`. Each part of `file` that
  /// `fill_weight` copies is discarded, so that no weight is in memory twice.
  explicit WeightArena(std::span<const std::byte> file);
  ~WeightArena();
  WeightArena(const WeightArena&) = delete;
  WeightArena& operator=(const WeightArena&) = delete;

  /// Where in the file a large tensor's elements were, if `fill_weight` copied them from there.
  std::optional<int64_t> offset_in_file(const Tensor& tensor) const;

 private:
  friend Tensor allocate_weight(DType dtype, const Shape& shape);
  friend void fill_weight(Tensor& weight, const void* bytes);
  class Mapping;

  /// An invalid tensor if there is no room.
  Tensor carve(int64_t bytes);

  WeightArena* const outer_;
  const int64_t size_;
  int64_t used_ = 0;
  std::shared_ptr<Mapping> mapping_;  // Made at first need.
  std::span<const std::byte> file_;
  std::map<const void*, int64_t> offsets_;  // By a tensor's first element.
};

/// As `uninitialized`, for a tensor that is likely to stay as long as its model. A float32 matrix
/// or filter gets the few more bytes that it needs to be packed where it is.
Tensor allocate_weight(DType dtype, const Shape& shape);

/// What `allocate_weight` takes of an arena for a tensor.
int64_t arena_bytes(DType dtype, const Shape& shape);

/// Copies `bytes` to all the elements of a plain tensor.
void fill_weight(Tensor& weight, const void* bytes);

}  // namespace tenon
