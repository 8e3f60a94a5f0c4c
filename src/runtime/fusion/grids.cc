// Quantisation-aware training leaves a FakeQuantWithMinMaxVars after most layers. As part of a
// product's epilogue it finds its values in cache, and lets the layers around it run in bands.
#include "ops/nn/product.h"
#include "ops/registry.h"
#include "runtime/fusion/passes.h"

namespace tenon::core {

Body absorb_grids(BodyEditor editor) {
  const std::vector<int> readers = editor.count_readers();
  for (NodeId id = 0; id < std::ssize(readers); ++id) {
    const Node snap = editor.node(id);
    if (snap.op != "FakeQuantWithMinMaxVars" || snap.fault || readers[id] == 0) continue;
    const Output min = snap.inputs[1];
    const Output max = snap.inputs[2];
    const auto bits = snap.attr<int64_t>("num_bits");
    Node fused = editor.node(snap.inputs[0].node);
    const Product* plain = product_of(fused);
    if (plain == nullptr || plain->has_grid || readers[snap.inputs[0].node] != 1 || bits < 2 ||
        bits > 16 || !editor.is_weight(min) || !editor.is_weight(max)) {
      continue;
    }
    auto product = std::make_shared<Product>(*plain);
    product->has_grid = true;
    fused.attrs.set("product", object_tensor(DType::kVariant, product));
    fused.inputs[kFusedBias] = editor.append(
        make_node("_AppendGrid", {fused.inputs[kFusedBias], min, max},
                  {{"narrow_range", snap.attr<bool>("narrow_range")}, {"num_bits", bits}}));
    fused.controls.insert(fused.controls.end(), snap.controls.begin(), snap.controls.end());
    editor.replace(id, std::move(fused));
  }
  return std::move(editor).finish();
}

}  // namespace tenon::core
