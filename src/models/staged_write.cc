#include "models/staged_write.h"

#include <algorithm>
#include <array>

#include "base/disk.h"
#include "base/fail.h"
#include "base/paths.h"
#include "base/staging.h"
#include "base/system_calls.h"
#include "models/source_metadata.h"

namespace tenon::core {
namespace {

using PathKind = FileSystem::Kind;

/// What describes a SavedModel, and would be wrong for the next one.
constexpr std::array<std::string_view, 7> kModelParts{
    "saved_model.pb", "saved_model.pbtxt", "variables",   "assets",
    "debug",          "fingerprint.pb",    kKerasMetadata};

void check_replaceable(const FileSystem& files, const std::string& folder) {
  if (files.kind(folder) == PathKind::kFile) {
    fail(Code::kFailedPrecondition, "it is a file, and a SavedModel is a folder");
  }
  const auto has = [&](const char* name) {
    const std::string path = join_path(folder, name);
    return files.kind(path) == PathKind::kFile || !find_set_aside(files, path).empty();
  };
  if (!has("saved_model.pb") && !has("saved_model.pbtxt") && !files.list(folder).empty()) {
    fail(Code::kFailedPrecondition,
         "the folder is not a SavedModel, so it is not replaced; name a new or empty folder");
  }
  if (folder == real_path(".")) {
    fail(Code::kFailedPrecondition, "the working folder cannot be replaced; work from outside it");
  }
}

}  // namespace

std::string checkpoint_beside(std::string path) {
  for (const std::string_view ending : {".pbtxt", ".txt", ".pb", ".meta"}) {
    if (path.ends_with(ending)) path.resize(path.size() - ending.size());
  }
  return path;
}

void write_checkpoint(const std::string& prefix, std::span<const SavedTensor> tensors,
                      std::span<const Replacement> companions) {
  require(!prefix.empty() && !prefix.ends_with('/'),
          "a checkpoint's prefix ends in a name, as in 'run/model', but '{}' does not", prefix);
  save_checkpoint(*disk(), prefix, tensors, companions);
}

void write_with_checkpoint(const std::string& path, std::string_view content,
                           std::span<const SavedTensor> tensors) {
  const std::shared_ptr<FileSystem> files = disk();
  if (files->kind(path) == PathKind::kFolder) {
    fail(Code::kFailedPrecondition, "'{}' is a folder, not a file", path);
  }
  const StagedFile staged(*files, path);
  files->write(staged.path(), {&content, 1});
  const Replacement graph{staged.path(), path};
  write_checkpoint(checkpoint_beside(path), tensors, {&graph, 1});
}

void write_saved_model(const std::string& folder, FunctionRef<void(const std::string&)> fill) {
  const std::shared_ptr<FileSystem> files = disk();
  refuse_uri(folder);
  const bool exists = files->kind(folder) != PathKind::kMissing;
  const std::string target = real_path(folder);
  if (exists) check_replaceable(*files, target);
  StagingFolder staging(target);
  fill(staging.path());
  if (!exists) return files->rename(staging.path(), target);
  const bool has_extras =
      files->kind(join_path(staging.path(), kExtraAssets)) != PathKind::kMissing;
  const auto stays = [&](const std::string& name) {
    if (name == kExtraAssets) return !has_extras;
    return std::ranges::find(kModelParts, name) == kModelParts.end();
  };
  const auto is_main = [](const std::string& name) { return name.starts_with("saved_model.pb"); };
  replace_folder(staging, target, {stays, is_main});
}

}  // namespace tenon::core
