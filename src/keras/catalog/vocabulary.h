// The table of a lookup layer.
#pragma once

#include "keras/call.h"

namespace tenon::keras {

/// Its indices start with that of the mask token, if that has one, and then those of unknown
/// tokens.
class Vocabulary {
 public:
  /// `dtype` is that of the tokens, and the special tokens are JSON scalars or null.
  Vocabulary(const Call& call, DType dtype, Json mask_token, Json unknown_token);

  /// The count of indices.
  int64_t size() const { return first_token_ + tokens_.size(); }
  /// The mask token gives -1 if it has no index.
  Value indices_of(const Value& tokens) const;
  Value tokens_of(const Value& indices) const;
  /// The weight of each of `count` indices, for TF-IDF.
  Value idf_weights(int64_t count) const;

 private:
  Tensor stored_tokens() const;
  Tensor special(const Json& token) const;
  Value look_up(const Value& keys, const Tensor& fallback) const;
  Value unknown_indices(const Value& tokens) const;

  const Call& call_;
  DType dtype_;
  Json mask_token_;
  Json unknown_token_;
  int64_t first_unknown_;
  int64_t first_token_;
  /// Without the special ones.
  Tensor tokens_;
};

/// Hashes strings, or integers as their text, with the layer's `salt` if it has one.
Value hash_to_bins(const Call& call, const Value& x, int64_t bins);

/// `x`, in a run that fails with the message unless all of `condition` holds.
Value checked_value(const Call& call, const Value& x, const Value& condition,
                    const std::string& message);

}  // namespace tenon::keras
