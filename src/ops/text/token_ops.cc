// Splitting strings into tokens, and joining runs of tokens into n-grams.
#include <algorithm>

#include "ops/family.h"
#include "ops/sparse/rows.h"
#include "ops/text/strings.h"

namespace tenon::core {
namespace {

using Tokens = std::vector<std::string>;

constexpr size_t kNowhere = std::string_view::npos;

void infer_split(Infer& op) {
  with_rank(op.shape(0), 1, "the input");
  with_rank(op.shape(1), 0, "the separator");
  op.set_output(0, {kUnknown, 2});
  op.set_output(1, {kUnknown});
  op.set_output(2, {2});
}

// Makes a sparse tensor of the tokens that `split` appends for each string.
void split_each(Run& op, FunctionRef<void(std::string_view, Tokens&)> split) {
  Tokens tokens;
  Ints splits = {0};
  for (const std::string& text : op.input(0).values<std::string>()) {
    split(text, tokens);
    splits.push_back(std::ssize(tokens));
  }
  SparseLayout layout = sparse_layout(op.shape(0), splits);
  op.set_output(0, std::move(layout.indices));
  op.set_output(1, string_vector(std::move(tokens)));
  op.set_output(2, std::move(layout.dense_shape));
}

void split_at_any(std::string_view text, std::string_view delimiters, bool skip_empty,
                  Tokens& tokens) {
  if (text.empty()) return;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find_first_of(delimiters, start), text.size());
    if (end > start || !skip_empty) tokens.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
}

void run_split(Run& op) {
  const auto& delimiters = op.input(1).item<std::string>();
  const bool skip_empty = op.attr<bool>("skip_empty");
  split_each(op, [&](std::string_view text, Tokens& tokens) {
    if (!delimiters.empty()) return split_at_any(text, delimiters, skip_empty, tokens);
    for (const char byte : text) tokens.emplace_back(1, byte);
  });
}

// In these two a negative `max_splits` is no limit.

void split_at_whitespace(std::string_view text, int64_t max_splits, Tokens& tokens) {
  for (int64_t count = 0; count != max_splits; ++count) {
    const size_t start = text.find_first_not_of(kWhitespace);
    if (start == kNowhere) return;
    const size_t end = std::min(text.find_first_of(kWhitespace, start), text.size());
    tokens.emplace_back(text.substr(start, end - start));
    text.remove_prefix(std::min(text.find_first_not_of(kWhitespace, end), text.size()));
  }
  tokens.emplace_back(text);
}

void split_at_separator(std::string_view text, std::string_view separator, int64_t max_splits,
                        Tokens& tokens) {
  for (int64_t count = 0; count != max_splits; ++count) {
    const size_t end = text.find(separator);
    if (end == kNowhere) break;
    tokens.emplace_back(text.substr(0, end));
    text.remove_prefix(end + separator.size());
  }
  tokens.emplace_back(text);
}

void run_split_v2(Run& op) {
  const auto& separator = op.input(1).item<std::string>();
  const int64_t max_splits = op.attr<int64_t>("maxsplit");
  split_each(op, [&](std::string_view text, Tokens& tokens) {
    if (separator.empty()) return split_at_whitespace(text, max_splits, tokens);
    split_at_separator(text, separator, max_splits, tokens);
  });
}

struct NGramStyle {
  const std::string& separator;
  const std::string& left_pad;
  const std::string& right_pad;

  // Appends each window of `width` over the tokens with `padding` pads at both ends.
  void append_windows(std::span<const std::string> tokens, int64_t width, int64_t padding,
                      Tokens& ngrams) const {
    const int64_t length = std::ssize(tokens);
    for (int64_t start = -padding; start + width <= length + padding; ++start) {
      std::string& ngram = ngrams.emplace_back();
      for (int64_t i = start; i < start + width; ++i) {
        if (i > start) ngram += separator;
        ngram += i < 0 ? left_pad : i < length ? tokens[i] : right_pad;
      }
    }
  }
};

void infer_ngrams(Infer& op) {
  // Padding makes text out of nothing, in an amount that grows with the square of the width.
  constexpr int64_t kMaxWidth = 1 << 12;
  for (const int64_t width : op.attr<Ints>("ngram_widths")) {
    require(width > 0 && width <= kMaxWidth, "an n-gram's width must be in [1, {}], but is {}",
            kMaxWidth, width);
  }
  const int64_t pad_width = op.attr<int64_t>("pad_width");
  require(pad_width <= kMaxWidth, "pad_width must be {} at most, but is {}", kMaxWidth, pad_width);
  with_rank(op.shape(0), 1, "the data");
  op.set_output(0, {kUnknown});
  op.set_output(1, with_rank(op.shape(1), 1, "the row splits"));
}

void run_ngrams(Run& op) {
  const std::span<const std::string> data = op.input(0).values<std::string>();
  if (data.empty()) {
    op.set_output(0, op.input(0));
    return fill_zeros(op.output(1));
  }
  const NGramStyle style{op.attr<std::string>("separator"), op.attr<std::string>("left_pad"),
                         op.attr<std::string>("right_pad")};
  const auto& widths = op.attr<Ints>("ngram_widths");
  const int64_t pad_width = op.attr<int64_t>("pad_width");
  const bool preserve_short = op.attr<bool>("preserve_short_sequences");
  const Ints splits = checked_splits(op.input(1), std::ssize(data));

  Tokens ngrams;
  Ints ngram_splits = {0};
  for (size_t row = 0; row + 1 < splits.size(); ++row) {
    const auto tokens = data.subspan(splits[row], splits[row + 1] - splits[row]);
    for (const int64_t width : widths) {
      const int64_t padding = pad_width < 0 ? width - 1 : std::min(pad_width, width - 1);
      style.append_windows(tokens, width, padding, ngrams);
    }
    if (preserve_short && !tokens.empty() && std::ssize(ngrams) == ngram_splits.back()) {
      require(pad_width >= 0, "preserving short sequences needs a pad_width of 0 or more");
      style.append_windows(tokens, std::ssize(tokens) + 2 * pad_width, pad_width, ngrams);
    }
    ngram_splits.push_back(std::ssize(ngrams));
  }
  op.set_output(0, string_vector(std::move(ngrams)));
  op.set_output(1, from_ints(ngram_splits, op.output_dtype(1)));
}

}  // namespace

void register_token_ops(OpRegistry& registry) {
  registry.add({
      {"StringSplit(input: string, delimiter: string) -> "
       "(indices: int64, values: string, shape: int64) where skip_empty: bool = true",
       infer_split, run_split},
      {"StringSplitV2(input: string, sep: string) -> "
       "(indices: int64, values: string, shape: int64) where maxsplit: int = -1",
       infer_split, run_split_v2},
      {"StringNGrams(data: string, data_splits: Tsplits) -> (ngrams: string, ngrams_splits: "
       "Tsplits) "
       "where separator: string, ngram_widths: list(int), left_pad: string, right_pad: string, "
       "pad_width: int, preserve_short_sequences: bool, Tsplits: index = int64",
       infer_ngrams, run_ngrams},
  });
}

}  // namespace tenon::core
