// The ops by which plans read variables and large constants, and pack them.
#include <algorithm>
#include <cmath>
#include <optional>

#include "ops/array/gather.h"
#include "ops/family.h"
#include "ops/nn/product.h"
#include "ops/state/variable.h"
#include "weights/packed_matrix.h"
#include "weights/weight.h"

namespace tenon::core {
namespace {

// Goes before each consumer that wants a ref's value. `is_fetch` marks the read for a fetch, which
// sees every write of the run.
constexpr OpDef kReadRef{
    .schema = "_ReadRef(ref: Ref(T)) -> (value: T) where T: type, is_fetch: bool = false",
    .infer = infer_same_shape,
    .run =
        [](Run& op) {
          op.set_output(0, object_of<Variable>(op.input(0)).read(op.output_dtype(0)));
        },
    .effect = Effect::kRead,
};

void infer_object(Infer& op) { op.set_output(0, Shape::scalar()); }

// The `Weight` of a variable that the plan never writes. It counts as pure, since the plan watches
// the variable's version.
constexpr OpDef kVariableWeight{
    .schema =
        "_Weight() -> (weight: variant) where dtype: type, shape: shape, key: string, "
        "shared_name: string",
    .infer = infer_object,
    .run =
        [](Run& op) {
          const auto variable = variable_for(op.node(), op.environment().resources());
          op.set_output(0,
                        object_tensor(DType::kVariant, variable->weight(op.attr<DType>("dtype"))));
        },
};

constexpr OpDef kConstantWeight{
    .schema = "_ConstantWeight() -> (weight: variant) where value: tensor",
    .infer = infer_object,
    .run =
        [](Run& op) {
          op.set_output(0, object_tensor(DType::kVariant, op.node().attr_value("value").weight()));
        },
};

constexpr OpDef kReadWeight{
    .schema = "_ReadWeight(weight: variant) -> (value: dtype) where dtype: type, shape: shape",
    .infer = [](Infer& op) { op.set_output(0, op.attr<Shape>("shape")); },
    .run = [](Run& op) { op.set_output(0, object_of<Weight>(op.input(0)).value()); },
};

// A lookup that leaves the table in whichever form it is held.
constexpr OpDef kGatherWeight{
    .schema =
        "_GatherWeight(weight: variant, indices: Tindices) -> (output: float32) "
        "where Tindices: type, shape: shape",
    .infer =
        [](Infer& op) {
          // While the graph runs, the shape is the weight's own, which a variable may have changed.
          op.set_output(0, gathered_shape(op.attr<Shape>("shape"), op.shape(1), {}));
        },
    .run =
        [](Run& op) {
          auto& table = object_of<Weight>(op.input(0));
          Tensor& output = op.allocate_output(0, gathered_shape(table.shape(), op.shape(1), {}));
          gather_rows(table, op.input(1), output, op.threads());
        },
};

// A lookup in a `PackedMatrix` of bfloat16 or int8.
constexpr OpDef kGatherRounded{
    .schema =
        "_GatherRounded(table: variant, indices: Tindices) -> (output: float32) "
        "where Tindices: type, shape: shape",
    .infer = kGatherWeight.infer,
    .run =
        [](Run& op) {
          gather_rows(*object_of<PackedMatrix>(op.input(0)).rounded(), op.input(1), op.output(0),
                      op.threads());
        },
};

// Passes on the factors that were folded into a product. `(sum + bias) * scale` is not
// `sum * scale + bias * scale` if the scale is infinite, as after a division by zero. A plan in
// whose setup this op fails therefore gives way to one that is not fused.
constexpr OpDef kFoldedScales{
    .schema = "_FoldedScales(scales: float32) -> (output: float32)",
    .infer = infer_same_shape,
    .run =
        [](Run& op) {
          const auto is_infinite = [](float scale) { return std::isinf(scale); };
          if (std::ranges::any_of(op.input(0).values<float>(), is_infinite)) {
            fail(kCannotFold, "a scale is infinite");
          }
          op.set_output(0, op.input(0));
        },
};

Tensor scaled_copy(const Tensor& raw, const kernels::Packing& packing, const Tensor& scales) {
  require(scales.size() == packing.columns, "there are {} scales for {} channels", scales.size(),
          packing.columns);
  Tensor copy = uninitialized(f32, raw.shape());
  const auto* from = raw.data<float>();
  const auto* factors = scales.data<float>();
  auto* to = copy.data<float>();
  for (int64_t row = 0; row < packing.raw_rows(); ++row) {
    for (int64_t column = 0; column < packing.raw_columns(); ++column) {
      *to++ = *from++ * factors[packing.is_transposed ? row : column];
    }
  }
  return copy;
}

void run_pack_weights(Run& op) {
  const kernels::Packing packing = packing_of(op.attr<Ints>("packing"));
  const Tensor& source = op.input(0);
  std::optional<Weight> computed;
  Weight* weight = source.dtype() == f32 ? &computed.emplace(source) : &object_of<Weight>(source);
  merge(weight->shape(), op.attr<Shape>("shape"),
        "the weights' shape and the one that the graph declares");
  require(weight->shape().element_count() == packing.depth * packing.columns,
          "weights of the shape {} are not the {} by {} that the graph declares", weight->shape(),
          packing.raw_rows(), packing.raw_columns());
  if (op.input(1).size() > 0) {
    weight = &computed.emplace(scaled_copy(weight->value(), packing, op.input(1)));
  }
  op.set_output(0, object_tensor(DType::kVariant, weight->packed(packing, op.threads())));
}

// Gives a `PackedMatrix`. The source is a `Weight`, or a float32 tensor that was computed. Unless
// `scales` is empty, a copy is packed whose columns are multiplied by them.
constexpr OpDef kPackWeights{
    .schema =
        "_PackWeights(source: T, scales: float32) -> (packed: variant) "
        "where T: type, shape: shape, packing: list(int)",
    .infer = infer_object,
    .run = run_pack_weights,
};

}  // namespace

void register_weight_ops(OpRegistry& registry) {
  registry.add({kReadRef, kVariableWeight, kConstantWeight, kReadWeight, kGatherWeight,
                kGatherRounded, kFoldedScales, kPackWeights});
}

}  // namespace tenon::core
