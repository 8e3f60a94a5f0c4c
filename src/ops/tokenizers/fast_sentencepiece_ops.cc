// TensorFlow Text's own version of SentencePiece's unigram model. It has a format of its own and
// differs from the library at white space and unknown characters, so the library cannot run it.
#include <algorithm>
#include <string>
#include <utility>

#include "base/polling.h"
#include "ops/sparse/rows.h"
#include "ops/tokenizers/tokens.h"
#include "ops/tokenizers/trie.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

namespace encoder_field {
enum : uint8_t {
  kVersion,
  kStartId,
  kEndId,
  kUnknownId,
  kUnknownScore,
  kFirstId,
  kPieces,
  kScores,
  kJoinsSpaces,
  kAddsSpace,
  kEscapesSpaces,
  kPatterns,
  kReplacements,
};
}  // namespace encoder_field
namespace decoder_field {
enum : uint8_t { kFirstId = 1, kPieces, kDropsSpace = 5 };
}

FlatTable fast_sentencepiece_model(const Run& op) {
  const FlatTable model(model_bytes(op, 0));
  const int version = model.number<uint8_t>(encoder_field::kVersion);
  if (version != 0) fail(Code::kUnimplemented, "the tokenizer's model has the version {}", version);
  return model;
}

Trie optional_trie(const FlatTable& model, int field) {
  return Trie(model.has(field) ? model.table(field).array<uint32_t>(0) : FlatArray<uint32_t>());
}

class UnigramEncoder {
 public:
  explicit UnigramEncoder(const FlatTable& model)
      : pieces_(optional_trie(model, encoder_field::kPieces)),
        patterns_(optional_trie(model, encoder_field::kPatterns)),
        replacements_(model.text(encoder_field::kReplacements)),
        scores_(model.array<float>(encoder_field::kScores)),
        unknown_id_(model.number<int32_t>(encoder_field::kUnknownId, -1)),
        unknown_score_(model.number<float>(encoder_field::kUnknownScore)),
        first_id_(model.number<int32_t>(encoder_field::kFirstId)),
        adds_space_(model.flag(encoder_field::kAddsSpace)),
        joins_spaces_(model.flag(encoder_field::kJoinsSpaces)),
        escapes_spaces_(model.flag(encoder_field::kEscapesSpaces)) {}

  /// Appends the ids from the last to the first.
  void encode_backwards(std::string_view text, CountedVector<int64_t>& ids) {
    text_ = adds_space_ && !text.empty() ? " " : "";
    text_ += text;
    replace_patterns();
    rewrite_spaces();
    find_best_path();
    for (size_t end = text_.size(); end > 0 && best_[end].is_reached(); end = best_[end].begin) {
      const int64_t id = best_[end].id;
      ids.push_back(id == unknown_id_ ? id : id + first_id_);
    }
  }

 private:
  /// The last piece of the best way to spell the text up to some position.
  struct Step {
    static constexpr size_t kNowhere = ~size_t{0};

    float score = 0;
    int32_t id = -1;
    size_t begin = kNowhere;

    bool is_reached() const { return begin != kNowhere; }
    void offer(const Step& other) {
      if (!is_reached() || score < other.score) *this = other;
    }
  };

  static bool is_space(char byte) {
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
  }

  /// From `text_` into `replaced_`.
  void replace_patterns() {
    replaced_.clear();
    TextMeter meter;
    for (std::string_view rest = text_; !rest.empty();) {
      size_t length = 0;
      size_t place = 0;
      const size_t read = patterns_.for_each_prefix(rest, [&](size_t matched, uint32_t value) {
        length = matched;
        place = value;
      });
      if (read > kLongKey) poll_interruption(static_cast<int64_t>(read));
      if (length == 0) {
        replaced_.push_back(rest.front());
      } else {
        if (place >= replacements_.size()) refuse_damaged_tokenizer();
        const std::string_view tail = replacements_.substr(place);
        meter.append(replaced_, tail.substr(0, tail.find('\0')));
      }
      rest.remove_prefix(std::max<size_t>(length, 1));
    }
  }

  /// From `replaced_` back into `text_`.
  void rewrite_spaces() {
    text_.clear();
    for (size_t i = 0; i < replaced_.size(); ++i) {
      char byte = replaced_[i];
      if (joins_spaces_ && is_space(byte)) {
        for (; i + 1 < replaced_.size() && is_space(replaced_[i + 1]); ++i) byte = ' ';
        if (i + 1 == replaced_.size()) break;
      }
      if (escapes_spaces_ && is_space(byte)) {
        text_ += "\u2581";
      } else {
        text_.push_back(byte);
      }
    }
  }

  /// Viterbi's algorithm.
  void find_best_path() {
    best_.assign(text_.size() + 1, {});
    for (size_t begin = 0; begin < text_.size(); ++begin) {
      const Step before = best_[begin];
      if (begin > 0 && !before.is_reached()) continue;
      if (unknown_id_ >= 0) {
        // A run of unknown bytes is one token.
        best_[begin + 1].offer({before.score + unknown_score_, unknown_id_,
                                before.id == unknown_id_ ? before.begin : begin});
      }
      const size_t read = pieces_.for_each_prefix(
          std::string_view(text_).substr(begin), [&](size_t length, uint32_t id) {
            best_[begin + length].offer(
                {before.score + scores_[id], static_cast<int32_t>(id), begin});
          });
      if (read > kLongKey) poll_interruption(static_cast<int64_t>(read));
    }
  }

  // A model with longer keys could take quadratic time.
  static constexpr size_t kLongKey = 64;

  Trie pieces_;
  Trie patterns_;
  std::string_view replacements_;
  FlatArray<float> scores_;
  int32_t unknown_id_;
  float unknown_score_;
  int32_t first_id_;
  bool adds_space_;
  bool joins_spaces_;
  bool escapes_spaces_;

  std::string text_;
  std::string replaced_;
  CountedVector<Step> best_;
};

// As in TensorFlow Text, `nbest_size` and `alpha` have no effect.
void run_fast_sentencepiece(Run& op) {
  require(op.output_dtype(0) == DType::kInt32, "it gives only ids, so out_type must be int32");
  const FlatTable model = fast_sentencepiece_model(op);
  const bool adds_start = op.input(4).item<bool>();
  const bool adds_end = op.input(5).item<bool>();
  const bool reverses = op.input(6).item<bool>();
  UnigramEncoder encoder(model);
  CountedVector<int64_t> ids;
  Ints splits = {0};
  for (const std::string& text : op.input(1).values<std::string>()) {
    if (adds_end) ids.push_back(model.number<int32_t>(encoder_field::kEndId));
    encoder.encode_backwards(text, ids);
    if (adds_start) ids.push_back(model.number<int32_t>(encoder_field::kStartId));
    if (!reverses) std::reverse(ids.begin() + splits.back(), ids.end());
    splits.push_back(std::ssize(ids));
  }
  set_numbers(op, 0, ids);
  set_numbers(op, 1, splits);
}

void run_fast_sentencepiece_detokenize(Run& op) {
  const FlatTable model = fast_sentencepiece_model(op);
  const int64_t first_id = model.number<int32_t>(decoder_field::kFirstId);
  const auto count = static_cast<int64_t>(model.array<uint32_t>(decoder_field::kPieces).size());
  const bool drops_space = model.flag(decoder_field::kDropsSpace);
  const auto* ids = op.input(1).data<int32_t>();
  const Ints splits = checked_splits(op.input(2), op.input(1).size());
  const std::span texts = op.output(0).values<std::string>();
  TextMeter meter(op.output(0));
  for (size_t row = 0; row < texts.size(); ++row) {
    for (int64_t i = splits[row]; i < splits[row + 1]; ++i) {
      require(ids[i] >= first_id && ids[i] < first_id + count,
              "the id {} is outside the vocabulary's range [{}, {})", ids[i], first_id,
              first_id + count);
      std::string_view piece = model.text_in_array(decoder_field::kPieces, ids[i] - first_id);
      if (drops_space && i == splits[row] && piece.starts_with(' ')) piece.remove_prefix(1);
      meter.append(texts[row], piece);
    }
  }
}

}  // namespace

void register_fast_sentencepiece_ops(OpRegistry& registry) {
  registry.add({
      {"TFText>FastSentencepieceTokenize(sp_model: uint8, input: string, nbest_size: int32, "
       "alpha: float32, add_bos: bool, add_eos: bool, reverse: bool) -> "
       "(output_values: out_type, output_splits: Tsplits) "
       "where out_type: int32 | string = int32, Tsplits: index = int32",
       [](Infer& op) { infer_tokens(op, 1, 1); }, run_fast_sentencepiece},
      {"TFText>FastSentencepieceDetokenize(sp_model: uint8, input_values: int32, "
       "input_splits: Tsplits) -> (output: string) where Tsplits: index = int64",
       [](Infer& op) { op.set_output(0, {row_count(op.shape(2))}); },
       run_fast_sentencepiece_detokenize},
  });
}

}  // namespace tenon::core
