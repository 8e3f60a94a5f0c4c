// Fourier transforms over a tensor's last one, two or three axes.
#include <vector>

#include "kernels/fourier/fft.h"
#include "kernels/strided_copy.h"
#include "ops/family.h"
#include "ops/signal/fft_plans.h"

namespace tenon::core {
namespace {

using Direction = kernels::FftDirection;

/// Complex transforms along some neighbouring axes of one shape.
template <class T>
class AxisTransforms {
 public:
  /// The axes run from `begin` up to `end`, and count back from the last.
  AxisTransforms(const Shape& shape, int begin, int end) : begin_(begin) {
    for (int axis = begin; axis < end; ++axis) {
      plans_.push_back(plan_fft<kernels::Fft<T>>(shape[axis], shape.element_count() / shape[axis]));
    }
  }

  /// `to` may be `from`, and must be if there are no axes.
  void operator()(Direction direction, const Tensor& from, Tensor& to,
                  const Threads& threads) const {
    const auto* in = from.data<std::complex<T>>();
    auto* const out = to.data<std::complex<T>>();
    for (int i = 0; i < std::ssize(plans_); ++i, in = out) {
      const auto [outer, length, inner] = split_at(from.shape(), begin_ + i);
      plans_[i].transform(direction, {in, length * inner, inner}, {out, length * inner, inner},
                          outer * inner, threads);
    }
  }

 private:
  int begin_;
  std::vector<kernels::Fft<T>> plans_;
};

template <class T>
void run_complex_fft(Run& op, int rank, Direction direction) {
  const auto& transform = op.prepared([&] { return AxisTransforms<T>(op.shape(0), -rank, 0); });
  transform(direction, op.input(0), op.output(0), op.threads());
}

template <int kRank, Direction kDirection>
constexpr OpDef complex_fft(std::string_view schema) {
  return {
      .schema = schema,
      .infer =
          [](Infer& op) { op.set_output(0, with_rank_at_least(op.shape(0), kRank, "the input")); },
      .run =
          [](Run& op) {
            const bool is_single = op.dtype(0) == DType::kComplex64;
            (is_single ? run_complex_fft<float> : run_complex_fft<double>)(op, kRank, kDirection);
          },
      .may_overwrite = {0},
  };
}

/// The shapes on the two sides of a real transform. The input is cropped to one of them.
struct RealShapes {
  Shape signal;
  Shape spectrum;
};

RealShapes real_shapes(const OpContext& op, int rank) {
  require(compatible(op.shape(1), {rank}), "fft_length must have the shape [{}], but has {}", rank,
          op.shape(1));
  const Shape lengths = with_rank(op.as_shape(1), rank, "fft_length");
  const Shape signal =
      concat(subshape(with_rank_at_least(op.shape(0), rank, "the input"), 0, -rank), lengths);
  Shape spectrum = signal;
  if (lengths[-1] > 0) spectrum.set(-1, lengths[-1] / 2 + 1);
  return {signal, spectrum};
}

void infer_real(Infer& op, int rank, Direction direction) {
  const bool is_forward = direction == Direction::kForward;
  const auto real = op.attr<DType>("Treal");
  const auto complex = op.attr<DType>("Tcomplex");
  require(element_size(complex) == 2 * element_size(real), "{} and {} differ in precision", real,
          complex);
  const RealShapes shapes = real_shapes(op, rank);
  const Shape& needed = is_forward ? shapes.signal : shapes.spectrum;
  for (int axis = -rank; axis < 0; ++axis) {
    const int64_t size = op.shape(0)[axis];
    require(size <= 0 || size >= needed[axis],
            "the input has the shape {}, but fft_length needs at least {}", op.shape(0), needed);
  }
  op.set_output(0, is_forward ? shapes.spectrum : shapes.signal);
}

template <class T>
struct RealPlan {
  RealPlan(const Run& op, int rank)
      : shapes(real_shapes(op, rank)),
        rows(shapes.signal.element_count() / shapes.signal[-1]),
        last_axis(plan_fft<kernels::RealFft<T>>(shapes.signal[-1], rows)),
        other_axes(shapes.spectrum, -rank, -1) {}

  RealShapes shapes;
  int64_t rows;
  kernels::RealFft<T> last_axis;
  AxisTransforms<T> other_axes;
};

Tensor cropped_input(Run& op, const Shape& shape) {
  if (op.shape(0) == shape) return op.input(0);
  kernels::Layout layout(op.shape(0));
  for (int axis = 0; axis < shape.rank(); ++axis) layout.slice(axis, 0, shape[axis]);
  Tensor cropped = op.temporary(op.dtype(0), shape);
  const kernels::StridedCopy copy(layout);
  copy(op.input(0), cropped, op.threads());
  return cropped;
}

template <class T>
void forward_real(Run& op, int rank) {
  const auto& plan = op.prepared([&] { return RealPlan<T>(op, rank); });
  const Tensor signal = cropped_input(op, plan.shapes.signal);
  Tensor& spectrum = op.output(0);
  plan.last_axis.forward(signal.data<T>(), spectrum.data<std::complex<T>>(), plan.rows,
                         op.threads());
  plan.other_axes(Direction::kForward, spectrum, spectrum, op.threads());
}

template <class T>
void inverse_real(Run& op, int rank) {
  const auto& plan = op.prepared([&] { return RealPlan<T>(op, rank); });
  const Tensor spectrum = cropped_input(op, plan.shapes.spectrum);
  Tensor rows = rank == 1 ? spectrum : op.temporary(spectrum.dtype(), spectrum.shape());
  plan.other_axes(Direction::kInverse, spectrum, rows, op.threads());
  plan.last_axis.inverse(rows.data<std::complex<T>>(), op.output(0).data<T>(), plan.rows,
                         op.threads());
}

void run_real(Run& op, int rank, Direction direction) {
  if (op.input(0).size() == 0) return fill_zeros(op.output(0));
  if (direction == Direction::kForward) {
    visit_floating(op.dtype(0), [&]<class T>() { forward_real<T>(op, rank); });
  } else {
    visit_floating(op.output_dtype(0), [&]<class T>() { inverse_real<T>(op, rank); });
  }
}

template <int kRank, Direction kDirection>
constexpr OpDef real_fft(std::string_view schema) {
  return {.schema = schema,
          .infer = [](Infer& op) { infer_real(op, kRank, kDirection); },
          .run = [](Run& op) { run_real(op, kRank, kDirection); }};
}

}  // namespace

#define COMPLEX "(input: Tcomplex) -> (output: Tcomplex) where Tcomplex: complex = complex64"
#define TYPES " where Treal: float32 | float64 = float32, Tcomplex: complex = complex64"
#define FROM_REAL "(input: Treal, fft_length: int32) -> (output: Tcomplex)" TYPES
#define TO_REAL "(input: Tcomplex, fft_length: int32) -> (output: Treal)" TYPES

void register_fft_ops(OpRegistry& registry) {
  registry.add({
      complex_fft<1, Direction::kForward>("FFT" COMPLEX),
      complex_fft<2, Direction::kForward>("FFT2D" COMPLEX),
      complex_fft<3, Direction::kForward>("FFT3D" COMPLEX),
      complex_fft<1, Direction::kInverse>("IFFT" COMPLEX),
      complex_fft<2, Direction::kInverse>("IFFT2D" COMPLEX),
      complex_fft<3, Direction::kInverse>("IFFT3D" COMPLEX),
      real_fft<1, Direction::kForward>("RFFT" FROM_REAL),
      real_fft<2, Direction::kForward>("RFFT2D" FROM_REAL),
      real_fft<3, Direction::kForward>("RFFT3D" FROM_REAL),
      real_fft<1, Direction::kInverse>("IRFFT" TO_REAL),
      real_fft<2, Direction::kInverse>("IRFFT2D" TO_REAL),
      real_fft<3, Direction::kInverse>("IRFFT3D" TO_REAL),
  });
}

}  // namespace tenon::core
