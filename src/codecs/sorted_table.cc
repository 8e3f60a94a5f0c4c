#include "codecs/sorted_table.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "codecs/byte_cursor.h"
#include "codecs/crc32c.h"
#include "codecs/snappy.h"

namespace tenon {
namespace {

constexpr std::string_view kTableMagic = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
constexpr int64_t kFooterSize = 48;
// After each block come its compression and a checksum.
constexpr uint64_t kTrailerSize = 5;
constexpr uint64_t kUncompressed = 0;
constexpr uint64_t kSnappy = 1;
// Keys share their starts, but writers spell every sixteenth in full. So a block's keys together
// are at most sixteen times as long as the block.
constexpr uint64_t kMostKeyGrowth = 64;

void expect(bool condition, std::string_view fault) {
  if (!condition) fail(Code::kDataLoss, "the file is damaged: {}", fault);
}

std::string read_range(const File& file, uint64_t offset, uint64_t size) {
  std::string bytes(size, '\0');
  file.read_at(static_cast<int64_t>(offset), std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::string read_block(const File& file, uint64_t offset, uint64_t size) {
  const uint64_t limit = file.size() - kFooterSize;
  expect(offset <= limit && size <= limit - offset, "a block lies outside it");

  std::string block = read_range(file, offset, size + kTrailerSize);
  const std::string_view bytes = block;
  ByteCursor trailer(bytes.substr(size));
  const uint64_t compression = trailer.fixed(1);
  expect(trailer.fixed(4) == mask_crc(crc32c(bytes.substr(0, size + 1))),
         "a block does not match its checksum");
  if (compression == kSnappy) return expand_snappy(bytes.substr(0, size));
  expect(compression == kUncompressed, "a block has an unknown compression");
  block.resize(size);
  return block;
}

// Leaves out the restart offsets at the block's end, which serve only a binary search.
std::string_view entries_of(std::string_view block) {
  expect(block.size() >= 4, "a block is too short");
  const uint64_t restarts = ByteCursor(block.substr(block.size() - 4)).fixed(4);
  expect(4 * (restarts + 1) <= block.size(), "a block is too short");
  return block.substr(0, block.size() - 4 * (restarts + 1));
}

// Appends a block in which no key shares a prefix, and returns its handle: its offset and size.
std::string append_block(std::string& file, const std::map<std::string, std::string>& entries) {
  const size_t start = file.size();
  std::string restarts;
  for (const auto& [key, value] : entries) {
    append_fixed(restarts, file.size() - start, 4);
    for (const size_t number : {size_t{0}, key.size(), value.size()}) append_varint(file, number);
    file.append(key).append(value);
  }
  if (entries.empty()) append_fixed(restarts, 0, 4);
  file += restarts;
  append_fixed(file, restarts.size() / 4, 4);

  std::string handle;
  append_varint(handle, start);
  append_varint(handle, file.size() - start);
  append_fixed(file, kUncompressed, 1);
  append_fixed(file, mask_crc(crc32c(std::string_view(file).substr(start))), 4);
  return handle;
}

}  // namespace

bool SortedTable::recognizes(const File& file) {
  return file.size() >= kFooterSize &&
         read_range(file, file.size() - kTableMagic.size(), kTableMagic.size()) == kTableMagic;
}

SortedTable::SortedTable(std::unique_ptr<File> file) : file_(std::move(file)) {
  if (!recognizes(*file_)) {
    fail(Code::kDataLoss, "the file ({} bytes) is cut short, or is not a checkpoint",
         file_->size());
  }
  const std::string footer = read_range(*file_, file_->size() - kFooterSize, kFooterSize);
  ByteCursor handles(footer);
  handles.varint();  // The handle of the meta-index, which checkpoints leave empty.
  handles.varint();
  scan({"", handles.varint(), handles.varint()},
       [&](std::string_view key, std::string_view handle) {
         ByteCursor numbers(handle);
         Block block{std::string(key), numbers.varint(), numbers.varint()};
         if (!blocks_.empty()) {
           const Block& before = blocks_.back();
           expect(before.last_key < key, "its keys are out of order");
           expect(block.offset >= before.offset && block.offset - before.offset >= before.size,
                  "its blocks overlap");
         }
         blocks_.push_back(std::move(block));
       });
}

void SortedTable::for_each(Visitor visit) const {
  for (const Block& block : blocks_) scan(block, visit);
}

bool SortedTable::find(std::string_view key, Visitor visit) const {
  const auto block = std::ranges::partition_point(
      blocks_, [&](const Block& candidate) { return candidate.last_key < key; });
  if (block == blocks_.end()) return false;
  bool found = false;
  scan(*block, [&](std::string_view candidate, std::string_view value) {
    if (candidate == key && !std::exchange(found, true)) visit(key, value);
  });
  return found;
}

void SortedTable::scan(const Block& block, Visitor visit) const {
  const std::string bytes = read_block(*file_, block.offset, block.size);
  std::string key;
  uint64_t key_bytes = 0;
  for (ByteCursor entries(entries_of(bytes)); !entries.at_end();) {
    const uint64_t shared = entries.varint();
    const uint64_t unshared = entries.varint();
    const uint64_t value_size = entries.varint();
    expect(shared <= key.size(), "a key shares more than the one before it has");
    key.resize(shared);
    key += entries.take(unshared);
    key_bytes += key.size();
    expect(key_bytes <= kMostKeyGrowth * bytes.size(), "its keys are far longer than their block");
    visit(key, entries.take(value_size));
  }
}

std::string encode_sorted_table(const std::map<std::string, std::string>& entries) {
  std::string file;
  const std::string data = append_block(file, entries);
  std::string footer = append_block(file, {});
  footer += append_block(file, {{entries.empty() ? "" : entries.rbegin()->first, data}});
  footer.resize(kFooterSize - kTableMagic.size());
  return file.append(footer).append(kTableMagic);
}

}  // namespace tenon
