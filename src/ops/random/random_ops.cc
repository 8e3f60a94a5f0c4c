// Random ops whose stream goes on from one run to the next.
#include <atomic>

#include "graph/environment.h"
#include "ops/family.h"
#include "ops/random/sampling.h"

namespace tenon::core {
namespace {

class RandomStream : public Object {
 public:
  static constexpr std::string_view kKind = "random stream";
  std::string_view kind() const override { return kKind; }

  explicit RandomStream(kernels::Philox start) : start_(start) {}

  kernels::Philox reserve(uint64_t blocks) { return start_.skipped(used_.fetch_add(blocks)); }

 private:
  kernels::Philox start_;
  std::atomic<uint64_t> used_ = 0;
};

ObjectPtr make_stream(const Run& op) {
  return std::make_shared<RandomStream>(
      seeded_stream(op.attr<int64_t>("seed"), op.attr<int64_t>("seed2")));
}

kernels::Philox node_stream(Run& op, uint64_t blocks) {
  // Nodes of different functions may have one name, so the seeds are part of the key.
  const std::string& key = op.prepared([&] {
    return resource_key(op.node(),
                        fmt::format("{} {} {}", RandomStream::kKind, op.attr<int64_t>("seed"),
                                    op.attr<int64_t>("seed2")));
  });
  const ObjectPtr stream =
      op.environment().resources().find_or_create(key, [&] { return make_stream(op); });
  return static_cast<RandomStream&>(*stream).reserve(blocks);
}

template <void (*Sample)(Run&, RandomSource)>
constexpr OpDef stateful(std::string_view schema, void (*infer)(Infer&) = infer_sampled_shape) {
  return {.schema = schema,
          .infer = infer,
          .run = run_sampler<Sample, node_stream>,
          .effect = Effect::kRandom};
}

}  // namespace

void register_random_ops(OpRegistry& registry) {
  registry.add({
      stateful<sample_uniform>("RandomUniform(shape: T) -> (output: dtype) "
                               "where seed: int = 0, seed2: int = 0, dtype: floating, T: index"),
      stateful<sample_normal>("RandomStandardNormal(shape: T) -> (output: dtype) "
                              "where seed: int = 0, seed2: int = 0, dtype: floating, T: index"),
      stateful<sample_truncated_normal>(
          "TruncatedNormal(shape: T) -> (output: dtype) "
          "where seed: int = 0, seed2: int = 0, dtype: floating, T: index"),
      stateful<sample_bounded_integers>(
          "RandomUniformInt(shape: T, minval: Tout, maxval: Tout) -> (output: Tout) "
          "where seed: int = 0, seed2: int = 0, Tout: index, T: index",
          infer_bounded_integers),
      stateful<sample_multinomial>(
          "Multinomial(logits: T, num_samples: int32) -> (output: output_dtype) "
          "where seed: int = 0, seed2: int = 0, T: real, output_dtype: index = int64",
          infer_multinomial),
      stateful<shuffle_rows>(
          "RandomShuffle(value: T) -> (output: T) where seed: int = 0, seed2: int = 0, T: type",
          infer_same_shape),
  });
}

}  // namespace tenon::core
