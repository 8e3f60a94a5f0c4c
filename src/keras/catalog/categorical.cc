// The preprocessing layers that turn categories and text into numbers.
#include "keras/catalog/catalog.h"
#include "keras/catalog/vocabulary.h"
#include "layers/shaping.h"
#include "ops/emit/emit.h"
#include "tenon/array.h"
#include "tenon/creation.h"
#include "tenon/indexing.h"
#include "tenon/math.h"
#include "tensor/tensors.h"

namespace tenon::keras {
namespace {

/// The dtype that the config states, for a layer whose results may be integers.
DType stated_dtype(const Call& call) {
  const DType dtype = parse_policy(policy_name(call.layer())).value_or(f32);
  return kInteger.contains(dtype) ? dtype : call.dtype();
}

/// The sum of the weights of each index along the last axis. Indices out of range count nowhere.
Value count_indices(const Value& indices, const Value& weights, int64_t depth) {
  const int rank = core::known_rank(indices, "an encoding");
  require(rank <= 2, "only a batch of lists can be encoded, but its input is {}", indices.shape());
  const Value rows = rank == 2 ? indices : reshape(indices, {1, -1});
  const core::Extent count(rows, 0);
  const Value starts = cast(arange(rows.graph(), 0, count.operand(), {.dtype = i32}), i64) * depth;
  const Value places =
      where(logical_and(rows >= 0, rows < depth), rows + expand_dims(starts, 1), -1);
  const Value sums = core::emit(
      "UnsortedSegmentSum", {reshape(weights, shape_of(rows)), places, (count * depth).operand()});
  return reshape(sums, rank == 2 ? Shape{-1, depth} : Shape{depth});
}

/// Applies the layer's `output_mode`, other than "int", to int64 indices.
Value encode_indices(const Call& call, Value indices, int64_t depth, DType dtype) {
  if (call.flag("sparse")) call.refuse_option("sparse");
  const std::string mode = call.text("output_mode", "multi_hot");
  if (mode == "one_hot") {
    if (indices.shape().rank() > 1 && indices.shape()[-1] == 1) indices = squeeze(indices, {-1});
    return one_hot(indices, depth, dtype);
  }
  if (!has_word("multi_hot binary count tf_idf tf-idf", mode)) call.refuse_option("output_mode");
  const Value weights = call.find("count_weights") != nullptr ? call.real("count_weights")
                                                              : cast(ones_like(indices), dtype);
  const Value counts = count_indices(indices, weights, depth);
  return mode == "multi_hot" || mode == "binary" ? minimum(counts, 1) : counts;
}

bool gives_indices(const Call& call) { return call.text("output_mode", "int") == "int"; }

Value encode_tokens(const Call& call, const Vocabulary& vocabulary, const Value& indices) {
  const int64_t depth =
      call.flag("pad_to_max_tokens") ? call.count("max_tokens") : vocabulary.size();
  if (!call.text("output_mode").starts_with("tf")) {
    return encode_indices(call, indices, depth, call.version().is_3() ? i64 : f32);
  }
  return encode_indices(call, indices, depth, f32) * vocabulary.idf_weights(depth);
}

void check_encoding(const Call& call) {
  if (!has_word("utf-8 utf8 UTF-8", call.text("encoding", "utf-8"))) call.refuse_option("encoding");
}

Outputs build_lookup(Call& call) {
  check_encoding(call);
  const DType dtype = call.is("String") ? DType::kString : i64;
  const Vocabulary vocabulary(call, dtype, call.option("mask_token"), call.option("oov_token"));
  const Value x = call.tensor().value;
  if (call.flag("invert")) return vocabulary.tokens_of(cast(x, i64));
  const Value indices = vocabulary.indices_of(dtype == i64 ? cast(x, i64) : x);
  return gives_indices(call) ? indices : encode_tokens(call, vocabulary, indices);
}

Value standardize_text(const Call& call, Value text) {
  const std::string rule = call.text("standardize");
  if (rule.empty()) return text;
  if (!has_word("lower strip_punctuation lower_and_strip_punctuation", rule)) {
    call.refuse_option("standardize");
  }
  if (rule.starts_with("lower")) text = core::emit("StringLower", {text});
  if (rule == "lower") return text;
  return core::emit("StaticRegexReplace", {text}, {{"pattern", "[[:punct:]]"}, {"rewrite", ""}});
}

/// The tokens of all the texts in one list, and where each text's start.
struct Tokens {
  Value values;
  Value splits;
};

Tokens split_text(const Call& call, const Value& texts) {
  const std::string rule = call.text("split");
  if (rule == "character") {
    const std::vector<Value> decoded =
        core::emit_all("UnicodeDecode", {texts}, {{"input_encoding", "UTF-8"}});
    const Value each =
        arange(call.graph(), 0, (core::Extent(decoded[1], 0) + 1).operand(), {.dtype = i64});
    return {core::emit("UnicodeEncode", {decoded[1], each}, {{"output_encoding", "UTF-8"}}),
            decoded[0]};
  }
  if (rule != "whitespace") call.refuse_option("split");
  const std::vector<Value> words =
      core::emit_all("StringSplitV2", {texts, Tensor::scalar(std::string())});
  const Value rows = slice(words[0], {Slice{}, 0});
  const Value lengths =
      core::emit("UnsortedSegmentSum", {ones_like(rows), rows, core::Extent(texts, 0).operand()});
  return {words[1], pad(cumsum(lengths, 0), {{1, 0}})};
}

Tokens join_ngrams(const Call& call, const Tokens& tokens) {
  constexpr int64_t kWidest = 1000;
  Ints widths = call.integers("ngrams");
  if (!call.option("ngrams").is_array()) {
    if (widths[0] > kWidest) call.refuse_option("ngrams");
    while (widths[0] > 1) widths.insert(widths.begin(), widths[0] - 1);
  }
  const std::vector<Value> grams = core::emit_all("StringNGrams", {tokens.values, tokens.splits},
                                                  {{"separator", " "},
                                                   {"ngram_widths", widths},
                                                   {"left_pad", ""},
                                                   {"right_pad", ""},
                                                   {"pad_width", 0},
                                                   {"preserve_short_sequences", false}});
  return {grams[0], grams[1]};
}

Outputs build_text_vectorization(Call& call) {
  check_encoding(call);
  if (call.flag("ragged")) call.refuse_option("ragged");
  const Vocabulary vocabulary(call, DType::kString, "", "[UNK]");
  Value texts = standardize_text(call, call.tensor().value);
  const int64_t length =
      call.has("output_sequence_length") ? call.count("output_sequence_length") : kUnknown;
  Value indices;
  if (call.has("split")) {
    if (texts.shape().rank() > 1) texts = squeeze(texts, {-1});
    Tokens tokens = split_text(call, texts);
    if (call.has("ngrams")) tokens = join_ngrams(call, tokens);
    const Tensor shape = Tensor::of<int64_t>({2}, {kUnknown, length});
    indices = core::emit(
        "RaggedTensorToTensor",
        {shape, vocabulary.indices_of(tokens.values), gives_indices(call) ? 0 : -1, tokens.splits},
        {{"row_partition_types", std::vector<std::string>{"ROW_SPLITS"}}});
    indices = core::with_shape(indices, {texts.shape()[0], length});
  } else {
    if (call.has("ngrams")) call.refuse_option("ngrams");
    indices = vocabulary.indices_of(texts);
    if (length != kUnknown) {
      std::vector<std::pair<int64_t, int64_t>> zeros(
          core::known_rank(indices, "text vectorisation"));
      require(!zeros.empty(), "its input is a scalar");
      zeros.back().second = length;
      indices = slice(pad(indices, zeros), {kEllipsis, Slice{0, length}});
    }
  }
  return gives_indices(call) ? indices : encode_tokens(call, vocabulary, indices);
}

Value indices_or_encoding(const Call& call, const Value& indices, int64_t depth) {
  const DType dtype = stated_dtype(call);
  if (!gives_indices(call)) return encode_indices(call, indices, depth, dtype);
  return kInteger.contains(dtype) ? cast(indices, dtype) : indices;
}

Outputs build_hashing(Call& call) {
  const Value x = call.tensor().value;
  const int64_t bins = call.count("num_bins");
  if (!call.has("mask_value") || bins == 1) {
    return indices_or_encoding(call, hash_to_bins(call, x, bins), bins);
  }
  const Value is_mask = core::emit(
      "Equal", {x, cast(constant_of(call.graph(), call.option("mask_value")), x.dtype())});
  return indices_or_encoding(call, where(is_mask, 0, hash_to_bins(call, x, bins - 1) + 1), bins);
}

Outputs build_hashed_crossing(Call& call) {
  constexpr int64_t kTensorFlowsHashKey = 0xDECAFCAFFE;
  const std::vector<KerasTensor> inputs = call.tensors();
  const int64_t bins = call.count("num_bins");
  std::vector<Operand> columns;
  std::vector<DType> dtypes;
  for (const KerasTensor& input : inputs) {
    const Value& x = input.value;
    dtypes.push_back(x.dtype() == DType::kString ? DType::kString : i64);
    columns.emplace_back(reshape(cast(x, dtypes.back()), {-1, 1}));
  }
  const Value crossed = core::emit_all("SparseCross", columns,
                                       {{"N", 0},
                                        {"sparse_types", std::vector<DType>()},
                                        {"dense_types", dtypes},
                                        {"hashed_output", true},
                                        {"num_buckets", bins},
                                        {"hash_key", kTensorFlowsHashKey},
                                        {"out_type", i64},
                                        {"internal_type", i64}})[1];
  const Value& first = inputs[0].value;
  const core::Extents sizes = core::extents_of(first, core::known_rank(first, "a crossing"));
  return indices_or_encoding(call, core::reshaped(crossed, sizes), bins);
}

Outputs build_discretization(Call& call) {
  const Tensor given =
      cast(to_tensor(call.option(call.has("bins") ? "bins" : "bin_boundaries")), f32);
  const std::vector<float> bounds(given.values<float>().begin(), given.values<float>().end());
  const Value indices = core::emit("Bucketize", {call.real()}, {{"boundaries", bounds}});
  if (gives_indices(call) && call.version().is_3()) return indices;
  return indices_or_encoding(call, cast(indices, i64), given.size() + 1);
}

Outputs build_category_encoding(Call& call) {
  const int64_t depth = call.count(call.has("num_tokens") ? "num_tokens" : "max_tokens");
  Value indices = cast(call.tensor().value, i64);
  if (!call.version().is_3()) {
    indices = checked_value(call, indices, logical_and(indices >= 0, indices < depth),
                            fmt::format("a category is not in [0, {})", depth));
  }
  return encode_indices(call, indices, depth, stated_dtype(call));
}

#define TENON_LOOKUP_OPTIONS                                                                \
  "max_tokens output_mode sparse pad_to_max_tokens vocabulary vocabulary_size idf_weights " \
  "encoding "                                                                               \
  "has_input_vocabulary "

constexpr LayerKind kCategoricalLayers[] = {
    {"StringLookup IntegerLookup",
     TENON_LOOKUP_OPTIONS
     "invert num_oov_indices oov_token mask_token vocabulary_dtype oov_method salt",
     build_lookup},
    {"TextVectorization",
     TENON_LOOKUP_OPTIONS "standardize split ngrams output_sequence_length ragged",
     build_text_vectorization},
    {"Hashing", "num_bins mask_value salt output_mode sparse", build_hashing},
    {"HashedCrossing", "num_bins output_mode sparse", build_hashed_crossing},
    {"Discretization", "bin_boundaries bins num_bins epsilon output_mode sparse",
     build_discretization},
    {"CategoryEncoding", "num_tokens max_tokens output_mode sparse", build_category_encoding, false,
     "inputs count_weights"},
};

#undef TENON_LOOKUP_OPTIONS

}  // namespace

LayerTable categorical_layers() { return kCategoricalLayers; }

}  // namespace tenon::keras
