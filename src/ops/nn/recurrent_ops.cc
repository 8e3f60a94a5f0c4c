// Fused LSTM and GRU cells.
#include <algorithm>
#include <array>

#include "kernels/matmul.h"
#include "kernels/unary.h"
#include "ops/family.h"

namespace tenon::core {
namespace {

using kernels::Unary;

void activate(Unary function, const float* from, float* to, int64_t count) {
  kernels::apply(kernels::unary_kernel(function), from, to, count);
}

/// The product of a matrix and as many rows of `weights` as it needs, from `first_row` on.
Tensor project(Run& op, const Tensor& matrix, const Tensor& weights, int64_t first_row) {
  const int64_t columns = weights.shape()[1];
  Tensor product = op.temporary(DType::kFloat32, {matrix.shape()[0], columns});
  kernels::matmul(matrix, view(weights, first_row * columns, {matrix.shape()[1], columns}), {},
                  product, op.threads());
  return product;
}

/// Checks a cell's input and state against each other, and returns the state's shape.
Shape state_shape(const Shape& x, const Shape& state) {
  return merge(with_rank(state, 2, "the state"), {x[-2], kUnknown},
               "the state's shape and the one that the input implies");
}

void check_gates(const Shape& weights, const Shape& bias, const Shape& x, const Shape& state,
                 int64_t gates) {
  const int64_t columns = multiply_dims(gates, state[1]);
  merge(weights, {add_dims(x[-1], state[1]), columns}, "the weights' shape and the expected one");
  merge(bias, {columns}, "the bias's shape and the expected one");
}

/// Where an LSTM op's tensors are. The ops for whole sequences have their length as an input first.
struct LstmInputs {
  explicit LstmInputs(const OpContext& op) : x(op.input_count() - 8) {}

  bool is_sequence() const { return x == 1; }

  int x;
  int cell = x + 1;
  int hidden = x + 2;
  int weights = x + 3;
  int peepholes = x + 4;  // For the input, forget and output gates.
  int bias = x + 7;
};

enum LstmOutput : uint8_t { kInput, kCell, kForget, kOutput, kCandidate, kSquashed, kHidden };

void infer_lstm(Infer& op) {
  const LstmInputs at(op);
  if (at.is_sequence()) with_rank(op.shape(0), 0, "seq_len_max");
  const Shape x = with_rank(op.shape(at.x), at.is_sequence() ? 3 : 2, "the input");
  const Shape state =
      state_shape(x, merge(op.shape(at.cell), op.shape(at.hidden), "the two states' shapes"));
  check_gates(op.shape(at.weights), op.shape(at.bias), x, state, 4);
  for (int i = 0; i < 3; ++i) {
    merge(op.shape(at.peepholes + i), {state[1]}, "a peephole's shape and the expected one");
  }
  for (int i = 0; i <= kHidden; ++i) op.set_output(i, concat(subshape(x, 0, -2), state));
}

struct LstmOptions {
  float forget_bias;
  float clip;
  bool has_peepholes;
  /// The blocks of the weights' columns. The input gate's is the first and the output's the last.
  int candidate_block;
  int forget_block;
};

// BlockLSTMV2 has no forget bias, and has its gates in another order.
LstmOptions lstm_options(const OpContext& op) {
  const AttrValue* bias = op.node().find_attr("forget_bias");
  const bool is_v2 = op.node().op == "BlockLSTMV2";
  return {.forget_bias = is_v2 ? 0 : bias->get<float>(),
          .clip = op.attr<float>("cell_clip"),
          .has_peepholes = op.attr<bool>("use_peephole"),
          .candidate_block = is_v2 ? 2 : 1,
          .forget_block = is_v2 ? 1 : 2};
}

/// Writes one row of each output, given the two products' rows and the cell's previous state.
void step_lstm(Run& op, const LstmOptions& options, int64_t row, const float* from_input,
               const float* from_hidden, const float* previous) {
  const LstmInputs at(op);
  const int64_t units = op.shape(at.cell)[1];
  std::array<float*, kHidden + 1> out{};
  for (int i = 0; i <= kHidden; ++i) out[i] = op.output(i).data<float>() + row * units;
  const float* bias = op.input(at.bias).data<float>();
  const auto sum = [&](int block, float offset, float* to) {
    for (int64_t u = 0, i = block * units; u < units; ++u, ++i) {
      to[u] = from_input[i] + from_hidden[i] + bias[i] + offset;
    }
  };
  const auto open_gate = [&](float* gate, int peephole, const float* cell) {
    if (options.has_peepholes) {
      const float* weights = op.input(at.peepholes + peephole).data<float>();
      for (int64_t u = 0; u < units; ++u) gate[u] += weights[u] * cell[u];
    }
    activate(Unary::kSigmoid, gate, gate, units);
  };

  sum(0, 0, out[kInput]);
  sum(options.candidate_block, 0, out[kCandidate]);
  sum(options.forget_block, options.forget_bias, out[kForget]);
  sum(3, 0, out[kOutput]);
  open_gate(out[kInput], 0, previous);
  open_gate(out[kForget], 1, previous);
  activate(Unary::kTanh, out[kCandidate], out[kCandidate], units);
  const float limit = options.clip > 0 ? options.clip : std::numeric_limits<float>::infinity();
  for (int64_t u = 0; u < units; ++u) {
    const float cell = out[kInput][u] * out[kCandidate][u] + out[kForget][u] * previous[u];
    out[kCell][u] = std::clamp(cell, -limit, limit);
  }
  open_gate(out[kOutput], 2, out[kCell]);
  activate(Unary::kTanh, out[kCell], out[kSquashed], units);
  for (int64_t u = 0; u < units; ++u) out[kHidden][u] = out[kOutput][u] * out[kSquashed][u];
}

void run_lstm(Run& op) {
  const LstmOptions& options = op.prepared([&] { return lstm_options(op); });
  const LstmInputs at(op);
  const Tensor& x = op.input(at.x);
  const Tensor& weights = op.input(at.weights);
  const Shape& state = op.shape(at.cell);
  const int64_t batch = state[0];
  const int64_t units = state[1];
  const int64_t features = x.shape()[-1];
  const int64_t room = at.is_sequence() ? x.shape()[0] : 1;
  const int64_t steps = at.is_sequence() ? op.input(0).item<int64_t>() : 1;
  require(steps >= 0 && steps <= room, "seq_len_max is {}, but the input has {} steps", steps,
          room);
  for (int i = 0; steps < room && i <= kHidden; ++i) fill_zeros(op.output(i));

  const Tensor from_input = project(op, view(x, 0, {steps * batch, features}), weights, 0);
  const Tensor recurrent = view(weights, features * 4 * units, {units, 4 * units});
  Tensor from_hidden = op.temporary(DType::kFloat32, {batch, 4 * units});
  Tensor cell = op.input(at.cell);
  Tensor hidden = op.input(at.hidden);
  for (int64_t step = 0; step < steps; ++step) {
    kernels::matmul(hidden, recurrent, {}, from_hidden, op.threads());
    for (int64_t i = 0, row = step * batch; i < batch; ++i, ++row) {
      step_lstm(op, options, row, from_input.data<float>() + row * 4 * units,
                from_hidden.data<float>() + i * 4 * units, cell.data<float>() + i * units);
    }
    cell = view(op.output(kCell), step * batch * units, state);
    hidden = view(op.output(kHidden), step * batch * units, state);
  }
}

void infer_gru(Infer& op) {
  const Shape x = with_rank(op.shape(0), 2, "the input");
  const Shape state = state_shape(x, op.shape(1));
  check_gates(op.shape(2), op.shape(4), x, state, 2);
  check_gates(op.shape(3), op.shape(5), x, state, 1);
  for (int i = 0; i < op.output_count(); ++i) op.set_output(i, state);
}

/// `function([x, state] * weights + bias)`, where `x` is input 0.
Tensor gru_layer(Run& op, Unary function, const Tensor& state, const Tensor& weights,
                 const Tensor& bias) {
  Tensor result = project(op, op.input(0), weights, 0);
  const Tensor from_state = project(op, state, weights, op.shape(0)[1]);
  const float* addend = from_state.data<float>();
  float* sum = result.data<float>();
  for (int64_t row = 0; row < state.shape()[0]; ++row) {
    for (const float offset : bias.values<float>()) *sum++ += *addend++ + offset;
  }
  activate(function, result.data<float>(), result.data<float>(), result.size());
  return result;
}

void run_gru(Run& op) {
  const Tensor& state = op.input(1);
  const int64_t units = state.shape()[1];
  const Tensor gates = gru_layer(op, Unary::kSigmoid, state, op.input(2), op.input(4));
  for (int64_t block = 0; block < 2 * state.shape()[0]; ++block) {
    copy_elements(gates, block * units, op.output(block % 2 == 0 ? 0 : 1), block / 2 * units,
                  units);
  }
  const float* previous = state.data<float>();
  const float* reset = op.output(0).data<float>();
  const float* update = op.output(1).data<float>();
  // The last output holds the reset state until the candidate is known.
  float* hidden = op.output(3).data<float>();
  for (int64_t i = 0; i < state.size(); ++i) hidden[i] = reset[i] * previous[i];
  op.set_output(2, gru_layer(op, Unary::kTanh, op.output(3), op.input(3), op.input(5)));
  const float* candidate = op.output(2).data<float>();
  for (int64_t i = 0; i < state.size(); ++i) {
    hidden[i] = update[i] * (previous[i] - candidate[i]) + candidate[i];
  }
}

constexpr OpDef kGruBlockCell{
    .schema =
        "GRUBlockCell(x: T, h_prev: T, w_ru: T, w_c: T, b_ru: T, b_c: T) -> "
        "(r: T, u: T, c: T, h: T) where T: float32",
    .infer = infer_gru,
    .run = run_gru,
};

}  // namespace

#define TENON_LSTM                                                       \
  "x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T) -> " \
  "(i: T, cs: T, f: T, o: T, ci: T, co: T, h: T) "                       \
  "where use_peephole: bool = false, T: float16 | float32, "

void register_recurrent_ops(OpRegistry& registry) {
  for (const std::string_view schema : {
           "LSTMBlockCell(" TENON_LSTM "forget_bias: float = 1, cell_clip: float = 3",
           "BlockLSTM(seq_len_max: int64, " TENON_LSTM
           "forget_bias: float = 1, cell_clip: float = 3",
           "BlockLSTMV2(seq_len_max: int64, " TENON_LSTM "cell_clip: float = 0",
       }) {
    registry.add(OpDef{.schema = schema, .infer = infer_lstm, .run = run_lstm});
  }
  registry.add(kGruBlockCell);
}

}  // namespace tenon::core
