// The ragged results that the tokenizers share.
#pragma once

#include <string_view>

#include "base/counted.h"
#include "ops/family.h"

namespace tenon::core {

struct Token {
  /// It borrows from an input or an attribute.
  std::string_view text;
  /// Where it lies in its string, in bytes.
  size_t begin;
  size_t end;
  int32_t id = 0;
  /// Whether it continues a word, and so is written with a prefix such as "##".
  bool is_suffix = false;
};

/// The tokens of many strings, end to end.
struct Tokens {
  CountedVector<Token> all;
  Ints splits = {0};

  /// Adds a stretch of the current string.
  void add(std::string_view text, size_t begin, size_t end) {
    all.push_back({text.substr(begin, end - begin), begin, end});
  }
  /// Ends the current string.
  void end_row() { splits.push_back(std::ssize(all)); }
};

inline constexpr int kNoOutput = -1;

/// The positions of a tokenizer's outputs, or `kNoOutput`.
struct TokenOutputs {
  int texts;
  int splits;
  int begins;
  int ends;
};

/// Sets those of the outputs that are needed.
void set_token_outputs(Run& op, const Tokens& tokens, const TokenOutputs& outputs,
                       std::string_view suffix_indicator = "");

/// Every output is a vector, and that at `splits` has one element more than the input `strings`.
void infer_tokens(Infer& op, int strings, int splits);

/// The bytes of an input of uint8 that holds a tokenizer's model.
std::string_view model_bytes(const Run& op, int input);

/// Sets an output to a vector of its own integer dtype, if it is needed.
void set_numbers(Run& op, int output, std::span<const int64_t> numbers);

}  // namespace tenon::core
