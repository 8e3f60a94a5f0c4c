#include "kernels/reduction_plan.h"

#include <algorithm>

namespace tenon::kernels {
namespace {

// The most columns that one call of an inner loop takes.
constexpr int64_t kTileWidth = 256;
constexpr double kCyclesPerCall = 10;

/// A row is spread over many accumulators, and a column has only one.
int64_t chunk_length(int64_t inner) { return inner == 1 ? 4096 : 64; }

}  // namespace

ReductionPlan::ReductionPlan(const Reducer& first, const Reducer& later, const Shape& shape,
                             const std::vector<bool>& is_reduced, size_t element_size)
    : first_(first), later_(later), element_size_(static_cast<int64_t>(element_size)) {
  int64_t outer = shape.element_count();
  if (outer == 0) {
    Shape kept = shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (is_reduced[axis]) kept.set(axis, 1);
    }
    passes_.push_back({kept.element_count(), 0, 1, 1});
    return;
  }

  // Neighbouring axes that are reduced count as one. The innermost go first.
  int64_t inner = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    int64_t length = 1;
    for (; axis >= 0 && (is_reduced[axis] || shape[axis] == 1); --axis) length *= shape[axis];
    outer /= length;
    add_passes(outer, length, inner);
    if (axis < 0) break;
    outer /= shape[axis];
    inner *= shape[axis];
  }
  if (passes_.empty()) passes_.push_back({1, 1, inner, 1});
  for (size_t i = 0; i + 1 < passes_.size(); ++i) scratch_count_ += passes_[i].result_count();
}

void ReductionPlan::add_passes(int64_t outer, int64_t length, int64_t inner) {
  while (length > 1) {
    const int64_t chunk_count = ceil_div(length, chunk_length(inner));
    passes_.push_back({outer, length, inner, chunk_count});
    length = chunk_count;
  }
}

void ReductionPlan::run(const void* input, void* output, void* scratch,
                        const Threads& threads) const {
  const auto* from = static_cast<const std::byte*>(input);
  auto* unused = static_cast<std::byte*>(scratch);
  for (const Pass& pass : passes_) {
    const Reducer& reducer = &pass == &passes_.front() ? first_ : later_;
    if (&pass == &passes_.back()) {
      return run_pass(pass, reducer, from, static_cast<std::byte*>(output), threads);
    }
    run_pass(pass, reducer, from, unused, threads);
    from = unused;
    unused += pass.result_count() * element_size_;
  }
}

void ReductionPlan::run_pass(const Pass& pass, const Reducer& reducer, const std::byte* input,
                             std::byte* output, const Threads& threads) const {
  const int64_t chunk = std::min(pass.length, chunk_length(pass.inner));
  const int64_t tile_count = ceil_div(pass.inner, kTileWidth);
  const double cycles =
      static_cast<double>(chunk * std::min(pass.inner, kTileWidth)) * reducer.cycles +
      kCyclesPerCall;

  const auto reduce_whole_rows = [&](int64_t begin, int64_t end) {
    reducer.rows(input + begin * pass.length * element_size_, output + begin * element_size_,
                 end - begin, pass.length);
  };
  const auto reduce_tiles = [&](int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t result_row = tile / tile_count;
      const int64_t column = tile % tile_count * kTileWidth;
      const int64_t start = result_row % pass.chunk_count * chunk;
      const int64_t row = result_row / pass.chunk_count * pass.length + start;
      const int64_t length = std::min(chunk, pass.length - start);
      const std::byte* from = input + (row * pass.inner + column) * element_size_;
      std::byte* to = output + (result_row * pass.inner + column) * element_size_;
      if (pass.inner == 1) {
        reducer.rows(from, to, 1, length);
      } else {
        reducer.columns(from, to, std::min(kTileWidth, pass.inner - column), length, pass.inner);
      }
    }
  };

  if (pass.inner == 1 && pass.chunk_count == 1) {
    threads.for_ranges(pass.outer, cycles, reduce_whole_rows);
  } else {
    threads.for_ranges(pass.outer * pass.chunk_count * tile_count, cycles, reduce_tiles);
  }
}

}  // namespace tenon::kernels
