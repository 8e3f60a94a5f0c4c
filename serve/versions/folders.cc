#include "serve/versions/folders.h"

#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <chrono>

#include "base/disk.h"
#include "base/fail.h"
#include "base/paths.h"

namespace tenon::serve {

std::map<int64_t, std::string> list_versions(const ModelConfig& config) {
  if (config.is_one_model) return {{1, config.base_path}};
  require(disk()->kind(config.base_path) == FileSystem::Kind::kFolder,
          "Could not find base path {} for servable {}", config.base_path, config.name);
  std::map<int64_t, std::string> paths;
  for (const std::string& name : disk()->list(config.base_path)) {
    int64_t number = 0;
    const char* const end = name.data() + name.size();
    const auto [stop, error] = std::from_chars(name.data(), end, number);
    if (error != std::errc() || stop != end || number < 0) continue;
    if (!config.specific_versions || std::ranges::count(*config.specific_versions, number) > 0) {
      paths[number] = join_path(config.base_path, name);
    }
  }
  return paths;
}

FolderStamp stamp_of(const std::string& path) {
  using std::chrono::nanoseconds, std::chrono::seconds;
  constexpr std::chrono::milliseconds kSettlingTime{250};
  constexpr size_t kMostEntries = 4096;  // Links may lead in a circle.
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  FolderStamp stamp;
  std::vector<std::string> paths{path};
  for (size_t i = 0; i < std::min(paths.size(), kMostEntries); ++i) {
    struct stat facts = {};
    if (::stat(paths[i].c_str(), &facts) != 0) continue;
    if (S_ISDIR(facts.st_mode)) {
      if (paths.size() >= kMostEntries) continue;
      try {
        const std::string folder = paths[i];
        for (const std::string& name : disk()->list(folder)) {
          paths.push_back(join_path(folder, name));
        }
      } catch (const Error&) {
        stamp.hash += 1;  // It differs from the stamp that the folder has once it can be read.
      }
      continue;
    }
    // A copy may keep a file's time of modification, but not this one.
    const nanoseconds changed = seconds(facts.st_ctim.tv_sec) + nanoseconds(facts.st_ctim.tv_nsec);
    stamp.hash +=
        std::hash<std::string>()(fmt::format("{} {} {}", paths[i], facts.st_size, changed.count()));
    stamp.bytes += facts.st_size;
    stamp.is_changing |= std::chrono::abs(now - changed) < kSettlingTime;
  }
  return stamp;
}

}  // namespace tenon::serve
