#include "keras/connections.h"

#include <unordered_map>

#include "keras/catalog/catalog.h"

namespace tenon::keras {
namespace {

constexpr std::string_view kConstantMark = "_CONSTANT_VALUE";

/// Keras 2's [layer, call, output], which may have the keyword arguments as a fourth item.
bool is_link(const Json& value) {
  return value.is_array() && (value.size() == 3 || value.size() == 4) && value[0].is_string() &&
         value[1].is_number_integer();
}

const Json* keywords_within(const Json& inputs) {
  if (is_link(inputs)) return inputs.size() == 4 ? &inputs[3] : nullptr;
  return inputs.is_structured() && !inputs.empty() ? keywords_within(inputs.front()) : nullptr;
}

void visit_references(Argument& argument, FunctionRef<void(Reference&)> visit) {
  if (argument.source) visit(*argument.source);
  for (Argument& item : argument.items) visit_references(item, visit);
}

void collect_linked_names(const Json& value, std::vector<std::string_view>& names) {
  if (is_link(value)) names.emplace_back(to_text(value[0]));
  if (!value.is_structured()) return;
  for (const Json& item : value) collect_linked_names(item, names);
}

class Connector {
 public:
  using Refuse = FunctionRef<void(const Layer&, const std::string&)>;

  Connector(Layer& model, const Version& version, Refuse refuse)
      : model_(model), version_(version), refuse_(refuse) {}

  void connect() && {
    const Json::array_t& entries = to_list(member(*model_.config, "layers"));
    for (size_t i = 0; i < entries.size(); ++i) {
      const Json& given = member(entries[i], "name");
      const std::string& name = given.is_null() ? model_.parts[i].layer->name : to_text(given);
      require(positions_.emplace(name, i).second, "two layers are named '{}'", name);
    }
    for (size_t i = 0; i < entries.size(); ++i) {
      Part& part = model_.parts[i];
      if (part.layer->kind == nullptr || part.layer->class_name == "InputLayer") continue;
      for (const Json& call : to_list(member(entries[i], "inbound_nodes"))) {
        part.calls.push_back(parse_call(*part.layer, call));
      }
    }
    Argument inputs = parse_argument(member(*model_.config, "input_layers"), true);
    Argument outputs = parse_argument(member(*model_.config, "output_layers"), true);
    number_calls_from_zero(outputs);
    visit_references(inputs, [&](Reference& input) { model_.inputs.push_back(input); });
    visit_references(outputs, [&](Reference& output) { model_.outputs.push_back(output); });
    model_.input_keys = std::move(inputs.keys);
    require(!model_.outputs.empty(), "the model '{}' has no outputs", model_.name);
  }

 private:
  Argument link_to(const Json& link) const {
    if (!is_link(link)) fail("{} does not name a layer's output", brief(link));
    if (to_text(link[0]) == kConstantMark) return {.literal = &link[2]};
    const auto found = positions_.find(to_text(link[0]));
    require(found != positions_.end(), "the model has no layer '{}'", to_text(link[0]));
    return {.source = Reference{found->second, static_cast<size_t>(to_integer(link[1])),
                                static_cast<size_t>(to_integer(link[2]))}};
  }

  Argument parse_argument(const Json& value, bool has_bare_links) const {
    if (class_of(value) == "__keras_tensor__") {
      return link_to(member(member(value, "config"), "keras_history"));
    }
    if (has_bare_links && is_link(value)) return link_to(value);
    if (!value.is_structured()) return {.literal = &value};
    Argument group;
    bool is_plain = true;
    for (auto item = value.begin(); item != value.end(); ++item) {
      group.items.push_back(parse_argument(*item, has_bare_links));
      is_plain = is_plain && group.items.back().literal == &*item;
      if (value.is_object()) group.keys.push_back(item.key());
    }
    return is_plain ? Argument{.literal = &value} : group;
  }

  Arguments parse_call(const Layer& layer, const Json& call) const {
    std::vector<Argument> positional;
    const bool is_keras_3 = call.is_object() && call.contains("args");
    const Json* keywords = is_keras_3 ? &member(call, "kwargs") : keywords_within(call);
    if (is_keras_3) {
      for (const Json& value : to_list(call["args"])) {
        positional.push_back(parse_argument(value, false));
      }
    } else {
      positional.push_back(parse_argument(call, true));
      // A single input of a layer is written as a list of one.
      if (!layer.is_operation && call.is_array() && positional[0].items.size() == 1) {
        positional[0] = Argument(positional[0].items[0]);
      }
    }

    Arguments arguments;
    const auto bind = [&](std::string_view parameter, const std::string& given, Argument argument) {
      if (parameter.starts_with('*')) {
        arguments[std::string(parameter.substr(1))].items.push_back(std::move(argument));
      } else if (!parameter.empty()) {
        arguments[std::string(parameter)] = std::move(argument);
      } else if (argument.literal == nullptr || !argument.literal->is_null()) {
        refuse_(layer, given);
      }
    };
    for (size_t i = 0; i < positional.size(); ++i) {
      bind(layer.kind->parameter_at(i), std::to_string(i + 1), std::move(positional[i]));
    }
    if (layer.is_operation && layer.class_name != "TFOpLambda") {
      // Keras 3 keeps an operation's other arguments in its config.
      for (const auto& [key, value] : layer.config->items()) {
        const std::string_view parameter = layer.kind->parameter_named(key);
        if (parameter.empty() || (key == "dtype" && value.is_object())) continue;
        arguments.emplace(parameter, Argument{.literal = &value});
      }
    }
    if (keywords == nullptr || !keywords->is_object()) return arguments;
    for (const auto& [key, value] : keywords->items()) {
      bind(layer.kind->parameter_named(key), key, parse_argument(value, !is_keras_3));
    }
    return arguments;
  }

  /// A nested model may count its own graph as its first call. Keras 2 then does so everywhere, and
  /// Keras 3 only in the list of outputs.
  void number_calls_from_zero(Argument& outputs) {
    std::vector<Reference*> references;
    const auto collect = [&](Reference& reference) { references.push_back(&reference); };
    visit_references(outputs, collect);
    const size_t output_count = references.size();
    for (Part& part : model_.parts) {
      for (Arguments& call : part.calls) {
        for (auto& [name, argument] : call) visit_references(argument, collect);
      }
    }
    std::vector<bool> has_call_zero(model_.parts.size());
    for (const Reference* reference : references) {
      if (reference->call == 0) has_call_zero[reference->layer] = true;
    }
    for (size_t i = 0; i < references.size(); ++i) {
      Reference& reference = *references[i];
      const Part& part = model_.parts[reference.layer];
      if (part.calls.size() <= 1) {
        reference.call = 0;
      } else if (version_.is_3() ? i < output_count && part.layer->is_functional()
                                 : !has_call_zero[reference.layer]) {
        --reference.call;
      }
    }
  }

  Layer& model_;
  const Version& version_;
  Refuse refuse_;
  std::unordered_map<std::string, size_t> positions_;
};

}  // namespace

std::set<const Json*> layers_only_for_losses(const Json& config) {
  constexpr std::string_view kWeightless =
      "AddLoss AddMetric Lambda TFOpLambda SlicingOpLambda TensorFlowOpLayer";
  std::unordered_map<std::string_view, const Json*> unreached;
  std::vector<std::string_view> pending;
  collect_linked_names(member(config, "output_layers"), pending);
  for (const Json& entry : to_list(member(config, "layers"))) {
    if (has_word(kWeightless, class_of(entry)) && member(entry, "name").is_string()) {
      unreached.emplace(to_text(member(entry, "name")), &entry);
    } else {
      collect_linked_names(member(entry, "inbound_nodes"), pending);
    }
  }
  while (!pending.empty()) {
    const auto reached = unreached.extract(pending.back());
    pending.pop_back();
    if (!reached.empty()) collect_linked_names(member(*reached.mapped(), "inbound_nodes"), pending);
  }
  std::set<const Json*> entries;
  for (const auto& [name, entry] : unreached) entries.insert(entry);
  return entries;
}

void connect_layers(Layer& model, const Version& version,
                    FunctionRef<void(const Layer&, const std::string&)> refuse) {
  Connector(model, version, refuse).connect();
}

}  // namespace tenon::keras
