// Chooses the products and tables that a session's precision applies to. It goes by their sizes:
// what is small gains nothing from fewer bits, and is often what a model is most sensitive to, such
// as a last layer with a few outputs.
#include <algorithm>
#include <map>

#include "kernels/low_precision/matrix.h"
#include "ops/nn/product.h"
#include "ops/registry.h"
#include "runtime/fusion/passes.h"
#include "transforms/node_kinds.h"

namespace tenon::core {
namespace {

// Along each side of a matrix.
constexpr int64_t kFewestRounded = 16;
// A table with fewer elements, such as one of positions, stays exact.
constexpr int64_t kFewestTableElements = 256 * 1024;

bool has_one_group(const BodyEditor& editor, const Node& node, const Product& product) {
  if (product.type != Product::Kind::kConvolution) return product.type == Product::Kind::kMatrix;
  const Shape& images = editor.fact(node.inputs[kFusedInput]).shape;
  const int axis = node.attr<std::string>("data_format").starts_with("NC") ? 1 : -1;
  return images.rank() == product.filter.rank() && images[axis] == product.filter[-2];
}

Precision precision_for(const Product& product, Precision wanted) {
  // With no more weights than this, finding each row's range takes longer than int8 saves.
  constexpr int64_t kFewWeights = 16 * 1024;
  // The portable kernel saves memory, but takes longer than float32.
  const bool has_bfloat16 = kernels::low_precision::bfloat16_microkernel() != nullptr;
  const bool is_rounded = wanted != Precision::kFloat32;
  if (product.fits_bfloat16 && (has_bfloat16 || is_rounded)) return Precision::kBFloat16;
  const bool is_small =
      product.filter.element_count() <= kFewWeights && product.depth() == product.filter[-2];
  return is_rounded && is_small && has_bfloat16 ? Precision::kBFloat16 : wanted;
}

class PrecisionChooser {
 public:
  PrecisionChooser(Body body, Precision precision)
      : editor_(std::move(body)), precision_(precision) {}

  Body run() && {
    const NodeId count = editor_.size();
    for (NodeId id = 0; id < count; ++id) {
      if (product_of(editor_.node(id)) != nullptr) round_product(id);
    }
    for (NodeId id = 0; id < count && precision_ != Precision::kFloat32; ++id) {
      if (editor_.node(id).op == "_GatherWeight" && !editor_.node(id).fault) round_table(id);
      if (editor_.node(id).op != "_Attention") continue;
      Node attention = editor_.node(id);
      attention.attrs.set("may_round", true);
      editor_.replace(id, std::move(attention));
    }
    return std::move(editor_).finish();
  }

 private:
  void round_product(NodeId id) {
    Node node = editor_.node(id);
    auto product = std::make_shared<Product>(*product_of(node));
    product->precision = precision_for(*product, precision_);
    if (product->precision == Precision::kFloat32 || !has_one_group(editor_, node, *product) ||
        product->channels() < kFewestRounded || product->depth() < kFewestRounded ||
        product->depth() > kernels::low_precision::kMostDepth) {
      return;
    }
    const Output weights = node.inputs[kFusedWeights];
    Node pack = editor_.node(weights.node);
    pack.attrs.set("packing", packing_attr(product->packing()));
    if (product->is_transposed && editor_.fact(pack.inputs[1]).shape == Shape{0}) {
      transposed_[{pack.inputs[0].node, product->channels()}] = weights;
    }
    editor_.replace(weights.node, std::move(pack));
    node.attrs.set("product", object_tensor(DType::kVariant, product));
    editor_.replace(id, std::move(node));
  }

  void round_table(NodeId id) {
    const Node lookup = editor_.node(id);
    const auto& shape = lookup.attr<Shape>("shape");
    if (shape.element_count() < kFewestTableElements || shape[1] < kFewestRounded) return;
    // A language model's last product often reads its table too, and then serves both.
    const auto [table, is_new] = transposed_.try_emplace({lookup.inputs[0].node, shape[0]});
    if (is_new) {
      const Output no_scales = editor_.append(make_constant(Tensor::zeros({0})));
      const auto packing = kernels::Packing::for_lookups(precision_, shape[0], shape[1]);
      table->second = editor_.append(make_node(
          "_PackWeights", {lookup.inputs[0], no_scales},
          {{"T", DType::kVariant}, {"packing", packing_attr(packing)}, {"shape", shape}}));
    }
    Node rounded = make_node("_GatherRounded", {table->second, lookup.inputs[1]}, lookup.attrs);
    rounded.controls = lookup.controls;
    editor_.replace(id, std::move(rounded));
  }

  BodyEditor editor_;
  const Precision precision_;
  /// The packed forms whose columns are a weight's rows, by the weight and their number.
  std::map<std::pair<NodeId, int64_t>, Output> transposed_;
};

}  // namespace

Body choose_precision(Body body, Precision precision) {
  const auto fits_bfloat16 = [](const Node& node) {
    return product_of(node) != nullptr && product_of(node)->fits_bfloat16;
  };
  if (precision == Precision::kFloat32 && std::ranges::none_of(body.nodes, fits_bfloat16)) {
    return body;
  }
  return PrecisionChooser(std::move(body), precision).run();
}

}  // namespace tenon::core
