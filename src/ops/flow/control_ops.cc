// Branches and loops as dataflow. Plans carry these ops out themselves: see runtime/execution.cc.
#include "ops/family.h"
#include "ops/flow/control.h"
#include "ops/vjp.h"

namespace tenon::core {
namespace {

void infer_switch(Infer& op) {
  with_rank(op.shape(1), 0, "the predicate");
  op.forward(0, 0);
  op.forward(1, 0);
}

void infer_merge(Infer& op) {
  require(op.input_count() > 0, "it has no inputs");
  Shape shape = op.shape(0);
  for (int i = 1; i < op.input_count(); ++i) shape = either(shape, op.shape(i));
  op.set_output(0, shape);
  op.set_output(1, Shape::scalar());
}

// Only the branch that is taken gives a gradient. If it makes no use of the data, that is zeros,
// which are made from its output so that they too exist only when it is taken.
void vjp_switch(Vjp& op) {
  const auto gradient = [&](int branch) {
    if (op.has_cotangent(branch) || op.input(0).dtype() != DType::kResource)
      return op.cotangent(branch);
    const DType dtype = op.cotangent(1 - branch).dtype();
    return zeros_like(emit("ReadVariableOp", {op.output(branch)}, {{"dtype", dtype}}));
  };
  op.set_gradient(0, emit("Merge", {gradient(0), gradient(1)}));
}

void vjp_merge(Vjp& op) {
  for (int i = 0; i < op.input_count(); ++i) {
    op.set_gradient(
        i, [&] { return emit_all("Switch", {op.cotangent(0), equal(op.output(1), i)})[1]; });
  }
}

/// A value that enters for the first iteration only is not known in the others, where it is dead.
void infer_enter(Infer& op) {
  if (op.attr<bool>("is_constant")) return infer_forward(op);
  infer_same_shape(op);
  op.set_held_shape(0, op.held_shape(0));
}

constexpr OpDef passing_on(std::string_view schema, void (*infer)(Infer&) = infer_forward) {
  return {.schema = schema, .infer = infer};
}

constexpr OpDef kToBool{
    .schema = "ToBool(input: T) -> (output: bool) where T: type",
    .infer = infer_scalars,
    .run = [](Run& op) { *op.output(0).data<bool>() = is_true(op.input(0)); },
};

}  // namespace

void register_control_ops(OpRegistry& registry) {
  registry.add({
      {.schema = "Switch(data: T, pred: bool) -> (output_false: T, output_true: T) where T: type",
       .infer = infer_switch,
       .vjp = vjp_switch},
      {.schema =
           "RefSwitch(data: Ref(T), pred: bool) -> (output_false: Ref(T), output_true: Ref(T)) "
           "where T: type",
       .infer = infer_switch,
       .vjp = vjp_switch},
      {.schema = "Merge(inputs: N * T) -> (output: T, value_index: int32) where T: type, N: int",
       .infer = infer_merge,
       .vjp = vjp_merge},
      {.schema = "RefMerge(inputs: Ref(N * T)) -> (output: Ref(T), value_index: int32) where T: "
                 "type, N: int",
       .infer = infer_merge,
       .vjp = vjp_merge},
      passing_on("Enter(data: T) -> (output: T) where T: type, frame_name: string, "
                 "is_constant: bool = false, parallel_iterations: int = 10",
                 infer_enter),
      passing_on("RefEnter(data: Ref(T)) -> (output: Ref(T)) where T: type, frame_name: string, "
                 "is_constant: bool = false, parallel_iterations: int = 10",
                 infer_enter),
      passing_on("Exit(data: T) -> (output: T) where T: type"),
      passing_on("RefExit(data: Ref(T)) -> (output: Ref(T)) where T: type"),
      passing_on("NextIteration(data: T) -> (output: T) where T: type"),
      passing_on("RefNextIteration(data: Ref(T)) -> (output: Ref(T)) where T: type"),
      {.schema = "RefIdentity(input: Ref(T)) -> (output: Ref(T)) where T: type",
       .infer = infer_forward,
       .vjp = vjp_forward},
      {"LoopCond(input: bool) -> (output: bool)", infer_scalars},
      {"ControlTrigger() -> ()"},
      // Stands for a tensor in a branch that is never taken.
      {"_Dead() -> (output: T) where T: type"},
      kToBool,
  });
}

}  // namespace tenon::core
