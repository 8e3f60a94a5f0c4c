#include "base/paths.h"

#include <algorithm>
#include <cctype>
#include <span>
#include <vector>

#include "base/text.h"

namespace tenon {
namespace {

bool is_absolute(std::string_view path) { return path.starts_with('/'); }

std::string_view without_final_slashes(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path;
}

// The names in the normal form of `path`. Only a relative path keeps "..", and only at its start.
std::vector<std::string> normal_names(std::string_view path) {
  std::vector<std::string> names;
  for (size_t start = 0; start < path.size();) {
    const size_t end = std::min(path.find('/', start), path.size());
    const std::string_view name = path.substr(start, end - start);
    start = end + 1;
    if (name.empty() || name == ".") continue;
    if (name == ".." && !names.empty() && names.back() != "..") {
      names.pop_back();
    } else if (name != ".." || !is_absolute(path)) {
      names.emplace_back(name);
    }
  }
  return names;
}

}  // namespace

std::string join_path(std::string_view folder, std::string_view name) {
  if (folder.empty() || is_absolute(name)) return std::string(name);
  std::string path(folder);
  if (!name.empty() && !path.ends_with('/')) path += '/';
  return path.append(name);
}

std::string parent_path(std::string_view path) {
  const size_t slash = without_final_slashes(path).rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(without_final_slashes(path.substr(0, slash + 1)));
}

std::string base_name(std::string_view path) {
  path = without_final_slashes(path);
  const size_t slash = path.rfind('/');
  return std::string(slash == std::string_view::npos ? path : path.substr(slash + 1));
}

std::string normal_path(std::string_view path) {
  const std::string names = join(normal_names(path), "/");
  if (is_absolute(path)) return "/" + names;
  return names.empty() ? "." : names;
}

std::optional<std::string> path_within(std::string_view folder, std::string_view path) {
  if (is_absolute(folder) != is_absolute(path)) return std::nullopt;
  const std::vector<std::string> outer = normal_names(folder);
  const std::vector<std::string> inner = normal_names(path);
  const auto [unmatched, rest] = std::ranges::mismatch(outer, inner);
  if (unmatched != outer.end() || (rest != inner.end() && *rest == "..")) return std::nullopt;
  return join(std::span(rest, inner.end()), "/");
}

std::string_view uri_scheme(std::string_view path) {
  const size_t end = path.find("://");
  const std::string_view scheme = path.substr(0, end == std::string_view::npos ? 0 : end);
  const auto is_allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '+'; };
  return std::ranges::all_of(scheme, is_allowed) ? scheme : std::string_view();
}

std::string local_path(std::string_view uri) {
  constexpr std::string_view kStart = "file://";
  if (!uri.starts_with(kStart)) return std::string(uri);
  return std::string(uri.substr(std::min(uri.find('/', kStart.size()), uri.size())));
}

}  // namespace tenon
