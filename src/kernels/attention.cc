#include "kernels/attention.h"

#include <algorithm>

#include "kernels/binary.h"
#include "kernels/scratch.h"
#include "kernels/softmax.h"

namespace tenon::kernels {
namespace {

constexpr int64_t kBlockFloats = 4096;

void add_masks(const Attention& head, Range rows, float* scores) {
  const ElementKernel add = binary_kernel(Binary::kAdd);
  for (const Matrix& mask : head.masks) {
    const ElementLoop loop = mask.column_stride == 0 ? add.with_scalar[1] : add.loop;
    for (int64_t r = 0; r < rows.size(); ++r) {
      float* row = scores + r * head.positions;
      const void* operands[] = {row, mask.data + (rows.begin + r) * mask.row_stride};
      loop(operands, row, head.positions, 0);
    }
  }
}

}  // namespace

void attend(const Attention& head) {
  const Threads one(1);
  const int64_t block_rows =
      std::max<int64_t>(1, kBlockFloats / head.positions / kTileRows) * kTileRows;
  const int64_t keys_size = round_up(packed_size(head.depth, head.positions), kFloatsPerCacheLine);
  const int64_t values_size =
      round_up(packed_size(head.positions, head.columns), kFloatsPerCacheLine);
  thread_local Scratch<float> scratch;
  float* const keys = scratch.reserve(keys_size + values_size + block_rows * head.positions);
  float* const values = keys + keys_size;
  float* const scores = values + values_size;

  std::fill_n(scores, head.positions, head.scale);
  pack(head.keys, head.depth, head.positions, scores, keys, one);
  pack(head.values, head.positions, head.columns, nullptr, values, one);

  const EvenSplit blocks(head.rows, ceil_div(head.rows, block_rows));
  for (int64_t block = 0; block < blocks.count(); ++block) {
    const Range rows = blocks[block];
    Matrix queries = head.queries;
    queries.data += rows.begin * queries.row_stride;
    multiply(queries, {rows.size(), head.depth, head.positions, Panels{keys}, scores}, one);
    add_masks(head, rows, scores);
    softmax(scores, scores, rows.size(), head.positions, one);
    multiply({scores, head.positions},
             {rows.size(), head.positions, head.columns, Panels{values},
              head.out + rows.begin * head.out_stride, head.out_stride},
             one);
  }
}

}  // namespace tenon::kernels
