#pragma once

#include <complex>

#include "base/integers.h"

namespace tenon::kernels {

/// The eigenvalues of any square matrix of double or complex128 that is stored by rows, in the
/// order of Eigen's solvers, which is TensorFlow's. Unless `vectors` is null, its columns become
/// the eigenvectors, of length one. Returns false if an element is not finite or the method does
/// not converge.
template <class T>
bool general_eigenvalues(const T* matrix, int64_t size, std::complex<double>* values,
                         std::complex<double>* vectors);

}  // namespace tenon::kernels
