#include "kernels/matmul.h"

#include <algorithm>

#include "kernels/gemm.h"
#include "tensor/tensors.h"

namespace tenon::kernels {
namespace {

/// One of an operand's matrices, after any transposition.
struct Layout {
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
};

Layout layout_of(const Shape& shape, bool transposed) {
  return transposed ? Layout{shape[-1], shape[-2], 1, shape[-1]}
                    : Layout{shape[-2], shape[-1], shape[-1], 1};
}

/// Where the operand's matrix for the `batch`th product starts.
int64_t batch_offset(const Shape& operand, const Shape& out, int64_t batch) {
  int64_t offset = 0;
  int64_t stride = operand[-1] * operand[-2];
  for (int axis = -3; axis >= -operand.rank(); --axis) {
    if (operand[axis] != 1) offset += batch % out[axis] * stride;
    batch /= out[axis];
    stride *= operand[axis];
  }
  return offset;
}

void multiply_matrices(const float* a, const Layout& left, const float* b, const Layout& right,
                       float* out, const Threads& threads) {
  multiply({a, left.row_stride, left.column_stride},
           {left.rows, left.columns, right.columns,
            Matrix{b, right.row_stride, right.column_stride}, out},
           threads);
}

template <class T>
void multiply_matrices(const T* a, const Layout& left, const T* b, const Layout& right, T* out,
                       const Threads& threads) {
  const auto cycles = static_cast<double>(right.rows * right.columns);
  threads.for_ranges(left.rows, cycles, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      T* sums = out + i * right.columns;
      std::fill_n(sums, right.columns, T{});
      for (int64_t k = 0; k < left.columns; ++k) {
        const T factor = a[i * left.row_stride + k * left.column_stride];
        const T* row = b + k * right.row_stride;
        for (int64_t j = 0; j < right.columns; ++j) {
          sums[j] += factor * row[j * right.column_stride];
        }
      }
    }
  });
}

/// Signed and unsigned integers of one size wrap to the same bits.
template <class Visitor>
void visit_arithmetic(DType dtype, const Visitor& visitor) {
  if (!kInteger.contains(dtype)) return visit_inexact(dtype, visitor);
  switch (element_size(dtype)) {
    case 1: return visitor.template operator()<uint8_t>();
    case 2: return visitor.template operator()<uint16_t>();
    case 4: return visitor.template operator()<uint32_t>();
    default: return visitor.template operator()<uint64_t>();
  }
}

}  // namespace

void matmul(const Tensor& a, const Tensor& b, Transposes transposes, Tensor& out,
            const Threads& threads) {
  if (out.size() == 0) return;
  Layout left = layout_of(a.shape(), transposes.a);
  const Layout right = layout_of(b.shape(), transposes.b);
  if (left.columns == 0) return fill_zeros(out);
  // Matrices that all meet the same right operand are one tall matrix.
  if (!transposes.a && b.size() == right.rows * right.columns) {
    left.rows = out.size() / right.columns;
  }
  const int64_t matrix_size = left.rows * right.columns;
  const int64_t batches = out.size() / matrix_size;

  const auto multiply_batch = [&](int64_t batch, const Threads& inner) {
    visit_arithmetic(out.dtype(), [&]<class T>() {
      multiply_matrices(storage<T>(a) + batch_offset(a.shape(), out.shape(), batch), left,
                        storage<T>(b) + batch_offset(b.shape(), out.shape(), batch), right,
                        storage<T>(out) + batch * matrix_size, inner);
    });
  };
  multiply_each(batches, static_cast<double>(matrix_size) * static_cast<double>(left.columns),
                threads, multiply_batch);
}

}  // namespace tenon::kernels
