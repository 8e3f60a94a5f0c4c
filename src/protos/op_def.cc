#include "protos/op_def.h"

#include "graph/function.h"
#include "protos/function_def_fields.h"
#include "protos/node_def.h"

namespace tenon::core {
namespace {

namespace op_list_field {
enum : uint32_t { kOp = 1 };
}

std::vector<DType> members_of(DTypeSet dtypes) {
  std::vector<DType> members;
  for (int number = 1; number <= static_cast<int>(DType::kUInt64); ++number) {
    if (dtypes.contains(static_cast<DType>(number))) members.push_back(static_cast<DType>(number));
  }
  return members;
}

}  // namespace

WireWriter encode_arg(const ArgSchema& arg) {
  WireWriter wire;
  wire.bytes(arg_field::kName, arg.name);
  if (arg.type_attr.empty()) {
    wire.integer(arg_field::kType, static_cast<int64_t>(arg.dtype));
  } else {
    wire.bytes(arg.is_type_list ? arg_field::kTypeListAttr : arg_field::kTypeAttr, arg.type_attr);
  }
  if (!arg.count_attr.empty()) wire.bytes(arg_field::kCountAttr, arg.count_attr);
  if (arg.is_ref) wire.integer(arg_field::kIsRef, 1);
  return wire;
}

std::string encode_attr_def(const AttrSchema& attr) {
  WireWriter wire;
  wire.bytes(attr_def_field::kName, attr.name);
  wire.bytes(attr_def_field::kType, kind_name(attr.kind, attr.is_list));
  if (attr.default_value) {
    wire.bytes(attr_def_field::kDefault, encode_attr_value(*attr.default_value));
  }
  if (!attr.dtypes.empty()) {
    wire.bytes(attr_def_field::kAllowed, encode_attr_value(members_of(attr.dtypes)));
  }
  if (!attr.choices.empty()) wire.bytes(attr_def_field::kAllowed, encode_attr_value(attr.choices));
  return wire.take();
}

std::string encode_op_def(const Op& op) {
  const Schema& schema = op.signature();
  WireWriter wire;
  wire.bytes(signature_field::kName, schema.name);
  for (const ArgSchema& arg : schema.inputs) {
    wire.bytes(signature_field::kInput, encode_arg(arg).take());
  }
  for (const ArgSchema& arg : schema.outputs) {
    wire.bytes(signature_field::kOutput, encode_arg(arg).take());
  }
  for (const AttrSchema& attr : schema.attrs)
    wire.bytes(signature_field::kAttr, encode_attr_def(attr));
  if (is_stateful({.op = schema.name, .def = &op}, {}))
    wire.integer(signature_field::kIsStateful, 1);
  return wire.take();
}

std::string encode_op_list(const OpRegistry& ops) {
  WireWriter wire;
  for (const Op* op : ops.all()) {
    if (!op->is_internal()) wire.bytes(op_list_field::kOp, encode_op_def(*op));
  }
  return wire.take();
}

}  // namespace tenon::core
