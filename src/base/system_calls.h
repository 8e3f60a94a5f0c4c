// What the code that works on the disk shares.
#pragma once

#include <string>
#include <string_view>

namespace tenon {

/// Throws "cannot `action` '`path`'" with the cause and the code that `errno` stands for.
[[noreturn]] void fail_with_errno(std::string_view action, const std::string& path);

/// `path` for a system call. Throws if it holds a zero byte, at which the system would stop reading
/// and so reach a file other than the one named.
const char* system_path(const std::string& path);

/// Throws if `path` is a URI, which the system would take for a folder with a name such as "gs:".
void refuse_uri(const std::string& path);

/// Makes a folder and those above it, as far as they are missing.
void make_folders(const std::string& folder);

/// Makes the names in a folder last through a loss of power, where the file system can.
void sync_folder(const std::string& folder) noexcept;

/// A hidden path in the folder that holds `neighbour`, which no call has given before.
std::string hidden_path(const std::string& neighbour);

}  // namespace tenon
