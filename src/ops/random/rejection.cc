#include "ops/random/rejection.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

namespace tenon::core {
namespace {

/// The numbers of one sample. A block of words makes two, and the second is used first.
class SampleDraws {
 public:
  explicit SampleDraws(const kernels::Philox& stream) : stream_(stream) {}

  double uniform() {
    if (uniforms_.left == 0) uniforms_ = {{stream_.next_double(), stream_.next_double()}, 2};
    return uniforms_.numbers[--uniforms_.left];
  }

  double normal() {
    if (normals_.left == 0) {
      const double radius = std::sqrt(-2 * std::log(std::max(stream_.next_double(), 1e-7)));
      const double angle = 2 * std::numbers::pi * stream_.next_double();
      normals_ = {{radius * std::sin(angle), radius * std::cos(angle)}, 2};
    }
    return normals_.numbers[--normals_.left];
  }

 private:
  struct Pair {
    std::array<double, 2> numbers;
    int left;
  };

  kernels::Philox stream_;
  Pair uniforms_{};
  Pair normals_{};
};

/// Marsaglia and Tsang, "A simple method for generating gamma variables" (2000).
double draw_gamma(SampleDraws& draws, double alpha) {
  if (alpha == 1) return -std::log1p(-draws.uniform());
  if (!std::isfinite(alpha) || alpha < 0) {
    return alpha > 0 ? alpha : std::numeric_limits<double>::quiet_NaN();
  }
  // An alpha below one is raised by one, and the sample is then shrunk.
  const double d = alpha + (alpha < 1 ? 2.0 / 3 : -1.0 / 3);
  const double c = 1.0 / 3 / std::sqrt(d);
  while (true) {
    const double x = draws.normal();
    const double root = 1 + c * x;
    if (root <= 0) continue;
    const double v = root * root * root;
    const double u = draws.uniform();
    if (u < 1 - 0.0331 * (x * x) * (x * x) ||
        std::log(u) < 0.5 * x * x + d * (1 - v + std::log(v))) {
      return d * v * (alpha < 1 ? std::pow(draws.uniform(), 1 / alpha) : 1);
    }
  }
}

/// Knuth's product of uniform numbers for a low rate, and else Hörmann, "The transformed rejection
/// method for generating Poisson random variables" (1993).
double draw_poisson(SampleDraws& draws, double rate) {
  if (!std::isfinite(rate)) return rate < 0 ? 0 : rate;
  if (rate < 10) {
    const double limit = std::exp(-rate);
    double count = 0;
    for (double product = draws.uniform(); product > limit; ++count) product *= draws.uniform();
    return count;
  }
  const double b = 0.931 + 2.53 * std::sqrt(rate);
  const double a = -0.059 + 0.02483 * b;
  while (true) {
    const double u = draws.uniform() - 0.5;
    const double v = draws.uniform();
    const double margin = 0.5 - std::abs(u);
    const double k = std::floor((2 * a / margin + b) * u + rate + 0.43);
    if (margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return k;
    if (k < 0 || (margin < 0.013 && v > margin)) continue;
    const double height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b);
    int sign = 0;
    if (std::log(height) <= -rate + k * std::log(rate) - lgamma_r(k + 1, &sign)) return k;
  }
}

void sample_each(Run& op, RandomSource source, double (*draw)(SampleDraws&, double)) {
  Tensor samples = op.temporary(DType::kFloat64, op.output_shape(0));
  const kernels::Philox stream = source(op, samples.size() * kernels::kBlocksPerSample);
  const Tensor parameters = cast(op.input(op.input_count() - 1), DType::kFloat64);
  const int64_t count = parameters.size();
  op.threads().for_ranges(samples.size(), 300, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      // The samples of one parameter have neighbouring streams.
      const int64_t place = i % count * (samples.size() / count) + i / count;
      SampleDraws draws(stream.skipped(place * kernels::kBlocksPerSample));
      samples.data<double>()[i] = draw(draws, parameters.data<double>()[i % count]);
    }
  });
  convert_elements(samples, op.output(0));
}

}  // namespace

void infer_whole_shape(Infer& op) {
  const Shape shape = op.as_shape(0);
  const Shape& parameters = op.shape(op.input_count() - 1);
  require(parameters.rank() <= 0 || compatible(subshape(shape, -parameters.rank()), parameters),
          "the shape {} must end with that of the parameters, {}", shape, parameters);
  op.set_output(0, shape);
}

void infer_leading_shape(Infer& op) { op.set_output(0, concat(op.as_shape(0), op.shape(1))); }

void sample_gamma(Run& op, RandomSource source) { sample_each(op, source, draw_gamma); }

void sample_poisson(Run& op, RandomSource source) { sample_each(op, source, draw_poisson); }

}  // namespace tenon::core
