#include "kernels/packing.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "kernels/low_precision/microkernel.h"
#include "kernels/transpose.h"
#include "tensor/tensors.h"

namespace tenon::kernels {
namespace {

// Floats that stay in the L2 cache while they are rearranged.
constexpr int64_t kBandFloats = 64 * 1024;

/// Copies `count` runs of `length` floats. A run of a usual panel takes a few vector moves.
void copy_runs(const float* from, int64_t from_step, float* to, int64_t to_step, int64_t count,
               int64_t length) {
  const auto copy = [&](auto floats) {
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(to + i * to_step, from + i * from_step, floats * sizeof(float));
    }
  };
  if (length == 16) return copy(std::integral_constant<int64_t, 16>());
  if (length == 64) return copy(std::integral_constant<int64_t, 64>());
  copy(length);
}

void transpose_floats(const float* from, int64_t from_stride, float* to, int64_t to_stride,
                      int64_t rows, int64_t columns) {
  transpose_words(reinterpret_cast<const uint32_t*>(from), from_stride,
                  reinterpret_cast<uint32_t*>(to), to_stride, rows, columns);
}

struct Panel {
  int64_t first;  // Column.
  int64_t used;   // Columns.
  int64_t width;  // With the padding.
};

int64_t panel_count(const Packing& packing) {
  return ceil_div(packing.columns, packing.panel_columns);
}

Panel panel_at(const Packing& packing, int64_t index) {
  const int64_t first = index * packing.panel_columns;
  const int64_t used = std::min(packing.panel_columns, packing.columns - first);
  return {first, used, round_up(used, packing.lanes)};
}

/// Writes `depth` rows of a panel. `from` points to the raw element that comes first in them.
void write_panel(const Packing& packing, const Panel& panel, int64_t depth, const float* from,
                 float* to) {
  if (panel.used != panel.width) std::fill_n(to, depth * panel.width, 0.0F);
  if (packing.is_transposed) {
    transpose_floats(from, packing.depth, to, panel.width, panel.used, depth);
  } else {
    copy_runs(from, packing.columns, to, panel.width, depth, panel.used);
  }
}

/// Those of `threads` that are worth their scratch memory for moving a matrix.
Threads moving_threads(const Packing& packing, const Threads& threads) {
  const int64_t most = std::max<int64_t>(1, packing.size() / kBandFloats / 2);
  const Threads useful(static_cast<int>(std::min<int64_t>(threads.count(), most)));
  // This starts the thread pool, which may fail, before any element has moved.
  useful.for_each(useful.count(), [](int64_t, int) {});
  return useful;
}

/// A panel of a transposed matrix takes the place of the raw rows that it is made of.
void transpose_panels(const Packing& packing, float* data, const Threads& threads) {
  const int64_t most = std::min(packing.panel_columns, packing.columns) * packing.depth;
  Tensor scratch = uninitialized(DType::kFloat32, {threads.count(), most});
  threads.for_each(panel_count(packing), [&](int64_t index, int worker) {
    const Panel panel = panel_at(packing, index);
    float* const place = data + panel.first * packing.depth;
    float* const copy = scratch.data<float>() + worker * most;
    std::copy_n(place, panel.used * packing.depth, copy);
    write_panel(packing, panel, packing.depth, copy, place);
  });
}

/// Transposes a `rows` by `columns` matrix whose elements are runs of floats, `run_length` apart,
/// by following the cycles of that permutation. Only `part` of each run is moved. `held` has room
/// for such a part, and `is_placed` has a false for each run.
void transpose_runs(float* data, int64_t rows, int64_t columns, int64_t run_length, Range part,
                    float* held, std::vector<bool>& is_placed) {
  const auto run = [&](int64_t index) { return data + index * run_length + part.begin; };
  const auto source_of = [&](int64_t place) { return place % rows * columns + place / rows; };
  for (int64_t start = 0; start < rows * columns; ++start) {
    if (is_placed[start] || source_of(start) == start) continue;
    std::copy_n(run(start), part.size(), held);
    for (int64_t place = start; !is_placed[place]; place = source_of(place)) {
      const int64_t source = source_of(place);
      std::copy_n(source == start ? held : run(source), part.size(), run(place));
      is_placed[place] = true;
    }
  }
}

/// Each band of rows is first cut into its shares of the panels, within the cache. Those shares,
/// which are long runs of memory, then change places.
void gather_panels(const Packing& packing, float* data, const Threads& threads) {
  const int64_t depth = packing.depth;
  const int64_t width = packing.panel_columns;
  const int64_t panels = packing.columns / width;  // The whole ones.
  const int64_t row_length = panels * width;
  int64_t band_rows = std::clamp<int64_t>(kBandFloats / packing.columns, 1, depth);
  while (depth % band_rows != 0) --band_rows;
  const int64_t bands = depth / band_rows;
  const int64_t band_size = band_rows * row_length;

  const Panel last = panel_at(packing, panels);
  Tensor ragged = uninitialized(DType::kFloat32, {depth, last.width});
  Tensor scratch = uninitialized(DType::kFloat32, {threads.count(), band_size});
  std::vector is_placed(threads.count(), std::vector<bool>(bands * panels, false));

  if (last.used > 0) {
    write_panel(packing, last, depth, data + row_length, ragged.data<float>());
    for (int64_t row = 1; row < depth; ++row) {
      std::memmove(data + row * row_length, data + row * packing.columns,
                   row_length * sizeof(float));
    }
    std::ranges::copy(ragged.values<float>(), data + depth * row_length);
  }
  if (panels <= 1) return;
  threads.for_each(bands, [&](int64_t band, int worker) {
    float* const place = data + band * band_size;
    float* const copy = scratch.data<float>() + worker * band_size;
    std::copy_n(place, band_size, copy);
    for (int64_t panel = 0; panel < panels; ++panel) {
      copy_runs(copy + panel * width, row_length, place + panel * band_rows * width, width,
                band_rows, width);
    }
  });
  const EvenSplit parts(band_rows, std::min<int64_t>(band_rows, threads.count()));
  threads.for_each(parts.count(), [&](int64_t index, int worker) {
    transpose_runs(data, bands, panels, band_rows * width,
                   {parts[index].begin * width, parts[index].end * width},
                   scratch.data<float>() + worker * band_size, is_placed[index]);
  });
}

}  // namespace

Packing Packing::for_products(Precision precision, int64_t depth, int64_t columns) {
  if (precision != Precision::kFloat32) {
    const int64_t width = low_precision::microkernels(precision).front()->panel_columns;
    return {precision, depth, columns, false, width, width};
  }
  const Microkernels& kernels = microkernels();
  return {precision, depth, columns, false, kernels.lanes, kernels.panel_columns};
}

Packing Packing::by_rows(int64_t depth, int64_t columns) {
  return {Precision::kFloat32, depth, columns, false, 1, columns};
}

Packing Packing::for_lookups(Precision precision, int64_t rows, int64_t width) {
  return {precision, width, rows, true, 1, 1};
}

void pack(const Packing& packing, const float* raw, float* packed, const Threads& threads) {
  // A few rows at a time, so that the source's cache lines and pages serve neighbouring panels.
  const int64_t band_rows = packing.is_transposed ? packing.depth : 32;
  const int64_t panels = panel_count(packing);
  const auto cycles = static_cast<double>(band_rows * packing.panel_columns);
  threads.for_ranges(
      ceil_div(packing.depth, band_rows) * panels, cycles, [&](int64_t begin, int64_t end) {
        for (int64_t task = begin; task < end; ++task) {
          const int64_t row = task / panels * band_rows;
          const Panel panel = panel_at(packing, task % panels);
          const int64_t corner = packing.is_transposed ? panel.first * packing.depth
                                                       : row * packing.columns + panel.first;
          write_panel(packing, panel, std::min(band_rows, packing.depth - row), raw + corner,
                      packed + panel.first * packing.depth + row * panel.width);
        }
      });
}

void pack_in_place(const Packing& packing, float* data, const Threads& threads) {
  const auto move = packing.is_transposed ? transpose_panels : gather_panels;
  move(packing, data, moving_threads(packing, threads));
}

void unpack(const Packing& packing, const float* packed, Range rows, float* raw) {
  const Range columns = packing.is_transposed ? rows : Range{0, packing.columns};
  for (int64_t column = columns.begin; column < columns.end;) {
    const Panel panel = panel_at(packing, column / packing.panel_columns);
    const int64_t count = std::min(columns.end, panel.first + panel.used) - column;
    const float* from = packed + panel.first * packing.depth + (column - panel.first);
    if (packing.is_transposed) {
      transpose_floats(from, panel.width, raw + (column - rows.begin) * packing.depth,
                       packing.depth, packing.depth, count);
    } else {
      copy_runs(from + rows.begin * panel.width, panel.width, raw + column, packing.columns,
                rows.size(), count);
    }
    column += count;
  }
}

}  // namespace tenon::kernels
