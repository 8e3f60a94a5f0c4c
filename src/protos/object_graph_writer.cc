#include "protos/object_graph_writer.h"

#include <span>

#include "codecs/tensor_proto.h"
#include "codecs/wire_writer.h"
#include "protos/meta_graph_fields.h"

namespace tenon::core {
namespace {

// The fields of messages that only this file writes.
namespace saved_object_field {
enum : uint32_t { kUserObject = 4, kBareFunction = 8 };
}
namespace user_object_field {
enum : uint32_t { kIdentifier = 1, kVersion = 2, kProducer = 1, kMinConsumer = 2 };
}
namespace saved_variable_field {
enum : uint32_t { kDType = 1, kShape = 2, kName = 6 };
}
namespace bare_function_field {
enum : uint32_t { kName = 1, kKeyword = 2, kPositionalCount = 3 };
}
namespace concrete_function_field {
enum : uint32_t { kInputSignature = 3 };
}
namespace structured_field {
enum : uint32_t { kSpec = 33, kTuple = 52, kDict = 53, kItem = 1 };
}
namespace spec_field {
enum : uint32_t { kName = 1, kShape = 2, kDType = 3 };
}
namespace checkpoint_object_field {
enum : uint32_t { kAttribute = 2, kAttributeName = 1, kFullName = 2, kCheckpointKey = 3 };
}

// The objects are these four, then the variables, and then the signatures' functions.
enum FixedObject : uint8_t {
  kRoot,
  kSignatureMap,
  kAllVariables,
  kTrainableVariables,
  kFixedCount
};

int64_t variable_object(size_t position) { return kFixedCount + static_cast<int64_t>(position); }

/// For each of the fixed objects, its list of children. Both kinds of graph have that as field 1.
std::vector<std::string> encode_children(const ModelObjects& objects) {
  std::vector<WireWriter> lists(kFixedCount);
  const auto add = [&](FixedObject parent, const std::string& name, int64_t child) {
    lists[parent].bytes(object_field::kChild, WireWriter()
                                                  .integer(object_field::kChildId, child)
                                                  .bytes(object_field::kChildName, name)
                                                  .take());
  };
  add(kRoot, "signatures", kSignatureMap);
  add(kRoot, "variables", kAllVariables);
  add(kRoot, "trainable_variables", kTrainableVariables);
  for (size_t i = 0, trainable = 0; i < objects.variables.size(); ++i) {
    add(kAllVariables, std::to_string(i), variable_object(i));
    if (!objects.variables[i].is_trainable) continue;
    add(kTrainableVariables, std::to_string(trainable++), variable_object(i));
  }
  for (size_t i = 0; i < objects.signatures.size(); ++i) {
    add(kSignatureMap, objects.signatures[i].key, variable_object(objects.variables.size() + i));
  }
  std::vector<std::string> encoded;
  encoded.reserve(lists.size());
  for (WireWriter& list : lists) encoded.push_back(list.take());
  return encoded;
}

std::string encode_user_object(std::string_view identifier) {
  const std::string version = WireWriter()
                                  .integer(user_object_field::kProducer, 1)
                                  .integer(user_object_field::kMinConsumer, 1)
                                  .take();
  return WireWriter()
      .bytes(user_object_field::kIdentifier, identifier)
      .bytes(user_object_field::kVersion, version)
      .take();
}

std::string encode_saved_variable(const ModelObjects::Variable& variable) {
  return WireWriter()
      .integer(saved_variable_field::kDType, static_cast<int64_t>(variable.dtype))
      .bytes(saved_variable_field::kShape, encode_shape_proto(variable.shape))
      .integer(object_field::kIsTrainable, variable.is_trainable ? 1 : 0)
      .bytes(saved_variable_field::kName, variable.name)
      .take();
}

std::string encode_bare_function(const ModelObjects::Served& served) {
  WireWriter wire;
  wire.bytes(bare_function_field::kName, served.function);
  for (const SignatureEntry& input : served.signature.inputs) {
    wire.bytes(bare_function_field::kKeyword, input.key);
  }
  return wire
      .integer(bare_function_field::kPositionalCount, served.signature.inputs.size() == 1 ? 1 : 0)
      .take();
}

// Python's nested values

std::string structured_spec(std::string_view name, DType dtype, const Shape& shape) {
  const std::string spec = WireWriter()
                               .bytes(spec_field::kName, name)
                               .bytes(spec_field::kShape, encode_shape_proto(shape))
                               .integer(spec_field::kDType, static_cast<int64_t>(dtype))
                               .take();
  return WireWriter().bytes(structured_field::kSpec, spec).take();
}

std::string structured_tuple(const std::vector<std::string>& items) {
  WireWriter tuple;
  for (const std::string& item : items) tuple.bytes(structured_field::kItem, item);
  return WireWriter().bytes(structured_field::kTuple, tuple.take()).take();
}

std::string structured_dict(std::span<const SignatureEntry> entries) {
  WireWriter dict;
  for (const SignatureEntry& entry : entries) {
    dict.map_entry(structured_field::kItem, entry.key,
                   structured_spec(entry.key, entry.dtype, entry.shape));
  }
  return WireWriter().bytes(structured_field::kDict, dict.take()).take();
}

std::string encode_served_function(const ModelObjects::Served& served) {
  WireWriter wire;
  for (const size_t position : served.captures) {
    wire.integer(object_graph_field::kBoundInput, variable_object(position));
  }
  const std::string arguments =
      structured_tuple({structured_tuple({}), structured_dict(served.signature.inputs)});
  return wire.bytes(concrete_function_field::kInputSignature, arguments)
      .bytes(object_graph_field::kOutputSignature, structured_dict(served.signature.outputs))
      .take();
}

std::string encode_gradient_function(const Function& function) {
  const auto specs = [](const std::vector<ArgSchema>& args) {
    std::vector<std::string> items;
    items.reserve(args.size());
    for (const ArgSchema& arg : args) {
      items.push_back(structured_spec(arg.name, arg.dtype, Shape::unknown()));
    }
    return structured_tuple(items);
  };
  const Schema& signature = function.signature();
  return WireWriter()
      .bytes(concrete_function_field::kInputSignature,
             structured_tuple({specs(signature.inputs), structured_dict({})}))
      .bytes(object_graph_field::kOutputSignature, specs(signature.outputs))
      .take();
}

}  // namespace

std::string encode_object_graph(const ModelObjects& objects) {
  WireWriter wire;
  const auto add = [&](std::string_view children, uint32_t kind, std::string_view content) {
    wire.bytes(object_graph_field::kObject,
               WireWriter().fields(children).bytes(kind, content).take());
  };
  constexpr std::string_view kIdentifiers[kFixedCount] = {
      "_generic_user_object", "signature_map", "trackable_list_wrapper", "trackable_list_wrapper"};
  for (size_t i = 0; const std::string& children : encode_children(objects)) {
    add(children, saved_object_field::kUserObject, encode_user_object(kIdentifiers[i++]));
  }
  for (const ModelObjects::Variable& variable : objects.variables) {
    add({}, object_field::kVariable, encode_saved_variable(variable));
  }
  for (const ModelObjects::Served& served : objects.signatures) {
    add({}, saved_object_field::kBareFunction, encode_bare_function(served));
    wire.map_entry(object_graph_field::kFunction, served.function, encode_served_function(served));
  }
  for (const auto& [name, function] : objects.gradients) {
    wire.map_entry(object_graph_field::kFunction, name, encode_gradient_function(*function));
  }
  return wire.take();
}

std::string encode_checkpoint_objects(const ModelObjects& objects) {
  WireWriter wire;
  for (const std::string& children : encode_children(objects)) {
    wire.bytes(object_graph_field::kObject, children);
  }
  for (const ModelObjects::Variable& variable : objects.variables) {
    const std::string attribute =
        WireWriter()
            .bytes(checkpoint_object_field::kAttributeName, "VARIABLE_VALUE")
            .bytes(checkpoint_object_field::kFullName, variable.name)
            .bytes(checkpoint_object_field::kCheckpointKey, variable.checkpoint_key)
            .take();
    wire.bytes(object_graph_field::kObject,
               WireWriter().bytes(checkpoint_object_field::kAttribute, attribute).take());
  }
  for (size_t i = 0; i < objects.signatures.size(); ++i)
    wire.bytes(object_graph_field::kObject, {});
  return wire.take();
}

}  // namespace tenon::core
