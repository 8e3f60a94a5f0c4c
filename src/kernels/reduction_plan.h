#pragma once

#include <vector>

#include "base/threads.h"
#include "kernels/reducer.h"
#include "tenon/shape.h"

namespace tenon::kernels {

/// A reduction over any set of axes, as a series of passes over one axis each.
///
/// A pass cuts a long axis into chunks of a fixed length, and leaves their results to the next
/// pass. So sums form a tree that keeps rounding errors small, whatever the number of threads.
class ReductionPlan {
 public:
  /// `first` reduces the input's elements, and `later` reduces partial results.
  ReductionPlan(const Reducer& first, const Reducer& later, const Shape& shape,
                const std::vector<bool>& is_reduced, size_t element_size);

  /// How many elements of scratch `run` needs.
  int64_t scratch_count() const { return scratch_count_; }

  void run(const void* input, void* output, void* scratch, const Threads& threads) const;

 private:
  /// From [outer, length, inner] to [outer, chunk_count, inner].
  struct Pass {
    int64_t outer;
    int64_t length;
    int64_t inner;
    int64_t chunk_count;

    int64_t result_count() const { return outer * chunk_count * inner; }
  };

  void add_passes(int64_t outer, int64_t length, int64_t inner);
  void run_pass(const Pass& pass, const Reducer& reducer, const std::byte* input, std::byte* output,
                const Threads& threads) const;

  Reducer first_;
  Reducer later_;
  int64_t element_size_;
  std::vector<Pass> passes_;
  int64_t scratch_count_ = 0;
};

}  // namespace tenon::kernels
