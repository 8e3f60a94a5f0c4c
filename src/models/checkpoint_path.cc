#include "models/checkpoint_path.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/paths.h"
#include "base/text.h"
#include "codecs/checkpoint.h"
#include "codecs/text_encoding.h"
#include "codecs/text_format.h"
#include "codecs/wire.h"
#include "models/foreign_files.h"

namespace tenon::core {
namespace {

using PathKind = FileSystem::Kind;

constexpr std::string_view kStateFile = "checkpoint";
// In these endings, '#' stands for a digit or for a pattern's question mark.
constexpr std::string_view kDataEnding = ".data-#####-of-#####";
constexpr std::string_view kShardEnding = "-#####-of-#####";

bool has_ending(std::string_view path, std::string_view ending) {
  return path.size() >= ending.size() &&
         std::equal(ending.rbegin(), ending.rend(), path.rbegin(), [](char wanted, char c) {
           return wanted == '#' ? (c >= '0' && c <= '9') || c == '?' : c == wanted;
         });
}

/// The pattern that names all the shards of the V1 checkpoint with this prefix.
std::optional<std::string> shard_pattern(const FileSystem& files, const std::string& prefix) {
  if (files.kind(parent_path(prefix)) != PathKind::kFolder) return std::nullopt;
  const std::string stem = base_name(prefix);
  for (const std::string& name : files.list(parent_path(prefix))) {
    if (name.size() == stem.size() + kShardEnding.size() && name.starts_with(stem) &&
        has_ending(name, kShardEnding)) {
      return prefix + "-?????" + name.substr(name.rfind("-of-"));
    }
  }
  return std::nullopt;
}

/// The checkpoint that a folder's state file calls the latest. The file often holds a path of the
/// machine that did the training, so the name counts for more than the path.
std::optional<std::string> latest_checkpoint(const FileSystem& files, const std::string& folder) {
  constexpr uint32_t kLatestPathField = 1;
  const std::string state_path = join_path(folder, kStateFile);
  if (files.kind(state_path) != PathKind::kFile) return std::nullopt;
  std::string latest;
  try {
    std::string storage;
    const std::string content = files.read(state_path);
    latest =
        find_bytes(text_to_wire(as_utf8(content, storage), kCheckpointStateType), kLatestPathField);
  } catch (const Error&) {
    return std::nullopt;  // The checkpoints that are there say enough.
  }
  if (latest.empty()) return std::nullopt;
  std::ranges::replace(latest, '\\', '/');
  if (auto found = checkpoint_at(files, join_path(folder, base_name(latest)))) return found;
  const bool is_inside = path_within(".", latest).has_value();
  return is_inside ? checkpoint_at(files, join_path(folder, latest)) : std::nullopt;
}

std::string checkpoint_of_folder(const FileSystem& files, const std::string& folder) {
  if (auto latest = latest_checkpoint(files, folder)) return *latest;
  if (auto saved = checkpoint_at(files, join_path(folder, "variables/variables"))) return *saved;
  const std::vector<std::string> found = checkpoints_in(files, folder);
  if (found.empty()) fail(Code::kNotFound, "the folder '{}' holds no checkpoint", folder);
  if (found.size() > 1) {
    fail("the folder '{}' holds several checkpoints; name one of {}", folder, quoted_list(found));
  }
  return found.front();
}

[[noreturn]] void refuse_checkpoint(const FileSystem& files, const std::string& path) {
  const std::string prefix = checkpoint_prefix(path);
  const std::string folder = parent_path(path);
  std::vector<std::string> others;
  if (files.kind(folder) == PathKind::kFolder) {
    for (const std::string& name : files.list(folder)) {
      if (has_ending(name, kDataEnding) && checkpoint_prefix(name) == base_name(prefix)) {
        fail(Code::kNotFound,
             "the checkpoint's data is there, but '{}.index' is missing; copy it too", prefix);
      }
    }
    others = checkpoints_in(files, folder);
  }
  const std::string advice = others.empty() ? "" : "; its folder has " + quoted_list(others);
  if (files.kind(path) != PathKind::kFile) {
    fail(Code::kNotFound, "the checkpoint '{}' does not exist: there is no '{}.index'{}", path,
         prefix, advice);
  }
  refuse_foreign_content(path, read_head(*files.open(path)));
  fail("'{}' is not a checkpoint, or is truncated{}", path, advice);
}

}  // namespace

std::string checkpoint_prefix(const std::string& path) {
  for (const std::string_view ending : {kDataEnding, kShardEnding, {".index"}, {".meta"}}) {
    if (has_ending(path, ending)) return path.substr(0, path.size() - ending.size());
  }
  return path;
}

std::optional<std::string> checkpoint_at(const FileSystem& files, const std::string& path) {
  std::string prefix = checkpoint_prefix(path);
  if (is_checkpoint(files, prefix)) return prefix;
  // A prefix may itself end as one of the files does.
  if (files.kind(path + ".index") == PathKind::kFile) return path;
  return shard_pattern(files, prefix);
}

std::vector<std::string> checkpoints_in(const FileSystem& files, const std::string& folder) {
  std::set<std::string> found;
  for (const std::string& name : files.list(folder)) {
    if (checkpoint_prefix(name) == name && name.find("ckpt") == std::string::npos) continue;
    if (name.starts_with('.')) continue;
    if (auto checkpoint = checkpoint_at(files, join_path(folder, name))) found.insert(*checkpoint);
  }
  return {found.begin(), found.end()};
}

std::string find_checkpoint(const FileSystem& files, const std::string& path) {
  if (!path.ends_with('/')) {
    if (auto found = checkpoint_at(files, path)) return *found;
  }
  const PathKind kind = files.kind(path);
  if (kind == PathKind::kFolder) return checkpoint_of_folder(files, path);
  if (kind == PathKind::kFile && base_name(path) == kStateFile) {
    return checkpoint_of_folder(files, parent_path(path));
  }
  refuse_checkpoint(files, path);
}

}  // namespace tenon::core
