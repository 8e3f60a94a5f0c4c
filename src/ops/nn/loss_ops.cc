// Cross-entropy losses, and decoding the scores that a CTC loss trained.
#include <algorithm>

#include "kernels/softmax.h"
#include "ops/array/moves.h"
#include "ops/backward.h"
#include "ops/family.h"
#include "ops/vmap.h"

namespace tenon::core {
namespace {

void infer_cross_entropy(Infer& op) {
  const Shape shape = with_rank(broadcast(op.shape(0), op.shape(1)), 2, "the logits and labels");
  op.set_output(0, {shape[0]});
  op.set_output(1, shape);
}

Tensor broadcast_input(Run& op, int input, const Shape& matrix) {
  const Shape& own = op.shape(input);
  if (own == matrix) return op.input(input);
  Tensor expanded = op.temporary(op.dtype(input), matrix);
  const StridedCopy copy(broadcast_layout(own, matrix));
  copy(op.input(input), expanded, op.threads());
  return expanded;
}

/// Output 0 is `loss(row, log_probabilities)` for each row. Output 1, if it is needed, is the
/// probabilities once `subtract_labels(row, probabilities)` has changed them.
template <class T>
void compute_losses(Run& op, const Tensor& logits, FunctionRef<T(int64_t, const T*)> loss,
                    FunctionRef<void(int64_t, T*)> subtract_labels) {
  const int64_t rows = logits.shape()[0];
  const int64_t classes = logits.shape()[1];
  T* losses = op.output(0).data<T>();
  T* results = op.output(1).data<T>();
  kernels::log_softmax(logits.data<T>(), results, rows, classes, op.threads());
  for (int64_t row = 0; row < rows; ++row) losses[row] = loss(row, results + row * classes);
  if (!op.needs_output(1)) return;
  kernels::softmax(logits.data<T>(), results, rows, classes, op.threads());
  for (int64_t row = 0; row < rows; ++row) subtract_labels(row, results + row * classes);
}

template <class T>
void cross_entropy(Run& op) {
  const Shape& shape = op.output_shape(1);
  const int64_t classes = shape[1];
  if (classes == 0) {
    fill_zeros(op.output(0));
    return fill_zeros(op.output(1));
  }
  const Tensor label_matrix = broadcast_input(op, 1, shape);
  const T* labels = label_matrix.data<T>();
  const auto loss = [&](int64_t row, const T* log_probabilities) {
    double sum = 0;
    for (int64_t c = 0; c < classes; ++c) sum -= labels[row * classes + c] * log_probabilities[c];
    return static_cast<T>(sum);
  };
  compute_losses<T>(op, broadcast_input(op, 0, shape), loss, [&](int64_t row, T* probabilities) {
    for (int64_t c = 0; c < classes; ++c) probabilities[c] -= labels[row * classes + c];
  });
}

/// Output 1 is the loss's gradient if, as TensorFlow assumes, each row of labels sums to 1.
Value gradient_of_logits(const Vjp& op, FunctionRef<Value()> logits) {
  const auto through_loss = [&] { return expand_dims(op.cotangent(0), 1) * op.output(1); };
  if (!op.has_cotangent(1)) return through_loss();
  const Value probabilities = emit("Softmax", {logits()});
  const Value weighted = op.cotangent(1) * probabilities;
  const Value through_backprop =
      weighted - probabilities * sum(weighted, {.axes = {1}, .keep_dims = true});
  return op.has_cotangent(0) ? through_loss() + through_backprop : through_backprop;
}

void vjp_cross_entropy(Vjp& op) {
  const auto logits = [&] { return broadcast_to(op.input(0), sizes_of(op.output(1))); };
  op.set_gradient(0, [&] { return unbroadcast(gradient_of_logits(op, logits), op.input(0)); });
  op.set_gradient(1, [&] {
    const Value through_loss = expand_dims(-op.cotangent(0), 1) * emit("LogSoftmax", {logits()});
    return unbroadcast(op.has_cotangent(1) ? through_loss - op.cotangent(1) : through_loss,
                       op.input(1));
  });
}

void vmap_cross_entropy(Vmap& op) {
  batch_only_if(op.rank(0) == 2 && op.shape(0) == op.shape(1));  // Otherwise they may broadcast.
  batch_as_merged_axis(op, 2);
}

constexpr OpDef kCrossEntropy{
    .schema =
        "SoftmaxCrossEntropyWithLogits(features: T, labels: T) -> (loss: T, backprop: T) "
        "where T: floating",
    .infer = infer_cross_entropy,
    .run = [](Run& op) { visit_floating(op.dtype(0), [&]<class T>() { cross_entropy<T>(op); }); },
    .vjp = vjp_cross_entropy,
    .vmap = vmap_cross_entropy,
};

void infer_sparse_cross_entropy(Infer& op) {
  const Shape logits = with_rank(op.shape(0), 2, "the logits");
  const int64_t rows = merge_dims(logits[0], with_rank(op.shape(1), 1, "the labels")[0],
                                  "the batch sizes of the logits and the labels");
  require(logits[1] != 0, "the logits must have at least one class, but have the shape {}", logits);
  op.set_output(0, {rows});
  op.set_output(1, {rows, logits[1]});
}

template <class T>
void sparse_cross_entropy(Run& op) {
  const Ints labels = to_ints(op.input(1));
  const int64_t classes = op.shape(0)[1];
  for (const int64_t label : labels) {
    require(label >= 0 && label < classes, "the label {} is outside [0, {})", label, classes);
  }
  compute_losses<T>(
      op, op.input(0),
      [&](int64_t row, const T* log_probabilities) { return -log_probabilities[labels[row]]; },
      [&](int64_t row, T* probabilities) { probabilities[labels[row]] -= 1; });
}

constexpr OpDef kSparseCrossEntropy{
    .schema =
        "SparseSoftmaxCrossEntropyWithLogits(features: T, labels: Tlabels) -> "
        "(loss: T, backprop: T) where T: floating, Tlabels: index = int64",
    .infer = infer_sparse_cross_entropy,
    .run =
        [](Run& op) {
          visit_floating(op.dtype(0), [&]<class T>() { sparse_cross_entropy<T>(op); });
        },
    .vjp = [](Vjp& op) { op.set_gradient(0, gradient_of_logits(op, [&] { return op.input(0); })); },
    .vmap = vmap_merged_axis<2>,
};

void infer_greedy_decoder(Infer& op) {
  const Shape scores = with_rank(op.shape(0), 3, "the scores");
  const int64_t batch = merge_dims(scores[1], with_rank(op.shape(1), 1, "sequence_length")[0],
                                   "the batch size and the number of sequence lengths");
  const auto blank = op.attr<int64_t>("blank_index");
  require(scores[2] == kUnknown || (blank >= -scores[2] && blank < scores[2]),
          "blank_index {} is out of range for {} classes", blank, scores[2]);
  op.set_output(0, {kUnknown, 2});
  op.set_output(1, {kUnknown});
  op.set_output(2, {2});
  op.set_output(3, {batch, 1});
}

template <class T>
void decode_greedily(Run& op) {
  const int64_t steps = op.shape(0)[0];
  const int64_t batch = op.shape(0)[1];
  const int64_t classes = op.shape(0)[2];
  const int64_t blank = (op.attr<int64_t>("blank_index") + classes) % classes;
  const bool merge_repeated = op.attr<bool>("merge_repeated");
  Ints positions;
  Ints labels;
  int64_t longest = 0;
  for (int64_t sequence = 0; sequence < batch; ++sequence) {
    const int64_t length = op.input(1).data<int32_t>()[sequence];
    require(length <= steps, "sequence {} has the length {}, but there are scores for {} steps",
            sequence, length, steps);
    T cost = 0;
    int64_t previous = -1;
    int64_t decoded = 0;
    for (int64_t step = 0; step < length; ++step) {
      const T* scores = op.input(0).data<T>() + (step * batch + sequence) * classes;
      const int64_t best = std::max_element(scores, scores + classes) - scores;
      cost -= scores[best];
      if (best != blank && !(merge_repeated && best == previous)) {
        positions.insert(positions.end(), {sequence, decoded++});
        labels.push_back(best);
      }
      previous = best;
    }
    op.output(3).data<T>()[sequence] = cost;
    longest = std::max(longest, decoded);
  }
  op.set_output(0, Tensor::of({std::ssize(labels), 2}, positions));
  op.set_output(1, from_ints(labels, DType::kInt64));
  op.set_output(2, Tensor::of<int64_t>({2}, {batch, longest}));
  op.output(3);
}

constexpr OpDef kGreedyDecoder{
    .schema =
        "CTCGreedyDecoder(inputs: T, sequence_length: int32) -> (decoded_indices: int64, "
        "decoded_values: int64, decoded_shape: int64, log_probability: T) where "
        "merge_repeated: bool = false, blank_index: int = -1, T: float32 | float64 = float32",
    .infer = infer_greedy_decoder,
    .run = [](Run& op) { visit_floating(op.dtype(0), [&]<class T>() { decode_greedily<T>(op); }); },
};

}  // namespace

void register_loss_ops(OpRegistry& registry) {
  registry.add({kCrossEntropy, kSparseCrossEntropy, kGreedyDecoder});
}

}  // namespace tenon::core
