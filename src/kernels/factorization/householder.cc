#include "kernels/factorization/householder.h"

#include <algorithm>
#include <cmath>

namespace tenon::kernels::factorization {
namespace {

// The reflectors that are applied at once, by matrix products. They are whole tiles of those.
constexpr int64_t kBlock = 48;
// A block's own columns are reduced this many at a time, in case they do not all fit in the cache.
constexpr int64_t kStrip = 8;

template <class T>
void subtract_multiple(T factor, const T* vector, T* from, Range rows) {
  for (int64_t i = rows.begin; i < rows.end; ++i) from[i] -= factor * vector[i];
}

}  // namespace

template <class T>
double Reflectors<T>::set(int64_t k, const T* column) {
  const int64_t top = k + shift_;
  const int64_t height = vectors_.height();
  T* const vector = vectors_[k];
  vector[top] = 1;
  const double head = std::real(column[top]);
  double rest = std::imag(column[top]) * std::imag(column[top]);
  for (int64_t i = top + 1; i < height; ++i) rest += std::real(adjoint(column[i]) * column[i]);
  if (rest <= kNegligible * kNegligible) return head;
  const double length = std::sqrt(head * head + rest);
  const double result = head >= 0 ? -length : length;
  const T scale = 1.0 / (column[top] - result);
  for (int64_t i = top + 1; i < height; ++i) vector[i] = column[i] * scale;
  taus_[k] = adjoint((result - column[top]) / result);
  return result;
}

// A block of reflectors with the vectors V is I - V F V*, where F is a triangular matrix.
template <class T>
void Reflectors<T>::apply(Range reflectors, bool as_adjoints, Columns<T>& matrix, Range columns,
                          const Threads& threads) const {
  const int64_t count = reflectors.size();
  const auto at_step = [&](int64_t step) { return as_adjoints ? count - 1 - step : step; };
  const auto tau = [&](int64_t k) {
    return as_adjoints ? adjoint(taus_[reflectors.begin + k]) : taus_[reflectors.begin + k];
  };
  const int64_t top = reflectors.begin + shift_;
  if (count < kBlock / 2 || columns.size() < 2 * kBlock) {
    const auto reflect = sweeps<T>().reflect;
    // A few columns at a time, which stay in the L2 cache for all the reflectors.
    constexpr int64_t kCachedBytes = 256 * 1024;
    const int64_t at_once = round_up(1 + kCachedBytes / (matrix.stride() * int64_t{sizeof(T)}), 4);
    for (int64_t first = columns.begin; first < columns.end; first += at_once) {
      for (int64_t step = 0; step < count; ++step) {
        const int64_t k = at_step(step);
        reflect(matrix, {first, std::min(columns.end, first + at_once)},
                {vectors_[reflectors.begin + k], tau(k), top + k});
      }
    }
    return;
  }

  // The products take columns as rows, so each is the transpose of what it stands for.
  const int64_t length = matrix.height() - top;
  std::vector<T> memory((length + 2 * count + 2 * columns.size()) * count);
  const Strided<T> conjugates{memory.data(), count};
  const Strided<T> overlaps = conjugates.from(length, 0);
  const Strided<T> triangle = overlaps.from(count, 0);
  const Strided<T> dots = triangle.from(count, 0);
  const Strided<T> amounts = dots.from(columns.size(), 0);
  const Strided<const T> vectors = vectors_.as_rows().from(reflectors.begin, top);
  for (int64_t i = 0; i < length; ++i) {
    for (int64_t k = 0; k < count; ++k) conjugates(i, k) = adjoint(vectors(k, i));
  }
  multiply_typed<T>({count, length, count, vectors, conjugates, overlaps.data}, threads);
  for (int64_t step = 0; step < count; ++step) {
    const int64_t k = at_step(step);
    triangle(k, k) = tau(k);
    for (int64_t earlier = 0; earlier < step; ++earlier) {
      const int64_t j = at_step(earlier);
      subtract_multiple(tau(k) * overlaps(j, k), &triangle(j, 0), &triangle(k, 0),
                        as_adjoints ? Range{j, count} : Range{0, j + 1});
    }
  }
  const Strided<T> part = matrix.as_rows().from(columns.begin, top);
  multiply_typed<T>({columns.size(), length, count, part, conjugates, dots.data}, threads);
  multiply_typed<T>({columns.size(), count, count, dots, triangle.transposed(), amounts.data},
                    threads);
  multiply_typed<T>({columns.size(), count, length, amounts, vectors, part.data, part.row_stride,
                     Accumulation::kSubtractFrom},
                    threads);
}

template <class T>
void Reflectors<T>::multiply(Columns<T>& matrix, bool is_identity, const Threads& threads) const {
  const int64_t count = vectors_.width();
  for (int64_t first = round_up(count, kBlock) - kBlock; first >= 0; first -= kBlock) {
    apply({first, std::min(count, first + kBlock)}, true, matrix,
          {is_identity ? first + shift_ : 0, matrix.width()}, threads);
  }
}

template <class T>
Reflectors<T> triangularize(Columns<T>& matrix, const Threads& threads) {
  const int64_t count = std::min(matrix.height(), matrix.width());
  const auto reflect = sweeps<T>().reflect;
  Reflectors<T> q(matrix.height(), count, 0);
  for (int64_t first = 0; first < count; first += kBlock) {
    const int64_t end = std::min(count, first + kBlock);
    for (int64_t strip = first; strip < end; strip += kStrip) {
      const int64_t strip_end = std::min(end, strip + kStrip);
      for (int64_t k = strip; k < strip_end; ++k) {
        matrix[k][k] = q.set(k, matrix[k]);
        reflect(matrix, {k + 1, strip_end}, q[k]);
      }
      q.apply({strip, strip_end}, false, matrix, {strip_end, end}, threads);
    }
    q.apply({first, end}, false, matrix, {end, matrix.width()}, threads);
  }
  return q;
}

// Reflecting both sides subtracts v w* + w v*, where w is made from the matrix times v. That is put
// off until the next step, which passes over the matrix anyway.
template <class T>
Reflectors<T> tridiagonalize(Columns<T>& matrix, Diagonals& tridiagonal) {
  const int64_t size = matrix.height();
  const auto update = sweeps<T>().update_hermitian;
  tridiagonal = {std::vector<double>(size), std::vector<double>(size)};
  Reflectors<T> q(size, size - 1, 1);
  Columns<T> spare(size, 2);
  T* w = spare[0];
  T* product = spare[1];
  const T* v = w;
  for (int64_t k = 0;; ++k) {
    subtract_multiple(adjoint(w[k]), v, matrix[k], {k, size});
    subtract_multiple(adjoint(v[k]), w, matrix[k], {k, size});
    tridiagonal.main[k] = std::real(matrix[k][k]);
    if (k + 1 == size) return q;
    tridiagonal.beside[k] = q.set(k, matrix[k]);
    const Reflector<T> next = q[k];
    std::fill_n(product, size, T{});
    update(matrix, k + 1, v, w, next.vector, product);
    v = next.vector;
    std::swap(w, product);
    T overlap = 0;
    for (int64_t i = k + 1; i < size; ++i) overlap += adjoint(v[i]) * w[i];
    const double along = std::real(adjoint(next.tau) * next.tau) * std::real(overlap) / 2;
    for (int64_t i = k + 1; i < size; ++i) w[i] = adjoint(next.tau) * w[i] - along * v[i];
  }
}

// A reflection from the right subtracts w u*, which is put off until the next step in the same way.
// Its vector u is a multiple of the row that it clears, but for the first element, so w follows
// from the matrix times that row.
template <class T>
std::pair<Reflectors<T>, Reflectors<T>> bidiagonalize(Columns<T>& matrix, Diagonals& bidiagonal) {
  const int64_t size = matrix.height();
  const auto reflect = sweeps<T>().reflect_both_sides;
  bidiagonal = {std::vector<double>(size), std::vector<double>(size)};
  Reflectors<T> q(size, size, 0);
  Reflectors<T> p(size, size - 1, 1);
  Columns<T> spare(size, 3);
  T* const w = spare[0];
  RightSide<T> right{.w = w, .u = w, .row = spare[1], .product = spare[2]};
  for (int64_t k = 0;; ++k) {
    subtract_multiple(adjoint(right.u[k]), w, matrix[k], {k, size});
    bidiagonal.main[k] = q.set(k, matrix[k]);
    if (k + 1 == size) return {std::move(q), std::move(p)};
    std::fill_n(right.product, size, T{});
    reflect(matrix, {k + 1, size}, q[k], right);
    bidiagonal.beside[k] = p.set(k, right.row);
    right.u = p[k].vector;
    std::fill_n(w, size, T{});
    if (p[k].tau == 0.0) continue;
    const double scale = 1 / bidiagonal.beside[k];
    for (int64_t i = k + 1; i < size; ++i) w[i] = matrix[k + 1][i] - right.product[i] * scale;
  }
}

using Complex = std::complex<double>;
template class Reflectors<double>;
template class Reflectors<Complex>;
template Reflectors<double> triangularize(Columns<double>&, const Threads&);
template Reflectors<Complex> triangularize(Columns<Complex>&, const Threads&);
template Reflectors<double> tridiagonalize(Columns<double>&, Diagonals&);
template Reflectors<Complex> tridiagonalize(Columns<Complex>&, Diagonals&);
template std::pair<Reflectors<double>, Reflectors<double>> bidiagonalize(Columns<double>&,
                                                                         Diagonals&);
template std::pair<Reflectors<Complex>, Reflectors<Complex>> bidiagonalize(Columns<Complex>&,
                                                                           Diagonals&);

}  // namespace tenon::kernels::factorization
