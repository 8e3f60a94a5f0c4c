// The ops that plans put in place of batched float32 products and the transposes around them. Each
// `_axes` attribute lists the axes of a tensor that make a batch of matrices, the rows and the
// columns last. A tensor's last axis is one of those two, and the result's makes the columns.
#include <algorithm>

#include "kernels/attention.h"
#include "kernels/tiny_products.h"
#include "kernels/transpose.h"
#include "ops/family.h"
#include "ops/linalg/product_shape.h"

namespace tenon::core {
namespace {

using kernels::Matrix;
using kernels::permuted;

Shape matrices_shape(const OpContext& op, int input, std::string_view name) {
  const auto& axes = op.attr<Ints>(name);
  return permuted(with_rank(op.shape(input), static_cast<int>(axes.size()), "an operand"), axes);
}

void set_result(Infer& op, const Shape& matrices) {
  Shape shape = matrices;
  const auto& axes = op.attr<Ints>("result_axes");
  for (int i = 0; i < matrices.rank(); ++i) shape.set(axes[i], matrices[i]);
  op.set_output(0, std::move(shape));
}

/// The matrices of a tensor, for each position in a batch that they broadcast to.
class Batch {
 public:
  Batch(const Shape& tensor, const Ints& axes, const Shape& result) {
    const Ints strides = strides_of(tensor);
    for (size_t i = 0; i + 2 < axes.size(); ++i) {
      if (result[static_cast<int>(i)] == 1) continue;
      axes_.push_back({result[static_cast<int>(i)], tensor[axes[i]] == 1 ? 0 : strides[axes[i]]});
    }
    rows = tensor[axes.end()[-2]];
    columns = tensor[axes.end()[-1]];
    row_stride = strides[axes.end()[-2]];
    column_stride = strides[axes.end()[-1]];
  }

  int64_t offset(int64_t position) const {
    int64_t offset = 0;
    for (auto axis = axes_.rbegin(); axis != axes_.rend(); position /= axis->size, ++axis) {
      offset += position % axis->size * axis->stride;
    }
    return offset;
  }

  Matrix at(const Tensor& tensor, int64_t position) const {
    return {tensor.data<float>() + offset(position), row_stride, column_stride};
  }

  /// The positions come in runs of this length, within which the matrices lie `step` apart.
  int64_t run_length() const { return axes_.empty() ? 1 : axes_.back().size; }
  int64_t step() const { return axes_.empty() ? 0 : axes_.back().stride; }

  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;

 private:
  struct Axis {
    int64_t size;
    int64_t stride;
  };
  std::vector<Axis> axes_;
};

/// The first inputs, whose axes the attributes in `names` give, and then the result.
std::vector<Batch> batches_of(const Run& op, std::initializer_list<std::string_view> names) {
  const auto& result_axes = op.attr<Ints>("result_axes");
  const Shape result = permuted(op.output_shape(0), result_axes);
  std::vector<Batch> batches;
  for (const std::string_view name : names) {
    batches.emplace_back(op.shape(static_cast<int>(batches.size())), op.attr<Ints>(name), result);
  }
  batches.emplace_back(op.output_shape(0), result_axes, result);
  return batches;
}

Shape contracted_shape(const OpContext& op) {
  return product_shape(matrices_shape(op, 0, "left_axes"), matrices_shape(op, 1, "right_axes"), {},
                       Batches::kBroadcast);
}

void contract_tiny_matrices(Run& op, const Batch& left, const Batch& right, const Batch& result) {
  const kernels::TinyProducts all{.rows = result.rows,
                                  .depth = left.columns,
                                  .columns = result.columns,
                                  .left = {},
                                  .right = {},
                                  .out = op.output(0).data<float>(),
                                  .out_stride = result.row_stride,
                                  .count = op.output(0).size() / (result.rows * result.columns),
                                  .left_step = left.step(),
                                  .right_step = right.step(),
                                  .out_step = result.step()};
  op.threads().for_ranges(all.count, all.cycles(), [&](int64_t begin, int64_t end) {
    for (kernels::TinyProducts run = all; begin < end; begin += run.count) {
      run.left = left.at(op.input(0), begin);
      run.right = right.at(op.input(1), begin);
      run.out = all.out + result.offset(begin);
      run.count = std::min(end - begin, result.run_length() - begin % result.run_length());
      kernels::multiply(run);
    }
  });
}

void run_contraction(Run& op) {
  const auto& batches = op.prepared([&] { return batches_of(op, {"left_axes", "right_axes"}); });
  const Batch& left = batches[0];
  const Batch& result = batches[2];
  Tensor& out = op.output(0);
  if (left.columns == 0) return fill_zeros(out);
  if (kernels::TinyProducts::suits(result.rows, left.columns, result.columns)) {
    return contract_tiny_matrices(op, left, batches[1], result);
  }
  kernels::multiply_each(
      out.size() / (result.rows * result.columns),
      static_cast<double>(result.rows * result.columns) * static_cast<double>(left.columns),
      op.threads(), [&](int64_t position, const Threads& threads) {
        kernels::multiply(
            left.at(op.input(0), position),
            {result.rows, left.columns, result.columns, batches[1].at(op.input(1), position),
             out.data<float>() + result.offset(position), result.row_stride},
            threads);
      });
}

enum Input : uint8_t { kQueries, kKeys, kValues, kFirstMask };

void infer_attention(Infer& op) {
  Shape scores = contracted_shape(op);
  const int64_t positions = scores[-1];
  for (int i = kFirstMask; i < op.input_count(); ++i) scores = broadcast(scores, op.shape(i));
  merge_dims(positions, scores[-1], "the number of keys and the length of the mask");
  set_result(op, product_shape(scores, matrices_shape(op, kValues, "value_axes"), {},
                               Batches::kBroadcast));
}

struct AttentionPlan {
  std::vector<Batch> batches;
  std::vector<Batch> masks;
  float scale;
  const kernels::low_precision::Microkernel* kernel = nullptr;
};

AttentionPlan plan_attention(const Run& op) {
  AttentionPlan plan{
      batches_of(op, {"left_axes", "right_axes", "value_axes"}), {}, op.attr<float>("scale")};
  if (op.attr<bool>("may_round")) plan.kernel = kernels::low_precision::bfloat16_microkernel();
  const Shape result = permuted(op.output_shape(0), op.attr<Ints>("result_axes"));
  Ints axes;
  for (int axis = 0; axis < result.rank(); ++axis) axes.push_back(axis);
  for (int i = kFirstMask; i < op.input_count(); ++i) {
    Batch& mask = plan.masks.emplace_back(
        concat(Shape(Ints(result.rank() - op.shape(i).rank(), 1)), op.shape(i)), axes, result);
    if (mask.rows == 1) mask.row_stride = 0;
    if (mask.columns == 1) mask.column_stride = 0;
  }
  // A mask with many rows may repeat a single query.
  if (Batch& queries = plan.batches[kQueries]; queries.rows == 1) queries.row_stride = 0;
  return plan;
}

void run_attention(Run& op) {
  constexpr size_t kMostMasks = 4;
  const AttentionPlan& plan = op.prepared([&] { return plan_attention(op); });
  const Batch& keys = plan.batches[kKeys];
  const Batch& result = plan.batches.back();
  Tensor& out = op.output(0);
  if (keys.columns == 0) return fill_zeros(out);

  const int64_t heads = out.size() / (result.rows * result.columns);
  const Threads threads = op.threads().for_work(
      kernels::product_cycles(static_cast<double>(heads * result.rows * keys.columns) *
                              static_cast<double>(keys.rows + result.columns)));
  // Threads share out heads, and the rows of each if the heads are few.
  const kernels::EvenSplit parts(result.rows,
                                 std::min(result.rows, ceil_div(threads.count(), heads)));
  threads.for_each(heads * parts.count(), [&](int64_t task, int) {
    const int64_t head = task / parts.count();
    const kernels::Range rows = parts[task % parts.count()];
    const auto rows_of = [&](const Batch& batch, int input) {
      Matrix matrix = batch.at(op.input(input), head);
      matrix.data += rows.begin * matrix.row_stride;
      return matrix;
    };
    std::array<Matrix, kMostMasks> masks{};
    for (size_t i = 0; i < plan.masks.size(); ++i) {
      masks.at(i) = rows_of(plan.masks[i], kFirstMask + static_cast<int>(i));
    }
    kernels::attend(
        {.rows = rows.size(),
         .depth = keys.rows,
         .positions = keys.columns,
         .columns = result.columns,
         .queries = rows_of(plan.batches[kQueries], kQueries),
         .keys = keys.at(op.input(kKeys), head),
         .values = plan.batches[kValues].at(op.input(kValues), head),
         .scale = plan.scale,
         .masks = std::span(masks).first(plan.masks.size()),
         .out = out.data<float>() + result.offset(head) + rows.begin * result.row_stride,
         .out_stride = result.row_stride,
         .kernel = plan.kernel});
  });
}

}  // namespace

#define TENON_AXES "left_axes: list(int), right_axes: list(int), result_axes: list(int)"

void register_contraction_ops(OpRegistry& registry) {
  registry.add({
      {.schema =
           "_Contraction(left: float32, right: float32) -> (result: float32) where " TENON_AXES,
       .infer = [](Infer& op) { set_result(op, contracted_shape(op)); },
       .run = run_contraction},
      // softmax(scale * left * right + masks) * values. `may_round` allows products in bfloat16.
      {.schema =
           "_Attention(left: float32, right: float32, values: float32, masks: N * float32) -> "
           "(result: float32) where N: int, scale: float, may_round: bool = false, value_axes: "
           "list(int), " TENON_AXES,
       .infer = infer_attention,
       .run = run_attention},
  });
}

}  // namespace tenon::core
