#include "kernels/matmul.h"

#include <algorithm>

#include "kernels/gemm.h"
#include "kernels/tiny_products.h"
#include "kernels/typed_gemm.h"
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

template <class T>
void multiply_matrices(const T* a, const Layout& left, const T* b, const Layout& right, T* out,
                       const Threads& threads) {
  if constexpr (std::is_same_v<T, float>) {
    if (TinyProducts::suits(left.rows, left.columns, right.columns)) {
      return multiply(TinyProducts{left.rows,
                                   left.columns,
                                   right.columns,
                                   {a, left.row_stride, left.column_stride},
                                   {b, right.row_stride, right.column_stride},
                                   out});
    }
    multiply({a, left.row_stride, left.column_stride},
             {left.rows, left.columns, right.columns,
              Matrix{b, right.row_stride, right.column_stride}, out},
             threads);
  } else {
    multiply_typed<T>({left.rows,
                       left.columns,
                       right.columns,
                       {a, left.row_stride, left.column_stride},
                       {b, right.row_stride, right.column_stride},
                       out},
                      threads);
  }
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

  const double terms = static_cast<double>(matrix_size) * static_cast<double>(left.columns);
  const auto offsets = [&](const Tensor& operand, const Layout& layout) {
    const int64_t size = layout.rows * layout.columns;
    return [&, size, is_whole = operand.size() / size == batches](int64_t batch) {
      return is_whole ? batch * size : batch_offset(operand.shape(), out.shape(), batch);
    };
  };
  const auto a_offset = offsets(a, left);
  const auto b_offset = offsets(b, right);

  visit_arithmetic(out.dtype(), [&]<class T>() {
    const T* const as = storage<T>(a);
    const T* const bs = storage<T>(b);
    T* const outs = storage<T>(out);
    multiply_each(batches, terms, threads, [&](int64_t i, const Threads& inner) {
      multiply_matrices(as + a_offset(i), left, bs + b_offset(i), right, outs + i * matrix_size,
                        inner);
    });
  });
}

}  // namespace tenon::kernels
