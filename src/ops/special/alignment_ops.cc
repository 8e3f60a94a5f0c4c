// Ops that align two sequences by dynamic programming: CTC's loss and the edit distance.
#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "base/limits.h"
#include "base/polling.h"
#include "ops/delegate.h"
#include "ops/family.h"
#include "ops/sparse/entries.h"
#include "ops/sparse/rows.h"
#include "ops/vjp.h"

namespace tenon::core {
namespace {

constexpr double kImpossible = -std::numeric_limits<double>::infinity();

double log_add(double a, double b) {
  if (a == kImpossible || b == kImpossible) return a == kImpossible ? b : a;
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

/// The paths through time that spell one example's labels. A path moves through the states, which
/// are the labels with a blank before, between and after them.
class CtcLattice {
 public:
  CtcLattice(const Ints& labels, int64_t blank, bool merges_repeats)
      : blank_(blank), merges_repeats_(merges_repeats), states_{blank} {
    for (const int64_t label : labels) states_.insert(states_.end(), {label, blank});
  }

  /// Gives the loss, and replaces the logits with its gradient by them. The logits of each of the
  /// `steps` lie `stride` apart.
  double differentiate(double* logits, int64_t steps, int64_t stride) const {
    const int64_t count = std::ssize(states_);
    check_allocation(multiply_dims(steps, count), 3 * sizeof(double), "the paths of the labels");
    std::vector<double> emitted(steps * count);
    for (int64_t t = 0; t < steps; ++t) {
      const std::span row(logits + t * stride, blank_ + 1);
      const double largest = std::ranges::max(row);
      double total = 0;
      for (const double logit : row) total += std::exp(logit - largest);
      const double log_total = largest + std::log(total);
      for (int64_t s = 0; s < count; ++s) emitted[t * count + s] = row[states_[s]] - log_total;
      for (double& logit : row) logit = std::exp(logit - log_total);
    }
    const std::vector<double> before = sweep(emitted, false);
    const std::vector<double> after = sweep(emitted, true);
    double log_likelihood = kImpossible;
    for (int64_t s = 0; s < std::min<int64_t>(count, 2); ++s) {
      log_likelihood = log_add(log_likelihood, emitted[s] + after[s]);
    }
    for (int64_t i = 0; log_likelihood != kImpossible && i < steps * count; ++i) {
      logits[i / count * stride + states_[i % count]] -=
          std::exp(before[i] + emitted[i] + after[i] - log_likelihood);
    }
    return -log_likelihood;
  }

 private:
  /// For each step and state, the log probability of all the steps before it, or else after it.
  std::vector<double> sweep(const std::vector<double>& emitted, bool is_backward) const {
    const int64_t count = std::ssize(states_);
    const int64_t size = std::ssize(emitted);
    // Going backward is going forward with both time and the states reversed.
    const auto at = [&](int64_t i) { return is_backward ? size - 1 - i : i; };
    const auto label = [&](int64_t s) { return states_[is_backward ? count - 1 - s : s]; };
    std::vector<double> totals(size, kImpossible);
    for (int64_t s = 0; s < std::min<int64_t>(count, 2); ++s) totals[at(s)] = 0;
    for (int64_t i = count; i < size; ++i) {
      const int64_t s = i % count;
      if (s == 0) poll_interruption(count * 16);
      const auto from = [&](int64_t back) {
        return totals[at(i - count - back)] + emitted[at(i - count - back)];
      };
      const bool is_blank = label(s) == blank_;
      double total = is_blank || merges_repeats_ ? from(0) : kImpossible;
      if (s > 0) total = log_add(total, from(1));
      if (s > 1 && !is_blank && !(merges_repeats_ && label(s) == label(s - 2))) {
        total = log_add(total, from(2));
      }
      totals[at(i)] = total;
    }
    return totals;
  }

  int64_t blank_;
  bool merges_repeats_;
  Ints states_;
};

void infer_ctc_loss(Infer& op) {
  Shape shape = with_rank(op.shape(0), 3, "the logits");
  require(shape[0] != 0 && shape[2] != 0, "the logits must have a step and a class");
  merge(op.shape(1), {with_rank(op.shape(2), 1, "the labels")[0], 2},
        "the indices' shape and the one that the labels imply");
  shape.set(1, merge_dims(shape[1], with_rank(op.shape(3), 1, "the lengths")[0],
                          "the numbers of examples and lengths"));
  op.set_output(0, {shape[1]});
  op.set_output(1, shape);
}

/// A label that is the blank or beyond it ends the sequence.
Ints labels_until_blank(std::span<const int32_t> given, int64_t blank, bool collapses) {
  Ints labels;
  bool has_ended = false;
  for (const int32_t label : given) {
    require(label >= 0 && (label >= blank || !has_ended),
            "the labels must be in [0, {}), since the last class is the blank, but one is {}",
            blank, label < 0 ? label : blank);
    has_ended = label >= blank;
    if (!has_ended && !(collapses && !labels.empty() && labels.back() == label)) {
      labels.push_back(label);
    }
  }
  return labels;
}

void run_ctc_loss(Run& op) {
  const Shape& shape = op.shape(0);
  const int64_t batch = shape[1];
  const int64_t classes = shape[2];
  const Ints counts = entries_per_row(op.input(1), batch);
  require_rising(op.input(1));
  Ints ends(batch);
  std::partial_sum(counts.begin(), counts.end(), ends.begin());
  const bool collapses = op.attr<bool>("preprocess_collapse_repeated");
  const bool merges_repeats = op.attr<bool>("ctc_merge_repeated");
  const bool skips_long_labels = op.attr<bool>("ignore_longer_outputs_than_inputs");
  Tensor losses(DType::kFloat64, {batch});
  Tensor gradient = op.temporary(DType::kFloat64, shape);
  convert_elements(op.input(0), gradient);

  const auto align = [&](int64_t example) {
    int64_t steps = op.input(3).data<int32_t>()[example];
    require(steps >= 0 && steps <= shape[0], "the length {} is not in [0, {}]", steps, shape[0]);
    const int64_t count = counts[example];
    const Ints labels =
        labels_until_blank(op.input(2).values<int32_t>().subspan(ends[example] - count, count),
                           classes - 1, collapses);
    if (count > steps) {
      require(skips_long_labels, "example {} has {} labels, but only {} steps", example, count,
              steps);
      steps = 0;
    }
    double* logits = gradient.data<double>() + example * classes;
    if (steps > 0) {
      losses.data<double>()[example] = CtcLattice(labels, classes - 1, merges_repeats)
                                           .differentiate(logits, steps, batch * classes);
    }
    for (int64_t t = steps; t < shape[0]; ++t)
      std::fill_n(logits + t * batch * classes, classes, 0);
  };
  op.threads().for_ranges(batch, 50.0 * static_cast<double>(shape[0] * classes),
                          [&](int64_t begin, int64_t end) {
                            for (int64_t example = begin; example < end; ++example) align(example);
                          });
  convert_elements(losses, op.output(0));
  convert_elements(gradient, op.output(1));
}

void vjp_ctc_loss(Vjp& op) {
  if (op.has_cotangent(1)) fail(Code::kUnimplemented, "the op has no second derivative");
  op.set_gradient(0, expand_dims(op.cotangent(0), -1) * op.output(1));
}

int64_t levenshtein(const Ints& a, const Ints& b) {
  Ints costs(b.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  for (const int64_t item : a) {
    poll_interruption(std::ssize(b));
    int64_t diagonal = costs[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const int64_t replacing = diagonal + (item == b[j] ? 0 : 1);
      diagonal = costs[j + 1];
      costs[j + 1] = std::min({replacing, diagonal + 1, costs[j] + 1});
    }
  }
  return costs.back();
}

void infer_edit_distance(Infer& op) {
  const int64_t rank = merge_dims(sparse_rank(op, {0}), sparse_rank(op, {3}), "the inputs' ranks");
  require(rank == kUnknown || rank >= 2, "the sparse tensors must have rank 2 or more");
  op.set_output(0, unknown_dims(rank == kUnknown ? kUnknown : rank - 1));
}

void run_edit_distance(Run& op) {
  const std::array sides{Entries(op, {0}), Entries(op, {3})};
  Shape batch;
  for (int axis = 0; axis + 1 < sides[0].shape().rank(); ++axis) {
    batch.push_back(std::max(sides[0].shape()[axis], sides[1].shape()[axis]));
  }
  Tensor& distances = op.allocate_output(0, batch);
  fill_zeros(distances);
  // Equal values get equal numbers, so that one comparison serves every dtype.
  const Tensor values = delegate(op, "ConcatV2", {op.input(1), op.input(4), Tensor::scalar(0)});
  const Ints numbers = to_ints(delegate_all(op, "Unique", {values})[1]);
  std::map<int64_t, std::array<Ints, 2>> sequences;
  auto number = numbers.begin();
  for (const int side : {0, 1}) {
    for (int64_t i = 0; i < sides[side].count(); ++i) {
      sequences[position_offset(sides[side][i], batch)][side].push_back(*number++);
    }
  }
  const bool normalizes = op.attr<bool>("normalize");
  for (const auto& [offset, pair] : sequences) {
    const auto distance = static_cast<float>(levenshtein(pair[0], pair[1]));
    distances.data<float>()[offset] =
        normalizes ? distance / static_cast<float>(pair[1].size()) : distance;
  }
}

}  // namespace

void register_alignment_ops(OpRegistry& registry) {
  registry.add({
      {.schema = "CTCLoss(inputs: T, labels_indices: int64, labels_values: int32, "
                 "sequence_length: int32) -> (loss: T, gradient: T) where "
                 "preprocess_collapse_repeated: bool = false, ctc_merge_repeated: bool = true, "
                 "ignore_longer_outputs_than_inputs: bool = false, T: float32 | float64 = float32",
       .infer = infer_ctc_loss,
       .run = run_ctc_loss,
       .vjp = vjp_ctc_loss},
      {"EditDistance(hypothesis_indices: int64, hypothesis_values: T, hypothesis_shape: int64, "
       "truth_indices: int64, truth_values: T, truth_shape: int64) -> (output: float32) "
       "where normalize: bool = true, T: real | bool | string",
       infer_edit_distance, run_edit_distance},
  });
}

}  // namespace tenon::core
