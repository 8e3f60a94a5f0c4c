#include "keras/catalog/quantization.h"

#include "keras/catalog/catalog.h"
#include "tenon/math.h"

namespace tenon::keras {
namespace {

/// `rounded`, but with the gradient of `x`, as Keras has it.
Value straight_through(const Value& x, const Value& rounded) {
  return stop_gradient(rounded) + (x - stop_gradient(x));
}

Value round_to_float8(const Value& x, const Value& scale) {
  constexpr double kLargest = 448;
  const Value narrow = cast(clip(x / scale, -kLargest, kLargest), DType::kFloat8E4M3FN);
  return straight_through(x, cast(narrow, x.dtype()) * scale);
}

ProductOperands float8_operands(const Call& call, const ProductOperands& given) {
  const auto scale_of = [&](const std::string& name, LayerWeight::Role role) {
    Value scale = call.weight(name + "_scale", {}, role);
    call.weight(name + "_amax_history", {}, LayerWeight::Role::kUnused);
    return scale;
  };
  const Value input_scale = scale_of("inputs", LayerWeight::Role::kFixed);
  const Value kernel_scale = scale_of("kernel", LayerWeight::Role::kFixed);
  scale_of("outputs_grad", LayerWeight::Role::kUnused);
  Value bias = given.bias;
  if (bias.is_valid() && parse_policy(policy_name(call.layer())) == f32) {
    bias = straight_through(bias, cast(cast(bias, DType::kBFloat16), f32));
  }
  return {round_to_float8(given.input, input_scale), round_to_float8(given.kernel, kernel_scale),
          bias};
}

}  // namespace

bool supports_quantization(const Layer& layer, std::string_view mode) {
  if (mode == "float8") return has_word("Dense EinsumDense", layer.class_name);
  return mode == "int8" &&
         has_word("Dense EinsumDense Embedding ReversibleEmbedding", layer.class_name);
}

LayerWeight::Role kernel_role(const Call& call) {
  return quantization_mode(call.layer()) == "int8" ? LayerWeight::Role::kFixed
                                                   : LayerWeight::Role::kTrainable;
}

ProductOperands quantize_product(const Call& call, ProductOperands operands, const Ints& summed,
                                 const Shape& divisor) {
  const std::string mode = quantization_mode(call.layer());
  if (mode == "float8") return float8_operands(call, operands);
  if (mode == "int8") {
    operands.input = round_to_int8(call, operands.input, summed);
    operands.divisor = call.weight("kernel_scale", divisor, LayerWeight::Role::kFixed);
  }
  return operands;
}

Value round_to_int8(const Call& call, const Value& x, const Ints& axes) {
  Ints range{-127, 127};
  double epsilon = 1e-7;
  if (const Json& config = call.option("quantization_config"); !config.is_null()) {
    const Json& quantizer = member(member(config, "config"), "activation_quantizer");
    if (quantizer.is_null()) return x;
    const Json& options = member(quantizer, "config");
    if (class_of(quantizer) != "AbsMaxQuantizer" || !is_from_keras(quantizer) ||
        member(options, "output_dtype") != "int8") {
      call.refuse_option("quantization_config");
    }
    range = to_integers(member(options, "value_range"));
    epsilon = to_number(member(options, "epsilon"));
    if (range.size() != 2) call.refuse_option("quantization_config");
  }
  const Value largest = axes.empty() ? abs(x) : max(abs(x), {.axes = axes, .keep_dims = true});
  const Value scale = range[1] / (largest + epsilon);
  return straight_through(x, clip(round(x * scale), range[0], range[1]) / scale);
}

}  // namespace tenon::keras
