// Random ops whose stream goes on from one run to the next.
#include "ops/family.h"
#include "ops/random/rejection.h"
#include "ops/random/sampling.h"
#include "ops/random/streams.h"
#include "ops/vmap.h"

namespace tenon::core {
namespace {

kernels::Philox node_stream(Run& op, uint64_t blocks) {
  const RandomStreams::Id& id =
      op.prepared([&] { return RandomStreams::Id(op.node(), op.output_dtype(0)); });
  return RandomStreams::of(op.environment().resources()).reserve(id, blocks);
}

template <void (*Sample)(Run&, RandomSource)>
constexpr OpDef stateful(std::string_view schema, void (*infer)(Infer&) = infer_sampled_shape) {
  return {.schema = schema,
          .infer = infer,
          .run = run_sampler<Sample, node_stream>,
          .effect = Effect::kRandom};
}

/// Each example gets draws of its own.
constexpr OpDef filling_a_shape(OpDef def) {
  def.vmap = [](Vmap& op) { op.apply({{0, op.batched_sizes(0)}}); };
  return def;
}

}  // namespace

void register_random_ops(OpRegistry& registry) {
  registry.add({
      filling_a_shape(stateful<sample_uniform>(
          "RandomUniform(shape: T) -> (output: dtype) "
          "where seed: int = 0, seed2: int = 0, dtype: floating, T: index")),
      filling_a_shape(stateful<sample_normal>(
          "RandomStandardNormal(shape: T) -> (output: dtype) "
          "where seed: int = 0, seed2: int = 0, dtype: floating, T: index")),
      filling_a_shape(stateful<sample_truncated_normal>(
          "TruncatedNormal(shape: T) -> (output: dtype) "
          "where seed: int = 0, seed2: int = 0, dtype: floating, T: index")),
      filling_a_shape(stateful<sample_bounded_integers>(
          "RandomUniformInt(shape: T, minval: Tout, maxval: Tout) -> (output: Tout) "
          "where seed: int = 0, seed2: int = 0, Tout: index, T: index",
          infer_bounded_integers)),
      stateful<sample_multinomial>(
          "Multinomial(logits: T, num_samples: int32) -> (output: output_dtype) "
          "where seed: int = 0, seed2: int = 0, T: real, output_dtype: index = int64",
          infer_multinomial),
      stateful<shuffle_rows>(
          "RandomShuffle(value: T) -> (output: T) where seed: int = 0, seed2: int = 0, T: type",
          infer_same_shape),
      stateful<sample_gamma>("RandomGamma(shape: S, alpha: T) -> (output: T) "
                             "where seed: int = 0, seed2: int = 0, S: index, T: floating",
                             infer_leading_shape),
      stateful<sample_poisson>(
          "RandomPoissonV2(shape: S, rate: R) -> (output: dtype) where seed: int = 0, "
          "seed2: int = 0, S: index, R: floating | index = float64, "
          "dtype: floating | index = int64",
          infer_leading_shape),
  });
}

}  // namespace tenon::core
