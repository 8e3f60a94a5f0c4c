#include "transforms/composites/decompose.h"

#include <algorithm>
#include <array>

#include "graph/node_types.h"
#include "ops/registry.h"
#include "transforms/composites/decompositions.h"
#include "transforms/stablehlo/scope.h"

namespace tenon::core {
namespace {

struct Decomposition {
  std::string_view op;
  composite::Values (*build)(const Node& node, const composite::Values& inputs);
};

constexpr auto kDecompositions = std::to_array<Decomposition>({
    {"Conv", composite::conv},
    {"CudnnRNN", composite::cudnn_rnn},
    {"CudnnRNNV2", composite::cudnn_rnn},
    {"CudnnRNNV3", composite::cudnn_rnn},
    {"FusedPadConv2D", composite::padded_conv},
    {"FusedResizeAndPadConv2D", composite::padded_conv},
    {"SparseMatMul", composite::sparse_matmul},
    {"TRTEngineOp", nullptr},  // The graph has its function already.
    {"_FusedBatchNormEx", composite::activated_batch_norm},
    {"_FusedConv2D", composite::fused_product},
    {"_FusedConv3D", composite::fused_product},
    {"_FusedDepthwiseConv2dNative", composite::fused_product},
    {"_FusedMatMul", composite::fused_product},
    {"_MklFusedBatchMatMulV2", composite::fused_product},
    {"_MklFusedInstanceNorm", composite::instance_norm},
    {"_MklFusedMish", composite::mish},
    {"_MklLayerNorm", composite::layer_norm},
    {"_MklSwish", composite::swish},
    {"_UnaryOpsComposition", composite::unary_chain},
});

const Decomposition* find_decomposition(std::string_view op) {
  const auto* found = std::ranges::find(kDecompositions, op, &Decomposition::op);
  return found != kDecompositions.end() ? found : nullptr;
}

/// The part of the original graph that a TensorRT engine stands for.
FunctionAttr native_segment(const Node& node, const FunctionLibrary& library) {
  FunctionAttr function{node.attr<std::string>("segment_funcdef_name")};
  const AttrValue* newer = node.attrs.find("segment_func");
  if (newer != nullptr && !newer->get<FunctionAttr>().name.empty()) {
    function = newer->get<FunctionAttr>();
  }
  if (!library.contains(function.name)) {
    fail(Code::kUnimplemented,
         "it holds only a TensorRT engine, and not the function that the engine was made from; use "
         "the model as it was before TF-TRT converted it");
  }
  return function;
}

std::vector<DType> port_dtypes(const std::vector<Port>& ports) {
  std::vector<DType> dtypes(ports.size());
  std::ranges::transform(ports, dtypes.begin(), &Port::dtype);
  return dtypes;
}

}  // namespace

bool is_composite(std::string_view op) { return find_decomposition(op) != nullptr; }

bool is_plan_only(const Op& op) { return op.is_internal() && !is_composite(op.name()); }

bool needs_sizes(const Node& node) { return node.op.starts_with("CudnnRNN"); }

Node decompose(const Node& node, const std::vector<Fact>& inputs, FunctionLibrary& library) {
  Node typed = node;
  std::vector<DType> known(inputs.size());
  std::ranges::transform(inputs, known.begin(), &Fact::dtype);
  resolve_types(typed, known);
  const std::vector<DType> taken = port_dtypes(input_ports(typed));
  const std::vector<DType> made = port_dtypes(output_ports(typed));

  FunctionAttr function;
  if (const auto build = find_decomposition(node.op)->build) {
    std::vector<Fact> parameters;
    parameters.reserve(taken.size());
    for (size_t i = 0; i < taken.size(); ++i) {
      parameters.push_back({taken[i], needs_sizes(node) ? inputs[i].shape : Shape::unknown()});
    }
    function.name = hlo::trace_function(
        fmt::format("decomposed_{}", library.size()), parameters,
        [&](const composite::Values& arguments) { return build(typed, arguments); }, library);
  } else {
    function = native_segment(typed, library);
  }
  const bool is_stateful = library.at(function.name)->traits().is_stateful;
  return make_node(is_stateful ? "StatefulPartitionedCall" : "PartitionedCall", {},
                   {{"f", function}, {"Tin", taken}, {"Tout", made}});
}

}  // namespace tenon::core
