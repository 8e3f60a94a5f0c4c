// What the readers of archives share.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/file_system.h"
#include "codecs/inflate.h"
#include "tenon/tensor.h"

namespace tenon {

class Threads;

/// A file in an archive.
struct Member {
  std::string name;
  /// Null until `extract` has given it.
  std::shared_ptr<const File> content = {};
  std::function<std::shared_ptr<const File>(const Threads&)> extract = {};
};

// These list an archive's files, with their names as they are stored.

std::vector<Member> zip_members(const std::shared_ptr<const File>& archive);
/// Gzip data has no index, so the members of a compressed archive are all read into memory.
std::vector<Member> tar_members(const std::shared_ptr<const File>& archive, bool is_gzipped);

/// A range of `whole`. Throws unless `whole` has it.
std::unique_ptr<File> part_of_file(std::shared_ptr<const File> whole, int64_t offset, int64_t size);

/// Decompresses a file from its start.
class InflatingReader : public Inflater {
 public:
  InflatingReader(const std::shared_ptr<const File>& source, Format format)
      : Inflater(file_source(source), format), source_size_(source->size()) {}

  /// The next bytes as a file in memory, which counts against the limits. Throws before it reads
  /// if the source is too short to hold that many.
  std::shared_ptr<const File> read_file(int64_t size);

 private:
  int64_t source_size_;
};

}  // namespace tenon
