// Fourier transforms, factorisations and triangular systems.
#include "transforms/stablehlo/operations.h"

namespace tenon::core::hlo {
namespace {

Ints swapping(int64_t rank, int64_t a, int64_t b) {
  Ints order = all_axes(rank);
  std::swap(order.at(a), order.at(b));
  return order;
}

Array transpose_matrices(const Array& x) {
  return transpose(x, swapping(x.rank(), x.rank() - 1, x.rank() - 2));
}

Array conjugate_of(const Array& x) { return kComplex.contains(x.dtype()) ? map("Conj", {x}) : x; }

/// A complex transform along each axis from `first` up to `limit`.
Array transform_axes(std::string_view name, Array x, int64_t first, int64_t limit) {
  for (int64_t axis = first; axis < limit; ++axis) {
    const Ints order = swapping(x.rank(), axis, x.rank() - 1);
    x = transpose(Array::of(op(name, {dense(transpose(x, order))}), pick(x.sizes, order)), order);
  }
  return x;
}

Size smaller(const Size& a, const Size& b) { return 0 - larger(0 - a, 0 - b); }

/// `reduced`, which lacks this axis of `x`, repeated along it.
Array repeated_along(const Value& reduced, const Array& x, int64_t axis) {
  const Ints others = other_axes(x.rank(), {axis});
  return broadcast(Array::of(reduced, pick(x.sizes, others)), x.sizes, others);
}

/// What `x` has at one position of an axis, repeated along it.
Array line_at(const Array& x, int64_t axis, const Size& position) {
  return repeated_along(op("GatherV2", {dense(x), position, axis}), x, axis);
}

/// A reduction of each column, such as "Sum", repeated down it.
Array of_each_column(std::string_view reduction, const Array& x) {
  return repeated_along(op(reduction, {dense(x), x.rank() - 2}), x, x.rank() - 2);
}

Array magnitudes(const Array& x) { return find_elementwise("abs")({x}); }

/// `a` over `b`, or `a` where `b` is zero.
Array ratio(const Array& a, const Array& b) {
  return map("RealDiv", {a, select(compare(Comparison::kEq, b, like(b, 0)), like(b, 1), b)});
}

/// The Euclidean norm of each column, whose squares are scaled so that they cannot overflow.
Array column_norms(const Array& x) {
  const Array largest = of_each_column("Max", magnitudes(x));
  const Array scaled = ratio(magnitudes(x), largest);
  return largest * map("Sqrt", {of_each_column("Sum", scaled * scaled)});
}

/// Scales each column as LAPACK does an eigenvector: to length one, with its largest element real.
Array normalize_columns(const Array& x) {
  const int64_t down = x.rank() - 2;
  const Value largest = op("ArgMax", {dense(magnitudes(x)), down}, {{"output_type", i32}});
  const Array is_largest =
      compare(Comparison::kEq, iota(x.sizes, down, i32), repeated_along(largest, x, down));
  const Array turned = x * conjugate_of(of_each_column("Sum", select(is_largest, x, like(x, 0))));
  return ratio(turned, cast_to(column_norms(turned), x.dtype()));
}

/// (I - factor v v*) x, where each column of `v` is the same vector.
Array reflect(const Array& x, const Array& v, const Array& factor) {
  return x - factor * v * of_each_column("Sum", conjugate_of(v) * x);
}

}  // namespace

Array adjoint(const Array& x) { return conjugate_of(transpose_matrices(x)); }

Array fft(const Array& x, Fft kind, const Ints& lengths) {
  const int64_t first = x.rank() - std::ssize(lengths);
  const int64_t last = x.rank() - 1;
  require(!lengths.empty() && first >= 0, "cannot transform {} of {} axes", lengths.size(),
          x.rank());
  if (kind == Fft::kForward || kind == Fft::kInverse) {
    return transform_axes(kind == Fft::kForward ? "FFT" : "IFFT", x, first, x.rank());
  }
  const bool is_double = x.dtype() == f64 || x.dtype() == DType::kComplex128;
  const Attrs dtypes{{"Treal", is_double ? f64 : f32},
                     {"Tcomplex", is_double ? DType::kComplex128 : DType::kComplex64}};
  const Ints length{lengths.back()};
  Sizes sizes = x.sizes;
  if (kind == Fft::kReal) {
    sizes[last] = length[0] / 2 + 1;
    return transform_axes("FFT", Array::of(op("RFFT", {dense(x), length}, dtypes), sizes), first,
                          last);
  }
  sizes[last] = length[0];
  return Array::of(op("IRFFT", {dense(transform_axes("IFFT", x, first, last)), length}, dtypes),
                   sizes);
}

Array cholesky(const Array& x, bool is_lower) {
  const Array factor = Array::of(op("Cholesky", {dense(is_lower ? x : adjoint(x))}), x.sizes);
  return is_lower ? factor : adjoint(factor);
}

// Each step swaps the largest entry of a column to the diagonal, and eliminates those below it.
Arrays lu(const Array& x) {
  using enum Comparison;
  const int64_t down = x.rank() - 2;
  const int64_t across = x.rank() - 1;
  const Ints batch = all_axes(down);
  const Size steps = smaller(x.sizes[down], x.sizes[across]);
  const Sizes swap_sizes = chain(pick(x.sizes, batch), {steps});
  const auto step = [&](const Size& done, const Arrays& state) {
    const Array k = Array::of(done);
    const Array row = iota(x.sizes, down, i32);
    const Array column = iota(x.sizes, across, i32);
    const auto line = [&](const Array& matrix, int64_t axis) {
      return line_at(matrix, axis, done);
    };
    const Array size = magnitudes(line(state[0], across));
    const Array candidates =
        slice_axis(select(compare(kGe, row, k), size, like(size, -1)), across, 0, 1);
    const Array best =
        reshape(Array::of(op("ArgMax", {dense(candidates), down}, {{"output_type", i32}}),
                          chain(pick(x.sizes, batch), {1})),
                pick(x.sizes, batch));
    const Array pivot = broadcast(best, x.sizes, batch);
    const Array source =
        select(compare(kEq, row, k), pivot, select(compare(kEq, row, pivot), k, row));
    const Array a = transpose_matrices(
        take_along_last(transpose_matrices(state[0]), transpose_matrices(source)));
    const Array top = line(a, down);
    const Array factors = ratio(line(a, across), line(top, across));
    const Array lower = select(compare(kEq, column, k), factors, a - factors * top);
    const Array is_current = compare(kEq, iota(swap_sizes, down, i32), k);
    return Arrays{select(compare(kGt, row, k) & compare(kGe, column, k), lower, a),
                  select(is_current, broadcast(best + like(best, 1), swap_sizes, batch), state[1])};
  };
  return repeat(steps, {x, broadcast(Array::scalar(0, i32), swap_sizes)}, step);
}

// Each step reflects what a column has from the diagonal down onto the diagonal. The signs are
// LAPACK's, so the factors are too.
Arrays qr(const Array& x) {
  using enum Comparison;
  const int64_t down = x.rank() - 2;
  const int64_t across = x.rank() - 1;
  const Size steps = smaller(x.sizes[down], x.sizes[across]);
  const Sizes factor_sizes = chain(pick(x.sizes, all_axes(down)), {steps});
  const auto step = [&](const Size& done, const Arrays& state) {
    const Array& a = state[0];
    const Array k = Array::of(done);
    const Array zero = like(a, 0);
    // The reflection is worked out on one column, which is then repeated.
    const Array source = slice_axis(line_at(a, across, done), across, 0, 1);
    const auto widen = [&](const Array& y) { return broadcast(y, x.sizes, all_axes(x.rank())); };
    const Array place = iota(source.sizes, down, i32);
    const Array head = line_at(source, down, done);
    const Array tail = select(compare(kGt, place, k), source, zero);
    const Array real_head = find_elementwise("real")({head});
    const Array norm = column_norms(select(compare(kGe, place, k), source, zero));
    const Array is_negative =
        compare(kLt, total_order_key(real_head), like(total_order_key(norm), 0));
    const Array is_done = compare(kEq, of_each_column("Max", magnitudes(tail)), like(norm, 0)) &
                          compare(kEq, head, cast_to(real_head, a.dtype()));
    const Array diagonal =
        select(is_done, head, cast_to(select(is_negative, norm, map("Neg", {norm})), a.dtype()));
    const Array factor = ratio(diagonal - head, diagonal);
    const Array v = select(compare(kEq, place, k), like(a, 1), ratio(tail, head - diagonal));
    const Array stored =
        select(compare(kGt, place, k), v, select(compare(kEq, place, k), diagonal, source));

    const Array column = iota(x.sizes, across, i32);
    const Array next =
        select(compare(kGt, column, k), reflect(a, widen(v), widen(conjugate_of(factor))),
               select(compare(kEq, column, k), widen(stored), a));
    const Ints batch = all_axes(down);
    const Array found = reshape(slice_axis(factor, down, 0, 1), pick(x.sizes, batch));
    return Arrays{next, select(compare(kEq, iota(factor_sizes, down, i32), k),
                               broadcast(found, factor_sizes, batch), state[1])};
  };
  return repeat(steps, {x, broadcast(like(x, 0), factor_sizes)}, step);
}

// The reflections are applied to the identity, the last one first.
Array householder_product(const Array& vectors, const Array& factors) {
  using enum Comparison;
  const Sizes& sizes = vectors.sizes;
  const int64_t down = vectors.rank() - 2;
  require(factors.rank() == down + 1, "the reflections' factors have {} axes", factors.rank());
  const Array row = iota(sizes, down, i32);
  const Size count = factors.sizes[down];
  const auto step = [&](const Size& done, const Arrays& state) {
    const Size k = count - 1 - done;
    const Array v = select(compare(kGt, row, Array::of(k)), line_at(vectors, down + 1, k),
                           cast_to(compare(kEq, row, Array::of(k)), vectors.dtype()));
    const Array factor =
        Array::of(op("GatherV2", {dense(factors), k, down}), pick(sizes, all_axes(down)));
    return Arrays{reflect(state[0], v, broadcast(factor, sizes, all_axes(down)))};
  };
  const Array identity = cast_to(compare(kEq, row, iota(sizes, down + 1, i32)), vectors.dtype());
  return repeat(count, {identity}, step)[0];
}

Arrays eig(const Array& x) {
  const bool is_double = x.dtype() == f64 || x.dtype() == DType::kComplex128;
  const Values found =
      add_op("Eig", {dense(x)}, {{"Tout", is_double ? DType::kComplex128 : DType::kComplex64}});
  const Array left = adjoint(Array::of(op("MatrixInverse", {found[1]}), x.sizes));
  return {Array::of(found[0], pick(x.sizes, all_axes(x.rank() - 1))), normalize_columns(left),
          normalize_columns(Array::of(found[1], x.sizes))};
}

Array triangular_solve(const Array& a, const Array& b, TriangularSystem system) {
  Array matrix = system.conjugates ? conjugate_of(a) : a;
  if (system.has_unit_diagonal) {
    const Array is_diagonal = compare(Comparison::kEq, iota(a.sizes, a.rank() - 1, i32),
                                      iota(a.sizes, a.rank() - 2, i32));
    matrix = select(is_diagonal, like(a, 1), matrix);
  }
  // x A = b is the transpose of a system with the matrix on the left.
  const bool flips = system.transposes == system.is_on_left;
  const Array right = system.is_on_left ? b : transpose_matrices(b);
  const Value solved = op("MatrixTriangularSolve",
                          {dense(flips ? transpose_matrices(matrix) : matrix), dense(right)},
                          {{"lower", system.is_lower != flips}});
  const Array x = Array::of(solved, right.sizes);
  return system.is_on_left ? x : transpose_matrices(x);
}

}  // namespace tenon::core::hlo
