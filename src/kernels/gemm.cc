#include "kernels/gemm.h"

#include <algorithm>
#include <memory>

#include "kernels/dots.h"
#include "kernels/transpose.h"

namespace tenon::kernels {
namespace {

// Weights that every row of a task passes over. The L2 cache holds these and the next ones.
constexpr int64_t kBlockFloats = 32 * 1024;
// Enough rows to hide the fetching of a block of weights, and few enough to stay in cache.
constexpr int64_t kBlockRows = 288;
// The rows of a shallow product that go to a microkernel at once take this much of the L1 cache.
constexpr int64_t kGroupFloats = 6 * 1024;
constexpr int64_t kTasksPerThread = 2;
// With fewer tiles of rows than this, a product is limited by reading its weights.
constexpr int64_t kComputeBoundTiles = 4;
// More weights than this do not stay in the L2 cache from one run to the next.
constexpr int64_t kStreamedFloats = 192 * 1024;
// The rows of a transposed left operand that are copied at once. They are whole tiles, and whole
// cache lines of the source.
constexpr int64_t kTransposedRows = 48;
constexpr int64_t kTransposedStride = kBlockDepth + 16;

static_assert(kBlockFloats >= kBlockDepth * kMostPanelColumns);

struct Workspace {
  alignas(64) std::array<float, kBlockFloats> panels;
  alignas(64) std::array<float, kMostDotColumns * kBlockDepth> columns;
  alignas(64) std::array<float, kTransposedRows * kTransposedStride> transposed;
  LeftTile left;
};

Workspace& thread_workspace() {
  thread_local const auto workspace = std::make_unique_for_overwrite<Workspace>();
  return *workspace;
}

/// How a product is cut up. A task is one block of rows by one block of a group's panels.
struct Blocks {
  EvenSplit rows;
  EvenSplit panels;
  int64_t depth;  // Of each block but the last.
};

Blocks choose_blocks(const Gemm& gemm, int64_t panel_columns, int64_t thread_count) {
  const int64_t panels = ceil_div(gemm.columns / gemm.groups, panel_columns);
  const int64_t tiles = ceil_div(gemm.rows, kTileRows);
  const int64_t depth_blocks = std::max<int64_t>(1, ceil_div(gemm.depth, kBlockDepth));
  const int64_t depth =
      round_up(std::max<int64_t>(1, ceil_div(gemm.depth, depth_blocks)), kTileUnroll);
  const int64_t panel_floats = depth * panel_columns;
  int64_t panel_blocks = ceil_div(panels, kBlockFloats / panel_floats);
  int64_t row_blocks = ceil_div(gemm.rows, kBlockRows);

  if (thread_count > 1) {
    const auto refine = [&](int64_t& blocks, int64_t most, int64_t other_blocks) {
      const int64_t wanted = ceil_div(thread_count * kTasksPerThread, other_blocks * gemm.groups);
      blocks = std::max(blocks, wanted);
      if (blocks * other_blocks % thread_count != 0) blocks = round_up(blocks, thread_count);
      blocks = std::min(blocks, most);
    };
    // Threads that share out rows each read all the weights, but keep their rows from layer to
    // layer. That wins unless the weights are the larger part.
    const bool weights_are_small = gemm.depth * gemm.columns <= 2 * kBlockFloats;
    if (gemm.rows >= gemm.columns || (weights_are_small && tiles >= kComputeBoundTiles)) {
      refine(row_blocks, tiles, panel_blocks);
      refine(panel_blocks, panels, row_blocks);
    } else {
      refine(panel_blocks, panels, row_blocks);
      refine(row_blocks, tiles, panel_blocks);
    }
  }
  return {EvenSplit(gemm.rows, row_blocks), EvenSplit(panels, panel_blocks), depth};
}

/// Columns that one microkernel call computes: whole panels, or some vectors of one.
struct Strip {
  Range columns;
  int64_t skipped;  // Lanes that come before the first column.
  int64_t vectors;
  int64_t panel_count;
  bool is_ragged;
  const float* weights;
  int64_t weight_stride;
  int64_t panel_stride;
  const float* upcoming = nullptr;
};

/// Computes one block of the result.
class Task {
 public:
  Task(const Microkernels& kernels, const Gemm& gemm, Range rows, Range columns)
      : kernels_(kernels),
        gemm_(gemm),
        rows_(rows),
        columns_(columns),
        tiles_(rows.size(), ceil_div(rows.size(), kTileRows)) {}

  void run(FunctionRef<int64_t(LeftTile&)> locate, int64_t group, int64_t block_depth) {
    LeftTile& left = workspace_.left;
    left.group = group;
    for (int64_t begin = 0; begin == 0 || begin < gemm_.depth; begin += block_depth) {
      left.depth = {begin, std::min(begin + block_depth, gemm_.depth)};
      lay_strips(left.depth);
      const bool is_narrow = strip_count_ == 1 && 2 * columns_.size() <= kernels_.lanes &&
                             tiles_.count() > columns_.size();
      if (is_narrow) lay_columns(left.depth);
      const int64_t most_rows = kGroupFloats / (left.depth.size() + columns_.size());
      left.alike_end = 0;
      size_t segment_count = 0;
      for (int64_t first = 0; first < tiles_.count();) {
        const Range top = rows_of(first);
        if (top.end > left.alike_end) {
          left.rows = top;
          left.alike_end = top.end;
          left.row_step = 0;
          if (gemm_.depth > 0) segment_count = locate(left);
        }
        const int64_t limit = std::min(left.alike_end, top.begin + most_rows);
        const int64_t end = std::clamp(first + (limit - top.begin) / top.size(), first + 1,
                                       tiles_.end_of_equals(first));
        const std::span segments = std::span(left.segments).first(segment_count);
        const bool by_dots = is_narrow && dots_win(segments, columns_.size(), kernels_.lanes);
        for (int i = 0; i < strip_count_; ++i) {
          run_strip(strips_[i], {first, end}, segments, by_dots);
        }
        if (left.depth.end == gemm_.depth) {
          gemm_.epilogue.activate(gemm_.out + top.begin * gemm_.out_stride + columns_.begin,
                                  (end - first) * top.size(), columns_.size(), gemm_.out_stride);
        }
        first = end;
      }
    }
  }

 private:
  Range rows_of(int64_t tile) const {
    return {rows_.begin + tiles_[tile].begin, rows_.begin + tiles_[tile].end};
  }

  /// Finds the weights for a block of the depth, packing them if need be.
  void lay_strips(Range depth) {
    if (const auto* packed = std::get_if<Panels>(&gemm_.right)) {
      cut_strips(packed->floats, {0, gemm_.columns}, gemm_.depth, depth.begin);
      if (tiles_.count() > 1) find_upcoming(packed->floats, depth);
      return;
    }
    const auto& right = std::get<Matrix>(gemm_.right);
    const float* corner =
        right.data + depth.begin * right.row_stride + columns_.begin * right.column_stride;
    cut_strips(workspace_.panels.data(), columns_, depth.size(), 0);
    const bool is_read_once = tiles_.count() == 1 && right.column_stride == 1;
    for (Strip& strip : std::span(strips_.data(), strip_count_)) {
      const int64_t offset = strip.columns.begin - columns_.begin;
      const Matrix part{corner + offset * right.column_stride, right.row_stride,
                        right.column_stride};
      if (is_read_once && !strip.is_ragged) {
        strip.weights = part.data;
        strip.weight_stride = part.row_stride;
        strip.panel_stride = kernels_.panel_columns;
      } else {
        pack(part, depth.size(), strip.columns.size(), nullptr,
             workspace_.panels.data() + offset * depth.size(), Threads(1));
      }
    }
  }

  /// Transposes the only strip, for `multiply_by_dots`.
  void lay_columns(Range depth) {
    const Strip& strip = strips_[0];
    transpose_words(reinterpret_cast<const uint32_t*>(strip.weights + strip.skipped),
                    strip.weight_stride, reinterpret_cast<uint32_t*>(workspace_.columns.data()),
                    kBlockDepth, depth.size(), columns_.size());
  }

  /// `packed` holds the columns `held`, each `depth` deep.
  void cut_strips(const float* packed, Range held, int64_t depth, int64_t first_row) {
    const int64_t lanes = kernels_.lanes;
    const int64_t full = kernels_.panel_columns;
    const int64_t end = columns_.end - held.begin;
    strip_count_ = 0;
    for (int64_t at = columns_.begin - held.begin; at < end;) {
      const int64_t panel = at - at % full;
      const int64_t skipped = at % lanes;
      const int64_t whole_panels = at == panel ? (end - at) / full : 0;
      const int64_t stop =
          whole_panels > 0 ? at + whole_panels * full : std::min(end, panel + full);
      const int64_t width = std::min(full, round_up(held.size() - panel, lanes));
      strips_[strip_count_++] = {
          .columns = {held.begin + at, held.begin + stop},
          .skipped = skipped,
          .vectors = ceil_div(std::min(stop, panel + full) - at + skipped, lanes),
          .panel_count = std::max<int64_t>(1, whole_panels),
          .is_ragged = skipped != 0 || stop % lanes != 0,
          .weights = packed + panel * depth + first_row * width + (at - skipped - panel),
          .weight_stride = width,
          .panel_stride = full * depth,
      };
      at = stop;
    }
  }

  /// After this block come the same columns further down, or else the top of the next columns.
  void find_upcoming(const float* packed, Range depth) {
    for (Strip& strip : std::span(strips_.data(), strip_count_)) {
      if (depth.end < gemm_.depth) {
        strip.upcoming = strip.weights + depth.size() * strip.weight_stride;
      } else if (strip.columns.end + columns_.size() <= gemm_.columns) {
        strip.upcoming = packed + (strip.columns.begin + columns_.size()) * gemm_.depth;
      }
    }
    const int64_t sharers = std::max(tiles_.count(), kComputeBoundTiles);
    upcoming_step_ = ceil_div(kTileUnroll * kernels_.panel_columns, sharers);
    upcoming_share_ = depth.size() * kernels_.panel_columns / sharers;
  }

  void run_strip(const Strip& strip, Range tiles, std::span<const Segment> segments,
                 bool by_dots) const {
    const LeftTile& left = workspace_.left;
    const Epilogue& epilogue = gemm_.epilogue;
    const Range top = rows_of(tiles.begin);
    const int64_t corner = top.begin * gemm_.out_stride + strip.columns.begin;
    // Later blocks of the depth add to what the earlier ones stored.
    const bool is_first = left.depth.begin == 0;
    const float* addend = is_first ? epilogue.residual : gemm_.out;
    const bool clamps = left.depth.end == gemm_.depth && epilogue.clamp.has_effect();
    const bool prefetches =
        strip.upcoming != nullptr && strip.vectors * kernels_.lanes == kernels_.panel_columns;
    const TileJob job{
        .segments = segments,
        .left_offset = (top.begin - left.rows.begin) * left.row_step,
        .left_step = top.size() * left.row_step,
        .tile_rows = tiles.size(),
        .weights = by_dots ? workspace_.columns.data() : strip.weights,
        .weight_stride = by_dots ? kBlockDepth : strip.weight_stride,
        .panel_stride = strip.panel_stride,
        .panel_count = strip.panel_count,
        .upcoming = prefetches ? strip.upcoming + tiles.begin * upcoming_share_ : strip.weights,
        .upcoming_step = prefetches ? upcoming_step_ : 0,
        .upcoming_share = prefetches ? upcoming_share_ : 0,
        .streams = tiles_.count() == 1 && gemm_.depth * gemm_.columns > kStreamedFloats &&
                   std::holds_alternative<Panels>(gemm_.right),
        .scales = epilogue.scales != nullptr ? epilogue.scales + strip.columns.begin : nullptr,
        .bias =
            is_first && epilogue.bias != nullptr ? epilogue.bias + strip.columns.begin : nullptr,
        .output = {.out = gemm_.out + corner,
                   .row_stride = gemm_.out_stride,
                   .addend = addend != nullptr ? addend + corner : nullptr,
                   .clamp = clamps ? &epilogue.clamp : nullptr},
        .skipped_lanes = strip.skipped,
        .ragged_columns = strip.is_ragged ? strip.columns.size() : 0,
    };
    if (by_dots) return multiply_by_dots(job, top.size());
    kernels_.tiles[top.size() - 1][strip.vectors - 1](job);
  }

  const Microkernels& kernels_;
  const Gemm& gemm_;
  const Range rows_;
  const Range columns_;
  // Even tiles leave no remainder of one or two rows, which would run at a fraction of the speed.
  const EvenSplit tiles_;
  Workspace& workspace_ = thread_workspace();
  std::array<Strip, 3> strips_;  // The end of a panel, whole panels, and the start of one.
  int strip_count_ = 0;
  int64_t upcoming_step_ = 0;
  int64_t upcoming_share_ = 0;
};

Threads useful_threads(const Gemm& gemm, const Threads& threads) {
  // A product of very few rows takes as long as reading its weights.
  const auto rows = static_cast<double>(std::max<int64_t>(gemm.rows, 5));
  return threads.for_work(
      product_cycles(rows * static_cast<double>(gemm.depth) * static_cast<double>(gemm.columns)));
}

/// Whether one tile of rows can pass once over all the weights, with nothing to block.
bool is_one_sweep(const Matrix& left, const Gemm& gemm) {
  // Longer sums lose bits that blocks keep.
  constexpr int64_t kMostDepth = 4 * kBlockDepth;
  return gemm.rows > 0 && gemm.rows <= kTileRows && gemm.depth > 0 && gemm.depth <= kMostDepth &&
         gemm.columns > 0 && gemm.groups == 1 && std::holds_alternative<Panels>(gemm.right) &&
         left.column_stride == 1;
}

int64_t locate_rows(const Matrix& left, const Gemm& gemm, LeftTile& tile) {
  const int64_t column = tile.group * gemm.depth + tile.depth.begin;
  const float* corner = left.data + tile.rows.begin * left.row_stride + column * left.column_stride;
  const int64_t length = tile.depth.size();
  int64_t row_stride = left.row_stride;
  tile.alike_end = gemm.rows;
  if (left.column_stride != 1) {
    tile.alike_end = std::min(gemm.rows, tile.rows.begin + kTransposedRows);
    float* copy = thread_workspace().transposed.data();
    row_stride = kTransposedStride;
    // A block at a time, since lines that lie a power of two apart push each other out of cache.
    constexpr int64_t kBlock = 16;
    for (int64_t at = 0; at < length; at += kBlock) {
      transpose_words(reinterpret_cast<const uint32_t*>(corner + at * left.column_stride),
                      left.column_stride, reinterpret_cast<uint32_t*>(copy + at), row_stride,
                      std::min(kBlock, length - at), tile.alike_end - tile.rows.begin);
    }
    corner = copy;
  }
  tile.row_step = row_stride;
  Segment& segment = tile.segments[0];
  for (int64_t r = 0; r < tile.rows.size(); ++r) segment.rows[r] = corner + r * row_stride;
  segment.start = 0;
  segment.length = static_cast<int32_t>(length);
  return 1;
}

/// A product that each thread sweeps a share of. It lasts so short a time that fetching its terms
/// from another core counts, so they lie together and point to nothing else of the caller's.
struct alignas(64) SharedSweep {
  Matrix left;
  Gemm gemm;
  int64_t share;  // Columns.

  void operator()(int64_t index, int /*worker*/) const {
    for (size_t at = 0; at < sizeof *this; at += alignof(SharedSweep)) {
      __builtin_prefetch(reinterpret_cast<const char*>(this) + at);
    }
    const Range columns{index * share, std::min(gemm.columns, (index + 1) * share)};
    Task(microkernels(), gemm, {0, gemm.rows}, columns)
        .run([&](LeftTile& tile) { return locate_rows(left, gemm, tile); }, 0, gemm.depth);
  }
};

}  // namespace

int64_t packed_size(int64_t depth, int64_t columns) {
  return depth * round_up(columns, microkernels().lanes);
}

void pack_rows(const Matrix& part, Range rows, int64_t depth, int64_t columns, const float* scales,
               float* packed) {
  const Microkernels& kernels = microkernels();
  for (int64_t column = 0; column < columns; column += kernels.panel_columns) {
    const int64_t used = std::min(kernels.panel_columns, columns - column);
    kernels.pack_panel(part.data + column * part.column_stride, part.row_stride, part.column_stride,
                       rows.size(), used, scales != nullptr ? scales + column : nullptr,
                       packed + column * depth + rows.begin * round_up(used, kernels.lanes));
  }
}

void pack(const Matrix& matrix, int64_t depth, int64_t columns, const float* scales, float* packed,
          const Threads& threads) {
  // A few rows at a time, so that the source's cache lines and pages serve neighbouring panels.
  constexpr int64_t kRowsAtOnce = 32;
  threads.for_ranges(depth, static_cast<double>(columns), [&](int64_t begin, int64_t end) {
    for (int64_t k = begin; k < end; k += kRowsAtOnce) {
      pack_rows({matrix.data + k * matrix.row_stride, matrix.row_stride, matrix.column_stride},
                {k, std::min(end, k + kRowsAtOnce)}, depth, columns, scales, packed);
    }
  });
}

void multiply(FunctionRef<int64_t(LeftTile&)> locate, const Gemm& gemm, const Threads& threads) {
  if (gemm.rows == 0 || gemm.columns == 0) return;
  const Microkernels& kernels = microkernels();
  const Threads useful = useful_threads(gemm, threads);
  const Blocks blocks = choose_blocks(gemm, kernels.panel_columns, useful.count());
  const int64_t group_columns = gemm.columns / gemm.groups;
  const int64_t across = gemm.groups * blocks.panels.count();
  useful.for_each(blocks.rows.count() * across, [&](int64_t task, int) {
    const int64_t group = task % across / blocks.panels.count();
    const Range panels = blocks.panels[task % blocks.panels.count()];
    const auto column = [&](int64_t panel) {
      return group * group_columns + std::min(panel * kernels.panel_columns, group_columns);
    };
    Task(kernels, gemm, blocks.rows[task / across], {column(panels.begin), column(panels.end)})
        .run(locate, group, blocks.depth);
  });
}

void multiply(const Matrix& left, const Gemm& gemm, const Threads& threads) {
  const auto locate = [&](LeftTile& tile) { return locate_rows(left, gemm, tile); };
  if (!is_one_sweep(left, gemm)) return multiply(locate, gemm, threads);
  const Microkernels& kernels = microkernels();
  const Threads useful = threads.count() > 1 ? useful_threads(gemm, threads) : threads;
  if (useful.count() == 1) {
    return Task(kernels, gemm, {0, gemm.rows}, {0, gemm.columns}).run(locate, 0, gemm.depth);
  }
  const int64_t share = round_up(ceil_div(gemm.columns, useful.count()), kernels.panel_columns);
  useful.for_each(ceil_div(gemm.columns, share), SharedSweep{left, gemm, share});
}

void multiply_small_groups(const Matrix& left, const Gemm& gemm) {
  if (gemm.rows == 0) return;
  const Microkernels& kernels = microkernels();
  const int64_t columns = gemm.columns / gemm.groups;
  const float* const panels = std::get<Panels>(gemm.right).floats;
  const int64_t group_floats = packed_size(gemm.depth, columns);
  const EvenSplit tiles(gemm.rows, ceil_div(gemm.rows, kTileRows));
  for (int64_t column = 0; column < columns; column += kernels.panel_columns) {
    const int64_t used = std::min(kernels.panel_columns, columns - column);
    const int64_t vectors = ceil_div(used, kernels.lanes);
    for (int64_t first = 0; first < tiles.count(); first = tiles.end_of_equals(first)) {
      const Range top = tiles[first];
      Segment segment{.rows = {}, .start = 0, .length = static_cast<int32_t>(gemm.depth)};
      for (int64_t r = 0; r < top.size(); ++r) {
        segment.rows[r] = left.data + (top.begin + r) * left.row_stride;
      }
      TileJob job{};
      job.segments = {&segment, 1};
      job.left_step = top.size() * left.row_stride;
      job.tile_rows = tiles.end_of_equals(first) - first;
      job.weight_stride = vectors * kernels.lanes;
      job.panel_count = 1;
      job.output.row_stride = gemm.out_stride;
      job.ragged_columns = used < job.weight_stride ? used : 0;
      for (int64_t group = 0; group < gemm.groups; ++group) {
        job.left_offset = group * gemm.depth;
        job.upcoming = job.weights = panels + group * group_floats + column * gemm.depth;
        job.output.out = gemm.out + top.begin * gemm.out_stride + group * columns + column;
        kernels.tiles[top.size() - 1][vectors - 1](job);
      }
    }
  }
}

void multiply_each(int64_t count, double multiply_adds, const Threads& threads,
                   FunctionRef<void(int64_t, const Threads&)> product) {
  const bool shares_out_products = count % threads.count() == 0 || count > 4 * threads.count();
  const Threads outer = shares_out_products ? threads : Threads(1);
  const Threads inner = shares_out_products ? Threads(1) : threads;
  outer.for_ranges(count, product_cycles(multiply_adds), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) product(index, inner);
  });
}

}  // namespace tenon::kernels
