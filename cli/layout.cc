#include "layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "base/fail.h"
#include "base/printable.h"
#include "codecs/unicode.h"

namespace tenon::cli {

std::string table(const Rows& rows, std::string_view alignment, std::string_view indent) {
  constexpr size_t kWidestColumn = 72;  // One long name does not push every row aside.
  std::vector<size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::clamp(character_count(printable(row[i])), widths[i], kWidestColumn);
    }
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      const std::string padding(widths[i] - std::min(widths[i], character_count(cell)), ' ');
      line.append(alignment[i] == '>' ? padding + cell : cell + padding).append("  ");
    }
    text.append(line, 0, line.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

std::string section(std::string_view title, Rows rows, std::string_view alignment, size_t limit) {
  if (rows.empty()) return "";
  const size_t hidden = rows.size() - std::min(rows.size(), limit);
  rows.resize(rows.size() - hidden);
  const std::string rest = hidden > 0 ? fmt::format("  and {} more\n", with_commas(hidden)) : "";
  return fmt::format("\n{}\n{}{}", printable(title), table(rows, alignment, "  "), rest);
}

std::string with_commas(int64_t number) {
  std::string text = std::to_string(number);
  for (auto i = static_cast<int>(text.size()) - 3; i > 0; i -= 3) text.insert(i, ",");
  return text;
}

std::string counted(int64_t number, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(number), noun, number == 1 ? "" : "s");
}

std::string duration(double seconds) {
  if (seconds < 1e-3) return fmt::format("{:.2f} us", seconds * 1e6);
  if (seconds < 1) return fmt::format("{:.2f} ms", seconds * 1e3);
  return fmt::format("{:.2f} s", seconds);
}

std::string shell_word(std::string_view word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-+=.,:/@%").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), is_plain)) return std::string(word);
  if (printable(word) != word) return "$'" + printable(word, "'\\") + "'";
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    parts.emplace_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(parts.back().size() + 1, text.size()));
  }
  return parts;
}

std::string ending_of(std::string_view path) {
  const size_t dot = path.find_last_of("./");
  return dot == std::string_view::npos || path[dot] == '/' ? "" : utf8_to_lower(path.substr(dot));
}

bool print(std::string_view text) {
  const bool is_written = std::fwrite(text.data(), 1, text.size(), stdout) == text.size();
  if (is_written && std::fflush(stdout) == 0) return true;
  if (errno == EPIPE) return false;
  fail("cannot write to standard output: {}", std::generic_category().message(errno));
}

}  // namespace tenon::cli
