#include "keras/translate.h"

#include <set>

#include "api/handles.h"
#include "tenon/math.h"

namespace tenon::keras {
namespace {

const Json& declared_shape_of(const Layer& layer) {
  const Json& shape = member(*layer.config, "batch_shape");
  return shape.is_null() ? member(*layer.config, "batch_input_shape") : shape;
}

class InputMaker {
 public:
  InputMaker(Graph& graph, core::Signature& signature) : graph_(graph), signature_(signature) {}

  std::vector<KerasTensor> make(const Layer& model) && {
    add_inputs_of(model);
    return std::move(inputs_);
  }

 private:
  /// A Sequential's inputs are those of its first layer, which may be a model too.
  void add_inputs_of(const Layer& layer) {
    const Json& shape = declared_shape_of(layer);
    if (layer.class_name == "InputLayer") return add(layer.name, layer, shape);
    if (!shape.is_null()) return add(layer.name + "_input", layer, shape);
    if (layer.is_functional()) {
      for (const Reference& input : layer.inputs) add_inputs_of(*layer.parts[input.layer].layer);
      return;
    }
    if (const Json& built = member(*layer.config, "build_input_shape");
        !built.is_null() && !layer.parts.empty() &&
        declared_shape_of(*layer.parts[0].layer).is_null()) {
      return add(layer.parts[0].layer->name + "_input", layer, built);
    }
    require(!layer.parts.empty(),
            "the model does not say what its input's shape is; start it with an Input layer, and "
            "save it again");
    add_inputs_of(*layer.parts[0].layer);
  }

  void add(const std::string& key, const Layer& layer, const Json& sizes) try {
    for (const char* form : {"sparse", "ragged"}) {
      if (layer.class_name == "InputLayer" && member(*layer.config, form) == true) {
        fail(Code::kUnimplemented, "it is {}, and Tenon's Keras models take dense tensors", form);
      }
    }
    const std::string policy = policy_name(layer);
    const DType dtype = policy.empty() || policy.starts_with("mixed_") ? f32 : to_dtype(policy);
    const Value input = graph_.input(node_name_for(key), dtype, to_sizes(sizes));
    signature_.inputs.push_back({key, input.name(), dtype, input.shape()});
    inputs_.push_back({input});
  } catch (const Error&) {
    throw current_error(fmt::format("the input '{}'", key));
  }

  Graph& graph_;
  core::Signature& signature_;
  std::vector<KerasTensor> inputs_;
};

/// The layers' names, with a number after one that is repeated, as Keras 2 has it.
std::vector<std::string> output_keys(const Layer& model, size_t count) {
  std::vector<std::string> keys;
  std::set<std::string> taken;
  std::map<std::string, int> repeats;
  for (size_t i = 0; i < count; ++i) {
    const Part& part =
        model.is_functional() ? model.parts[model.outputs[i].layer] : model.parts.back();
    const std::string& name = part.layer->name;
    std::string key = name;
    while (!taken.insert(key).second) key = fmt::format("{}_{}", name, ++repeats[name]);
    keys.push_back(std::move(key));
  }
  return keys;
}

}  // namespace

core::Signature translate(Layer& model, Translation& translation) {
  core::Signature signature;
  Argument inputs;
  for (const KerasTensor& input : InputMaker(translation.graph, signature).make(model)) {
    inputs.items.push_back({.tensor = input});
  }
  const std::vector<KerasTensor> outputs = Call(translation, model, {{"inputs", inputs}}).build();
  const std::vector<std::string> keys = output_keys(model, outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const DType narrow = outputs[i].narrow_dtype;
    const Value value =
        narrow != DType::kInvalid ? cast(outputs[i].value, narrow) : outputs[i].value;
    signature.outputs.push_back({keys[i], value.name(), value.dtype(), value.shape()});
  }
  std::ranges::sort(signature.inputs, {}, &core::SignatureEntry::key);
  std::ranges::sort(signature.outputs, {}, &core::SignatureEntry::key);
  return signature;
}

}  // namespace tenon::keras
