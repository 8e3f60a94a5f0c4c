#include "codecs/checkpoint_index.h"

#include <protozero/pbf_writer.hpp>
#include <utility>

#include "codecs/sorted_table.h"
#include "codecs/tensor_proto.h"
#include "codecs/wire.h"
#include "tensor/shapes.h"

namespace tenon {
namespace {

namespace header_field {
enum : uint32_t { kShardCount = 1, kBigEndian = 2, kVersion = 3 };
}
namespace version_field {
enum : uint32_t { kProducer = 1, kMinConsumer = 2 };
}
namespace record_field {
enum : uint32_t { kDType = 1, kShape, kShard, kOffset, kSize, kCrc, kSlices };
}

constexpr int64_t kFormatVersion = 1;

using Record = CheckpointIndex::Record;

void check_version(std::string_view wire) {
  for (const WireField& field : WireFields(wire)) {
    if (field.number() == version_field::kMinConsumer && field.integer() > kFormatVersion) {
      fail(Code::kUnimplemented, "version {} of the format is not supported", field.integer());
    }
  }
}

int64_t decode_shard_count(std::string_view header) {
  int64_t count = 0;
  for (const WireField& field : WireFields(header)) {
    if (field.number() == header_field::kShardCount) count = field.integer();
    if (field.number() == header_field::kVersion) check_version(field.bytes());
    if (field.number() == header_field::kBigEndian && field.boolean()) {
      fail(Code::kUnimplemented, "big-endian checkpoints are not supported");
    }
  }
  return count;
}

Record decode_record(std::string_view wire) {
  Record record;
  for (const WireField& field : WireFields(wire)) {
    switch (field.number()) {
      case record_field::kDType: record.dtype = decode_dtype(field.integer()); break;
      case record_field::kShape: record.shape = decode_shape_proto(field.bytes()); break;
      case record_field::kShard: record.shard = field.integer(); break;
      case record_field::kOffset: record.offset = field.integer(); break;
      case record_field::kSize: record.size = field.integer(); break;
      case record_field::kCrc: record.masked_crc = field.fixed32(); break;
      case record_field::kSlices: record.slices.push_back(decode_slice_proto(field.bytes())); break;
      default: break;
    }
  }
  return record;
}

std::string encode_header(int64_t shard_count) {
  std::string wire;
  protozero::pbf_writer header(wire);
  header.add_int64(header_field::kShardCount, shard_count);
  protozero::pbf_writer(header, header_field::kVersion)
      .add_int64(version_field::kProducer, kFormatVersion);
  return wire;
}

std::string encode_record(const Record& record) {
  std::string wire;
  protozero::pbf_writer fields(wire);
  fields.add_enum(record_field::kDType, static_cast<int32_t>(record.dtype));
  fields.add_message(record_field::kShape, encode_shape_proto(record.shape));
  if (record.shard != 0) fields.add_int64(record_field::kShard, record.shard);
  if (record.offset != 0) fields.add_int64(record_field::kOffset, record.offset);
  if (record.size != 0) fields.add_int64(record_field::kSize, record.size);
  if (record.masked_crc != 0) fields.add_fixed32(record_field::kCrc, record.masked_crc);
  for (const TensorSlice& slice : record.slices) {
    fields.add_message(record_field::kSlices, encode_slice_proto(slice));
  }
  return wire;
}

}  // namespace

std::string index_path(const std::string& prefix) { return prefix + ".index"; }

std::string shard_path(const std::string& prefix, int64_t shard, int64_t shard_count) {
  return fmt::format("{}.data-{:05}-of-{:05}", prefix, shard, shard_count);
}

CheckpointIndex read_checkpoint_index(const FileSystem& files, const std::string& prefix) {
  std::unique_ptr<File> file = files.open(index_path(prefix));
  try {
    CheckpointIndex index;
    SortedTable(std::move(file)).for_each([&](std::string_view key, std::string_view value) {
      if (key.empty()) {
        index.shard_count = decode_shard_count(value);
      } else {
        index.records.emplace(key, decode_record(value));
      }
    });
    // Shards are numbered with 32 bits.
    if (index.shard_count <= 0 || !std::in_range<int32_t>(index.shard_count)) {
      fail(Code::kDataLoss, "the file is damaged: it counts {} data files", index.shard_count);
    }
    return index;
  } catch (const std::exception&) {
    throw current_error(fmt::format("checkpoint index '{}'", index_path(prefix)));
  }
}

void write_checkpoint_index(FileSystem& files, const std::string& prefix,
                            const CheckpointIndex& index) {
  std::map<std::string, std::string> entries = {{"", encode_header(index.shard_count)}};
  for (const auto& [key, record] : index.records) entries.emplace(key, encode_record(record));
  const std::string table = encode_sorted_table(entries);
  const std::string_view parts[] = {table};
  files.write(index_path(prefix), parts);
}

}  // namespace tenon
