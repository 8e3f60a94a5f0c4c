#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/file_system.h"
#include "codecs/checkpoint_slice.h"
#include "tenon/tensor.h"

namespace tenon {

class Weight;

/// A tensor in a checkpoint.
struct CheckpointEntry {
  /// A slice that is stored by itself. Only a partitioned variable has more than one.
  struct Piece {
    TensorSlice slice;
    std::function<Tensor(DType dtype, const Shape& shape)> load;
  };

  DType dtype = DType::kInvalid;
  Shape shape = {};
  std::vector<Piece> pieces = {};
  /// If set, checks the tensor and gives a weight that leaves its elements in the file.
  std::function<std::shared_ptr<Weight>()> leave_in_file = {};
};

using CheckpointEntries = std::map<std::string, CheckpointEntry, std::less<>>;

/// What a tensor that was read from a checkpoint lies in.
enum class TensorMemory : uint8_t {
  kOwn,
  /// The pages of the file, for a large tensor of a V2 checkpoint. The file must then never change.
  kMapped,
  /// As `kOwn`, but a large float32 matrix or filter has `CheckpointEntry::leave_in_file`.
  kLeftInFile,
};

/// Reads a checkpoint of either of TensorFlow's formats. It keeps its files open, and may be read
/// from many threads. Errors name the file and the variable.
class Checkpoint {
 public:
  /// `prefix` is what comes before ".index" in a V2 checkpoint. For a V1 checkpoint it is the file,
  /// or a pattern for the shards' names, such as "model-?????-of-00004".
  Checkpoint(const FileSystem& files, std::string prefix, TensorMemory memory = TensorMemory::kOwn);

  const CheckpointEntries& entries() const { return entries_; }
  /// Throws `Code::kNotFound` if there is none of that name.
  const CheckpointEntry& entry(std::string_view name) const;

  /// Throws `Code::kDataLoss` if the data is damaged.
  Tensor read(std::string_view name) const;
  Tensor read(std::string_view name, const TensorSlice& slice) const;

 private:
  std::string prefix_;
  CheckpointEntries entries_;
};

/// Whether `prefix` names a V2 index, or files that end as V1 checkpoints do.
bool is_checkpoint(const FileSystem& files, const std::string& prefix);

/// Every path that opening the checkpoint looks at, as `confined_files` needs them.
std::vector<std::string> checkpoint_paths(const FileSystem& files, const std::string& prefix);

}  // namespace tenon
