// The ops that fusion puts in place of products with weights and of the ops that follow them.
#include "kernels/bands.h"
#include "kernels/scratch.h"
#include "ops/family.h"
#include "ops/nn/fused_layers.h"
#include "weights/packed_matrix.h"

namespace tenon::core {
namespace {

using kernels::Epilogue;
using kernels::kFloatsPerCacheLine;

/// The residual's shape if there is an input at `position`, or else null.
const Shape* residual_shape(const OpContext& op, int position) {
  return position < op.input_count() ? &op.shape(position) : nullptr;
}

const Tensor* residual_at(const Run& op, int position) {
  return position < op.input_count() ? &op.input(position) : nullptr;
}

void infer_result(Infer& op, const Shape& product, int residual_position) {
  const Shape* residual = residual_shape(op, residual_position);
  op.set_output(0, residual != nullptr ? broadcast(product, *residual) : product);
}

struct Stage {
  Layer layer;
  Finish finish;
};

Stage make_stage(const Node& node, const Shape& input, const Shape* residual) {
  Layer layer(node, input);
  Finish finish(node, layer.output_shape, residual);
  return {std::move(layer), std::move(finish)};
}

void run_alone(Run& op) {
  const Stage& stage = op.prepared([&] {
    return make_stage(op.node(), op.shape(kFusedInput), residual_shape(op, kFusedResidual));
  });
  const Layer& layer = stage.layer;
  const Tensor* residual = residual_at(op, kFusedResidual);
  // The output takes the residual's place if it can, unless the kernel or the input needs it
  // intact.
  if (residual != nullptr &&
      (!layer.may_overwrite_residual() || raw_data(*residual) == raw_data(op.input(kFusedInput)))) {
    op.allocate_output(0, op.output_shape(0));
  }
  const auto compute = [&](const Tensor& input, Tensor& result) {
    stage.finish.run(op, op.input(kFusedScales), op.input(kFusedBias), residual, result,
                     [&](const Epilogue& epilogue, Tensor& out) {
                       layer.run(op, input, op.input(kFusedWeights), epilogue, out);
                     });
  };
  if (!layer.plan.layout.channels_first) return compute(op.input(kFusedInput), op.output(0));
  const Tensor input = channels_last_input(op, kFusedInput, layer.plan.layout);
  write_channels_last(op, 0, layer.plan.layout, [&](Tensor& out) { compute(input, out); });
}

constexpr OpDef fused(std::string_view schema) {
  return {
      .schema = schema,
      .infer =
          [](Infer& op) {
            infer_result(op, Layer(op.node(), op.shape(kFusedInput)).output_shape, kFusedResidual);
          },
      .run = run_alone,
      .may_overwrite = {kFusedResidual},
  };
}

const std::vector<Node>& layers_of(const OpContext& op) {
  return object_of<Chain>(op.attr<Tensor>("chain")).layers;
}

/// Where a chain has one of the inputs of its layer number `layer`.
int position_in_chain(size_t layer, FusedInput input) {
  return (kFusedResidual - kFusedWeights) * static_cast<int>(layer) + input;
}

void infer_chain(Infer& op) {
  Shape shape = op.shape(kFusedInput);
  for (const Node& node : layers_of(op)) {
    try {
      shape = Layer(node, shape).output_shape;
    } catch (const Error&) {
      throw current_error(describe(node));
    }
  }
  infer_result(op, shape, position_in_chain(layers_of(op).size() - 1, kFusedResidual));
}

class ChainPlan {
 public:
  explicit ChainPlan(const Run& op) {
    const std::vector<Node>& nodes = layers_of(op);
    residual_ = position_in_chain(nodes.size() - 1, kFusedResidual);
    for (const Node& node : nodes) {
      const Shape input =
          stages_.empty() ? op.shape(kFusedInput) : stages_.back().layer.output_shape;
      stages_.push_back(make_stage(
          node, input, &node == &nodes.back() ? residual_shape(op, residual_) : nullptr));
      const Layer& layer = stages_.back().layer;
      banded_.push_back({layer.plan.convolution, layer.kind == Product::Kind::kDepthwise,
                         layer.precision, layer.output_dtype == DType::kBFloat16});
    }
    for (size_t first = 0; first < nodes.size(); first = stretch_ends_.back()) {
      stretch_ends_.push_back(
          first + kernels::count_banded(std::span(banded_).subspan(first), op.threads().count()));
    }
    for (size_t turn = 0; turn + 1 < stretch_ends_.size(); ++turn) {
      const int64_t size = stages_[stretch_ends_[turn] - 1].layer.output_shape.element_count();
      spare_sizes_[turn % 2] =
          std::max(spare_sizes_[turn % 2], round_up(size + 1, kFloatsPerCacheLine));
    }
  }

  void run(Run& op) const {
    // The stretches take turns at the two parts of this.
    const Tensor spare = spare_sizes_[0] > 0
                             ? op.temporary(DType::kFloat32, {spare_sizes_[0] + spare_sizes_[1]})
                             : Tensor();
    Tensor between;
    for (size_t turn = 0, first = 0; first < stages_.size(); first = stretch_ends_[turn++]) {
      const size_t end = stretch_ends_[turn];
      const Stage& last = stages_[end - 1];
      const Tensor& input = turn == 0 ? op.input(kFusedInput) : between;
      const Tensor& scales = op.input(position_in_chain(end - 1, kFusedScales));
      const Tensor& bias = op.input(position_in_chain(end - 1, kFusedBias));
      const auto compute = [&](const Epilogue& epilogue, Tensor& out) {
        run_stretch(op, first, end, input, epilogue, out);
      };
      if (end == stages_.size()) {
        return last.finish.run(op, scales, bias, residual_at(op, residual_), op.output(0), compute);
      }
      Tensor made = view(spare, turn % 2 == 0 ? 0 : spare_sizes_[0], last.layer.output_shape);
      if (last.layer.output_dtype != DType::kFloat32) {
        made = view(reinterpret(made, last.layer.output_dtype, {2 * made.size()}), 0, made.shape());
      }
      compute(last.finish.epilogue(scales, bias), made);
      between = std::move(made);
    }
  }

 private:
  void run_stretch(Run& op, size_t first, size_t end, const Tensor& input, const Epilogue& epilogue,
                   Tensor& out) const {
    const auto weights_of = [&](size_t layer) -> const Tensor& {
      return op.input(position_in_chain(layer, kFusedWeights));
    };
    if (end == first + 1)
      return stages_[first].layer.run(op, input, weights_of(first), epilogue, out);
    std::array<kernels::BandedLayer, kernels::kMostBandedLayers> layers;
    for (size_t i = first; i < end; ++i) {
      kernels::BandedLayer& layer = layers.at(i - first) = banded_[i];
      const auto& packed = object_of<PackedMatrix>(weights_of(i));
      layer.weights = packed.panels();
      layer.rounded_weights = packed.rounded();
      layer.epilogue =
          i + 1 == end ? epilogue
                       : stages_[i].finish.epilogue(op.input(position_in_chain(i, kFusedScales)),
                                                    op.input(position_in_chain(i, kFusedBias)));
    }
    kernels::run_in_bands(std::span(layers).first(end - first), activations_of(input),
                          activations_of(out), op.threads());
  }

  std::vector<Stage> stages_;
  std::vector<kernels::BandedLayer> banded_;  // Beside the stages, without their tensors.
  /// A stretch is one layer, or several that run in bands.
  std::vector<size_t> stretch_ends_;
  std::array<int64_t, 2> spare_sizes_ = {};
  int residual_;
};

constexpr OpDef kChain{
    .schema =
        "_Chain(inputs: T) -> (output: Toutput) where T: list(type), Toutput: type, chain: tensor",
    .infer = infer_chain,
    .run = [](Run& op) { op.prepared([&] { return ChainPlan(op); }).run(op); },
};

}  // namespace

// There is one residual at most, and none for an image whose channels come first. The attribute
// `formula` may be there too. The types are float32, or bfloat16 between products that read that.
#define TENON_FUSED                                                                             \
  "(input: Tinput, weights: variant, scales: float32, bias: float32, residual: N * Tresidual) " \
  "-> (output: Toutput) where N: int, product: tensor, Tinput: type = float32, "                \
  "Tresidual: type = float32, Toutput: type = float32"
#define TENON_WINDOW                                              \
  ", strides: list(int), dilations: list(int), padding: string, " \
  "explicit_paddings: list(int) = [], data_format: string"

void register_fused_product_ops(OpRegistry& registry) {
  registry.add({
      fused("_FusedProduct" TENON_FUSED),
      fused("_FusedConvolution" TENON_FUSED TENON_WINDOW),
      fused("_FusedDepthwise" TENON_FUSED TENON_WINDOW),
      kChain,
  });
}

}  // namespace tenon::core
