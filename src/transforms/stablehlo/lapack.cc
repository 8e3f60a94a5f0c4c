// The routines of LAPACK that JAX calls on a CPU.
//
// Since its foreign function interface, JAX names them as in "lapack_spotrf_ffi", and gives their
// settings as attributes. Older releases leave out the suffix, pass settings and sizes as scalars
// before the matrices, and add results that are only workspace.
#include <algorithm>

#include "transforms/stablehlo/interpreter.h"

namespace tenon::core::hlo {
namespace {

struct LapackCall {
  /// Counting from the first operand that is not one of an older release's scalars.
  const Array& operator[](size_t operand) const { return call[first + operand]; }

  /// Whether a setting has this letter or, in an older release, the scalar at `place` this number.
  bool is(std::string_view name, char letter, size_t place, int number = 1) const {
    if (!is_older) return backend_setting(call, name) == letter;
    const std::optional<double> given = uniform_number(call[place]);
    require(given.has_value(), "the setting '{}' is not a constant", name);
    return given == number;
  }

  Sizes batch() const { return {(*this)[0].sizes.begin(), (*this)[0].sizes.end() - 2}; }
  /// For each matrix, the status that says that all went well.
  Array success() const { return broadcast(Array::scalar(0, i32), batch()); }

  const Call& call;
  bool is_older;
  size_t first;
};

Array component(std::string_view part, const Array& x) { return find_elementwise(part)({x}); }

/// Gives `solve` a matrix of zeros for each one that is not finite, which would make its op fail.
/// The last result is a status that tells those apart, and for which JAX gives NaNs.
Arrays with_finite_matrices(const LapackCall& c, const std::function<Arrays(const Array&)>& solve) {
  const Array& a = c[0];
  const Array is_zero = compare(Comparison::kEq, a * like(a, 0), like(a, 0));
  const Array is_finite =
      Array::of(op("All", {dense(is_zero), Ints{a.rank() - 2, a.rank() - 1}}), c.batch());
  const Array safe = select(broadcast(is_finite, a.sizes, all_axes(a.rank() - 2)), a, like(a, 0));
  return chain(solve(safe), {cast_to(~is_finite, i32)});
}

Arrays potrf(const LapackCall& c) { return {cholesky(c[0], c.is("uplo", 'L', 0)), c.success()}; }
Arrays getrf(const LapackCall& c) { return chain(lu(c[0]), {c.success()}); }
Arrays geqrf(const LapackCall& c) { return chain(qr(c[0]), {c.success()}); }
Arrays orgqr(const LapackCall& c) { return {householder_product(c[0], c[1]), c.success()}; }

Arrays trsm(const LapackCall& c) {
  Array b = c[1];
  // An operand after the matrices is a factor in some releases, and else the result's shape.
  if (c.is_older) {
    b = c.call[c.first - 1] * b;
  } else if (c.call.operands.size() > 2 && c[2].rank() == 0) {
    b = c[2] * b;
  }
  return {triangular_solve(c[0], b,
                           {c.is("side", 'L', 0), c.is("uplo", 'L', 1), c.is("diag", 'U', 3),
                            !c.is("trans_x", 'N', 2, 0), c.is("trans_x", 'C', 2, 2)})};
}

Arrays syevd(const LapackCall& c) {
  return with_finite_matrices(c, [&](const Array& a) {
    const Values found = add_op("SelfAdjointEigV2", {dense(c.is("uplo", 'L', 0) ? a : adjoint(a))});
    return Arrays{Array::of(found[1], a.sizes), component("real", Array::of(found[0]))};
  });
}

Arrays gesdd(const LapackCall& c) {
  return with_finite_matrices(c, [&](const Array& a) {
    const Values found = add_op("Svd", {dense(a)}, {{"full_matrices", !c.is("mode", 'S', 0, 0)}});
    return Arrays{a, component("real", Array::of(found[0])), Array::of(found[1]),
                  adjoint(Array::of(found[2]))};
  });
}

Arrays geev(const LapackCall& c) {
  const bool is_real = !kComplex.contains(c[0].dtype());
  const Arrays results = with_finite_matrices(c, [&](const Array& a) {
    const Arrays found = eig(a);
    if (!is_real) return found;
    return Arrays{component("real", found[0]), component("imag", found[0]), found[1], found[2]};
  });
  // Here the workspace comes first.
  Arrays workspace(!c.is_older ? 0 : is_real ? 3 : 2);
  return chain(std::move(workspace), results);
}

/// The operands are the lower, the main and the upper diagonal, and the right-hand sides.
Arrays gtsv(const LapackCall& c) {
  const Array& b = c[3];
  require(b.rank() >= 2, "a matrix has {} axes", b.rank());
  const Value diagonals =
      op("Pack", {dense(c[2]), dense(c[1]), dense(c[0])}, {{"axis", b.rank() - 2}});
  return {c[0], c[1], c[2], Array::of(op("TridiagonalSolve", {diagonals, dense(b)}), b.sizes),
          broadcast(Array::scalar(0, i32), {b.sizes.begin(), b.sizes.end() - 2})};
}

struct Routine {
  std::string_view name;
  /// How many scalars come first in an older release.
  size_t scalars;
  Arrays (*translate)(const LapackCall&);
};

constexpr Routine kRoutines[] = {
    {"potrf", 3, potrf}, {"getrf", 3, getrf}, {"geqrf", 4, geqrf}, {"orgqr", 5, orgqr},
    {"ungqr", 5, orgqr}, {"trsm", 8, trsm},   {"syevd", 3, syevd}, {"heevd", 3, syevd},
    {"gesdd", 6, gesdd}, {"geev", 4, geev},   {"gtsv", 0, gtsv},
};

}  // namespace

std::optional<Arrays> lapack_call(const Call& c, std::string_view name) {
  if (!name.starts_with("lapack_") && !name.starts_with("blas_")) return std::nullopt;
  const bool is_older = !name.ends_with("_ffi");
  name = name.substr(0, name.rfind("_ffi"));
  name.remove_prefix(std::min(name.size(), name.find('_') + 2));  // A letter gives the dtype.
  const Routine* routine = std::ranges::find(kRoutines, name, &Routine::name);
  if (routine == std::end(kRoutines)) return std::nullopt;

  const LapackCall call{c, is_older, is_older ? routine->scalars : 0};
  require(call[0].rank() >= 2 || name == "gtsv", "a matrix has {} axes", call[0].rank());
  Arrays results = routine->translate(call);
  // Some releases have no status, and nothing reads workspace.
  results.resize(c.op.results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i].data.is_valid()) results[i] = zeros_of(*c.op.results[i].type, 1);
  }
  return results;
}

}  // namespace tenon::core::hlo
