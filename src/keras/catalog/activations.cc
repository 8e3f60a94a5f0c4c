// Activations, as functions by name and as layers.

#include "keras/catalog/catalog.h"
#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "tenon/array.h"
#include "tenon/creation.h"
#include "tenon/indexing.h"
#include "tenon/math.h"
#include "tenon/nn.h"

namespace tenon::keras {
namespace {

Value hard_sigmoid_of_keras_2(const Value& x) { return clip(x * 0.2 + 0.5, 0, 1); }
Value hard_sigmoid_of_keras_3(const Value& x) { return relu6(x + 3) / 6; }

Value gated_linear_unit(const Value& x) {
  const std::vector<Value> halves = split(x, 2, -1);
  return halves[0] * sigmoid(halves[1]);
}

Value sparsemax(const Value& x) {
  const Operand count = core::Extent(x, -1).operand();
  const Value sums = cumsum(core::emit("TopKV2", {x, count}), -1);
  const Value sizes = cast(arange(x.graph(), 0, count, {.dtype = i32}) + 1, x.dtype());
  return relu(x - max((sums - 1) / sizes, {{-1}, true}));
}

struct NamedActivation {
  std::string_view names;
  Value (*apply)(const Value& x);
};

constexpr NamedActivation kActivations[] = {
    {"linear", [](const Value& x) { return x; }},
    {"relu", relu},
    {"relu6", relu6},
    {"elu", elu},
    {"selu", selu},
    {"gelu", gelu},
    {"silu swish", silu},
    {"sigmoid", sigmoid},
    {"tanh", tanh},
    {"exponential exp", exp},
    {"softplus", softplus},
    {"glu", gated_linear_unit},
    {"sparsemax", sparsemax},
    {"hard_sigmoid", hard_sigmoid_of_keras_3},
    {"hard_silu hard_swish", [](const Value& x) { return x * hard_sigmoid_of_keras_3(x); }},
    {"softmax softmax_v2", [](const Value& x) { return softmax(x); }},
    {"log_softmax log_softmax_v2", [](const Value& x) { return log_softmax(x); }},
    {"leaky_relu", [](const Value& x) { return leaky_relu(x); }},
    {"softsign", [](const Value& x) { return core::emit("Softsign", {x}); }},
    {"mish", [](const Value& x) { return x * tanh(softplus(x)); }},
    {"log_sigmoid", [](const Value& x) { return -softplus(-x); }},
    {"celu", elu},
    {"hard_tanh", [](const Value& x) { return clip(x, -1, 1); }},
    {"tanh_shrink", [](const Value& x) { return x - tanh(x); }},
    {"hard_shrink", [](const Value& x) { return where(abs(x) > 0.5, x, 0); }},
    {"soft_shrink", [](const Value& x) { return x - clip(x, -0.5, 0.5); }},
    {"squareplus", [](const Value& x) { return (x + sqrt(square(x) + 4)) / 2; }},
    {"sparse_sigmoid", [](const Value& x) { return clip((x + 1) / 2, 0, 1); }},
    {"sparse_plus", [](const Value& x) { return where(x < 1, square(relu(x + 1)) / 4, x); }},
};

Value apply_relu_layer(const Value& x, const Json& config) {
  const auto number = [&](const char* key) {
    return member(config, key).is_null() ? 0 : to_number(member(config, key));
  };
  const double slope = number("negative_slope");
  const double threshold = number("threshold");
  const bool is_capped = !member(config, "max_value").is_null();
  if (threshold == 0 && !is_capped) return slope == 0 ? relu(x) : leaky_relu(x, slope);
  const bool is_relu6 = threshold == 0 && number("max_value") == 6;
  Value y = is_relu6 ? relu6(x) : threshold == 0 ? relu(x) : where(x > threshold, x, 0);
  if (is_capped && !is_relu6) y = clip(y, 0, number("max_value"));
  return slope == 0 ? y : y - slope * relu(threshold - x);
}

/// The layers without weights, which may also be given as another layer's activation.
Activation activation_layer(std::string_view name, const Json& config) {
  const auto number = [&](const char* key, double fallback) {
    return member(config, key).is_null() ? fallback : to_number(member(config, key));
  };
  if (name == "ReLU") return [&config](const Value& x) { return apply_relu_layer(x, config); };
  if (name == "LeakyReLU") {
    const double slope = number("negative_slope", number("alpha", 0.3));
    return [slope](const Value& x) { return leaky_relu(x, slope); };
  }
  if (name == "ELU") {
    const double alpha = number("alpha", 1);
    return
        [alpha](const Value& x) { return alpha == 1 ? elu(x) : where(x > 0, x, alpha * elu(x)); };
  }
  if (name == "ThresholdedReLU") {
    return [theta = number("theta", 1)](const Value& x) { return where(x > theta, x, 0); };
  }
  return {};
}

Outputs build_activation_layer(Call& call) {
  return activation_layer(call.layer().class_name, *call.layer().config)(call.real());
}

Value prelu(const Call& call, const Value& x, const Ints& shared_axes, const std::string& slopes) {
  const int rank = core::known_rank(x, "PReLU");
  Shape shape = x.shape();
  for (const int64_t axis : shared_axes) shape.set(normalize_axis(axis, rank), 1);
  return relu(x) - call.weight(slopes, subshape(shape, 1)) * relu(-x);
}

Outputs build_prelu(Call& call) {
  return prelu(call, call.real(), call.integers("shared_axes"), "alpha");
}

Outputs build_softmax(Call& call) {
  Value x = call.real();
  const Value mask = call.mask();
  if (mask.is_valid()) x = where(mask, x, -1e9);
  const Ints axes = call.integers("axis", {-1});
  Value y;
  if (axes.size() == 1) {
    y = softmax(x, axes[0]);
  } else {
    y = exp(x - max(x, {axes, true}));
    y = y / sum(y, {axes, true});
  }
  return mask.is_valid() && zeroes_masked_weights(call.version()) ? where(mask, y, 0) : y;
}

constexpr LayerKind kActivationLayers[] = {
    {"Activation", "activation",
     [](Call& call) -> Outputs { return activation_of(call)(call.input()); }, kKeepsMask},
    {"ReLU", "max_value negative_slope threshold", build_activation_layer, kKeepsMask},
    {"LeakyReLU", "alpha negative_slope", build_activation_layer, kKeepsMask},
    {"ELU", "alpha", build_activation_layer, kKeepsMask},
    {"ThresholdedReLU", "theta", build_activation_layer, kKeepsMask},
    {"PReLU", "shared_axes", build_prelu, kKeepsMask},
    {"Softmax", "axis", build_softmax, kKeepsMask, "inputs mask"},
};

}  // namespace

Activation find_activation(const Json& config, const Version& version) {
  if (config.is_object()) {
    if (!is_from_keras(config)) return {};
    const Json& inner = member(config, "config");
    if (class_of(config) != "function") return activation_layer(class_of(config), inner);
    return inner.is_string() ? find_activation(inner, version) : Activation();
  }
  if (!config.is_string()) return {};
  const std::string& name = to_text(config);
  if (name == "hard_sigmoid" && !version.is_3()) return hard_sigmoid_of_keras_2;
  // In a Keras that lacked them, these are functions of the user's, which come in several forms.
  if (has_word("hard_silu hard_swish", name) && !version.is_3()) return {};
  if (name == "gelu" && version.is_before({2, 4, 0})) return {};
  if (name == "LeakyReLU" || name == "ReLU") return activation_layer(name, member(config, ""));
  for (const NamedActivation& activation : kActivations) {
    if (has_word(activation.names, name)) return activation.apply;
  }
  return {};
}

bool is_stored_prelu(const Json& config, const Layer& layer, const Version& version) {
  const bool is_recurrent = has_word(layer.kind->options, "recurrent_activation") ||
                            layer.class_name.starts_with("SimpleRNN");
  return class_of(config) == "PReLU" && is_from_keras(config) && !version.is_3() && !is_recurrent;
}

Activation activation_of(const Call& call, std::string_view option, const char* fallback) {
  if (const Json& config = call.option(option);
      is_stored_prelu(config, call.layer(), call.version())) {
    const Json& shared = member(member(config, "config"), "shared_axes");
    return [&call, axes = shared.is_null() ? Ints() : to_integers(shared)](const Value& x) {
      return prelu(call, x, axes, "activation/alpha");
    };
  }
  Activation found = call.has(option) ? find_activation(call.option(option), call.version())
                                      : find_activation(fallback, call.version());
  if (!found) call.refuse_option(option);
  return found;
}

LayerTable activation_layers() { return kActivationLayers; }

}  // namespace tenon::keras
