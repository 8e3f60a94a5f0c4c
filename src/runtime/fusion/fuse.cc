#include "runtime/fusion/fuse.h"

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
  BodyEditor editor(choose_precision(raise_strides(std::move(body)), precision));
  gather_formulas(editor);
  link_chains(editor);
  return std::move(editor).finish();
}

}  // namespace tenon::core
