#pragma once

#include <optional>
#include <vector>

#include "base/threads.h"
#include "kernels/layout.h"
#include "tenon/tensor.h"

namespace tenon::kernels {

/// A plan for copying one selection of elements to another, for any dtype: a slice, a transpose, a
/// broadcast, a fill. Making it allocates; running it does not.
class StridedCopy {
 public:
  struct Axis {
    int64_t size = 1;
    int64_t from_stride = 1;
    int64_t to_stride = 1;
  };

  /// The layouts have the same sizes, axes of size 1 aside. `to` holds no element twice.
  StridedCopy(const Layout& from, const Layout& to);
  /// Fills the whole of a tensor, in row-major order.
  explicit StridedCopy(const Layout& from);

  /// The tensors may be the same one if the selections do not overlap. Throws if their dtypes
  /// differ, or if either is too small for its layout.
  void operator()(const Tensor& from, Tensor& to, const Threads& threads) const;

  /// Where the source starts, if both selections are one unbroken run, so that a view would do.
  std::optional<int64_t> contiguous_offset() const;

 private:
  void plan(std::vector<Axis> axes);
  void plan_tiles();
  template <class T>
  void copy_tiles(const T* from, T* to, int64_t begin, int64_t end) const;

  int64_t from_offset_ = 0;
  int64_t to_offset_ = 0;
  // The sizes that the tensors must have at least.
  int64_t from_extent_ = 0;
  int64_t to_extent_ = 0;
  // Two axes are cut into tiles that fit the cache. The loops over tiles end with those two.
  Axis rows_;
  Axis columns_;
  int64_t tile_rows_ = 1;
  int64_t tile_columns_ = 1;
  int64_t tile_count_ = 0;
  std::vector<Axis> loops_;
};

}  // namespace tenon::kernels
