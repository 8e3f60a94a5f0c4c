#include "protos/function_edits.h"

#include <utility>

#include "codecs/wire_writer.h"
#include "protos/function_def.h"
#include "protos/function_def_fields.h"
#include "protos/node_def.h"

namespace tenon::core {
namespace {

std::string_view function_def_of(const Function& function) { return *function.traits().encoded; }

WireWriter without(std::string_view message, uint32_t number) {
  WireWriter wire;
  wire.fields(message, [&](uint32_t other) { return other != number; });
  return wire;
}

std::shared_ptr<const Function> copy_of(const std::shared_ptr<const Function>& function,
                                        Attrs attrs, std::string function_def) {
  FunctionTraits traits = function->traits();
  traits.encoded = std::make_shared<const std::string>(std::move(function_def));
  traits.as_saved = nullptr;
  return std::make_shared<const Function>(
      function->signature(), std::move(attrs), [function] { return function->body(); },
      std::move(traits));
}

}  // namespace

std::shared_ptr<const Function> as_decoded(const std::shared_ptr<const Function>& function,
                                           const FunctionLibrary& library) {
  if (function->traits().encoded) return function;
  return copy_of(function, function->attrs(), encode_function_def(*function, library));
}

std::string encode_op_def(const Function& function) {
  return std::string(find_bytes(function_def_of(function), function_field::kSignature));
}

std::string with_title(std::string_view function_def, std::string_view name,
                       std::string_view description) {
  WireWriter signature;
  signature.bytes(signature_field::kName, name);
  signature.fields(find_bytes(function_def, function_field::kSignature), [](uint32_t number) {
    return number != signature_field::kName && number != signature_field::kDescription;
  });
  if (!description.empty()) signature.bytes(signature_field::kDescription, description);
  return WireWriter()
      .bytes(function_field::kSignature, signature.take())
      .fields(without(function_def, function_field::kSignature).take())
      .take();
}

std::shared_ptr<const Function> with_attr(const std::shared_ptr<const Function>& function,
                                          std::string_view name, const AttrValue& value) {
  Attrs attrs = function->attrs();
  attrs.set(name, value);
  WireWriter changed = without(function_def_of(*function), function_field::kAttr);
  for (const Attr& attr : attrs) {
    changed.map_entry(function_field::kAttr, attr.name, encode_attr_value(attr.value));
  }
  return copy_of(function, std::move(attrs), changed.take());
}

std::shared_ptr<const Function> with_gradient(const std::shared_ptr<const Function>& function,
                                              std::string_view gradient) {
  if (function->traits().gradient == gradient) return function;
  FunctionTraits traits = function->traits();
  traits.gradient = gradient;
  return with_traits(function, std::move(traits));
}

std::shared_ptr<const Function> linked(const Function& function, const FunctionLibrary& library) {
  FunctionLibrary callees;
  for (const Node& node : function.body().nodes) {
    if (const auto callee = library.find(node.op); callee != library.end()) callees.insert(*callee);
  }
  return with_traits(decode_function_def(function_def_of(function), callees), function.traits());
}

}  // namespace tenon::core
