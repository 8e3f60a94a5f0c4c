// Optimisers, schedules, losses, initializers, and the layers that hold their weights.
#include "builders.h"
#include "ops/emit/emit.h"
#include "ops/state/trainable.h"
#include "tenon/losses.h"
#include "tenon/modules.h"
#include "tenon/train.h"

namespace tenon::python {
namespace {

using OptionalValue = const std::optional<Value>&;
using Clip = std::optional<double>;

/// From an operand, or from a function of a list that holds the step, which is borrowed.
LearningRate to_learning_rate(nb::handle rate) {
  if (PyCallable_Check(rate.ptr()) == 0) return to_operand(rate);
  return Schedule([code = to_callable(rate)](const Value& step) { return code({step}).at(0); });
}

void add_optimizers(Builders& to) {
  using State = const OptimizerState&;
  to.builder("trainable_variables", trainable_variables);
  to.helper("is_trainable", [](const Value& value) {
    const std::optional<Value> handle = core::variable_behind(value);
    return !handle || core::is_trainable(core::producer_of(*handle));
  });
  to.builder("minimize", minimize);
  to.builder("apply_gradients", apply_gradients);
  to.builder("global_norm", global_norm);
  to.builder("clip_by_global_norm", clip_by_global_norm);
  to.helper("optimizer_state", [] { return OptimizerState(); });
  to.helper("sgd", [](nb::handle rate, State state, Clip clip, double momentum, bool nesterov,
                      bool lazy) {
    return momentum == 0
               ? Optimizer(Sgd{to_learning_rate(rate), state, clip})
               : Optimizer(Momentum{to_learning_rate(rate), momentum, nesterov, state, clip, lazy});
  });
  to.helper("adagrad", [](nb::handle rate, State state, Clip clip, double first) {
    return Optimizer(Adagrad{to_learning_rate(rate), first, state, clip});
  });
  to.helper("rms_prop", [](nb::handle rate, State state, Clip clip, double decay, double momentum,
                           double epsilon, bool lazy) {
    return Optimizer(RmsProp{to_learning_rate(rate), decay, momentum, epsilon, state, clip, lazy});
  });
  to.helper("adam", [](nb::handle rate, State state, Clip clip, double beta1, double beta2,
                       double epsilon, bool lazy) {
    return Optimizer(Adam{to_learning_rate(rate), beta1, beta2, epsilon, state, clip, lazy});
  });
  // `keep` gives back its list of one variable if that decays, and else an empty list.
  to.helper("adam_w", [](nb::handle rate, State state, Clip clip, double decay, double beta1,
                         double beta2, double epsilon, const Callable& keep) {
    const auto decays = [keep](const Value& variable) { return !keep({variable}).empty(); };
    return Optimizer(
        AdamW{to_learning_rate(rate), decay, beta1, beta2, epsilon, decays, state, clip});
  });
}

void add_schedules(Builders& to) {
  to.helper("linear_schedule", linear_schedule);
  to.helper("exponential_decay", [](double first, double factor, int64_t period, bool staircase) {
    return exponential_decay(first, factor, period, {staircase});
  });
  to.helper("cosine_decay", [](double peak, int64_t steps, int64_t warmup, double last) {
    return cosine_decay(peak, steps, {warmup, last});
  });
  to.helper("piecewise_constant", piecewise_constant);
  to.builder("rate_at", [](const Schedule& schedule, const Value& step) { return schedule(step); });
}

void add_losses(Builders& to) {
  to.table<Value(const Value&, const Operand&)>({{"absolute_error", absolute_error},
                                                 {"binary_cross_entropy", binary_cross_entropy},
                                                 {"cosine_similarity", cosine_similarity},
                                                 {"hinge_loss", hinge_loss},
                                                 {"kl_divergence", kl_divergence},
                                                 {"squared_error", squared_error}});
  to.builder("huber_loss", huber_loss);
}

void add_initializers(Builders& to) {
  to.table<Initializer(double)>({{"constant_initializer", constant_initializer},
                                 {"normal_initializer", normal_initializer},
                                 {"orthogonal", orthogonal},
                                 {"uniform_initializer", uniform_initializer}});
  to.table<Initializer()>({{"glorot_normal", glorot_normal},
                           {"glorot_uniform", glorot_uniform},
                           {"he_normal", he_normal},
                           {"he_uniform", he_uniform},
                           {"lecun_normal", lecun_normal}});
  to.helper("fixed_initializer", [](const Value& first) {
    return Initializer([first](const Graph&, const Shape&, int64_t) { return first; });
  });
  to.builder("initialize",
             [](const Initializer& initializer, const Graph& graph, const Shape& shape,
                int64_t seed) { return initializer(graph, shape, seed); });
}

// A layer crosses as a list of its weights, which Python holds so that `grad` can swap them.

using Weights = std::vector<std::optional<Value>>;

Weights listed(const Values& values) {
  Weights weights;
  for (const Value& value : values) {
    weights.push_back(value.is_valid() ? std::optional(value) : std::nullopt);
  }
  return weights;
}

Weights listed(const CellWeights& cell) {
  return listed(Values{cell.kernel, cell.recurrent_kernel, cell.bias, cell.recurrent_bias});
}

/// Sets these fields of a layer from the list.
void fill(std::initializer_list<Value*> fields, const Weights& weights) {
  for (size_t i = 0; Value* field : fields) *field = weights.at(i++).value_or(Value());
}

void add_layer_makers(Builders& to) {
  using P = const Parameters&;
  using Choice = const std::optional<Initializer>&;
  to.helper("parameters", [](const Graph& graph, std::optional<int64_t> seed, DType dtype) {
    return Parameters(graph, {seed, dtype});
  });
  to.helper("scope", [](P all, const std::string& name) { return all / name; });
  to.helper("add_parameter",
            [](P all, const std::string& name, const Shape& shape, const Initializer& initializer,
               bool trainable) { return all.add(name, shape, initializer, {trainable}); });
  to.helper("make_dense", [](P all, int64_t inputs, int64_t units, bool bias, Choice first) {
    const Dense layer(all, inputs, units, {bias, first.value_or(nullptr)});
    return listed(Values{layer.kernel, layer.bias});
  });
  to.helper("make_conv", [](P all, int64_t inputs, int64_t filters, const Numbers& window,
                            bool bias, Choice first) {
    const Conv layer(all, inputs, filters, window, {}, {bias, first.value_or(nullptr)});
    return listed(Values{layer.kernel, layer.bias});
  });
  to.helper("make_embedding", [](P all, int64_t count, int64_t features, Choice first) {
    return Embedding(all, count, features, first.value_or(nullptr)).table;
  });
  to.helper("make_layer_norm", [](P all, int64_t features) {
    const LayerNorm layer(all, features);
    return Values{layer.scale, layer.offset};
  });
  to.helper("make_batch_norm", [](P all, int64_t features) {
    const BatchNorm layer(all, features);
    return Values{layer.scale, layer.offset, layer.moving_mean, layer.moving_variance};
  });
  to.helper("make_attention", [](P all, int64_t features, int64_t heads, bool bias, Choice first) {
    const MultiHeadAttention layer(all, features, heads, {bias, first.value_or(nullptr)});
    return listed(Values{layer.query.kernel, layer.query.bias, layer.key.kernel, layer.key.bias,
                         layer.value.kernel, layer.value.bias, layer.output.kernel,
                         layer.output.bias});
  });
  to.helper("make_lstm", [](P all, int64_t inputs, int64_t units) {
    return listed(Lstm(all, inputs, units).weights);
  });
  to.helper("make_gru", [](P all, int64_t inputs, int64_t units) {
    return listed(Gru(all, inputs, units).weights);
  });
}

template <class Layer>
Values apply_recurrent(const Value& x, const Weights& weights, const Values& initial,
                       OptionalValue mask, bool reverse, bool sequences) {
  Layer layer;
  CellWeights& cell = layer.weights;
  fill({&cell.kernel, &cell.recurrent_kernel, &cell.bias, &cell.recurrent_bias}, weights);
  return layer(x, initial,
               {.mask = mask.value_or(Value()), .reverse = reverse, .sequences = sequences});
}

void add_layer_calls(Builders& to) {
  using X = const Value&;
  using W = const Weights&;
  to.builder("apply_dense", [](X x, W weights) {
    Dense layer;
    fill({&layer.kernel, &layer.bias}, weights);
    return layer(x);
  });
  to.builder("apply_conv",
             [](X x, W weights, const Numbers& strides, Padding padding, const Numbers& dilations) {
               Conv layer;
               fill({&layer.kernel, &layer.bias}, weights);
               layer.steps = {strides, padding, dilations};
               return layer(x);
             });
  to.builder("apply_layer_norm", [](X x, W weights, double epsilon) {
    LayerNorm layer;
    fill({&layer.scale, &layer.offset}, weights);
    layer.epsilon = epsilon;
    return layer(x);
  });
  to.builder(
      "apply_batch_norm", [](X x, W weights, double momentum, double epsilon, bool training) {
        BatchNorm layer;
        fill({&layer.scale, &layer.offset, &layer.moving_mean, &layer.moving_variance}, weights);
        layer.momentum = momentum;
        layer.epsilon = epsilon;
        return layer(x, training);
      });
  to.builder("apply_attention", [](X x, W weights, OptionalValue context, OptionalValue mask,
                                   int64_t heads, bool causal) {
    MultiHeadAttention layer;
    fill({&layer.query.kernel, &layer.query.bias, &layer.key.kernel, &layer.key.bias,
          &layer.value.kernel, &layer.value.bias, &layer.output.kernel, &layer.output.bias},
         weights);
    layer.heads = heads;
    return layer(x, {context.value_or(Value()), mask.value_or(Value()), causal});
  });
  to.builder("apply_lstm", apply_recurrent<Lstm>);
  to.builder("apply_gru", apply_recurrent<Gru>);
}

}  // namespace

void add_training_builders(Builders& to) {
  add_optimizers(to);
  add_schedules(to);
  add_losses(to);
  add_initializers(to);
  add_layer_makers(to);
  add_layer_calls(to);
}

}  // namespace tenon::python
