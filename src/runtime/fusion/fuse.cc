#include "runtime/fusion/fuse.h"

#include <algorithm>
#include <utility>

#include "runtime/fusion/passes.h"

namespace tenon::core {

std::optional<float> known_scalar(const Fact& fact) {
  if (fact.value.dtype() != DType::kFloat32 || fact.value.rank() != 0) return std::nullopt;
  return fact.value.item<float>();
}

Body fuse(Body body, Precision precision) {
  body = keep_gradients_sparse(std::move(body));
  body = arrange_products(drop_casts(std::move(body)));
  body = lighten_loops(std::move(body));
  body = fuse_products(std::move(body));
  body = choose_precision(raise_strides(std::move(body)), precision);
  const bool has_grids = std::ranges::any_of(
      body.nodes, [](const Node& node) { return node.op == "FakeQuantWithMinMaxVars"; });
  const bool has_bfloat16 = std::ranges::any_of(body.nodes, reads_bfloat16);
  BodyEditor editor(std::move(body));
  gather_formulas(editor);
  if (has_grids) editor = BodyEditor(absorb_grids(std::move(editor)));
  if (has_bfloat16) editor = BodyEditor(round_activations(std::move(editor), precision));
  link_chains(editor);
  return std::move(editor).finish();
}

}  // namespace tenon::core
