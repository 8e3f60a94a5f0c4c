#include "tenon/modules.h"

#include <numeric>
#include <utility>

#include "layers/shaping.h"
#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "ops/emit/graph_builder.h"
#include "tenon/array.h"
#include "tenon/creation.h"
#include "tenon/math.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

int64_t positive(int64_t size, std::string_view name) {
  require(size > 0, "{} must be above 0, not {}", name, size);
  return size;
}

Value add_filled(const Parameters& parameters, const std::string& name, int64_t size, double value,
                 const VariableOptions& options = {}) {
  return parameters.add(name, {positive(size, "features")}, constant_initializer(value), options);
}

Value add_kernel(const Parameters& parameters, const Shape& shape, const WeightOptions& options) {
  return parameters.add("kernel", shape,
                        options.initializer ? options.initializer : glorot_uniform());
}

Value add_bias(const Parameters& parameters, int64_t size, const WeightOptions& options) {
  return options.use_bias ? add_filled(parameters, "bias", size, 0) : Value();
}

/// Broadcasting would let a wrong size through.
void check_features(const Value& x, const Value& weight, int axis, std::string_view layer) {
  const int64_t given = with_rank_at_least(x.shape(), 1, "a layer's input")[-1];
  const int64_t wanted = weight.shape()[axis];
  require(given == kUnknown || wanted == kUnknown || given == wanted,
          "this {} takes {} features on the last axis, but its input has the shape {}", layer,
          wanted, x.shape());
}

/// Moves a variable a little towards `target`, in place, so that a layer may be called twice.
Value move_towards(const Value& variable, const Value& target, double momentum) {
  const std::optional<Value> handle = core::variable_behind(variable);
  require(handle && handle->dtype() == DType::kResource,
          "a batch norm's moving statistics must be variables in training");
  return core::emit("AssignSubVariableOp",
                    {*handle, stop_gradient(variable - target) * (1 - momentum)});
}

CellWeights add_cell_weights(const Parameters& parameters, int64_t inputs, int64_t units,
                             int64_t gates, const Initializer& bias) {
  const int64_t width = gates * positive(units, "units");
  return {add_kernel(parameters, {positive(inputs, "inputs"), width}, {}),
          parameters.add("recurrent_kernel", {units, width}, orthogonal()),
          parameters.add("bias", {width}, bias)};
}

std::vector<Value> run_cell(const Cell& cell, const CellWeights& weights, size_t state_size,
                            const Value& x, std::vector<Value> initial,
                            const RecurrentOptions& options) {
  with_rank(x.shape(), 3, "a recurrent layer's input");
  check_features(x, weights.kernel, 0, "recurrent layer");
  if (initial.empty()) {
    const core::Extents sizes{core::Extent(x, 0), core::Extent(weights.recurrent_kernel, 0)};
    const Value zero = core::to_value(core::GraphBuilder::of(x), 0, x.dtype());
    initial.assign(state_size,
                   core::with_shape(core::emit("Fill", {core::to_operand(sizes), zero}),
                                    {x.shape()[0], weights.recurrent_kernel.shape()[0]}));
  }
  require(initial.size() == state_size, "the initial state must be {} values, not {}", state_size,
          initial.size());
  return recurrent(cell, x, initial, options);
}

}  // namespace

Dense::Dense(const Parameters& parameters, int64_t inputs, int64_t units,
             const WeightOptions& options)
    : kernel(
          add_kernel(parameters, {positive(inputs, "inputs"), positive(units, "units")}, options)),
      bias(add_bias(parameters, units, options)) {}

Value Dense::operator()(const Value& x) const {
  check_features(x, kernel, 0, "dense layer");
  return dense(x, kernel, bias);
}

Conv::Conv(const Parameters& parameters, int64_t inputs, int64_t filters, const Ints& window,
           ConvOptions conv_options, const WeightOptions& options)
    : steps(std::move(conv_options)) {
  require(!window.empty() && window.size() <= 3, "window must have 1, 2 or 3 sizes, not {}",
          window.size());
  for (const int64_t size : window) positive(size, "each size of window");
  const Shape channels{positive(inputs, "inputs"), positive(filters, "filters")};
  kernel = add_kernel(parameters, concat(Shape(window), channels), options);
  bias = add_bias(parameters, filters, options);
}

Value Conv::operator()(const Value& x) const {
  check_features(x, kernel, -2, "convolution");
  const Value y = conv(x, kernel, steps);
  return bias.is_valid() ? core::emit("BiasAdd", {y, bias}) : y;
}

Embedding::Embedding(const Parameters& parameters, int64_t count, int64_t features,
                     const Initializer& initializer)
    : table(parameters.add("table", {positive(count, "count"), positive(features, "features")},
                           initializer ? initializer : uniform_initializer())) {}

Value Embedding::operator()(const Value& ids) const { return embedding(ids, table); }

LayerNorm::LayerNorm(const Parameters& parameters, int64_t features)
    : scale(add_filled(parameters, "scale", features, 1)),
      offset(add_filled(parameters, "offset", features, 0)) {}

Value LayerNorm::operator()(const Value& x) const {
  check_features(x, scale, 0, "layer norm");
  return layer_norm(x, {.scale = scale, .offset = offset, .epsilon = epsilon});
}

BatchNorm::BatchNorm(const Parameters& parameters, int64_t features)
    : scale(add_filled(parameters, "scale", features, 1)),
      offset(add_filled(parameters, "offset", features, 0)),
      moving_mean(add_filled(parameters, "moving_mean", features, 0, {.trainable = false})),
      moving_variance(
          add_filled(parameters, "moving_variance", features, 1, {.trainable = false})) {}

Value BatchNorm::operator()(const Value& x, bool training) const {
  check_features(x, scale, 0, "batch norm");
  const NormalizationOptions options{.scale = scale, .offset = offset, .epsilon = epsilon};
  if (!training) return batch_norm(x, moving_mean, moving_variance, options);
  require(momentum >= 0 && momentum < 1, "momentum must be at least 0 and below 1, not {}",
          momentum);
  const int rank = core::known_rank(x, "a batch norm");
  require(rank >= 2, "a batch norm needs a batch, but its input has the shape {}", x.shape());
  Ints axes(rank - 1);
  std::iota(axes.begin(), axes.end(), 0);
  const Value center = mean(x, {axes});
  const Value variance = mean(square(x - center), {axes});
  const std::vector<Value> moves{move_towards(moving_mean, center, momentum),
                                 move_towards(moving_variance, variance, momentum)};
  const Value y = batch_norm(x, center, variance, options);
  return core::emit_all(core::GraphBuilder::of(y), "Identity", {y}, {}, moves)[0];
}

MultiHeadAttention::MultiHeadAttention(const Parameters& parameters, int64_t features,
                                       int64_t head_count, const WeightOptions& options)
    : heads(positive(head_count, "heads")) {
  require(positive(features, "features") % heads == 0,
          "{} features cannot be shared out among {} heads", features, heads);
  query = Dense(parameters / "query", features, features, options);
  key = Dense(parameters / "key", features, features, options);
  value = Dense(parameters / "value", features, features, options);
  output = Dense(parameters / "output", features, features, options);
}

Value MultiHeadAttention::operator()(const Value& x, const AttendOptions& options) const {
  const auto in_heads = [&](const Dense& projection, const Value& input) {
    with_rank(input.shape(), 3, "an attention layer's input");
    const int64_t features = projection.kernel.shape()[1];
    require(heads > 0 && features > 0 && features % heads == 0,
            "{} features cannot be shared out among {} heads", features, heads);
    return core::reshaped(projection(input), {core::Extent(input, 0), core::Extent(input, 1), heads,
                                              features / heads});
  };
  const Value& context = options.context.is_valid() ? options.context : x;
  const Value queries = in_heads(query, x);
  const Value keys = in_heads(key, context);
  Value mask = options.mask;
  if (options.causal) {
    const Value past = causal_mask(queries, keys);
    mask = mask.is_valid() ? logical_and(mask, past) : past;
  }
  const Value attended = attention(queries, keys, in_heads(value, context), {.mask = mask});
  return output(core::reshaped(
      attended, {core::Extent(x, 0), core::Extent(x, 1), core::Extent(output.kernel, 0)}));
}

Lstm::Lstm(const Parameters& parameters, int64_t inputs, int64_t units) {
  // The forget gate starts open, so that early gradients reach far back.
  const auto bias = [units](const Graph& graph, const Shape&, int64_t) {
    return concatenate({zeros(graph, {units}), ones(graph, {units}), zeros(graph, {2 * units})});
  };
  weights = add_cell_weights(parameters, inputs, units, 4, bias);
}

std::vector<Value> Lstm::operator()(const Value& x, const std::vector<Value>& initial,
                                    const RecurrentOptions& options) const {
  return run_cell(lstm_cell(weights), weights, 2, x, initial, options);
}

Gru::Gru(const Parameters& parameters, int64_t inputs, int64_t units)
    : weights(add_cell_weights(parameters, inputs, units, 3, constant_initializer(0))) {
  weights.recurrent_bias = add_filled(parameters, "recurrent_bias", 3 * units, 0);
}

std::vector<Value> Gru::operator()(const Value& x, const std::vector<Value>& initial,
                                   const RecurrentOptions& options) const {
  return run_cell(gru_cell(weights), weights, 1, x, initial, options);
}

}  // namespace tenon
