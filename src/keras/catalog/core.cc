// Dense layers, embeddings and masks, and the layers that do nothing at inference.
#include "keras/catalog/catalog.h"
#include "keras/catalog/quantization.h"
#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "tenon/array.h"
#include "tenon/layers.h"
#include "tenon/math.h"

namespace tenon::keras {
namespace {

Outputs build_dense(Call& call) {
  const Value x = call.real();
  const int64_t units = call.count("units");
  const Value kernel = call.weight("kernel", {x.shape()[-1], units}, kernel_role(call));
  const auto [input, factor, bias, divisor] =
      quantize_product(call, {x, kernel, call.bias({units})}, {-1}, {units});
  return activation_of(call)(dense(input, divisor.is_valid() ? factor / divisor : factor, bias));
}

/// One term of an equation, whose "..." may stand at either end.
struct EinsumTerm {
  explicit EinsumTerm(std::string_view text) : is_open_at_end(text.ends_with("...")) {
    if (is_open_at_end) text.remove_suffix(3);
    if (text.starts_with("...")) text.remove_prefix(3);
    letters = text;
  }

  /// The axis of the letter at this place, which counts from the end unless that is open.
  int64_t axis_at(size_t place) const {
    return static_cast<int64_t>(place) - (is_open_at_end ? 0 : std::ssize(letters));
  }

  /// `kUnknown` if the term lacks the letter.
  int64_t size_of(char letter, const Shape& shape) const {
    const size_t at = letters.find(letter);
    return at == std::string::npos ? kUnknown : shape[axis_at(at)];
  }

  bool is_open_at_end;
  std::string letters;
};

Outputs build_einsum_dense(Call& call) {
  const Value x = call.real();
  const std::string equation = call.text("equation");
  const size_t comma = equation.find(',');
  const size_t arrow = equation.find("->");
  if (arrow == std::string::npos || comma > arrow) call.refuse_option("equation");
  const EinsumTerm input(std::string_view(equation).substr(0, comma));
  const EinsumTerm output(std::string_view(equation).substr(arrow + 2));
  const Json& stated = call.option("output_shape");
  const Shape result =
      concat({kUnknown}, stated.is_array() ? to_sizes(stated) : Shape{to_integer(stated)});

  const auto size_of = [&](char letter) {
    const int64_t size = input.size_of(letter, x.shape());
    return size != kUnknown ? size : output.size_of(letter, result);
  };
  const int open_axes = core::known_rank(x, "it") - static_cast<int>(input.letters.size());
  // The output's axes from the letter at `first` on, each of size one unless it is `kept`.
  const auto output_shape = [&](size_t first, const std::string& kept) {
    Shape shape;
    for (const char letter : output.letters.substr(first)) {
      shape.push_back(kept.find(letter) != std::string::npos ? size_of(letter) : 1);
    }
    for (int i = 0; output.is_open_at_end && i < open_axes; ++i) shape.push_back(1);
    return shape;
  };

  const std::string kernel_letters = equation.substr(comma + 1, arrow - comma - 1);
  Shape kernel;
  for (const char letter : kernel_letters) kernel.push_back(size_of(letter));
  ProductOperands operands{x, call.weight("kernel", kernel, kernel_role(call)), {}};
  if (const std::string axes = call.text("bias_axes"); !axes.empty()) {
    const size_t first = output.letters.find_first_of(axes);
    if (first == std::string::npos) call.refuse_option("bias_axes");
    operands.bias = call.weight("bias", output_shape(first, axes));
  }
  Ints summed;
  for (size_t i = 0; i < input.letters.size(); ++i) {
    if (output.letters.find(input.letters[i]) == std::string::npos)
      summed.push_back(input.axis_at(i));
  }
  Shape scales = output_shape(0, kernel_letters);
  for (int i = 0; !output.is_open_at_end && i < open_axes; ++i) scales = concat({1}, scales);
  operands = quantize_product(call, std::move(operands), summed, scales);

  Value y = core::emit("Einsum", {operands.input, operands.kernel}, {{"equation", equation}});
  if (operands.divisor.is_valid()) y = y / operands.divisor;
  return activation_of(call)(operands.bias.is_valid() ? y + operands.bias : y);
}

Outputs build_embedding(Call& call) {
  const Shape shape{call.count("input_dim"), call.count("output_dim")};
  const bool is_int8 = quantization_mode(call.layer()) == "int8";
  // An int8 table has a divisor for each token.
  const auto table_and_divisors = [&](const std::string& name, const Shape& sizes) {
    const Value table = call.weight(name, sizes, kernel_role(call));
    return std::pair(
        table, is_int8 ? call.weight(name + "_scale", {shape[0]}, kernel_role(call)) : Value());
  };
  const auto forward = table_and_divisors("embeddings", shape);
  const bool is_tied = call.flag("tie_weights", true);
  const auto reverse =
      is_tied ? forward : table_and_divisors("reverse_embeddings", {shape[1], shape[0]});
  if (call.flag("reverse")) {
    const Value x = is_int8 ? round_to_int8(call, call.real(), {-1}) : call.real();
    Value logits = matmul(x, reverse.first, {.transpose_b = is_tied});
    if (is_int8) logits = logits / reverse.second;
    const double cap = call.number("logit_soft_cap", 0);
    return cap != 0 ? tanh(logits / cap) * cap : logits;
  }
  const Value ids = call.tensor().value;
  Value rows = embedding(ids, forward.first);
  if (is_int8) rows = rows / embedding(ids, expand_dims(forward.second, -1));
  return KerasTensor{rows, call.flag("mask_zero") ? not_equal(ids, 0) : Value()};
}

Outputs build_masking(Call& call) {
  const Value x = call.input();
  const Value mask = any_of_last_axis(not_equal(x, call.number("mask_value", 0)));
  return KerasTensor{where(expand_dims(mask, -1), x, 0), mask};
}

/// A call with `training=True` drops out at inference too, as Monte Carlo dropout does.
Outputs build_inactive(Call& call) {
  if (!call.is_training()) return call.input();
  if (call.layer().class_name != "Dropout" || call.has("noise_shape"))
    call.refuse_option("training");
  return dropout(call.real(), call.number("rate", 0));
}

Outputs build_identity(Call& call) {
  std::vector<KerasTensor> tensors = call.tensors();
  for (KerasTensor& tensor : tensors) {
    tensor.value = call.autocast(tensor.value);
    if (call.is("Identity") && !call.version().is_3()) tensor.mask = {};
  }
  return tensors;
}

Outputs build_layer_scale(Call& call) {
  return call.real() * call.weight("gamma", {call.count("projection_dim")});
}

Outputs build_scaled_sum(Call& call) {
  const std::vector<KerasTensor> terms = call.tensors();
  require(terms.size() == 2, "it takes 2 inputs, but is given {}", terms.size());
  return terms[0].value + terms[1].value * call.number("scale", 1);
}

constexpr LayerKind kCoreLayers[] = {
    // Keras adds a LoRA update to the kernel when it saves.
    {"Dense", "units activation use_bias lora_rank lora_alpha quantization_config", build_dense,
     kKeepsMask},
    {"EinsumDense",
     "equation output_shape activation bias_axes lora_rank lora_alpha quantization_config",
     build_einsum_dense},
    {"Embedding",
     "input_dim output_dim mask_zero input_length sparse lora_rank lora_alpha quantization_config",
     build_embedding},
    {"ReversibleEmbedding",
     "input_dim output_dim mask_zero tie_weights logit_soft_cap quantization_config",
     build_embedding, false, "inputs reverse"},
    {"Masking", "mask_value", build_masking},
    {"Identity", "", build_identity},
    {"ActivityRegularization", "l1 l2", build_identity},
    {"Dropout SpatialDropout#D AlphaDropout GaussianDropout GaussianNoise",
     "rate noise_shape stddev data_format", build_inactive, kKeepsMask, "inputs training"},
    // The layers that keras.applications defines.
    {"StochasticDepth", "drop_path_rate", build_inactive},
    {"LayerScale", "init_values projection_dim", build_layer_scale},
    {"CustomScaleLayer", "scale", build_scaled_sum},
};

}  // namespace

LayerTable core_layers() { return kCoreLayers; }

}  // namespace tenon::keras
