// cuDNN's recurrent layers, as loops.
//
// One vector holds all the parameters. For each layer and direction it has the gates' matrices for
// the input and then those for the state, each as [units, inputs]. After all of those come the
// biases, in the same order. An LSTM's gates are input, forget, cell and output. A GRU's are reset,
// update and candidate.
#include <cmath>

#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "tenon/array.h"
#include "tenon/math.h"
#include "tenon/nn.h"
#include "transforms/composites/decompositions.h"
#include "transforms/stablehlo/scope.h"

namespace tenon::core::composite {
namespace {

/// The parameters of one layer in one direction.
struct RnnWeights {
  Value kernel;
  Value recurrent_kernel;
  Value bias;
  Value recurrent_bias;
};

class RnnStack {
 public:
  RnnStack(const Node& node, const Values& inputs)
      : mode_(node.attr<std::string>("rnn_mode")),
        gates_(mode_ == "lstm" ? 4 : (mode_ == "gru" ? 3 : 1)),
        directions_(node.attr<std::string>("direction") == "bidirectional" ? 2 : 1),
        drops_out_(node.attr<bool>("is_training") && node.attr<float>("dropout") != 0),
        parameters_(inputs[3]),
        lengths_(inputs.size() > 4 ? inputs[4] : Value()) {}

  bool has_cell_state() const { return mode_ == "lstm"; }

  /// `x` is [time, batch, features], and each of `states` [layers × directions, batch, units].
  /// Gives the last layer's outputs, and then the final states.
  Values run(Value x, const Values& states) const {
    const Extent features(x, 2);
    const int64_t count = find_count(states[0].shape(), features);
    require(count > 0 && count % directions_ == 0 && count <= kMostLayers,
            "the initial state is for {} layers and directions", count);
    if (drops_out_ && count > directions_) {
      fail(Code::kUnimplemented, "dropout between the layers is not supported");
    }
    const std::vector<RnnWeights> weights =
        unpack(count, features, find_units(Extent(states[0], 2), features, count));

    std::vector<Values> finals(states.size());
    for (int64_t first = 0; first < count; first += directions_) {
      Values outputs;
      for (int64_t i = first; i < first + directions_; ++i) {
        Values initial;
        for (const Value& state : states) {
          initial.push_back(
              emit("GatherV2", {with_shape(state, {count, kUnknown, kUnknown}), i, 0}));
        }
        const Values results = scan(x, initial, weights[i], i > first);
        outputs.push_back(results[0]);
        for (size_t s = 0; s < states.size(); ++s) finals[s].push_back(results[s + 1]);
      }
      x = directions_ == 1 ? outputs[0] : concatenate(outputs, 2);
    }
    Values results{x};
    for (const Values& parts : finals) results.push_back(stack(parts));
    return results;
  }

 private:
  static constexpr int64_t kMostLayers = 1024;

  /// The number of layers times that of directions. A plan never knows the first size of a state
  /// that is fed, and then the number of parameters tells it.
  int64_t find_count(const Shape& state, const Extent& features) const {
    if (state[0] != kUnknown) return state[0];
    const int64_t total = parameters_.shape().element_count();
    const int64_t units = state[2];
    if (total == kUnknown || units <= 0 || !features.is_known()) {
      fail(Code::kUnimplemented, "the number of layers is not known");
    }
    const auto size_for = [&](int64_t width) {
      return multiply_dims(multiply_dims(gates_, units), add_dims(width, add_dims(units, 2)));
    };
    return directions_ + (total - multiply_dims(directions_, size_for(features.number()))) /
                             size_for(multiply_dims(directions_, units));
  }

  /// An initial state that is made for each batch has no known width, and then the weights could
  /// not be cut out ahead of the runs. But the number of parameters tells it too.
  Extent find_units(const Extent& stated, const Extent& features, int64_t count) const {
    const int64_t total = parameters_.shape().element_count();
    if (stated.is_known() || !features.is_known() || total == kUnknown) return stated;
    // total / gates = a units² + b units
    const auto a = static_cast<double>(count + (count - directions_) * directions_);
    const double b =
        static_cast<double>(directions_) * static_cast<double>(features.number()) + 2.0 * count;
    const double c = static_cast<double>(total) / static_cast<double>(gates_);
    return static_cast<int64_t>(std::round((std::sqrt(b * b + 4 * a * c) - b) / (2 * a)));
  }

  std::vector<RnnWeights> unpack(int64_t count, const Extent& features, const Extent& units) const {
    const Extent rows = units * gates_;
    const auto width = [&](int64_t i) { return i < directions_ ? features : units * directions_; };
    Extents sizes;
    for (int64_t i = 0; i < count; ++i) sizes.insert(sizes.end(), {rows * width(i), rows * units});
    sizes.insert(sizes.end(), 2 * count, rows);
    const Values parts =
        emit_all("SplitV", {parameters_, to_operand(sizes), 0}, {{"num_split", 4 * count}});
    std::vector<RnnWeights> weights;
    weights.reserve(count);
    for (int64_t i = 0; i < count; ++i) {
      weights.push_back({reshape_to(parts[2 * i], {rows, width(i)}),
                         reshape_to(parts[2 * i + 1], {rows, units}), parts[2 * (count + i)],
                         parts[2 * (count + i) + 1]});
    }
    return weights;
  }

  static Value affine(const Value& x, const Value& kernel, const Value& bias) {
    return emit("BiasAdd", {emit("MatMul", {x, kernel}, {{"transpose_b", true}}), bias});
  }

  /// The next state, given the input's share of the gates.
  Values step(const Value& from_input, const Values& state, const RnnWeights& weights) const {
    const Value from_state = affine(state[0], weights.recurrent_kernel, weights.recurrent_bias);
    const auto split = [&](const Value& x) {
      return emit_all("Split", {1, x}, {{"num_split", gates_}});
    };
    if (mode_ == "gru") {
      const Values x = split(from_input);
      const Values h = split(from_state);
      const Value update = sigmoid(x[1] + h[1]);
      return {update * state[0] + (1 - update) * tanh(x[2] + sigmoid(x[0] + h[0]) * h[2])};
    }
    const Value total = from_input + from_state;
    if (mode_ != "lstm") return {mode_ == "rnn_relu" ? relu(total) : tanh(total)};
    const Values gates = split(total);
    const Value cell = sigmoid(gates[1]) * state[1] + sigmoid(gates[0]) * tanh(gates[2]);
    return {sigmoid(gates[3]) * tanh(cell), cell};
  }

  /// The outputs of one layer in one direction, and then its final state. Past the end of a
  /// sequence the state stays as it is, and the output is zero.
  Values scan(const Value& x, const Values& initial, const RnnWeights& weights,
              bool is_backward) const {
    const Extents sizes = extents_of(x, 3);
    const Value flat =
        affine(reshape_to(x, {sizes[0] * sizes[1], sizes[2]}), weights.kernel, weights.bias);
    const Value from_inputs = reshape_to(flat, {sizes[0], sizes[1], Extent(flat, 1)});
    const Value steps = emit("GatherV2", {shape_of(x), 0, 0});
    const Value state_sizes = shape_of(initial[0]);
    const Attrs list_dtype{{"element_dtype", x.dtype()}};

    // The loop carries the step's number, the outputs so far, and the state.
    Values carried{hlo::constant(Tensor::scalar(0)),
                   emit("TensorListReserve", {state_sizes, steps}, list_dtype)};
    carried.insert(carried.end(), initial.begin(), initial.end());
    std::vector<Shape> shapes(carried.size(),
                              Shape{kUnknown, Extent(weights.recurrent_kernel, 1).number()});
    shapes[0] = shapes[1] = {};
    const auto body = [&](const Values& before) {
      const Value t = is_backward ? steps - 1 - before[0] : before[0];
      const Values state(before.begin() + 2, before.end());
      Values next = step(emit("GatherV2", {from_inputs, t, 0}), state, weights);
      Value output = next[0];
      if (lengths_.is_valid()) {
        const Value is_live = expand_dims(t < lengths_, 1);
        output = where(is_live, output, 0);
        for (size_t s = 0; s < next.size(); ++s) next[s] = where(is_live, next[s], state[s]);
      }
      next.insert(next.begin(), {before[0] + 1, emit("TensorListSetItem", {before[1], t, output})});
      return next;
    };
    Values results = hlo::add_loop(
        carried, shapes, [&](const Values& before) { return Values{before[0] < steps}; }, body);
    results.erase(results.begin());
    results[0] = with_shape(emit("TensorListStack", {results[0], state_sizes}, list_dtype),
                            {kUnknown, kUnknown, shapes[2][1]});
    return results;
  }

  std::string mode_;
  int64_t gates_;
  int64_t directions_;
  bool drops_out_;
  Value parameters_;
  Value lengths_;
};

}  // namespace

Values cudnn_rnn(const Node& node, const Values& inputs) {
  const AttrValue* projection = node.find_attr("num_proj");
  if (node.attr<std::string>("input_mode") != "linear_input" ||
      (projection != nullptr && projection->get<int64_t>() != 0)) {
    fail(Code::kUnimplemented, "only the input mode linear_input is supported, without num_proj");
  }
  const AttrValue* time_major = node.find_attr("time_major");
  const auto by_time = [&](const Value& x) {
    const Value ranked = with_shape(x, unknown_dims(3));
    return time_major == nullptr || time_major->get<bool>() ? ranked : transpose(ranked, {1, 0, 2});
  };
  const RnnStack layers(node, inputs);
  Values states{by_time(inputs[1])};
  if (layers.has_cell_state()) states.push_back(by_time(inputs[2]));
  Values results = layers.run(by_time(inputs[0]), states);
  for (Value& result : results) result = by_time(result);

  // The other outputs serve only cuDNN's own gradient.
  const DType dtype = inputs[0].dtype();
  if (!layers.has_cell_state()) results.push_back(hlo::constant(Tensor(dtype, {})));
  results.push_back(hlo::constant(Tensor(dtype, {0})));
  if (node.op != "CudnnRNN") results.push_back(hlo::constant(Tensor(DType::kInt8, {0})));
  return results;
}

}  // namespace tenon::core::composite
