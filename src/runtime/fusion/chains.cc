// Which parts of a chain are worth running in bands depends on the shapes, so a run decides that.
#include "kernels/bands.h"
#include "kernels/winograd.h"
#include "ops/nn/fused_layers.h"
#include "ops/registry.h"
#include "runtime/fusion/passes.h"

namespace tenon::core {
namespace {

// An image this small stays in cache between layers, and a band could hold no more than one.
constexpr int64_t kSmallImage = 8 * 1024;

/// Winograd's method blocks its own work, and alone it lets the next layer overwrite a residual.
bool may_take_winograd(const BodyEditor& editor, const Node& convolution) {
  try {
    const Layer layer(convolution, editor.fact(convolution.inputs[kFusedInput]).shape);
    return layer.precision == Precision::kFloat32 &&
           kernels::suits_winograd(layer.plan.convolution);
  } catch (const Error&) {
    return false;  // The layer raises it, if it ever runs.
  }
}

bool is_layer(const BodyEditor& editor, const Node& node) {
  const Product* product = product_of(node);
  if (product == nullptr) return false;
  if (product->type == Product::Kind::kMatrix) return true;
  if (node.attr<std::string>("data_format") != "NHWC") return false;
  return product->type == Product::Kind::kDepthwise ? product->filter[-1] == 1
                                                    : !may_take_winograd(editor, node);
}

bool is_matrix_layer(const Node& layer) {
  return product_of(layer)->type == Product::Kind::kMatrix;
}

int64_t weight_count(const Node& layer) { return product_of(layer)->filter.element_count(); }

bool can_precede(const BodyEditor& editor, NodeId id, const Node& later) {
  const Node& earlier = editor.node(id);
  if (!is_layer(editor, earlier) || earlier.inputs.size() > kFusedResidual) return false;
  if (is_matrix_layer(earlier) != is_matrix_layer(later)) return false;
  if (is_matrix_layer(later)) return true;
  const int64_t image_size = subshape(editor.fact({id, 0}).shape, 1).element_count();
  return image_size == kUnknown || image_size > kSmallImage;
}

Node chain_node(const BodyEditor& editor, const std::shared_ptr<Chain>& chain) {
  Node node = make_node("_Chain", {chain->layers.front().inputs[kFusedInput]});
  for (const Node& layer : chain->layers) {
    node.inputs.insert(node.inputs.end(), layer.inputs.begin() + kFusedWeights, layer.inputs.end());
    node.controls.insert(node.controls.end(), layer.controls.begin(), layer.controls.end());
  }
  std::vector<DType> dtypes;
  for (const Output input : node.inputs) dtypes.push_back(editor.fact(input).dtype);
  node.attrs = {{"T", dtypes},
                {"Toutput", chain->layers.back().attr<DType>("Toutput")},
                {"chain", object_tensor(DType::kVariant, chain)}};
  return node;
}

}  // namespace

void link_chains(BodyEditor& editor) {
  std::vector<int> readers = editor.count_readers();
  for (NodeId last = editor.size() - 1; last >= 0; --last) {
    if (readers[last] == 0 || !is_layer(editor, editor.node(last))) continue;
    std::vector<NodeId> members{last};
    int64_t weights = weight_count(editor.node(last));
    while (members.size() < kernels::kMostBandedLayers) {
      const Node& later = editor.node(members.back());
      const NodeId earlier = later.inputs[kFusedInput].node;
      if (readers[earlier] != 1 || !can_precede(editor, earlier, later)) break;
      weights += weight_count(editor.node(earlier));
      if (weights > kernels::kMostBandedWeights) break;
      readers[earlier] = 0;
      members.push_back(earlier);
    }
    if (members.size() == 1) continue;
    auto chain = std::make_shared<Chain>();
    for (auto id = members.rbegin(); id != members.rend(); ++id) {
      chain->layers.push_back(editor.node(*id));
    }
    editor.replace(last, chain_node(editor, chain));
  }
}

}  // namespace tenon::core
