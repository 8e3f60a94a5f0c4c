// The layers of tenon/layers.h. A weight or a mask that is left out comes as None.
#include "builders.h"
#include "tenon/layers.h"

namespace tenon::python {
namespace {

using Given = const Value&;
using Optional = const std::optional<Value>&;
using Sizes = const std::vector<int64_t>&;

enum class CellKind : uint8_t { kSimple, kGru, kLstm, kConvLstm };

NormalizationOptions normalization(Sizes axes, Optional scale, Optional offset, double epsilon) {
  return {axes, scale.value_or(Value()), offset.value_or(Value()), epsilon};
}

void add_normalizations(Builders& to) {
  to.builder("batch_norm", [](Given x, Given mean, Given variance, Optional scale, Optional offset,
                              Sizes axes, double epsilon) {
    return batch_norm(x, mean, variance, normalization(axes, scale, offset, epsilon));
  });
  to.builder("layer_norm",
             [](Given x, Optional scale, Optional offset, Sizes axes, double epsilon) {
               return layer_norm(x, normalization(axes, scale, offset, epsilon));
             });
  to.builder("rms_norm", [](Given x, Optional scale, Optional offset, Sizes axes, double epsilon) {
    return rms_norm(x, normalization(axes, scale, offset, epsilon));
  });
  to.builder("group_norm", [](Given x, Optional scale, Optional offset, Sizes axes, double epsilon,
                              int64_t groups) {
    return group_norm(x, groups, normalization(axes, scale, offset, epsilon));
  });
}

Values run_recurrent(Given x, Given kernel, Given recurrent_kernel, Optional bias,
                     Optional recurrent_bias, Optional mask, const Values& initial, CellKind kind,
                     bool reset_after, Padding padding, bool reverse, bool sequences) {
  const CellWeights weights{kernel, recurrent_kernel, bias.value_or(Value()),
                            recurrent_bias.value_or(Value())};
  const Cell cell = [&] {
    switch (kind) {
      case CellKind::kSimple: return simple_rnn_cell(weights);
      case CellKind::kGru: return gru_cell(weights, {.reset_after = reset_after});
      case CellKind::kLstm: return lstm_cell(weights);
      default: return conv_lstm_cell(weights, {.padding = padding});
    }
  }();
  return recurrent(cell, x, initial,
                   {.mask = mask.value_or(Value()), .reverse = reverse, .sequences = sequences});
}

}  // namespace

void add_layer_builders(Builders& to) {
  to.builder("dense", [](Given x, Given kernel, Optional bias) {
    return dense(x, kernel, bias.value_or(Value()));
  });
  to.table<Value(Given, Given)>(
      {{"embedding", embedding}, {"attend", attend}, {"causal_mask", causal_mask}});
  to.builder("depthwise_conv",
             [](Given x, Given filter, Sizes strides, Padding padding, Sizes dilations) {
               return depthwise_conv(x, filter, {strides, padding, dilations});
             });
  to.builder("grouped_conv", [](Given x, Given filter, Sizes strides, Padding padding,
                                Sizes dilations, int64_t groups) {
    return grouped_conv(x, filter, groups, {strides, padding, dilations});
  });
  to.builder("attention_weights",
             [](Given query, Given key, Optional mask, std::optional<double> scale) {
               return attention_weights(query, key, {mask.value_or(Value()), scale});
             });
  to.builder("recurrent", run_recurrent);
  add_normalizations(to);
}

}  // namespace tenon::python
