#include "formats/function_def.h"

#include <unordered_map>

#include "base/fail.h"
#include "codecs/tensor_proto.h"
#include "codecs/wire_writer.h"
#include "formats/node_def.h"
#include "graph/graph.h"
#include "graph/node_types.h"
#include "ops/registry.h"

namespace tenon::core {
namespace {

namespace library_field {
enum : uint32_t { kFunction = 1, kGradient = 2, kRegisteredGradient = 3 };
}
namespace gradient_field {
// A gradient's entry starts with the function that has it, a registered one's with the gradient.
enum : uint32_t { kFunction = 1 };
}  // namespace gradient_field
namespace function_field {
enum : uint32_t { kSignature = 1, kNode = 3, kResult = 4, kAttr = 5, kControlResult = 6 };
}
namespace signature_field {
enum : uint32_t { kName = 1, kInput = 2, kOutput = 3, kAttr = 4 };
}
namespace arg_field {
enum : uint32_t {
  kName = 1,
  kType = 3,
  kTypeAttr = 4,
  kCountAttr = 5,
  kTypeListAttr = 6,
  kIsRef = 16,
};
}
namespace attr_def_field {
enum : uint32_t { kName = 1, kType = 2, kDefault = 3 };
}

// The attribute of a decoded function that holds its share of the library's fields.
constexpr const char* kLibraryFields = "_library_fields";

/// The outputs of every function in a library, for the nodes that use a function as their op.
using OutputsByFunction = std::map<std::string, std::vector<ArgSchema>, std::less<>>;

ArgSchema decode_arg(std::string_view wire) {
  ArgSchema arg;
  for (const WireField& field : WireFields(wire)) {
    switch (field.number()) {
      case arg_field::kName: arg.name = field.bytes(); break;
      case arg_field::kType: arg.dtype = decode_dtype(field.integer()); break;
      case arg_field::kTypeListAttr: arg.is_type_list = !field.bytes().empty(); [[fallthrough]];
      case arg_field::kTypeAttr: arg.type_attr += field.bytes(); break;
      case arg_field::kCountAttr: arg.count_attr = field.bytes(); break;
      case arg_field::kIsRef: arg.is_ref = field.boolean(); break;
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
    switch (field.number()) {
      case signature_field::kName: schema.name = field.bytes(); break;
      case signature_field::kInput: schema.inputs.push_back(decode_arg(field.bytes())); break;
      case signature_field::kOutput: schema.outputs.push_back(decode_arg(field.bytes())); break;
      case signature_field::kAttr: schema.attrs.push_back(decode_attr_def(field.bytes())); break;
      default: break;
    }
  }
  return schema;
}

class BodyDecoder {
 public:
  BodyDecoder(std::string_view function, const OutputsByFunction& callees)
      : function_(function), callees_(callees), signature_(decode_signature(function)) {}

  Body decode() && {
    add_arguments();
    add_nodes();
    add_results();
    return std::move(body_);
  }

 private:
  using Ids = std::unordered_map<std::string, NodeId>;

  static NodeId find(const Ids& ids, std::string_view name) {
    const auto found = ids.find(std::string(name));
    return found == ids.end() ? kNoNode : found->second;
  }

  static void require_single(const ArgSchema& arg) {
    if (arg.is_type_list || !arg.count_attr.empty()) {
      fail(Code::kUnimplemented, "'{}' stands for a list of tensors, which is not supported",
           arg.name);
    }
  }

  void add(Node node, Ids& ids) {
    const bool is_new = ids.emplace(node.name, static_cast<NodeId>(body_.nodes.size())).second;
    require(is_new, "two nodes are named '{}'", node.name);
    body_.nodes.push_back(std::move(node));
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

  void add_nodes() {
    size_t next = body_.nodes.size();
    for_each_bytes(function_, function_field::kNode,
                   [&](std::string_view wire) { add(decode_node(wire), nodes_); });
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
  Output find_output(std::string_view name) const {
    const auto [path, index] = parse_tensor_name(name);
    const size_t colon = path.find(':');
    if (colon == std::string_view::npos) return {find(arguments_, path), index};
    const NodeId id = find(nodes_, path.substr(0, colon));
    if (id == kNoNode) return {};
    return {id, position(body_.nodes[id], path.substr(colon + 1), index)};
  }

  /// Where the tensor `index` of the output `name` stands among all of the node's outputs.
  int32_t position(const Node& node, std::string_view name, int32_t index) const {
    const auto callee = callees_.find(node.op);
    // An opaque or faulty node never runs, so the edge need only lead to it.
    if (node.fault || (node.def == nullptr && callee == callees_.end())) return 0;
    int32_t before = 0;
    for (const ArgSchema& arg :
         node.def != nullptr ? node.def->signature().outputs : callee->second) {
      if (arg.name == name) return before + index;
      before += arg_size(node, arg);
    }
    fail("{} has no output named '{}'", describe(node), name);
  }

  std::string_view function_;
  const OutputsByFunction& callees_;
  Schema signature_;
  Ids arguments_;  // An argument and a node may have the same name.
  Ids nodes_;
  Body body_;
};

}  // namespace

FunctionLibrary decode_function_library(std::span<const std::string_view> parts) {
  FunctionLibrary library;
  const auto callees = std::make_shared<OutputsByFunction>();
  std::map<std::string_view, WireWriter> gradients;
  for (const std::string_view part : parts) {
    for (const uint32_t number : {library_field::kGradient, library_field::kRegisteredGradient}) {
      for_each_bytes(part, number, [&](std::string_view wire) {
        gradients[find_bytes(wire, gradient_field::kFunction)].bytes(number, wire);
      });
    }
  }
  for (const std::string_view part : parts) {
    for_each_bytes(part, library_field::kFunction, [&](std::string_view wire) {
      Schema signature = decode_signature(wire);
      WireWriter fields;
      fields.bytes(library_field::kFunction, wire);
      if (const auto own = gradients.find(signature.name); own != gradients.end()) {
        fields.fields(own->second.take());
      }
      const AttrValue kept = fields.take();
      Attrs attrs = decode_attrs(wire, function_field::kAttr);
      attrs.set(kLibraryFields, kept);
      auto function =
          std::make_shared<const Function>(std::move(signature), std::move(attrs), [kept, callees] {
            const auto& bytes = kept.get<std::string>();
            return BodyDecoder(find_bytes(bytes, library_field::kFunction), *callees).decode();
          });
      callees->emplace(function->name(), function->signature().outputs);
      library.emplace(function->name(), function);
    });
  }
  return library;
}

std::string encode_function_library(const FunctionLibrary& library) {
  WireWriter wire;
  for (const auto& [name, function] : library) {
    const AttrValue* kept = function->attrs().find(kLibraryFields);
    if (kept == nullptr) {
      fail(Code::kUnimplemented,
           "the function '{}' did not come from a file, so cannot go into one", name);
    }
    wire.fields(kept->get<std::string>());
  }
  return wire.take();
}

}  // namespace tenon::core
