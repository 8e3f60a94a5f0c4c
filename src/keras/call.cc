#include "keras/call.h"

#include "api/handles.h"
#include "base/limits.h"
#include "base/polling.h"
#include "keras/catalog/catalog.h"
#include "ops/emit/emit.h"
#include "ops/registry.h"
#include "ops/state/trainable.h"
#include "tenon/math.h"
#include "tensor/tensors.h"

namespace tenon::keras {
namespace {

/// Sets the start of the names of the nodes that are added while it lives.
class NameScope {
 public:
  NameScope(core::GraphBuilder& builder, std::string prefix)
      : builder_(builder), outer_(std::exchange(builder.name_prefix, std::move(prefix))) {}
  ~NameScope() { builder_.name_prefix = std::move(outer_); }
  NameScope(const NameScope&) = delete;
  NameScope& operator=(const NameScope&) = delete;

 private:
  core::GraphBuilder& builder_;
  std::string outer_;
};

template <class Convert, class Result>
Result convert_option(const Call& call, std::string_view name, Convert convert,
                      const Result& fallback) {
  try {
    const Json& value = call.option(name);
    return value.is_null() ? fallback : convert(value);
  } catch (const Error&) {
    throw current_error(fmt::format("the option '{}'", name));
  }
}

constexpr std::string_view kModeSeparator = "_from_";

/// Such as "float32" or "int8_from_mixed_float16".
std::string whole_policy_name(const Layer& layer) {
  const Json& policy = member(*layer.config, "dtype");
  if (!policy.is_object()) return policy.is_string() ? to_text(policy) : "";
  const Json& config = member(policy, "config");
  if (member(config, "name").is_string()) return to_text(member(config, "name"));
  const Json& mode = member(config, "mode");
  const Json& source = member(config, "source_name");
  if (!mode.is_string()) return std::string(class_of(policy));
  return fmt::format("{}{}{}", to_text(mode), kModeSeparator,
                     source.is_string() ? to_text(source) : "");
}

}  // namespace

std::string policy_name(const Layer& layer) {
  const std::string name = whole_policy_name(layer);
  const size_t separator = name.find(kModeSeparator);
  return name.substr(separator == std::string::npos ? 0 : separator + kModeSeparator.size());
}

std::string quantization_mode(const Layer& layer) {
  const std::string name = whole_policy_name(layer);
  const size_t separator = name.find(kModeSeparator);
  return name.substr(0, separator == std::string::npos ? 0 : separator);
}

std::optional<DType> parse_policy(std::string_view name) {
  if (name.empty() || name == "_infer") return f32;
  if (name.starts_with("mixed_")) name.remove_prefix(6);
  return parse_dtype(name);
}

Value constant_of(Graph& graph, const Json& literal) {
  const Tensor given = to_tensor(literal);
  const Json& stated = member(member(literal, "config"), "dtype");
  if (given.dtype() == f64) return graph.constant(cast(given, f32));
  if (given.dtype() != i64) return graph.constant(given);
  const auto fits = [](int64_t number) { return std::in_range<int32_t>(number); };
  const DType plain = std::ranges::all_of(given.values<int64_t>(), fits) ? i32 : i64;
  return graph.constant(cast(given, stated.is_string() ? to_dtype(stated) : plain));
}

Call::Call(Translation& translation, Layer& layer, Arguments arguments)
    : translation_(translation), layer_(layer), arguments_(std::move(arguments)) {
  const DType policy = parse_policy(policy_name(layer)).value_or(f32);
  if (policy == f64) dtype_ = f64;
  if (kHalves.contains(policy)) narrow_dtype_ = policy;
}

std::vector<KerasTensor> Call::build() {
  core::GraphBuilder& builder = Handles::unwrap(graph());
  poll_interruption(1000);
  if (!is_within(Limit::kGraphNodes, builder.graph().size())) {
    refuse_over(Limit::kGraphNodes, "the graph has too many nodes");
  }
  if (layer_.scope.empty()) return layer_.kind->build(*this).tensors;
  std::vector<KerasTensor> outputs;
  try {
    const NameScope scope(builder, layer_.scope + "/");
    outputs = layer_.kind->build(*this).tensors;
    complete(outputs);
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with("the layer '")) throw;
    throw current_error(fmt::format("the layer '{}' ({})", layer_.scope, layer_.class_name));
  }
  // The first call's first output has the layer's own name.
  const NameScope root(builder, "");
  for (KerasTensor& output : outputs) {
    core::Node node = core::make_node("Identity", {builder.output(output.value)});
    const bool is_first = builder.graph().find(layer_.scope) == core::kNoNode;
    node.name = is_first ? layer_.scope : builder.unused_name(layer_.scope + "/output");
    output.value = builder.add(std::move(node))[0];
  }
  return outputs;
}

/// Gives the outputs what they take over from the input: its mask, and the dtype that Keras has.
void Call::complete(std::vector<KerasTensor>& outputs) const {
  require(!outputs.empty(), "it gives nothing");
  if (layer_.kind->keeps_mask && !outputs[0].mask.is_valid()) outputs[0].mask = mask();
  if (layer_.is_functional() || has_word("Sequential Pipeline", layer_.class_name)) return;
  DType narrow = narrow_dtype_;
  if (layer_.is_operation && !has("dtype")) {
    for (const auto& [name, argument] : arguments_) {
      const Argument& first = argument.items.empty() ? argument : argument.items[0];
      narrow = std::max(narrow, first.tensor.narrow_dtype);
    }
  }
  for (KerasTensor& output : outputs) {
    output.narrow_dtype = output.value.dtype() == f32 ? narrow : DType::kInvalid;
  }
}

Call Call::of_part(size_t index, Arguments arguments) const {
  return {translation_, *layer_.parts[index].layer, std::move(arguments)};
}

Call Call::of_part(size_t index, const std::vector<KerasTensor>& inputs) const {
  Argument list;
  for (const KerasTensor& input : inputs) list.items.push_back({.tensor = input});
  return of_part(index, Arguments{{"inputs", std::move(list)}});
}

int Call::spatial_rank() const {
  return layer_.class_name[layer_.class_name.find_first_of("123")] - '0';
}

const Json& Call::option(std::string_view name) const {
  const Argument* argument = find(name);
  // An operation's "dtype" is an argument, and the one in its config is not that.
  if (argument == nullptr)
    return member(*layer_.config, layer_.is_operation && name == "dtype" ? "" : name);
  require(argument->literal != nullptr, "'{}' must be a constant, not a tensor", name);
  return *argument->literal;
}

bool Call::flag(std::string_view name, bool fallback) const {
  return convert_option(*this, name, to_flag, fallback);
}

double Call::number(std::string_view name, double fallback) const {
  return convert_option(*this, name, to_number, fallback);
}

int64_t Call::integer(std::string_view name, int64_t fallback) const {
  return convert_option(*this, name, to_integer, fallback);
}

Ints Call::integers(std::string_view name, const Ints& fallback) const {
  return convert_option(*this, name, to_integers, fallback);
}

std::string Call::text(std::string_view name, std::string_view fallback) const {
  return convert_option(*this, name, to_text, std::string(fallback));
}

int64_t Call::count(std::string_view name) const {
  const int64_t number = integer(name, 0);
  if (number <= 0) refuse_option(name);
  return number;
}

Ints Call::per_axis(std::string_view name, const Ints& fallback) const {
  Ints numbers = integers(name, fallback);
  if (numbers.size() == 1) numbers.resize(spatial_rank(), int64_t{numbers[0]});
  if (std::ssize(numbers) != spatial_rank() || std::ranges::min(numbers) <= 0) refuse_option(name);
  return numbers;
}

void Call::refuse_option(std::string_view name) const {
  fail(Code::kUnimplemented, "the option '{}' cannot be {}", name, brief(option(name)));
}

bool Call::is_training() const {
  return (!version().is_3() || !version().is_before({3, 16, 0})) && flag("training");
}

const Argument* Call::find(std::string_view name) const {
  const auto found = arguments_.find(name);
  if (found == arguments_.end()) return nullptr;
  const Json* literal = found->second.literal;
  return literal != nullptr && literal->is_null() ? nullptr : &found->second;
}

void Call::collect(const Argument& argument, std::vector<KerasTensor>& tensors) const {
  if (argument.tensor.value.is_valid()) tensors.push_back(argument.tensor);
  if (argument.literal != nullptr) tensors.push_back({constant_of(graph(), *argument.literal)});
  for (const Argument& item : argument.items) collect(item, tensors);
}

std::vector<KerasTensor> Call::tensors(std::string_view name) const {
  std::vector<KerasTensor> all;
  if (const Argument* argument = find(name)) collect(*argument, all);
  require(!all.empty(), "it is called without '{}'", name);
  return all;
}

KerasTensor Call::tensor(std::string_view name) const {
  const std::vector<KerasTensor> all = tensors(name);
  require(all.size() == 1, "'{}' must be one tensor, but is {}", name, all.size());
  return all[0];
}

Value Call::real(std::string_view name) const { return cast(tensor(name).value, dtype_); }

Value Call::autocast(const Value& value) const {
  return kFloating.contains(value.dtype()) ? cast(value, dtype_) : value;
}

Value Call::mask(std::string_view name, std::string_view of, size_t index) const {
  const Argument* given = find(name);
  if (given != nullptr && index < given->items.size()) given = &given->items[index];
  if (given != nullptr && given->tensor.value.is_valid()) {
    return cast(given->tensor.value, DType::kBool);
  }
  if (given != nullptr && given->literal != nullptr && !given->literal->is_null() &&
      !(given->literal->is_array() && std::ranges::all_of(*given->literal, &Json::is_null))) {
    return cast(constant_of(graph(), *given->literal), DType::kBool);
  }
  if (find(of) == nullptr) return {};
  const std::vector<KerasTensor> carriers = tensors(of);
  return index < carriers.size() ? carriers[index].mask : Value();
}

Value Call::weight(const std::string& name, const Shape& shape, LayerWeight::Role role) const {
  require(shape.is_known(), "its {} needs sizes that its input leaves open: {}", name, shape);
  const auto known = std::ranges::find(layer_.weights, name, &LayerWeight::name);
  if (known != layer_.weights.end()) {
    require(known->shape == shape, "its {} is {} in one call and {} in another", name, known->shape,
            shape);
    return known->value;
  }
  LayerWeight& added = layer_.weights.emplace_back(LayerWeight{name, shape, role});
  if (!added.has_variable()) return {};
  core::GraphBuilder& builder = Handles::unwrap(graph());
  const NameScope root(builder, "");
  const std::string full_name = builder.unused_name(layer_.scope + "/" + name);
  core::Node node = core::make_node(
      "VarHandleOp", {}, {{"dtype", dtype_}, {"shape", shape}, {"shared_name", full_name}});
  node.name = full_name;
  if (role != LayerWeight::Role::kTrainable || layer_.is_frozen) core::mark_not_trainable(node);
  added.value = builder.add_read(builder.output(builder.add(std::move(node))[0]));
  return added.value;
}

Value Call::bias(const Shape& shape, const std::string& name) const {
  return flag("use_bias", true) ? weight(name, shape) : Value();
}

Value Call::after(const std::vector<Value>& effects, const Value& x) const {
  return core::emit_all(Handles::unwrap(graph()), "Identity", {x}, {}, effects)[0];
}

}  // namespace tenon::keras
