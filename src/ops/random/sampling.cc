#include "ops/random/sampling.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "kernels/double_math.h"
#include "ops/sparse/rows.h"

namespace tenon::core {
namespace {

using kernels::kBlocksPerSample;
using kernels::Philox;

uint64_t fresh_seed() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

Philox stream_for_output(Run& op, RandomSource source) {
  return source(op, op.output(0).size() * kBlocksPerSample);
}

// Fills the output, which may be of a half type, with the floats that `fill` makes.
void fill_through_float(Run& op, FunctionRef<void(std::span<float>)> fill) {
  Tensor& output = op.output(0);
  if (output.dtype() == DType::kFloat32) return fill(output.values<float>());
  Tensor floats = op.temporary(DType::kFloat32, output.shape());
  fill(floats.values<float>());
  convert_elements(floats, output);
}

void fill_normal(Run& op, RandomSource source, bool truncated) {
  const Philox stream = stream_for_output(op, source);
  const auto fill = [&](auto out) { kernels::fill_normal(stream, truncated, out, op.threads()); };
  if (op.output_dtype(0) == DType::kFloat64) return fill(op.output(0).values<double>());
  fill_through_float(op, fill);
}

void fill_integers(Run& op, RandomSource source, uint64_t low, uint64_t range) {
  const Philox stream = stream_for_output(op, source);
  Tensor& output = op.output(0);
  const DType bits = element_size(output.dtype()) == 4 ? DType::kUInt32 : DType::kUInt64;
  visit_types<uint32_t, uint64_t>(bits, [&]<class T>() {
    kernels::fill_integers(stream, static_cast<T>(low), static_cast<T>(range),
                           std::span(storage<T>(output), output.size()), op.threads());
  });
}

// The running totals of the classes' weights. A class whose logit is not finite weighs nothing.
template <class T>
void accumulate_weights(const T* logits, std::span<double> totals) {
  constexpr double kNever = -std::numeric_limits<double>::infinity();
  double largest = std::numeric_limits<double>::lowest();
  for (size_t i = 0; i < totals.size(); ++i) {
    totals[i] = std::isfinite(logits[i]) ? logits[i] : kNever;
    largest = std::max(largest, totals[i]);
  }
  for (double& total : totals) total -= largest;
  kernels::exponentiate(totals.data(), totals.data(), std::ssize(totals));
  std::partial_sum(totals.begin(), totals.end(), totals.begin());
}

}  // namespace

Philox seeded_stream(uint64_t seed, uint64_t seed2) {
  if (seed == 0 && seed2 == 0) return {fresh_seed(), 0, fresh_seed()};
  return {seed, 0, seed2};
}

void infer_sampled_shape(Infer& op) { op.set_output(0, op.as_shape(0)); }

void infer_bounded_integers(Infer& op) {
  with_rank(op.shape(op.input_count() - 2), 0, "minval");
  with_rank(op.shape(op.input_count() - 1), 0, "maxval");
  infer_sampled_shape(op);
}

void infer_multinomial(Infer& op) {
  const Shape logits = with_rank(op.shape(0), 2, "the logits");
  require(logits[1] != 0, "the logits must have at least one class");
  with_rank(op.shape(1), 0, "the number of samples");
  op.set_output(0, concat({logits[0]}, op.as_shape(1)));
}

void sample_uniform(Run& op, RandomSource source) {
  const Philox stream = stream_for_output(op, source);
  const DType dtype = op.output_dtype(0);
  if (dtype == DType::kFloat64) {
    return kernels::fill_uniform(stream, op.output(0).values<double>(), op.threads());
  }
  const int mantissa_bits = dtype == DType::kFloat32 ? 23 : dtype == DType::kFloat16 ? 10 : 7;
  fill_through_float(op, [&](std::span<float> out) {
    kernels::fill_uniform(stream, mantissa_bits, out, op.threads());
  });
}

void sample_normal(Run& op, RandomSource source) { fill_normal(op, source, false); }

void sample_truncated_normal(Run& op, RandomSource source) { fill_normal(op, source, true); }

void sample_bounded_integers(Run& op, RandomSource source) {
  if (op.output(0).size() == 0) return;
  visit_index(op.output_dtype(0), [&]<class T>() {
    const T low = op.input(op.input_count() - 2).item<T>();
    const T high = op.input(op.input_count() - 1).item<T>();
    require(low < high, "minval must be less than maxval, but they are {} and {}", low, high);
    fill_integers(op, source, low, high - low);
  });
}

void sample_all_integers(Run& op, RandomSource source) { fill_integers(op, source, 0, 0); }

void sample_multinomial(Run& op, RandomSource source) {
  Tensor& output = op.output(0);
  if (output.size() == 0) return;
  const int64_t rows = output.shape()[0];
  const int64_t samples = output.shape()[1];
  // A sample takes as many words as two floats would.
  Philox stream = source(op, rows * round_up(samples, 4) * 2 * kBlocksPerSample);

  const Tensor logits =
      cast(op.input(0), op.dtype(0) == DType::kFloat32 ? DType::kFloat32 : DType::kFloat64);
  std::vector<double> totals(logits.shape()[1]);
  Tensor classes = op.temporary(DType::kInt64, output.shape());
  int64_t* next = classes.data<int64_t>();
  for (int64_t row = 0; row < rows; ++row) {
    visit_floating(logits.dtype(), [&]<class T>() {
      accumulate_weights(logits.data<T>() + row * totals.size(), totals);
    });
    next = std::generate_n(next, samples, [&] {
      const double drawn = stream.next_double() * totals.back();
      return std::upper_bound(totals.begin(), totals.end(), drawn) - totals.begin();
    });
  }
  convert_elements(classes, output);
}

void shuffle_rows(Run& op, RandomSource source) {
  const Tensor& input = op.input(0);
  if (input.size() <= 1) return op.set_output(0, input);
  const int64_t count = input.shape()[0];
  Philox stream = source(op, ceil_div(count - 1, 4));
  Ints order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t i = 0; i + 1 < count; ++i) {
    std::swap(order[i], order[i + stream.next32() % (count - i)]);
  }
  op.set_output(0, take_rows(input, order));
}

}  // namespace tenon::core
