// Runs of float32 products so small that setting up gemm.h's would take longer than they do.
#pragma once

#include "kernels/gemm.h"

namespace tenon::kernels {

/// Products of one shape, whose matrices lie at even steps.
struct TinyProducts {
  static constexpr int64_t kMostColumns = 16;
  static constexpr int64_t kMostDepth = 16;
  static constexpr int64_t kMostLeftElements = 100;

  static bool suits(int64_t rows, int64_t depth, int64_t columns) {
    return columns <= kMostColumns && depth <= kMostDepth && rows * depth <= kMostLeftElements;
  }
  /// About how long one takes.
  double cycles() const { return static_cast<double>(10 + rows * (depth + 2)); }

  int64_t rows;
  int64_t depth;
  int64_t columns;
  Matrix left;
  Matrix right;
  float* out;
  int64_t out_stride = columns;
  int64_t count = 1;
  int64_t left_step = 0;
  int64_t right_step = 0;
  int64_t out_step = 0;
};

void multiply(const TinyProducts& products);

}  // namespace tenon::kernels
