// The reads of variables that plans make for themselves.
#include "ops/family.h"
#include "ops/state/variable.h"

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

// A variable that the plan never writes. It counts as pure, since the plan watches its version.
constexpr OpDef kWeight{
    .schema =
        "_Weight() -> (value: dtype) where dtype: type, shape: shape, key: string, "
        "shared_name: string",
    .infer = [](Infer& op) { op.set_output(0, op.attr<Shape>("shape")); },
    .run =
        [](Run& op) {
          const auto variable = variable_for(op.node(), op.environment().resources());
          op.set_output(0, variable->read(op.output_dtype(0)));
        },
};

}  // namespace

void register_read_ops(OpRegistry& registry) { registry.add({kReadRef, kWeight}); }

}  // namespace tenon::core
