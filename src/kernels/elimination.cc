#include "kernels/elimination.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/accumulate.h"
#include "tensor/dtypes.h"

namespace tenon::kernels {
namespace {

// Up to this size, a step at a time is faster than halving.
constexpr int64_t kSmall = 8;

template <class T>
T conjugated(T x) {
  if constexpr (kIsComplex<T>) return std::conj(x);
  return x;
}

/// A half that is whole tiles of a product.
int64_t first_half(int64_t size) { return round_up(size / 2, kSmall); }

/// `out -= left * right`.
template <class T>
void subtract_product(int64_t rows, int64_t depth, int64_t columns, Strided<const T> left,
                      Strided<const T> right, Strided<T> out, const Threads& threads) {
  multiply_typed<T>(
      {rows, depth, columns, left, right, out.data, out.row_stride, Accumulation::kSubtractFrom},
      threads);
}

/// Eliminates `count` columns from `first` on. Rows are exchanged across the whole matrix.
template <class T>
void eliminate(Strided<T> matrix, std::span<int64_t> pivots, int64_t first, int64_t count,
               const Threads& threads) {
  const int64_t size = std::ssize(pivots);
  const int64_t end = first + count;
  if (count > kSmall) {
    const int64_t middle = first + first_half(count);
    eliminate(matrix, pivots, first, middle - first, threads);
    solve_triangular<T>(Triangle::kUnitLower, matrix.from(first, first), middle - first,
                        matrix.from(first, middle), end - middle, threads);
    subtract_product<T>(size - middle, middle - first, end - middle, matrix.from(middle, first),
                        matrix.from(first, middle), matrix.from(middle, middle), threads);
    return eliminate(matrix, pivots, middle, end - middle, threads);
  }
  for (int64_t k = first; k < end; ++k) {
    int64_t largest = k;
    for (int64_t i = k + 1; i < size; ++i) {
      if (std::abs(matrix(i, k)) > std::abs(matrix(largest, k))) largest = i;
    }
    pivots[k] = largest;
    if (largest != k) std::swap_ranges(&matrix(k, 0), &matrix(k, 0) + size, &matrix(largest, 0));
    const T pivot = matrix(k, k);
    for (int64_t i = k + 1; i < size && pivot != T(0); ++i) {
      add_multiple<T>(-(matrix(i, k) /= pivot), &matrix(k, k) + 1, &matrix(i, k) + 1, end - k - 1);
    }
  }
}

}  // namespace

template <class T>
void solve_triangular(Triangle triangle, Strided<const T> matrix, int64_t size, Strided<T> right,
                      int64_t columns, const Threads& threads) {
  if (columns == 0) return;
  const bool goes_down = triangle != Triangle::kUpper;
  if (size > kSmall) {
    const int64_t half = first_half(size);
    const auto [early, late] =
        goes_down ? std::pair<int64_t, int64_t>(0, half) : std::pair<int64_t, int64_t>(half, 0);
    const int64_t solved = goes_down ? half : size - half;
    solve_triangular(triangle, matrix.from(early, early), solved, right.from(early, 0), columns,
                     threads);
    subtract_product<T>(size - solved, solved, columns, matrix.from(late, early),
                        right.from(early, 0), right.from(late, 0), threads);
    return solve_triangular(triangle, matrix.from(late, late), size - solved, right.from(late, 0),
                            columns, threads);
  }
  const auto row_at = [&](int64_t step) { return goes_down ? step : size - 1 - step; };
  for (int64_t step = 0; step < size; ++step) {
    const int64_t i = row_at(step);
    T* const row = &right(i, 0);
    for (int64_t done = 0; done < step; ++done) {
      add_multiple<T>(-matrix(i, row_at(done)), &right(row_at(done), 0), row, columns);
    }
    if (triangle == Triangle::kUnitLower) continue;
    const T pivot = matrix(i, i);
    for (int64_t c = 0; c < columns; ++c) row[c] /= pivot;
  }
}

template <class T>
void factorize_lu(Strided<T> matrix, std::span<int64_t> pivots, const Threads& threads) {
  eliminate(matrix, pivots, 0, std::ssize(pivots), threads);
}

// The upper triangle takes the adjoint of the lower one, whose rows are then contiguous.
template <class T>
bool factorize_cholesky(Strided<T> matrix, int64_t size, const Threads& threads) {
  if (size <= kSmall) {
    for (int64_t j = 0; j < size; ++j) {
      for (int64_t i = j; i < size; ++i) {
        T rest = matrix(i, j);
        for (int64_t k = 0; k < j; ++k) rest -= matrix(i, k) * conjugated(matrix(j, k));
        if (i == j && std::real(rest) <= 0) return false;
        matrix(i, j) = i == j ? std::sqrt(std::real(rest)) : rest / std::real(matrix(j, j));
      }
    }
    return true;
  }
  const int64_t half = first_half(size);
  const int64_t rest = size - half;
  if (!factorize_cholesky(matrix, half, threads)) return false;
  const Strided<T> below = matrix.from(half, 0);
  const Strided<T> beside = matrix.from(0, half);
  for (int64_t i = 0; i < rest; ++i) {
    for (int64_t j = 0; j < half; ++j) beside(j, i) = conjugated(below(i, j));
  }
  solve_triangular<T>(Triangle::kLower, matrix, half, beside, rest, threads);
  for (int64_t i = 0; i < rest; ++i) {
    for (int64_t j = 0; j < half; ++j) below(i, j) = conjugated(beside(j, i));
  }
  // Only the lower triangle is needed, so each band of rows stops at the diagonal.
  constexpr int64_t kBand = 128;
  for (int64_t row = 0; row < rest; row += kBand) {
    const int64_t end = std::min(rest, row + kBand);
    subtract_product<T>(end - row, half, end, below.from(row, 0), beside,
                        matrix.from(half + row, half), threads);
  }
  return factorize_cholesky(matrix.from(half, half), rest, threads);
}

template void solve_triangular(Triangle, Strided<const double>, int64_t, Strided<double>, int64_t,
                               const Threads&);
template void solve_triangular(Triangle, Strided<const complex128>, int64_t, Strided<complex128>,
                               int64_t, const Threads&);
template void factorize_lu(Strided<double>, std::span<int64_t>, const Threads&);
template void factorize_lu(Strided<complex128>, std::span<int64_t>, const Threads&);
template bool factorize_cholesky(Strided<double>, int64_t, const Threads&);
template bool factorize_cholesky(Strided<complex128>, int64_t, const Threads&);

}  // namespace tenon::kernels
