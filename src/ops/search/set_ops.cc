// Ops that treat tensors as sets.
#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "base/limits.h"
#include "ops/family.h"
#include "ops/sparse/rows.h"

namespace tenon::core {
namespace {

uint64_t hash_of(const std::string& text) { return std::hash<std::string>()(text); }

/// Each step can be undone, so numbers with equal hashes are equal.
uint64_t hash_of(int64_t number) {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  const uint64_t mixed = static_cast<uint64_t>(number) * kGoldenRatio;
  return (mixed ^ mixed >> 32) * kGoldenRatio;
}

uint64_t hash_of(double number) {
  return hash_of(number == 0 ? 0 : std::bit_cast<int64_t>(number));
}

/// A table of numbers by hash, with open addressing. It is kept at most half full.
class NumberTable {
 public:
  /// The number of the entry with this hash that `matches`. If there is none, `fresh` is added.
  template <class Matches>
  int64_t find_or_add(uint64_t hash, int64_t fresh, const Matches& matches) {
    Slot& slot = probe(hash, matches);
    if (slot.number != kVacant) return slot.number;
    slot = {hash, fresh};
    if (2 * ++count_ > slots_.size()) grow();
    return fresh;
  }

  void prefetch(uint64_t hash) const { __builtin_prefetch(&slots_[hash >> shift_]); }

 private:
  static constexpr int64_t kVacant = -1;
  static constexpr int kFirstBits = 5;

  struct Slot {
    uint64_t hash = 0;
    int64_t number = kVacant;
  };

  template <class Matches>
  Slot& probe(uint64_t hash, const Matches& matches) {
    for (size_t at = hash >> shift_;; at = (at + 1) & (slots_.size() - 1)) {
      Slot& slot = slots_[at];
      if (slot.number == kVacant || (slot.hash == hash && matches(slot.number))) return slot;
    }
  }

  void grow() {
    check_allocation(2 * std::ssize(slots_), sizeof(Slot), "the table of distinct elements");
    --shift_;
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.number != kVacant) probe(slot.hash, [](int64_t) { return false; }) = slot;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(1 << kFirstBits);
  int shift_ = 64 - kFirstBits;
  size_t count_ = 0;
};

// Gives equal keys the same number, counting from 0 in order of first appearance.
template <class T>
Ints number_keys(std::span<const T> keys) {
  // Each key's place holds its hash at first, so that its slot can be fetched ahead.
  constexpr int64_t kAhead = 16;
  Ints numbers(keys.size());
  std::ranges::transform(keys, numbers.begin(), [](const T& key) { return hash_of(key); });
  NumberTable table;
  Ints firsts;
  for (int64_t i = 0; i < std::ssize(keys); ++i) {
    if (i + kAhead < std::ssize(keys)) table.prefetch(numbers[i + kAhead]);
    const auto matches = [&](int64_t number) {
      return std::is_arithmetic_v<T> || keys[firsts[number]] == keys[i];
    };
    bool is_nan = false;  // Each NaN is distinct.
    if constexpr (std::is_floating_point_v<T>) is_nan = std::isnan(keys[i]);
    const int64_t fresh = std::ssize(firsts);
    numbers[i] = is_nan ? fresh : table.find_or_add(numbers[i], fresh, matches);
    if (numbers[i] == fresh) firsts.push_back(i);
  }
  return numbers;
}

Ints number_elements(const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) return number_keys(tensor.values<std::string>());
  const bool is_floating = kFloating.contains(tensor.dtype());
  const Tensor wide = cast(tensor, is_floating ? DType::kFloat64 : DType::kInt64);
  return is_floating ? number_keys(wide.values<double>()) : number_keys(wide.values<int64_t>());
}

// The same for the slices along an axis, by numbering the lists of their elements' numbers.
Ints number_slices(const Tensor& tensor, const AxisSplit& split) {
  Ints numbers = number_elements(tensor);
  if (split.outer * split.inner == 1) return numbers;
  std::vector<std::string> keys(split.length);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    keys[i / split.inner % split.length].append(reinterpret_cast<const char*>(&numbers[i]),
                                                sizeof(int64_t));
  }
  return number_keys<std::string>(keys);
}

// The axis along which slices are compared, if it is known. With none given, x is a vector.
std::optional<int64_t> unique_axis(const OpContext& op) {
  const std::optional<Ints> axes = op.input_count() > 1 ? op.ints(1) : Ints();
  if (!axes) return std::nullopt;
  if (axes->empty()) {
    with_rank(op.shape(0), 1, "x");
    return 0;
  }
  require(axes->size() == 1, "there must be one axis at most, but there are {}", axes->size());
  return axes->front();
}

void infer_unique(Infer& op) {
  const std::optional<int64_t> axis = unique_axis(op);
  Shape shape = axis ? op.shape(0) : unknown_dims(op.shape(0).rank());
  op.set_output(1, {axis ? shape[*axis] : kUnknown});
  if (axis) shape.set(*axis, kUnknown);
  op.set_output(0, shape);
  if (op.output_count() > 2) op.set_output(2, {kUnknown});
}

void run_unique(Run& op) {
  const Tensor& x = op.input(0);
  const int64_t axis = *unique_axis(op);
  const AxisSplit split = split_at(x.shape(), axis);
  const Ints numbers = number_slices(x, split);
  Ints firsts;
  Ints counts;
  for (int64_t i = 0; i < split.length; ++i) {
    if (numbers[i] == std::ssize(firsts)) {
      firsts.push_back(i);
      counts.push_back(0);
    }
    ++counts[numbers[i]];
  }

  Ints rows;
  for (int64_t outer = 0; outer < split.outer && x.size() > 0; ++outer) {
    for (const int64_t first : firsts) rows.push_back(outer * split.length + first);
  }
  Shape shape = x.shape();
  shape.set(axis, std::ssize(firsts));
  op.set_output(
      0, take_rows(x.reshaped({split.outer * split.length, split.inner}), rows).reshaped(shape));
  op.set_output(1, from_ints(numbers, op.output_dtype(1)));
  if (op.output_count() > 2) op.set_output(2, from_ints(counts, op.output_dtype(2)));
}

void infer_list_diff(Infer& op) {
  with_rank(op.shape(0), 1, "x");
  with_rank(op.shape(1), 1, "y");
  op.set_output(0, {kUnknown});
  op.set_output(1, {kUnknown});
}

void run_list_diff(Run& op) {
  const Tensor& x = op.input(0);
  const Tensor& y = op.input(1);
  // With y in front, the elements that it lacks get numbers beyond all of its own.
  Tensor both = uninitialized(x.dtype(), {y.size() + x.size()});
  copy_elements(y, 0, both, 0, y.size());
  copy_elements(x, 0, both, y.size(), x.size());
  const Ints numbers = number_elements(both);
  int64_t last_of_y = -1;
  for (int64_t i = 0; i < y.size(); ++i) last_of_y = std::max(last_of_y, numbers[i]);
  Ints kept;
  for (int64_t i = 0; i < x.size(); ++i) {
    if (numbers[y.size() + i] > last_of_y) kept.push_back(i);
  }
  op.set_output(0, take_rows(x, kept));
  op.set_output(1, from_ints(kept, op.output_dtype(1)));
}

}  // namespace

void register_set_ops(OpRegistry& registry) {
  registry.add({
      {"Unique(x: T) -> (y: T, idx: out_idx) where T: real | bool | string, out_idx: index = int32",
       infer_unique, run_unique},
      {"UniqueV2(x: T, axis: Taxis) -> (y: T, idx: out_idx) "
       "where T: real | bool | string, Taxis: index = int64, out_idx: index = int32",
       infer_unique, run_unique},
      {"UniqueWithCounts(x: T) -> (y: T, idx: out_idx, count: out_idx) "
       "where T: real | bool | string, out_idx: index = int32",
       infer_unique, run_unique},
      {"UniqueWithCountsV2(x: T, axis: Taxis) -> (y: T, idx: out_idx, count: out_idx) "
       "where T: real | bool | string, Taxis: index = int64, out_idx: index = int32",
       infer_unique, run_unique},
      {"ListDiff(x: T, y: T) -> (out: T, idx: out_idx) "
       "where T: real | string, out_idx: index = int32",
       infer_list_diff, run_list_diff},
  });
}

}  // namespace tenon::core
