// Decoding a sequence of CTC scores by beam search.
#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <map>

#include "base/limits.h"
#include "base/polling.h"
#include "kernels/softmax.h"
#include "ops/family.h"
#include "ops/sparse/rows.h"

namespace tenon::core {
namespace {

constexpr double kImpossible = -std::numeric_limits<double>::infinity();

double log_of_sum(double a, double b) {
  if (a == kImpossible) return b;
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

/// CTC prefix search. It prunes in TensorFlow's order, on which the results depend.
class BeamSearch {
 public:
  /// The log-probabilities of the alignments that spell a prefix, by what they end in.
  struct Score {
    double total = kImpossible;
    double blank = kImpossible;
    double label = kImpossible;
  };

  struct Prefix {
    const Prefix* parent = nullptr;
    int64_t label = -1;
    Score before = {};
    Score now = {};  // Impossible unless the prefix is in the beam.
    std::map<int64_t, Prefix*> children = {};

    bool is_in_beam() const { return now.total != kImpossible; }
    double before_adding(int64_t next) const { return next == label ? before.blank : before.total; }
  };

  explicit BeamSearch(int64_t width) : width_(width) {
    beam_.push_back(&prefixes_.emplace_back(Prefix{.now = {.total = 0, .blank = 0}}));
  }

  /// Takes one step's log-probabilities, with the blank's last.
  void advance(std::span<const double> scores) {
    const std::vector<Prefix*> branches = ranked();
    for (Prefix* prefix : branches) prefix->before = prefix->now;
    for (Prefix* prefix : branches) rescore(*prefix, scores);
    std::ranges::make_heap(beam_, is_likelier);
    for (Prefix* prefix : branches) {
      if (!admits(prefix->before.total)) continue;
      check_growth(std::ssize(scores));
      for (int64_t label = 0; label + 1 < std::ssize(scores); ++label) {
        extend(*prefix, label, prefix->before_adding(label) + scores[label]);
      }
    }
  }

  /// The likeliest first.
  std::vector<Prefix*> ranked() const {
    std::vector<Prefix*> sorted = beam_;
    std::ranges::stable_sort(sorted, is_likelier);
    return sorted;
  }

 private:
  static bool is_likelier(const Prefix* a, const Prefix* b) { return a->now.total > b->now.total; }

  static void rescore(Prefix& prefix, std::span<const double> scores) {
    Score& now = prefix.now;
    if (prefix.parent != nullptr) {
      if (prefix.parent->is_in_beam()) {
        now.label = log_of_sum(now.label, prefix.parent->before_adding(prefix.label));
      }
      now.label += scores[prefix.label];
    }
    now.blank = prefix.before.total + scores.back();
    now.total = log_of_sum(now.blank, now.label);
  }

  /// A beam that is wide enough never prunes, and grows exponentially with the steps.
  void check_growth(int64_t children) const {
    constexpr size_t kBytesInParent = 48;
    check_allocation(std::ssize(prefixes_) + children, sizeof(Prefix) + kBytesInParent, "the beam");
    poll_interruption(children);
  }

  bool is_full() const { return std::ssize(beam_) == width_; }
  bool admits(double score) const {
    return score > (is_full() ? beam_[0]->now.total : kImpossible);
  }

  void extend(Prefix& parent, int64_t label, double score) {
    const auto known = parent.children.find(label);
    Prefix* child = known == parent.children.end() ? nullptr : known->second;
    if (child != nullptr && child->is_in_beam()) return;
    if (!admits(score)) {
      if (child != nullptr) child->before = {};
      return;
    }
    if (child == nullptr) {
      child = parent.children[label] = &prefixes_.emplace_back(Prefix{&parent, label});
    }
    if (is_full()) {
      std::ranges::pop_heap(beam_, is_likelier);
      beam_.back()->now = {};
      beam_.pop_back();
    }
    child->now = {.total = score, .label = score};
    beam_.push_back(child);
    std::ranges::push_heap(beam_, is_likelier);
  }

  int64_t width_;
  std::deque<Prefix> prefixes_;
  std::vector<Prefix*> beam_;  // A heap, with the least likely on top.
};

void append_labels(const BeamSearch::Prefix& path, bool merge_repeated, Ints& labels) {
  const int64_t start = std::ssize(labels);
  for (const auto* prefix = &path; prefix->parent != nullptr; prefix = prefix->parent) {
    if (!merge_repeated || prefix->label != prefix->parent->label) labels.push_back(prefix->label);
  }
  std::reverse(labels.begin() + start, labels.end());
}

void infer_beam_search(Infer& op) {
  const Shape logits = with_rank(op.shape(0), 3, "the logits");
  require(logits[0] != 0 && logits[2] != 0, "the logits {} need a step and a class", logits);
  const int64_t batch = merge(op.shape(1), {logits[1]}, "the lengths' shape and the batch's")[0];
  const int paths = op.output_count() / 3;
  const auto width = op.attr<int64_t>("beam_width");
  require(paths >= 1 && paths <= width, "top_paths is {}, but must be from 1 to the beam width {}",
          paths, width);
  for (int path = 0; path < paths; ++path) {
    op.set_output(path, {kUnknown, 2});
    op.set_output(paths + path, {kUnknown});
    op.set_output(2 * paths + path, {2});
  }
  op.set_output(3 * paths, {batch, paths});
}

void run_beam_search(Run& op) {
  const Shape& shape = op.shape(0);
  const int64_t batch = shape[1];
  const int64_t classes = shape[2];
  const int paths = op.output_count() / 3;
  Tensor scores = op.temporary(DType::kFloat64, shape);
  kernels::log_softmax(cast(op.input(0), DType::kFloat64).data<double>(), scores.data<double>(),
                       shape[0] * batch, classes, op.threads());
  for (double& score : scores.values<double>()) {
    if (std::isnan(score)) score = kImpossible;
  }

  std::vector<Ints> labels(paths);
  std::vector<Ints> splits(paths, Ints{0});
  std::vector<double> totals;
  for (int64_t sequence = 0; sequence < batch; ++sequence) {
    const int64_t length = op.input(1).data<int32_t>()[sequence];
    require(length <= shape[0], "a sequence has the length {}, but the logits have {} steps",
            length, shape[0]);
    BeamSearch search(op.attr<int64_t>("beam_width"));
    for (int64_t step = 0; step < length; ++step) {
      search.advance(scores.values<double>().subspan((step * batch + sequence) * classes, classes));
    }
    const auto best = search.ranked();
    require(std::ssize(best) >= paths, "top_paths is {}, but sequence {} has only {}", paths,
            sequence, best.size());
    for (int path = 0; path < paths; ++path) {
      append_labels(*best[path], op.attr<bool>("merge_repeated"), labels[path]);
      splits[path].push_back(std::ssize(labels[path]));
      totals.push_back(best[path]->now.total);
    }
  }
  for (int path = 0; path < paths; ++path) {
    const SparseLayout layout = sparse_layout({batch}, splits[path]);
    op.set_output(path, layout.indices);
    op.set_output(paths + path, from_ints(labels[path], DType::kInt64));
    op.set_output(2 * paths + path, layout.dense_shape);
  }
  convert_elements(Tensor::of({batch, paths}, totals), op.output(3 * paths));
}

constexpr OpDef kBeamSearchDecoder{
    .schema =
        "CTCBeamSearchDecoder(inputs: T, sequence_length: int32) -> "
        "(decoded_indices: top_paths * int64, decoded_values: top_paths * int64, "
        "decoded_shape: top_paths * int64, log_probability: T) where beam_width: int, "
        "top_paths: int, merge_repeated: bool = true, T: float32 | float64 = float32",
    .infer = infer_beam_search,
    .run = run_beam_search,
};

}  // namespace

void register_beam_search_ops(OpRegistry& registry) { registry.add(kBeamSearchDecoder); }

}  // namespace tenon::core
