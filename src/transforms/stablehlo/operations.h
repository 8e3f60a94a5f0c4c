// XLA's larger operations, as TensorFlow's ops. StableHLO and the older `Xla*` ops share them.
// The StableHLO specification defines each, and names the parameters.
#pragma once

#include <string_view>

#include "transforms/stablehlo/elementwise.h"
#include "transforms/stablehlo/translate.h"

namespace tenon::core::hlo {

/// A function of scalars, such as the body of a reduction, applied to whole arrays at once.
struct Combiner {
  ArrayBlock apply;
  /// The name of StableHLO's op if the function is just that, as "add" is. It is "second" if it
  /// gives its second argument, and "argmax" or "argmin" for JAX's bodies of those.
  std::string_view kind = {};
};

// products.cc

struct DotAxes {
  Ints left_batch;
  Ints right_batch;
  Ints left_summed;
  Ints right_summed;
};
Array dot(const Array& left, const Array& right, const DotAxes& axes, DType dtype);

struct Convolution {
  /// Each lists the batch axis, the spatial axes and the feature axis. The kernel's are its spatial
  /// axes, its input features and its output features.
  Ints input_axes;
  Ints kernel_axes;
  Ints output_axes;
  Ints strides;
  /// Of the spatial axes. `between` is one less than the input's dilation.
  Padding padding;
  Ints kernel_dilations;
  int64_t feature_groups = 1;
  int64_t batch_groups = 1;
};
Array convolve(const Array& input, const Array& kernel, const Convolution& how, DType dtype,
               Target target);

// reductions.cc

Arrays reduce(const Arrays& xs, const Arrays& initial, const Ints& axes, const Combiner& combiner);

struct Window {
  Sizes sizes;
  Ints strides;
  Padding padding;
  Ints dilations;
};
/// The padding of a table with two columns, for an array with these dilations.
Padding window_padding(const Sizes& pairs, const Ints& dilations);
/// How many places a window has along an axis.
Size count_windows(const Size& length, const Size& window, int64_t stride, int64_t dilation);
/// Whether this is the padding that TensorFlow calls SAME. `reach` is the dilated window's length.
bool is_same_padding(const Size& length, const Size& reach, int64_t stride, const Size& low,
                     const Size& high);

Arrays reduce_window(const Arrays& xs, const Arrays& initial, const Window& window,
                     const Combiner& combiner);
Array select_and_scatter(const Array& x, const Array& source, const Array& initial,
                         const Window& window, const Combiner& selector, const Combiner& combiner);

// indexing.cc

/// How indices address the slices of an operand that are gathered or scattered.
struct SliceAxes {
  /// The axes of the slices' tensor that run within a slice.
  Ints window;
  /// The operand's axes that a slice lacks.
  Ints collapsed;
  /// The operand's axis for each element of an index.
  Ints indexed;
  /// The axis of the indices along which an index runs.
  int64_t index_vector = 0;
  Ints operand_batch = {};
  Ints index_batch = {};
};
Array gather(const Array& x, const Array& indices, const SliceAxes& axes, const Sizes& slice_sizes);
Arrays scatter(const Arrays& xs, const Array& indices, const Arrays& updates, const SliceAxes& axes,
               const Combiner& combiner, bool has_unique_indices);
/// `x` at `positions` along the last axis. The two agree in their other sizes.
Array take_along_last(const Array& x, const Array& positions);

/// `starts` is a vector.
Array dynamic_slice(const Array& x, const Array& starts, const Sizes& sizes, Target target);
Array dynamic_update_slice(const Array& x, const Array& update, const Array& starts, Target target);

// sorting.cc

/// The `count` largest elements along the last axis in the total order, and their int32 positions.
Arrays top_k(const Array& x, const Size& count);
/// A stable sort by one array of integers.
Arrays sort_by_key(const Arrays& xs, int64_t axis, const Array& key, bool is_descending);
/// A stable sort. `precedes` takes two elements of each array in turn.
Arrays sort(const Arrays& xs, int64_t axis, const Combiner& precedes);

// random_bits.cc

/// The next state, and the bits that XLA's generator gives.
Arrays philox_bits(const Array& state, const Sizes& sizes, DType dtype);
Arrays threefry_bits(const Array& state, const Sizes& sizes, DType dtype);

// linear_algebra.cc

/// With StableHLO's numbering.
enum class Fft : uint8_t { kForward, kInverse, kReal, kInverseReal };
Array fft(const Array& x, Fft kind, const Ints& lengths);
Array cholesky(const Array& x, bool is_lower);

struct TriangularSystem {
  bool is_on_left;
  bool is_lower;
  bool has_unit_diagonal;
  bool transposes;
  bool conjugates;
};
Array triangular_solve(const Array& a, const Array& b, TriangularSystem system);
/// As LAPACK's getrf: both factors in one matrix, and the rows that were swapped, counted from one.
Arrays lu(const Array& x);
/// As LAPACK's geqrf: R with Householder's vectors below it, and the factors of the reflections.
Arrays qr(const Array& x);
/// As LAPACK's orgqr: the first columns of the product of the reflections that `qr` gives.
Array householder_product(const Array& vectors, const Array& factors);
/// As LAPACK's geev: the eigenvalues, and the left and the right eigenvectors. All are complex.
Arrays eig(const Array& x);
/// The conjugate transpose of each matrix.
Array adjoint(const Array& x);

}  // namespace tenon::core::hlo
