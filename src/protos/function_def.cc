#include "protos/function_def.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/fail.h"
#include "codecs/tensor_proto.h"
#include "codecs/wire_writer.h"
#include "graph/graph.h"
#include "graph/node_types.h"
#include "ops/emit/graph_builder.h"
#include "ops/registry.h"
#include "protos/function_def_fields.h"
#include "protos/node_def.h"
#include "protos/op_def.h"

namespace tenon::core {
namespace {

constexpr const char* kInputShapes = "_input_shapes";
// An unknown op's outputs have no known positions. They are numbered as they are met, and this
// attribute of its node lists them, each as "output:index".
constexpr const char* kOutputNames = "_output_names";

/// The outputs of every function in a library, for the nodes that use a function as their op.
using OutputsByFunction = std::map<std::string, std::vector<ArgSchema>, std::less<>>;

ArgSchema decode_arg(std::string_view wire) {
  ArgSchema arg;
  for (const WireField& field : WireFields(wire)) {
    switch (field.tag()) {
      case bytes_tag(arg_field::kName): arg.name = field.bytes(); break;
      case varint_tag(arg_field::kType): arg.dtype = decode_dtype(field.integer()); break;
      case bytes_tag(arg_field::kTypeListAttr):
        arg.is_type_list = !field.bytes().empty();
        [[fallthrough]];
      case bytes_tag(arg_field::kTypeAttr): arg.type_attr += field.bytes(); break;
      case bytes_tag(arg_field::kCountAttr): arg.count_attr = field.bytes(); break;
      case varint_tag(arg_field::kIsRef): arg.is_ref = field.boolean(); break;
      default: break;
    }
  }
  return arg;
}

AttrSchema decode_attr_def(std::string_view wire) {
  AttrSchema attr{.name = std::string(find_bytes(wire, attr_def_field::kName))};
  const std::string_view type = find_bytes(wire, attr_def_field::kType);
  attr.is_list = type.starts_with("list(");
  for (int number = 0; number < static_cast<int>(AttrValue::Kind::kNone); ++number) {
    const auto kind = static_cast<AttrValue::Kind>(number);
    if (kind_name(kind, attr.is_list) == type) attr.kind = kind;
  }
  for_each_bytes(wire, attr_def_field::kDefault,
                 [&](std::string_view value) { attr.default_value = decode_attr_value(value); });
  return attr;
}

Schema decode_signature(std::string_view function) {
  Schema schema;
  for (const WireField& field : WireFields(find_bytes(function, function_field::kSignature))) {
    switch (field.tag()) {
      case bytes_tag(signature_field::kName): schema.name = field.bytes(); break;
      case bytes_tag(signature_field::kInput):
        schema.inputs.push_back(decode_arg(field.bytes()));
        break;
      case bytes_tag(signature_field::kOutput):
        schema.outputs.push_back(decode_arg(field.bytes()));
        break;
      case bytes_tag(signature_field::kAttr):
        schema.attrs.push_back(decode_attr_def(field.bytes()));
        break;
      default: break;
    }
  }
  return schema;
}

std::vector<std::string> output_names(const Node& node) {
  const AttrValue* names = node.attrs.find(kOutputNames);
  return names != nullptr ? names->get<std::vector<std::string>>() : std::vector<std::string>();
}

class BodyDecoder {
 public:
  BodyDecoder(std::string_view function, const OutputsByFunction& callees)
      : function_(function), callees_(callees), signature_(decode_signature(function)) {}

  Body decode() && {
    body_.nodes.reserve(signature_.inputs.size() + count_fields(function_, function_field::kNode));
    add_arguments();
    describe_arguments();
    add_nodes();
    add_results();
    return std::move(body_);
  }

 private:
  /// The keys are the names in `body_`, whose nodes never move.
  using Ids = std::unordered_map<std::string_view, NodeId>;

  static NodeId find(const Ids& ids, std::string_view name) {
    const auto found = ids.find(name);
    return found == ids.end() ? kNoNode : found->second;
  }

  static void require_single(const ArgSchema& arg) {
    if (arg.is_type_list || !arg.count_attr.empty()) {
      fail(Code::kUnimplemented, "'{}' stands for a list of tensors, which is not supported",
           arg.name);
    }
  }

  void add(Node node, Ids& ids) {
    const auto id = static_cast<NodeId>(body_.nodes.size());
    const std::string& name = body_.nodes.emplace_back(std::move(node)).name;
    require(ids.emplace(name, id).second, "two nodes are named '{}'", name);
  }

  void add_arguments() {
    for (const ArgSchema& arg : signature_.inputs) {
      require_single(arg);
      const AttrValue type =
          arg.type_attr.empty() ? AttrValue(arg.dtype) : AttrPlaceholder{arg.type_attr};
      const auto index = static_cast<int64_t>(body_.nodes.size());
      Node node = make_node("_Arg", {}, {{"T", type}, {"index", index}});
      node.name = arg.name;
      add(std::move(node), arguments_);
    }
  }

  /// Gives the arguments the shapes that the function states, and those of their variables.
  void describe_arguments() {
    const Attrs attrs = decode_attrs(function_, function_field::kAttr);
    const AttrValue* stated = attrs.find(kInputShapes);
    if (stated != nullptr && stated->holds<std::vector<Shape>>()) {
      const auto& shapes = stated->get<std::vector<Shape>>();
      for (size_t i = 0; i < std::min(shapes.size(), body_.nodes.size()); ++i) {
        // For a handle, some writers state the shape of the variable.
        const bool is_handle = signature_.inputs[i].dtype == DType::kResource;
        body_.nodes[i].attrs.set("shape", is_handle ? Shape::scalar() : shapes[i]);
      }
    }
    size_t index = 0;
    const std::string_view signature = find_bytes(function_, function_field::kSignature);
    for_each_bytes(signature, signature_field::kInput, [&](std::string_view arg) {
      const std::string_view held = find_bytes(arg, arg_field::kHandleData);
      if (!held.empty() && signature_.inputs[index].dtype == DType::kResource) {
        Attrs& described = body_.nodes[index].attrs;
        described.set(kHandleDTypes,
                      std::vector{decode_dtype(find_integer(held, handle_field::kType))});
        described.set(kHandleShapes,
                      std::vector{decode_shape_proto(find_bytes(held, handle_field::kShape))});
      }
      ++index;
    });
  }

  void add_nodes() {
    size_t next = body_.nodes.size();
    SharedAttrs shared;
    for_each_bytes(function_, function_field::kNode, [&](std::string_view wire) {
      Node node = decode_node(wire, shared);
      require(node.op != "_Arg", "the node '{}' is an argument that its signature does not list",
              node.name);
      add(std::move(node), nodes_);
    });
    for_each_bytes(function_, function_field::kNode, [&](std::string_view wire) {
      connect_node(
          body_.nodes[next++], wire, [&](std::string_view name) { return find_output(name); },
          [&](std::string_view name) { return find_node(name); });
    });
  }

  void add_results() {
    std::unordered_map<std::string_view, std::string_view> sources;
    for_each_bytes(function_, function_field::kResult, [&](std::string_view wire) {
      const MapEntry entry = decode_map_entry(wire);
      sources[entry.key] = entry.value;
    });
    for (const ArgSchema& arg : signature_.outputs) {
      require_single(arg);
      const Output result = find_output(sources[arg.name]);
      require(result.node != kNoNode, "its result '{}' comes from '{}', which it does not have",
              arg.name, sources[arg.name]);
      body_.results.push_back(result);
    }
    for_each_bytes(function_, function_field::kControlResult, [&](std::string_view wire) {
      const std::string_view name = decode_map_entry(wire).value;
      const NodeId effect = find_node(name);
      require(effect != kNoNode, "it must run the node '{}', which it does not have", name);
      body_.effects.push_back(effect);
    });
  }

  NodeId find_node(std::string_view name) const {
    const NodeId id = find(nodes_, name);
    return id != kNoNode ? id : find(arguments_, name);
  }

  /// Takes "argument" or "node:output", either with or without ":index".
  Output find_output(std::string_view name) {
    const auto [path, index] = parse_tensor_name(name);
    const size_t colon = path.find(':');
    if (colon == std::string_view::npos) return {find(arguments_, path), index};
    const NodeId id = find(nodes_, path.substr(0, colon));
    if (id == kNoNode) return {};
    return {id, position(body_.nodes[id], path.substr(colon + 1), index)};
  }

  /// Where the tensor `index` of the output `name` stands among all of the node's outputs.
  int32_t position(Node& node, std::string_view name, int32_t index) const {
    const auto callee = callees_.find(node.op);
    if (node.def == nullptr && callee == callees_.end()) {
      std::vector<std::string> names = output_names(node);
      const std::string wanted = fmt::format("{}:{}", name, index);
      const auto place = static_cast<int32_t>(std::ranges::find(names, wanted) - names.begin());
      if (place == std::ssize(names)) names.push_back(wanted);
      node.attrs.set(kOutputNames, std::move(names));
      return place;
    }
    if (node.fault) return 0;  // It never runs, so the edge need only lead to it.
    int64_t place = index;
    for (const ArgSchema& arg :
         node.def != nullptr ? node.def->signature().outputs : callee->second) {
      if (arg.name == name && std::in_range<int32_t>(place)) return static_cast<int32_t>(place);
      place += arg_size(node, arg);
    }
    fail("{} has no output named '{}'{}", describe(node), name,
         index == 0 ? "" : fmt::format(" with an index of {}", index));
  }

  std::string_view function_;
  const OutputsByFunction& callees_;
  Schema signature_;
  Ids arguments_;  // An argument and a node may have the same name.
  Ids nodes_;
  Body body_;
};

std::shared_ptr<const Function> decode_function(
    std::string_view wire, const std::shared_ptr<const OutputsByFunction>& callees,
    FunctionTraits traits = {}) {
  const std::string_view signature = find_bytes(wire, function_field::kSignature);
  traits.is_stateful = find_integer(signature, signature_field::kIsStateful) != 0;
  const auto kept = traits.encoded = std::make_shared<const std::string>(wire);
  return std::make_shared<const Function>(
      decode_signature(wire), decode_attrs(wire, function_field::kAttr),
      [kept, callees] { return BodyDecoder(*kept, *callees).decode(); }, std::move(traits));
}

class FunctionEncoder {
 public:
  FunctionEncoder(const Function& function, const FunctionLibrary& library)
      : function_(function), body_(function.body()), library_(library) {}

  std::string encode() && {
    signature_.bytes(signature_field::kName, function_.name());
    add_nodes();
    add_arguments();
    add_results();
    for (const AttrSchema& attr : function_.signature().attrs) {
      signature_.bytes(signature_field::kAttr, encode_attr_def(attr));
    }
    if (function_.traits().is_stateful) signature_.integer(signature_field::kIsStateful, 1);
    return WireWriter()
        .bytes(function_field::kSignature, signature_.take())
        .fields(rest_.take())
        .take();
  }

 private:
  void add_nodes() {
    for (Node node : body_.nodes) {
      if (node.op == "_Arg") continue;
      std::vector<std::string> inputs;
      for (const Output input : node.inputs) inputs.push_back(name_of(input));
      for (const NodeId control : node.controls) inputs.push_back("^" + body_.nodes[control].name);
      node.attrs.erase(kOutputNames);
      rest_.bytes(function_field::kNode, encode_node(node, inputs));
    }
  }

  void add_arguments() {
    std::vector<Shape> shapes;
    for (const NodeId id : argument_nodes(body_)) {
      const Node& node = body_.nodes[id];
      const auto index = std::ssize(shapes);
      WireWriter arg = encode_arg(function_.signature().inputs[index]);
      if (node.attrs.find(kHandleDTypes) != nullptr) {
        WireWriter held;
        held.integer(handle_field::kType,
                     static_cast<int64_t>(node.attr<std::vector<DType>>(kHandleDTypes).at(0)));
        held.bytes(handle_field::kShape,
                   encode_shape_proto(node.attr<std::vector<Shape>>(kHandleShapes).at(0)));
        arg.bytes(arg_field::kHandleData, held.take());
      }
      signature_.bytes(signature_field::kInput, arg.take());

      // TensorFlow's Python reads the function's list of shapes, and its runtime each argument's.
      shapes.push_back(node.attr<Shape>("shape"));
      if (node.attrs.find(kHandleDTypes) != nullptr) continue;
      WireWriter attrs;
      attrs.map_entry(arg_attrs_field::kAttr, "_output_shapes",
                      encode_attr_value(std::vector{shapes.back()}));
      WireWriter entry;
      entry.integer(arg_attrs_field::kIndex, index).bytes(arg_attrs_field::kAttrs, attrs.take());
      rest_.bytes(function_field::kArgAttrs, entry.take());
    }
    Attrs attrs = function_.attrs();
    attrs.erase(kResultShapes);  // TensorFlow's loader refuses attributes that it does not know.
    attrs.set(kInputShapes, std::move(shapes));
    for (const auto& [name, value] : attrs) {
      rest_.map_entry(function_field::kAttr, name, encode_attr_value(value));
    }
  }

  void add_results() {
    for (size_t i = 0; i < body_.results.size(); ++i) {
      const ArgSchema& result = function_.signature().outputs[i];
      signature_.bytes(signature_field::kOutput, encode_arg(result).take());
      rest_.map_entry(function_field::kResult, result.name, name_of(body_.results[i]));
    }
    const std::vector<std::string>& names = function_.traits().effect_names;
    std::set<std::string_view> written;
    for (size_t i = 0; i < body_.effects.size(); ++i) {
      const std::string& node = body_.nodes[body_.effects[i]].name;
      const std::string& name = i < names.size() ? names[i] : node;
      if (!written.insert(name).second) continue;
      signature_.bytes(signature_field::kControlOutput, name);
      rest_.map_entry(function_field::kControlResult, name, node);
    }
  }

  /// "argument" or "node:output:index".
  std::string name_of(Output output) const {
    const Node& node = body_.nodes[output.node];
    if (node.op == "_Arg") return node.name;
    const auto callee = library_.find(node.op);
    if (node.def != nullptr || callee != library_.end()) {
      int32_t index = output.index;
      for (const ArgSchema& arg :
           (node.def != nullptr ? node.def->signature() : callee->second->signature()).outputs) {
        const int size = arg_size(node, arg);
        if (index < size) return fmt::format("{}:{}:{}", node.name, arg.name, index);
        index -= size;
      }
    }
    const std::vector<std::string> names = output_names(node);
    require(output.index < std::ssize(names), "the name of output {} of {} is not known",
            output.index, describe(node));
    return fmt::format("{}:{}", node.name, names[output.index]);
  }

  const Function& function_;
  const Body& body_;
  const FunctionLibrary& library_;
  WireWriter signature_;
  WireWriter rest_;
};

}  // namespace

FunctionLibrary decode_function_library(std::span<const std::string_view> parts) {
  FunctionLibrary library;
  const auto callees = std::make_shared<OutputsByFunction>();
  std::map<std::string_view, FunctionTraits> traits;
  for (const std::string_view part : parts) {
    for_each_bytes(part, library_field::kGradient, [&](std::string_view wire) {
      traits[find_bytes(wire, gradient_field::kFunction)].gradient =
          find_bytes(wire, gradient_field::kGradient);
    });
    for_each_bytes(part, library_field::kRegisteredGradient, [&](std::string_view wire) {
      traits[find_bytes(wire, registered_field::kFunction)].registered_as.emplace_back(
          find_bytes(wire, registered_field::kOpType));
    });
  }
  for (const std::string_view part : parts) {
    for_each_bytes(part, library_field::kFunction, [&](std::string_view wire) {
      const std::string_view name =
          find_bytes(find_bytes(wire, function_field::kSignature), signature_field::kName);
      const auto function = decode_function(wire, callees, traits[name]);
      callees->emplace(function->name(), function->signature().outputs);
      library.emplace(function->name(), function);
    });
  }
  return library;
}

std::shared_ptr<const Function> decode_function_def(std::string_view wire,
                                                    const FunctionLibrary& library) {
  const auto callees = std::make_shared<OutputsByFunction>();
  for (const auto& [name, callee] : library) callees->emplace(name, callee->signature().outputs);
  auto function = decode_function(wire, callees);
  require(!function->name().empty(), "the bytes are not a FunctionDef: they name no function");
  callees->emplace(function->name(), function->signature().outputs);
  function->body();
  return function;
}

std::string encode_function_def(const Function& function, const FunctionLibrary& library) {
  if (const auto& kept = function.traits().encoded) return *kept;
  try {
    return FunctionEncoder(function, library).encode();
  } catch (const Error&) {
    throw current_error(fmt::format("function '{}'", function.name()));
  }
}

std::string encode_function_library(const FunctionLibrary& library) {
  WireWriter wire;
  for (const auto& [name, function] : library) {
    wire.bytes(library_field::kFunction, encode_function_def(*function, library));
    const FunctionTraits& traits = function->traits();
    if (!traits.gradient.empty()) {
      WireWriter entry;
      entry.bytes(gradient_field::kFunction, name)
          .bytes(gradient_field::kGradient, traits.gradient);
      wire.bytes(library_field::kGradient, entry.take());
    }
    for (const std::string& type : traits.registered_as) {
      WireWriter entry;
      entry.bytes(registered_field::kFunction, name).bytes(registered_field::kOpType, type);
      wire.bytes(library_field::kRegisteredGradient, entry.take());
    }
  }
  return wire.take();
}

}  // namespace tenon::core
