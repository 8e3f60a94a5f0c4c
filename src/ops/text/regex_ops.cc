// Regular expressions. The Static ops take as attributes what the others take as inputs.
#include <re2/re2.h>

#include "ops/family.h"
#include "ops/text/strings.h"

namespace tenon::core {
namespace {

const std::string& parameter(const Run& op, int input, std::string_view name) {
  return input < op.input_count() ? op.value(input)->item<std::string>()
                                  : op.attr<std::string>(name);
}

const RE2& compiled_pattern(Run& op) {
  return *op.prepared([&] {
    auto pattern = std::make_unique<RE2>(parameter(op, 1, "pattern"), RE2::Quiet);
    require(pattern->ok(), "the pattern '{}' is invalid: {}", pattern->pattern(), pattern->error());
    return pattern;
  });
}

void infer_regex(Infer& op) {
  if (op.input_count() > 1) with_rank(op.shape(1), 0, "the pattern");
  if (op.input_count() > 2) with_rank(op.shape(2), 0, "the rewrite");
  infer_same_shape(op);
}

void run_replace(Run& op) {
  const RE2& pattern = compiled_pattern(op);
  const std::string& rewrite = parameter(op, 2, "rewrite");
  const bool is_global = op.attr<bool>("replace_global");
  map_strings(op, [&](std::string text) {
    if (is_global) {
      RE2::GlobalReplace(&text, pattern, rewrite);
    } else {
      RE2::Replace(&text, pattern, rewrite);
    }
    return text;
  });
}

void run_full_match(Run& op) {
  const RE2& pattern = compiled_pattern(op);
  map_strings(op, [&](const std::string& text) { return RE2::FullMatch(text, pattern); });
}

}  // namespace

void register_regex_ops(OpRegistry& registry) {
  registry.add({
      {"RegexReplace(input: string, pattern: string, rewrite: string) -> (output: string) "
       "where replace_global: bool = true",
       infer_regex, run_replace},
      {"StaticRegexReplace(input: string) -> (output: string) "
       "where pattern: string, rewrite: string, replace_global: bool = true",
       infer_regex, run_replace},
      {"RegexFullMatch(input: string, pattern: string) -> (output: bool)", infer_regex,
       run_full_match},
      {"StaticRegexFullMatch(input: string) -> (output: bool) where pattern: string", infer_regex,
       run_full_match},
  });
}

}  // namespace tenon::core
