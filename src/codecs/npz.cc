#include "codecs/npz.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <initializer_list>

#include "base/fail.h"
#include "base/limits.h"
#include "codecs/byte_cursor.h"
#include "codecs/npy.h"

namespace tenon {
namespace {

// Each kind of record starts with a signature.
constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kZip64End = "PK\6\6";
constexpr std::string_view kZip64Locator = "PK\6\7";

constexpr size_t kEndSize = 22;
constexpr size_t kZip64LocatorSize = 20;
constexpr uint64_t kZip64Version = 45;
constexpr uint64_t kZip64ExtraId = 1;
/// In a 32-bit field, says that the value is in a zip64 record.
constexpr uint64_t kSeeZip64 = 0xFFFFFFFF;
constexpr uint64_t kStored = 0;
constexpr uint64_t kDeflated = 8;
constexpr uint64_t kBestDeflateRatio = 1032;
constexpr std::string_view kSuffix = ".npy";

void check_zip(bool condition, std::string_view problem) {
  if (!condition) fail(Code::kDataLoss, "the .npz archive is damaged: {}", problem);
}

class Cursor : public ByteCursor {
 public:
  using ByteCursor::ByteCursor;
  /// Just past the signature of the record at `offset`.
  Cursor(std::string_view bytes, uint64_t offset, std::string_view signature) : ByteCursor(bytes) {
    skip(offset).expect(signature);
  }

  Cursor& skip(uint64_t size) {
    take(size);
    return *this;
  }
  void expect(std::string_view signature) {
    check_zip(take(signature.size()) == signature, "a record is not where the directory says");
  }
};

struct Directory {
  uint64_t count;
  uint64_t offset;
};

Directory find_directory(std::string_view bytes) {
  const size_t end = bytes.rfind(kEnd, bytes.size() - std::min(bytes.size(), kEndSize));
  check_zip(end != std::string_view::npos, "it has no directory, so it may be cut short");
  if (end >= kZip64LocatorSize &&
      bytes.substr(end - kZip64LocatorSize).starts_with(kZip64Locator)) {
    Cursor locator(bytes, end - kZip64LocatorSize, kZip64Locator);
    Cursor record(bytes, locator.skip(4).fixed(8), kZip64End);
    return {.count = record.skip(28).fixed(8), .offset = record.skip(8).fixed(8)};
  }
  Cursor record(bytes, end, kEnd);
  return {.count = record.skip(6).fixed(2), .offset = record.skip(4).fixed(4)};
}

/// Replaces those of `fields` that defer to the zip64 block among an entry's `extras`.
void read_zip64_fields(Cursor extras, std::initializer_list<uint64_t*> fields) {
  while (!extras.at_end()) {
    const uint64_t id = extras.fixed(2);
    Cursor block(extras.take(extras.fixed(2)));
    for (uint64_t* field : fields) {
      if (id == kZip64ExtraId && *field == kSeeZip64) *field = block.fixed(8);
    }
  }
}

uint64_t checksum_of(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string inflate_all(std::string_view deflated, uint64_t size) {
  check_zip(size / kBestDeflateRatio <= deflated.size(), "an array's size is impossible");
  check_allocation(static_cast<int64_t>(size), 1, "the decompressed array");
  std::string bytes(size, '\0');
  z_stream stream{};
  stream.next_in = reinterpret_cast<const Bytef*>(deflated.data());
  stream.next_out = reinterpret_cast<Bytef*>(bytes.data());
  int status = inflateInit2(&stream, -MAX_WBITS);
  while (status == Z_OK) {
    constexpr uint64_t kMostAtOnce = 1 << 30;  // zlib counts in 32 bits.
    stream.avail_in = std::min<uint64_t>(deflated.size() - stream.total_in, kMostAtOnce);
    stream.avail_out = std::min<uint64_t>(size - stream.total_out, kMostAtOnce);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  check_zip(status == Z_STREAM_END, "an array cannot be decompressed");
  return bytes;
}

struct Field {
  uint64_t value;
  int size;
};

std::string packed(std::initializer_list<Field> fields) {
  std::string bytes;
  for (const Field& field : fields) append_fixed(bytes, field.value, field.size);
  return bytes;
}

/// The fields that a member's local header and its directory entry share.
std::string member_fields(std::string_view file_name, std::string_view content) {
  constexpr uint64_t kUtf8Name = 1 << 11;
  constexpr uint64_t kEarliestTime = 0x21 << 16;  // Equal tensors give equal files.
  return packed({{kZip64Version, 2},
                 {kUtf8Name, 2},
                 {kStored, 2},
                 {kEarliestTime, 4},
                 {checksum_of(content), 4},
                 {kSeeZip64, 4},
                 {kSeeZip64, 4},
                 {file_name.size(), 2}});
}

/// What follows a directory that starts at `offset`.
std::string end_records(uint64_t count, uint64_t offset, uint64_t size) {
  std::string bytes(kZip64End);
  bytes += packed({{44, 8}, {kZip64Version, 2}, {kZip64Version, 2}, {0, 8}});
  bytes += packed({{count, 8}, {count, 8}, {size, 8}, {offset, 8}});
  bytes.append(kZip64Locator) += packed({{0, 4}, {offset + size, 8}, {1, 4}});
  bytes.append(kEnd) += packed({{0, 4}, {kSeeZip64, 4}, {kSeeZip64, 4}, {kSeeZip64, 4}, {0, 2}});
  return bytes;
}

}  // namespace

bool is_npz(std::string_view bytes) {
  return bytes.starts_with(kLocalHeader) || bytes.starts_with(kEnd);
}

NpzReader::NpzReader(std::string_view bytes) : bytes_(bytes) {
  const Directory directory = find_directory(bytes);
  Cursor entry = Cursor(bytes).skip(directory.offset);
  for (uint64_t i = 0; i < directory.count; ++i) {
    entry.expect(kDirectoryEntry);
    Member& member = members_.emplace_back();
    member.method = entry.skip(6).fixed(2);
    member.checksum = entry.skip(4).fixed(4);
    member.stored_size = entry.fixed(4);
    member.size = entry.fixed(4);
    const uint64_t name_size = entry.fixed(2);
    const uint64_t extras_size = entry.fixed(2);
    const uint64_t comment_size = entry.fixed(2);
    member.offset = entry.skip(8).fixed(4);

    std::string_view name = entry.take(name_size);
    if (name.ends_with(kSuffix)) name.remove_suffix(kSuffix.size());
    names_.emplace_back(name);
    read_zip64_fields(Cursor(entry.take(extras_size)),
                      {&member.size, &member.stored_size, &member.offset});
    entry.skip(comment_size);
  }
}

Tensor NpzReader::read(size_t index) const try {
  const Member& member = members_[index];
  require(member.method == kStored || member.method == kDeflated,
          "zip compression method {} is not supported", member.method);
  Cursor header(bytes_, member.offset, kLocalHeader);
  const uint64_t name_size = header.skip(22).fixed(2);
  const uint64_t extras_size = header.fixed(2);
  std::string_view content = header.skip(name_size + extras_size).take(member.stored_size);

  std::string inflated;
  if (member.method == kDeflated) content = inflated = inflate_all(content, member.size);
  check_zip(checksum_of(content) == member.checksum, "the checksum is wrong");
  return decode_npy(content);
} catch (...) {
  throw current_error(fmt::format("array '{}'", names_[index]));
}

// Every archive is zip64, so large and small ones are written alike.
std::string encode_npz(std::span<const std::string> names, std::span<const Tensor> tensors) {
  std::string archive;
  std::string directory;
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string file_name = names[i] + std::string(kSuffix);
    require(file_name.size() <= 0xFFFF, "a name of {} bytes is too long", names[i].size());
    const std::string content = encode_npy(tensors[i]);
    const std::string fields = member_fields(file_name, content);
    const std::string sizes = packed({{content.size(), 8}, {content.size(), 8}});

    directory.append(kDirectoryEntry) += packed({{kZip64Version, 2}}) + fields;
    directory += packed({{28, 2}, {0, 2}, {0, 8}, {kSeeZip64, 4}}) + file_name;
    directory += packed({{kZip64ExtraId, 2}, {24, 2}}) + sizes + packed({{archive.size(), 8}});

    archive.append(kLocalHeader).append(fields) += packed({{20, 2}}) + file_name;
    archive += packed({{kZip64ExtraId, 2}, {16, 2}}) + sizes;
    archive += content;
  }
  directory += end_records(names.size(), archive.size(), directory.size());
  archive += directory;
  return archive;
}

}  // namespace tenon
