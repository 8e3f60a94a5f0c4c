// WordPiece with a lookup table for its vocabulary. Each piece is the longest that the vocabulary
// has.
#include <algorithm>
#include <numeric>
#include <string>

#include "base/polling.h"
#include "ops/state/table.h"
#include "ops/tokenizers/characters.h"
#include "ops/tokenizers/tokens.h"

namespace tenon::core {
namespace {

class WordSplitter {
 public:
  explicit WordSplitter(const Run& op)
      : vocabulary_(object_of<Table>(op.input(1))),
        suffix_indicator_(op.attr<std::string>("suffix_indicator")),
        most_bytes_(op.attr<int64_t>("max_bytes_per_word")),
        most_characters_(op.attr<int64_t>("max_chars_per_token")),
        splits_unknown_(op.attr<bool>("split_unknown_characters")) {
    if (op.attr<bool>("use_unknown_token")) unknown_ = op.attr<std::string>("unknown_token");
    vocabulary_.check_dtypes(DType::kString, DType::kInt64);
  }

  std::string_view suffix_indicator() const { return suffix_indicator_; }

  void split(std::string_view word, Tokens& tokens) {
    const std::string_view whole = unknown_.value_or(word);
    if (std::ssize(word) > most_bytes_) {
      // As in TensorFlow Text, the end is that of the token, even if that is not the word.
      return tokens.all.push_back({whole, 0, whole.size()});
    }
    const size_t first = tokens.all.size();
    for (size_t begin = 0; begin < word.size(); begin = tokens.all.back().end) {
      if (const std::optional<size_t> end = longest_piece(word, begin)) {
        tokens.add(word, begin, *end);
      } else if (splits_unknown_) {
        tokens.add(word, begin, ends_.front());
        if (unknown_) tokens.all.back().text = *unknown_;
      } else {
        tokens.all.resize(first);
        return tokens.all.push_back({whole, 0, word.size()});
      }
      tokens.all.back().is_suffix = begin > 0;
    }
  }

 private:
  /// The end of the longest piece that starts at `begin`.
  std::optional<size_t> longest_piece(std::string_view word, size_t begin) {
    ends_.clear();
    for (size_t position = begin; position < word.size();) {
      next_character(word, position);
      ends_.push_back(position);
      if (std::ssize(ends_) == most_characters_) break;
    }
    key_ = begin > 0 ? suffix_indicator_ : "";
    key_ += word.substr(begin, ends_.back() - begin);
    const size_t whole = key_.size();
    for (size_t i = ends_.size(); i-- > 0;) {
      key_.resize(whole - (ends_.back() - ends_[i]));
      poll_interruption(1 + std::ssize(key_) / 16);
      if (vocabulary_.find_id(key_, kAbsent) != kAbsent) return ends_[i];
    }
    return std::nullopt;
  }

  static constexpr int64_t kAbsent = -1;

  const Table& vocabulary_;
  std::string_view suffix_indicator_;
  int64_t most_bytes_;
  int64_t most_characters_;  // Of a piece, if it is positive.
  bool splits_unknown_;
  std::optional<std::string_view> unknown_;  // Without it, what is unknown stays as it is.
  CountedVector<size_t> ends_;
  std::string key_;
};

bool gives_row_lengths(const OpContext& op) {
  return op.attr<std::string>("output_row_partition_type") == "row_lengths";
}

void infer_wordpiece(Infer& op) {
  infer_tokens(op, 0, 1);
  if (gives_row_lengths(op)) op.set_output(1, {op.shape(0).element_count()});
}

void run_wordpiece(Run& op) {
  WordSplitter splitter(op);
  Tokens tokens;
  tokens.all.reserve(op.input(0).size());
  for (const std::string& word : op.input(0).values<std::string>()) {
    splitter.split(word, tokens);
    tokens.end_row();
  }
  if (gives_row_lengths(op)) {
    std::adjacent_difference(tokens.splits.begin(), tokens.splits.end(), tokens.splits.begin());
    tokens.splits.erase(tokens.splits.begin());
  }
  set_token_outputs(op, tokens, {.texts = 0, .splits = 1, .begins = 2, .ends = 3},
                    splitter.suffix_indicator());
}

}  // namespace

void register_wordpiece_ops(OpRegistry& registry) {
  registry.add({
      .schema =
          "WordpieceTokenizeWithOffsets(input_values: string, vocab_lookup_table: resource) -> "
          "(output_values: string, output_row_lengths: int64, start_values: int64, "
          "limit_values: int64) where suffix_indicator: string, max_bytes_per_word: int, "
          "max_chars_per_token: int = 0, use_unknown_token: bool, unknown_token: string, "
          "split_unknown_characters: bool = false, "
          "output_row_partition_type: 'row_lengths' | 'row_splits' = 'row_lengths'",
      .infer = infer_wordpiece,
      .run = run_wordpiece,
      .effect = Effect::kRead,
  });
}

}  // namespace tenon::core
