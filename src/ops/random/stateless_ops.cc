// Random ops whose result is a function of a seed, or of a key and a counter.
#include "ops/backward.h"
#include "ops/family.h"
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
  require(seed.shape() == Shape{2}, "the seed must have the shape [2], but has {}", seed.shape());
  const Ints halves = to_ints(seed);
  Philox mixer(0x02461E293EC8F720, halves[0], halves[1]);
  return {.key = mixer.next64(), .counter_high = mixer.next64()};
}

template <int Input>
Philox seeded_stream(Run& op, uint64_t /*blocks*/) {
  const ScrambledSeed seed = scramble(op.input(Input));
  return {seed.key, 0, seed.counter_high};
}

Philox keyed_stream(Run& op, uint64_t /*blocks*/) {
  const Tensor& key = op.input(1);
  const Tensor& counter = op.input(2);
  require(key.shape() == Shape{1}, "the key must have the shape [1], but has {}", key.shape());
  require(counter.rank() == 1 && counter.size() >= 2,
          "the counter must be a vector of two numbers or more, but has the shape {}",
          counter.shape());
  const int32_t algorithm = op.input(3).item<int32_t>();
  require(algorithm == kPhilox || algorithm == kAutoSelect,
          "the random algorithm must be Philox (1) or automatic (3), but is {}", algorithm);
  return {key.item<uint64_t>(), counter.data<uint64_t>()[0], counter.data<uint64_t>()[1]};
}

void infer_key_counter(Infer& op) {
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

template <void (*Sample)(Run&, RandomSource), RandomSource Source>
constexpr OpDef stateless(std::string_view schema, void (*infer)(Infer&) = infer_sampled_shape) {
  return {
      .schema = schema, .infer = infer, .run = run_sampler<Sample, Source>, .native_halves = true};
}

constexpr OpDef kShuffle{
    .schema =
        "StatelessShuffle(value: T, key: uint64, counter: uint64, alg: int32) -> (output: T) "
        "where T: type",
    .infer = infer_same_shape,
    .run = run_sampler<shuffle_rows, keyed_stream>,
    .vjp = [](Vjp& op) { pull_back_copies(op, 0, {0}); },
};

}  // namespace

void register_stateless_ops(OpRegistry& registry) {
  registry.add({
      kGetAlg,
      key_counter("StatelessRandomGetKeyCounter(seed: Tseed) -> (key: uint64, counter: uint64) "
                  "where Tseed: index = int64"),
      key_counter("StatelessRandomGetKeyCounterAlg(seed: Tseed) -> "
                  "(key: uint64, counter: uint64, alg: int32) where Tseed: index = int64"),
      stateless<sample_uniform, keyed_stream>(
          "StatelessRandomUniformV2(shape: Tshape, key: uint64, counter: uint64, alg: int32) -> "
          "(output: dtype) where dtype: floating = float32, Tshape: index = int32"),
      stateless<sample_normal, keyed_stream>(
          "StatelessRandomNormalV2(shape: Tshape, key: uint64, counter: uint64, alg: int32) -> "
          "(output: dtype) where dtype: floating = float32, Tshape: index = int32"),
      stateless<sample_truncated_normal, keyed_stream>(
          "StatelessTruncatedNormalV2(shape: Tshape, key: uint64, counter: uint64, alg: int32) -> "
          "(output: dtype) where dtype: floating = float32, Tshape: index = int32"),
      stateless<sample_bounded_integers, keyed_stream>(
          "StatelessRandomUniformIntV2(shape: Tshape, key: uint64, counter: uint64, alg: int32, "
          "minval: dtype, maxval: dtype) -> (output: dtype) "
          "where dtype: index, Tshape: index = int32",
          infer_bounded_integers),
      stateless<sample_all_integers, keyed_stream>(
          "StatelessRandomUniformFullIntV2(shape: Tshape, key: uint64, counter: uint64, "
          "alg: int32) -> (output: dtype) "
          "where dtype: index | uint32 | uint64 = uint64, Tshape: index = int32"),
      kShuffle,
      stateless<sample_uniform, seeded_stream<1>>(
          "StatelessRandomUniform(shape: T, seed: Tseed) -> (output: dtype) "
          "where dtype: floating = float32, T: index = int32, Tseed: index = int64"),
      stateless<sample_normal, seeded_stream<1>>(
          "StatelessRandomNormal(shape: T, seed: Tseed) -> (output: dtype) "
          "where dtype: floating = float32, T: index = int32, Tseed: index = int64"),
      stateless<sample_truncated_normal, seeded_stream<1>>(
          "StatelessTruncatedNormal(shape: T, seed: Tseed) -> (output: dtype) "
          "where dtype: floating = float32, T: index = int32, Tseed: index = int64"),
      stateless<sample_bounded_integers, seeded_stream<1>>(
          "StatelessRandomUniformInt(shape: T, seed: Tseed, minval: dtype, maxval: dtype) -> "
          "(output: dtype) where dtype: index, T: index, Tseed: index = int64",
          infer_bounded_integers),
      stateless<sample_multinomial, seeded_stream<2>>(
          "StatelessMultinomial(logits: T, num_samples: int32, seed: Tseed) -> "
          "(output: output_dtype) where T: real, Tseed: index = int64, output_dtype: index = int64",
          infer_multinomial),
  });
}

}  // namespace tenon::core
