#include "kernels/factorization/divide_and_conquer.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include "kernels/factorization/columns.h"
#include "kernels/factorization/secular.h"

namespace tenon::kernels::factorization {
namespace {

constexpr int64_t kLargestUndivided = 24;
// What may be dropped from a matrix whose largest element is 1.
constexpr double kTolerance = 4 * std::numeric_limits<double>::epsilon();

using Positions = std::vector<int64_t>;

/// The vectors of two halves, which start as two blocks on the diagonal. Knowing where they are
/// still zero halves the work of combining them.
class JoinedBasis {
 public:
  JoinedBasis(Basis basis, int64_t split)
      : basis_(basis), split_(split), halves_(basis.size, kFirst) {
    std::fill(halves_.begin() + split, halves_.end(), kSecond);
  }

  void rotate(int64_t first, int64_t second, Rotation rotation) {
    basis_.rotate(first, second, rotation);
    halves_[first] = halves_[second] = halves_[first] | halves_[second];
  }

  /// Replaces the vectors at `kept` with sums of them. Each has a row of `weights`, of any length.
  void combine(const Positions& kept, const std::vector<double>& weights,
               const Threads& threads) const {
    const int64_t count = std::ssize(kept);
    std::vector<double> scales(count);
    for (int64_t j = 0; j < count; ++j) {
      const double* const row = &weights[j * count];
      scales[j] = 1 / std::sqrt(std::transform_reduce(row, row + count, row, 0.0));
    }
    for (const int half : {kFirst, kSecond}) {
      const int64_t start = half == kFirst ? 0 : split_;
      const int64_t length = half == kFirst ? split_ : basis_.size - split_;
      Positions terms;
      for (int64_t i = 0; i < count; ++i) {
        if ((halves_[kept[i]] & half) != 0) terms.push_back(i);
      }
      const int64_t depth = std::ssize(terms);
      if (depth == 0) continue;
      const auto memory =
          std::make_unique_for_overwrite<double[]>(count * depth + (depth + count) * length);
      const Strided<double> factors{memory.get(), depth};
      const Strided<double> old{factors.data + count * depth, length};
      const Strided<double> sums = old.from(depth, 0);
      for (int64_t j = 0; j < count; ++j) {
        for (int64_t i = 0; i < depth; ++i)
          factors(j, i) = weights[j * count + terms[i]] * scales[j];
      }
      for (int64_t i = 0; i < depth; ++i) {
        std::copy_n(&basis_.vectors(kept[terms[i]], start), length, &old(i, 0));
      }
      multiply_typed<double>({count, depth, length, factors, old, sums.data}, threads);
      for (int64_t j = 0; j < count; ++j) {
        std::copy_n(&sums(j, 0), length, &basis_.vectors(kept[j], start));
      }
    }
  }

 private:
  static constexpr int kFirst = 1;
  static constexpr int kSecond = 2;

  Basis basis_;
  int64_t split_;
  std::vector<int> halves_;  // Those in which each vector is not zero.
};

/// Sets aside the values that joining the halves does not change, and gives the positions of the
/// rest in ascending order of value. A value is unchanged if its z is at most `least_z`. Of two
/// that are close, a rotation of their vectors makes one so.
Positions deflate(std::span<double> values, std::vector<double>& z, double least_z,
                  FunctionRef<void(int64_t, int64_t, Rotation)> rotate) {
  Positions order;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (std::abs(z[i]) > least_z) order.push_back(i);
  }
  std::ranges::sort(order, {}, [&](int64_t i) { return values[i]; });
  Positions kept;
  for (const int64_t i : order) {
    if (!kept.empty()) {
      const int64_t before = kept.back();
      const Rotation rotation(z[i], z[before]);
      const double gap = values[i] - values[before];
      if (std::abs(gap * rotation.cosine * rotation.sine) <= kTolerance) {
        rotate(i, before, rotation);
        z[i] = rotation.length;
        values[i] -= gap * rotation.sine * rotation.sine;
        values[before] += gap * rotation.sine * rotation.sine;
        kept.pop_back();
      }
    }
    kept.push_back(i);
  }
  return kept;
}

/// Replaces the values at `kept`, and gives the weights that make their vectors.
std::vector<double> solve_for(const Positions& kept, const SecularEquation& equation,
                              std::span<double> values) {
  SecularSolution solution = solve(equation);
  for (size_t i = 0; i < kept.size(); ++i) values[kept[i]] = solution.values[i];
  return std::move(solution.vectors);
}

std::vector<double> pick(std::span<const double> all, const Positions& positions) {
  std::vector<double> picked;
  picked.reserve(positions.size());
  for (const int64_t i : positions) picked.push_back(all[i]);
  return picked;
}

/// Divides the values by the largest of their magnitudes and `other`, and gives that. It is
/// at least `kNegligible`.
double scale_down(std::span<double> values, double other) {
  double largest = std::max(other, kNegligible);
  for (const double value : values) largest = std::max(largest, std::abs(value));
  for (double& value : values) value /= largest;
  return largest;
}

}  // namespace

bool solve_tridiagonal(std::span<double> main, double* beside, Basis basis,
                       const Threads& threads) {
  if (basis.size <= kLargestUndivided) return iterate_tridiagonal(main, beside, basis);
  // The matrix is the two halves, plus one that has `link` or its magnitude in four places.
  const int64_t size = basis.size;
  const int64_t half = size / 2;
  const double link = beside[half - 1];
  main[half - 1] -= std::abs(link);
  main[half] -= std::abs(link);
  if (!solve_tridiagonal(main.first(half), beside, basis.block(0, half), threads) ||
      !solve_tridiagonal(main.subspan(half), beside + half, basis.block(half, size - half),
                         threads)) {
    return false;
  }
  if (link == 0) return true;

  const double scale = scale_down(main, 2 * std::abs(link));
  const double root = std::sqrt(std::abs(link) / scale);
  std::vector<double> z(size);
  for (int64_t i = 0; i < size; ++i) {
    z[i] = i < half ? root * basis.vectors(i, half - 1)
                    : std::copysign(root, link) * basis.vectors(i, half);
  }
  JoinedBasis joined(basis, half);
  const Positions kept =
      deflate(main, z, kTolerance / root,
              [&](int64_t i, int64_t j, Rotation rotation) { joined.rotate(i, j, rotation); });
  joined.combine(kept, solve_for(kept, {pick(main, kept), pick(z, kept), false}, main), threads);
  for (double& value : main) value *= scale;
  return true;
}

bool solve_bidiagonal(std::span<double> main, double* beside, Basis left, Basis right,
                      const Threads& threads) {
  if (left.size <= kLargestUndivided) return iterate_bidiagonal(main, beside, left, right);
  // Without its middle row, the matrix falls into two. In their bases it is diagonal, but for that
  // row, which is z.
  const int64_t size = left.size;
  const int64_t middle = size / 2;
  const int64_t split = middle + 1;
  if (!solve_bidiagonal(main.first(middle), beside, left.block(0, middle), right.block(0, split),
                        threads) ||
      !solve_bidiagonal(main.subspan(split), beside + split, left.block(split, size - split),
                        right.block(split, right.size - split), threads)) {
    return false;
  }

  const double scale = scale_down(main, std::abs(beside[middle]));
  if (scale == kNegligible) {
    std::ranges::fill(main, 0);
    return true;
  }
  std::vector<double> z(right.size);
  for (int64_t i = 0; i < right.size; ++i) {
    z[i] = i < split ? main[middle] * right.vectors(i, middle)
                     : beside[middle] / scale * right.vectors(i, split);
  }
  JoinedBasis joined_left(left, split);
  JoinedBasis joined_right(right, split);
  if (right.size > size) {
    const Rotation of_null_vectors(z[middle], z[size]);
    joined_right.rotate(middle, size, of_null_vectors);
    z[middle] = of_null_vectors.length;
  }
  // The middle column has nothing but its z. It is the first pole, and is never set aside.
  const double first_z = std::exchange(z[middle], 0);
  Positions kept = deflate(main, z, kTolerance, [&](int64_t i, int64_t j, Rotation rotation) {
    joined_left.rotate(i, j, rotation);
    joined_right.rotate(i, j, rotation);
  });
  if (!kept.empty()) main[kept[0]] = std::max(main[kept[0]], kTolerance);
  kept.insert(kept.begin(), middle);
  main[middle] = 0;
  z[middle] = std::abs(first_z) > kTolerance ? first_z : kTolerance;

  const SecularEquation equation{pick(main, kept), pick(z, kept), true};
  std::vector<double> weights = solve_for(kept, equation, main);
  joined_right.combine(kept, weights, threads);
  // A left vector is the matrix times the right one.
  for (size_t row = 0; row < weights.size(); row += kept.size()) {
    for (size_t i = 0; i < kept.size(); ++i) weights[row + i] *= equation.poles[i];
    weights[row] = -1;
  }
  joined_left.combine(kept, weights, threads);
  for (double& value : main) value *= scale;
  return true;
}

}  // namespace tenon::kernels::factorization
