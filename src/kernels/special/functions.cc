#include "kernels/special/functions.h"

#include <cmath>
#include <limits>
#include <unsupported/Eigen/SpecialFunctions>

namespace tenon::kernels {

double ndtri(double p) {
  if (std::isnan(p) || p < 0 || p > 1) return std::numeric_limits<double>::quiet_NaN();
  return Eigen::numext::ndtri(p);
}

double igamma(double a, double x) { return Eigen::numext::igamma(a, x); }
double igammac(double a, double x) { return Eigen::numext::igammac(a, x); }
double igamma_by_a(double a, double x) { return Eigen::numext::igamma_der_a(a, x); }
double betainc(double a, double b, double x) { return Eigen::numext::betainc(a, b, x); }

// Eigen's zeta takes a step for each integer from a negative `q` up to zero.
constexpr double kLowestZetaShift = -1e6;

double polygamma(double n, double x) {
  if (n != 0 && x < kLowestZetaShift) return std::numeric_limits<double>::quiet_NaN();
  return Eigen::numext::polygamma(n, x);
}

double zeta(double x, double q) {
  if (q < kLowestZetaShift) return std::numeric_limits<double>::quiet_NaN();
  return Eigen::numext::zeta(x, q);
}

double bessel_i0(double x) { return Eigen::numext::bessel_i0(x); }
double bessel_i0e(double x) { return Eigen::numext::bessel_i0e(x); }
double bessel_i1(double x) { return Eigen::numext::bessel_i1(x); }
double bessel_i1e(double x) { return Eigen::numext::bessel_i1e(x); }

}  // namespace tenon::kernels
