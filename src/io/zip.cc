#include "io/zip.h"

#include <zip.h>

#include "base/fail.h"
#include "base/limits.h"

namespace tenon {
namespace {

/// The record that ends an archive starts with this.
constexpr std::string_view kZipEnd = "PK\5\6";

template <auto kRelease>
struct ZipRelease {
  void operator()(auto* handle) const { kRelease(handle); }
};
using ZipSource = std::unique_ptr<zip_source_t, ZipRelease<zip_source_free>>;
using ZipArchive = std::unique_ptr<zip_t, ZipRelease<zip_discard>>;
using ZipFile = std::unique_ptr<zip_file_t, ZipRelease<zip_fclose>>;

[[noreturn]] void refuse_zip(std::string_view action, zip_error_t* error) {
  if (zip_error_code_zip(error) == ZIP_ER_MEMORY) throw std::bad_alloc();
  fail(Code::kDataLoss, "the zip archive cannot be {}: {}", action, zip_error_strerror(error));
}

/// Borrows the bytes.
ZipSource source_of(std::string_view bytes) {
  ZipSource source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr));
  if (!source) throw std::bad_alloc();
  return source;
}

/// The archive shares the source with the caller.
ZipArchive open_zip(const ZipSource& source, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  const std::unique_ptr<zip_error_t, ZipRelease<zip_error_fini>> release_error(&error);
  ZipArchive archive(zip_open_from_source(source.get(), flags, &error));
  if (!archive && zip_error_code_zip(&error) == ZIP_ER_NOZIP) {
    fail(Code::kDataLoss,
         "the zip archive is damaged: it has no directory, so it may be cut short");
  }
  if (!archive) refuse_zip("read", &error);
  zip_source_keep(source.get());
  return archive;
}

void add_member(zip_t* archive, const ZipMember& member) {
  constexpr zip_uint16_t kFirstOf1980 = 0x21;  // The earliest date that the format has.
  require(member.name.find('\0') == std::string::npos, "a member's name holds a zero byte");
  const ZipSource source = source_of(member.content);
  const zip_int64_t index = zip_file_add(archive, member.name.c_str(), source.get(), 0);
  if (index >= 0) zip_source_keep(source.get());
  if (index < 0 || zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) != 0 ||
      zip_file_set_dostime(archive, index, 0, kFirstOf1980, 0) != 0) {
    refuse_zip("written", zip_get_error(archive));
  }
}

}  // namespace

bool is_zip(std::string_view bytes) {
  return bytes.starts_with("PK\3\4") || bytes.starts_with(kZipEnd);
}

ZipReader::ZipReader(std::string_view bytes) : archive_(open_zip(source_of(bytes), ZIP_RDONLY)) {
  const zip_int64_t count = zip_get_num_entries(archive_.get(), 0);
  for (zip_int64_t i = 0; i < count; ++i) {
    const char* name = zip_get_name(archive_.get(), i, 0);
    if (name == nullptr) refuse_zip("read", zip_get_error(archive_.get()));
    names_.emplace_back(name);
  }
}

std::string ZipReader::read(size_t index) const {
  zip_stat_t stated;
  const ZipFile file(zip_fopen_index(archive_.get(), index, 0));
  if (!file || zip_stat_index(archive_.get(), index, 0, &stated) != 0) {
    refuse_zip("read", zip_get_error(archive_.get()));
  }
  check_allocation(static_cast<int64_t>(stated.size), 1, "the decompressed file");

  // The stated size may be false, so memory is touched only as the bytes arrive. The checksum is
  // compared on reaching the end.
  std::string content;
  content.reserve(stated.size);
  std::string chunk(1 << 16, '\0');
  while (const zip_int64_t count = zip_fread(file.get(), chunk.data(), chunk.size())) {
    if (count < 0) refuse_zip("read", zip_file_get_error(file.get()));
    if (content.size() + count > stated.size) {
      fail(Code::kDataLoss, "the zip archive is damaged: a member is longer than it claims");
    }
    content.append(chunk, 0, count);
  }
  return content;
}

std::string encode_zip(std::vector<ZipMember> members) {
  // libzip writes nothing at all for an archive without members.
  if (members.empty()) return std::string(kZipEnd).append(18, '\0');
  const ZipSource written = source_of({});
  ZipArchive archive = open_zip(written, ZIP_TRUNCATE);
  for (const ZipMember& member : members) add_member(archive.get(), member);
  zip_t* const closing = archive.release();
  if (zip_close(closing) != 0) {
    archive.reset(closing);
    refuse_zip("written", zip_get_error(closing));
  }
  members.clear();

  zip_stat_t stated;
  if (zip_source_stat(written.get(), &stated) != 0 || zip_source_open(written.get()) != 0) {
    refuse_zip("written", zip_source_error(written.get()));
  }
  std::string bytes(stated.size, '\0');
  if (zip_source_read(written.get(), bytes.data(), bytes.size()) != std::ssize(bytes)) {
    refuse_zip("written", zip_source_error(written.get()));
  }
  return bytes;
}

}  // namespace tenon
