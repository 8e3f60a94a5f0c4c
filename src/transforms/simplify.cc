#include "transforms/simplify.h"

#include <algorithm>
#include <utility>

#include "graph/op_context.h"
#include "ops/registry.h"
#include "ops/state/variable.h"
#include "transforms/algebra.h"
#include "transforms/extract.h"
#include "transforms/fold.h"
#include "transforms/node_kinds.h"
#include "transforms/stablehlo/translate.h"

namespace tenon::core {
namespace {

// A second round simplifies what the first has uncovered. A fixed number keeps the time linear.
constexpr int kRounds = 2;

void infer_any_batch(Infer& op) {
  Shape shape = declared_shape(op.node());
  if (shape.rank() > 0) shape.set(0, kUnknown);
  op.set_output(0, shape);
}

/// An op that replaces a placeholder's during simplification, so that neither its first dimension
/// nor its default value is relied on.
const Op* open_input(const Node& placeholder) {
  static const Op plain(
      {.schema = builtin_ops().find("Placeholder")->schema, .infer = infer_any_batch});
  static const Op with_default(
      {.schema = builtin_ops().find("PlaceholderWithDefault")->schema, .infer = infer_any_batch});
  return is_placeholder(placeholder) ? &plain : &with_default;
}

bool may_write_refs(const Body& body) {
  const auto is_ref_variable = [](const Node& node) {
    return is_variable(node) && node.op != "VarHandleOp";
  };
  const auto may_write = [](const Node& node) {
    return node.def == nullptr ||
           (node.def->effect == Effect::kWrite &&
            std::ranges::any_of(node.def->signature().inputs, &ArgSchema::is_ref));
  };
  return std::ranges::any_of(body.nodes, is_ref_variable) &&
         std::ranges::any_of(body.nodes, may_write);
}

}  // namespace

Body simplify(Body body, FunctionLibrary& library) {
  if (may_write_refs(body)) return translate_xla(std::move(body), library, Target::kTensorFlow);
  const bool may_inline = find_opaque_callee(body, library) == nullptr;
  body = (may_inline ? translate_and_inline : translate_xla)(std::move(body), library,
                                                             Target::kTensorFlow);
  for (Node& node : body.nodes) {
    if (node.fault) throw Error(*node.fault);
    if (is_input(node)) node.def = open_input(node);
  }
  body = fold(std::move(body));
  for (int round = 0; round < kRounds; ++round) body = fold(apply_algebra(std::move(body)));
  for (Node& node : body.nodes) {
    if (is_input(node)) node.def = builtin_ops().find(node.op);
  }
  return body;
}

}  // namespace tenon::core
