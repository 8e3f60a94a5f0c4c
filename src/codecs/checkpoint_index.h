// The index file of a V2 checkpoint, which says where in the data files each tensor is.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/file_system.h"
#include "codecs/checkpoint_slice.h"
#include "tenon/dtype.h"

namespace tenon {

struct CheckpointIndex {
  struct Record {
    DType dtype = DType::kInvalid;
    Shape shape = {};
    int64_t shard = 0;
    int64_t offset = 0;
    int64_t size = 0;
    uint32_t masked_crc = 0;
    /// If there are any, the data is not here but in a record under the `slice_key` of each.
    std::vector<TensorSlice> slices = {};
  };

  int64_t shard_count = 0;
  std::map<std::string, Record> records;
};

std::string index_path(const std::string& prefix);
std::string shard_path(const std::string& prefix, int64_t shard, int64_t shard_count);

CheckpointIndex read_checkpoint_index(const FileSystem& files, const std::string& prefix);
void write_checkpoint_index(FileSystem& files, const std::string& prefix,
                            const CheckpointIndex& index);

}  // namespace tenon
