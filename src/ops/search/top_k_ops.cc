// The largest elements of each row.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "ops/backward.h"
#include "ops/family.h"
#include "ops/vmap.h"

namespace tenon::core {
namespace {

// An element with a key that sorts as it does, so that one sort serves every dtype.
struct Candidate {
  uint64_t key;
  int64_t index;

  // Best first, and of equals the earliest.
  bool operator<(const Candidate& other) const {
    return key > other.key || (key == other.key && index < other.index);
  }
};

// NaN counts as the largest value.
template <class T>
uint64_t sort_key(T value) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return std::numeric_limits<uint64_t>::max();
    const auto bits = std::bit_cast<uint64_t>(value + 0.0);  // The sum turns -0 into 0.
    return (bits & kSign) != 0 ? ~bits : bits | kSign;
  } else {
    return static_cast<uint64_t>(value) ^ (std::is_signed_v<T> ? kSign : 0);
  }
}

/// Leaves the best `k` of the candidates in front, with the worst of those last.
void keep_best(std::vector<Candidate>& candidates, int64_t k) {
  std::nth_element(candidates.begin(), candidates.begin() + k - 1, candidates.end());
  candidates.resize(k);
}

/// Sorts the best `k` elements of a row into `best`. The candidates are thinned out now and then,
/// after which most elements are turned away with one comparison.
template <class T>
void find_best(std::span<const T> row, int64_t k, std::vector<Candidate>& best) {
  constexpr int64_t kSpare = 32;
  best.clear();
  std::optional<T> bar;
  for (int64_t i = 0; i < std::ssize(row); ++i) {
    if (bar && row[i] <= *bar) continue;
    best.push_back({sort_key(row[i]), i});
    if (std::ssize(best) < 2 * k + kSpare) continue;
    keep_best(best, k);
    bar = row[best.back().index];
  }
  keep_best(best, k);
  std::sort(best.begin(), best.end());
}

// k is an input, except for InTopK, which has it as an attribute.
std::optional<int64_t> k_of(const OpContext& op, int input) {
  if (input == op.input_count()) return op.attr<int64_t>("k");
  with_rank(op.shape(input), 0, "k");
  return op.integer(input);
}

void infer_top_k(Infer& op) {
  Shape shape = with_rank_at_least(op.shape(0), 1, "the input");
  const std::optional<int64_t> k = k_of(op, 1);
  if (k) {
    require(*k >= 0, "k must not be negative, but is {}", *k);
    require(shape[-1] == kUnknown || *k <= shape[-1], "k is {}, but the rows have only {} elements",
            *k, shape[-1]);
  }
  shape.set(-1, k.value_or(kUnknown));
  op.set_output(0, shape);
  op.set_output(1, shape);
}

void run_top_k(Run& op) {
  constexpr double kCyclesPerElement = 6;
  const Tensor& input = op.input(0);
  Tensor& values = op.output(0);
  Tensor indices = op.temporary(DType::kInt64, values.shape());
  const int64_t length = input.shape()[-1];
  const int64_t k = values.shape()[-1];

  const auto select_rows = [&](int64_t begin, int64_t end) {
    std::vector<Candidate> candidates;
    for (int64_t row = begin; row < end; ++row) {
      visit_real(input.dtype(), [&]<class T>() {
        const T* from = input.data<T>() + row * length;
        find_best(std::span(from, length), k, candidates);
        T* to = values.data<T>() + row * k;
        for (int64_t i = 0; i < k; ++i) to[i] = from[candidates[i].index];
      });
      int64_t* to = indices.data<int64_t>() + row * k;
      for (int64_t i = 0; i < k; ++i) to[i] = candidates[i].index;
    }
  };
  op.threads().for_ranges(input.size() / length, kCyclesPerElement * length, select_rows);
  convert_elements(indices, op.output(1));
}

void vjp_top_k(Vjp& op) {
  const Value sizes = sizes_of(op.input(0));
  const Value indices = cast(op.output(1), DType::kInt32);
  const Value sources = emit("GatherV2", {numbered(sizes), indices, -1}, {{"batch_dims", -1}});
  op.set_gradient(
      0, reshape(emit("UnsortedSegmentSum", {op.cotangent(0), sources, prod(sizes)}), sizes));
}

void infer_in_top_k(Infer& op) {
  k_of(op, 2);
  op.set_output(0, {merge_dims(with_rank(op.shape(0), 2, "the predictions")[0],
                               with_rank(op.shape(1), 1, "the targets")[0],
                               "the numbers of predictions and targets")});
}

bool is_in_top_k(std::span<const float> scores, int64_t target, int64_t k) {
  if (target < 0 || target >= std::ssize(scores)) return false;
  int64_t better = 0;
  for (const float score : scores) {
    if (!std::isfinite(score)) return false;
    better += score > scores[target] ? 1 : 0;
  }
  return better < k;
}

void run_in_top_k(Run& op) {
  const std::span<const float> scores = op.input(0).values<float>();
  const int64_t classes = op.shape(0)[1];
  const Ints targets = to_ints(op.input(1));
  const int64_t k = *k_of(op, 2);
  bool* results = op.output(0).data<bool>();
  for (int64_t row = 0; row < std::ssize(targets); ++row) {
    results[row] = is_in_top_k(scores.subspan(row * classes, classes), targets[row], k);
  }
}

}  // namespace

void register_top_k_ops(OpRegistry& registry) {
  registry.add({
      {.schema =
           "TopKV2(input: T, k: Tk) -> (values: T, indices: index_type) where sorted: bool = true, "
           "T: real, Tk: int16 | index = int32, index_type: int16 | index = int32",
       .infer = infer_top_k,
       .run = run_top_k,
       .vjp = vjp_top_k,
       .vmap = vmap_leading_axes},
      {"InTopK(predictions: float32, targets: T) -> (precision: bool) "
       "where k: int, T: index = int32",
       infer_in_top_k, run_in_top_k},
      {"InTopKV2(predictions: float32, targets: T, k: T) -> (precision: bool) "
       "where T: index = int32",
       infer_in_top_k, run_in_top_k},
  });
}

}  // namespace tenon::core
