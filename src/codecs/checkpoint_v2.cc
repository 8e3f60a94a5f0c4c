#include "codecs/checkpoint_v2.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <utility>

#include "base/function_ref.h"
#include "base/paths.h"
#include "codecs/byte_cursor.h"
#include "codecs/checkpoint_index.h"
#include "codecs/checkpoint_install.h"
#include "codecs/crc32c.h"
#include "codecs/stored_weight.h"
#include "tensor/tensors.h"
#include "weights/weight_arena.h"

namespace tenon {
namespace {

using Record = CheckpointIndex::Record;

void check_storable(DType dtype) {
  if (!kPlain.contains(dtype) && dtype != DType::kString) {
    fail(Code::kUnimplemented, "{} tensors in checkpoints are not supported", dtype);
  }
}

// A tensor of strings is stored as a varint for each length, a checksum of the lengths, and then
// the strings. Checksums see the lengths as fixed-width numbers instead.
uint32_t add_length(uint32_t crc, uint64_t length) {
  std::string bytes;
  append_fixed(bytes, length, std::in_range<uint32_t>(length) ? 4 : 8);
  return crc32c(bytes, crc);
}

std::string_view text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

void check_crc(const Record& record, uint32_t crc) {
  if (mask_crc(crc) != record.masked_crc) {
    fail(Code::kDataLoss, "its data is damaged, and does not match its checksum");
  }
}

[[noreturn]] void refuse_size(const Record& record) {
  fail(Code::kDataLoss, "its {} bytes are not a {} tensor", record.size,
       describe(record.dtype, record.shape));
}

// Small enough to be still in the cache when its checksum is taken.
constexpr int64_t kReadChunk = int64_t{192} << 10;

/// Reads and checks a record's bytes, and gives their checksum. `place_of` says where the chunk
/// goes that starts at a byte.
uint32_t read_chunks(const File& file, const Record& record,
                     FunctionRef<std::byte*(int64_t)> place_of) {
  uint32_t crc = 0;
  for (int64_t done = 0; done < record.size; done += kReadChunk) {
    const std::span chunk(place_of(done), std::min(kReadChunk, record.size - done));
    file.read_at(record.offset + done, chunk);
    crc = crc32c(text_of(chunk), crc);
  }
  check_crc(record, crc);
  return crc;
}

/// Checks a record through a buffer, and gives its checksum.
uint32_t check_record(const File& file, const Record& record) {
  std::vector<std::byte> chunk(kReadChunk);
  return read_chunks(file, record, [&](int64_t) { return chunk.data(); });
}

void check_plain_size(const Record& record) {
  const auto width = static_cast<int64_t>(element_size(record.dtype));
  if (multiply_dims(record.shape.element_count(), width) != record.size) refuse_size(record);
}

/// An invalid tensor if the record is small, or its bytes cannot serve as they are in the file.
Tensor map_plain(const File& file, const Record& record) {
  constexpr int64_t kFewestBytes = 64 << 10;
  if (record.size < kFewestBytes || record.dtype == DType::kBool ||
      record.offset % static_cast<int64_t>(element_size(record.dtype)) != 0) {
    return {};
  }
  const std::shared_ptr<const std::byte> mapped = file.map(record.offset, record.size);
  if (!mapped) return {};
  check_record(file, record);  // This leaves out of the process the pages that no run reads.
  return Tensor::borrow(record.dtype, record.shape, std::span(mapped.get(), record.size),
                        [mapped] {});
}

Tensor read_plain(const File& file, const Record& record, TensorMemory memory) {
  check_plain_size(record);
  if (memory == TensorMemory::kMapped) {
    if (Tensor mapped = map_plain(file, record); mapped.is_valid()) return mapped;
  }
  Tensor tensor = allocate_weight(record.dtype, record.shape);
  const std::span<std::byte> bytes = tensor.bytes();
  read_chunks(file, record, [&](int64_t done) { return bytes.data() + done; });
  if (record.dtype == DType::kBool) {
    for (std::byte& byte : bytes) byte = std::min(byte, std::byte{1});
  }
  return tensor;
}

Tensor read_strings(const File& file, const Record& record) {
  if (record.shape.element_count() > record.size) refuse_size(record);
  std::string bytes(record.size, '\0');
  file.read_at(record.offset, std::as_writable_bytes(std::span(bytes)));

  Tensor tensor = uninitialized(DType::kString, record.shape);
  ByteCursor lengths(bytes);
  ByteCursor rest(bytes);
  uint32_t crc = 0;
  for (int64_t i = 0; i < tensor.size(); ++i) crc = add_length(crc, rest.varint());
  crc = crc32c(rest.take(4), crc);
  for (std::string& text : tensor.values<std::string>()) {
    text = rest.take(lengths.varint());
    crc = crc32c(text, crc);
  }
  check_crc(record, crc);
  return tensor;
}

class DataFile {
 public:
  DataFile(const FileSystem& files, std::string path) : path_(std::move(path)) {
    try {
      file_ = files.open(path_);
    } catch (const Error& error) {
      fault_ = error;
    }
  }

  Tensor read(const Record& record, TensorMemory memory) const {
    Tensor tensor;
    reach(record, [&] {
      tensor = record.dtype == DType::kString ? read_strings(*file_, record)
                                              : read_plain(*file_, record, memory);
    });
    return tensor;
  }

  std::shared_ptr<Weight> leave(const Record& record) const {
    uint32_t crc = 0;
    reach(record, [&] {
      check_plain_size(record);
      crc = check_record(*file_, record);
    });
    return std::make_shared<Weight>(record.shape,
                                    reader_of({file_, path_, record.offset, record.size, crc}));
  }

 private:
  /// Calls `work` if the record lies within the file.
  void reach(const Record& record, FunctionRef<void()> work) const {
    if (fault_) throw Error(*fault_);
    check_storable(record.dtype);
    try {
      if (record.offset < 0 || record.size < 0 || record.size > file_->size() - record.offset) {
        fail(Code::kDataLoss, "it is cut short: it has {} bytes, but {} are needed at offset {}",
             file_->size(), record.size, record.offset);
      }
      work();
    } catch (const std::exception&) {
      throw current_error(fmt::format("file '{}'", path_));
    }
  }

  std::string path_;
  std::shared_ptr<const File> file_;
  std::optional<Error> fault_;
};

std::string encode_strings(const Tensor& tensor, uint32_t& crc) {
  std::string bytes;
  for (const std::string& text : tensor.values<std::string>()) {
    append_varint(bytes, text.size());
    crc = add_length(crc, text.size());
  }
  const size_t after_lengths = bytes.size();
  append_fixed(bytes, mask_crc(crc), 4);
  for (const std::string& text : tensor.values<std::string>()) bytes += text;
  crc = crc32c(std::string_view(bytes).substr(after_lengths), crc);
  return bytes;
}

// Only the records that list the slices of one variable may share a key.
void add_record(CheckpointIndex& index, const std::string& key, const Record& record) {
  require(!key.empty(), "a tensor in a checkpoint needs a name");
  const auto [place, is_new] = index.records.emplace(key, record);
  if (is_new) return;
  Record& first = place->second;
  const std::string name = key.front() == '\0' ? key.c_str() + 1 : key;
  require(!first.slices.empty() && !record.slices.empty(), "'{}' is saved twice", name);
  require(first.dtype == record.dtype && first.shape == record.shape,
          "slices of '{}' are cut from both {} and {}", name, describe(first.dtype, first.shape),
          describe(record.dtype, record.shape));
  first.slices.insert(first.slices.end(), record.slices.begin(), record.slices.end());
}

// Lists a slice under its variable's name. Returns the key for the tensor's data.
std::string declare(CheckpointIndex& index, const SavedTensor& saved) {
  if (!saved.part) return saved.name;
  const auto& [whole, slice] = *saved.part;
  const Shape shape = slice_shape(slice, whole);
  require(shape == saved.tensor.shape(), "its slice has the shape {}, but the tensor has {}", shape,
          saved.tensor.shape());
  if (shape == whole) return saved.name;
  add_record(index, saved.name, {.dtype = saved.tensor.dtype(), .shape = whole, .slices = {slice}});
  return slice_key(saved.name, slice);
}

}  // namespace

CheckpointEntries open_v2_checkpoint(const FileSystem& files, const std::string& prefix,
                                     TensorMemory memory) {
  const CheckpointIndex index = read_checkpoint_index(files, prefix);
  std::map<int64_t, std::shared_ptr<const DataFile>> shards;
  const auto piece = [&](const Record& record, TensorSlice slice) -> CheckpointEntry::Piece {
    std::shared_ptr<const DataFile>& shard = shards[record.shard];
    if (!shard) {
      shard =
          std::make_shared<DataFile>(files, shard_path(prefix, record.shard, index.shard_count));
    }
    return {std::move(slice), [shard, record, memory](DType dtype, const Shape& shape) {
              if (dtype != record.dtype || shape != record.shape) {
                fail(Code::kDataLoss, "a slice of it is stored as {}, not {}",
                     describe(record.dtype, record.shape), describe(dtype, shape));
              }
              return shard->read(record, memory);
            }};
  };

  CheckpointEntries entries;
  for (const auto& [name, record] : index.records) {
    if (name.front() == '\0') continue;
    CheckpointEntry& entry = entries[name] = {record.dtype, record.shape};
    if (record.slices.empty()) {
      entry.pieces.push_back(piece(record, TensorSlice(record.shape.dims().size())));
      if (memory == TensorMemory::kLeftInFile && record.dtype == f32 && record.shape.rank() >= 2 &&
          record.size >= Weight::kFewestElements * int64_t{sizeof(float)}) {
        entry.leave_in_file = [shard = shards[record.shard], record] {
          return shard->leave(record);
        };
      }
    }
    // A slice without data of its own leaves a gap, which is reported if it is ever read.
    for (const TensorSlice& slice : record.slices) {
      const auto stored = index.records.find(slice_key(name, slice));
      if (stored == index.records.end() || !stored->second.slices.empty()) continue;
      entry.pieces.push_back(piece(stored->second, slice));
    }
  }
  return entries;
}

void save_checkpoint(FileSystem& files, const std::string& prefix,
                     std::span<const SavedTensor> tensors,
                     std::span<const Replacement> companions) {
  CheckpointIndex index = {.shard_count = 1, .records = {}};
  std::vector<std::string_view> parts;
  std::deque<std::string> encoded;
  int64_t offset = 0;
  for (const SavedTensor& saved : tensors) {
    try {
      const Tensor& tensor = saved.tensor;
      check_storable(tensor.dtype());
      uint32_t crc = 0;
      if (tensor.dtype() == DType::kString) {
        parts.emplace_back(encoded.emplace_back(encode_strings(tensor, crc)));
      } else {
        crc = crc32c(parts.emplace_back(text_of(tensor.bytes())));
      }
      const int64_t size = std::ssize(parts.back());
      add_record(index, declare(index, saved),
                 {tensor.dtype(), tensor.shape(), 0, offset, size, mask_crc(crc)});
      offset += size;
    } catch (const std::exception&) {
      throw current_error(fmt::format("variable '{}' for checkpoint '{}'", saved.name, prefix));
    }
  }
  const StagedFile data(files, index_path(prefix));
  try {
    files.write(data.path(), parts);
  } catch (const Error&) {
    throw current_error(fmt::format("cannot write '{}'", shard_path(prefix, 0, 1)));
  }
  install_checkpoint(files, prefix, std::move(index), {&data.path(), 1}, companions);
}

void merge_checkpoints(FileSystem& files, std::span<const std::string> prefixes,
                       const std::string& merged_prefix) {
  require(!prefixes.empty(), "there are no checkpoints to merge into '{}'", merged_prefix);
  CheckpointIndex merged;
  std::vector<std::string> shards;
  for (const std::string& prefix : prefixes) {
    CheckpointIndex index = read_checkpoint_index(files, prefix);
    for (auto& [key, record] : index.records) {
      if (record.slices.empty()) record.shard += std::ssize(shards);
      add_record(merged, key, record);
    }
    for (int64_t shard = 0; shard < index.shard_count; ++shard) {
      // Opening each file finds a missing one before any has been moved.
      files.open(shards.emplace_back(shard_path(prefix, shard, index.shard_count)));
    }
  }
  install_checkpoint(files, merged_prefix, std::move(merged), shards);
  for (const std::string& prefix : prefixes) {
    attempt([&] {
      if (normal_path(prefix) != normal_path(merged_prefix)) files.remove(index_path(prefix));
    });
  }
}

}  // namespace tenon
