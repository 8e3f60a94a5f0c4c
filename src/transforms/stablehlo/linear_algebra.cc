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
  const Size steps = 0 - larger(0 - x.sizes[down], 0 - x.sizes[across]);
  const Sizes swap_sizes = chain(pick(x.sizes, batch), {steps});
  const auto step = [&](const Size& done, const Arrays& state) {
    const Array k = Array::of(done);
    const Array row = iota(x.sizes, down, i32);
    const Array column = iota(x.sizes, across, i32);
    const auto line = [&](const Array& matrix, int64_t axis) {
      const Ints others = other_axes(x.rank(), {axis});
      return broadcast(
          Array::of(op("GatherV2", {dense(matrix), done, axis}), pick(x.sizes, others)), x.sizes,
          others);
    };
    const Array size = find_elementwise("abs")({line(state[0], across)});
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
    const Array diagonal = line(top, across);
    const Array factors =
        map("RealDiv",
            {line(a, across), select(compare(kEq, diagonal, like(a, 0)), like(a, 1), diagonal)});
    const Array lower = select(compare(kEq, column, k), factors, a - factors * top);
    const Array is_current = compare(kEq, iota(swap_sizes, down, i32), k);
    return Arrays{select(compare(kGt, row, k) & compare(kGe, column, k), lower, a),
                  select(is_current, broadcast(best + like(best, 1), swap_sizes, batch), state[1])};
  };
  return repeat(steps, {x, broadcast(Array::scalar(0, i32), swap_sizes)}, step);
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
