// The operations that do a layer's work: what `tf.nn.bias_add` or `keras.ops.max_pool` leaves in a
// model. The `preprocess_input` functions of keras.applications use some of them.
#include "keras/catalog/catalog.h"
#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "tenon/array.h"
#include "tenon/indexing.h"
#include "tenon/layers.h"
#include "tenon/math.h"
#include "tenon/nn.h"

namespace tenon::keras {
namespace {

Value features_of(const Call& call) { return call.tensor("x").value; }

/// An argument in the dtype of `x`. Not valid if it is left out.
Value optional_like(const Call& call, std::string_view name, const Value& x) {
  return call.find(name) != nullptr ? cast(call.tensor(name).value, x.dtype()) : Value();
}

/// Keras's "channels_first", or one of TensorFlow's formats such as "NCHW".
bool has_channels_first(const Call& call) {
  const std::string format = call.text("data_format");
  return format == "channels_first" || format.starts_with("NC");
}

Outputs build_bias_add(Call& call) {
  const Value x = features_of(call);
  const Value bias = cast(call.tensor("bias").value, x.dtype());
  if (!has_channels_first(call)) return core::emit("BiasAdd", {x, bias});
  return x + with_trailing_axes(bias, core::known_rank(x, "a bias") - 1);
}

/// Reads the options of a window that slides over `x`, which is put with its channels last.
class SlidingWindow {
 public:
  explicit SlidingWindow(const Call& call)
      : x(has_channels_first(call) ? move_axis(features_of(call), 1, -1) : features_of(call)),
        call_(call) {}

  /// A number for each spatial axis. TensorFlow may also give ones for the other two axes.
  Ints per_axis(std::string_view name, const Ints& fallback) const {
    const int rank = core::known_rank(x, "a window") - 2;
    Ints numbers = call_.integers(name, fallback);
    if (rank > 0 && std::ssize(numbers) == rank + 2) {
      const auto channels = has_channels_first(call_) ? numbers.begin() + 1 : numbers.end() - 1;
      if (numbers[0] != 1 || *channels != 1) call_.refuse_option(name);
      numbers.erase(channels);
      numbers.erase(numbers.begin());
    }
    if (rank > 0 && numbers.size() == 1) numbers.resize(rank, int64_t{numbers[0]});
    if (numbers.empty() || std::ssize(numbers) != rank) call_.refuse_option(name);
    return numbers;
  }

  Padding padding() const {
    const std::string name = snake_case(call_.text("padding", "valid"));
    if (!has_word("valid same", name)) call_.refuse_option("padding");
    return name == "same" ? Padding::kSame : Padding::kValid;
  }

  /// With the channels where the input had them.
  Value restore(const Value& y) const {
    return has_channels_first(call_) ? move_axis(y, -1, 1) : y;
  }

  const Value x;

 private:
  const Call& call_;
};

template <Value (*kPool)(const Value&, const Ints&, const PoolOptions&)>
Outputs build_pool_operation(Call& call) {
  const SlidingWindow window(call);
  const Ints sizes = window.per_axis("size", {});
  return window.restore(
      kPool(window.x, sizes, {window.per_axis("strides", sizes), window.padding()}));
}

Outputs build_conv_operation(Call& call) {
  const SlidingWindow window(call);
  const Value kernel = cast(call.tensor("kernel").value, window.x.dtype());
  const ConvOptions options{window.per_axis("strides", {1}), window.padding(),
                            window.per_axis("dilations", {1})};
  const bool is_depthwise = call.is("Depthwise") || call.text("function").ends_with("wise_conv2d");
  return window.restore(is_depthwise ? depthwise_conv(window.x, kernel, options)
                                     : conv(window.x, kernel, options));
}

Outputs build_norm_operation(Call& call) {
  if (call.flag("rms_scaling")) call.refuse_option("rms_scaling");
  const Value x = features_of(call);
  const NormalizationOptions options{.axes = call.integers("axis", {-1}),
                                     .epsilon = call.number("epsilon", 1e-7)};
  const Value scale = optional_like(call, "scale", x);
  if (call.is("RMS")) return scale.is_valid() ? rms_norm(x, options) * scale : rms_norm(x, options);
  return layer_norm(x, {options.axes, scale, optional_like(call, "beta", x), options.epsilon});
}

/// The operands are [batch, steps, heads, features].
Outputs build_attention_operation(Call& call) {
  const Value query = features_of(call);
  const Value key = call.tensor("key").value;
  AttentionOptions options;
  if (call.find("mask") != nullptr) options.mask = cast(call.tensor("mask").value, DType::kBool);
  if (call.flag("is_causal")) {
    const Value causal = causal_mask(query, key);
    options.mask = options.mask.is_valid() ? logical_and(options.mask, causal) : causal;
  }
  if (call.has("scale")) options.scale = call.number("scale", 1);
  for (const char* name : {"bias", "attn_logits_soft_cap"}) {
    if (call.find(name) != nullptr) fail(Code::kUnimplemented, "it cannot take '{}'", name);
  }
  return attention(query, key, call.tensor("value").value, options);
}

Outputs build_response_norm(Call& call) {
  const auto number = [&](const char* name, double fallback) {
    return static_cast<float>(call.number(name, fallback));
  };
  return core::emit("LRN", {features_of(call)},
                    {{"depth_radius", call.integer("depth_radius", 5)},
                     {"bias", number("bias", 1)},
                     {"alpha", number("alpha", 1)},
                     {"beta", number("beta", 0.5)}});
}

Outputs build_glu(Call& call) {
  const std::vector<Value> halves = split(features_of(call), 2, call.integer("axis", -1));
  return halves[0] * sigmoid(halves[1]);
}

Outputs build_standardization(Call& call) {
  const Value x = cast(features_of(call), f32);
  const ReduceOptions image{{-1, -2, -3}, true};
  const Value centered = x - mean(x, image);
  const Value least = rsqrt(sum(ones_like(x), image));
  return centered / maximum(sqrt(mean(square(centered), image)), least);
}

constexpr std::string_view kPooled =
    "x|inputs|input|value size|pool_size|ksize strides padding data_format";

constexpr LayerKind kNeuralOperations[] = {
    operation_kind("tf.bias_add", "x|value bias data_format", build_bias_add),
    operation_kind("max_pool max_pool1d max_pool2d max_pool3d", kPooled,
                   build_pool_operation<max_pool>),
    operation_kind("average_pool avg_pool avg_pool1d avg_pool2d avg_pool3d", kPooled,
                   build_pool_operation<avg_pool>),
    operation_kind("keras.conv keras.depthwise_conv tf.conv2d tf.conv3d tf.depthwise_conv2d",
                   "x|inputs|input kernel|filter|filters strides padding data_format "
                   "dilations|dilation_rate|rate use_cudnn_on_gpu",
                   build_conv_operation),
    operation_kind("keras.rms_norm keras.layer_norm", "x scale|gamma beta axis epsilon rms_scaling",
                   build_norm_operation),
    operation_kind("keras.dot_product_attention",
                   "x|query key value bias mask scale is_causal flash_attention "
                   "attn_logits_soft_cap",
                   build_attention_operation),
    operation_kind("tf.local_response_normalization", "x|input depth_radius bias alpha beta",
                   build_response_norm),
    operation_kind("keras.glu", "x axis", build_glu),
    operation_kind("tf.per_image_standardization", "x|image", build_standardization),
    operation_kind("tf.flip_left_right", "x|image",
                   [](Call& call) -> Outputs { return flip(features_of(call), {-2}); }),
    operation_kind("tf.flip_up_down", "x|image",
                   [](Call& call) -> Outputs { return flip(features_of(call), {-3}); }),
    operation_kind("tf.grayscale_to_rgb", "x|images",
                   [](Call& call) -> Outputs { return repeat(features_of(call), 3, -1); }),
    operation_kind("tf.rgb_to_grayscale", "x|images",
                   [](Call& call) -> Outputs {
                     const Value x = features_of(call);
                     require(kFloating.contains(x.dtype()), "it takes floats, not {}", x.dtype());
                     const std::vector<Value> colors = split(x, 3, -1);
                     return 0.2989 * colors[0] + 0.587 * colors[1] + 0.114 * colors[2];
                   }),
};

}  // namespace

LayerTable neural_operations() { return kNeuralOperations; }

}  // namespace tenon::keras
