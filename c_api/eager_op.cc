// Putting an eager op together, and running it.
#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "c_api/attributes.h"
#include "c_api/eager.h"
#include "graph/node_types.h"
#include "ops/registry.h"
#include "runtime/calls.h"

using namespace tenon;
using namespace tenon::c_api;
using core::AttrValue;

struct TFE_Op {
  TFE_Context* context;
  std::string name;
  const core::Op* def = nullptr;  // Null for a function.
  std::shared_ptr<const core::Function> function = {};
  std::string device = {};
  std::vector<core::Attr> attrs = {};
  std::vector<Tensor> inputs = {};
  /// The arguments whose inputs are still to come, as long as that can be told.
  std::span<const core::ArgSchema> awaited = {};
  HeldFailure mistake = {};

  const core::Schema& schema() const { return def ? def->signature() : function->signature(); }
  bool has_attr(std::string_view attr_name) const {
    return std::ranges::find(attrs, attr_name, &core::Attr::name) != attrs.end();
  }
  /// Clients set an attribute to its default after the inputs have revealed it, so the first
  /// counts.
  void set(std::string_view attr_name, AttrValue value) {
    if (!attr_name.empty() && !has_attr(attr_name)) {
      attrs.push_back({std::string(attr_name), std::move(value)});
    }
  }
};

namespace {

TFE_Op make_op(TFE_Context* context, const char* name) {
  TFE_Op op{&deref(context, "the context"), std::string(text_of(name, "the op's name"))};
  op.def = core::builtin_ops().find(op.name);
  if (op.def != nullptr && op.def->is_internal()) op.def = nullptr;
  if (op.def == nullptr) op.function = context->core.function(op.name);
  if (op.def == nullptr && !op.function) core::refuse_callable(op.name);
  op.awaited = op.schema().inputs;
  return op;
}

/// Calls `visit` with each part of a name such as "/job:localhost/device:CPU:0", slash included.
void for_each_part(std::string_view device, FunctionRef<void(std::string_view)> visit) {
  while (!device.empty()) {
    const std::string_view part = device.substr(0, device.find('/', 1));
    if (part != "/") visit(part);
    device.remove_prefix(part.size());
  }
}

std::string canonical_device(std::string_view device) {
  std::string canonical;
  for_each_part(device, [&](std::string_view part) {
    const size_t colon = part.find(':');
    const std::string_view key = part.substr(0, colon);
    const bool is_cpu = key == "/cpu" || key == "/CPU";
    const bool is_short = is_cpu || key == "/gpu" || key == "/GPU";
    require(colon != std::string_view::npos && (is_short || key == "/job" || key == "/replica" ||
                                                key == "/task" || key == "/device"),
            "'{}' is not a device's name, such as '/device:CPU:0'", device);
    if (is_short) canonical += is_cpu ? "/device:CPU" : "/device:GPU";
    canonical += is_short ? part.substr(colon) : part;
  });
  return canonical;
}

void check_device(std::string_view device) {
  for_each_part(device, [&](std::string_view part) {
    if (part.ends_with(":*")) part.remove_suffix(2);
    const std::string_view cpu = kDeviceName;
    const size_t start = cpu.find(part);
    const std::string_view rest = start != cpu.npos ? cpu.substr(start + part.size()) : part;
    require(start != cpu.npos && (rest.empty() || rest[0] == '/' || rest[0] == ':'),
            "there is no device '{}': the only one is '{}'", device, cpu);
  });
}

/// Adds the tensors of the next argument, and the attributes that they reveal.
void add_inputs(TFE_Op* given, std::span<TFE_TensorHandle* const> handles, bool is_list) {
  TFE_Op& op = deref(given, "the op");
  for (const TFE_TensorHandle* handle : handles) deref(handle, "an input");
  for (const TFE_TensorHandle* handle : handles) op.inputs.push_back(handle->tensor);
  if (op.awaited.empty()) return;
  const core::ArgSchema& arg = op.awaited.front();
  if (is_list != (arg.is_type_list || !arg.count_attr.empty())) {
    op.awaited = {};  // A list that comes one by one has no end that could be told.
    return;
  }
  op.awaited = op.awaited.subspan(1);
  op.set(arg.count_attr, static_cast<int64_t>(handles.size()));
  if (arg.is_type_list) {
    op.set(arg.type_attr, core::dtypes_of(std::span(op.inputs).last(handles.size())));
  } else if (!handles.empty()) {
    op.set(arg.type_attr, handles[0]->tensor.dtype());
  }
}

/// Without a status, a failure is kept for `TFE_Execute` to report.
void set_attr(TFE_Op* op, const char* name, FunctionRef<AttrValue()> make,
              TF_Status* status = nullptr) {
  const auto store = [&] { deref(op, "the op").set(text_of(name, "an attribute's name"), make()); };
  if (op != nullptr && status == nullptr) return op->mistake.attempt(store);
  guard(status, store);
}

size_t output_count(const TFE_Op& op, const core::Attrs& attrs) {
  if (op.def == nullptr) return op.schema().outputs.size();
  const core::Node node{.op = {}, .def = op.def, .attrs = attrs};
  size_t count = 0;
  for (const core::ArgSchema& arg : op.schema().outputs) {
    // A count that only the inputs reveal is checked once the op has run.
    const std::string& size_attr = arg.is_type_list ? arg.type_attr : arg.count_attr;
    if (size_attr.empty() || node.find_attr(size_attr)) count += core::arg_size(node, arg);
  }
  return count;
}

/// As in TensorFlow, the lengths of all the lists among `args` must be known.
int length_of(const TFE_Op& op, std::vector<core::ArgSchema> core::Schema::* args,
              const char* name) {
  const core::Node node{.op = op.name, .def = op.def, .attrs = core::Attrs(op.attrs)};
  int length = -1;
  for (const core::ArgSchema& arg : op.schema().*args) {
    const std::string& size_attr = arg.is_type_list ? arg.type_attr : arg.count_attr;
    if (!size_attr.empty() && node.find_attr(size_attr) == nullptr) {
      fail(Code::kNotFound, "{}: the attribute '{}' is missing", op.name, size_attr);
    }
    if (arg.name == text_of(name, "the argument's name")) length = core::arg_size(node, arg);
  }
  require(length >= 0, "{} has no such argument as '{}'", op.name,
          text_of(name, "the argument's name"));
  return length;
}

/// Throws, as TensorFlow does, `Code::kNotFound` for an attribute that no input could reveal.
void check_attrs_given(const TFE_Op& op) {
  for (const core::AttrSchema& attr : op.schema().attrs) {
    const auto reveals = [&](const core::ArgSchema& arg) {
      return arg.type_attr == attr.name || arg.count_attr == attr.name;
    };
    if (attr.default_value || op.has_attr(attr.name)) continue;
    if (std::ranges::any_of(op.schema().inputs, reveals)) continue;
    fail(Code::kNotFound, "{}: the attribute '{}' is missing", op.name, attr.name);
  }
}

}  // namespace

TFE_Op* TFE_NewOp(TFE_Context* context, const char* name, TF_Status* status) {
  return guard(status, [&] { return new TFE_Op(make_op(context, name)); });
}

void TFE_DeleteOp(TFE_Op* op) { delete op; }

void TFE_OpReset(TFE_Op* op, const char* name, const char* device, TF_Status* status) {
  guard(status, [&] {
    TFE_Op fresh = make_op(deref(op, "the op").context, name);
    fresh.device = canonical_device(device ? device : "");
    *op = std::move(fresh);
  });
}

const char* TFE_OpGetName(const TFE_Op* op, TF_Status* status) {
  return guard(status, "", [&] { return deref(op, "the op").name.c_str(); });
}

TFE_Context* TFE_OpGetContext(const TFE_Op* op, TF_Status* status) {
  return guard(status, [&] { return deref(op, "the op").context; });
}

void TFE_OpSetDevice(TFE_Op* op, const char* device, TF_Status* status) {
  guard(status, [&] { deref(op, "the op").device = canonical_device(device ? device : ""); });
}

const char* TFE_OpGetDevice(const TFE_Op* op, TF_Status* status) {
  return guard(status, "", [&] { return deref(op, "the op").device.c_str(); });
}

int TFE_OpGetInputLength(TFE_Op* op, const char* name, TF_Status* status) {
  return guard(status, -1,
               [&] { return length_of(deref(op, "the op"), &core::Schema::inputs, name); });
}

int TFE_OpGetOutputLength(TFE_Op* op, const char* name, TF_Status* status) {
  return guard(status, -1,
               [&] { return length_of(deref(op, "the op"), &core::Schema::outputs, name); });
}

void TFE_OpAddInput(TFE_Op* op, TFE_TensorHandle* input, TF_Status* status) {
  guard(status, [&] { add_inputs(op, {&input, 1}, false); });
}

void TFE_OpAddInputList(TFE_Op* op, TFE_TensorHandle** inputs, int count, TF_Status* status) {
  guard(status, [&] { add_inputs(op, array_of(inputs, count, "the inputs"), true); });
}

TF_AttrType TFE_OpGetAttrType(TFE_Op* op, const char* name, unsigned char* is_list,
                              TF_Status* status) {
  return guard(status, TF_ATTR_INT, [&] {
    const core::AttrSchema* attr =
        deref(op, "the op").schema().find_attr(text_of(name, "the attribute's name"));
    require(attr != nullptr, "{} has no attribute '{}'", op->name, name);
    deref(is_list, "the place for is_list") = attr->is_list ? 1 : 0;
    // The two enums agree up to tensors.
    return attr->kind == AttrValue::Kind::kFunction ? TF_ATTR_FUNC
                                                    : static_cast<TF_AttrType>(attr->kind);
  });
}

void TFE_OpSetAttrString(TFE_Op* op, const char* name, const void* value, size_t length) {
  set_attr(op, name, [&] { return string_of(value, length); });
}

void TFE_OpSetAttrInt(TFE_Op* op, const char* name, int64_t value) {
  set_attr(op, name, [&] { return value; });
}

void TFE_OpSetAttrFloat(TFE_Op* op, const char* name, float value) {
  set_attr(op, name, [&] { return value; });
}

void TFE_OpSetAttrBool(TFE_Op* op, const char* name, unsigned char value) {
  set_attr(op, name, [&] { return value != 0; });
}

void TFE_OpSetAttrType(TFE_Op* op, const char* name, TF_DataType value) {
  set_attr(op, name, [&] { return dtype_of(value); });
}

void TFE_OpSetAttrShape(TFE_Op* op, const char* name, const int64_t* dims, int num_dims,
                        TF_Status* status) {
  const auto make = [&] { return shape_of(dims, num_dims); };
  set_attr(op, name, make, status);
}

void TFE_OpSetAttrTensor(TFE_Op* op, const char* name, TF_Tensor* value, TF_Status* status) {
  const auto make = [&] { return copy_of(value); };
  set_attr(op, name, make, status);
}

void TFE_OpSetAttrFunctionName(TFE_Op* op, const char* name, const char* function, size_t length) {
  set_attr(op, name, [&] { return core::FunctionAttr{string_of(function, length)}; });
}

void TFE_OpSetAttrStringList(TFE_Op* op, const char* name, const void* const* values,
                             const size_t* lengths, int count) {
  set_attr(op, name, [&] { return list_of<std::string>(values, lengths, count, string_of); });
}

void TFE_OpSetAttrIntList(TFE_Op* op, const char* name, const int64_t* values, int count) {
  set_attr(op, name, [&] { return list_of<int64_t>(values, count); });
}

void TFE_OpSetAttrFloatList(TFE_Op* op, const char* name, const float* values, int count) {
  set_attr(op, name, [&] { return list_of<float>(values, count); });
}

void TFE_OpSetAttrBoolList(TFE_Op* op, const char* name, const unsigned char* values, int count) {
  set_attr(op, name, [&] { return list_of<bool>(values, count); });
}

void TFE_OpSetAttrTypeList(TFE_Op* op, const char* name, const TF_DataType* values, int count) {
  set_attr(op, name, [&] { return list_of<DType>(values, count, dtype_of); });
}

void TFE_OpSetAttrShapeList(TFE_Op* op, const char* name, const int64_t** dims, const int* num_dims,
                            int count, TF_Status* status) {
  const auto make = [&] { return list_of<Shape>(dims, num_dims, count, shape_of); };
  set_attr(op, name, make, status);
}

void TFE_Execute(TFE_Op* op, TFE_TensorHandle** outputs, int* count, TF_Status* status) {
  guard(status, [&] {
    std::vector<Tensor> inputs = std::exchange(deref(op, "the op").inputs, {});
    op->mistake.raise();
    const std::span places = array_of(outputs, deref(count, "the count"), "the outputs");
    const auto check_room = [&](size_t needed) {
      require(needed <= places.size(), "{} gives {} outputs, but there is room for {}", op->name,
              needed, places.size());
    };
    if (op->def != nullptr) check_attrs_given(*op);
    const core::Attrs attrs(op->attrs);
    check_room(output_count(*op, attrs));
    if (!op->context->places_softly) check_device(op->device);

    std::vector<std::unique_ptr<TFE_TensorHandle>> results;
    for (Tensor& result : op->context->core.run(op->name, attrs, std::move(inputs))) {
      results.push_back(
          std::make_unique<TFE_TensorHandle>(TFE_TensorHandle{aligned(std::move(result))}));
    }
    check_room(results.size());
    op->device = kDeviceName;
    for (size_t i = 0; i < results.size(); ++i) places[i] = results[i].release();
    *count = static_cast<int>(results.size());
  });
}
