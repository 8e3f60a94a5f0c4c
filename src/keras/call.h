// One call of a layer, as the layer's entry in the catalog sees it.
#pragma once

#include <functional>

#include "keras/architecture.h"
#include "tenon/graph.h"

namespace tenon::keras {

/// What a call gives.
struct Outputs {
  Outputs(Value value) : tensors{{std::move(value)}} {}
  Outputs(KerasTensor tensor) : tensors{std::move(tensor)} {}
  Outputs(std::vector<KerasTensor> list) : tensors(std::move(list)) {}
  Outputs(const std::vector<Value>& values) {
    for (const Value& value : values) tensors.push_back({value});
  }

  std::vector<KerasTensor> tensors;
};

/// What the calls of one model share.
struct Translation {
  Version version;
  /// The text of a layer's vocabulary, if the model's files have one.
  std::function<std::optional<std::string>(const Layer&)> read_vocabulary = {};
  Graph graph = {};
  /// The nodes that fill the tables.
  std::vector<std::string> init_ops = {};
};

class Call {
 public:
  Call(Translation& translation, Layer& layer, Arguments arguments);

  /// Adds the layer's nodes under its scope, and names its result after it.
  std::vector<KerasTensor> build();
  /// A call of a layer inside this one.
  Call of_part(size_t index, Arguments arguments) const;
  /// The same for a single input, or a list of them.
  Call of_part(size_t index, const std::vector<KerasTensor>& inputs) const;

  Translation& translation() const { return translation_; }
  Graph& graph() const { return translation_.graph; }
  const Version& version() const { return translation_.version; }
  Layer& layer() const { return layer_; }
  const Arguments& arguments() const { return arguments_; }
  /// Whether the layer's class has this in its name.
  bool is(std::string_view word) const { return layer_.class_name.find(word) != std::string::npos; }
  /// The 2 of "Conv2D".
  int spatial_rank() const;
  /// What it computes in, and what its weights are: float32 or float64.
  DType dtype() const { return dtype_; }

  // Options, from the call's arguments or else the config. Null counts as left out.

  const Json& option(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr || !option(name).is_null(); }
  bool flag(std::string_view name, bool fallback = false) const;
  double number(std::string_view name, double fallback) const;
  int64_t integer(std::string_view name, int64_t fallback) const;
  Ints integers(std::string_view name, const Ints& fallback = {}) const;
  std::string text(std::string_view name, std::string_view fallback = "") const;
  /// An integer that must be there, and be positive.
  int64_t count(std::string_view name) const;
  /// Such an integer for each spatial axis, of which the config may give one for all.
  Ints per_axis(std::string_view name, const Ints& fallback = {}) const;
  [[noreturn]] void refuse_option(std::string_view name) const;

  /// Whether the call asks to behave as in training, and its Keras would grant that at inference.
  bool is_training() const;

  // Tensors.

  /// Null if it is left out.
  const Argument* find(std::string_view name) const;
  /// All that the argument holds. Constants become values.
  std::vector<KerasTensor> tensors(std::string_view name = "inputs") const;
  /// Throws unless there is exactly one.
  KerasTensor tensor(std::string_view name = "inputs") const;
  /// As Keras hands it to the layer: if it is floating-point, then in `dtype`.
  Value input() const { return autocast(tensor().value); }
  /// In `dtype`, whatever it was.
  Value real(std::string_view name = "inputs") const;
  Value autocast(const Value& value) const;
  /// The argument `name` as booleans, else the mask that the `index`th tensor of `of` carries.
  Value mask(std::string_view name = "mask", std::string_view of = "inputs",
             size_t index = 0) const;

  /// The layer's variable of this name, which the first call makes. Ask in the order in which Keras
  /// makes them.
  Value weight(const std::string& name, const Shape& shape,
               LayerWeight::Role role = LayerWeight::Role::kTrainable) const;
  /// Not valid if the config's `use_bias` is off.
  Value bias(const Shape& shape, const std::string& name = "bias") const;
  /// `x`, once `effects` have happened.
  Value after(const std::vector<Value>& effects, const Value& x) const;

 private:
  void collect(const Argument& argument, std::vector<KerasTensor>& tensors) const;
  void complete(std::vector<KerasTensor>& outputs) const;

  Translation& translation_;
  Layer& layer_;
  Arguments arguments_;
  DType dtype_ = f32;
  DType narrow_dtype_ = DType::kInvalid;
};

/// Such as "mixed_float16", and for a quantised layer the one it had before. Empty if it has none.
std::string policy_name(const Layer& layer);
/// Such as "int8". Empty unless the layer is quantised.
std::string quantization_mode(const Layer& layer);
/// The dtype in which a policy computes, or nothing for one that Tenon lacks.
std::optional<DType> parse_policy(std::string_view name);

/// A constant, in float32 unless it is integers, booleans or strings.
Value constant_of(Graph& graph, const Json& literal);

}  // namespace tenon::keras
