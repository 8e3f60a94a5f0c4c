#include "keras/catalog/vocabulary.h"

#include <charconv>
#include <numeric>

#include "ops/emit/emit.h"
#include "tenon/array.h"
#include "tenon/math.h"
#include "tensor/tensors.h"

namespace tenon::keras {
namespace {

Tensor parse_vocabulary_file(std::string_view text, DType dtype) {
  std::vector<std::string_view> lines = split_at_each(text, '\n');
  for (std::string_view& line : lines) {
    if (line.ends_with('\r')) line.remove_suffix(1);
  }
  Tensor tokens(dtype, {std::ssize(lines)});
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::string_view line = lines[i];
    if (dtype == DType::kString) {
      tokens.data<std::string>()[i] = line;
      continue;
    }
    const char* end = line.data() + line.size();
    require(
        !line.empty() && std::from_chars(line.data(), end, tokens.data<int64_t>()[i]).ptr == end,
        "line {} of its vocabulary is not an integer", i + 1);
  }
  return tokens;
}

bool is_token(const Tensor& tokens, int64_t index, const Json& token) {
  if (tokens.dtype() == i64) return token == tokens.data<int64_t>()[index];
  return token == tokens.data<std::string>()[index];
}

}  // namespace

Vocabulary::Vocabulary(const Call& call, DType dtype, Json mask_token, Json unknown_token)
    : call_(call),
      dtype_(dtype),
      mask_token_(std::move(mask_token)),
      unknown_token_(std::move(unknown_token)),
      first_unknown_(!mask_token_.is_null() && call.text("output_mode", "int") == "int" ? 1 : 0),
      first_token_(first_unknown_ + call.integer("num_oov_indices", 1)),
      tokens_(stored_tokens()) {
  if (first_token_ < first_unknown_) call.refuse_option("num_oov_indices");
  // The list may start with the special tokens.
  bool has_special = tokens_.size() >= first_token_;
  for (int64_t i = 0; has_special && i < first_token_; ++i) {
    has_special = is_token(tokens_, i, i < first_unknown_ ? mask_token_ : unknown_token_);
  }
  if (has_special) tokens_ = view(tokens_, first_token_, {tokens_.size() - first_token_}).clone();
  // A token with a line break in it would shift all those after it.
  const int64_t stated = call.integer("vocabulary_size", 0);
  require(stated <= first_token_ || stated == size() || call.flag("pad_to_max_tokens"),
          "its vocabulary has {} entries, but its config says {}", size(), stated);
}

Tensor Vocabulary::stored_tokens() const {
  if (const Json& given = call_.option("vocabulary"); given.is_structured()) {
    Tensor tokens = to_tensor(given);
    if (tokens.dtype() != dtype_ || tokens.rank() != 1) call_.refuse_option("vocabulary");
    return tokens;
  }
  const auto& read = call_.translation().read_vocabulary;
  const std::optional<std::string> text = read ? read(call_.layer()) : std::nullopt;
  if (!text) {
    fail(Code::kNotFound,
         "its vocabulary is not in the model's file; give the layer its tokens as a list, or adapt "
         "it, and save the model as a .keras file");
  }
  return parse_vocabulary_file(*text, dtype_);
}

Tensor Vocabulary::special(const Json& token) const {
  Tensor scalar = to_tensor(token);
  require(scalar.dtype() == dtype_ && scalar.rank() == 0, "{} cannot be one of its tokens",
          brief(token));
  return scalar;
}

Value Vocabulary::look_up(const Value& keys, const Tensor& fallback) const {
  Value& table = call_.layer().table;
  if (!table.is_valid()) {
    Tensor indices(i64, {tokens_.size()});
    std::iota(indices.data<int64_t>(), indices.data<int64_t>() + indices.size(), first_token_);
    const bool is_inverse = call_.flag("invert");
    table = call_.graph().raw_op("HashTableV2", {},
                                 {{"key_dtype", keys.dtype()},
                                  {"value_dtype", fallback.dtype()},
                                  {"use_node_name_sharing", true}})[0];
    const Value import = core::emit("LookupTableImportV2", {table, is_inverse ? indices : tokens_,
                                                            is_inverse ? tokens_ : indices});
    call_.translation().init_ops.push_back(import.name());
  }
  return core::emit("LookupTableFindV2", {table, keys, fallback});
}

Value Vocabulary::unknown_indices(const Value& tokens) const {
  const int64_t count = first_token_ - first_unknown_;
  const bool is_hashed = dtype_ == DType::kString || call_.text("oov_method") == "farmhash";
  return (is_hashed ? hash_to_bins(call_, tokens, count) : mod(tokens, count)) + first_unknown_;
}

Value Vocabulary::indices_of(const Value& tokens) const {
  const int64_t unknown_count = first_token_ - first_unknown_;
  constexpr int64_t kMissing = -2;
  Value indices = look_up(tokens, Tensor::scalar(unknown_count == 1 ? first_unknown_ : kMissing));
  if (!mask_token_.is_null()) {
    indices =
        where(core::emit("Equal", {tokens, special(mask_token_)}), first_unknown_ - 1, indices);
  }
  if (unknown_count > 1) return where(equal(indices, kMissing), unknown_indices(tokens), indices);
  if (unknown_count == 1) return indices;
  return checked_value(call_, indices, not_equal(indices, kMissing),
                       "a token is not in the vocabulary, and num_oov_indices is 0");
}

Value Vocabulary::tokens_of(const Value& indices) const {
  Value tokens = look_up(indices, special(unknown_token_));
  if (first_unknown_ == 0) return tokens;
  return core::emit("SelectV2", {equal(indices, 0), special(mask_token_), tokens});
}

Value Vocabulary::idf_weights(int64_t count) const {
  if (!call_.has("idf_weights")) {
    return call_.weight("idf_weights", {count}, LayerWeight::Role::kNamed);
  }
  if (!call_.version().is_3()) call_.weight("idf_weights", {}, LayerWeight::Role::kUnused);
  // Unknown tokens get the mean, unless the list has weights for them.
  const Tensor given = cast(to_tensor(call_.option("idf_weights")), f32);
  const std::span<const float> listed = given.values<float>();
  const int64_t missing = size() - given.size();
  if (listed.empty() || missing < 0 || size() > count) call_.refuse_option("idf_weights");
  Tensor weights(f32, {count});
  const double total = std::accumulate(listed.begin(), listed.end(), 0.0);
  std::fill_n(weights.data<float>(), missing, total / static_cast<double>(given.size()));
  std::ranges::copy(listed, weights.data<float>() + missing);
  return call_.graph().constant(weights);
}

Value hash_to_bins(const Call& call, const Value& x, int64_t bins) {
  const Value text = x.dtype() == DType::kString ? x : core::emit("AsString", {cast(x, i64)});
  if (!call.has("salt"))
    return core::emit("StringToHashBucketFast", {text}, {{"num_buckets", bins}});
  Ints key = to_ints(to_tensor(call.option("salt")));
  if (key.size() == 1) key.push_back(key[0]);
  return core::emit("StringToHashBucketStrong", {text}, {{"num_buckets", bins}, {"key", key}});
}

Value checked_value(const Call& call, const Value& x, const Value& condition,
                    const std::string& message) {
  const Value holds = core::emit("All", {reshape(condition, Shape{-1}), 0});
  return call.after({core::emit("Assert", {holds, Tensor::scalar(message)})}, x);
}

}  // namespace tenon::keras
