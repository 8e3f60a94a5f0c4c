// Branches and loops as dataflow. Plans carry these ops out themselves: see runtime/execution.cc.
#include "ops/family.h"
#include "ops/flow/control.h"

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

constexpr OpDef passing_on(std::string_view schema) {
  return {.schema = schema, .infer = infer_forward};
}

constexpr OpDef kToBool{
    .schema = "ToBool(input: T) -> (output: bool) where T: type",
    .infer = infer_scalars,
    .run = [](Run& op) { *op.output(0).data<bool>() = is_true(op.input(0)); },
};

}  // namespace

void register_control_ops(OpRegistry& registry) {
  registry.add({
      {"Switch(data: T, pred: bool) -> (output_false: T, output_true: T) where T: type",
       infer_switch},
      {"RefSwitch(data: Ref(T), pred: bool) -> (output_false: Ref(T), output_true: Ref(T)) "
       "where T: type",
       infer_switch},
      {"Merge(inputs: N * T) -> (output: T, value_index: int32) where T: type, N: int",
       infer_merge},
      {"RefMerge(inputs: Ref(N * T)) -> (output: Ref(T), value_index: int32) where T: type, N: int",
       infer_merge},
      passing_on("Enter(data: T) -> (output: T) where T: type, frame_name: string, "
                 "is_constant: bool = false, parallel_iterations: int = 10"),
      passing_on("RefEnter(data: Ref(T)) -> (output: Ref(T)) where T: type, frame_name: string, "
                 "is_constant: bool = false, parallel_iterations: int = 10"),
      passing_on("Exit(data: T) -> (output: T) where T: type"),
      passing_on("RefExit(data: Ref(T)) -> (output: Ref(T)) where T: type"),
      passing_on("NextIteration(data: T) -> (output: T) where T: type"),
      passing_on("RefNextIteration(data: Ref(T)) -> (output: Ref(T)) where T: type"),
      passing_on("RefIdentity(input: Ref(T)) -> (output: Ref(T)) where T: type"),
      {"LoopCond(input: bool) -> (output: bool)", infer_scalars},
      {"ControlTrigger() -> ()"},
      // Stands for a tensor in a branch that is never taken.
      {"_Dead() -> (output: T) where T: type"},
      kToBool,
  });
}

}  // namespace tenon::core
