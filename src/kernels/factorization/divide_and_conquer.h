// Eigenvectors of tridiagonal matrices and singular vectors of bidiagonal ones, by the methods of
// Cuppen and of Gu and Eisenstat. Each half is solved by itself, and what joins the two is a change
// of rank one. Most of the work is then in matrix products.
//
// The contracts are those of qr_iteration.h.
#pragma once

#include "kernels/factorization/qr_iteration.h"

namespace tenon::kernels::factorization {

bool solve_tridiagonal(std::span<double> main, double* beside, Basis basis, const Threads& threads);

bool solve_bidiagonal(std::span<double> main, double* beside, Basis left, Basis right,
                      const Threads& threads);

}  // namespace tenon::kernels::factorization
