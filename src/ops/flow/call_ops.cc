// Ops that call functions. Plans inline them all, except a call by which a function recurses.
#include <vector>

#include "graph/environment.h"
#include "ops/family.h"

namespace tenon::core {
namespace {

void run_call(Run& op) {
  std::vector<Tensor> arguments;
  arguments.reserve(op.input_count());
  for (int i = 0; i < op.input_count(); ++i) arguments.push_back(op.take_input(i));
  std::vector<Tensor> results =
      op.environment().call(op.attr<FunctionAttr>("f"), std::move(arguments));
  require(std::ssize(results) == op.output_count(), "the function gave {} results, not {}",
          results.size(), op.output_count());
  for (int i = 0; i < op.output_count(); ++i) op.set_output(i, std::move(results[i]));
}

/// Their derivatives change the node and make functions, which no rule can: see
/// transforms/function_gradient.h.
void vjp_of_function(Vjp& /*op*/) {
  fail(Code::kUnimplemented, "it can be differentiated only as a node of a graph");
}

/// Whatever the op's name says, only the function's body can show that it has no effects.
constexpr OpDef calling(std::string_view schema, void (*run)(Run&) = nullptr) {
  return {.schema = schema, .run = run, .effect = Effect::kWrite, .vjp = vjp_of_function};
}

}  // namespace

#define TENON_CALL                                                                   \
  "(args: Tin) -> (output: Tout) where Tin: list(type), Tout: list(type), f: func, " \
  "config: string = '', config_proto: string = '', executor_type: string = ''"
#define TENON_IF                                                                     \
  "(cond: Tcond, input: Tin) -> (output: Tout) where Tcond: type, Tin: list(type), " \
  "Tout: list(type), then_branch: func, else_branch: func, output_shapes: list(shape) = []"
#define TENON_CASE                                                              \
  "(branch_index: int32, input: Tin) -> (output: Tout) where Tin: list(type), " \
  "Tout: list(type), branches: list(func), output_shapes: list(shape) = []"
#define TENON_WHILE                                                         \
  "(input: T) -> (output: T) where T: list(type), cond: func, body: func, " \
  "output_shapes: list(shape) = [], parallel_iterations: int = 10"

void register_call_ops(OpRegistry& registry) {
  registry.add({
      calling("PartitionedCall" TENON_CALL, run_call),
      calling("StatefulPartitionedCall" TENON_CALL, run_call),
      // TensorFlow would gather the calls of several runs into one. Each is made alone here.
      calling("BatchFunction(in_tensors: Tin, captured_tensors: Tcaptured) -> (out_tensors: Tout) "
              "where f: func, num_batch_threads: int, max_batch_size: int, "
              "batch_timeout_micros: int, max_enqueued_batches: int = 10, "
              "allowed_batch_sizes: list(int) = [], container: string = '', "
              "shared_name: string = '', batching_queue: string = '', "
              "low_priority_max_batch_size: int = 0, low_priority_batch_timeout_micros: int = 0, "
              "low_priority_allowed_batch_sizes: list(int) = [], "
              "low_priority_max_enqueued_batches: int = 0, "
              "mixed_priority_policy: 'low_priority_padding_with_max_batch_size' | "
              "'low_priority_padding_with_next_allowed_batch_size' | 'priority_isolation' | "
              "'priority_merge' = 'low_priority_padding_with_max_batch_size', "
              "batch_padding_policy: 'PAD_UP' | 'BATCH_DOWN' | 'MINIMIZE_TPU_COST_PER_REQUEST' = "
              "'PAD_UP', Tin: list(type), Tcaptured: list(type), Tout: list(type), "
              "enable_large_batch_splitting: bool = false",
              run_call),
      calling("If" TENON_IF),
      calling("StatelessIf" TENON_IF),
      calling("Case" TENON_CASE),
      calling("StatelessCase" TENON_CASE),
      calling("While" TENON_WHILE),
      calling("StatelessWhile" TENON_WHILE),
  });
}

}  // namespace tenon::core
