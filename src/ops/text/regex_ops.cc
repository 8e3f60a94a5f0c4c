// Regular expressions. The Static ops take as attributes what the others take as inputs.
#include <re2/re2.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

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
// are found here, under the limits and the deadline. This gives the result too, unless a match is
// empty or the rewrite is invalid. RE2 has rules of its own for those.
std::optional<std::string> replace_within_limits(std::string_view text, const RE2& pattern,
                                                 const std::string& rewrite, bool is_global) {
  constexpr size_t kHarmless = 1 << 14;
  if (text.size() < kHarmless / (rewrite.size() + 1)) return std::nullopt;
  std::string problem;
  bool is_plain = pattern.CheckRewriteString(rewrite, &problem);
  std::vector<re2::StringPiece> groups(is_plain ? 1 + RE2::MaxSubmatch(rewrite) : 1);
  const auto group_count = static_cast<int>(groups.size());
  const re2::StringPiece& match = groups[0];
  const auto references = static_cast<size_t>(std::ranges::count(rewrite, '\\'));
  TextMeter meter;
  std::string result;
  size_t at = 0;
  while (at <= text.size()) {
    poll_interruption(static_cast<int64_t>(text.size() - at) / 256);
    if (!pattern.Match(text, at, text.size(), RE2::UNANCHORED, groups.data(), group_count)) break;
    meter.add(rewrite.size() + references * match.size());
    const size_t start = match.data() - text.data();
    is_plain = is_plain && !match.empty();
    if (is_plain)
      pattern.Rewrite(&result.append(text, at, start - at), rewrite, groups.data(), group_count);
    at = start + std::max<size_t>(match.size(), 1);
    if (!is_global) break;
  }
  if (!is_plain) return std::nullopt;
  result.append(text, at);
  return result;
}

/// Whether the pattern is ASCII that stands for itself.
bool is_literal(std::string_view pattern) {
  return !pattern.empty() && pattern.find_first_of(R"(\^$.|?*+()[]{})") == std::string_view::npos &&
         std::ranges::all_of(pattern, [](unsigned char byte) { return byte < 0x80; });
}

/// Several times as fast as RE2, which is slow to start each match.
std::string replace_literal(std::string_view text, std::string_view literal,
                            std::string_view replacement, bool is_global) {
  TextMeter meter;
  std::string result;
  result.reserve(text.size());
  // Unlike `find`, this takes linear time on any text.
  while (const void* found = memmem(text.data(), text.size(), literal.data(), literal.size())) {
    const size_t start = static_cast<const char*>(found) - text.data();
    meter.append(result.append(text, 0, start), replacement);
    text.remove_prefix(start + literal.size());
    if (!is_global) break;
  }
  result.append(text);
  return result;
}

void run_replace(Run& op) {
  const RE2& pattern = compiled_pattern(op);
  const std::string& rewrite = parameter(op, 2, "rewrite");
  const bool is_global = op.attr<bool>("replace_global");
  const bool are_literal = is_literal(pattern.pattern()) && rewrite.find('\\') == std::string::npos;
  map_strings(op, [&](const std::string& text) {
    poll_interruption(std::ssize(text) + pattern.ProgramSize());
    if (are_literal) return replace_literal(text, pattern.pattern(), rewrite, is_global);
    if (auto replaced = replace_within_limits(text, pattern, rewrite, is_global))
      return std::move(*replaced);
    std::string result = text;
    if (is_global) {
      RE2::GlobalReplace(&result, pattern, rewrite);
    } else {
      RE2::Replace(&result, pattern, rewrite);
    }
    return result;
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
