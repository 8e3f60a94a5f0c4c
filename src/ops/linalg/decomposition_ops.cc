// QR, singular values and eigenvalues of batches of matrices. They compute in double precision.
#include <algorithm>
#include <limits>

#include "kernels/factorization/decompositions.h"
#include "ops/family.h"
#include "ops/linalg/matrices.h"

namespace tenon::core {
namespace {

using kernels::MatrixSpan;

/// Where the outputs for one matrix of the batch go.
template <class T>
struct Factors {
  std::span<Tensor> outputs;
  int64_t index;
  int64_t count;
  Threads threads;

  std::span<T> elements(int output) const {
    const int64_t size = outputs[output].size() / count;
    return {storage<T>(outputs[output]) + index * size, static_cast<size_t>(size)};
  }
  MatrixSpan<T> matrix(int output, bool is_wanted = true) const {
    if (!is_wanted) return {};
    return {elements(output).data(), outputs[output].shape()[-2], outputs[output].shape()[-1]};
  }
  void fill_with_nan() const {
    for (int i = 0; i < std::ssize(outputs); ++i) {
      if (outputs[i].rank() == 0) continue;
      std::ranges::fill(elements(i), T(std::numeric_limits<double>::quiet_NaN()));
    }
  }
};

struct Qr {
  template <class T>
  static void factorize(const Run& /*op*/, MatrixSpan<const T> matrix, const Factors<T>& factors) {
    if (!factorize_qr(matrix, factors.matrix(0), factors.matrix(1), factors.threads)) {
      factors.fill_with_nan();
    }
  }
};

struct Svd {
  template <class T>
  static void factorize(const Run& op, MatrixSpan<const T> matrix, const Factors<T>& factors) {
    const bool has_vectors = op.attr<bool>("compute_uv");
    if (!factorize_svd(matrix, factors.elements(0).data(), factors.matrix(1, has_vectors),
                       factors.matrix(2, has_vectors), factors.threads)) {
      factors.fill_with_nan();
    }
  }
};

struct SelfAdjointEig {
  template <class T>
  static void factorize(const Run& op, MatrixSpan<const T> matrix, const Factors<T>& factors) {
    require(factorize_self_adjoint(matrix, factors.elements(0).data(),
                                   factors.matrix(1, op.attr<bool>("compute_v")), factors.threads),
            "the matrix has an element that is not finite, or its eigenvalues do not converge");
  }
};

template <class Method>
void run_decomposition(Run& op) {
  const DType wide = double_precision(op.dtype(0));
  const Tensor matrices = cast(op.input(0), wide);
  const int64_t height = matrices.shape()[-2];
  const int64_t width = matrices.shape()[-1];
  const int64_t count = batch_of(matrices.shape()).element_count();
  std::vector<Tensor> results(op.output_count());
  for (int i = 0; i < op.output_count(); ++i) {
    // Vectors that are not asked for are a scalar zero.
    const Shape& shape = op.output_shape(i);
    results[i] = shape.rank() == 0 ? Tensor(wide, shape) : op.temporary(wide, shape);
  }
  const double cost = 500 + 10.0 * height * width * std::min(height, width);
  visit_types<double, complex128>(wide, [&]<class T>() {
    (count == 1 ? Threads(1) : op.threads())
        .for_ranges(count, cost, [&](int64_t begin, int64_t end) {
          for (int64_t index = begin; index < end; ++index) {
            const T* rows = storage<T>(matrices) + index * height * width;
            Method::factorize(
                op, MatrixSpan<const T>{rows, height, width},
                Factors<T>{results, index, count, count == 1 ? op.threads() : Threads(1)});
          }
        });
  });
  for (int i = 0; i < op.output_count(); ++i) convert_elements(results[i], op.output(i));
}

struct Sizes {
  explicit Sizes(const Infer& op)
      : batch(batch_of(with_rank_at_least(op.shape(0), 2, "the matrix"))),
        height(op.shape(0)[-2]),
        width(op.shape(0)[-1]),
        least(std::min(height, width)) {}

  Shape batch;
  int64_t height;
  int64_t width;
  int64_t least;  // Unknown if either is, since that is negative.
};

void infer_qr(Infer& op) {
  const Sizes sizes(op);
  const int64_t inner = op.attr<bool>("full_matrices") ? sizes.height : sizes.least;
  op.set_output(0, concat(sizes.batch, {sizes.height, inner}));
  op.set_output(1, concat(sizes.batch, {inner, sizes.width}));
}

void infer_svd(Infer& op) {
  const Sizes sizes(op);
  const auto vectors = [&](int64_t length) {
    if (!op.attr<bool>("compute_uv")) return Shape();
    return concat(sizes.batch, {length, op.attr<bool>("full_matrices") ? length : sizes.least});
  };
  op.set_output(0, concat(sizes.batch, {sizes.least}));
  op.set_output(1, vectors(sizes.height));
  op.set_output(2, vectors(sizes.width));
}

void infer_eigenvalues(Infer& op) {
  const Shape matrices = square_shape(op.shape(0));
  op.set_output(0, subshape(matrices, 0, -1));
  op.set_output(1, op.attr<bool>("compute_v") ? matrices : Shape());
}

}  // namespace

void register_decomposition_ops(OpRegistry& registry) {
  registry.add({
      {"Qr(input: T) -> (q: T, r: T) where full_matrices: bool = false, T: inexact", infer_qr,
       run_decomposition<Qr>},
      {"Svd(input: T) -> (s: T, u: T, v: T) "
       "where compute_uv: bool = true, full_matrices: bool = false, T: inexact",
       infer_svd, run_decomposition<Svd>},
      {"SelfAdjointEigV2(input: T) -> (e: T, v: T) where compute_v: bool = true, T: inexact",
       infer_eigenvalues, run_decomposition<SelfAdjointEig>},
  });
}

}  // namespace tenon::core
