// The layers of neural networks, as functions of their inputs and their weights. The weights are
// laid out as Keras lays them out, and Keras models are built with these. A weight or a mask that
// may be left out is a `Value` that is not valid.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "tenon/nn.h"
#include "tenon/value.h"

namespace tenon {

/// The product of the last axis with `kernel`, which is [inputs, units], plus `bias`.
Value dense(const Value& x, const Value& kernel, const Value& bias = {});

/// The rows of `table` that `ids` name. Floating-point ids are rounded towards zero. Unlike `take`,
/// it refuses a negative id.
Value embedding(const Value& ids, const Value& table);

/// Convolves each channel alone, over one or two spatial axes. The filter is [spatial axes...,
/// channels, multiplier], and the result has channels * multiplier channels.
Value depthwise_conv(const Value& x, const Value& filter, const ConvOptions& options = {});

/// As `conv`, with the channels in groups that do not mix. The filter is [spatial axes...,
/// in channels / groups, out channels].
Value grouped_conv(const Value& x, const Value& filter, std::int64_t groups,
                   const ConvOptions& options = {});

struct NormalizationOptions {
  /// The axes that the weights span. Negative ones count from the end.
  std::vector<std::int64_t> axes = {-1};
  /// Multiplies the normalised values.
  Value scale = {};
  /// Is added last.
  Value offset = {};
  /// Is added to the variance.
  double epsilon = 1e-3;
};

/// Normalises by the statistics that are given, as batch normalisation does at inference.
Value batch_norm(const Value& x, const Value& mean, const Value& variance,
                 const NormalizationOptions& options = {});
/// Normalises by the mean and variance over the axes.
Value layer_norm(const Value& x, const NormalizationOptions& options = {});
/// Divides by the root of the mean square over the axes.
Value rms_norm(const Value& x, const NormalizationOptions& options = {});
/// Splits one axis into `groups`, and normalises each group of each example.
Value group_norm(const Value& x, std::int64_t groups, const NormalizationOptions& options = {});

struct AttentionOptions {
  /// Booleans that broadcast to [batch, heads, queries, keys], and are true where a query may look.
  Value mask = {};
  /// Multiplies the scores. If unset, one over the root of the queries' last size.
  std::optional<double> scale = {};
};

/// The softmax of the scores, as [batch, heads, queries, keys]. `query` and `key` are [batch,
/// positions, heads, features].
Value attention_weights(const Value& query, const Value& key, const AttentionOptions& options = {});
/// The sums of `value`, which is [batch, keys, heads, features], by such weights.
Value attend(const Value& weights, const Value& value);
/// Scaled dot-product attention: `attend(attention_weights(query, key, options), value)`.
Value attention(const Value& query, const Value& key, const Value& value,
                const AttentionOptions& options = {});
/// A mask of [queries, keys] that hides each query's future. Both have their positions on axis 1.
Value causal_mask(const Value& query, const Value& key);

/// One step of a recurrent layer: gives the next state, whose first item is the step's output.
using Cell = std::function<std::vector<Value>(const Value& x, const std::vector<Value>& state)>;

/// The gates lie side by side along each weight's last axis.
struct CellWeights {
  /// [inputs, gates * units].
  Value kernel;
  /// [units, gates * units].
  Value recurrent_kernel;
  Value bias = {};
  /// Is added to the product with the state.
  Value recurrent_bias = {};
};

struct CellOptions {
  /// If empty, `tanh`.
  std::function<Value(const Value&)> activation = {};
  /// For the gates. If empty, `sigmoid`.
  std::function<Value(const Value&)> gate_activation = {};
  /// Whether a GRU applies its reset gate after the product with the state, as cuDNN does.
  bool reset_after = true;
};

/// Its state is the output alone.
Cell simple_rnn_cell(const CellWeights& weights, const CellOptions& options = {});
/// Its state is the output alone, and its gates are update, reset and candidate.
Cell gru_cell(const CellWeights& weights, const CellOptions& options = {});
/// Its state is the output and the memory, and its gates are input, forget, candidate and output.
Cell lstm_cell(const CellWeights& weights, const CellOptions& options = {});
/// An LSTM whose products are convolutions. `conv_options` apply to that with the input.
Cell conv_lstm_cell(const CellWeights& weights, const ConvOptions& conv_options,
                    const CellOptions& options = {});

/// What a step that is masked out gives.
enum class MaskedOutput : std::uint8_t {
  /// The last real step's output, or zeros if there was none.
  kPrevious,
  kZeros,
  /// The first item of the state, which is the initial one before any real step.
  kState,
};

struct RecurrentOptions {
  /// Booleans of [batch, time]. A step that is false leaves the state as it is.
  Value mask = {};
  MaskedOutput masked_output = MaskedOutput::kPrevious;
  /// Starts from the last step. Each output still stands at its step's place.
  bool reverse = false;
  /// Whether to give every step's output, or only that of the step taken last.
  bool sequences = true;
};

/// Runs `cell` along `x`, which is [batch, time, ...]. Gives the output and then the last state.
std::vector<Value> recurrent(const Cell& cell, const Value& x, const std::vector<Value>& initial,
                             const RecurrentOptions& options = {});

}  // namespace tenon
