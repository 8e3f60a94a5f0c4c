// The float32 matrix product that MatMul and the convolutions share: blocking, packing and threads.
// The products in bfloat16 and int8 are in low_precision/.
//
// The right operand is read as panels, each a few vectors wide and contiguous. The left one is
// never copied as a whole: its owner points to the pieces of a few rows at a time, which lets a
// convolution read its image in place.
#pragma once

#include <array>
#include <variant>

#include "base/threads.h"
#include "kernels/epilogue.h"
#include "kernels/microkernel.h"

namespace tenon::kernels {

/// The most depth that is summed in registers. A tile's rows of this length stay in the L1 cache.
inline constexpr int64_t kBlockDepth = 512;

struct Range {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
};

/// Cuts `[0, total)` into `count` ranges whose sizes differ by one at most.
class EvenSplit {
 public:
  EvenSplit(int64_t total, int64_t count)
      : count_(count), size_(total / count), longer_(total % count) {}

  int64_t count() const { return count_; }
  /// Where the ranges end that are as long as number `i`.
  int64_t end_of_equals(int64_t i) const { return i < longer_ ? longer_ : count_; }
  Range operator[](int64_t i) const { return {start(i), start(i + 1)}; }

 private:
  int64_t start(int64_t i) const { return i * size_ + (i < longer_ ? i : longer_); }

  int64_t count_;
  int64_t size_;
  int64_t longer_;
};

/// A matrix in memory, one of whose strides is 1.
struct Matrix {
  const float* data;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

/// A right operand that is packed already: see kernels/packing.h.
struct Panels {
  const float* floats;
};

/// A plain matrix is packed a block at a time, as the product reaches it.
using RightOperand = std::variant<Matrix, Panels>;

/// The number of floats that `pack` writes.
int64_t packed_size(int64_t depth, int64_t columns);
/// Lays out a right operand for the SIMD target now in use, with each column multiplied by its
/// entry in `scales` unless that is null.
void pack(const Matrix& matrix, int64_t depth, int64_t columns, const float* scales, float* packed,
          const Threads& threads);

/// Does the work of `pack` for just the `rows` that `part` holds.
void pack_rows(const Matrix& part, Range rows, int64_t depth, int64_t columns, const float* scales,
               float* packed);

/// `out = epilogue(left * right)`. The residual may be `out` itself.
struct Gemm {
  int64_t rows;
  int64_t depth;
  int64_t columns;
  RightOperand right;
  float* out;
  int64_t out_stride = columns;
  Epilogue epilogue = {};
  /// The columns fall into this many equal groups, each with a left operand of its own.
  int64_t groups = 1;
};

/// A piece of the left operand, of at most `kTileRows` by `kBlockDepth`.
struct LeftTile {
  int64_t group;
  Range rows;
  Range depth;
  /// Where it is, with `start` counted from `depth.begin`. What no segment covers is zero.
  std::array<Segment, kBlockDepth> segments;
  /// `locate` may raise this from `rows.end`, if the rows up to it have the same segments, each row
  /// `row_step` floats after the one before.
  int64_t alike_end;
  int64_t row_step;
};

/// `locate` fills in a tile's segments, and returns how many they are.
void multiply(FunctionRef<int64_t(LeftTile&)> locate, const Gemm& gemm, const Threads& threads);
/// `left` has the groups' operands side by side.
void multiply(const Matrix& left, const Gemm& gemm, const Threads& threads);

/// For groups whose products are so small that blocking them would cost as much as they do. Each
/// group's columns are packed by themselves, one after another. There is no epilogue.
void multiply_small_groups(const Matrix& left, const Gemm& gemm);

/// Calls `product` for each of `count` products of `multiply_adds` each, with the threads that it
/// is to use: they share out whole products if that keeps them all busy.
void multiply_each(int64_t count, double multiply_adds, const Threads& threads,
                   FunctionRef<void(int64_t, const Threads&)> product);

/// About how long `multiply_adds` take in a product, for `Threads::for_work`.
inline double product_cycles(double multiply_adds) { return multiply_adds / 16; }

}  // namespace tenon::kernels
