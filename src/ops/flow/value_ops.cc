// Ops that bring a value into a graph, or pass one on unchanged.
#include "ops/family.h"
#include "ops/vjp.h"
#include "ops/vmap.h"

namespace tenon::core {
namespace {

constexpr OpDef kConst{
    .schema = "Const() -> (output: dtype) where value: tensor, dtype: type",
    .infer =
        [](Infer& op) {
          const Tensor value = op.node().attr_value("value").tensor();
          require(value.dtype() == op.output_dtype(0), "its dtype is {}, but its value is {}",
                  op.output_dtype(0), value.dtype());
          op.set_value(0, value);
        },
    .run = [](Run& op) { op.set_output(0, op.node().attr_value("value").tensor()); },
};

void infer_declared_shape(Infer& op) { op.set_output(0, op.attr<Shape>("shape")); }

constexpr OpDef placeholder(std::string_view schema) {
  return {.schema = schema, .infer = infer_declared_shape};
}

constexpr OpDef forwarding(std::string_view schema, void (*vjp)(Vjp&) = vjp_forward,
                           void (*vmap)(Vmap&) = vmap_leading_axes) {
  return {.schema = schema, .infer = infer_forward, .run = run_forward, .vjp = vjp, .vmap = vmap};
}

void vmap_identity_n(Vmap& op) {
  for (int i = 0; i < op.input_count(); ++i) {
    batch_only_if(!op.is_batched(i) || op.input(i).dtype() != DType::kVariant);
    op.is_batched(i) ? op.set_output(i, op.input(i)) : op.set_shared_output(i, op.input(i));
  }
}

constexpr OpDef kIdentityN{
    .schema = "IdentityN(input: T) -> (output: T) where T: list(type)",
    .infer =
        [](Infer& op) {
          for (int i = 0; i < op.input_count(); ++i) op.forward(i, i);
        },
    .run =
        [](Run& op) {
          for (int i = 0; i < op.input_count(); ++i) op.set_output(i, op.take_input(i));
        },
    .vjp =
        [](Vjp& op) {
          for (int i = 0; i < op.input_count(); ++i) {
            op.has_cotangent(i) ? op.set_gradient(i, op.cotangent(i)) : op.set_zero_gradient(i);
          }
        },
    .vmap = vmap_identity_n,
};

constexpr OpDef kEnsureShape{
    .schema = "EnsureShape(input: T) -> (output: T) where shape: shape, T: type",
    .infer =
        [](Infer& op) {
          op.set_output(0, merge(op.shape(0), op.attr<Shape>("shape"),
                                 "the input's shape and the ensured one"));
        },
    .run = run_forward,
    .vjp = vjp_forward,
    .vmap = [](Vmap& op) { op.set_output(0, op.input(0)); },
};

}  // namespace

void register_value_ops(OpRegistry& registry) {
  registry.add({
      kConst,
      placeholder("Placeholder() -> (output: dtype) where dtype: type, shape: shape = unknown"),
      placeholder("PlaceholderV2() -> (output: dtype) where dtype: type, shape: shape"),
      placeholder("_Arg() -> (output: T) where T: type, index: int, shape: shape = unknown"),
      forwarding("PlaceholderWithDefault(input: dtype) -> (output: dtype) "
                 "where dtype: type, shape: shape",
                 vjp_forward, nullptr),
      forwarding("Identity(input: T) -> (output: T) where T: type"),
      forwarding("Snapshot(input: T) -> (output: T) where T: type"),
      forwarding("StopGradient(input: T) -> (output: T) where T: type", vjp_zero),
      forwarding("PreventGradient(input: T) -> (output: T) where T: type, message: string = ''",
                 nullptr),
      kIdentityN,
      kEnsureShape,
      {.schema = "NoOp() -> ()", .run = [](Run&) {}},
  });
}

}  // namespace tenon::core
