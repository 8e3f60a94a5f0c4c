// TensorFlow Text's normalizers.
#include <algorithm>
#include <string>

#include "codecs/unicode.h"
#include "ops/sparse/rows.h"
#include "ops/text/strings.h"
#include "ops/tokenizers/characters.h"
#include "ops/tokenizers/normalization.h"
#include "ops/tokenizers/tokens.h"
#include "ops/tokenizers/trie.h"

namespace tenon::core {
namespace {

NormalForm named_form(Run& op) {
  return op.prepared([&] {
    const auto& given = op.attr<std::string>("normalization_form");
    const std::string name = utf8_to_upper(given);
    if (name == "NFD") return NormalForm::kNfd;
    if (name == "NFC") return NormalForm::kNfc;
    if (name == "NFKD") return NormalForm::kNfkd;
    require(name == "NFKC", "the normalization form must be NFC, NFD, NFKC or NFKD, not '{}'",
            given);
    return NormalForm::kNfkc;
  });
}

void normalize_strings(Run& op, NormalForm form) {
  map_strings(op, [&](const std::string& text) { return normalize(text, form); });
}

/// Leads from the offsets in a normalized string back to those in its source.
class OffsetMap final : public Object {
 public:
  static constexpr std::string_view kKind = "map of offsets";
  std::string_view kind() const override { return kKind; }

  /// An offset inside a changed stretch leads to that stretch's end.
  int64_t source_offset(int64_t offset) const {
    if (offset < 0) return 0;
    const auto after = std::ranges::upper_bound(edits, offset, {}, &TextEdit::result_begin);
    if (after == edits.begin()) return std::min(offset, source_size);
    const TextEdit& edit = after[-1];
    if (offset == edit.result_begin && offset < edit.result_end) return edit.source_begin;
    return edit.source_end +
           std::clamp<int64_t>(offset - edit.result_end, 0, source_size - edit.source_end);
  }

  CountedVector<TextEdit> edits;
  int64_t source_size = 0;
};

void run_normalize_with_map(Run& op) {
  const NormalForm form = named_form(op);
  auto* next = storage<ObjectPtr>(op.output(1));
  map_strings(op, [&](const std::string& text) {
    const auto map = std::make_shared<OffsetMap>();
    map->source_size = std::ssize(text);
    *next++ = map;
    return normalize(text, form, &map->edits);
  });
}

// As in TensorFlow Text, each row that has offsets takes the next map.
void run_find_source_offsets(Run& op) {
  const std::span offsets = op.input(1).values<int64_t>();
  const Ints splits = checked_splits(op.input(2), std::ssize(offsets));
  const Tensor& maps = op.input(0);
  auto* sources = op.output(0).data<int64_t>();
  int64_t used = 0;
  for (size_t row = 0; row + 1 < splits.size(); ++row) {
    if (splits[row] == splits[row + 1]) continue;
    require(used < maps.size(), "there are more rows of offsets than the {} maps", maps.size());
    const Tensor element = view(maps, used++, {});
    const OffsetMap& map = object_of<OffsetMap>(element);
    for (int64_t i = splits[row]; i < splits[row + 1]; ++i)
      sources[i] = map.source_offset(offsets[i]);
  }
  require(used == maps.size(), "there are {} rows of offsets, but {} maps", used, maps.size());
}

/// The model of FastBertNormalize, which maps each character by itself.
class CharacterMap {
 public:
  explicit CharacterMap(const FlatTable& model)
      : trie_(model.array<uint32_t>(kTrie)),
        entry_of_zero_(model.number<uint32_t>(kEntryOfZero)),
        pool_(model.text(kPool)) {}

  /// What the bytes of one character become, or nothing if they stay.
  std::optional<std::string_view> replacement(std::string_view character) const {
    uint32_t entry = entry_of_zero_;  // No key of a trie can have a zero byte.
    if (character.front() != '\0') {
      Trie::Cursor cursor = trie_.root();
      if (!trie_.advance(cursor, character) || !cursor.ends_key()) return std::nullopt;
      entry = trie_.value(cursor);
    }
    // From the top, an entry has a bit for a change, 24 for a place in the pool and 6 for a length.
    if ((entry >> 30 & 1) == 0) return std::nullopt;
    const size_t place = entry >> 6 & 0xFFFFFF;
    const size_t length = entry & 0x3F;
    if (length == 0) return "";
    if (place + length > pool_.size()) refuse_damaged_tokenizer();
    return pool_.substr(place, length);
  }

 private:
  enum Field : uint8_t { kTrie = 1, kEntryOfZero, kPool };

  Trie trie_;
  uint32_t entry_of_zero_;
  std::string_view pool_;
};

void infer_fast_normalize(Infer& op) {
  infer_tokens(op, 0, 2);
  op.set_output(0, with_rank(op.shape(0), 1, "the strings"));
}

void run_fast_normalize(Run& op) {
  const CharacterMap map{FlatTable(model_bytes(op, 1))};
  const bool has_offsets = op.attr<bool>("get_offsets");
  CountedVector<int64_t> offsets;
  Ints splits = {0};
  map_strings(op, [&](std::string_view text) {
    constexpr size_t kHarmless = 1 << 10;
    if (text.size() > kHarmless) check_allocation(std::ssize(text), 63, "a normalized text");
    std::string result;
    result.reserve(text.size());
    size_t copied = 0;
    const auto copy_up_to = [&](size_t end) {
      result.append(text.data() + copied, end - copied);
      for (; has_offsets && copied < end; ++copied) offsets.push_back(static_cast<int64_t>(copied));
    };
    for (size_t position = 0; position < text.size();) {
      const size_t begin = position;
      next_character(text, position);
      const auto replacement = map.replacement({&text[begin], position - begin});
      if (!replacement) continue;
      copy_up_to(begin);
      result += *replacement;
      if (has_offsets)
        offsets.insert(offsets.end(), replacement->size(), static_cast<int64_t>(begin));
      copied = position;
    }
    copy_up_to(text.size());
    if (has_offsets) offsets.push_back(std::ssize(text));
    splits.push_back(std::ssize(offsets));
    return result;
  });
  set_numbers(op, 1, offsets);
  set_numbers(op, 2, splits);
}

}  // namespace

void register_normalize_ops(OpRegistry& registry) {
  registry.add({
      {"CaseFoldUTF8(input: string) -> (output: string)", infer_same_shape,
       [](Run& op) { normalize_strings(op, NormalForm::kNfkcCasefold); }},
      {"NormalizeUTF8(input: string) -> (output: string) where normalization_form: string",
       infer_same_shape, [](Run& op) { normalize_strings(op, named_form(op)); }},
      {"NormalizeUTF8WithOffsetsMap(input: string) -> (output: string, offsets_map: variant) "
       "where normalization_form: string",
       [](Infer& op) {
         for (const int output : {0, 1}) op.set_output(output, op.shape(0));
       },
       run_normalize_with_map},
      {"FindSourceOffsets(offsets_map: variant, input_offsets_values: int64, "
       "input_offsets_splits: Tsplits) -> (output_offsets_values: int64) "
       "where Tsplits: index = int64",
       [](Infer& op) { op.set_output(0, {op.shape(1).element_count()}); }, run_find_source_offsets},
      {"FastBertNormalize(input_values: string, fast_bert_normalizer_model: uint8) -> "
       "(output_values: string, output_offsets: int64, output_row_splits: int64) "
       "where get_offsets: bool = false",
       infer_fast_normalize, run_fast_normalize},
  });
}

}  // namespace tenon::core
