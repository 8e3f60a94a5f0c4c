// The ops that fusion puts in place of a product with weights and of the ops that follow it. Each
// computes `activation(clamp(product(input, weights) + bias + residual, low, high))` in float32.
#include <algorithm>

#include "kernels/binary.h"
#include "kernels/broadcast.h"
#include "kernels/packed_filter.h"
#include "ops/family.h"
#include "ops/linalg/product_shape.h"
#include "ops/nn/convolution_plan.h"

namespace tenon::core {
namespace {

using kernels::Epilogue;
using kernels::Matrix;
using kernels::PackedFilter;
using kernels::Unary;

enum Input : uint8_t { kInput, kWeights, kBias, kResidual };

// The three ops that prepare weights take a filter that must have the shape `filter_shape`, and
// multiply each of its output channels by an entry of `scales`.

/// The filter as a matrix with a column for each output channel.
struct WeightsSize {
  int64_t depth;
  int64_t columns;
};

WeightsSize weights_size(const OpContext& op) {
  const Shape filter = merge(op.shape(0), op.attr<Shape>("filter_shape"),
                             "the weights' shape and the one that the graph declares");
  const int64_t columns = op.shape(1).element_count();
  return {filter.element_count() / columns, columns};
}

constexpr OpDef kPackMatrix{
    .schema =
        "_PackMatrix(filter: float32, scales: float32) -> (weights: float32) "
        "where filter_shape: shape, transpose: bool = false",
    .infer =
        [](Infer& op) {
          const auto [depth, columns] = weights_size(op);
          op.set_output(0, {kernels::packed_size(depth, columns)});
        },
    .run =
        [](Run& op) {
          const auto [depth, columns] = weights_size(op);
          const auto* filter = op.input(0).data<float>();
          kernels::pack(
              op.attr<bool>("transpose") ? Matrix{filter, 1, depth} : Matrix{filter, columns},
              depth, columns, op.input(1).data<float>(), op.output(0).data<float>(), op.threads());
        },
};

constexpr OpDef kPackFilter{
    .schema =
        "_PackFilter(filter: float32, scales: float32) -> (weights: variant) "
        "where filter_shape: shape",
    .infer =
        [](Infer& op) {
          weights_size(op);
          op.set_output(0, Shape::scalar());
        },
    .run =
        [](Run& op) {
          op.set_output(0, object_tensor(DType::kVariant,
                                         std::make_shared<PackedFilter>(op.input(0), op.input(1))));
        },
};

constexpr OpDef kScaleFilter{
    .schema =
        "_ScaleFilter(filter: float32, scales: float32) -> (weights: float32) "
        "where filter_shape: shape",
    .infer =
        [](Infer& op) {
          const auto [depth, columns] = weights_size(op);
          op.set_output(0, {depth, columns});
        },
    .run =
        [](Run& op) {
          const auto* from = op.input(0).data<float>();
          auto* to = op.output(0).data<float>();
          for (int64_t row = 0; row < op.output_shape(0)[0]; ++row) {
            for (const float scale : op.input(1).values<float>()) *to++ = *from++ * scale;
          }
        },
};

kernels::ElementKernel activation_of(const OpContext& op) {
  static constexpr std::pair<std::string_view, Unary> kActivations[] = {
      {"LeakyRelu", Unary::kLeakyRelu}, {"Elu", Unary::kElu},   {"Selu", Unary::kSelu},
      {"Sigmoid", Unary::kSigmoid},     {"Tanh", Unary::kTanh}, {"_Swish", Unary::kSwish},
  };
  for (const auto& [name, function] : kActivations) {
    if (name == op.attr<std::string>("activation")) {
      return kernels::unary_kernel(function, op.attr<float>("alpha"));
    }
  }
  return {};
}

bool has_residual(const OpContext& op) { return op.input_count() > kResidual; }

void infer_result(Infer& op, const Shape& product) {
  op.set_output(0, has_residual(op) ? broadcast(product, op.shape(kResidual)) : product);
}

/// All that follows the product, for one set of shapes.
class Finish {
 public:
  Finish(const Run& op, Shape product)
      : product_(std::move(product)),
        epilogue_{.clamp = {op.attr<float>("low"), op.attr<float>("high")},
                  .activation = activation_of(op)} {
    if (!has_residual(op) || op.shape(kResidual) == product_) return;
    const Shape& result = op.output_shape(0);
    broadcast_add_.emplace(
        kernels::binary_kernel(kernels::Binary::kAdd),
        std::vector{kernels::Broadcast(product_, result, sizeof(float)),
                    kernels::Broadcast(op.shape(kResidual), result, sizeof(float))},
        result.element_count(), sizeof(float));
  }

  /// `multiply` writes the product with the epilogue that it is given.
  void run(Run& op, Tensor& out, FunctionRef<void(const Epilogue&, Tensor&)> multiply) const {
    const auto* bias = op.input(kBias).data<float>();
    const float* residual = has_residual(op) ? op.input(kResidual).data<float>() : nullptr;
    if (!broadcast_add_) {
      return multiply({bias, residual, epilogue_.clamp, epilogue_.activation}, out);
    }
    Tensor product = op.temporary(DType::kFloat32, product_);
    multiply({.bias = bias}, product);
    const void* terms[] = {product.data<float>(), residual};
    broadcast_add_->run(terms, out.data<float>(), op.threads());
    if (const kernels::Clamp clamp = epilogue_.clamp; clamp.has_effect()) {
      for (float& value : out.values<float>()) value = std::clamp(value, clamp.low, clamp.high);
    }
    epilogue_.activate(out.data<float>(), 1, out.size(), out.size());
  }

 private:
  Shape product_;
  Epilogue epilogue_;
  std::optional<kernels::ElementwisePlan> broadcast_add_;  // If the residual has another shape.
};

/// The output takes the residual's place if it can, unless the kernel or the input needs it intact.
void protect_residual(Run& op, bool may_overwrite) {
  if (has_residual(op) &&
      (!may_overwrite || raw_data(op.input(kResidual)) == raw_data(op.input(kInput)))) {
    op.allocate_output(0, op.output_shape(0));
  }
}

Shape matmul_shape(const OpContext& op) {
  return product_shape(op.shape(kInput), op.attr<Shape>("filter_shape"), {},
                       op.attr<bool>("batched") ? Batches::kBroadcast : Batches::kNone);
}

void run_fused_matmul(Run& op) {
  const Finish& finish = op.prepared([&] { return Finish(op, matmul_shape(op)); });
  protect_residual(op, true);
  finish.run(op, op.output(0), [&](const Epilogue& epilogue, Tensor& out) {
    const Tensor& input = op.input(kInput);
    const int64_t depth = input.shape()[input.rank() - 1];
    kernels::multiply({input.data<float>(), depth},
                      {.rows = input.size() / depth,
                       .depth = depth,
                       .columns = op.input(kBias).size(),
                       .right = Matrix::packed(op.input(kWeights).data<float>()),
                       .out = out.data<float>(),
                       .epilogue = epilogue},
                      op.threads());
  });
}

template <FilterKind kKind>
ConvolutionPlan plan_fused(const OpContext& op) {
  return plan_convolution(op, kKind, op.shape(kInput), op.attr<Shape>("filter_shape"));
}

template <FilterKind kKind>
void run_fused_convolution(Run& op) {
  const auto& prepared = op.prepared([&] {
    const ConvolutionPlan plan = plan_fused<kKind>(op);
    return std::pair(plan, Finish(op, plan.output_shape()));
  });
  const ConvolutionPlan& plan = prepared.first;
  protect_residual(
      op, kKind == FilterKind::kDense && PackedFilter::may_overwrite_residual(plan.convolution));
  const Tensor input = channels_last_input(op, kInput, plan.layout);
  const Tensor& weights = op.input(kWeights);
  const auto convolve = [&](const Epilogue& epilogue, Tensor& out) {
    if constexpr (kKind == FilterKind::kDepthwise) {
      run_depthwise(op, plan.convolution, input, weights.data<float>(), epilogue, out);
    } else {
      object_of<PackedFilter>(weights).convolve(plan.convolution, input.data<float>(), epilogue,
                                                out.data<float>(), op.threads());
    }
  };
  write_channels_last(op, 0, plan.layout,
                      [&](Tensor& out) { prepared.second.run(op, out, convolve); });
}

template <FilterKind kKind>
constexpr OpDef fused_convolution(std::string_view schema) {
  return {
      .schema = schema,
      .infer = [](Infer& op) { infer_result(op, plan_fused<kKind>(op).output_shape()); },
      .run = run_fused_convolution<kKind>,
      .may_overwrite = {kResidual},
  };
}

constexpr OpDef kSwish{
    .schema = "_Swish(features: float32) -> (activations: float32)",
    .infer = infer_same_shape,
    .run =
        [](Run& op) {
          const auto& kernel = op.prepared([] { return kernels::unary_kernel(Unary::kSwish); });
          const auto* input = op.input(0).data<float>();
          auto* output = op.output(0).data<float>();
          op.threads().for_ranges(op.input(0).size(), kernel.cycles,
                                  [&](int64_t begin, int64_t end) {
                                    apply(kernel, input + begin, output + begin, end - begin);
                                  });
        },
    .may_overwrite = {0},
};

}  // namespace

// There is one residual at most, and none for an image whose channels come first. `activation`
// names an op, or is empty.
#define TENON_FUSED                                                               \
  "(input: float32, weights: W, bias: float32, residual: N * float32) "           \
  "-> (output: float32) where W: type, N: int, filter_shape: shape, low: float, " \
  "high: float, activation: string = '', alpha: float = 0, "
#define TENON_WINDOW                                                                               \
  "strides: list(int), dilations: list(int), padding: string, explicit_paddings: list(int) = [], " \
  "data_format: string"

void register_fused_product_ops(OpRegistry& registry) {
  registry.add({
      kPackMatrix,
      kPackFilter,
      kScaleFilter,
      kSwish,
      {.schema = "_FusedProduct" TENON_FUSED "batched: bool",
       .infer = [](Infer& op) { infer_result(op, matmul_shape(op)); },
       .run = run_fused_matmul,
       .may_overwrite = {kResidual}},
      fused_convolution<FilterKind::kDense>("_FusedConvolution" TENON_FUSED TENON_WINDOW),
      fused_convolution<FilterKind::kDepthwise>("_FusedDepthwise" TENON_FUSED TENON_WINDOW),
  });
}

}  // namespace tenon::core
