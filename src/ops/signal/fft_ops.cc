// Fourier transforms over a tensor's last one, two or three axes.
#include <algorithm>

#include "kernels/fft.h"
#include "kernels/strided_copy.h"
#include "ops/family.h"
#include "ops/signal/fft_plans.h"

namespace tenon::core {
namespace {

using kernels::Fft;
using kernels::FftPool;

enum class Direction : uint8_t { kForward, kInverse };

/// A pool for each of the last `rank` axes of a signal's shape.
std::vector<FftPool> plan_axes(const Shape& signal, int rank) {
  std::vector<FftPool> pools;
  for (const int64_t length : subshape(signal, -rank)) pools.push_back(plan_fft(length));
  return pools;
}

/// A complex transform along one axis. `to` may be `from`.
void transform_axis(const Run& op, const FftPool& pool, Direction direction, int axis,
                    const Tensor& from, Tensor& to) {
  const AxisSplit split = split_at(from.shape(), axis);
  const bool is_forward = direction == Direction::kForward;
  visit_types<complex64, complex128>(from.dtype(), [&]<class T>() {
    const T* in = from.data<T>();
    T* out = to.data<T>();
    pool.for_each_row(split.outer * split.inner, op.threads(), [&](Fft& fft, int64_t row) {
      const int64_t start = row / split.inner * split.length * split.inner + row % split.inner;
      const std::span<complex128> source = is_forward ? fft.signal() : fft.spectrum();
      const std::span<complex128> result = is_forward ? fft.spectrum() : fft.signal();
      for (int64_t i = 0; i < split.length; ++i) source[i] = in[start + i * split.inner];
      is_forward ? fft.forward() : fft.inverse();
      for (int64_t i = 0; i < split.length; ++i) out[start + i * split.inner] = T(result[i]);
    });
  });
}

template <int kRank, Direction kDirection>
constexpr OpDef complex_fft(std::string_view schema) {
  return {
      .schema = schema,
      .infer =
          [](Infer& op) { op.set_output(0, with_rank_at_least(op.shape(0), kRank, "the input")); },
      .run =
          [](Run& op) {
            const auto& pools = op.prepared([&] { return plan_axes(op.shape(0), kRank); });
            for (int i = 0; i < kRank; ++i) {
              transform_axis(op, pools[i], kDirection, i - kRank,
                             i == 0 ? op.input(0) : op.output(0), op.output(0));
            }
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

struct RealPlan {
  RealShapes shapes;
  std::vector<FftPool> pools;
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
void forward_real(Run& op, const RealPlan& plan) {
  const Tensor signal = cropped_input(op, plan.shapes.signal);
  Tensor& spectrum = op.output(0);
  const FftPool& pool = plan.pools.back();
  pool.for_each_row(signal.size() / pool.length(), op.threads(), [&](Fft& fft, int64_t row) {
    std::copy_n(signal.data<T>() + row * pool.length(), pool.length(), fft.real_signal().begin());
    fft.forward_real();
    auto* out = spectrum.data<std::complex<T>>() + row * std::ssize(fft.half_spectrum());
    for (const complex128 value : fft.half_spectrum()) *out++ = std::complex<T>(value);
  });
  const auto rank = static_cast<int>(plan.pools.size());
  for (int i = 0; i + 1 < rank; ++i) {
    transform_axis(op, plan.pools[i], Direction::kForward, i - rank, spectrum, spectrum);
  }
}

template <class T>
void inverse_real(Run& op, const RealPlan& plan) {
  Tensor spectrum = cropped_input(op, plan.shapes.spectrum);
  const auto rank = static_cast<int>(plan.pools.size());
  for (int i = 0; i + 1 < rank; ++i) {
    Tensor transformed = op.temporary(spectrum.dtype(), spectrum.shape());
    transform_axis(op, plan.pools[i], Direction::kInverse, i - rank, spectrum, transformed);
    spectrum = transformed;
  }
  Tensor& signal = op.output(0);
  const FftPool& pool = plan.pools.back();
  pool.for_each_row(signal.size() / pool.length(), op.threads(), [&](Fft& fft, int64_t row) {
    const int64_t bins = std::ssize(fft.half_spectrum());
    std::copy_n(spectrum.data<std::complex<T>>() + row * bins, bins, fft.spectrum().begin());
    fft.inverse_real();
    std::ranges::copy(fft.real_signal(), signal.data<T>() + row * pool.length());
  });
}

void run_real(Run& op, int rank, Direction direction) {
  if (op.input(0).size() == 0) return fill_zeros(op.output(0));
  const RealPlan& plan = op.prepared([&] {
    const RealShapes shapes = real_shapes(op, rank);
    return RealPlan{shapes, plan_axes(shapes.signal, rank)};
  });
  if (direction == Direction::kForward) {
    visit_floating(op.dtype(0), [&]<class T>() { forward_real<T>(op, plan); });
  } else {
    visit_floating(op.output_dtype(0), [&]<class T>() { inverse_real<T>(op, plan); });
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
