// Random ops whose result is a function of a seed, or of a key and a counter.
#include "ops/backward.h"
#include "ops/family.h"
#include "ops/random/rejection.h"
#include "ops/random/sampling.h"

namespace tenon::core {
namespace {

using kernels::Philox;

// TensorFlow's numbers for algorithms.
constexpr int32_t kPhilox = 1;
constexpr int32_t kAutoSelect = 3;

struct ScrambledSeed {
  uint64_t key;
  uint64_t counter_high;
};

// Spreads the seed's bits, so that similar seeds give unrelated streams.
ScrambledSeed scramble(const Tensor& seed) {
  const Ints halves = to_ints(seed);
  Philox mixer(0x02461E293EC8F720, halves[0], halves[1]);
  return {.key = mixer.next64(), .counter_high = mixer.next64()};
}

/// Where an op's stream comes from: a seed, or a key, a counter and an algorithm.
template <int kInput>
struct Seeded {
  static void check(const Infer& op) {
    require(compatible(op.shape(kInput), {2}), "the seed must have the shape [2], but has {}",
            op.shape(kInput));
  }

  static Philox stream(Run& op, uint64_t /*blocks*/) {
    const ScrambledSeed seed = scramble(op.input(kInput));
    return {seed.key, 0, seed.counter_high};
  }
};

struct Keyed {
  static void check(const Infer& op) {
    require(compatible(op.shape(1), {1}), "the key must have the shape [1], but has {}",
            op.shape(1));
    const Shape& counter = op.shape(2);
    require(compatible(counter, {kUnknown}) && (counter[0] == kUnknown || counter[0] >= 2),
            "the counter must be a vector of two numbers or more, but has the shape {}", counter);
    const int64_t algorithm = op.integer(3).value_or(kPhilox);
    require(algorithm == kPhilox || algorithm == kAutoSelect,
            "the random algorithm must be Philox (1) or automatic (3), but is {}", algorithm);
  }

  static Philox stream(Run& op, uint64_t /*blocks*/) {
    const uint64_t* counter = op.input(2).data<uint64_t>();
    return {op.input(1).item<uint64_t>(), counter[0], counter[1]};
  }
};

void infer_key_counter(Infer& op) {
  Seeded<0>::check(op);
  op.set_output(0, {1});
  op.set_output(1, {2});
  if (op.output_count() > 2) op.set_output(2, {});
}

void run_key_counter(Run& op) {
  const ScrambledSeed seed = scramble(op.input(0));
  op.set_output(0, Tensor::of<uint64_t>({1}, {seed.key}));
  op.set_output(1, Tensor::of<uint64_t>({2}, {0, seed.counter_high}));
  if (op.output_count() > 2) op.set_output(2, Tensor::scalar(kPhilox));
}

constexpr OpDef key_counter(std::string_view schema) {
  return {.schema = schema, .infer = infer_key_counter, .run = run_key_counter};
}

constexpr OpDef kGetAlg{
    .schema = "StatelessRandomGetAlg() -> (alg: int32)",
    .infer = infer_scalars,
    .run = [](Run& op) { op.set_output(0, Tensor::scalar(kPhilox)); },
};

template <void (*Sample)(Run&, RandomSource), class Source,
          void (*InferShape)(Infer&) = infer_sampled_shape>
constexpr OpDef stateless(std::string_view schema, void (*vjp)(Vjp&) = nullptr) {
  const auto infer = [](Infer& op) {
    Source::check(op);
    InferShape(op);
  };
  return {.schema = schema,
          .infer = infer,
          .run = run_sampler<Sample, Source::stream>,
          .native_halves = true,
          .vjp = vjp};
}

}  // namespace

void register_stateless_ops(OpRegistry& registry) {
  registry.add({
      kGetAlg,
      key_counter("StatelessRandomGetKeyCounter(seed: Tseed) -> (key: uint64, counter: uint64) "
                  "where Tseed: index = int64"),
      key_counter("StatelessRandomGetKeyCounterAlg(seed: Tseed) -> "
                  "(key: uint64, counter: uint64, alg: int32) where Tseed: index = int64"),
      stateless<sample_uniform, Keyed>(
          "StatelessRandomUniformV2(shape: Tshape, key: uint64, counter: uint64, alg: int32) -> "
          "(output: dtype) where dtype: floating = float32, Tshape: index = int32"),
      stateless<sample_normal, Keyed>(
          "StatelessRandomNormalV2(shape: Tshape, key: uint64, counter: uint64, alg: int32) -> "
          "(output: dtype) where dtype: floating = float32, Tshape: index = int32"),
      stateless<sample_truncated_normal, Keyed>(
          "StatelessTruncatedNormalV2(shape: Tshape, key: uint64, counter: uint64, alg: int32) -> "
          "(output: dtype) where dtype: floating = float32, Tshape: index = int32"),
      stateless<sample_bounded_integers, Keyed, infer_bounded_integers>(
          "StatelessRandomUniformIntV2(shape: Tshape, key: uint64, counter: uint64, alg: int32, "
          "minval: dtype, maxval: dtype) -> (output: dtype) "
          "where dtype: index, Tshape: index = int32"),
      stateless<sample_all_integers, Keyed>(
          "StatelessRandomUniformFullIntV2(shape: Tshape, key: uint64, counter: uint64, "
          "alg: int32) -> (output: dtype) "
          "where dtype: index | uint32 | uint64 = uint64, Tshape: index = int32"),
      stateless<shuffle_rows, Keyed, infer_same_shape>(
          "StatelessShuffle(value: T, key: uint64, counter: uint64, alg: int32) -> (output: T) "
          "where T: type",
          [](Vjp& op) { pull_back_copies(op, 0, {0}); }),
      stateless<sample_uniform, Seeded<1>>(
          "StatelessRandomUniform(shape: T, seed: Tseed) -> (output: dtype) "
          "where dtype: floating = float32, T: index = int32, Tseed: index = int64"),
      stateless<sample_normal, Seeded<1>>(
          "StatelessRandomNormal(shape: T, seed: Tseed) -> (output: dtype) "
          "where dtype: floating = float32, T: index = int32, Tseed: index = int64"),
      stateless<sample_truncated_normal, Seeded<1>>(
          "StatelessTruncatedNormal(shape: T, seed: Tseed) -> (output: dtype) "
          "where dtype: floating = float32, T: index = int32, Tseed: index = int64"),
      stateless<sample_bounded_integers, Seeded<1>, infer_bounded_integers>(
          "StatelessRandomUniformInt(shape: T, seed: Tseed, minval: dtype, maxval: dtype) -> "
          "(output: dtype) where dtype: index, T: index, Tseed: index = int64"),
      stateless<sample_multinomial, Seeded<2>, infer_multinomial>(
          "StatelessMultinomial(logits: T, num_samples: int32, seed: Tseed) -> "
          "(output: output_dtype) where T: real, Tseed: index = int64, "
          "output_dtype: index = int64"),
      stateless<sample_gamma, Keyed, infer_whole_shape>(
          "StatelessRandomGammaV3(shape: shape_dtype, key: uint64, counter: uint64, alg: int32, "
          "alpha: dtype) -> (output: dtype) where dtype: floating, shape_dtype: index = int32"),
      stateless<sample_gamma, Seeded<1>, infer_whole_shape>(
          "StatelessRandomGammaV2(shape: T, seed: Tseed, alpha: dtype) -> (output: dtype) "
          "where dtype: floating, T: index, Tseed: index = int64"),
      stateless<sample_poisson, Seeded<1>, infer_whole_shape>(
          "StatelessRandomPoisson(shape: T, seed: Tseed, lam: Rtype) -> (output: dtype) where "
          "Rtype: floating | index, dtype: floating | index, T: index, Tseed: index = int64"),
  });
}

}  // namespace tenon::core
