// Batch normalisation with its gradient, and local response normalisation.
#include <cmath>
#include <limits>

#include "kernels/batch_norm.h"
#include "kernels/channels.h"
#include "ops/family.h"
#include "ops/nn/window.h"

namespace tenon::core {
namespace {

// Whatever its `data_format` names, a batch norm takes images with two or three spatial axes.
int channel_axis(const OpContext& op) { return image_layout(op).channels_first ? 1 : -1; }

void check_images(const Shape& shape) {
  require(!shape.has_rank() || shape.rank() == 4 || shape.rank() == 5,
          "the input must have rank 4 or 5, but has the shape {}", shape);
}

/// The number of channels, once it is checked against the vectors that are inputs `begin` to `end`.
int64_t merge_channels(const Infer& op, int64_t channels, int begin, int end) {
  for (int input = begin; input < end; ++input) {
    const std::string& name = op.node().def->signature().inputs[input].name;
    channels = merge_dims(channels, with_rank(op.shape(input), 1, name)[0],
                          fmt::format("the number of channels and the length of {}", name));
  }
  return channels;
}

struct BatchNorm {
  AxisSplit split;
  float epsilon;
  bool is_training;

  /// The number of elements in each channel.
  double count() const { return static_cast<double>(split.outer * split.inner); }
};

const BatchNorm& prepared_batch_norm(Run& op) {
  return op.prepared([&] {
    return BatchNorm{.split = split_at(op.shape(0), channel_axis(op)),
                     .epsilon = op.attr<float>("epsilon"),
                     .is_training = op.attr<bool>("is_training")};
  });
}

// A training step that forgets the old statistics may be given empty ones.
bool reads_statistics(const OpContext& op) {
  return !op.attr<bool>("is_training") || op.attr<float>("exponential_avg_factor") != 1;
}

void infer_batch_norm(Infer& op) {
  check_images(op.shape(0));
  const int axis = channel_axis(op);
  const int64_t channels = merge_channels(op, op.shape(0)[axis], 1, reads_statistics(op) ? 5 : 3);
  Shape shape = op.shape(0);
  shape.set(axis, channels);
  op.set_output(0, shape);
  for (int output = 1; output < 5; ++output) op.set_output(output, {channels});
  if (op.output_count() > 5) op.set_output(5, Shape::scalar());
}

/// Sets outputs 3 and 4 to the batch's mean and variance, and 1 and 2 to their running averages.
void measure_batch(Run& op, const BatchNorm& norm) {
  const auto* x = op.input(0).data<float>();
  auto* mean = op.output(3).data<float>();
  auto* variance = op.output(4).data<float>();
  std::vector<double> sums(norm.split.length);
  const auto average = [&](double sum) { return static_cast<float>(sum / norm.count()); };
  kernels::sum_channels(norm.split, x, sums.data(), op.threads());
  std::ranges::transform(sums, mean, average);
  kernels::sum_squared_deviations(norm.split, x, mean, sums.data(), op.threads());
  std::ranges::transform(sums, variance, average);

  const float weight = op.attr<float>("exponential_avg_factor");
  const auto update = [&](int output, const float* measured, double correction) {
    auto* running = op.output(output).data<float>();
    for (int64_t c = 0; c < norm.split.length; ++c) {
      running[c] = weight * static_cast<float>(measured[c] * correction);
      if (weight != 1) running[c] += (1 - weight) * op.input(output + 2).data<float>()[c];
    }
  };
  update(1, mean, 1);
  update(2, variance, norm.count() / std::max(norm.count() - 1, 1.0));  // Bessel's correction.
}

void pass_on_statistics(Run& op, const BatchNorm& norm) {
  for (int output = 1; output < 5; ++output) {
    if (!op.needs_output(output)) continue;
    if (norm.count() > 0) {
      op.set_output(output, op.input(output % 2 == 1 ? 3 : 4));
    } else {
      std::ranges::fill(op.output(output).values<float>(), std::numeric_limits<float>::quiet_NaN());
    }
  }
}

/// `scale / sqrt(variance + epsilon)`. A null `scale` stands for ones.
template <class T>
Tensor scaling_factors(Run& op, const Tensor& variance, const Tensor* scale, float epsilon) {
  Tensor factors = op.temporary(variance.dtype(), variance.shape());
  const T* variances = variance.data<T>();
  const T* scales = scale != nullptr ? scale->data<T>() : nullptr;
  T* factor = factors.data<T>();
  for (int64_t c = 0; c < factors.size(); ++c) {
    factor[c] = (scales != nullptr ? scales[c] : 1) / std::sqrt(variances[c] + epsilon);
  }
  return factors;
}

/// Output 0 is input 0, normalised.
void normalize(Run& op, AxisSplit split, const Tensor& mean, const Tensor& factors,
               const Tensor& offset) {
  if (factors.dtype() == DType::kFloat32) {
    return kernels::apply_affine(
        split, {mean.data<float>(), factors.data<float>(), offset.data<float>()},
        op.input(0).data<float>(), op.output(0).data<float>(), op.threads());
  }
  const auto* x = op.input(0).data<double>();
  auto* y = op.output(0).data<double>();
  kernels::for_each_in_channel(split, 4, op.threads(), [&](int64_t i, int64_t c) {
    y[i] = (x[i] - mean.data<double>()[c]) * factors.data<double>()[c] + offset.data<double>()[c];
  });
}

void run_batch_norm(Run& op) {
  const BatchNorm& norm = prepared_batch_norm(op);
  if (norm.is_training) {
    measure_batch(op, norm);
  } else {
    pass_on_statistics(op, norm);
  }
  const Tensor& mean = norm.is_training ? op.output(3) : op.input(3);
  const Tensor& variance = norm.is_training ? op.output(4) : op.input(4);
  normalize(op, norm.split, mean, scaling_factors<float>(op, variance, &op.input(1), norm.epsilon),
            op.input(2));
  if (op.output_count() > 5 && op.needs_output(5)) fill_zeros(op.output(5));
}

void infer_batch_norm_grad(Infer& op) {
  const Shape shape = merge(op.shape(0), op.shape(1), "the shapes of the gradient and the input");
  check_images(shape);
  const int64_t channels = merge_channels(op, shape[channel_axis(op)], 2, 5);
  op.set_output(0, shape);
  for (int output = 1; output < 5; ++output) op.set_output(output, {output < 3 ? channels : 0});
}

void run_batch_norm_grad(Run& op) {
  const BatchNorm& norm = prepared_batch_norm(op);
  const auto* dy = op.input(0).data<float>();
  const auto* x = op.input(1).data<float>();
  const auto* scale = op.input(2).data<float>();
  const auto* mean = op.input(3).data<float>();
  const auto* variance = op.input(4).data<float>();
  std::vector<double> sums(norm.split.length);
  std::vector<double> moments(norm.split.length);
  kernels::sum_channels(norm.split, dy, sums.data(), op.threads());
  kernels::sum_weighted_deviations(norm.split, dy, x, mean, moments.data(), op.threads());

  // In training, x also acts through the batch's mean and variance.
  struct Terms {
    float factor, through_mean, through_variance;
  };
  std::vector<Terms> terms(norm.split.length);
  for (int64_t c = 0; c < norm.split.length; ++c) {
    const double precision = 1.0 / (variance[c] + norm.epsilon);
    op.output(1).data<float>()[c] = static_cast<float>(moments[c] * std::sqrt(precision));
    op.output(2).data<float>()[c] = static_cast<float>(sums[c]);
    terms[c] = {static_cast<float>(scale[c] * std::sqrt(precision)),
                static_cast<float>(sums[c] / norm.count()),
                static_cast<float>(moments[c] / norm.count() * precision)};
  }
  auto* dx = op.output(0).data<float>();
  kernels::for_each_in_channel(norm.split, 3, op.threads(), [&](int64_t i, int64_t c) {
    const Terms& term = terms[c];
    const float indirect =
        norm.is_training ? term.through_mean + (x[i] - mean[c]) * term.through_variance : 0;
    dx[i] = term.factor * (dy[i] - indirect);
  });
  op.output(3);
  op.output(4);
}

constexpr OpDef batch_norm(std::string_view schema) {
  return {.schema = schema, .infer = infer_batch_norm, .run = run_batch_norm, .may_overwrite = {0}};
}

constexpr OpDef batch_norm_grad(std::string_view schema) {
  return {.schema = schema,
          .infer = infer_batch_norm_grad,
          .run = run_batch_norm_grad,
          .may_overwrite = {0}};
}

void infer_global_normalization(Infer& op) {
  Shape shape = with_rank(op.shape(0), 4, "the input");
  shape.set(3, merge_channels(op, shape[3], 1, 5));
  op.set_output(0, shape);
}

void run_global_normalization(Run& op) {
  const Tensor* scale = op.attr<bool>("scale_after_normalization") ? &op.input(4) : nullptr;
  const Tensor factors = visit_floating(op.dtype(0), [&]<class T>() {
    return scaling_factors<T>(op, op.input(2), scale, op.attr<float>("variance_epsilon"));
  });
  normalize(op, split_at(op.shape(0), 3), op.input(1), factors, op.input(3));
}

constexpr OpDef kGlobalNormalization{
    .schema =
        "BatchNormWithGlobalNormalization(t: T, m: T, v: T, beta: T, gamma: T) -> (result: T) "
        "where T: floating, variance_epsilon: float, scale_after_normalization: bool",
    .infer = infer_global_normalization,
    .run = run_global_normalization,
    .may_overwrite = {0},
};

void infer_lrn(Infer& op) {
  const auto radius = op.attr<int64_t>("depth_radius");
  require(radius >= 0, "depth_radius must not be negative, but is {}", radius);
  op.set_output(0, with_rank(op.shape(0), 4, "the input"));
}

// Models use little else than these two exponents, for which roots are much faster.
float power(float base, float exponent) {
  if (exponent == 0.5F) return std::sqrt(base);
  if (exponent == 0.75F) return std::sqrt(base) * std::sqrt(std::sqrt(base));
  return std::pow(base, exponent);
}

void run_lrn(Run& op) {
  const int64_t depth = op.shape(0)[3];
  const int64_t radius = std::min(op.attr<int64_t>("depth_radius"), depth);
  const float bias = op.attr<float>("bias");
  const float alpha = op.attr<float>("alpha");
  const float beta = op.attr<float>("beta");
  const auto* in = op.input(0).data<float>();
  auto* out = op.output(0).data<float>();
  const double cycles = 2 * static_cast<double>(radius) + 12;
  kernels::for_each_in_channel(split_at(op.shape(0), 3), cycles, op.threads(),
                               [=](int64_t i, int64_t c) {
                                 const int64_t last = i + std::min(radius, depth - 1 - c);
                                 float sum = 0;
                                 for (int64_t near = i - std::min(radius, c); near <= last; ++near)
                                   sum += in[near] * in[near];
                                 out[i] = in[i] / power(bias + alpha * sum, beta);
                               });
}

constexpr OpDef kLrn{
    .schema =
        "LRN(input: T) -> (output: T) where depth_radius: int = 5, bias: float = 1, "
        "alpha: float = 1, beta: float = 0.5, T: float16 | bfloat16 | float32 = float32",
    .infer = infer_lrn,
    .run = run_lrn,
};

}  // namespace

#define MIXED_TYPES "T: float16 | bfloat16 | float32, U: bfloat16 | float32, "
#define FORMAT_2D "data_format: 'NHWC' | 'NCHW' = 'NHWC', "
#define ANY_FORMAT "data_format: 'NHWC' | 'NCHW' | 'NDHWC' | 'NCDHW' = 'NHWC', "
#define MODE "epsilon: float = 0.0001, is_training: bool = true"
#define AVERAGING "exponential_avg_factor: float = 1, "

void register_normalization_ops(OpRegistry& registry) {
  registry.add({
      batch_norm("FusedBatchNorm(x: T, scale: T, offset: T, mean: T, variance: T) -> (y: T, "
                 "batch_mean: T, batch_variance: T, reserve_space_1: T, reserve_space_2: T) "
                 "where T: float32, " FORMAT_2D AVERAGING MODE),
      batch_norm("FusedBatchNormV2(x: T, scale: U, offset: U, mean: U, variance: U) -> (y: T, "
                 "batch_mean: U, batch_variance: U, reserve_space_1: U, reserve_space_2: U) "
                 "where " MIXED_TYPES FORMAT_2D AVERAGING MODE),
      batch_norm("FusedBatchNormV3(x: T, scale: U, offset: U, mean: U, variance: U) -> (y: T, "
                 "batch_mean: U, batch_variance: U, reserve_space_1: U, reserve_space_2: U, "
                 "reserve_space_3: U) where " MIXED_TYPES ANY_FORMAT AVERAGING MODE),
      batch_norm_grad("FusedBatchNormGrad(y_backprop: T, x: T, scale: T, reserve_space_1: T, "
                      "reserve_space_2: T) -> (x_backprop: T, scale_backprop: T, "
                      "offset_backprop: T, reserve_space_3: T, reserve_space_4: T) "
                      "where T: float32, " FORMAT_2D MODE),
      batch_norm_grad("FusedBatchNormGradV2(y_backprop: T, x: T, scale: float32, "
                      "reserve_space_1: U, reserve_space_2: U) -> (x_backprop: T, "
                      "scale_backprop: U, offset_backprop: U, reserve_space_3: U, "
                      "reserve_space_4: U) where " MIXED_TYPES FORMAT_2D MODE),
      batch_norm_grad("FusedBatchNormGradV3(y_backprop: T, x: T, scale: float32, "
                      "reserve_space_1: U, reserve_space_2: U, reserve_space_3: U) -> "
                      "(x_backprop: T, scale_backprop: U, offset_backprop: U, reserve_space_4: U, "
                      "reserve_space_5: U) where " MIXED_TYPES ANY_FORMAT MODE),
      kGlobalNormalization,
      kLrn,
  });
}

}  // namespace tenon::core
