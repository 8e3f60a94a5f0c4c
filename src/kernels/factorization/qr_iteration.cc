#include "kernels/factorization/qr_iteration.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "kernels/factorization/columns.h"

namespace tenon::kernels::factorization {
namespace {

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
// Two or three are usual.
constexpr int64_t kMostSweepsPerValue = 60;

/// The eigenvalue of [[a, b], [b, c]] that is nearer to `c`.
double wilkinson_shift(double a, double b, double c) {
  const double half = (a - c) / 2;
  const double divisor = half + std::copysign(Rotation(half, b).length, half);
  return divisor == 0 ? c : c - b * (b / divisor);
}

/// Calls `sweep(first, last)` on the last block that has no negligible element beside its diagonal,
/// until none is left.
template <class Sweep>
bool sweep_until_diagonal(std::span<double> main, double* beside, const Sweep& sweep) {
  int64_t allowed = kMostSweepsPerValue * std::ssize(main);
  for (int64_t last = std::ssize(main) - 1; last > 0;) {
    int64_t first = last;
    for (; first > 0; --first) {
      const double neighbours = std::abs(main[first - 1]) + std::abs(main[first]);
      if (std::abs(beside[first - 1]) <= kEpsilon * neighbours + kNegligible) break;
    }
    if (first > 0) beside[first - 1] = 0;
    if (first == last) {
      --last;
    } else if (--allowed < 0) {
      return false;
    } else {
      sweep(first, last);
    }
  }
  return true;
}

struct Bidiagonal {
  double* main;
  double* beside;
  Basis left;
  Basis right;

  /// Clears a row whose diagonal element is zero, against the rows down to `last`.
  void clear_row(int64_t row, int64_t last) const {
    double bulge = std::exchange(beside[row], 0);
    for (int64_t k = row + 1; k <= last; ++k) {
      const Rotation rotation(main[k], std::exchange(bulge, 0));
      main[k] = rotation.length;
      left.rotate(k, row, rotation);
      if (k < last) rotation.apply(beside[k], bulge);
    }
  }

  /// Clears a column with no diagonal element, against the columns back to `first`.
  void clear_column(int64_t column, int64_t first) const {
    double bulge = std::exchange(beside[column - 1], 0);
    for (int64_t k = column - 1; k >= first; --k) {
      const Rotation rotation(main[k], std::exchange(bulge, 0));
      main[k] = rotation.length;
      right.rotate(k, column, rotation);
      if (k > first) rotation.apply(beside[k - 1], bulge);
    }
  }

  /// Golub and Kahan's step, which needs a diagonal without zeros.
  void sweep(int64_t first, int64_t last) const {
    double largest = std::abs(main[last]);
    for (int64_t k = first; k < last; ++k) {
      largest = std::max({largest, std::abs(main[k]), std::abs(beside[k])});
    }
    for (int64_t k = last; k >= first; --k) {
      if (std::abs(main[k]) > kEpsilon * largest) continue;
      main[k] = 0;
      return k == last ? clear_column(k, first) : clear_row(k, last);
    }
    const auto square = [](double x) { return x * x; };
    const double shift = wilkinson_shift(
        square(main[last - 1]) + (last - 1 > first ? square(beside[last - 2]) : 0),
        main[last - 1] * beside[last - 1], square(main[last]) + square(beside[last - 1]));
    double x = square(main[first]) - shift;
    double bulge = main[first] * beside[first];
    for (int64_t k = first; k < last; ++k) {
      const Rotation of_columns(x, std::exchange(bulge, 0));
      if (k > first) beside[k - 1] = of_columns.length;
      of_columns.apply(main[k], beside[k]);
      of_columns.apply(bulge, main[k + 1]);
      right.rotate(k, k + 1, of_columns);

      const Rotation of_rows(main[k], std::exchange(bulge, 0));
      main[k] = of_rows.length;
      of_rows.apply(beside[k], main[k + 1]);
      if (k + 1 < last) of_rows.apply(bulge, beside[k + 1]);
      left.rotate(k, k + 1, of_rows);
      x = beside[k];
    }
  }
};

}  // namespace

Rotation::Rotation(double x, double y) : length(std::sqrt(x * x + y * y)) {
  if (length < kNegligible) {
    // Scaling by a power of two keeps the squares from underflowing.
    constexpr double kScale = 0x1p600;
    x *= kScale;
    y *= kScale;
    const double scaled = std::sqrt(x * x + y * y);
    length = scaled / kScale;
    if (scaled == 0) return;
    cosine = x / scaled;
    sine = y / scaled;
  } else {
    cosine = x / length;
    sine = y / length;
  }
}

void Basis::rotate(int64_t first, int64_t second, Rotation rotation) const {
  double* const x = vectors.data + first * vectors.row_stride;
  double* const y = vectors.data + second * vectors.row_stride;
  for (int64_t i = 0; i < size; ++i) rotation.apply(x[i], y[i]);
}

bool iterate_tridiagonal(std::span<double> main, double* beside, Basis basis) {
  return sweep_until_diagonal(main, beside, [&](int64_t first, int64_t last) {
    double x = main[first] - wilkinson_shift(main[last - 1], beside[last - 1], main[last]);
    double bulge = beside[first];
    for (int64_t k = first; k < last; ++k) {
      const Rotation rotation(x, std::exchange(bulge, 0));
      if (k > first) beside[k - 1] = rotation.length;
      double below = beside[k];
      rotation.apply(main[k], below);
      rotation.apply(beside[k], main[k + 1]);
      rotation.apply(main[k], beside[k]);
      rotation.apply(below, main[k + 1]);
      if (k + 1 < last) rotation.apply(bulge, beside[k + 1]);
      basis.rotate(k, k + 1, rotation);
      x = beside[k];
    }
  });
}

bool iterate_bidiagonal(std::span<double> main, double* beside, Basis left, Basis right) {
  const int64_t size = std::ssize(main);
  const Bidiagonal matrix{main.data(), beside, left, right};
  if (right.size > size) matrix.clear_column(size, 0);
  const bool converged = sweep_until_diagonal(
      main, beside, [&](int64_t first, int64_t last) { matrix.sweep(first, last); });
  for (int64_t k = 0; k < size; ++k) {
    for (int64_t i = 0; i < right.size && main[k] < 0; ++i) right.vectors(k, i) *= -1;
    main[k] = std::abs(main[k]);
  }
  return converged;
}

}  // namespace tenon::kernels::factorization
