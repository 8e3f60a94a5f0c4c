// TensorFlow Text's tokenizers that need no vocabulary. They split at white space, at a pattern,
// between bytes or scripts, or where a model says.
#include <re2/re2.h>

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>

#include "base/polling.h"
#include "ops/sparse/rows.h"
#include "ops/tokenizers/characters.h"
#include "ops/tokenizers/tokens.h"

namespace tenon::core {
namespace {

// The second input has a bit for each code point, which is set for white space.
void run_split_at_white_space(Run& op) {
  const std::string_view bits = op.input(1).item<std::string>();
  Tokens tokens;
  for (const std::string_view text : op.input(0).values<std::string>()) {
    size_t begin = 0;
    for (size_t position = 0; position < text.size();) {
      const bool has_token = position > begin;
      const auto code = static_cast<uint32_t>(next_character(text, position));
      if (code / 8 >= bits.size() || (bits[code / 8] >> code % 8 & 1) == 0) continue;
      // TensorFlow Text cuts off only the last byte of a space that has several, and models have
      // learnt the tokens that result.
      if (has_token) tokens.add(text, begin, position - 1);
      begin = position;
    }
    if (begin < text.size()) tokens.add(text, begin, text.size());
    tokens.end_row();
  }
  set_token_outputs(op, tokens, {.texts = 0, .splits = 1, .begins = 2, .ends = 3});
}

void run_split_into_bytes(Run& op) {
  const std::span texts = op.input(0).values<std::string>();
  Ints splits = {0};
  for (const std::string& text : texts) splits.push_back(splits.back() + std::ssize(text));
  auto* bytes = op.allocate_output(0, {splits.back()}).data<uint8_t>();
  for (const std::string& text : texts) bytes = std::ranges::copy(text, bytes).out;
  set_numbers(op, 1, splits);
  for (const int output : {2, 3}) {  // Where each byte begins, and where it ends.
    if (!op.needs_output(output)) continue;
    auto* offsets = op.allocate_output(output, {splits.back()}).data<int32_t>();
    for (size_t row = 0; row < texts.size(); ++row) {
      std::iota(offsets + splits[row], offsets + splits[row + 1], output - 2);
    }
  }
}

class RegexSplitter {
 public:
  RegexSplitter(const std::string& delimiter, const std::string& kept)
      : delimiter_(delimiter, RE2::Quiet), kept_(kept, RE2::Quiet) {
    for (const RE2* pattern : {&delimiter_, &kept_}) {
      require(pattern->ok(), "the pattern '{}' is invalid: {}", pattern->pattern(),
              pattern->error());
    }
    // The delimiter is the pattern's first group. Usually that is all of the pattern, and RE2 is
    // several times faster if it need not find groups.
    const bool is_one_group = delimiter.starts_with('(') && delimiter.ends_with(')') &&
                              RE2(delimiter.substr(1, delimiter.size() - 2), RE2::Quiet).ok();
    group_ = is_one_group ? 0 : 1;
  }

  void split(std::string_view text, Tokens& tokens) const {
    size_t begin = 0;
    re2::StringPiece groups[2];
    while (delimiter_.NumberOfCapturingGroups() > 0) {
      const re2::StringPiece rest(text.data() + begin, text.size() - begin);
      poll_interruption(1 + static_cast<int64_t>(rest.size() / 256));
      if (!delimiter_.Match(rest, 0, rest.size(), RE2::UNANCHORED, groups, group_ + 1)) break;
      const re2::StringPiece found = groups[group_];
      const size_t next = groups[0].data() + groups[0].size() - text.data();
      require(next > begin, "the delimiter '{}' matches an empty string", delimiter_.pattern());
      require(found.data() != nullptr, "the delimiter '{}' matches without its first group",
              delimiter_.pattern());
      const size_t end = found.data() - text.data();
      if (end > begin) tokens.add(text, begin, end);
      if (!kept_.pattern().empty() && RE2::FullMatch(found, kept_)) {
        tokens.add(text, end, end + found.size());
      }
      begin = next;
    }
    if (begin < text.size()) tokens.add(text, begin, text.size());
    tokens.end_row();
  }

 private:
  RE2 delimiter_;
  RE2 kept_;
  int group_;
};

void infer_regex_split(Infer& op) {
  for (const int input : {1, 2}) with_rank(op.shape(input), 0, "each pattern");
  infer_tokens(op, 0, 3);
}

void run_regex_split(Run& op) {
  const RegexSplitter& splitter = *op.prepared([&] {
    return std::make_unique<RegexSplitter>(op.value(1)->item<std::string>(),
                                           op.value(2)->item<std::string>());
  });
  Tokens tokens;
  for (const std::string_view text : op.input(0).values<std::string>()) {
    splitter.split(text.substr(0, text.find('\0')), tokens);  // TensorFlow Text stops there too.
  }
  set_token_outputs(op, tokens, {.texts = 0, .splits = 3, .begins = 1, .ends = 2});
}

void infer_code_point_tokens(Infer& op) {
  for (int i = 0; i < op.output_count(); ++i) op.set_output(i, {kUnknown});
  op.set_output(4, {add_dims(row_count(op.shape(1)), 1)});
}

/// Splits rows of code points wherever `kind_of` changes, and may leave out the white space.
template <class KindOf>
void split_code_points(Run& op, bool keeps_spaces, const KindOf& kind_of) {
  const std::span codes = op.input(0).values<int32_t>();
  const Ints rows = checked_splits(op.input(1), std::ssize(codes));
  CountedVector<int64_t> kept;
  CountedVector<int64_t> token_splits;
  CountedVector<int64_t> begins;
  CountedVector<int64_t> ends;
  kept.reserve(codes.size());
  Ints row_splits = {0};
  for (size_t row = 0; row + 1 < rows.size(); ++row) {
    bool has_token = false;
    int32_t last_kind = 0;
    for (int64_t i = rows[row]; i < rows[row + 1]; ++i) {
      const bool is_space = is_white_space(codes[i]);
      const int32_t kind = kind_of(codes[i], is_space);
      has_token &= kind == std::exchange(last_kind, kind);
      if (is_space && !keeps_spaces) continue;
      if (!std::exchange(has_token, true)) {
        token_splits.push_back(std::ssize(kept));
        begins.push_back(i - rows[row]);
        ends.emplace_back();
      }
      kept.push_back(codes[i]);
      ends.back() = i - rows[row] + 1;
    }
    row_splits.push_back(std::ssize(begins));
  }
  token_splits.push_back(std::ssize(kept));
  set_numbers(op, 0, kept);
  set_numbers(op, 1, token_splits);
  set_numbers(op, 2, begins);
  set_numbers(op, 3, ends);
  set_numbers(op, 4, row_splits);
}

void run_split_code_points_at_white_space(Run& op) {
  split_code_points(op, false, [](int32_t /*code*/, bool is_space) { return is_space ? 1 : 0; });
}

// Spaces have the script of punctuation, so unless they are kept they do not split a run of that.
void run_split_by_script(Run& op) {
  const bool keeps_spaces = op.attr<bool>("keep_whitespace");
  split_code_points(op, keeps_spaces, [&](int32_t code, bool is_space) {
    return 2 * script_of(code) + (keeps_spaces && is_space ? 1 : 0);
  });
}

void run_script(Run& op) {
  std::ranges::transform(op.input(0).values<int32_t>(), op.output(0).data<int32_t>(), script_of);
}

/// The size that a character's first byte promises, which is all that these tokenizers go by.
size_t promised_size(char lead) {
  const auto byte = static_cast<uint8_t>(lead);
  return byte < 0xC0 ? 1 : byte < 0xE0 ? 2 : byte < 0xF0 ? 3 : 4;
}

/// Joins each character to the token before it unless `starts_token(row, character)`. White space
/// is left out. `label_count(row)` is the number of characters that may be asked about.
void split_by_labels(Run& op, bool splits_at_spaces, FunctionRef<int64_t(int64_t)> label_count,
                     FunctionRef<bool(int64_t, int64_t)> starts_token) {
  const std::span texts = op.input(0).values<std::string>();
  Tokens tokens;
  CountedVector<std::string> joined;
  for (int64_t row = 0; row < std::ssize(texts); ++row) {
    const std::string_view text = texts[row];
    const int64_t labels = label_count(row);
    bool must_start = true;
    for (size_t begin = 0, index = 0; begin < text.size(); ++index) {
      require(std::cmp_less(index, labels), "string {} has more characters than its {} labels", row,
              labels);
      const std::string_view character = text.substr(begin, promised_size(text[begin]));
      size_t ignored = 0;
      if (is_white_space(next_character(character, ignored))) {
        must_start |= splits_at_spaces;
      } else {
        if (std::exchange(must_start, false) || starts_token(row, static_cast<int64_t>(index))) {
          tokens.add(text, begin, begin);
          joined.emplace_back();
        }
        joined.back() += character;
        tokens.all.back().end = begin + character.size();
      }
      begin += character.size();
    }
    tokens.end_row();
  }
  for (size_t i = 0; i < joined.size(); ++i) tokens.all[i].text = joined[i];
  set_token_outputs(op, tokens, {.texts = 0, .splits = 1, .begins = 2, .ends = 3});
}

void infer_split_by_logits(Infer& op) {
  merge(op.shape(1), {with_rank(op.shape(0), 1, "the strings")[0], kUnknown, 2},
        "the shape of the logits and the one that the strings need");
  infer_tokens(op, 0, 1);
}

void run_split_by_logits(Run& op) {
  const auto* logits = op.input(1).data<float>();
  const int64_t length = op.shape(1)[1];
  split_by_labels(
      op, op.input(2).item<bool>(), [&](int64_t /*row*/) { return length; },
      [&](int64_t row, int64_t index) {
        const float* pair = logits + 2 * (row * length + index);
        return pair[0] > pair[1];
      });
}

void infer_split_by_labels(Infer& op) {
  merge_dims(with_rank(op.shape(0), 1, "the strings")[0], row_count(op.shape(2)),
             "the numbers of strings and of rows of labels");
  infer_tokens(op, 0, 1);
}

void run_split_by_labels(Run& op) {
  const auto* labels = op.input(1).data<int32_t>();
  const Ints splits = checked_splits(op.input(2), op.input(1).size());
  split_by_labels(
      op, op.attr<bool>("force_split_at_break_character"),
      [&](int64_t row) { return splits[row + 1] - splits[row]; },
      [&](int64_t row, int64_t index) { return labels[splits[row] + index] == 0; });
}

}  // namespace

#define TENON_CODE_POINT_TOKENS                                             \
  "(input_values: int32, input_splits: Tsplits) -> (output_values: int32, " \
  "output_values_inner_splits: Tsplits, output_offset_starts: int64, "      \
  "output_offset_limits: int64, output_outer_splits: Tsplits) where Tsplits: index = int64"

void register_splitter_ops(OpRegistry& registry) {
  registry.add({
      {"TFText>WhitespaceTokenizeWithOffsetsV2(input_values: string, input_config: string) -> "
       "(output_tokens: string, output_row_splits: int64, output_start_offsets: int32, "
       "output_end_offsets: int32)",
       [](Infer& op) { infer_tokens(op, 0, 1); }, run_split_at_white_space},
      {"TFText>ByteSplitWithOffsets(input_values: string) -> (output_bytes: uint8, "
       "output_row_splits: int64, output_start_offsets: int32, output_end_offsets: int32)",
       [](Infer& op) { infer_tokens(op, 0, 1); }, run_split_into_bytes},
      {"RegexSplitWithOffsets(input: string, delim_regex_pattern: string, "
       "keep_delim_regex_pattern: string) -> "
       "(tokens: string, begin_offsets: int64, end_offsets: int64, row_splits: int64)",
       infer_regex_split, run_regex_split},
      {"WhitespaceTokenizeWithOffsets" TENON_CODE_POINT_TOKENS, infer_code_point_tokens,
       run_split_code_points_at_white_space},
      {"UnicodeScriptTokenizeWithOffsets" TENON_CODE_POINT_TOKENS ", keep_whitespace: bool = false",
       infer_code_point_tokens, run_split_by_script},
      {"UnicodeScript(input: int32) -> (output: int32)", infer_same_shape, run_script},
      {"TokenizerFromLogits(strings: string, logits: float32, "
       "force_split_at_break_character: bool) -> "
       "(output_values: string, row_splits: int64, start_values: int64, limit_values: int64)",
       infer_split_by_logits, run_split_by_logits},
      {"SplitMergeTokenizeWithOffsets(input_values: string, labels: int32, row_splits: int32) -> "
       "(output_values: string, output_row_splits: int64, start_values: int64, "
       "limit_values: int64) where force_split_at_break_character: bool = true",
       infer_split_by_labels, run_split_by_labels},
  });
}

}  // namespace tenon::core
