#include "kernels/tiny_products.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tiny_products.cc"
#include <hwy/foreach_target.h>

#include "kernels/math_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE {
namespace {

using namespace math;

/// Makes `kRows` rows of the result, and `used` columns. They share their loads of `right`.
template <int kRows>
HWY_INLINE void multiply_rows(Matrix left, Matrix right, int64_t depth, int64_t used, float* out,
                              int64_t out_stride) {
  Floats sums[kRows];
  for (int r = 0; r < kRows; ++r) sums[r] = splat(0);
  for (int64_t k = 0; k < depth; ++k) {
    const Floats across = load_first(right.data + k * right.row_stride, used);
    for (int r = 0; r < kRows; ++r) {
      const float factor = left.data[r * left.row_stride + k * left.column_stride];
      sums[r] = hn::MulAdd(splat(factor), across, sums[r]);
    }
  }
  for (int r = 0; r < kRows; ++r) store_first(sums[r], out + r * out_stride, used);
}

void multiply_all(TinyProducts job) {
  std::array<float, TinyProducts::kMostDepth * TinyProducts::kMostColumns> copy;
  for (int64_t i = 0; i < job.count; ++i) {
    Matrix right{job.right.data + i * job.right_step, job.right.row_stride};
    if (job.right.column_stride != 1 && job.columns > 1) {
      for (int64_t at = 0, k = 0; k < job.depth; ++k) {
        for (int64_t c = 0; c < job.columns; ++c) {
          copy[at++] = right.data[k * right.row_stride + c * job.right.column_stride];
        }
      }
      right = {copy.data(), job.columns};
    }
    for (int64_t column = 0; column < job.columns; column += kLanes, right.data += kLanes) {
      const int64_t used = std::min(kLanes, job.columns - column);
      for (int64_t row = 0; row < job.rows; row += 4) {
        Matrix left = job.left;
        left.data += i * job.left_step + row * left.row_stride;
        float* const out = job.out + i * job.out_step + row * job.out_stride + column;
        switch (job.rows - row) {
          case 1: multiply_rows<1>(left, right, job.depth, used, out, job.out_stride); break;
          case 2: multiply_rows<2>(left, right, job.depth, used, out, job.out_stride); break;
          case 3: multiply_rows<3>(left, right, job.depth, used, out, job.out_stride); break;
          default: multiply_rows<4>(left, right, job.depth, used, out, job.out_stride);
        }
      }
    }
  }
}

}  // namespace
}  // namespace tenon::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels {

HWY_EXPORT(multiply_all);

void multiply(const TinyProducts& products) { HWY_DYNAMIC_DISPATCH(multiply_all)(products); }

}  // namespace tenon::kernels
#endif
