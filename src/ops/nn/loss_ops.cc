// Cross-entropy losses, and decoding the scores that a CTC loss trained.
#include <algorithm>
#include <cmath>

#include "ops/family.h"

namespace tenon::core {
namespace {

constexpr double kCyclesPerClass = 30;

/// A row's log-probabilities are `(logit - largest) - log_sum`.
template <class T>
struct Normalizer {
  T largest;
  T log_sum;

  T surprisal(T logit) const { return log_sum - (logit - largest); }
};

/// Turns the logits in `row` into probabilities.
template <class T>
Normalizer<T> to_probabilities(std::span<T> row) {
  const T largest = std::ranges::max(row);
  double sum = 0;
  for (T& value : row) sum += value = std::exp(value - largest);
  for (T& value : row) value /= static_cast<T>(sum);
  return {largest, static_cast<T>(std::log(sum))};
}

void infer_cross_entropy(Infer& op) {
  const Shape shape = with_rank(broadcast(op.shape(0), op.shape(1)), 2, "the logits and labels");
  op.set_output(0, {shape[0]});
  op.set_output(1, shape);
}

/// A tensor of rank 2 or less, read as the matrix to which it broadcasts.
template <class T>
class BroadcastMatrix {
 public:
  explicit BroadcastMatrix(const Tensor& tensor)
      : data_(tensor.data<T>()),
        row_step_(tensor.rank() == 2 && tensor.shape()[0] != 1 ? tensor.shape()[1] : 0),
        column_step_(tensor.rank() > 0 && tensor.shape()[-1] != 1 ? 1 : 0) {}

  T operator()(int64_t row, int64_t column) const {
    return data_[row * row_step_ + column * column_step_];
  }

 private:
  const T* data_;
  int64_t row_step_;
  int64_t column_step_;
};

template <class T>
void cross_entropy(Run& op) {
  const BroadcastMatrix<T> logits(op.input(0));
  const BroadcastMatrix<T> labels(op.input(1));
  const std::span<T> losses = op.output(0).values<T>();
  const std::span<T> gradients = op.output(1).values<T>();
  const int64_t classes = op.output_shape(1)[1];
  if (classes == 0) return fill_zeros(op.output(0));
  const double cycles = kCyclesPerClass * static_cast<double>(classes);
  op.threads().for_ranges(std::ssize(losses), cycles, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const std::span<T> gradient = gradients.subspan(row * classes, classes);
      for (int64_t c = 0; c < classes; ++c) gradient[c] = logits(row, c);
      const Normalizer<T> normalizer = to_probabilities(gradient);
      double loss = 0;
      for (int64_t c = 0; c < classes; ++c) {
        loss += labels(row, c) * normalizer.surprisal(logits(row, c));
        gradient[c] -= labels(row, c);
      }
      losses[row] = static_cast<T>(loss);
    }
  });
}

constexpr OpDef kCrossEntropy{
    .schema =
        "SoftmaxCrossEntropyWithLogits(features: T, labels: T) -> (loss: T, backprop: T) "
        "where T: floating",
    .infer = infer_cross_entropy,
    .run = [](Run& op) { visit_floating(op.dtype(0), [&]<class T>() { cross_entropy<T>(op); }); },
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
  const T* logits = op.input(0).data<T>();
  const Ints labels = to_ints(op.input(1));
  T* losses = op.output(0).data<T>();
  const std::span<T> gradients = op.output(1).values<T>();
  const int64_t classes = op.shape(0)[1];
  for (const int64_t label : labels) {
    require(label >= 0 && label < classes, "the label {} is outside [0, {})", label, classes);
  }
  const double cycles = kCyclesPerClass * static_cast<double>(classes);
  op.threads().for_ranges(std::ssize(labels), cycles, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const std::span<T> gradient = gradients.subspan(row * classes, classes);
      std::copy_n(logits + row * classes, classes, gradient.begin());
      losses[row] = to_probabilities(gradient).surprisal(logits[row * classes + labels[row]]);
      gradient[labels[row]] -= 1;
    }
  });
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
