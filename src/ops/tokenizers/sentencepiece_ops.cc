// Tokenizing with the library SentencePiece.
#include <sentencepiece_processor.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "base/polling.h"
#include "codecs/wire.h"
#include "graph/environment.h"
#include "ops/sparse/rows.h"
#include "ops/text/hashes.h"
#include "ops/tokenizers/tokens.h"
#include "ops/tokenizers/trie.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

void check_status(const sentencepiece::util::Status& status) {
  if (!status.ok()) fail("SentencePiece reports: {}", status.message());
}

/// The library trusts a model's normalization rules, which are a trie of patterns and then their
/// replacements. This checks what it relies on, and returns the longest replacement's size.
size_t check_rules(std::string_view rules) {
  if (rules.empty()) return 0;
  const size_t trie_bytes = FlatArray<uint32_t>(rules)[0];
  rules.remove_prefix(sizeof(uint32_t));
  if (trie_bytes >= rules.size()) refuse_damaged_tokenizer();
  const Trie trie{FlatArray<uint32_t>(rules.substr(0, trie_bytes))};
  const std::string_view replacements = rules.substr(trie_bytes);

  // The library has room for 32 patterns that match at one place. For each set of children, this
  // finds one more than the most patterns on a path to it, until a round changes nothing.
  constexpr int kMostMatches = 32;
  constexpr int kMostRounds = 256;
  std::vector<uint8_t> matches(trie.size());
  const auto reach = [&](Trie::Cursor node, int count) {
    if ((node.children() | 0xFF) >= trie.size() || count > kMostMatches + 1 ||
        (node.ends_key() && trie.value(node) >= replacements.size())) {
      refuse_damaged_tokenizer();
    }
    if (count <= matches[node.children()]) return false;
    matches[node.children()] = static_cast<uint8_t>(count);
    return true;
  };
  bool has_changed = reach(trie.root(), 1);
  for (int round = 0; std::exchange(has_changed, false); ++round) {
    if (round == kMostRounds) refuse_damaged_tokenizer();
    for (uint32_t index = 0; index < trie.size(); ++index) {
      const Trie::Cursor node = trie.at(index);
      const uint32_t siblings = index ^ node.label();
      if (node.label() > 0xFF || siblings >= trie.size() || matches[siblings] == 0) continue;
      has_changed |= reach(node, matches[siblings] + (node.ends_key() ? 1 : 0));
    }
  }

  size_t longest = 0;
  for (size_t begin = 0; begin < replacements.size();) {
    const size_t end = std::min(replacements.find('\0', begin), replacements.size());
    longest = std::max(longest, end - begin);
    begin = end + 1;
  }
  return longest;
}

/// It never changes, so many threads may use it.
class SentencePieceModel final : public Object {
 public:
  static constexpr std::string_view kKind = "SentencePiece model";
  std::string_view kind() const override { return kKind; }

  explicit SentencePieceModel(std::string_view model) {
    require(!model.empty(), "the attribute 'model' is empty");
    constexpr uint32_t kNormalizer = 3;
    constexpr uint32_t kDenormalizer = 5;
    constexpr uint32_t kRules = 2;
    for (const uint32_t field : {kNormalizer, kDenormalizer}) {
      for_each_bytes(model, field, [&](std::string_view normalizer) {
        growth_ = std::max(growth_, check_rules(find_bytes(normalizer, kRules)));
      });
    }
    sentencepiece::util::Status status;
    try {
      status = processor_.LoadFromSerializedProto(model);
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      fail(Code::kDataLoss, "SentencePiece reports: {}", error.what());
    }
    check_status(status);
  }

  const sentencepiece::SentencePieceProcessor& processor() const { return processor_; }

  /// Throws unless the library has room to work on `bytes` of text.
  void check_room(int64_t bytes) const {
    constexpr size_t kWorkPerByte = 32;
    check_allocation(bytes, std::max(growth_, size_t{8}) * kWorkPerByte, "tokenizing a text");
  }

  const std::string& piece(int32_t id) const {
    require(id >= 0 && id < processor_.GetPieceSize(),
            "the id {} is outside a vocabulary of {} pieces", id, processor_.GetPieceSize());
    return processor_.IdToPiece(id);
  }

 private:
  sentencepiece::SentencePieceProcessor processor_;
  size_t growth_ = 1;  // The most bytes into which normalization turns one.
};

const SentencePieceModel& model_of(const Run& op) {
  return object_of<SentencePieceModel>(op.input(0));
}

// Equal models are shared whatever their names, which no run can tell.
void run_load_sentencepiece(Run& op) {
  op.set_output(0, op.prepared([&] {
    const auto& model = op.attr<std::string>("model");
    const std::string key = fmt::format("{}/{}", SentencePieceModel::kKind, fingerprint(model));
    return object_tensor(DType::kResource, op.environment().resources().find_or_create(key, [&] {
      return std::make_shared<SentencePieceModel>(model);
    }));
  }));
}

enum EncodeInput : uint8_t { kTexts = 1, kChoices, kAlpha, kAddsStart, kAddsEnd, kReverses };

/// One way to tokenize a string.
struct Encoding {
  struct Piece {
    int32_t id;
    uint32_t begin;
    uint32_t end;
    std::string text;  // Only if the op gives strings.
  };
  CountedVector<Piece> pieces;
};

/// Applies the op's options itself, since the library would keep them in the shared model.
class SentenceEncoder {
 public:
  explicit SentenceEncoder(const Run& op)
      : op_(op),
        model_(model_of(op)),
        gives_text_(op.output_dtype(0) == DType::kString),
        gives_best_(op.attr<bool>("return_nbest")),
        reverses_(op.input(kReverses).item<bool>()),
        start_(marker(kAddsStart, model_.processor().bos_id(), "start")),
        end_(marker(kAddsEnd, model_.processor().eos_id(), "end")) {}

  /// `pieces` is scratch space. To use it again saves the library most of its allocations.
  std::vector<Encoding> encode(int64_t row,
                               sentencepiece::ImmutableSentencePieceText& pieces) const {
    const sentencepiece::SentencePieceProcessor& processor = model_.processor();
    const std::string& text = op_.input(kTexts).data<std::string>()[row];
    const int32_t choices = option<int32_t>(kChoices, row);
    constexpr int32_t kMostChoices = 1024;  // The library finds no more.
    const int64_t work = std::ssize(text) * std::clamp(choices, 1, kMostChoices);
    model_.check_room(work);
    poll_interruption(8 * work + 1);
    std::vector<Encoding> encodings;
    if (gives_best_) {
      require(choices >= 1, "with return_nbest, nbest_size must be positive, but is {}", choices);
      sentencepiece::ImmutableNBestSentencePieceText best;
      check_status(processor.NBestEncode(text, choices, best.mutable_proto()));
      for (const auto& choice : best.nbests()) encodings.push_back(finish(choice));
      return encodings;
    }
    check_status(choices == 0 || choices == 1
                     ? processor.Encode(text, pieces.mutable_proto())
                     : processor.SampleEncode(text, choices, option<float>(kAlpha, row),
                                              pieces.mutable_proto()));
    encodings.push_back(finish(pieces));
    return encodings;
  }

 private:
  std::optional<int32_t> marker(int input, int32_t id, std::string_view place) const {
    if (!op_.input(input).item<bool>()) return std::nullopt;
    require(id >= 0, "the vocabulary has no piece for the {} of a sentence", place);
    return id;
  }

  template <class T>
  T option(int input, int64_t row) const {
    return op_.input(input).data<T>()[op_.shape(input).rank() == 0 ? 0 : row];
  }

  // As in TensorFlow Text, both markers have the offsets 0.
  Encoding finish(const sentencepiece::ImmutableSentencePieceText& found) const {
    Encoding encoding;
    const auto add = [&](int32_t id, uint32_t begin, uint32_t end, const std::string& piece) {
      encoding.pieces.push_back({id, begin, end, gives_text_ ? piece : std::string()});
    };
    const auto count = static_cast<int>(found.pieces_size());
    encoding.pieces.reserve(count + 2);
    if (start_) add(*start_, 0, 0, model_.piece(*start_));
    for (int i = 0; i < count; ++i) {
      const auto piece = found.pieces(i);
      add(static_cast<int32_t>(piece.id()), piece.begin(), piece.end(), piece.piece());
    }
    if (end_) add(*end_, 0, 0, model_.piece(*end_));
    if (reverses_) std::ranges::reverse(encoding.pieces);
    return encoding;
  }

  const Run& op_;
  const SentencePieceModel& model_;
  bool gives_text_;
  bool gives_best_;
  bool reverses_;
  std::optional<int32_t> start_;
  std::optional<int32_t> end_;
};

void infer_encode_sentences(Infer& op) {
  for (const int input : {kChoices, kAlpha}) {
    if (op.shape(input).rank() <= 0) continue;
    merge(op.shape(input), {op.shape(kTexts).element_count()},
          "the shapes of an option for each string and of the strings");
  }
  infer_tokens(op, kTexts, 1);
  if (op.attr<bool>("return_nbest")) op.set_output(1, {kUnknown});
}

void run_encode_sentences(Run& op) {
  constexpr double kCyclesPerString = 20'000;
  const SentenceEncoder encoder(op);
  CountedVector<std::vector<Encoding>> rows(op.input(kTexts).size());
  op.threads().for_ranges(std::ssize(rows), kCyclesPerString, [&](int64_t begin, int64_t end) {
    sentencepiece::ImmutableSentencePieceText scratch;
    for (int64_t row = begin; row < end; ++row) rows[row] = encoder.encode(row, scratch);
  });
  Tokens tokens;
  for (const std::vector<Encoding>& encodings : rows) {
    for (const Encoding& encoding : encodings) {
      for (const auto& [id, begin, end, text] : encoding.pieces) {
        tokens.all.push_back({text, begin, end, id});
      }
      tokens.end_row();
    }
  }
  const bool gives_text = op.output_dtype(0) == DType::kString;
  const bool has_offsets = op.output_count() > 2;
  set_token_outputs(op, tokens,
                    {.texts = gives_text ? 0 : kNoOutput,
                     .splits = 1,
                     .begins = has_offsets ? 2 : kNoOutput,
                     .ends = has_offsets ? 3 : kNoOutput});
  if (gives_text) return;
  Tensor& ids = op.allocate_output(0, {std::ssize(tokens.all)});
  std::ranges::transform(tokens.all, ids.data<int32_t>(), &Token::id);
}

// The pieces for a sentence's start and end have no text, so only the option to reverse matters.
void run_decode_sentences(Run& op) {
  const SentencePieceModel& model = model_of(op);
  const Tensor& values = op.input(1);
  const Ints splits = checked_splits(op.input(2), values.size());
  const bool reverses = op.input(5).item<bool>();
  const std::span texts = op.output(0).values<std::string>();
  TextMeter meter(op.output(0));
  std::vector<std::string_view> pieces;
  for (size_t row = 0; row < texts.size(); ++row) {
    pieces.clear();
    int64_t bytes = 0;
    for (int64_t i = splits[row]; i < splits[row + 1]; ++i) {
      pieces.emplace_back(values.dtype() == DType::kString
                              ? values.data<std::string>()[i]
                              : model.piece(values.data<int32_t>()[i]));
      bytes += std::ssize(pieces.back());
    }
    if (reverses) std::ranges::reverse(pieces);
    model.check_room(bytes);
    check_status(model.processor().Decode(pieces, &texts[row]));
    meter.add(texts[row].size());
  }
}

void run_pieces_of_ids(Run& op) {
  const SentencePieceModel& model = model_of(op);
  TextMeter meter(op.output(0));
  auto* piece = op.output(0).data<std::string>();
  for (const int32_t id : op.input(1).values<int32_t>()) meter.append(*piece++, model.piece(id));
}

void run_ids_of_pieces(Run& op) {
  const sentencepiece::SentencePieceProcessor& processor = model_of(op).processor();
  auto* id = op.output(0).data<int32_t>();
  for (const std::string& piece : op.input(1).values<std::string>()) {
    *id++ = processor.PieceToId(piece);
  }
}

void infer_like_second_input(Infer& op) { op.set_output(0, op.shape(1)); }

}  // namespace

#define TENON_ENCODE_INPUTS                                                                 \
  "(sp_handle: resource, input: string, nbest_size: int32, alpha: float32, add_bos: bool, " \
  "add_eos: bool, reverse: bool) -> (output_values: out_type, output_splits: Tsplits"
#define TENON_ENCODE_ATTRS \
  ") where out_type: int32 | string = int32, Tsplits: index = int64, return_nbest: bool = false"

void register_sentencepiece_ops(OpRegistry& registry) {
  registry.add({
      {"SentencepieceOp() -> (handle: resource) where model: string = '', container: string = '', "
       "shared_name: string = '', use_node_name_sharing: bool = false",
       infer_scalars, run_load_sentencepiece, Effect::kHandle},
      {"SentencepieceTokenizeOp" TENON_ENCODE_INPUTS TENON_ENCODE_ATTRS, infer_encode_sentences,
       run_encode_sentences, Effect::kRead},
      {"SentencepieceTokenizeWithOffsetsOp" TENON_ENCODE_INPUTS
       ", output_offset_starts: int64, output_offset_limits: int64" TENON_ENCODE_ATTRS,
       infer_encode_sentences, run_encode_sentences, Effect::kRead},
      {"SentencepieceDetokenizeOp(sp_handle: resource, input_values: T, input_splits: Tsplits, "
       "add_bos: bool, add_eos: bool, reverse: bool) -> (output: string) "
       "where T: int32 | string = int32, Tsplits: index = int64",
       [](Infer& op) { op.set_output(0, {row_count(op.shape(2))}); }, run_decode_sentences,
       Effect::kRead},
      {"SentencepieceVocabSizeOp(sp_handle: resource) -> (vocab_size: int32)", infer_scalars,
       [](Run& op) { *op.output(0).data<int32_t>() = model_of(op).processor().GetPieceSize(); },
       Effect::kRead},
      {"SentencepieceIdToStringOp(sp_handle: resource, input: int32) -> (values: string)",
       infer_like_second_input, run_pieces_of_ids, Effect::kRead},
      {"SentencepieceStringToIdOp(sp_handle: resource, input: string) -> (values: int32)",
       infer_like_second_input, run_ids_of_pieces, Effect::kRead},
  });
}

}  // namespace tenon::core
