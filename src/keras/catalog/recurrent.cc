#include "keras/catalog/catalog.h"
#include "keras/catalog/convolution.h"
#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "tenon/array.h"
#include "tenon/indexing.h"
#include "tenon/layers.h"
#include "tenon/math.h"

namespace tenon::keras {
namespace {

/// A cell, and the shape of each item of its state without the batch.
struct SizedCell {
  Cell cell;
  std::vector<core::Extents> state = {};
  /// Where the output is in the state as Keras orders it. The cell takes the state rotated so that
  /// the output comes first.
  int64_t output = 0;
};

CellOptions cell_options_of(const Call& call) {
  // Files from before the option `reset_after` reset first.
  return {activation_of(call, "activation", "tanh"),
          activation_of(call, "recurrent_activation", "sigmoid"),
          call.flag("reset_after", call.is("CuDNN"))};
}

/// `group` goes before the weights' names.
SizedCell plain_cell(const Call& call, int64_t inputs, const std::string& group) {
  const int64_t units = call.count("units");
  const int gates = call.is("LSTM") ? 4 : call.is("GRU") ? 3 : 1;
  const CellOptions options = cell_options_of(call);
  const bool has_two_biases = gates == 3 && options.reset_after;
  const int64_t width = gates * units;
  CellWeights weights{call.weight(group + "kernel", {inputs, width}),
                      call.weight(group + "recurrent_kernel", {units, width}),
                      call.bias(has_two_biases ? Shape{2, width} : Shape{width}, group + "bias")};
  if (weights.bias.is_valid() && (gates == 4 || has_two_biases)) {
    call.layer().weights[2].cudnn_gates = gates;
  }
  if (weights.bias.is_valid() && has_two_biases) {
    weights.recurrent_bias = slice(weights.bias, {1});
    weights.bias = slice(weights.bias, {0});
  }
  const auto make = gates == 4 ? lstm_cell : gates == 3 ? gru_cell : simple_rnn_cell;
  return {make(weights, options), std::vector(gates == 4 ? 2 : 1, core::Extents{units})};
}

SizedCell cell_of_part(const Call& call, size_t index, int64_t inputs);

SizedCell stacked_cell(const Call& call, int64_t inputs) {
  std::vector<SizedCell> cells;
  SizedCell stack;
  for (size_t i = 0; i < call.layer().parts.size(); ++i) {
    const SizedCell& added = cells.emplace_back(cell_of_part(call, i, inputs));
    require(added.output == 0, "a stack of cells cannot hold another");
    inputs = added.state[0][0].number();
    stack.output = std::ssize(stack.state);
    stack.state.insert(stack.state.end(), added.state.begin(), added.state.end());
  }
  require(!cells.empty(), "it has no cells");
  stack.cell = [cells, output = stack.output](Value x, std::vector<Value> state) {
    std::ranges::rotate(state, state.end() - output);
    auto own = state.begin();
    for (const SizedCell& one : cells) {
      const std::vector<Value> next = one.cell(x, {own, own + std::ssize(one.state)});
      own = std::ranges::copy(next, own).out;
      x = next[0];
    }
    std::ranges::rotate(state, state.begin() + output);
    return state;
  };
  return stack;
}

SizedCell cell_of_part(const Call& call, size_t index, int64_t inputs) {
  const Call part = call.of_part(index, Arguments());
  if (part.is("StackedRNNCells")) return stacked_cell(part, inputs);
  require(part.is("Cell"), "'{}' is not a cell", part.layer().name);
  return plain_cell(part, inputs, "");
}

SizedCell convolutional_cell(const Call& call, const Value& x) {
  const int64_t filters = call.count("filters");
  const ConvOptions options = conv_options_of(call);
  const CellWeights weights{conv_kernel(call, "cell/kernel", {x.shape()[-1], 4 * filters}),
                            conv_kernel(call, "cell/recurrent_kernel", {filters, 4 * filters}),
                            call.bias({4 * filters}, "cell/bias")};
  core::Extents sizes;
  for (int axis = 0; axis < call.spatial_rank(); ++axis) {
    const int64_t lost = (weights.kernel.shape()[axis] - 1) * options.dilations[axis];
    const core::Extent length =
        core::Extent(x, axis + 2) - (options.padding == Padding::kValid ? lost : 0);
    sizes.push_back(length.parts_of(options.strides[axis]));
  }
  sizes.emplace_back(filters);
  return {conv_lstm_cell(weights, options, cell_options_of(call)), {sizes, sizes}};
}

/// Keras 2 lists the initial state after the input, and Keras 3 as an argument of its own.
std::vector<KerasTensor> given_state(const Call& call) {
  if (call.find("initial_state") != nullptr) return call.tensors("initial_state");
  const std::vector<KerasTensor> inputs = call.tensors();
  return {inputs.begin() + 1, inputs.end()};
}

/// How a layer is run by the Bidirectional around it.
struct Direction {
  bool is_wrapped = false;
  /// Whether it goes the other way than its config says.
  bool is_reversed = false;
  /// Whether its outputs are put in the opposite order of its steps.
  bool is_flipped = false;
};

class RecurrentLayer {
 public:
  RecurrentLayer(const Call& call, const Direction& direction)
      : call_(call), direction_(direction) {}

  /// The output, and then the state if the layer returns it.
  std::vector<KerasTensor> build() {
    const bool is_time_major = call_.flag("time_major");
    Value x = cast(call_.tensors()[0].value, call_.dtype());
    with_rank(x.shape(), call_.is("Conv") ? call_.spatial_rank() + 3 : 3, "its input");
    RecurrentOptions options = options_of_layer();
    const Value mask = call_.mask();
    if (is_time_major) x = transpose(x, {1, 0, 2});
    if (is_time_major && options.mask.is_valid()) options.mask = transpose(options.mask, {1, 0});
    x = to_channels_last(call_, x, 2);

    const SizedCell sized = call_.is("Conv") ? convolutional_cell(call_, x)
                            : call_.layer().parts.empty()
                                ? plain_cell(call_, x.shape()[-1], "cell/")
                                : cell_of_part(call_, 0, x.shape()[-1]);
    std::vector<Value> state = initial_state(sized, x);
    std::ranges::rotate(state, state.begin() + sized.output);
    const std::vector<Value> results = recurrent(sized.cell, x, state, options);
    state.assign(results.begin() + 1, results.end());
    std::ranges::rotate(state, state.end() - sized.output);

    Value y = results[0];
    // Keras gives the outputs in the order in which it computed them.
    if (options.sequences && options.reverse != direction_.is_flipped) y = flip(y, {1});
    if (options.sequences && is_time_major) y = transpose(y, {1, 0, 2});
    y = remembering(state, from_channels_last(call_, y, options.sequences ? 2 : 1));
    const bool passes_mask = options.sequences && passes_masks_through_time(call_.version());
    std::vector<KerasTensor> outputs{{y, passes_mask ? mask : Value()}};
    for (const Value& item : state) {
      if (call_.flag("return_state")) outputs.push_back({from_channels_last(call_, item)});
    }
    return outputs;
  }

 private:
  RecurrentOptions options_of_layer() const {
    RecurrentOptions options{.mask = call_.mask(),
                             .reverse = call_.flag("go_backwards") != direction_.is_reversed,
                             .sequences = call_.flag("return_sequences")};
    // Keras 3 hands a layer its input's mask only if it is called with no other tensor.
    if (call_.version().is_3() && call_.find("mask") == nullptr && !given_state(call_).empty()) {
      options.mask = {};
    }
    if (options.mask.is_valid() && options.mask.shape().rank() == 3) {
      options.mask = squeeze(options.mask, {-1});
    }
    const Version& version = call_.version();
    if (version.is_before({2, 2, version.is_standalone ? 5 : 4})) {
      options.masked_output = MaskedOutput::kState;
    } else if (direction_.is_wrapped && !version.is_standalone
                   ? options.sequences
                   : call_.flag("zero_output_for_mask")) {
      options.masked_output = MaskedOutput::kZeros;
    }
    return options;
  }

  std::vector<Value> initial_state(const SizedCell& sized, const Value& x) {
    const std::vector<KerasTensor> given = given_state(call_);
    require(given.empty() || given.size() == sized.state.size(),
            "its state is {} tensors, but it is given {}", sized.state.size(), given.size());
    std::vector<Value> state;
    for (size_t i = 0; i < sized.state.size(); ++i) {
      core::Extents sizes = sized.state[i];
      sizes.insert(sizes.begin(), core::Extent(x, 0));
      const Shape shape = core::to_shape(sizes);
      if (call_.flag("stateful")) {
        kept_.push_back(call_.weight(fmt::format("state_{}", i), shape, LayerWeight::Role::kState));
      }
      const Value first = !given.empty() ? to_channels_last(call_, cast(given[i].value, x.dtype()))
                          : !kept_.empty()
                              ? kept_.back()
                              : call_.graph().raw_op("Fill", {core::to_operand(sizes),
                                                              Tensor::zeros({}, x.dtype())})[0];
      state.push_back(core::with_shape(first, shape));
    }
    return state;
  }

  /// A stateful layer starts each run from the state that the last one left.
  Value remembering(const std::vector<Value>& state, const Value& y) const {
    std::vector<Value> effects;
    for (size_t i = 0; i < kept_.size(); ++i) effects.push_back(assign(kept_[i], state[i]));
    return effects.empty() ? y : call_.after(effects, y);
  }

  const Call& call_;
  Direction direction_;
  std::vector<Value> kept_;
};

Outputs build_recurrent(Call& call) { return RecurrentLayer(call, {}).build(); }

Outputs build_bidirectional(Call& call) {
  const std::vector<KerasTensor> state = given_state(call);
  std::vector<KerasTensor> sides[2];
  for (const int side : {0, 1}) {
    Arguments arguments = call.arguments();
    arguments["inputs"] = {.tensor = call.tensors()[0]};
    arguments.erase("initial_state");
    for (size_t i = side * state.size() / 2; i < (side + 1) * state.size() / 2; ++i) {
      arguments["initial_state"].items.push_back({.tensor = state[i]});
    }
    const Call part = call.of_part(side, std::move(arguments));
    require(part.layer().kind->build == build_recurrent, "'{}' is not a recurrent layer",
            part.layer().name);
    const bool is_backward = side == 1;
    sides[side] =
        RecurrentLayer(part, {true, is_backward && !call.has("backward_layer"), is_backward})
            .build();
  }
  const Value& forward = sides[0][0].value;
  const Value& backward = sides[1][0].value;
  const std::string mode = call.text("merge_mode");
  std::vector<KerasTensor> outputs{sides[0][0]};
  if (mode.empty()) {
    outputs.push_back(sides[1][0]);
  } else if (mode == "concat") {
    outputs[0].value = concatenate({forward, backward}, -1);
  } else if (mode == "sum" || mode == "ave") {
    outputs[0].value = mode == "sum" ? forward + backward : (forward + backward) / 2;
  } else if (mode == "mul") {
    outputs[0].value = forward * backward;
  } else {
    call.refuse_option("merge_mode");
  }
  for (const std::vector<KerasTensor>& side : sides) {
    outputs.insert(outputs.end(), side.begin() + 1, side.end());
  }
  return outputs;
}

/// A cell that is called as a layer gives its output and then its next state.
Outputs build_cell_step(Call& call) {
  const Value x = call.real();
  std::vector<Value> state;
  for (const KerasTensor& item : call.tensors("states")) state.push_back(call.autocast(item.value));
  const SizedCell sized =
      call.is("Stacked") ? stacked_cell(call, x.shape()[-1]) : plain_cell(call, x.shape()[-1], "");
  require(state.size() == sized.state.size(), "its state is {} tensors, but it is given {}",
          sized.state.size(), state.size());
  std::ranges::rotate(state, state.begin() + sized.output);
  state = sized.cell(x, state);
  std::ranges::rotate(state, state.end() - sized.output);
  state.insert(state.begin(), Value(state[sized.output]));
  return state;
}

#define TENON_CELL_OPTIONS \
  "units activation recurrent_activation use_bias unit_forget_bias implementation reset_after "
#define TENON_LOOP_OPTIONS                                                                      \
  "return_sequences return_state go_backwards stateful unroll time_major zero_output_for_mask " \
  "use_cudnn input_dim input_length enable_caching_device "

constexpr std::string_view kLoopParameters = "inputs|sequences initial_state mask";

constexpr LayerKind kRecurrentLayers[] = {
    {"SimpleRNN GRU LSTM CuDNNGRU CuDNNLSTM", TENON_CELL_OPTIONS TENON_LOOP_OPTIONS,
     build_recurrent, false, kLoopParameters},
    {"ConvLSTM#D",
     TENON_CELL_OPTIONS TENON_LOOP_OPTIONS
     "filters kernel_size strides padding data_format dilation_rate",
     build_recurrent, false, kLoopParameters},
    {"RNN", TENON_LOOP_OPTIONS "cell", build_recurrent, false, kLoopParameters},
    {"Bidirectional", "layer backward_layer merge_mode", build_bidirectional, false,
     kLoopParameters},
    {"SimpleRNNCell GRUCell LSTMCell", TENON_CELL_OPTIONS, build_cell_step, false,
     "inputs|sequence states"},
    {"StackedRNNCells", "cells", build_cell_step, false, "inputs states"},
};

#undef TENON_CELL_OPTIONS
#undef TENON_LOOP_OPTIONS

}  // namespace

LayerTable recurrent_layers() { return kRecurrentLayers; }

}  // namespace tenon::keras
