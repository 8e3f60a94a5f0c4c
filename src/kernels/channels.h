#pragma once

#include <algorithm>

#include "base/threads.h"
#include "tensor/shapes.h"

namespace tenon::kernels {

/// Calls `visit(index, channel)` for each element of a tensor whose channels are `split`'s axis.
/// The inner loop is one that compilers vectorise, wherever that axis is.
template <class Visit>
void for_each_in_channel(AxisSplit split, double cycles_per_element, const Threads& threads,
                         const Visit& visit) {
  if (split.length == 0 || split.inner == 0) return;
  if (split.inner == 1) {
    const double cycles = cycles_per_element * static_cast<double>(split.length);
    return threads.for_ranges(split.outer, cycles, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        for (int64_t c = 0; c < split.length; ++c) visit(row * split.length + c, c);
      }
    });
  }
  const int64_t count = split.outer * split.length * split.inner;
  threads.for_ranges(count, cycles_per_element, [&](int64_t begin, int64_t end) {
    while (begin < end) {
      const int64_t plane = begin / split.inner;
      const int64_t channel = plane % split.length;
      const int64_t stop = std::min(end, (plane + 1) * split.inner);
      for (; begin < stop; ++begin) visit(begin, channel);
    }
  });
}

}  // namespace tenon::kernels
