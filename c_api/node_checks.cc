#include "c_api/node_checks.h"

#include <algorithm>
#include <string_view>

#include "base/fail.h"
#include "base/text.h"
#include "graph/inference.h"
#include "graph/known_ports.h"
#include "graph/node_types.h"

namespace tenon::c_api {
namespace {

/// The ops whose inputs' shapes TensorFlow checks as strictly as Tenon while a graph is built.
// clang-format off
constexpr std::string_view kShapeCheckedOps[] = {
    "Add", "AddN", "AddV2", "Assign", "AssignAdd", "AssignSub", "Atan2", "BatchMatMul",
    "BatchMatMulV2", "BatchMatMulV3", "BiasAdd", "Concat", "ConcatV2", "Div", "DivNoNan",
    "EnsureShape", "Equal", "ExpandDims", "FloorDiv", "FloorMod", "Greater", "GreaterEqual", "Less",
    "LessEqual", "LogicalAnd", "LogicalOr", "MatMul", "Maximum", "Minimum", "Mod", "Mul",
    "NotEqual", "Pack", "Pow", "RealDiv", "Reshape", "Split", "SquaredDifference", "Squeeze", "Sub",
    "Unpack",
};
// clang-format on

/// TensorFlow's definitions of ops allow dtypes that no kernel takes, and its lists are not known
/// here.
bool has_unsupported_dtype(const core::Node& node) {
  return std::ranges::any_of(node.def->signature().attrs, [&](const core::AttrSchema& attr) {
    const auto is_unsupported = [&](DType dtype) {
      return !(attr.dtypes.empty() ? kAnyDType : attr.dtypes).contains(dtype);
    };
    const core::AttrValue* value = node.attrs.find(attr.name);
    if (value == nullptr || attr.kind != core::AttrValue::Kind::kType) return false;
    if (value->holds<DType>()) return is_unsupported(value->get<DType>());
    return value->holds<std::vector<DType>>() &&
           std::ranges::any_of(value->get<std::vector<DType>>(), is_unsupported);
  });
}

void check_input_dtypes(const core::Node& node, const core::FunctionLibrary& library,
                        std::span<const DType> dtypes) {
  const auto ports = known_inputs(node, library);
  require(ports.has_value(), "it lacks an attribute that its inputs need");
  for (size_t i = 0; i < ports->size(); ++i) {
    const auto [arg, wanted] = (*ports)[i];
    require(dtypes[i] == wanted || dtypes[i] == DType::kInvalid,
            "its input '{}' must be {}, but is {}", arg->name, wanted, dtypes[i]);
  }
}

bool can_infer(const core::Node& node, std::span<const DType> dtypes) try {
  std::vector<core::Fact> facts;
  for (const DType dtype : dtypes) facts.push_back({dtype});
  std::vector<const core::Fact*> inputs;
  for (const core::Fact& fact : facts) inputs.push_back(&fact);
  infer_node(node, inputs);
  return true;
} catch (const Error&) {
  return false;
}

void check_shapes(core::GraphBuilder& builder, const core::Node& node,
                  std::span<const DType> dtypes) {
  std::vector<const core::Fact*> inputs;
  for (const core::Output input : node.inputs) inputs.push_back(&builder.fact(input));
  try {
    infer_node(node, inputs);
  } catch (const Error& error) {
    // A failure that needs no shape lies in the attributes, most of which only kernels check.
    if (error.code() == Code::kUnimplemented || !can_infer(node, dtypes)) return;
    std::vector<std::string> given;
    for (const core::Fact* input : inputs) given.push_back(describe(input->dtype, input->shape));
    throw current_error(fmt::format("{} of {}", node.op, join(given, ", ")));
  }
}

}  // namespace

void check_new_node(core::GraphBuilder& builder, core::Node& node) {
  std::vector<DType> dtypes;
  for (const core::Output input : node.inputs) dtypes.push_back(builder.fact(input).dtype);
  if (node.def == nullptr || has_unsupported_dtype(node)) {
    if (node.def != nullptr) {
      for (const core::AttrSchema& attr : node.def->signature().attrs) node.attr_value(attr.name);
    }
    return check_input_dtypes(node, builder.graph().functions, dtypes);
  }
  resolve_types(node, dtypes);
  if (std::ranges::count(kShapeCheckedOps, node.op) > 0) check_shapes(builder, node, dtypes);
}

}  // namespace tenon::c_api
