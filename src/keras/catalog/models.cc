// Layers that consist of other layers.
#include "keras/catalog/catalog.h"
#include "layers/shaping.h"
#include "tenon/array.h"

namespace tenon::keras {
namespace {

using Tensors = std::vector<KerasTensor>;

/// Keras adds or drops a last axis of length one to suit the input that a model declares.
KerasTensor fit_to_input(const Call& input_layer, KerasTensor given) {
  const Json& declared =
      input_layer.option(input_layer.has("batch_shape") ? "batch_shape" : "batch_input_shape");
  const Shape shape = declared.is_null() ? Shape::unknown() : to_sizes(declared);
  const Shape& actual = given.value.shape();
  if (shape.rank() > 0 && actual.rank() > 0) {
    if (actual.rank() == shape.rank() + 1 && actual[-1] == 1) {
      given.value = squeeze(given.value, {-1});
    } else if (actual.rank() == shape.rank() - 1 && shape[-1] == 1) {
      given.value = expand_dims(given.value, -1);
    }
  }
  return given;
}

Tensors inputs_with_masks(const Call& call) {
  if (call.is_training()) call.refuse_option("training");
  Tensors inputs = call.tensors();
  for (size_t i = 0; call.find("mask") != nullptr && i < inputs.size(); ++i) {
    inputs[i].mask = call.mask("mask", "inputs", i);
  }
  return inputs;
}

Outputs build_sequence(Call& call) {
  Tensors flow = inputs_with_masks(call);
  for (size_t i = 0; i < call.layer().parts.size(); ++i) {
    Call inner = call.of_part(i, flow);
    flow = inner.layer().class_name == "InputLayer" ? Tensors{fit_to_input(inner, inner.tensor())}
                                                    : inner.build();
  }
  return flow;
}

/// Builds each call of a functional model after those that it reads, without recursing.
class FunctionalBuilder {
 public:
  explicit FunctionalBuilder(const Call& call) : call_(call), model_(call.layer()) {}

  Tensors build() && {
    bind_inputs();
    for (size_t layer = 0; layer < model_.parts.size(); ++layer) {
      for (size_t i = 0; i < model_.parts[layer].calls.size(); ++i) build_from({layer, i});
    }
    Tensors outputs;
    for (const Reference& output : model_.outputs) outputs.push_back(result(output));
    return outputs;
  }

 private:
  /// A layer's position, and that of one of its calls.
  using Place = std::pair<size_t, size_t>;

  const std::string& name_of(size_t layer) const { return model_.parts[layer].layer->name; }

  void bind_inputs() {
    const Tensors given = inputs_with_masks(call_);
    require(given.size() == model_.inputs.size(), "it takes {} inputs, but is given {}",
            model_.inputs.size(), given.size());
    // A dictionary that is given to a model that takes a list goes by the inputs' names.
    const std::vector<std::string>& keys = call_.find("inputs")->keys;
    const bool by_name = model_.input_keys.empty() && keys.size() == given.size();
    for (size_t i = 0; i < given.size(); ++i) {
      const size_t layer = model_.inputs[i].layer;
      const auto named = std::ranges::lower_bound(keys, name_of(layer));
      const bool is_named = by_name && named != keys.end() && *named == name_of(layer);
      const KerasTensor& input = given[is_named ? named - keys.begin() : i];
      results_[{layer, 0}] = {fit_to_input(call_.of_part(layer, Arguments()), input)};
    }
  }

  const KerasTensor& result(const Reference& source) const {
    const auto found = results_.find({source.layer, source.call});
    require(found != results_.end() && source.output < found->second.size(),
            "the config uses an output that the layer '{}' does not have", name_of(source.layer));
    return found->second[source.output];
  }

  void add_unbuilt(const Argument& argument, std::vector<Place>& pending) const {
    if (const std::optional<Reference>& source = argument.source;
        source && !results_.contains({source->layer, source->call})) {
      require(source->call < model_.parts[source->layer].calls.size(),
              "the config uses a call that the layer '{}' does not have", name_of(source->layer));
      pending.emplace_back(source->layer, source->call);
    }
    for (const Argument& item : argument.items) add_unbuilt(item, pending);
  }

  void fill(Argument& argument) const {
    if (argument.source) argument.tensor = result(*argument.source);
    for (Argument& item : argument.items) fill(item);
  }

  void build_from(const Place& start) {
    for (std::vector<Place> pending{start}; !pending.empty();) {
      const Place place = pending.back();
      if (results_.contains(place)) {
        pending.pop_back();
        continue;
      }
      Arguments arguments = model_.parts[place.first].calls[place.second];
      const size_t count = pending.size();
      for (const auto& [name, argument] : arguments) add_unbuilt(argument, pending);
      if (pending.size() > count) {
        require(++waits_[place] == 1, "the layer '{}' reads its own output", name_of(place.first));
        continue;
      }
      for (auto& [name, argument] : arguments) fill(argument);
      results_[place] = call_.of_part(place.first, std::move(arguments)).build();
    }
  }

  const Call& call_;
  const Layer& model_;
  std::map<Place, Tensors> results_;
  std::map<Place, int> waits_;
};

/// Each step becomes an example of its own.
Outputs build_time_distributed(Call& call) {
  Tensors inputs = inputs_with_masks(call);
  const KerasTensor first = inputs[0];
  const auto fold = [](const Value& x) {
    core::Extents sizes = core::extents_of(x, with_rank_at_least(x.shape(), 2, "its input").rank());
    require(sizes.size() >= 2, "its input has no known rank");
    sizes[1] = sizes[0] * sizes[1];
    return core::reshaped(x, {sizes.begin() + 1, sizes.end()});
  };
  const auto unfold = [&](const Value& x) {
    core::Extents sizes = core::extents_of(x, core::known_rank(x, "TimeDistributed"));
    require(!sizes.empty(), "the layer that it wraps gives a scalar");
    sizes[0] = core::Extent(first.value, 1);
    sizes.insert(sizes.begin(), core::Extent(first.value, 0));
    return core::reshaped(x, sizes);
  };
  for (KerasTensor& input : inputs) {
    input.value = fold(input.value);
    // A mask of the steps themselves means nothing to a single step.
    input.mask =
        input.mask.is_valid() && input.mask.shape().rank() > 2 ? fold(input.mask) : Value();
  }
  Tensors outputs = call.of_part(0, inputs).build();
  for (KerasTensor& output : outputs) {
    output.value = unfold(output.value);
    const bool has_own = output.mask.is_valid() && !call.version().is_3();
    output.mask = has_own ? unfold(output.mask) : first.mask;
    if (!passes_masks_through_time(call.version())) output.mask = {};
    if (has_own || call.version().is_3()) continue;
    while (output.mask.is_valid() && output.mask.shape().rank() > 2) {
      output.mask = any_of_last_axis(output.mask);
    }
  }
  return outputs;
}

/// Training leaves the kernel normalised.
Outputs build_spectral_normalization(Call& call) {
  const Value y = call.of_part(0, call.tensors()).build()[0].value;
  call.weight("kernel", {}, LayerWeight::Role::kRepeated);
  call.weight("vector_u", {}, LayerWeight::Role::kUnused);
  return y;
}

constexpr LayerKind kModelLayers[] = {
    {"Sequential Pipeline", "layers build_input_shape", build_sequence},
    {"Functional Model", "layers input_layers output_layers",
     [](Call& call) -> Outputs { return FunctionalBuilder(call).build(); }},
    {"InputLayer", "batch_shape sparse ragged optional",
     [](Call& call) -> Outputs { return call.tensor(); }},
    {"TimeDistributed", "layer", build_time_distributed},
    {"SpectralNormalization", "layer power_iterations", build_spectral_normalization},
};

}  // namespace

LayerTable model_layers() { return kModelLayers; }

}  // namespace tenon::keras
