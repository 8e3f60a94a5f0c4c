// The parts of `fuse`, in the order in which it uses them.
#pragma once

#include <optional>

#include "tenon/precision.h"
#include "transforms/body_editor.h"
#include "transforms/rewrite.h"

namespace tenon::core {

/// Holds the gradients of lookups as lists of rows, and updates only those rows.
Body keep_gradients_sparse(Body body);
/// Keeps values in float32 around the products of a model that was saved in float16, bfloat16 or
/// int8.
Body drop_casts(Body body);
/// Gives Einsums and products of transposed tensors the forms that later passes know, and makes one
/// step of attention.
Body arrange_products(Body body);
/// Two of its rules, for a StridedSlice. One that only undoes a join gives what was joined, and one
/// that takes some rows of a product with weights has just those rows computed.
std::optional<Output> slice_before_join(Rewrite& rewrite, const Node& node);
std::optional<Output> slice_before_product(Rewrite& rewrite, const Node& node);
/// Makes one of a loop's counters serve for all that count alike. The others are left unread.
void share_counters(Body& body);
/// Takes out of loops what does not change in them, and the products of their inputs' steps.
Body lighten_loops(Body body);
/// Packs weights, and folds scales, biases, padding, residuals and clamps into their products.
Body fuse_products(Body body);
/// Keeps convolutions from computing pixels that only strided readers would skip.
Body raise_strides(Body body);
/// Puts the larger products and tables in bfloat16 or int8.
Body choose_precision(Body body, Precision precision);
/// Makes formulas of elementwise ops. One that follows a product alone becomes its activation.
void gather_formulas(BodyEditor& editor);
/// Makes a product snap its own result, if only a FakeQuantWithMinMaxVars reads that.
Body absorb_grids(BodyEditor editor);
/// Holds what passes between products in bfloat16 in that format.
Body round_activations(BodyEditor editor, Precision precision);
/// Joins fused products that follow each other, so that they can run a band of rows at a time.
void link_chains(BodyEditor& editor);

/// Whether the node is a fused product whose kernel rounds its input to bfloat16.
bool reads_bfloat16(const Node& node);

/// The value of a float32 scalar, if it is known.
std::optional<float> known_scalar(const Fact& fact);

/// The first answer that `attempt` gives for a binary node's operands, in either order. The operand
/// that is computed later is tried as the first one first, so that steps keep their order.
template <class Attempt>
auto in_either_order(const Node& node, const Attempt& attempt) {
  const int later = node.inputs[1].node > node.inputs[0].node ? 1 : 0;
  auto answer = attempt(node.inputs[later], node.inputs[1 - later]);
  return answer ? answer : attempt(node.inputs[1 - later], node.inputs[later]);
}

}  // namespace tenon::core
