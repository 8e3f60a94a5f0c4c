// Joining each run of neighbouring tokens into one string.
#include <algorithm>
#include <string>

#include "ops/sparse/rows.h"
#include "ops/tokenizers/tokens.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

int64_t ngram_count(const OpContext& op, int64_t tokens) {
  const auto width = op.attr<int64_t>("width");
  require(width > 0, "the width must be positive, but is {}", width);
  return tokens == kUnknown ? kUnknown : std::max<int64_t>(tokens - (width - 1), 0);
}

// As in TensorFlow Text, the n-grams run along the last axis whatever the attribute `axis` says.
void infer_join_ngrams(Infer& op) {
  for (int i = 1; i < op.input_count(); ++i)
    op.set_output(i, {add_dims(row_count(op.shape(i)), 1)});
  const Shape tokens = with_rank_at_least(op.shape(0), 1, "the tokens");
  const int64_t count = ngram_count(op, tokens[-1]);
  op.set_output(0,
                op.input_count() > 1 ? Shape{kUnknown} : concat(subshape(tokens, 0, -1), {count}));
}

void run_join_ngrams(Run& op) {
  const std::span tokens = op.input(0).values<std::string>();
  const int last = op.input_count() - 1;
  Ints rows = {0};
  if (last > 0) rows = checked_splits(op.input(last), std::ssize(tokens));
  while (rows.back() < std::ssize(tokens)) rows.push_back(rows.back() + op.shape(0)[-1]);
  Ints splits = {0};
  for (size_t i = 1; i < rows.size(); ++i) {
    splits.push_back(splits.back() + ngram_count(op, rows[i] - rows[i - 1]));
  }

  Tensor& ngrams = last > 0 ? op.allocate_output(0, {splits.back()}) : op.output(0);
  const auto width = op.attr<int64_t>("width");
  const auto& separator = op.attr<std::string>("string_separator");
  TextMeter meter(ngrams);
  for (size_t row = 0; row + 1 < rows.size(); ++row) {
    for (int64_t i = 0; i < splits[row + 1] - splits[row]; ++i) {
      std::string& ngram = ngrams.data<std::string>()[splits[row] + i];
      for (int64_t part = 0; part < width; ++part) {
        if (part > 0) meter.append(ngram, separator);
        meter.append(ngram, tokens[rows[row] + i + part]);
      }
    }
  }
  for (int i = 1; i < last; ++i) op.set_output(i, op.input(i));
  if (last > 0) set_numbers(op, last, splits);
}

}  // namespace

void register_ngram_join_ops(OpRegistry& registry) {
  registry.add({
      .schema = "TFText>NgramsStringJoin(input_values: string, "
                "input_row_splits: RAGGED_RANK * Tsplits) -> "
                "(output_values: string, output_row_splits: RAGGED_RANK * Tsplits) "
                "where width: int, axis: int, string_separator: string, RAGGED_RANK: int, "
                "Tsplits: int64 = int64",
      .infer = infer_join_ngrams,
      .run = run_join_ngrams,
  });
}

}  // namespace tenon::core
