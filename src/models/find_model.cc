#include "models/find_model.h"

#include <algorithm>

#include "base/fail.h"
#include "base/paths.h"
#include "base/staging.h"
#include "base/text.h"
#include "models/checkpoint_path.h"
#include "models/foreign_files.h"

namespace tenon::core {
namespace {

using PathKind = FileSystem::Kind;

// How far below the given folder a model is looked for, as in export/1/model.savedmodel.
constexpr int kDeepestSearch = 3;

bool has_model_ending(std::string_view name) {
  constexpr std::string_view kModelEndings[] = {".pb", ".pbtxt", ".meta", ".graphdef"};
  return !has_foreign_name(name) &&
         std::ranges::any_of(kModelEndings, [&](auto ending) { return name.ends_with(ending); });
}

/// The names that are numbers, highest first.
std::vector<std::string> versions_among(std::vector<std::string> names) {
  std::erase_if(names, [](const std::string& name) {
    return name.find_first_not_of("0123456789") != std::string::npos;
  });
  std::ranges::sort(names, std::greater(), [](std::string_view name) {
    name.remove_prefix(std::min(name.find_first_not_of('0'), name.size()));
    return std::pair(name.size(), name);
  });
  return names;
}

/// The files that `folder` could mean.
std::vector<std::string> models_in(const FileSystem& files, const std::string& folder, int depth,
                                   const ModelFileTest& is_model) {
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
    if (files.kind(join_path(folder, name)) == PathKind::kFile) return {join_path(folder, name)};
  }
  const auto below = [&](const std::string& name) {
    const std::string path = join_path(folder, name);
    const bool may_enter = depth < kDeepestSearch && files.kind(path) == PathKind::kFolder;
    return may_enter ? models_in(files, path, depth + 1, is_model) : std::vector<std::string>();
  };
  std::vector<std::string> names = files.list(folder);
  std::erase_if(names, [](const std::string& name) { return name.starts_with('.'); });
  for (const std::string& version : versions_among(names)) {
    if (std::vector<std::string> found = below(version); !found.empty()) return found;
  }
  std::vector<std::string> found;
  for (const std::string& name : names) {
    const std::string path = join_path(folder, name);
    if (files.kind(path) == PathKind::kFile && is_model(path)) found.push_back(path);
    for (std::string& inner : below(name)) found.push_back(std::move(inner));
  }
  return found;
}

void refuse_set_aside(const FileSystem& files, const std::string& path) {
  if (const std::string aside = find_set_aside(files, path); !aside.empty()) {
    fail(Code::kNotFound,
         "'{}' is missing, since a save was killed; move the old files back from '{}'", path,
         aside);
  }
}

[[noreturn]] void refuse_folder(const FileSystem& files, const std::string& folder) {
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
    refuse_set_aside(files, join_path(folder, name));
  }
  const std::vector<std::string> names = files.list(folder);
  if (names.empty())
    fail(Code::kNotFound, "the folder '{}' is empty, so it holds no model", folder);
  if (files.kind(join_path(folder, "variables")) == PathKind::kFolder) {
    fail(Code::kNotFound,
         "'{}' has a SavedModel's variables, but not its saved_model.pb; copy the whole folder",
         folder);
  }
  if (!checkpoints_in(files, folder).empty()) refuse_checkpoint_as_model(files, folder);
  for (const std::string& name : names) {
    const std::string path = join_path(folder, name);
    const bool is_other_model = name == "model.json" || name.ends_with(".h5") ||
                                name.ends_with(".keras") || name.ends_with(".tflite");
    if (is_other_model && files.kind(path) == PathKind::kFile) {
      refuse_foreign_content(path, read_head(*files.open(path)));
    }
  }
  fail(Code::kNotFound,
       "the folder '{}' holds no model: it has no saved_model.pb, Keras file, frozen graph or "
       ".meta file, only {}",
       folder, quoted_list(names));
}

[[noreturn]] void refuse_missing(const FileSystem& files, const std::string& path) {
  if (path.find("://") != std::string::npos) {
    fail(Code::kNotFound, "'{}' is a URL; download the model and give its path", path);
  }
  const std::string folder = parent_path(path);
  if (files.kind(folder) != PathKind::kFolder) {
    fail(Code::kNotFound, "'{}' does not exist: there is no such folder as '{}'", path, folder);
  }
  refuse_set_aside(files, path);
  if (checkpoint_at(files, path) == path) refuse_checkpoint_as_model(files, path);
  const std::vector<std::string> names = files.list(folder);
  if (!path.ends_with('/') && std::ranges::binary_search(names, base_name(path))) {
    fail(Code::kNotFound, "'{}' is a symbolic link to a file that does not exist", path);
  }
  fail(Code::kNotFound, "'{}' does not exist: no such file or folder{}", path,
       suggest(base_name(path), names));
}

}  // namespace

std::string find_model_file(const FileSystem& files, const std::string& path,
                            const ModelFileTest& is_other_model) {
  require(!path.empty(), "the model's path is empty");
  const PathKind kind = files.kind(path);
  if (kind == PathKind::kFile) return path;
  if (kind == PathKind::kMissing) refuse_missing(files, path);
  std::vector<std::string> found = models_in(files, path, 0, has_model_ending);
  if (found.empty() && is_other_model) found = models_in(files, path, 0, is_other_model);
  if (found.empty()) refuse_folder(files, path);
  if (found.size() > 1) {
    fail("the folder '{}' holds several models; name one of {}", path, quoted_list(found));
  }
  return found.front();
}

}  // namespace tenon::core
