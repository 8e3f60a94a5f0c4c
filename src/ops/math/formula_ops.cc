// The op that plans put in place of a group of elementwise ops.
#include <algorithm>

#include "ops/family.h"
#include "ops/math/formula.h"

namespace tenon::core {
namespace {

using kernels::Term;

const Formula& formula_of(const OpContext& op) {
  return object_of<Formula>(op.attr<Tensor>("formula"));
}

Shape computed_shape(const Term& term, const Formula::Origin& origin,
                     const std::vector<Shape>& earlier) {
  const Shape& first = earlier[term.operands[0]];
  if (term.kind == Term::Kind::kUnary) return first;
  if (term.kind == Term::Kind::kBinary) return broadcast(first, earlier[term.operands[1]]);
  const Shape operand =
      merge(first, origin.operand_shape, "the input's shape and the one that the graph declares");
  return concat(subshape(operand, 0, -1), {term.kind == Term::Kind::kPart ? term.length : 1});
}

std::vector<Shape> term_shapes(const OpContext& op) {
  const Formula& formula = formula_of(op);
  std::vector<Shape> shapes;
  shapes.reserve(formula.terms.size());
  int input = 0;
  for (const Term& term : formula.terms) {
    const Formula::Origin& origin = formula.origins[shapes.size()];
    try {
      shapes.push_back(term.kind == Term::Kind::kInput      ? op.shape(input++)
                       : term.kind == Term::Kind::kConstant ? Shape::scalar()
                                                            : computed_shape(term, origin, shapes));
    } catch (const Error&) {
      throw current_error(origin.node);
    }
  }
  return shapes;
}

void infer_formula(Infer& op) {
  const Shape result = term_shapes(op).back();
  op.set_output(0, formula_of(op).drops_last_axis ? subshape(result, 0, -1) : result);
}

struct Prepared {
  kernels::FormulaPlan plan;
  /// False if an input has as many elements as the result, but in other places.
  bool may_overwrite;
};

Prepared prepare_formula(const Run& op) {
  const std::vector<Shape> shapes = term_shapes(op);
  const Shape& result = shapes.back();
  bool may_overwrite = true;
  for (int i = 0; i < op.input_count(); ++i) {
    may_overwrite &= op.shape(i) == result || op.input(i).size() != result.element_count();
  }
  return {{formula_of(op).terms, shapes}, may_overwrite};
}

void run_formula(Run& op) {
  const auto& [plan, may_overwrite] = op.prepared([&] { return prepare_formula(op); });
  std::array<const float*, kernels::kMostTerms> inputs;
  const int input_count = op.input_count();
  for (int i = 0; i < input_count; ++i) inputs[i] = storage<float>(op.input(i));
  Tensor& out = may_overwrite ? op.output(0) : op.allocate_output(0, op.output_shape(0));
  const auto run = [&, &plan = plan](float* workspace) {
    plan.run(std::span(inputs).first(input_count), storage<float>(out), workspace, op.threads());
  };
  if (plan.workspace_size() == 0) return run(nullptr);
  run(op.temporary(DType::kFloat32, {plan.workspace_size()}).data<float>());
}

}  // namespace

void register_formula_ops(OpRegistry& registry) {
  registry.add({
      .schema = "_Formula(inputs: N * float32) -> (output: float32) where N: int, formula: tensor",
      .infer = infer_formula,
      .run = run_formula,
      .may_overwrite = {0, 1, 2, 3, 4, 5, 6, 7},
  });
}

}  // namespace tenon::core
