#include "tenon/random.h"

#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "ops/emit/graph_builder.h"
#include "tenon/math.h"

namespace tenon {
namespace {

using core::emit;

/// TensorFlow takes two zero seeds to mean no seed. `seed2` is 1 so that a seed of 0 is repeatable.
core::Attrs seeded(std::optional<int64_t> seed) {
  return seed ? core::Attrs{{"seed", *seed}, {"seed2", 1}} : core::Attrs{};
}

Value standard(std::string_view op, const Value& shape, DType dtype, std::optional<int64_t> seed) {
  core::Attrs attrs = seeded(seed);
  attrs.set("dtype", dtype);
  return emit(op, {shape}, attrs);
}

Value parameter(const Value& shape, const Operand& operand, DType dtype) {
  return core::to_value(core::GraphBuilder::of(shape), operand, dtype);
}

}  // namespace

Value random_uniform(const Value& shape, const UniformOptions& options) {
  const Value low = parameter(shape, options.low, options.dtype);
  const Value high = parameter(shape, options.high, options.dtype);
  if (kInteger.contains(options.dtype)) {
    return emit("RandomUniformInt", {shape, low, high}, seeded(options.seed));
  }
  return standard("RandomUniform", shape, options.dtype, options.seed) * (high - low) + low;
}

Value random_normal(const Value& shape, const NormalOptions& options) {
  const Value mean = parameter(shape, options.mean, options.dtype);
  const Value stddev = parameter(shape, options.stddev, options.dtype);
  return standard("RandomStandardNormal", shape, options.dtype, options.seed) * stddev + mean;
}

Value random_bernoulli(const Value& shape, const BernoulliOptions& options) {
  const DType dtype = options.dtype == f64 ? f64 : f32;
  const Value drawn = standard("RandomUniform", shape, dtype, options.seed);
  return cast(drawn < parameter(shape, options.probability, dtype), options.dtype);
}

Value random_uniform(Graph graph, const Shape& shape, const UniformOptions& options) {
  return random_uniform(core::shape_constant(graph, shape), options);
}

Value random_normal(Graph graph, const Shape& shape, const NormalOptions& options) {
  return random_normal(core::shape_constant(graph, shape), options);
}

Value random_bernoulli(Graph graph, const Shape& shape, const BernoulliOptions& options) {
  return random_bernoulli(core::shape_constant(graph, shape), options);
}

Value random_choice(const Value& x, int64_t count, const ChoiceOptions& options) {
  const core::Extent length(x, options.axis);
  const bool has_enough = !length.is_known() || length.number() >= (options.replace ? 1 : count);
  require(count >= 0 && has_enough, "cannot draw {} slices from axis {} of the shape {}", count,
          options.axis, x.shape());
  core::GraphBuilder& builder = core::GraphBuilder::of(x);
  Value positions;
  if (options.replace) {
    positions = emit_all(builder, "RandomUniformInt", {Ints{count}, 0, length.operand()},
                         seeded(options.seed))[0];
  } else {
    const Value all = emit_all(builder, "Range", {0, length.operand(), 1})[0];
    const Value shuffled = emit("RandomShuffle", {all}, seeded(options.seed));
    positions = emit("Slice", {shuffled, Ints{0}, Ints{count}});
  }
  return emit("GatherV2", {x, positions, options.axis});
}

}  // namespace tenon
