// A product in bfloat16 rounds its input. If only such products read a tensor, its producer may as
// well do that: the results are the same, and half as many bytes pass through the caches. A
// maximum of rounded values is the rounded maximum, so pooling may stand between.
#include "kernels/low_precision/microkernel.h"
#include "ops/nn/product.h"
#include "ops/registry.h"
#include "runtime/fusion/passes.h"

namespace tenon::core {
namespace {

/// Rounding a residual does change the results a little, so it needs a session that allows that.
/// Only images are large enough to gain by it.
bool may_round_residual(const Product& reader, Precision precision) {
  return precision != Precision::kFloat32 && reader.type == Product::Kind::kConvolution;
}

bool is_spatial_max_pool(const Node& node) {
  if ((node.op != "MaxPool" && node.op != "_PaddedMaxPool") || node.fault) return false;
  const auto& window = node.attr<Ints>("ksize");
  return node.attr<std::string>("data_format") == "NHWC" && window.size() == 4 && window[3] == 1;
}

Node rounded_pool(const Node& pool) {
  Node rounded = make_node("_RoundedMaxPool", pool.inputs, pool.attrs);
  rounded.attrs.set("with_zeros", pool.op == "_PaddedMaxPool");
  rounded.controls = pool.controls;
  return rounded;
}

}  // namespace

bool reads_bfloat16(const Node& node) {
  const Product* product = product_of(node);
  return product != nullptr && product->precision == Precision::kBFloat16 &&
         kernels::low_precision::bfloat16_microkernel() != nullptr &&
         (product->type == Product::Kind::kMatrix ||
          !node.attr<std::string>("data_format").starts_with("NC"));
}

Body round_activations(BodyEditor editor, Precision precision) {
  const std::vector<int> readers = editor.count_readers();
  std::vector<int> rounding_readers(readers.size(), 0);
  const auto may_be_rounded = [&](NodeId id) {
    return readers[id] > 0 && rounding_readers[id] == readers[id];
  };
  for (NodeId id = editor.size() - 1; id >= 0; --id) {
    const Node& node = editor.node(id);
    if (is_spatial_max_pool(node) && may_be_rounded(id)) ++rounding_readers[node.inputs[0].node];
    if (readers[id] == 0 || !reads_bfloat16(node)) continue;
    ++rounding_readers[node.inputs[kFusedInput].node];
    if (node.inputs.size() > kFusedResidual && may_round_residual(*product_of(node), precision)) {
      ++rounding_readers[node.inputs[kFusedResidual].node];
    }
  }
  std::vector<DType> dtypes(readers.size(), DType::kFloat32);
  for (NodeId id = 0; id < editor.size(); ++id) {
    if (const Node& pool = editor.node(id);
        is_spatial_max_pool(pool) && dtypes[pool.inputs[0].node] == DType::kBFloat16) {
      dtypes[id] = DType::kBFloat16;
      editor.replace(id, rounded_pool(pool));
    }
    if (readers[id] == 0 || !reads_bfloat16(editor.node(id))) continue;
    if (may_be_rounded(id)) dtypes[id] = DType::kBFloat16;
    Node node = editor.node(id);
    node.attrs.set("Toutput", dtypes[id]);
    node.attrs.set("Tinput", dtypes[node.inputs[kFusedInput].node]);
    if (node.inputs.size() > kFusedResidual) {
      node.attrs.set("Tresidual", dtypes[node.inputs[kFusedResidual].node]);
    }
    editor.replace(id, std::move(node));
  }
  return std::move(editor).finish();
}

}  // namespace tenon::core
