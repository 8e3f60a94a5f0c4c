// Complex numbers from their parts, and the parts of complex numbers.
#include <cmath>
#include <complex>

#include "ops/math/elementwise.h"

namespace tenon::core {
namespace {

void check_precision(DType complex, DType part) {
  require(element_size(complex) == 2 * element_size(part), "the parts of a {} are not {}", complex,
          part);
}

void infer_complex(Infer& op) {
  check_precision(op.output_dtype(0), op.dtype(0));
  infer_broadcast(op);
}

void infer_part(Infer& op) {
  check_precision(op.dtype(0), op.output_dtype(0));
  infer_same_shape(op);
}

double magnitude(complex128 x) { return std::abs(x); }

/// The squares of floats fit in a double, so the care that `std::abs` takes is rarely needed.
float magnitude(complex64 x) {
  const double square = double{x.real()} * x.real() + double{x.imag()} * x.imag();
  return std::isnan(square) ? std::abs(x) : static_cast<float>(std::sqrt(square));
}

}  // namespace

void register_complex_ops(OpRegistry& registry) {
  registry.add({
      binary_op<kFloating>(
          "Complex(real: T, imag: T) -> (out: Tout) "
          "where T: float32 | float64 = float32, Tout: complex = complex64",
          [](auto real, auto imag) { return std::complex(real, imag); }, nullptr, infer_complex),
      unary_op<kComplex>(
          "Real(input: T) -> (output: Tout) "
          "where T: complex = complex64, Tout: float32 | float64 = float32",
          [](auto x) { return x.real(); }, nullptr, infer_part),
      unary_op<kComplex>(
          "Imag(input: T) -> (output: Tout) "
          "where T: complex = complex64, Tout: float32 | float64 = float32",
          [](auto x) { return x.imag(); }, nullptr, infer_part),
      unary_op<kComplex>(
          "ComplexAbs(x: T) -> (y: Tout) "
          "where T: complex = complex64, Tout: float32 | float64 = float32",
          [](auto x) { return magnitude(x); }, nullptr, infer_part),
      unary_op<kComplex>(
          "Angle(input: T) -> (output: Tout) "
          "where T: complex = complex64, Tout: float32 | float64 = float32",
          [](auto x) { return std::arg(x); }, nullptr, infer_part),
      unary_op<kComplex>("Conj(input: T) -> (output: T) where T: complex = complex64",
                         [](auto x) { return std::conj(x); }),
  });
}

}  // namespace tenon::core
