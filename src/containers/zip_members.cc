// A zip archive's directory. It is read here, and not by libzip, since a stored member is used
// where it lies in the file, which libzip does not tell, and since libzip would bring OpenSSL with
// it.
#include <zlib.h>

#include <cstring>

#include "base/fail.h"
#include "base/limits.h"
#include "base/threads.h"
#include "codecs/crc32.h"
#include "containers/member.h"

namespace tenon {
namespace {

constexpr int64_t kSeeZip64 = 0xFFFFFFFF;

[[noreturn]] void refuse_damaged_zip(std::string_view cause) {
  fail(Code::kDataLoss, "the zip archive is truncated or damaged: {}", cause);
}

std::string zip_bytes(const File& file, int64_t offset, int64_t size) {
  if (offset < 0 || size < 0 || size > file.size() - offset) refuse_damaged_zip("it ends early");
  check_allocation(size, 1, "the archive's directory");
  std::string bytes(size, '\0');
  file.read_at(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

/// A little-endian number.
int64_t zip_field(std::string_view record, size_t offset, size_t width) {
  if (offset + width > record.size()) refuse_damaged_zip("a record is cut short");
  int64_t number = 0;
  std::memcpy(&number, record.data() + offset, width);
  if (number < 0) refuse_damaged_zip("a size is negative");
  return number;
}

std::string zip_directory(const File& file) {
  constexpr int64_t kLongestEnd = 20 + 22 + 0xFFFF;
  const int64_t tail_size = std::min(file.size(), kLongestEnd);
  const std::string tail = zip_bytes(file, file.size() - tail_size, tail_size);
  const size_t end = tail.rfind("PK\5\6");
  if (end == std::string::npos) refuse_damaged_zip("it has no directory");
  if (end >= 20 && tail.compare(end - 20, 4, "PK\6\7") == 0) {
    const std::string record = zip_bytes(file, zip_field(tail, end - 12, 8), 56);
    return zip_bytes(file, zip_field(record, 48, 8), zip_field(record, 40, 8));
  }
  return zip_bytes(file, zip_field(tail, end + 16, 4), zip_field(tail, end + 12, 4));
}

struct ZipEntry {
  bool is_encrypted;
  int64_t method;
  int64_t checksum;
  int64_t stored_size;
  int64_t size;
  int64_t header;
};

/// Numbers that do not fit in 32 bits are in the extra field with the tag 1.
void read_zip64_sizes(std::string_view extra, ZipEntry& entry) {
  for (size_t at = 0; at + 4 <= extra.size(); at += 4 + zip_field(extra, at + 2, 2)) {
    if (zip_field(extra, at, 2) != 1) continue;
    size_t next = at + 4;
    for (int64_t* number : {&entry.size, &entry.stored_size, &entry.header}) {
      if (*number == kSeeZip64) *number = zip_field(extra, std::exchange(next, next + 8), 8);
    }
  }
}

int64_t zip_checksum(const File& file, const Threads& threads) {
  constexpr int64_t kChunk = 1 << 18;
  const auto length = [&](int64_t chunk) { return std::min(kChunk, file.size() - chunk * kChunk); };
  std::vector<uLong> sums((file.size() + kChunk - 1) / kChunk);
  std::vector<std::string> buffers(threads.count());
  threads.for_each(std::ssize(sums), [&](int64_t chunk, int worker) {
    std::string& buffer = buffers[worker];
    buffer.resize(length(chunk));
    file.read_at(chunk * kChunk, std::as_writable_bytes(std::span(buffer)));
    sums[chunk] = zip_crc32(buffer);
  });
  uLong sum = 0;
  for (int64_t i = 0; i < std::ssize(sums); ++i) sum = crc32_combine(sum, sums[i], length(i));
  return static_cast<int64_t>(sum);
}

std::shared_ptr<const File> extract_zip_entry(const std::shared_ptr<const File>& archive,
                                              const ZipEntry& entry, const Threads& threads) {
  require(!entry.is_encrypted, "it is encrypted; unpack the archive first");
  require(entry.method == 0 || entry.method == Z_DEFLATED,
          "it is compressed by another method than deflate; unpack the archive first");
  const std::string header = zip_bytes(*archive, entry.header, 30);
  if (!header.starts_with("PK\3\4")) refuse_damaged_zip("a member is not where it should be");
  const int64_t start = entry.header + 30 + zip_field(header, 26, 2) + zip_field(header, 28, 2);
  std::shared_ptr<const File> content = part_of_file(archive, start, entry.stored_size);
  if (entry.method == Z_DEFLATED) {
    content = InflatingReader(content, InflatingReader::Format::kDeflate).read_file(entry.size);
  }
  if (zip_checksum(*content, threads) != entry.checksum) refuse_damaged_zip("a checksum is wrong");
  return content;
}

}  // namespace

std::vector<Member> zip_members(const std::shared_ptr<const File>& archive) {
  constexpr int64_t kKindBits = 0xF000;
  constexpr int64_t kSymbolicLink = 0xA000;
  const std::string directory = zip_directory(*archive);
  std::vector<Member> members;
  int64_t unclaimed = archive->size();
  for (std::string_view rest = directory; !rest.empty();) {
    if (!rest.starts_with("PK\1\2")) refuse_damaged_zip("its directory has a stray record");
    const size_t name_size = zip_field(rest, 28, 2);
    const size_t extra_size = zip_field(rest, 30, 2);
    const size_t record_size = 46 + name_size + extra_size + zip_field(rest, 32, 2);
    if (record_size > rest.size()) refuse_damaged_zip("its directory is cut short");
    ZipEntry entry{.is_encrypted = (zip_field(rest, 8, 2) & 1) != 0,
                   .method = zip_field(rest, 10, 2),
                   .checksum = zip_field(rest, 16, 4),
                   .stored_size = zip_field(rest, 20, 4),
                   .size = zip_field(rest, 24, 4),
                   .header = zip_field(rest, 42, 4)};
    read_zip64_sizes(rest.substr(46 + name_size, extra_size), entry);
    // Members that share their bytes could expand without bound.
    if (entry.stored_size > unclaimed) refuse_damaged_zip("its members overlap");
    unclaimed -= entry.stored_size;

    std::string name(rest.substr(46, name_size));
    std::ranges::replace(name, '\\', '/');
    require((zip_field(rest, 40, 2) & kKindBits) != kSymbolicLink,
            "its member '{}' is a link, which is not followed; unpack the archive first", name);
    if (!name.ends_with('/')) {
      members.push_back({.name = std::move(name), .extract = [=](const Threads& threads) {
                           return extract_zip_entry(archive, entry, threads);
                         }});
    }
    rest.remove_prefix(record_size);
  }
  return members;
}

}  // namespace tenon
