#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "tenon/array.h"
#include "tenon/control.h"
#include "tenon/indexing.h"
#include "tenon/layers.h"
#include "tenon/math.h"

namespace tenon {
namespace {

using CellState = std::vector<Value>;

CellOptions with_usual_activations(CellOptions options) {
  if (!options.activation) options.activation = [](const Value& x) { return tanh(x); };
  if (!options.gate_activation) options.gate_activation = sigmoid;
  return options;
}

void expect_state(const CellState& state, size_t count) {
  require(state.size() == count, "the cell's state is {} tensors, but {} were given", count,
          state.size());
}

Value with_bias(const Value& x, const Value& bias) { return bias.is_valid() ? x + bias : x; }

Value both_products(const CellWeights& weights, const Value& x, const Value& output) {
  return dense(x, weights.kernel, weights.bias) +
         dense(output, weights.recurrent_kernel, weights.recurrent_bias);
}

CellState apply_lstm_gates(const Value& sums, const Value& memory, const CellOptions& options) {
  const std::vector<Value> gates = split(sums, 4, -1);
  const Value next = options.gate_activation(gates[1]) * memory +
                     options.gate_activation(gates[0]) * options.activation(gates[2]);
  return {options.gate_activation(gates[3]) * options.activation(next), next};
}

/// `chosen` has one boolean for each example.
Value choose_examples(Value chosen, const Value& if_true, const Operand& if_false) {
  for (int axis = 1; axis < if_true.shape().rank(); ++axis) chosen = expand_dims(chosen, -1);
  return where(chosen, if_true, if_false);
}

}  // namespace

Cell simple_rnn_cell(const CellWeights& weights, const CellOptions& options) {
  return [weights, o = with_usual_activations(options)](const Value& x, const CellState& state) {
    expect_state(state, 1);
    return CellState{o.activation(both_products(weights, x, state[0]))};
  };
}

Cell gru_cell(const CellWeights& weights, const CellOptions& options) {
  // If the reset gate comes first, the candidate needs a product of its own.
  Value kernel = weights.recurrent_kernel;
  Value candidate_kernel;
  CellWeights input = weights;
  if (!options.reset_after) {
    const int64_t units = with_rank(kernel.shape(), 2, "the recurrent kernel")[0];
    require(units > 0, "a GRU needs the shape of its recurrent kernel");
    candidate_kernel = slice(kernel, {Slice{}, Slice{2 * units}});
    kernel = slice(kernel, {Slice{}, Slice{0, 2 * units}});
    if (input.recurrent_bias.is_valid()) {
      input.bias = with_bias(std::exchange(input.recurrent_bias, {}), input.bias);
    }
  }
  return [=, o = with_usual_activations(options)](const Value& x, const CellState& state) {
    expect_state(state, 1);
    const Value& last = state[0];
    const std::vector<Value> given = split(dense(x, input.kernel, input.bias), 3, -1);
    const std::vector<Value> kept =
        split(dense(last, kernel, input.recurrent_bias), o.reset_after ? 3 : 2, -1);
    const Value update = o.gate_activation(given[0] + kept[0]);
    const Value reset = o.gate_activation(given[1] + kept[1]);
    const Value candidate = o.activation(
        given[2] + (o.reset_after ? reset * kept[2] : dense(reset * last, candidate_kernel)));
    return CellState{update * last + (1 - update) * candidate};
  };
}

Cell lstm_cell(const CellWeights& weights, const CellOptions& options) {
  return [weights, o = with_usual_activations(options)](const Value& x, const CellState& state) {
    expect_state(state, 2);
    return apply_lstm_gates(both_products(weights, x, state[0]), state[1], o);
  };
}

Cell conv_lstm_cell(const CellWeights& weights, const ConvOptions& conv_options,
                    const CellOptions& options) {
  return [=, o = with_usual_activations(options)](const Value& x, const CellState& state) {
    expect_state(state, 2);
    const Value given = with_bias(conv(x, weights.kernel, conv_options), weights.bias);
    const Value kept = conv(state[0], weights.recurrent_kernel, {.padding = Padding::kSame});
    return apply_lstm_gates(given + with_bias(kept, weights.recurrent_bias), state[1], o);
  };
}

std::vector<Value> recurrent(const Cell& cell, const Value& x, const std::vector<Value>& initial,
                             const RecurrentOptions& options) {
  require(cell && !initial.empty(), "a recurrent layer needs a cell and an initial state");
  const bool is_masked = options.mask.is_valid();
  // The loop carries the state, and after it the output if a mask can make the two differ.
  const bool carries_output = is_masked && options.masked_output != MaskedOutput::kState;
  const size_t count = initial.size();
  const size_t output = carries_output ? count : 0;
  std::vector<Operand> carried(initial.begin(), initial.end());
  if (carries_output) carried.emplace_back(zeros_like(initial[0]));
  std::vector<Value> sliced{x};
  if (is_masked) sliced.push_back(options.mask);

  const auto step = [&](const std::vector<Value>& given) {
    const CellState state(given.begin(), given.begin() + std::ssize(initial));
    CellState next = cell(given[carried.size()], state);
    expect_state(next, count);
    if (carries_output) {
      const bool repeats = options.masked_output == MaskedOutput::kPrevious;
      next.push_back(
          choose_examples(given.back(), next[0], repeats ? Operand(given[count]) : Operand(0)));
    }
    for (size_t i = 0; is_masked && i < count; ++i) {
      next[i] = choose_examples(given.back(), next[i], state[i]);
    }
    if (options.sequences) next.push_back(next[output]);
    return next;
  };
  const std::vector<Value> last = scan(step, carried, sliced, {1, options.reverse});
  std::vector<Value> results{options.sequences ? last.back() : last[output]};
  results.insert(results.end(), last.begin(), last.begin() + std::ssize(initial));
  return results;
}

}  // namespace tenon
