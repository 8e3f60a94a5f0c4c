// Special functions in double precision, by Eigen, which TensorFlow uses too. Each gives NaN
// outside its domain.
#pragma once

namespace tenon::kernels {

/// The inverse of the standard normal distribution function.
double ndtri(double p);

/// The regularised lower incomplete gamma function, its complement, and its derivative by `a`.
double igamma(double a, double x);
double igammac(double a, double x);
double igamma_by_a(double a, double x);
/// The regularised incomplete beta function.
double betainc(double a, double b, double x);
/// The `n`th derivative of the digamma function.
double polygamma(double n, double x);
/// Hurwitz's zeta function.
double zeta(double x, double q);

// Modified Bessel functions of the first kind. Those that end in `e` are scaled by exp(-|x|).
double bessel_i0(double x);
double bessel_i0e(double x);
double bessel_i1(double x);
double bessel_i1e(double x);

}  // namespace tenon::kernels
