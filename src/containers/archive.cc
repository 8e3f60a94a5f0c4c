#include "containers/archive.h"

#include <set>

#include "base/fail.h"
#include "base/memory_files.h"
#include "base/paths.h"
#include "base/threads.h"

namespace tenon {
namespace {

bool starts_zip(std::string_view head) { return head.starts_with("PK\3\4"); }
bool starts_gzip(std::string_view head) { return head.starts_with("\x1F\x8B"); }
bool starts_tar(std::string_view head) {
  return head.size() > 262 && head.substr(257, 5) == "ustar";
}

bool starts_gzipped_tar(std::string_view head) {
  if (!starts_gzip(head)) return false;
  std::string start(263, '\0');
  try {
    InflatingReader(memory_file("", std::string(head)), InflatingReader::Format::kGzip)
        .read_some(std::as_writable_bytes(std::span(start)));
  } catch (const Error&) {
    return false;
  }
  return starts_tar(start);
}

[[noreturn]] void refuse_changing_archive(const std::string& path) {
  fail(Code::kPermissionDenied, "'{}' cannot be changed while an archive is read", path);
}

}  // namespace

bool starts_archive(std::string_view head) {
  return starts_zip(head) || starts_tar(head) || starts_gzipped_tar(head);
}

ArchiveFiles::ArchiveFiles(std::shared_ptr<FileSystem> outer, std::string path, int threads)
    : outer_(std::move(outer)), path_(std::move(path)), threads_(threads) {
  const std::shared_ptr<const File> file = outer_->open(path_);
  try {
    const std::string head = part_of_file(file, 0, std::min<int64_t>(file->size(), 4))->read();
    for (Member& member :
         starts_zip(head) ? zip_members(file) : tar_members(file, starts_gzip(head))) {
      add(std::move(member));
    }
  } catch (const Error&) {
    throw current_error(fmt::format("'{}'", path_));
  }
}

void ArchiveFiles::add(Member member) {
  const std::optional<std::string> name = path_within(".", member.name);
  require(name && !name->empty(), "its member '{}' would lie outside the archive", member.name);
  require(members_.emplace(*name, std::move(member)).second,
          "it has two members named '{}'; unpack the archive first", *name);
}

bool ArchiveFiles::has_folder(const std::string& folder) const {
  const auto first = members_.lower_bound(folder + "/");
  return folder.empty() || (first != members_.end() && first->first.starts_with(folder + "/"));
}

FileSystem::Kind ArchiveFiles::kind(const std::string& path) const {
  const std::optional<std::string> name = path_within(path_, path);
  if (!name) return outer_->kind(path);
  const std::scoped_lock lock(mutex_);
  if (members_.contains(*name)) return Kind::kFile;
  return has_folder(*name) ? Kind::kFolder : Kind::kMissing;
}

std::vector<std::string> ArchiveFiles::list(const std::string& folder) const {
  const std::optional<std::string> name = path_within(path_, folder);
  if (!name) return outer_->list(folder);
  const std::scoped_lock lock(mutex_);
  if (!has_folder(*name)) fail(Code::kNotFound, "there is no folder '{}'", folder);
  const std::string prefix = name->empty() ? "" : *name + "/";
  std::set<std::string> names;
  for (auto at = members_.lower_bound(prefix);
       at != members_.end() && at->first.starts_with(prefix); ++at) {
    const std::string_view rest = std::string_view(at->first).substr(prefix.size());
    names.emplace(rest.substr(0, rest.find('/')));
  }
  return {names.begin(), names.end()};
}

std::unique_ptr<File> ArchiveFiles::open(const std::string& path) const {
  const std::optional<std::string> name = path_within(path_, path);
  if (!name) return outer_->open(path);
  const std::scoped_lock lock(mutex_);
  const auto found = members_.find(*name);
  if (found == members_.end()) fail(Code::kNotFound, "the archive has no file '{}'", path);
  Member& member = found->second;
  try {
    if (!member.content) member.content = member.extract(Threads(threads_));
  } catch (const Error&) {
    throw current_error(fmt::format("'{}'", path));
  }
  return part_of_file(member.content, 0, member.content->size());
}

std::string ArchiveFiles::real_path(const std::string& path) const {
  const std::optional<std::string> name = path_within(path_, path);
  return name ? normal_path(join_path(outer_->real_path(path_), *name)) : outer_->real_path(path);
}

void ArchiveFiles::write(const std::string& path, std::span<const std::string_view> /*parts*/) {
  refuse_changing_archive(path);
}

void ArchiveFiles::rename(const std::string& from, const std::string& /*to*/) {
  refuse_changing_archive(from);
}

void ArchiveFiles::remove(const std::string& path) { refuse_changing_archive(path); }

void ArchiveFiles::release() {
  const std::scoped_lock lock(mutex_);
  members_.clear();
}

}  // namespace tenon
