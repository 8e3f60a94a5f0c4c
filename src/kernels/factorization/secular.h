// The eigenvalues and eigenvectors of D + z z', where D is diagonal. They follow from the roots of
// the secular equation 1 + sum(z[i]^2 / (D[i] - x)) = 0.
#pragma once

#include <vector>

namespace tenon::kernels::factorization {

struct SecularEquation {
  /// These ascend strictly, and are at most about 1.
  std::vector<double> poles;
  /// None is zero.
  std::vector<double> z;
  /// Whether D holds the squares of the poles, and the square roots of its eigenvalues are wanted.
  bool is_squared;
};

struct SecularSolution {
  std::vector<double> values;
  /// A row for each value. They are orthogonal, and scaled so that their product with z is -1.
  std::vector<double> vectors;
};

SecularSolution solve(const SecularEquation& equation);

}  // namespace tenon::kernels::factorization
