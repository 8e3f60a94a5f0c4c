// Trimming the segments of each example, such as a question and a passage, to one budget of tokens.
#include <algorithm>
#include <vector>

#include "ops/sparse/rows.h"
#include "ops/tokenizers/tokens.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

int segment_count(const OpContext& op) { return (op.input_count() - 1) / 2; }

/// Cuts `lengths` to what each segment gets if they take one token in turn until `budget` is spent.
void share_in_turn(int64_t budget, Ints& lengths) {
  Ints sorted = lengths;
  std::ranges::sort(sorted);
  // Segments that fit in an equal share of what is left stay whole.
  auto open = std::ssize(sorted);
  for (const int64_t length : sorted) {
    if (length > budget / open) break;
    budget -= length;
    --open;
  }
  if (open == 0) return;
  const int64_t share = budget / open;
  int64_t spare = budget % open;
  for (int64_t& length : lengths) {
    if (length > share) length = share + (spare-- > 0 ? 1 : 0);
  }
}

/// A segment's row splits before and after trimming.
struct TrimmedSegment {
  Ints given;
  Ints kept = {0};

  int64_t kept_length(size_t row) const { return kept[row + 1] - kept[row]; }
};

std::vector<TrimmedSegment> trim_segments(const Run& op) {
  const int count = segment_count(op);
  std::vector<TrimmedSegment> segments;
  for (int i = 0; i < count; ++i) {
    segments.push_back({checked_splits(op.input(1 + count + i), op.input(1 + i).size())});
  }
  const int64_t budget = std::max(op.input(0).item<int32_t>(), 0);
  Ints lengths(count);
  for (size_t row = 0; row + 1 < segments[0].given.size(); ++row) {
    for (int i = 0; i < count; ++i)
      lengths[i] = segments[i].given[row + 1] - segments[i].given[row];
    share_in_turn(budget, lengths);
    for (int i = 0; i < count; ++i)
      segments[i].kept.push_back(segments[i].kept.back() + lengths[i]);
  }
  return segments;
}

/// Returns the number of examples.
int64_t check_segments(const OpContext& op) {
  const int count = segment_count(op);
  require(count > 0, "it needs at least one segment");
  int64_t rows = kUnknown;
  for (int i = 0; i < count; ++i) {
    with_rank(op.shape(1 + i), 1, "each segment's values");
    rows = merge_dims(rows, row_count(op.shape(1 + count + i)), "the segments' numbers of rows");
  }
  return rows;
}

void infer_trim(Infer& op) {
  const int64_t rows = check_segments(op);
  for (int i = 0; i < segment_count(op); ++i) {
    op.set_output(i, {kUnknown});
    op.set_output(segment_count(op) + i, {add_dims(rows, 1)});
  }
}

void run_trim(Run& op) {
  const std::vector<TrimmedSegment> segments = trim_segments(op);
  for (int i = 0; i < std::ssize(segments); ++i) {
    const TrimmedSegment& segment = segments[i];
    Tensor& values = op.allocate_output(i, {segment.kept.back()});
    TextMeter meter(values);
    for (size_t row = 0; row + 1 < segment.kept.size(); ++row) {
      meter.copy(op.input(1 + i), segment.given[row], values, segment.kept[row],
                 segment.kept_length(row));
    }
    set_numbers(op, segment_count(op) + i, segment.kept);
  }
}

void infer_trim_masks(Infer& op) {
  check_segments(op);
  for (int i = 0; i < op.output_count(); ++i) op.set_output(i, op.shape(1 + i));
}

void run_trim_masks(Run& op) {
  const std::vector<TrimmedSegment> segments = trim_segments(op);
  for (int i = 0; i < std::ssize(segments); ++i) {
    fill_zeros(op.output(i));
    bool* mask = op.output(i).data<bool>();
    for (size_t row = 0; row + 1 < segments[i].kept.size(); ++row) {
      std::fill_n(mask + segments[i].given[row], segments[i].kept_length(row), true);
    }
  }
}

}  // namespace

void register_trim_ops(OpRegistry& registry) {
  registry.add({
      {"TFText>RoundRobinTrim(max_sequence_length: int32, input_values: N * T, "
       "input_row_splits: N * Tsplits) -> (values: N * T, row_splits: N * Tsplits) "
       "where N: int, T: type, Tsplits: index",
       infer_trim, run_trim},
      {"TFText>RoundRobinGenerateMasks(max_sequence_length: int32, input_values: N * T, "
       "input_row_splits: N * Tsplits) -> (masks: N * bool) where N: int, T: type, Tsplits: index",
       infer_trim_masks, run_trim_masks},
  });
}

}  // namespace tenon::core
