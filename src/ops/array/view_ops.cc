// Views that plans make for themselves.
#include "ops/family.h"

namespace tenon::core {
namespace {

// Element `index` along the first axis.
constexpr OpDef kItem{
    .schema = "_Item(items: T, index: int32) -> (item: T) where T: type",
    .infer =
        [](Infer& op) {
          with_rank(op.shape(1), 0, "the index");
          op.set_output(0, subshape(with_rank_at_least(op.shape(0), 1, "the items"), 1));
        },
    .run =
        [](Run& op) {
          const Tensor& items = op.input(0);
          const int64_t count = items.shape()[0];
          const int64_t index = *op.input(1).data<int32_t>();
          require(index >= 0 && index < count, "the index {} is not among the {} elements", index,
                  count);
          op.set_output(0, view(items, index * (items.size() / count), op.output_shape(0)));
        },
};

// The first `kept` axes stay, and those after them take `shape`.
constexpr OpDef kRegroup{
    .schema = "_Regroup(tensor: T) -> (output: T) where T: type, kept: int, shape: shape",
    .infer =
        [](Infer& op) {
          const int64_t kept = op.attr<int64_t>("kept");
          const auto& shape = op.attr<Shape>("shape");
          merge_dims(subshape(op.shape(0), kept).element_count(), shape.element_count(),
                     "the sizes that are contracted");
          op.set_output(0, concat(subshape(op.shape(0), 0, kept), shape));
        },
    .run = [](Run& op) { op.set_output(0, op.take_input(0).reshaped(op.output_shape(0))); },
};

}  // namespace

void register_view_ops(OpRegistry& registry) { registry.add({kItem, kRegroup}); }

}  // namespace tenon::core
