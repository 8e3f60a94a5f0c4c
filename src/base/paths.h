// Paths as text. Nothing here looks at a file system.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tenon {

/// `name` inside `folder`, or `name` itself if it is absolute or `folder` is empty.
std::string join_path(std::string_view folder, std::string_view name);

/// The folder that holds `path`: "a/b/" gives "a", "/a" gives "/", and "a" gives ".".
std::string parent_path(std::string_view path);

/// The last name in `path`: "a/b" and "a/b/" give "b".
std::string base_name(std::string_view path);

/// `path` without repeated or final slashes, "." and "name/..". What cancels out gives ".".
std::string normal_path(std::string_view path);

/// The way from `folder` down to `path`, which is "" if they are the same, or nothing if `path`
/// lies outside. No relative path lies inside an absolute one, nor the reverse.
std::optional<std::string> path_within(std::string_view folder, std::string_view path);

/// The "gs" of "gs://bucket/model", or "" if `path` is no URI.
std::string_view uri_scheme(std::string_view path);

/// The path that a "file://" URI names, as TensorFlow reads it: the host is ignored, and nothing is
/// unescaped. Any other text is unchanged.
std::string local_path(std::string_view uri);

}  // namespace tenon
