// Telling people what a file is when it is not a model.
#pragma once

#include <string>
#include <string_view>

#include "base/file_system.h"

namespace tenon::core {

/// Enough of the start of a file to tell its kind.
std::string read_head(const File& file);

/// Whether `head` is the start of a typed computation that holds a graph.
bool starts_computation(std::string_view head);

/// Whether the name alone shows that the file is no model, as "fingerprint.pb" does.
bool has_foreign_name(std::string_view path);

/// Throws, with the next step, if version control has left a pointer in place of the file.
void refuse_pointer(const FileSystem& files, const std::string& path);

/// Throws, with the next step, if `head` is the start of a kind of file that people mistake for a
/// model or a checkpoint.
void refuse_foreign_content(const std::string& path, std::string_view head);

/// Throws, with the next step, for a file whose content says nothing: its name may.
[[noreturn]] void refuse_unknown_file(const FileSystem& files, const std::string& path);

/// The advice for a checkpoint that was given as the model.
[[noreturn]] void refuse_checkpoint_as_model(const FileSystem& files, const std::string& path);

}  // namespace tenon::core
