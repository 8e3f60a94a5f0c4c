// Checkpoints of both versions. No mutation would get past their checksums, so an input is a
// protobuf message with the parts of a checkpoint, of which this makes files with the right ones.
#include "codecs/checkpoint.h"

#include <map>
#include <string>

#include "base/memory_files.h"
#include "codecs/checkpoint_index.h"
#include "codecs/checkpoint_v2.h"
#include "codecs/crc32c.h"
#include "codecs/sorted_table.h"
#include "harness.h"
#include "message_mutator.h"
#include "models/checkpoint_path.h"

namespace tenon::fuzz {
namespace {

// The table is given in one of the first three ways. tools/fuzz_seeds.py has these numbers too.
enum Part : uint32_t { kEntry = 1, kBlock, kTable, kData, kStateFile };

constexpr const char* kPrefix = "run/model.ckpt";

/// Appends a block, whose last byte tells its compression. Returns its handle.
std::string append_block(std::string& file, std::string_view block) {
  std::string handle;
  append_varint(handle, file.size());
  append_varint(handle, block.size() - 1);
  append_fixed(file.append(block), mask_crc(crc32c(block)), 4);
  return handle;
}

/// The last of several blocks is the index. A lone block gets an index.
std::string table_of_blocks(std::string_view parts) {
  using namespace std::string_literals;
  std::string file;
  std::string handle;
  int count = 0;
  for_each_bytes(parts, kBlock, [&](std::string_view block) {
    if (block.empty()) return;
    handle = append_block(file, block);
    ++count;
  });
  if (count == 1) {
    const std::string entry = "\0\1"s + static_cast<char>(handle.size()) + '\xFF' + handle;
    handle = append_block(file, entry + "\0\0\0\0\1\0\0\0\0"s);
  }
  std::string footer = "\0\0"s + handle;
  footer.resize(40);
  append_fixed(footer, 0xDB4775248B80FB57, 8);
  return file + footer;
}

std::string table_of(std::string_view parts) {
  if (const std::string_view table = find_bytes(parts, kTable); !table.empty()) {
    return std::string(table);
  }
  std::map<std::string, std::string> entries;
  for_each_bytes(parts, kEntry, [&](std::string_view wire) {
    const MapEntry entry = decode_map_entry(wire);
    entries.emplace(entry.key, entry.value);
  });
  return entries.empty() ? table_of_blocks(parts) : encode_sorted_table(entries);
}

/// Strings are left alone, since they are parsed before their checksum is looked at.
void mend_checksums(FileSystem& files, std::string_view data) {
  CheckpointIndex index = read_checkpoint_index(files, kPrefix);
  for (auto& [key, record] : index.records) {
    if (record.dtype == DType::kString || static_cast<size_t>(record.offset) > data.size())
      continue;
    record.masked_crc = mask_crc(crc32c(data.substr(record.offset, record.size)));
  }
  write_checkpoint_index(files, kPrefix, index);
}

/// Without data, the table is a V1 checkpoint.
std::shared_ptr<FileSystem> files_of(std::string_view parts) {
  const std::string_view data = find_bytes(parts, kData);
  std::map<std::string, std::string> contents;
  contents[data.empty() ? kPrefix : index_path(kPrefix)] = table_of(parts);
  if (!data.empty()) contents[shard_path(kPrefix, 0, 1)] = data;
  contents["run/checkpoint"] = find_bytes(parts, kStateFile);
  const std::shared_ptr<FileSystem> files = memory_files(std::move(contents));
  if (!data.empty()) attempt([&] { mend_checksums(*files, data); });
  return files;
}

void read_and_save(FileSystem& files) {
  const std::string prefix = core::find_checkpoint(files, "run");
  checkpoint_paths(files, prefix);
  const Checkpoint checkpoint(files, prefix);
  std::vector<SavedTensor> tensors;
  for (const auto& named : checkpoint.entries()) {
    const std::string& name = named.first;
    attempt([&] { tensors.push_back({name, checkpoint.read(name)}); });
    TensorSlice inner;
    for (const int64_t size : named.second.shape) inner.push_back({size / 3, size / 2});
    attempt([&] { checkpoint.read(name, inner); });
  }
  save_checkpoint(files, "copy", tensors);
  must_succeed([&] {
    const Checkpoint copy(files, "copy");
    for (const SavedTensor& saved : tensors) {
      // A key that starts with a zero byte is that of a slice.
      if (saved.name.front() == '\0') continue;
      expect(copy.read(saved.name).shape() == saved.tensor.shape(), "a saved tensor reads back");
    }
  });
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view parts = start(data, size);
  attempt([&] { read_and_save(*files_of(parts)); });
  return 0;
}

}  // namespace tenon::fuzz
