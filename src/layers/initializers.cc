#include "tenon/initializers.h"

#include <cmath>

#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "tenon/array.h"
#include "tenon/creation.h"
#include "tenon/math.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

/// Stateless ops keep no place in a stream, so making a model twice gives the same weights.
Value drawn(std::string_view op, Graph& graph, const Shape& shape, int64_t seed) {
  return core::emit(op, {core::shape_constant(graph, shape), Tensor::of({2}, Ints{seed, 1})},
                    {{"dtype", f32}});
}

Value drawn_evenly(Graph& graph, const Shape& shape, int64_t seed, double limit) {
  return drawn("StatelessRandomUniform", graph, shape, seed) * (2 * limit) - limit;
}

void check_spread(double spread, std::string_view name) {
  require(spread >= 0, "{} must be at least 0, not {}", name, spread);
}

enum class Fan : uint8_t { kInputs, kMean };
enum class Distribution : uint8_t { kUniform, kNormal };

double fan_of(const Shape& shape, Fan fan) {
  require(shape.is_known(), "an initializer needs a known shape, not {}", shape);
  if (shape.rank() < 2) return static_cast<double>(shape.element_count());
  const auto field = static_cast<double>(subshape(shape, 0, -2).element_count());
  return field * static_cast<double>(shape[-2] + shape[fan == Fan::kMean ? -1 : -2]) / 2;
}

Initializer variance_scaling(double scale, Fan fan, Distribution distribution) {
  return [=](Graph graph, const Shape& shape, int64_t seed) {
    // Of a unit normal distribution that is cut off at two standard deviations.
    constexpr double kTruncatedStddev = 0.87962566103423978;
    const double stddev = std::sqrt(scale / std::max(1.0, fan_of(shape, fan)));
    return distribution == Distribution::kUniform
               ? drawn_evenly(graph, shape, seed, std::sqrt(3.0) * stddev)
               : drawn("StatelessTruncatedNormal", graph, shape, seed) *
                     (stddev / kTruncatedStddev);
  };
}

}  // namespace

Initializer constant_initializer(double value) {
  return [=](const Graph& graph, const Shape& shape, int64_t) { return full(graph, shape, value); };
}

Initializer normal_initializer(double stddev) {
  check_spread(stddev, "stddev");
  return [=](Graph graph, const Shape& shape, int64_t seed) {
    return drawn("StatelessRandomNormal", graph, shape, seed) * stddev;
  };
}

Initializer uniform_initializer(double limit) {
  check_spread(limit, "limit");
  return [=](Graph graph, const Shape& shape, int64_t seed) {
    return drawn_evenly(graph, shape, seed, limit);
  };
}

Initializer glorot_uniform() { return variance_scaling(1, Fan::kMean, Distribution::kUniform); }
Initializer glorot_normal() { return variance_scaling(1, Fan::kMean, Distribution::kNormal); }
Initializer he_uniform() { return variance_scaling(2, Fan::kInputs, Distribution::kUniform); }
Initializer he_normal() { return variance_scaling(2, Fan::kInputs, Distribution::kNormal); }
Initializer lecun_normal() { return variance_scaling(1, Fan::kInputs, Distribution::kNormal); }

Initializer orthogonal(double gain) {
  return [=](Graph graph, const Shape& shape, int64_t seed) {
    require(shape.is_known() && shape.rank() >= 2,
            "an orthogonal weight needs two known axes or more, not the shape {}", shape);
    const int64_t rows = subshape(shape, 0, -1).element_count();
    const int64_t columns = shape[-1];
    const Shape tall{std::max(rows, columns), std::min(rows, columns)};
    const std::vector<Value> factors =
        core::emit_all("Qr", {drawn("StatelessRandomNormal", graph, tall, seed)});
    // Without these signs, some orthogonal matrices would be likelier than others.
    const Value q =
        factors[0] * where(core::emit("DiagPart", {factors[1]}) < 0, full(graph, {}, -gain), gain);
    return reshape(rows < columns ? transpose(q) : q, shape);
  };
}

}  // namespace tenon
