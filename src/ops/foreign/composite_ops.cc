// Composite ops, which mostly are what other tools leave in a graph. They have no kernels:
// transforms/composites turns each into plain ops before a plan is made, and before it is
// differentiated. So Tenon's own fusion and packing apply to them.
#include "ops/family.h"

namespace tenon::core {
namespace {

template <int kRank>
void infer_rank(Infer& op) {
  op.set_output(0, unknown_dims(kRank));
}

void infer_input_rank(Infer& op) { op.set_output(0, unknown_dims(op.shape(0).rank())); }

void infer_cudnn_rnn(Infer& op) {
  const Shape input = with_rank(op.shape(0), 3, "the input");
  op.set_output(0, {input[0], input[1], kUnknown});
  op.set_output(1, with_rank(op.shape(1), 3, "the initial state"));
}

}  // namespace

#define TENON_STEPS \
  ", fused_ops: list(string) = [], epsilon: float = 0.0001, leakyrelu_alpha: float = 0.2"
#define TENON_SLIDING "strides: list(int), padding: 'SAME' | 'VALID'"
#define TENON_MIRRORED "mode: 'REFLECT' | 'SYMMETRIC', " TENON_SLIDING
#define TENON_RNN_INPUTS "(input: T, input_h: T, input_c: T, params: T"
#define TENON_RNN_OUTPUTS ") -> (output: T, output_h: T, output_c: T, reserve_space: T"
#define TENON_RNN_ATTRS                                                                    \
  ") where T: floating, rnn_mode: 'rnn_relu' | 'rnn_tanh' | 'lstm' | 'gru' = 'lstm', "     \
  "input_mode: 'linear_input' | 'skip_input' | 'auto_select' = 'linear_input', "           \
  "direction: 'unidirectional' | 'bidirectional' = 'unidirectional', dropout: float = 0, " \
  "seed: int = 0, seed2: int = 0, is_training: bool = true"

void register_composite_ops(OpRegistry& registry) {
  registry.add({
      {"Conv(input: T, filter: T) -> (output: T) where T: floating | int32, strides: list(int), "
       "padding: 'SAME' | 'VALID' | 'EXPLICIT', explicit_paddings: list(int) = [], "
       "data_format: 'CHANNELS_FIRST' | 'CHANNELS_LAST' = 'CHANNELS_LAST', "
       "dilations: list(int) = [], batch_dims: int = 1, groups: int = 1",
       infer_input_rank},
      {"SparseMatMul(a: Ta, b: Tb) -> (product: float32) where transpose_a: bool = false, "
       "transpose_b: bool = false, a_is_sparse: bool = false, b_is_sparse: bool = false, "
       "Ta: float32 | bfloat16 = float32, Tb: float32 | bfloat16 = float32",
       infer_rank<2>},

      // From optimize_for_inference and the Graph Transform Tool.
      {"FusedPadConv2D(input: T, paddings: int32, filter: T) -> (output: T) "
       "where T: floating, " TENON_MIRRORED,
       infer_rank<4>},
      {"FusedResizeAndPadConv2D(input: T, size: int32, paddings: int32, filter: T) -> (output: T) "
       "where T: floating, resize_align_corners: bool = false, " TENON_MIRRORED,
       infer_rank<4>},

      // From Grappler, with and without oneDNN. Older graphs lack `TArgs`, so `args` goes by count.
      {"_FusedConv2D(input: T, filter: T, args: num_args * T) -> (output: T) where T: floating, "
       "num_args: int, " TENON_SLIDING " | 'EXPLICIT', explicit_paddings: list(int) = [], "
       "data_format: 'NHWC' | 'NCHW' = 'NHWC', filter_format: 'HWIO' = 'HWIO', "
       "dilations: list(int) = [1, 1, 1, 1]" TENON_STEPS,
       infer_rank<4>},
      {"_FusedConv3D(input: T, filter: T, args: num_args * T) -> (output: T) where T: floating, "
       "num_args: int, " TENON_SLIDING ", data_format: 'NDHWC' | 'NCDHW' = 'NDHWC', "
       "dilations: list(int) = [1, 1, 1, 1, 1], padding_list: list(int) = []" TENON_STEPS,
       infer_rank<5>},
      {"_FusedDepthwiseConv2dNative(input: T, filter: T, args: num_args * T) -> (output: T) where "
       "T: floating, num_args: int, " TENON_SLIDING ", data_format: 'NHWC' | 'NCHW' = 'NHWC', "
       "dilations: list(int) = [1, 1, 1, 1]" TENON_STEPS,
       infer_rank<4>},
      {"_FusedMatMul(a: T, b: T, args: num_args * T) -> (product: T) where T: floating, "
       "num_args: int, transpose_a: bool = false, transpose_b: bool = false" TENON_STEPS,
       infer_rank<2>},
      {"_MklFusedBatchMatMulV2(x: T, y: T, args: num_args * T) -> (output: T) where T: floating, "
       "num_args: int, adj_x: bool = false, adj_y: bool = false" TENON_STEPS},
      {"_MklSwish(features: T) -> (activations: T) where T: floating = float32", infer_same_shape},
      {"_MklFusedMish(features: T) -> (activations: T) where T: floating", infer_same_shape},
      {"_MklLayerNorm(x: T, scale: T, offset: T) -> (y: T) "
       "where T: floating, epsilon: float = 0.001",
       infer_same_shape},
      {"_MklFusedInstanceNorm(x: T, gamma: T, beta: T) -> (y: T) "
       "where T: floating, reduction_axes: list(int)" TENON_STEPS,
       infer_same_shape},
      {"_FusedBatchNormEx(x: T, scale: U, offset: U, mean: U, variance: U, "
       "side_input: num_side_inputs * T) -> (y: T, batch_mean: U, batch_variance: U, "
       "reserve_space_1: U, reserve_space_2: U, reserve_space_3: U) where T: floating, U: float32, "
       "epsilon: float = 0.0001, exponential_avg_factor: float = 1, num_side_inputs: int = 0, "
       "activation_mode: string = 'Identity', data_format: 'NHWC' | 'NCHW' = 'NHWC', "
       "is_training: bool = true",
       infer_same_shape},
      {"_UnaryOpsComposition(x: T) -> (y: T) where T: floating, op_names: list(string)",
       infer_same_shape},

      // From Keras and tf.contrib, where they saw a GPU.
      {"CudnnRNN" TENON_RNN_INPUTS TENON_RNN_OUTPUTS TENON_RNN_ATTRS, infer_cudnn_rnn},
      {"CudnnRNNV2" TENON_RNN_INPUTS TENON_RNN_OUTPUTS ", host_reserved: int8" TENON_RNN_ATTRS,
       infer_cudnn_rnn},
      {"CudnnRNNV3" TENON_RNN_INPUTS ", sequence_lengths: int32" TENON_RNN_OUTPUTS
       ", host_reserved: int8" TENON_RNN_ATTRS ", num_proj: int = 0, time_major: bool = true",
       infer_cudnn_rnn},

      // From TF-TRT. Of its many attributes only the native function matters, which TensorFlow
      // before 1.15 named in `segment_funcdef_name` and later ones in `segment_func`.
      {.schema = "TRTEngineOp(in_tensor: InT) -> (out_tensor: OutT) "
                 "where InT: list(type), OutT: list(type), segment_funcdef_name: string = ''",
       .effect = Effect::kWrite},
  });
}

}  // namespace tenon::core
