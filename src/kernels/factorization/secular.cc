#include "kernels/factorization/secular.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/integers.h"

namespace tenon::kernels::factorization {
namespace {

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
// About five are usual. This many would do for bisection alone.
constexpr int kMostSteps = 300;

/// Some terms of the secular function, and their derivative.
struct Terms {
  double sum = 0;
  double slope = 0;
};

Terms add_terms(const double* weights, const double* poles, int64_t count, double x) {
  // Separate sums, so that the compiler can vectorise the divisions.
  constexpr int kWays = 4;
  std::array<double, kWays> sums{};
  std::array<double, kWays> slopes{};
  const auto add = [&](int way, int64_t i) {
    const double inverse = 1 / (poles[i] - x);
    sums[way] += weights[i] * inverse;
    slopes[way] += weights[i] * inverse * inverse;
  };
  int64_t i = 0;
  for (; i + kWays <= count; i += kWays) {
    for (int way = 0; way < kWays; ++way) add(way, i + way);
  }
  for (; i < count; ++i) add(0, i);
  return {std::reduce(sums.begin(), sums.end()), std::reduce(slopes.begin(), slopes.end())};
}

/// The root of `constant - near / x + far / (gap - x)` between zero and `gap`.
double root_between_poles(double constant, double near, double far, double gap) {
  const double middle = constant * gap + near + far;
  const double other = constant * gap - near + far;
  const double radical = std::sqrt(other * other + 4 * near * far);
  return middle > 0 ? 2 * near * gap / (middle + radical) : (middle - radical) / (2 * constant);
}

class Solver {
 public:
  explicit Solver(const SecularEquation& equation)
      : equation_(equation), size_(std::ssize(equation.z)), weights_(equation.z) {
    for (double& weight : weights_) weight *= weight;
  }

  /// Writes each element of D less that of the pole `origin`, without cancellation.
  void measure_from(int64_t origin, double* offsets) const {
    const double* const poles = equation_.poles.data();
    const double zero = poles[origin];
    for (int64_t i = 0; i < size_; ++i) {
      offsets[i] = (poles[i] - zero) * (equation_.is_squared ? poles[i] + zero : 1);
    }
  }

  /// Gives the value for the root that follows pole `j`, and writes each element of D less the
  /// root. Those differences must be accurate, so the root is measured from its nearer pole. Each
  /// step stands one pole in for all those on a side, which is Li's "middle way".
  double find_root(int64_t j, double* offsets) const {
    const bool is_last = j + 1 == size_;
    int64_t origin = j;
    measure_from(origin, offsets);
    const double gap = is_last ? 0 : offsets[j + 1];
    double low = 0;
    double high = is_last ? std::reduce(weights_.begin(), weights_.end()) : gap / 2;
    double x = high;
    for (int step = 0; step < kMostSteps; ++step) {
      const Terms left = add_terms(weights_.data(), offsets, j + 1, x);
      const Terms right = add_terms(weights_.data() + j + 1, offsets + j + 1, size_ - j - 1, x);
      const double value = 1 + left.sum + right.sum;
      if (std::abs(value) <= 2 * kEpsilon * (1 - left.sum + right.sum)) break;
      if (step == 0 && value < 0 && !is_last) {
        measure_from(++origin, offsets);
        x = -x;
        high = 0;
      }
      (value < 0 ? low : high) = x;
      const double to_left = offsets[j] - x;
      const double to_right = is_last ? 0 : offsets[j + 1] - x;
      const double constant = value - left.slope * to_left - right.slope * to_right;
      const double left_weight = left.slope * to_left * to_left;
      const double right_weight = right.slope * to_right * to_right;
      double next = left_weight / constant;
      if (!is_last) {
        next = origin == j ? root_between_poles(constant, left_weight, right_weight, gap)
                           : -root_between_poles(-constant, right_weight, left_weight, gap);
      }
      if (std::min(std::abs(next - x), high - low) <= 2 * kEpsilon * std::abs(x)) break;
      x = next > low && next < high ? next : (low + high) / 2;
    }
    for (int64_t i = 0; i < size_; ++i) offsets[i] -= x;
    const double pole = equation_.poles[origin];
    return equation_.is_squared ? std::sqrt(pole * pole + x) : pole + x;
  }

 private:
  const SecularEquation& equation_;
  int64_t size_;
  std::vector<double> weights_;
};

}  // namespace

// The vectors are made from the z for which the computed roots are exact. As Gu and Eisenstat
// showed, that keeps them orthogonal however close the roots are.
SecularSolution solve(const SecularEquation& equation) {
  const int64_t size = std::ssize(equation.z);
  const Solver solver(equation);
  SecularSolution solution{std::vector<double>(size), std::vector<double>(size * size)};
  std::vector<double> z(size, 1);
  std::vector<double> gaps(size);
  for (int64_t j = 0; j < size; ++j) {
    double* const distances = &solution.vectors[j * size];
    solution.values[j] = solver.find_root(j, distances);
    solver.measure_from(j, gaps.data());
    gaps[j] = -1;
    for (int64_t i = 0; i < size; ++i) z[i] *= distances[i] / gaps[i];
  }
  for (int64_t i = 0; i < size; ++i) z[i] = std::copysign(std::sqrt(z[i]), equation.z[i]);
  for (int64_t j = 0; j < size; ++j) {
    double* const vector = &solution.vectors[j * size];
    for (int64_t i = 0; i < size; ++i) vector[i] = z[i] / vector[i];
  }
  return solution;
}

}  // namespace tenon::kernels::factorization
