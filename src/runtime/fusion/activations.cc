// A product in bfloat16 rounds its input. If only such products read a tensor, its producer may as
// well do that: the results are the same, and half as many bytes pass through the caches.
#include "kernels/low_precision/microkernel.h"
#include "ops/nn/product.h"
#include "runtime/fusion/passes.h"

namespace tenon::core {
namespace {

/// Rounding a residual does change the results a little, so it needs a session that allows that.
/// Only images are large enough to gain by it.
bool may_round_residual(const Product& reader, Precision precision) {
  return precision != Precision::kFloat32 && reader.type == Product::Kind::kConvolution;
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
  std::vector<NodeId> products;
  std::vector<int> rounding_readers(readers.size(), 0);
  for (NodeId id = 0; id < editor.size(); ++id) {
    const Node& node = editor.node(id);
    if (readers[id] == 0 || !reads_bfloat16(node)) continue;
    products.push_back(id);
    ++rounding_readers[node.inputs[kFusedInput].node];
    if (node.inputs.size() > kFusedResidual && may_round_residual(*product_of(node), precision)) {
      ++rounding_readers[node.inputs[kFusedResidual].node];
    }
  }
  std::vector<DType> dtypes(readers.size(), DType::kFloat32);
  for (const NodeId id : products) {
    if (rounding_readers[id] == readers[id]) dtypes[id] = DType::kBFloat16;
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
