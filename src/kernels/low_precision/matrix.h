// Weights that are rounded to bfloat16, or scaled by column and rounded to int8.
#pragma once

#include "base/function_ref.h"
#include "kernels/gemm.h"
#include "kernels/low_precision/microkernel.h"

namespace tenon::kernels::low_precision {

/// Beyond this depth, a sum of int8 products could overflow 32 bits.
inline constexpr int64_t kMostDepth = 65536;

/// Calls `take` with the rows of a raw matrix, in order, all at once or in bands of `band_rows`.
/// So a large matrix need never be in memory whole.
using RowReader =
    FunctionRef<void(int64_t band_rows, FunctionRef<void(Range rows, const float* band)> take)>;

/// A view of a packed `depth` by `columns` matrix. Without a microkernel it is a table for lookups:
/// a panel is then one column, which is so contiguous.
class Matrix {
 public:
  Matrix(Precision precision, const Microkernel* kernel, int64_t depth, int64_t columns);

  /// The memory that `pack` needs.
  int64_t bytes() const;
  /// Fills `memory`, which the matrix refers to from then on. The raw matrix is `columns` by
  /// `depth` if it `is_transposed`. A column that holds an infinity or a NaN becomes all NaN in
  /// int8.
  void pack(RowReader read, bool is_transposed, void* memory);
  /// The `depth` numbers that a column stands for.
  void unpack_column(int64_t column, float* to) const;

  const Microkernel& kernel() const { return *kernel_; }
  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  /// Along the depth, padding included.
  int64_t words() const { return words_; }
  /// The panel that starts at a column.
  const uint32_t* panel(int64_t column) const { return panels_ + column * words_; }
  /// For int8, what each column's integers are multiplied by. Otherwise null.
  const float* scales() const { return scales_; }
  /// For int8 products, the sum of each column's integers. Otherwise null.
  const float* sums() const { return sums_; }

 private:
  class Packer;

  Precision precision_;
  const Microkernel* kernel_;
  int64_t depth_;
  int64_t columns_;
  int64_t panel_columns_;
  int64_t words_;
  uint32_t* panels_ = nullptr;
  float* scales_ = nullptr;
  float* sums_ = nullptr;
};

}  // namespace tenon::kernels::low_precision
