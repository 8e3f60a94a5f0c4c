#include "kernels/strided_copy.h"

#include <algorithm>
#include <array>
#include <type_traits>

#include "kernels/transpose.h"
#include "tensor/tensors.h"
#include "tensor/text_meter.h"

namespace tenon::kernels {
namespace {

using Axis = StridedCopy::Axis;

constexpr int64_t kTileSide = 64;
constexpr int64_t kTileElements = kTileSide * kTileSide;
// A shorter row does not repay starting a loop or calling memcpy.
constexpr int64_t kShortRow = 8;
// Every loop but the two over tiles at least doubles a count of elements that fits 63 bits.
constexpr size_t kMostLoops = 64;

/// Pairs the axes that have other than one position.
std::vector<Axis> paired_axes(const Layout& from, const Layout& to) {
  std::vector<Axis> axes;
  axes.reserve(from.axes().size());
  for (const auto& [size, stride] : from.axes()) {
    if (size != 1) axes.push_back({size, stride});
  }
  auto next = axes.begin();
  bool is_paired = true;
  for (const auto& [size, stride] : to.axes()) {
    if (size == 1) continue;
    is_paired = is_paired && next != axes.end() && next->size == size;
    if (is_paired) next++->to_stride = stride;
  }
  if (!is_paired || next != axes.end()) fail(Code::kInternal, "a copy's layouts differ in size");
  return axes;
}

/// Joins neighbouring axes that both sides walk as one.
void collapse(std::vector<Axis>& axes) {
  size_t kept = 0;
  for (const Axis& axis : axes) {
    if (kept > 0 && axes[kept - 1].from_stride == axis.size * axis.from_stride &&
        axes[kept - 1].to_stride == axis.size * axis.to_stride) {
      axes[kept - 1] = {axes[kept - 1].size * axis.size, axis.from_stride, axis.to_stride};
    } else {
      axes[kept++] = axis;
    }
  }
  axes.resize(kept);
}

template <class T>
void copy_row(const T* from, T* to, const Axis& row) {
  if (row.to_stride == 1 && row.from_stride == 1) {
    std::copy_n(from, row.size, to);
  } else if (row.to_stride == 1 && row.from_stride == 0) {
    std::fill_n(to, row.size, *from);
  } else {
    const auto [size, from_stride, to_stride] = row;
    for (int64_t i = 0; i < size; ++i) to[i * to_stride] = from[i * from_stride];
  }
}

template <class T>
void copy_tile(const T* from, T* to, Axis rows, Axis columns) {
  if constexpr (std::is_same_v<T, uint32_t>) {
    if (rows.from_stride == 1 && columns.to_stride == 1 && std::min(rows.size, columns.size) >= 4) {
      return transpose_words(from, columns.from_stride, to, rows.to_stride, columns.size,
                             rows.size);
    }
  }
  if (columns.size < kShortRow && rows.size > columns.size) std::swap(rows, columns);
  for (int64_t row = 0; row < rows.size; ++row) {
    copy_row(from + row * rows.from_stride, to + row * rows.to_stride, columns);
  }
}

}  // namespace

StridedCopy::StridedCopy(const Layout& from, const Layout& to)
    : from_offset_(from.offset()), to_offset_(to.offset()) {
  plan(paired_axes(from, to));
}

StridedCopy::StridedCopy(const Layout& from) : from_offset_(from.offset()) {
  std::vector<Axis> axes = paired_axes(from, from);
  int64_t stride = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    axis->to_stride = stride;
    stride = multiply_dims(stride, axis->size);
  }
  plan(std::move(axes));
}

void StridedCopy::plan(std::vector<Axis> axes) {
  if (std::ranges::any_of(axes, [](const Axis& axis) { return axis.size == 0; })) return;

  // The destination is written forwards and in order.
  from_extent_ = from_offset_ + 1;
  to_extent_ = to_offset_ + 1;
  for (Axis& axis : axes) {
    const int64_t from_reach = (axis.size - 1) * axis.from_stride;
    const int64_t to_reach = (axis.size - 1) * axis.to_stride;
    from_extent_ += std::max<int64_t>(from_reach, 0);
    to_extent_ += std::max<int64_t>(to_reach, 0);
    if (axis.to_stride < 0) {
      from_offset_ += from_reach;
      to_offset_ += to_reach;
      axis = {axis.size, -axis.from_stride, -axis.to_stride};
    }
  }
  std::ranges::sort(axes, std::greater(), &Axis::to_stride);
  collapse(axes);
  loops_ = std::move(axes);
  plan_tiles();
}

void StridedCopy::plan_tiles() {
  bool is_transpose = false;
  if (!loops_.empty()) {
    columns_ = loops_.back();
    loops_.pop_back();
  }
  if (!loops_.empty()) {
    // Where the source's rows run along another axis, square tiles keep both sides in the cache.
    auto rows = std::ranges::find(loops_, 1, &Axis::from_stride);
    is_transpose = rows != loops_.end() && columns_.from_stride > 1;
    if (!is_transpose) rows = loops_.end() - 1;
    rows_ = *rows;
    loops_.erase(rows);
  }
  const int64_t fewest_rows = is_transpose ? std::min(rows_.size, kTileSide) : 1;
  tile_columns_ = std::min(columns_.size, kTileElements / fewest_rows);
  tile_rows_ = std::min(rows_.size, kTileElements / tile_columns_);

  tile_count_ = 1;
  if (loops_.empty() && tile_rows_ == rows_.size && tile_columns_ == columns_.size) return;
  for (const auto& [axis, tile] : {std::pair(rows_, tile_rows_), {columns_, tile_columns_}}) {
    loops_.push_back({ceil_div(axis.size, tile), axis.from_stride * tile, axis.to_stride * tile});
  }
  for (const Axis& loop : loops_) tile_count_ *= loop.size;
}

template <class T>
void StridedCopy::copy_tiles(const T* from, T* to, int64_t begin, int64_t end) const {
  const int last = static_cast<int>(loops_.size()) - 1;
  std::array<int64_t, kMostLoops> position;
  int64_t from_at = 0;
  int64_t to_at = 0;
  int64_t rest = begin;
  for (int i = last; i >= 0; --i) {
    position[i] = rest % loops_[i].size;
    rest /= loops_[i].size;
    from_at += position[i] * loops_[i].from_stride;
    to_at += position[i] * loops_[i].to_stride;
  }

  Axis rows = rows_;
  Axis columns = columns_;
  for (int64_t tile = begin; tile < end; ++tile) {
    rows.size = std::min(tile_rows_, rows_.size - position[last - 1] * tile_rows_);
    columns.size = std::min(tile_columns_, columns_.size - position[last] * tile_columns_);
    copy_tile(from + from_at, to + to_at, rows, columns);
    for (int i = last; i >= 0; --i) {
      const Axis& loop = loops_[i];
      from_at += loop.from_stride;
      to_at += loop.to_stride;
      if (++position[i] < loop.size) break;
      position[i] = 0;
      from_at -= loop.size * loop.from_stride;
      to_at -= loop.size * loop.to_stride;
    }
  }
}

void StridedCopy::operator()(const Tensor& from, Tensor& to, const Threads& threads) const {
  if (tile_count_ == 0) return;
  if (from.dtype() != to.dtype() || from.size() < from_extent_ || to.size() < to_extent_) {
    fail(Code::kInternal, "a copy does not fit {} and {}", describe(from), describe(to));
  }
  if (from.dtype() == DType::kString) {
    // The last two loops count tiles. A copy that repeats its source repeats all of it.
    int64_t count = rows_.size * columns_.size;
    for (size_t i = 0; i + 2 < loops_.size(); ++i) count *= loops_[i].size;
    if (count > from.size()) TextMeter(to).add_copies(from, 0, from.size(), count / from.size());
  }
  visit_storage(from.dtype(), [&]<class T>() {
    const T* source = storage<T>(from) + from_offset_;
    T* target = storage<T>(to) + to_offset_;
    if (loops_.empty()) return copy_tile(source, target, rows_, columns_);
    constexpr double kCyclesPerByte = 0.125;
    const auto tile_bytes = static_cast<double>(tile_rows_ * tile_columns_ * sizeof(T));
    threads.for_ranges(tile_count_, tile_bytes * kCyclesPerByte,
                       [&](int64_t begin, int64_t end) { copy_tiles(source, target, begin, end); });
  });
}

std::optional<int64_t> StridedCopy::contiguous_offset() const {
  const bool is_one_run =
      tile_count_ > 0 && rows_.size == 1 && columns_.from_stride == 1 && columns_.to_stride == 1;
  return is_one_run ? std::optional(from_offset_) : std::nullopt;
}

}  // namespace tenon::kernels
