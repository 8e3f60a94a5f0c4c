// With many queries, the scores are held transposed: a row for each key and a lane for each query.
// The softmax then needs no sums across lanes, the keys need no packing, and the first product's
// result is the second one's panel as it stands. With a few queries, a row for each fills the
// vectors better.
#include "kernels/attention.h"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/binary.h"
#include "kernels/low_precision/activations.h"
#include "kernels/scratch.h"
#include "kernels/softmax.h"
#include "kernels/transpose.h"

namespace tenon::kernels {
namespace {

constexpr int64_t kBlockFloats = 4096;

Matrix transposed(const Matrix& matrix) {
  return {matrix.data, matrix.column_stride, matrix.row_stride};
}

Matrix from_row(const Matrix& matrix, int64_t row) {
  return {matrix.data + row * matrix.row_stride, matrix.row_stride, matrix.column_stride};
}

void transpose_block(const void* from, int64_t from_stride, void* to, int64_t to_stride,
                     int64_t rows, int64_t columns) {
  transpose_words(static_cast<const uint32_t*>(from), from_stride, static_cast<uint32_t*>(to),
                  to_stride, rows, columns);
}

/// Hands out parts of this thread's scratch memory, each from the start of a cache line.
template <size_t kCount>
std::array<float*, kCount> scratch_parts(const std::array<int64_t, kCount>& sizes) {
  int64_t total = 0;
  for (const int64_t size : sizes) total += round_up(size, kFloatsPerCacheLine);
  thread_local Scratch<float> scratch;
  float* next = scratch.reserve(total);
  std::array<float*, kCount> parts;
  for (size_t i = 0; i < kCount; ++i) {
    parts[i] = std::exchange(next, next + round_up(sizes[i], kFloatsPerCacheLine));
  }
  return parts;
}

/// Adds a mask of `rows` by `columns`, whose rows are contiguous or one number each.
void add_mask(const Matrix& mask, int64_t rows, int64_t columns, float* scores, int64_t stride) {
  const ElementKernel add = binary_kernel(Binary::kAdd);
  const ElementLoop loop = mask.column_stride == 0 ? add.with_scalar[1] : add.loop;
  for (int64_t r = 0; r < rows; ++r) {
    const void* operands[] = {scores + r * stride, mask.data + r * mask.row_stride};
    loop(operands, scores + r * stride, columns, 0);
  }
}

void attend_by_rows(const Attention& head) {
  const Threads one(1);
  const int64_t block_rows =
      std::max<int64_t>(1, kBlockFloats / head.positions / kTileRows) * kTileRows;
  const auto [keys, values, scores] =
      scratch_parts<3>({packed_size(head.depth, head.positions),
                        packed_size(head.positions, head.columns), block_rows * head.positions});
  std::fill_n(scores, head.positions, head.scale);
  pack(head.keys, head.depth, head.positions, scores, keys, one);
  pack(head.values, head.positions, head.columns, nullptr, values, one);

  const EvenSplit blocks(head.rows, ceil_div(head.rows, block_rows));
  for (int64_t block = 0; block < blocks.count(); ++block) {
    const Range rows = blocks[block];
    multiply(from_row(head.queries, rows.begin),
             {rows.size(), head.depth, head.positions, Panels{keys}, scores}, one);
    for (const Matrix& mask : head.masks) {
      add_mask(from_row(mask, rows.begin), rows.size(), head.positions, scores, head.positions);
    }
    softmax(scores, scores, rows.size(), head.positions, one);
    multiply({scores, head.positions},
             {rows.size(), head.positions, head.columns, Panels{values},
              head.out + rows.begin * head.out_stride, head.out_stride},
             one);
  }
}

/// Adds the masks to the transposed scores of some queries. If all are the same for every query,
/// the softmax adds them as it goes.
void mask_columns(const Attention& head, Range queries, ColumnBlock& block, float* spare) {
  const auto repeats = [](const Matrix& mask) { return mask.row_stride == 0; };
  if (head.masks.size() <= block.addends.size() && std::ranges::all_of(head.masks, repeats)) {
    for (size_t i = 0; i < head.masks.size(); ++i) {
      block.addends[i] = {head.masks[i].data, head.masks[i].column_stride};
    }
    return;
  }
  if (const float scale = std::exchange(block.scale, 1); scale != 1) {
    const void* operands[] = {block.values, &scale};
    binary_kernel(Binary::kMul).with_scalar[1](operands, block.values, block.rows * block.width, 0);
  }
  for (const Matrix& mask : head.masks) {
    const Matrix part = from_row(mask, queries.begin);
    if (part.row_stride == 0 && part.column_stride == 0) {
      add_mask(part, 1, block.rows * block.width, block.values, 0);
    } else if (part.row_stride == 0 || part.column_stride == 0) {
      add_mask(transposed(part), block.rows, queries.size(), block.values, block.width);
    } else {
      transpose_block(part.data, part.row_stride, spare, block.width, queries.size(), block.rows);
      add_mask({spare, block.width}, block.rows, queries.size(), block.values, block.width);
    }
  }
}

/// A matrix whose rows are contiguous, which is `matrix` itself if it can be.
Matrix with_contiguous_rows(const Matrix& matrix, int64_t rows, int64_t columns, float* spare) {
  if (matrix.column_stride == 1) return matrix;
  transpose_block(matrix.data, matrix.column_stride, spare, columns, columns, rows);
  return {spare, columns};
}

void attend_by_columns(const Attention& head) {
  const Threads one(1);
  const int64_t most = microkernels().panel_columns;
  const int64_t positions = head.positions;
  const auto [key_rows, value_rows, queries, scores, spare, results, factors] =
      scratch_parts<7>({positions * head.depth, head.columns * positions, head.depth * most,
                        positions * most, positions * most, head.columns * most, most});
  const Matrix keys = with_contiguous_rows(transposed(head.keys), positions, head.depth, key_rows);
  const Matrix values =
      with_contiguous_rows(transposed(head.values), head.columns, positions, value_rows);
  for (int64_t first = 0; first < head.rows; first += most) {
    const int64_t count = std::min(most, head.rows - first);
    const int64_t width = round_up(count, microkernels().lanes);
    std::fill_n(factors, count, head.scale);
    pack(transposed(from_row(head.queries, first)), head.depth, count, factors, queries, one);
    multiply(keys, {positions, head.depth, width, Panels{queries}, scores}, one);
    ColumnBlock block{.values = scores, .rows = positions, .width = width};
    mask_columns(head, {first, first + count}, block, spare);
    exponentiate_columns(block, factors);
    multiply(values,
             {head.columns, positions, width, Panels{scores}, results, width, {.scales = factors}},
             one);
    transpose_block(results, width, head.out + first * head.out_stride, head.out_stride,
                    head.columns, count);
  }
}

/// A left operand in bfloat16, filled up with zeros.
class RoundedRows {
 public:
  RoundedRows(const low_precision::Microkernel& kernel, int64_t rows, int64_t depth)
      : kernel_(kernel),
        rows_(rows),
        depth_(depth),
        words_(round_up(ceil_div(depth, 2), kernel.word_step)) {}

  int64_t words() const { return words_; }
  /// The floats of memory that it needs.
  int64_t size() const {
    return round_up(rows_, low_precision::kGroupRows) * words_ + kFloatsPerCacheLine;
  }

  void fill(const Matrix& from, int64_t rows, float* memory) {
    data_ = reinterpret_cast<std::byte*>(memory);
    if (rows != rows_) std::fill_n(memory, rows_ * words_, 0.0F);
    low_precision::activation_loops().convert_rows(
        {from.data, from.row_stride, rows, depth_}, kernel_.left, {},
        reinterpret_cast<std::byte*>(memory), words_ * int64_t{sizeof(float)});
  }

  /// `out` has room for whole groups of rows, each as wide as the panel.
  void multiply(const float* panel, int64_t columns, float* out) const {
    constexpr int64_t kGroup = low_precision::kGroupRows;
    const int64_t stride = words_ * int64_t{sizeof(float)};
    for (int64_t row = 0; row < rows_; row += kGroup) {
      kernel_.multiply({.left = data_ + row * stride,
                        .left_stride = stride,
                        .rows = std::min(kGroup, rows_ - row),
                        .weights = reinterpret_cast<const uint32_t*>(panel),
                        .words = words_,
                        .columns = columns,
                        .sums = out + row * kernel_.panel_columns,
                        .sums_stride = kernel_.panel_columns});
    }
  }

 private:
  const low_precision::Microkernel& kernel_;
  const int64_t rows_;
  const int64_t depth_;
  const int64_t words_;
  const std::byte* data_ = nullptr;
};

/// As `attend_by_columns`, with the operands of both products in bfloat16.
void attend_rounded(const Attention& head) {
  const low_precision::Microkernel& kernel = *head.kernel;
  const int64_t width = kernel.panel_columns;
  const int64_t positions = head.positions;
  const auto grouped = [](int64_t rows) { return round_up(rows, low_precision::kGroupRows); };
  RoundedRows keys(kernel, positions, head.depth);
  RoundedRows values(kernel, head.columns, positions);
  RoundedRows queries(kernel, width, head.depth);
  const auto [key_words, value_words, query_words, panel, scores, spare, results, factors] =
      scratch_parts<8>({keys.size(), values.size(), queries.size(),
                        std::max(keys.words(), values.words()) * width, grouped(positions) * width,
                        positions * std::max({width, head.depth, head.columns}),
                        grouped(head.columns) * width, width});
  keys.fill(with_contiguous_rows(transposed(head.keys), positions, head.depth, spare), positions,
            key_words);
  values.fill(with_contiguous_rows(transposed(head.values), head.columns, positions, spare),
              head.columns, value_words);

  if (kernel.acquire != nullptr) kernel.acquire();
  const ElementKernel scale = binary_kernel(Binary::kMul);
  for (int64_t first = 0; first < head.rows; first += width) {
    const int64_t count = std::min(width, head.rows - first);
    queries.fill(from_row(head.queries, first), count, query_words);
    transpose_block(query_words, keys.words(), panel, width, width, keys.words());
    keys.multiply(panel, width, scores);
    ColumnBlock block{
        .values = scores, .rows = positions, .width = width, .scale = head.scale, .pairs = panel};
    mask_columns(head, {first, first + count}, block, spare);
    exponentiate_columns(block, factors);
    std::fill(panel + ceil_div(positions, 2) * width, panel + values.words() * width, 0.0F);
    values.multiply(panel, width, results);
    for (int64_t row = 0; row < head.columns; ++row) {
      const void* operands[] = {results + row * width, factors};
      scale.loop(operands, results + row * width, width, 0);
    }
    transpose_block(results, width, head.out + first * head.out_stride, head.out_stride,
                    head.columns, count);
  }
  if (kernel.release != nullptr) kernel.release();
}

}  // namespace

void attend(const Attention& head) {
  // Longer columns of scores would leave the L2 cache.
  constexpr int64_t kMostPositions = 2048;
  constexpr int64_t kFewestRows = 8;
  // A query or a mask that repeats along its own rows is rare enough to take the general way.
  const auto is_plain = [](const Matrix& mask) {
    return mask.column_stride == 1 || mask.row_stride <= 1;
  };
  if (head.rows < kFewestRows || head.positions > kMostPositions || head.queries.row_stride == 0 ||
      !std::ranges::all_of(head.masks, is_plain)) {
    return attend_by_rows(head);
  }
  // Fewer scores than this take longer to round than to compute.
  constexpr int64_t kFewestRoundedScores = 32 * 32;
  const bool rounds = head.kernel != nullptr && head.rows * head.positions >= kFewestRoundedScores;
  rounds ? attend_rounded(head) : attend_by_columns(head);
}

}  // namespace tenon::kernels
