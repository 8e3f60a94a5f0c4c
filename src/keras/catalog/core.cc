// Dense layers, embeddings and masks, and the layers that do nothing at inference.
#include "keras/catalog/catalog.h"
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
  const Value kernel = call.weight("kernel", {x.shape()[-1], units});
  return activation_of(call)(dense(x, kernel, call.bias({units})));
}

/// One term of an equation, whose "..." may stand at either end.
struct EinsumTerm {
  explicit EinsumTerm(std::string_view text) : is_open_at_end(text.ends_with("...")) {
    if (is_open_at_end) text.remove_suffix(3);
    if (text.starts_with("...")) text.remove_prefix(3);
    letters = text;
  }

  /// `kUnknown` if the term lacks the letter.
  int64_t size_of(char letter, const Shape& shape) const {
    const size_t at = letters.find(letter);
    if (at == std::string::npos) return kUnknown;
    return shape[static_cast<int64_t>(at) - (is_open_at_end ? 0 : std::ssize(letters))];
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

  Shape kernel;
  for (const char letter : equation.substr(comma + 1, arrow - comma - 1)) {
    const int64_t size = input.size_of(letter, x.shape());
    kernel.push_back(size != kUnknown ? size : output.size_of(letter, result));
  }
  Value y = core::emit("Einsum", {x, call.weight("kernel", kernel)}, {{"equation", equation}});
  if (const std::string axes = call.text("bias_axes"); !axes.empty()) {
    const size_t first = output.letters.find_first_of(axes);
    if (first == std::string::npos) call.refuse_option("bias_axes");
    Shape bias;
    for (const char letter : output.letters.substr(first)) {
      bias.push_back(axes.find(letter) != std::string::npos ? output.size_of(letter, y.shape())
                                                            : 1);
    }
    for (int64_t i = std::ssize(output.letters); output.is_open_at_end && i < y.shape().rank();
         ++i) {
      bias.push_back(1);
    }
    y = y + call.weight("bias", bias);
  }
  return activation_of(call)(y);
}

Outputs build_embedding(Call& call) {
  const Shape shape{call.count("input_dim"), call.count("output_dim")};
  const Value table = call.weight("embeddings", shape);
  const bool is_tied = call.flag("tie_weights", true);
  const Value reverse = is_tied ? table : call.weight("reverse_embeddings", {shape[1], shape[0]});
  if (call.flag("reverse")) {
    const Value logits = matmul(call.real(), reverse, {.transpose_b = is_tied});
    const double cap = call.number("logit_soft_cap", 0);
    return cap != 0 ? tanh(logits / cap) * cap : logits;
  }
  const Value ids = call.tensor().value;
  return KerasTensor{embedding(ids, table), call.flag("mask_zero") ? not_equal(ids, 0) : Value()};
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
    {"Dense", "units activation use_bias lora_rank lora_alpha", build_dense, kKeepsMask},
    {"EinsumDense", "equation output_shape activation bias_axes lora_rank lora_alpha",
     build_einsum_dense},
    {"Embedding", "input_dim output_dim mask_zero input_length sparse lora_rank lora_alpha",
     build_embedding},
    {"ReversibleEmbedding", "input_dim output_dim mask_zero tie_weights logit_soft_cap",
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
