#include "keras/architecture.h"

#include "base/limits.h"
#include "base/text.h"
#include "keras/catalog/catalog.h"
#include "keras/catalog/quantization.h"
#include "keras/connections.h"

namespace tenon::keras {
namespace {

constexpr std::string_view kExportAdvice =
    "load the model in Keras, with its code, and write a SavedModel with model.export(FOLDER)";

/// Options that matter only to training or to Keras's own bookkeeping, or that `Call` reads.
bool is_common_option(std::string_view key) {
  return key.ends_with("_initializer") || key.ends_with("_regularizer") ||
         key.ends_with("_constraint") ||
         has_word(
             "name trainable dtype batch_input_shape input_shape input_dtype seed dropout "
             "recurrent_dropout autocast dynamic",
             key);
}

/// Keras 3's operations stand among the layers, and some have a layer's name. An HDF5 file does not
/// give their module, but their configs lack what nearly every layer's has.
bool is_operation(const Json& entry) {
  if (entry.contains("module")) return to_text(entry["module"]).find(".ops") != std::string::npos;
  const Json& config = member(entry, "config");
  if (!entry.contains("inbound_nodes") || config.contains("trainable") ||
      config.contains("layers")) {
    return false;
  }
  return find_keras_operation(class_of(entry)) != nullptr || !config.contains("dtype");
}

/// A layer that keeps its place in its model, but has no kind and is never called.
std::shared_ptr<Layer> idle_layer(const Json& entry) {
  return std::make_shared<Layer>(Layer{.class_name = std::string(class_of(entry)),
                                       .name = {},
                                       .scope = {},
                                       .config = &member(entry, "config")});
}

class ArchitectureParser {
 public:
  explicit ArchitectureParser(const Version& version) : version_(version) {}

  std::shared_ptr<Layer> parse_model(const Json& entry) && {
    const std::string_view name = class_of(entry);
    require(!name.empty(), "its config describes no model");
    require(has_word("Sequential Functional Model", name) && is_from_keras(entry) &&
                (member(entry, "config").is_array() || member(entry, "config").contains("layers")),
            "'{}' is a subclassed model, whose layers are Python code that the file lacks; {}",
            name, kExportAdvice);
    std::shared_ptr<Layer> model = parse(entry, nullptr);
    refuse_obstacles();
    if (!is_within(Limit::kGraphNodes, model->call_count)) {
      refuse_over(Limit::kGraphNodes, "the model calls too many layers");
    }
    return model;
  }

 private:
  void note(const Layer& layer, const std::string& obstacle) {
    obstacles_[obstacle].push_back(layer.scope);
  }

  void refuse_obstacles() const {
    if (obstacles_.empty()) return;
    std::string list;
    for (const auto& [obstacle, layers] : obstacles_) {
      list += fmt::format("\n  {}, in {}", obstacle, quoted_list(layers));
    }
    fail(Code::kUnimplemented, "Tenon runs no code from a file, and cannot run:{}\nTo run it, {}",
         list, kExportAdvice);
  }

  /// The layer that an entry stands for, if another model of the file has it too. In a .keras file
  /// its first entry lacks the id that the later ones have.
  std::shared_ptr<Layer> earlier_use(const Json& entry) {
    const Json& id = member(entry, "shared_object_id");
    if (!id.is_number()) return nullptr;
    if (by_id_.contains(id)) return by_id_[id];
    const Json& name = member(member(entry, "config"), "name");
    const auto found = by_name_.find({std::string(class_of(entry)), name});
    if (!entry.contains("module") || found == by_name_.end()) return nullptr;
    require(found->second.size() == 1, "the shared layer {} could be any of {} with that name",
            brief(name), found->second.size());
    return by_id_[id] = found->second[0];
  }

  /// A twin is a second layer that is made from the same config.
  std::shared_ptr<Layer> parse(const Json& entry, const Layer* parent, bool is_twin = false) {
    const bool may_be_shared = !is_twin && twin_depth_ == 0;
    if (may_be_shared) {
      if (std::shared_ptr<Layer> known = earlier_use(entry)) return known;
    }
    if (!is_within(Limit::kGraphNodes, ++layer_count_)) {
      refuse_over(Limit::kGraphNodes, "the model has too many layers");
    }

    auto layer = std::make_shared<Layer>();
    layer->class_name = class_of(entry);
    if (layer->class_name.empty()) fail("{} is not a layer", brief(entry));
    const Json& config = member(entry, "config");
    layer->config = &config;
    const Json& name = config.contains("name") ? member(config, "name") : member(entry, "name");
    layer->name = name.is_string() ? to_text(name) : snake_case(layer->class_name);
    if (parent != nullptr) {
      layer->scope = (parent->scope.empty() ? "" : parent->scope + "/") +
                     node_name_for((is_twin ? "backward_" : "") + layer->name);
    }
    layer->is_trainable = member(config, "trainable") != false;
    layer->is_frozen = !layer->is_trainable || (parent != nullptr && parent->is_frozen);

    find_kind(entry, *layer);
    if (layer->kind != nullptr) {
      check_options(*layer);
      twin_depth_ += is_twin ? 1 : 0;
      if (!layer->is_operation) parse_parts(*layer);
      twin_depth_ -= is_twin ? 1 : 0;
    }
    if (may_be_shared) {
      by_id_[member(entry, "shared_object_id")] = layer;
      by_name_[{layer->class_name, name}].push_back(layer);
    }
    return layer;
  }

  void find_kind(const Json& entry, Layer& layer) {
    const Json& config = *layer.config;
    const std::string& name = layer.class_name;
    if (name == "Lambda") return note(layer, "a Lambda layer, which is Python code");
    if (name == "TFOpLambda" || name == "SlicingOpLambda") {
      const std::string& function = to_text(member(config, "function"));
      layer.is_operation = true;
      layer.class_name = "TFOpLambda";
      layer.kind = find_tensorflow_function(function);
      if (layer.kind == nullptr) note(layer, fmt::format("the operation 'tf.{}'", function));
      return;
    }
    if (is_from_keras(entry)) {
      layer.is_operation = version_.is_3() && is_operation(entry);
      layer.kind = layer.is_operation ? find_keras_operation(name) : find_layer_kind(name);
    }
    if (layer.kind != nullptr) return;
    note(layer,
         fmt::format("the {} '{}'",
                     layer.is_operation ? "operation" : "custom or unsupported class", name));
  }

  void check_options(const Layer& layer) {
    if (!layer.config->is_object() || layer.class_name == "TFOpLambda" ||
        layer.kind->options == kAnyOptions)
      return;
    for (const auto& [key, value] : layer.config->items()) {
      if (value.is_null() || is_common_option(key)) continue;
      if (!has_word(layer.kind->options, key) &&
          (!layer.is_operation || layer.kind->parameter_named(key).empty())) {
        note(layer, fmt::format("the unknown option '{}' of {}", key, layer.class_name));
      } else if (key.ends_with("activation") && !find_activation(value, version_) &&
                 !is_stored_prelu(value, layer, version_)) {
        const Json& named = value.is_object() ? member(value, "config") : value;
        note(layer, fmt::format("the custom activation {}", brief(named)));
      }
    }
    if (const std::string policy = policy_name(layer); !parse_policy(policy)) {
      note(layer, fmt::format("the dtype policy '{}'", policy));
    }
    const std::string mode = quantization_mode(layer);
    if (!mode.empty() && !supports_quantization(layer, mode)) {
      note(layer, fmt::format("the quantisation '{}' of {}", mode, layer.class_name));
    }
  }

  void parse_list(Layer& layer, std::string_view attribute, const Json& entries) {
    const std::set<const Json*> idle = layer.is_functional() && !version_.is_3()
                                           ? layers_only_for_losses(*layer.config)
                                           : std::set<const Json*>();
    for (const Json& entry : to_list(entries)) {
      const std::shared_ptr<Layer> part =
          idle.contains(&entry) ? idle_layer(entry) : parse(entry, &layer);
      const std::string key = part->class_name == "GroupQueryAttention"
                                  ? "grouped_query_attention"
                                  : snake_case(part->class_name);
      layer.parts.push_back({fmt::format("{}/{}", attribute, key), part});
    }
  }

  void parse_parts(Layer& layer) {
    const Json& config = *layer.config;
    if (layer.class_name == "Bidirectional") {
      const Json& forward = member(config, "layer");
      const Json& backward = member(config, "backward_layer");
      layer.parts.push_back({"forward_layer", parse(forward, &layer)});
      require(layer.parts[0].layer->class_name != layer.class_name,
              "'{}' is a Bidirectional of a Bidirectional", layer.name);
      layer.parts.push_back({"backward_layer", parse(backward.is_null() ? forward : backward,
                                                     &layer, backward.is_null())});
    } else if (layer.class_name == "Sequential" && config.is_array()) {
      parse_list(layer, "layers", config);
    } else {
      for (const char* key : {"layer", "cell"}) {
        if (!has_word(layer.kind->options, key)) continue;
        layer.parts.push_back({key, parse(member(config, key), &layer)});
      }
      for (const char* key : {"layers", "cells"}) {
        if (has_word(layer.kind->options, key)) parse_list(layer, key, member(config, key));
      }
    }
    if (layer.is_functional()) {
      connect_layers(layer, version_, [&](const Layer& called, const std::string& argument) {
        note(called, fmt::format("the unknown argument '{}' of {}", argument, called.class_name));
      });
    }
    for (const Part& part : layer.parts) {
      const int64_t calls = std::max<int64_t>(std::ssize(part.calls), 1);
      layer.call_count = add_dims(layer.call_count, multiply_dims(calls, part.layer->call_count));
    }
  }

  const Version& version_;
  std::map<Json, std::shared_ptr<Layer>> by_id_;
  std::map<std::pair<std::string, Json>, std::vector<std::shared_ptr<Layer>>> by_name_;
  std::map<std::string, std::vector<std::string>> obstacles_;
  int64_t layer_count_ = 0;
  int twin_depth_ = 0;
};

}  // namespace

std::shared_ptr<Layer> parse_architecture(const Json& config, const Version& version) {
  if (version.is_before({2, 0, 0})) {
    fail(Code::kUnimplemented,
         "it was written by Keras 1, whose files do not say what their kernels mean; load it in "
         "Keras 2.0 with the backend that trained it, and save it again");
  }
  return ArchitectureParser(version).parse_model(config);
}

bool is_from_keras(const Json& entry) {
  if (!entry.contains("module")) return true;
  const Json& module = member(entry, "module");
  if (!module.is_string()) return false;
  const std::string_view name = to_text(module);
  return has_word("keras tf_keras tensorflow", name.substr(0, name.find('.')));
}

std::string node_name_for(std::string name) {
  for (char& c : name) {
    const bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
    if (!is_letter && (c < '0' || c > '9') && c != '.' && c != '/' && c != '-') c = '_';
  }
  const bool starts_well = !name.empty() && name[0] != '_' && name[0] != '/' && name[0] != '-';
  return starts_well ? name : "layer" + name;
}

}  // namespace tenon::keras
