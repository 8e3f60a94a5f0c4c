// Batch normalisation with its gradient, and local response normalisation.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "kernels/batch_norm.h"
#include "kernels/channels.h"
#include "kernels/local_response.h"
#include "ops/backward.h"
#include "ops/family.h"
#include "ops/nn/window.h"
#include "ops/vmap.h"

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
  if (op.input(0).size() == 0) {
    // The statistics of an empty batch are NaN, but nothing depends on them.
    for (int i = 0; i < op.output_count(); ++i) fill_zeros(op.output(i));
    return;
  }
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

/// Arithmetic between a node's images and its vectors with an entry for each channel, in float32.
class ChannelMath {
 public:
  ChannelMath(Vjp& op, int images)
      : op_(op),
        images_(op.input(images)),
        channels_first_(op.attr<std::string>("data_format")[1] == 'C') {}

  Value input(int input) const { return cast(op_.input(input), DType::kFloat32); }
  Value cotangent(int output) const { return cast(op_.cotangent(output), DType::kFloat32); }
  void set_gradient(int input, FunctionRef<Value()> make) const {
    op_.set_gradient(input, [&] { return cast(make(), op_.input(input).dtype()); });
  }

  Value spread(const Value& vector) const {
    return channels_first_ ? aligned_with(vector, images_, 1) : vector;
  }
  Value total(const Value& images) const {
    return emit("BiasAddGrad", {images}, {{"data_format", channels_first_ ? "NCHW" : "NHWC"}});
  }
  /// The number of elements in each channel.
  Value count() const {
    return cast(floor_divide(emit("Size", {images_}), emit("Size", {op_.input(2)})),
                DType::kFloat32);
  }

 private:
  Vjp& op_;
  Value images_;
  bool channels_first_;
};

/// The gradients of x, the scale and the offset that come through output 0.
std::vector<Value> emit_batch_norm_grad(const Vjp& op, const Value& mean, const Value& variance) {
  const std::string name =
      std::string(op.node().op).insert(std::size("FusedBatchNorm") - 1, "Grad");
  std::vector<Operand> inputs{op.cotangent(0), op.input(0), cast(op.input(1), DType::kFloat32),
                              mean, variance};
  if (op.output_count() > 5) inputs.emplace_back(op.output(5));
  return emit_all(name, inputs, attrs_shared_with(op, name));
}

void vjp_batch_norm_inference(Vjp& op) {
  const ChannelMath math(op, 0);
  const std::vector<Value> gradients = emit_batch_norm_grad(op, op.input(3), op.input(4));
  for (int i = 0; i < 3; ++i) op.set_gradient(i, gradients[i]);
  const auto precision = [&] { return reciprocal(math.input(4) + op.attr<float>("epsilon")); };
  math.set_gradient(3, [&] {
    return math.cotangent(1) + math.cotangent(3) - math.input(1) * sqrt(precision()) * gradients[2];
  });
  math.set_gradient(4, [&] {
    return math.cotangent(2) + math.cotangent(4) - math.input(1) * precision() * gradients[1] / 2;
  });
}

void vjp_batch_norm_training(Vjp& op) {
  const ChannelMath math(op, 0);
  const float weight = op.attr<float>("exponential_avg_factor");
  const std::vector<Value> gradients = emit_batch_norm_grad(op, op.output(3), op.output(4));
  for (const int i : {1, 2}) {
    op.set_gradient(i, gradients[i]);
    if (weight == 1) op.set_zero_gradient(i + 2);
    math.set_gradient(i + 2, [&] { return math.cotangent(i) * (1 - weight); });
  }
  if (std::ranges::none_of(std::array{1, 2, 3, 4}, [&](int i) { return op.has_cotangent(i); })) {
    return op.set_gradient(0, gradients[0]);
  }
  math.set_gradient(0, [&] {
    const Value count = math.count();
    const Value of_mean = (math.cotangent(1) * weight + math.cotangent(3)) / count;
    const Value of_variance =
        math.cotangent(2) * weight / maximum(count - 1, 1) + math.cotangent(4) / count;
    const Value centred = math.input(0) - math.spread(op.output(3));
    return gradients[0] + math.spread(of_mean) + math.spread(2 * of_variance) * centred;
  });
}

// The mean and the variance count as inputs in their own right. If they were measured from x, the
// forward op carries their gradients on to it.
void vjp_batch_norm_grad(Vjp& op) {
  const ChannelMath math(op, 1);
  const Value dy = math.input(0);
  const Value scale = math.input(2);
  const Value centred = math.input(1) - math.spread(math.input(3));
  const Value precision = reciprocal(math.input(4) + op.attr<float>("epsilon"));
  const Value root = sqrt(precision);
  const Value factor = scale * root;
  const Value moment = math.total(dy * centred);
  const Value ddx = math.cotangent(0);

  // What the outputs, weighted by their cotangents, gain with each intermediate value.
  Value of_factor = math.total(ddx * dy);
  Value of_moment = math.cotangent(1) * root;
  Value of_root = math.cotangent(1) * moment;
  Value of_sum = math.cotangent(2);
  Value ddx_on_centred = zeros_like(scale);
  if (op.attr<bool>("is_training")) {
    const Value count = math.count();
    const Value ddx_mean = math.total(ddx) / count;
    const Value ddx_moment = math.total(ddx * centred) / count;
    of_factor = of_factor - ddx_mean * math.total(dy) - precision * moment * ddx_moment;
    of_moment = of_moment - factor * precision * ddx_moment;
    of_root = of_root - 2 * scale * precision * moment * ddx_moment;
    of_sum = of_sum - factor * ddx_mean;
    ddx_on_centred = factor * precision * moment / count;
  }
  const Value of_centred = math.spread(of_moment) * dy - math.spread(ddx_on_centred) * ddx;

  math.set_gradient(0, [&] {
    return math.spread(factor) * ddx + math.spread(of_moment) * centred + math.spread(of_sum);
  });
  math.set_gradient(1, [&] { return Value(of_centred); });
  math.set_gradient(2, [&] { return of_factor * root; });
  math.set_gradient(3, [&] { return -math.total(of_centred); });
  math.set_gradient(4, [&] { return (of_root + of_factor * scale) * precision * root / -2; });
  if (op.input_count() > 5) op.set_zero_gradient(5);
}

/// In training, each example would need statistics of its own.
void vmap_batch_norm(Vmap& op) {
  batch_only_if(!op.attr<bool>("is_training"));
  const Value images = op.batched(0);
  const std::vector<Value> results = op.emit_with({{0, merge_axes(images)}});
  op.set_output(0, split_axis(results[0], 0, op.size(), Extent(images, 1)));
  for (int i = 1; i < std::ssize(results); ++i) op.set_shared_output(i, results[i]);
}

constexpr OpDef batch_norm(std::string_view schema) {
  return {.schema = schema,
          .infer = infer_batch_norm,
          .run = run_batch_norm,
          .may_overwrite = {0},
          .vjp =
              [](Vjp& op) {
                op.attr<bool>("is_training") ? vjp_batch_norm_training(op)
                                             : vjp_batch_norm_inference(op);
              },
          .vmap = vmap_batch_norm};
}

constexpr OpDef batch_norm_grad(std::string_view schema) {
  return {.schema = schema,
          .infer = infer_batch_norm_grad,
          .run = run_batch_norm_grad,
          .may_overwrite = {0},
          .vjp = vjp_batch_norm_grad};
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

void vjp_global_normalization(Vjp& op) {
  const auto total = [](const Value& images) { return sum(images, {.axes = {0, 1, 2}}); };
  const bool scales = op.attr<bool>("scale_after_normalization");
  const Value dy = op.cotangent(0);
  const Value root = rsqrt(op.input(2) + op.attr<float>("variance_epsilon"));
  const Value factor = scales ? root * op.input(4) : root;
  const auto moment = [&] { return total(dy * (op.input(0) - op.input(1))); };
  op.set_gradient(0, [&] { return dy * factor; });
  op.set_gradient(1, [&] { return -total(dy) * factor; });
  op.set_gradient(2, [&] { return moment() * factor * square(root) / -2; });
  op.set_gradient(3, [&] { return total(dy); });
  if (!scales) op.set_zero_gradient(4);
  op.set_gradient(4, [&] { return moment() * root; });
}

constexpr OpDef kGlobalNormalization{
    .schema =
        "BatchNormWithGlobalNormalization(t: T, m: T, v: T, beta: T, gamma: T) -> (result: T) "
        "where T: floating, variance_epsilon: float, scale_after_normalization: bool",
    .infer = infer_global_normalization,
    .run = run_global_normalization,
    .may_overwrite = {0},
    .vjp = vjp_global_normalization,
};

void infer_lrn(Infer& op) {
  const auto radius = op.attr<int64_t>("depth_radius");
  require(radius >= 0, "depth_radius must not be negative, but is {}", radius);
  op.set_output(0, with_rank(op.shape(0), 4, "the input"));
}

void run_lrn(Run& op) {
  const int64_t depth = op.shape(0)[3];
  kernels::normalize_local_response({.radius = std::min(op.attr<int64_t>("depth_radius"), depth),
                                     .bias = op.attr<float>("bias"),
                                     .alpha = op.attr<float>("alpha"),
                                     .beta = op.attr<float>("beta")},
                                    op.input(0).data<float>(), op.output(0).data<float>(),
                                    op.input(0).size() / depth, depth, op.threads());
}

// A product with a band of ones sums over each channel's neighbours.
void vjp_lrn(Vjp& op) {
  const Value& x = op.input(0);
  const Value dy = op.cotangent(0);
  const float alpha = op.attr<float>("alpha");
  const float beta = op.attr<float>("beta");
  const Value channels = cast(emit("Range", {0, size_along(x, 3), 1}), DType::kInt64);
  const Value distances = abs(expand_dims(channels, 1) - channels);
  const Value band = cast(distances <= op.attr<int64_t>("depth_radius"), x.dtype());
  const Value norm = op.attr<float>("bias") + alpha * matmul(square(x), band);
  op.set_gradient(
      0, dy * pow(norm, -beta) - 2 * alpha * beta * x * matmul(dy * op.output(0) / norm, band));
}

constexpr OpDef kLrn{
    .schema =
        "LRN(input: T) -> (output: T) where depth_radius: int = 5, bias: float = 1, "
        "alpha: float = 1, beta: float = 0.5, T: float16 | bfloat16 | float32 = float32",
    .infer = infer_lrn,
    .run = run_lrn,
    .vjp = vjp_lrn,
    .vmap = vmap_merged_axis,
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
