// WordPiece in linear time, as in "Fast WordPiece Tokenization" (Song and others, 2021).
//
// The model is a trie of the vocabulary. Where a word leaves the trie, the node's "failure pops"
// are the pieces that are now certain, and its "failure link" is the node that stands for the rest.
#include <algorithm>
#include <string>
#include <utility>

#include "ops/sparse/rows.h"
#include "ops/tokenizers/characters.h"
#include "ops/tokenizers/tokens.h"
#include "ops/tokenizers/trie.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

namespace wordpiece_field {
enum : uint8_t {
  kTrie,
  kFailures,
  kPops,
  kSuffixRoot,
  kMostBytes,
  kSuffixIndicator,
  kUnknown,
  kUnknownId,
  kIndicatorPieces,
  kAfterPunctuation,
  kSplitsWords,
  kDetokenizes,
  kVocabulary,
  kIsSuffix,
};
}  // namespace wordpiece_field

/// A piece of the vocabulary, in one number.
struct PackedPiece {
  uint32_t bits;

  /// In bytes, without the suffix indicator.
  size_t length() const { return (bits & 0xFF) + 1; }
  int32_t id() const { return static_cast<int32_t>(bits >> 8 & 0x3FFFFF); }
  bool is_suffix() const { return bits >> 30 != 0; }
};

struct TrieFailure {
  static constexpr uint32_t kNoLink = ~uint32_t{0};

  uint32_t link;
  uint32_t pops;

  size_t first_pop() const { return pops >> 8; }
  size_t pop_count() const { return (pops & 0xFF) + 1; }
};

class FastWordpiece {
 public:
  FastWordpiece(const FlatTable& model, CountedVector<Token>& tokens)
      : trie_(model.array<uint32_t>(wordpiece_field::kTrie)),
        failures_(model.array<TrieFailure>(wordpiece_field::kFailures)),
        pops_(model.array<PackedPiece>(wordpiece_field::kPops)),
        indicator_pieces_(model.array<PackedPiece>(wordpiece_field::kIndicatorPieces)),
        suffix_root_(model.number<uint32_t>(wordpiece_field::kSuffixRoot)),
        after_punctuation_(model.number<uint32_t>(wordpiece_field::kAfterPunctuation)),
        most_bytes_(std::max(model.number<int32_t>(wordpiece_field::kMostBytes), 0)),
        indicator_size_(model.text(wordpiece_field::kSuffixIndicator).size()),
        unknown_(model.text(wordpiece_field::kUnknown)),
        unknown_id_(model.number<int32_t>(wordpiece_field::kUnknownId)),
        tokens_(tokens) {}

  /// Tokenizes a string that is one word.
  void add_word(std::string_view word) {
    start_string(word);
    start_word(0);
    const bool fits =
        word.size() <= most_bytes_ &&
        std::ranges::all_of(word, [&](const char& byte) { return match({&byte, 1}); });
    if (!word.empty() && !(fits && finish_word())) make_word_unknown(word.size());
  }

  /// Also splits the string into words, at white space and around punctuation.
  void add_text(std::string_view text) {
    start_string(text);
    int32_t code = 0;
    for (size_t position = 0; position < text.size();) {
      start_word(position);
      // This stops in front of the character `code`, which ends at `next`.
      int32_t previous = 0;
      size_t next = position;
      for (; position < text.size(); position = next) {
        previous = std::exchange(code, next_character(text, next));
        if (next - word_begin_ > most_bytes_ || !match({&text[position], next - position})) break;
      }
      const bool is_space = position < text.size() && is_white_space(code);
      if (is_space || position == text.size() || is_word_by_itself(code) ||
          is_word_by_itself(previous)) {
        if (!finish_word()) make_word_unknown(position);
        if (!is_space && position == word_begin_) make_word_unknown(next);
        if (is_space || position == word_begin_) position = next;
      } else {
        position = skip_unknown_word(next);
      }
    }
  }

 private:
  void start_string(std::string_view text) {
    text_ = text;
    first_token_ = tokens_.size();
  }

  void start_word(size_t position) {
    word_begin_ = piece_begin_ = position;
    cursor_ = trie_.root();
  }

  /// Takes in the next bytes of the word. False if the vocabulary cannot spell it.
  bool match(std::string_view bytes) {
    while (!trie_.advance(cursor_, bytes)) {
      if (!follow_failure_link()) return false;
    }
    return true;
  }

  // Each call adds a piece, and so uses up some of the text, which bounds a damaged model's cycles.
  bool follow_failure_link() {
    const TrieFailure failure = failures_[cursor_.index];
    if (failure.link == TrieFailure::kNoLink) return false;
    if (cursor_.ends_key()) {
      add_piece({trie_.value(cursor_)});
    } else {
      for (size_t i = 0; i < failure.pop_count(); ++i) add_piece(pops_[failure.first_pop() + i]);
    }
    cursor_ = trie_.at(failure.link);
    return true;
  }

  void add_piece(PackedPiece piece) {
    const bool is_first = piece_begin_ == word_begin_;
    // A word may itself begin with the suffix indicator.
    const size_t length = piece.length() + (is_first && piece.is_suffix() ? indicator_size_ : 0);
    if (length > text_.size() - piece_begin_) refuse_damaged_tokenizer();
    const std::string_view spelling(&text_[piece_begin_], length);
    tokens_.push_back({piece.id() == unknown_id_ ? unknown_ : spelling, piece_begin_,
                       piece_begin_ + length, piece.id(), !is_first});
    piece_begin_ += length;
  }

  /// Adds the pieces that are still pending. False if the vocabulary cannot spell them.
  bool finish_word() {
    if (cursor_.index == 0) return true;
    if (cursor_.index == suffix_root_ && tokens_.size() == first_token_) {
      // The word is the suffix indicator alone.
      if (indicator_pieces_.size() == 1 && indicator_pieces_[0].id() == unknown_id_) return false;
      for (size_t i = 0; i < indicator_pieces_.size(); ++i) add_piece(indicator_pieces_[i]);
    }
    while (cursor_.index != suffix_root_ && cursor_.index != after_punctuation_) {
      if (!follow_failure_link()) return false;
    }
    first_token_ = tokens_.size();
    return true;
  }

  void make_word_unknown(size_t end) {
    tokens_.resize(first_token_);
    tokens_.push_back({unknown_, word_begin_, end, unknown_id_});
    ++first_token_;
  }

  /// Makes one token of the word, which goes on at least until `position`. Returns where the next
  /// word may start.
  size_t skip_unknown_word(size_t position) {
    for (size_t next = position; position < text_.size(); position = next) {
      const int32_t code = next_character(text_, next);
      if (is_white_space(code) || is_word_by_itself(code)) {
        make_word_unknown(position);
        return is_white_space(code) ? next : position;
      }
    }
    make_word_unknown(position);
    return position;
  }

  Trie trie_;
  FlatArray<TrieFailure> failures_;
  FlatArray<PackedPiece> pops_;
  FlatArray<PackedPiece> indicator_pieces_;
  uint32_t suffix_root_;
  uint32_t after_punctuation_;
  size_t most_bytes_;
  size_t indicator_size_;
  std::string_view unknown_;
  int32_t unknown_id_;

  CountedVector<Token>& tokens_;
  std::string_view text_;
  size_t word_begin_ = 0;
  size_t piece_begin_ = 0;
  // Of the current word. If there is no suffix indicator a word may end at the root, which leaves
  // this behind, as it does in TensorFlow Text.
  size_t first_token_ = 0;
  Trie::Cursor cursor_ = {};
};

void run_fast_wordpiece(Run& op) {
  const FlatTable model(model_bytes(op, 1));
  const bool splits_words = model.flag(wordpiece_field::kSplitsWords);
  Tokens tokens;
  FastWordpiece tokenizer(model, tokens.all);
  for (const std::string& text : op.input(0).values<std::string>()) {
    if (splits_words) {
      tokenizer.add_text(text);
    } else {
      tokenizer.add_word(text);
    }
    tokens.end_row();
  }
  set_token_outputs(op, tokens, {.texts = 0, .splits = 2, .begins = 3, .ends = 4},
                    model.text(wordpiece_field::kSuffixIndicator));
  Tensor& ids = op.allocate_output(1, {std::ssize(tokens.all)});
  std::ranges::transform(tokens.all, ids.data<int64_t>(), &Token::id);
}

void run_fast_wordpiece_detokenize(Run& op) {
  const FlatTable model(model_bytes(op, 2));
  if (!model.flag(wordpiece_field::kDetokenizes)) {
    fail(Code::kFailedPrecondition, "the tokenizer was built without support_detokenization");
  }
  const auto is_suffix = model.array<uint8_t>(wordpiece_field::kIsSuffix);
  const auto* ids = op.input(0).data<int32_t>();
  const Ints splits = checked_splits(op.input(1), op.input(0).size());
  const std::span texts = op.output(0).values<std::string>();
  TextMeter meter(op.output(0));
  for (size_t row = 0; row < texts.size(); ++row) {
    for (int64_t i = splits[row]; i < splits[row + 1]; ++i) {
      require(ids[i] >= 0 && std::cmp_less(ids[i], is_suffix.size()),
              "the id {} is outside a vocabulary of {} pieces", ids[i], is_suffix.size());
      const bool is_first = i == splits[row];
      if (is_first == (is_suffix[ids[i]] != 0)) {
        meter.append(texts[row], is_first ? model.text(wordpiece_field::kSuffixIndicator) : " ");
      }
      meter.append(texts[row], model.text_in_array(wordpiece_field::kVocabulary, ids[i]));
    }
  }
}

}  // namespace

void register_fast_wordpiece_ops(OpRegistry& registry) {
  registry.add({
      {"FastWordpieceTokenizeWithOffsets(input_values: string, wp_model: uint8) -> "
       "(output_subwords: string, output_ids: int64, output_row_splits: int64, "
       "start_values: int64, end_values: int64)",
       [](Infer& op) { infer_tokens(op, 0, 2); }, run_fast_wordpiece},
      {"TFText>FastWordpieceDetokenize(input_values: int32, input_row_splits: int64, "
       "wp_model: uint8) -> (output_words: string)",
       [](Infer& op) { op.set_output(0, {row_count(op.shape(1))}); },
       run_fast_wordpiece_detokenize},
  });
}

}  // namespace tenon::core
