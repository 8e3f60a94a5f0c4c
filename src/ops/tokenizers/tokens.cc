#include "ops/tokenizers/tokens.h"

#include <string>

#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

void set_offsets(Run& op, int output, const Tokens& tokens, size_t Token::* offset) {
  if (output == kNoOutput || !op.needs_output(output)) return;
  Tensor& result = op.allocate_output(output, {std::ssize(tokens.all)});
  visit_index(result.dtype(), [&]<class T>() {
    T* next = result.data<T>();
    for (const Token& token : tokens.all) *next++ = static_cast<T>(token.*offset);
  });
}

}  // namespace

void set_token_outputs(Run& op, const Tokens& tokens, const TokenOutputs& outputs,
                       std::string_view suffix_indicator) {
  if (outputs.texts != kNoOutput && op.needs_output(outputs.texts)) {
    Tensor& texts = op.allocate_output(outputs.texts, {std::ssize(tokens.all)});
    TextMeter meter(texts);
    auto* text = texts.data<std::string>();
    for (const Token& token : tokens.all) {
      if (token.is_suffix) meter.append(*text, suffix_indicator);
      meter.append(*text++, token.text);
    }
  }
  set_numbers(op, outputs.splits, tokens.splits);
  set_offsets(op, outputs.begins, tokens, &Token::begin);
  set_offsets(op, outputs.ends, tokens, &Token::end);
}

void infer_tokens(Infer& op, int strings, int splits) {
  for (int i = 0; i < op.output_count(); ++i) op.set_output(i, {kUnknown});
  op.set_output(splits, {add_dims(op.shape(strings).element_count(), 1)});
}

std::string_view model_bytes(const Run& op, int input) {
  return {storage<char>(op.input(input)), static_cast<size_t>(op.input(input).size())};
}

void set_numbers(Run& op, int output, std::span<const int64_t> numbers) {
  if (op.needs_output(output)) op.set_output(output, from_ints(numbers, op.output_dtype(output)));
}

}  // namespace tenon::core
