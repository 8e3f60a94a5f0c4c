// Regular expressions. The Static ops take as attributes what the others take as inputs.
#include <re2/re2.h>

#include <algorithm>

#include "base/polling.h"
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

// RE2 replaces in one go, which can take quadratic time and space. So the matches in a long text
// are first found under the limits and the deadline.
void check_replacement(std::string_view text, const RE2& pattern, const std::string& rewrite,
                       bool is_global) {
  constexpr size_t kHarmless = 1 << 14;
  if (text.size() < kHarmless / (rewrite.size() + 1)) return;
  const auto references = static_cast<size_t>(std::ranges::count(rewrite, '\\'));
  TextMeter meter;
  re2::StringPiece match;
  for (size_t at = 0; at <= text.size();) {
    poll_interruption(static_cast<int64_t>(text.size() - at) / 256);
    if (!pattern.Match(text, at, text.size(), RE2::UNANCHORED, &match, 1)) return;
    meter.add(rewrite.size() + references * match.size());
    if (!is_global) return;
    at = match.data() - text.data() + std::max<size_t>(match.size(), 1);
  }
}

void run_replace(Run& op) {
  const RE2& pattern = compiled_pattern(op);
  const std::string& rewrite = parameter(op, 2, "rewrite");
  const bool is_global = op.attr<bool>("replace_global");
  map_strings(op, [&](std::string text) {
    poll_interruption(std::ssize(text) + pattern.ProgramSize());
    check_replacement(text, pattern, rewrite, is_global);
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
  map_strings(op, [&](const std::string& text) {
    poll_interruption(std::ssize(text) + pattern.ProgramSize());
    return RE2::FullMatch(text, pattern);
  });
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
