// The state of a tf.random.Generator: a variable that holds a counter of two words and a key.
#include "kernels/philox.h"
#include "ops/family.h"
#include "ops/state/variable.h"

namespace tenon::core {
namespace {

constexpr int64_t kGeneratorWords = 3;

void infer_generator_step(Infer& op) {
  with_rank(op.shape(1), 0, "the algorithm");
  with_rank(op.shape(2), 0, "delta");
  if (op.output_count() > 0) op.set_output(0, {kGeneratorWords});
}

/// Moves the counter past `delta` samples, and gives the state as it was.
void run_generator_step(Run& op) {
  const int64_t algorithm = to_ints(op.input(1))[0];
  require(algorithm == 1 || algorithm == 3,
          "the random algorithm must be Philox (1) or automatic (3), but is {}", algorithm);
  const uint64_t blocks = *storage<uint64_t>(op.input(2)) * kernels::kBlocksPerSample;
  object_of<Variable>(op.input(0)).update(DType::kInt64, [&](Tensor& state) {
    require(state.rank() == 1 && state.size() >= kGeneratorWords,
            "the generator's state must be a vector of three numbers, but has the shape {}",
            state.shape());
    if (op.output_count() > 0) copy_elements(state, 0, op.output(0), 0, kGeneratorWords);
    auto* counter = storage<uint64_t>(state);
    counter[0] += blocks;
    if (counter[0] < blocks) ++counter[1];
  });
}

}  // namespace

void register_generator_ops(OpRegistry& registry) {
  registry.add({
      {"RngReadAndSkip(resource: resource, alg: int32, delta: uint64) -> (value: int64)",
       infer_generator_step, run_generator_step, Effect::kWrite},
      {"RngSkip(resource: resource, algorithm: int64, delta: int64) -> ()", infer_generator_step,
       run_generator_step, Effect::kWrite},
  });
}

}  // namespace tenon::core
