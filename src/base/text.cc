#include "base/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <utility>
#include <vector>

#include "base/edit_distance.h"

namespace tenon {
namespace {

std::string lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& c : lowered) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lowered;
}

}  // namespace

std::string join(std::span<const std::string> parts, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < parts.size(); ++i) text.append(i == 0 ? "" : separator).append(parts[i]);
  return text;
}

std::string bracketed(std::span<const int64_t> numbers) {
  std::string text = "[";
  for (const int64_t number : numbers) text += fmt::format("{}{}", text == "[" ? "" : ",", number);
  return text + "]";
}

std::string byte_size(double bytes) {
  if (bytes < 1000) return fmt::format("{:.0f} B", bytes);
  const char* prefix = "kMGTPE";
  for (; bytes >= 1e6 && prefix[1] != '\0'; ++prefix) bytes /= 1000;
  return fmt::format("{:.1f} {}B", bytes / 1000, *prefix);
}

std::string quoted_list(std::span<const std::string> names, size_t limit) {
  const size_t shown = std::min(names.size(), limit);
  std::string text;
  for (size_t i = 0; i < shown; ++i) {
    if (i > 0) text += i + 1 == names.size() ? " and " : ", ";
    text += fmt::format("'{}'", names[i]);
  }
  if (shown < names.size()) text += fmt::format(" and {} more", names.size() - shown);
  return text;
}

std::string suggest(std::string_view name, std::span<const std::string> candidates) {
  constexpr size_t kMostSuggestions = 3;
  const std::string wanted = lower_case(name);
  const size_t most_edits = std::max<size_t>(wanted.size() / 3, 1) + (wanted.size() > 3 ? 1 : 0);

  // Comparing takes the square of the length, and a model chooses its names.
  constexpr size_t kLongestName = 512;
  if (name.size() > kLongestName) return "";

  // A misspelling ranks by its edits. After those come longer names that hold the wanted one, as
  // when a scope was left out.
  std::vector<std::pair<size_t, const std::string*>> ranked;
  for (const std::string& candidate : candidates) {
    const std::string offered = lower_case(candidate);
    const size_t gap =
        std::max(offered.size(), wanted.size()) - std::min(offered.size(), wanted.size());
    const size_t edits = gap <= most_edits ? edit_distance(wanted, offered) : gap;
    const bool holds_it = wanted.size() > 2 && offered.find(wanted) != std::string::npos;
    if (edits <= most_edits || holds_it) ranked.emplace_back(edits, &candidate);
  }
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });
  ranked.resize(std::min(ranked.size(), kMostSuggestions));

  std::string text;
  for (const auto& [edits, candidate] : ranked) {
    text += fmt::format("{}'{}'", text.empty() ? "; did you mean " : " or ", *candidate);
  }
  return text.empty() ? text : text + "?";
}

}  // namespace tenon
