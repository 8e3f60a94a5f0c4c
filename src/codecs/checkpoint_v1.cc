#include "codecs/checkpoint_v1.h"

#include <memory>
#include <utility>

#include "codecs/sorted_table.h"
#include "codecs/tensor_proto.h"
#include "codecs/wire.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

namespace value_field {
enum : uint32_t { kListing = 1, kData = 2 };
}
namespace listing_field {
enum : uint32_t { kVariable = 1 };
}
namespace variable_field {
enum : uint32_t { kName = 1, kShape, kDType, kSlice };
}
namespace data_field {
enum : uint32_t { kTensor = 3 };
}

struct Shard {
  std::string path;
  SortedTable table;

  Tensor read(const std::string& key, DType dtype, const Shape& shape) const {
    try {
      Tensor tensor;
      const bool found = table.find(key, [&](std::string_view /*key*/, std::string_view value) {
        const std::string_view data = find_bytes(value, value_field::kData);
        // Every element takes a byte at least, so a damaged shape cannot exhaust memory.
        if (shape.element_count() > std::ssize(data)) {
          fail(Code::kDataLoss, "its {} bytes are too few for the shape {}", data.size(), shape);
        }
        tensor = decode_tensor_proto(find_bytes(data, data_field::kTensor), dtype, shape);
      });
      if (!found) fail(Code::kDataLoss, "it lists the variable but has no data for it");
      return tensor;
    } catch (const std::exception&) {
      throw current_error(fmt::format("file '{}'", path));
    }
  }
};

void add_variable(CheckpointEntries& entries, const std::shared_ptr<const Shard>& shard,
                  std::string_view wire) {
  // The slices share the name, which a copy for each could make far larger than the file.
  const auto name = std::make_shared<const std::string>(find_bytes(wire, variable_field::kName));
  CheckpointEntry listed = {.shape = decode_shape_proto(find_bytes(wire, variable_field::kShape))};
  for (const WireField& field : WireFields(wire)) {
    if (field.number() == variable_field::kDType) listed.dtype = decode_dtype(field.integer());
  }
  CheckpointEntry& entry = entries.emplace(*name, listed).first->second;
  require(entry.dtype == listed.dtype && entry.shape == listed.shape,
          "the variable '{}' is {}, but {} in another file", *name,
          describe(listed.dtype, listed.shape), describe(entry.dtype, entry.shape));

  for_each_bytes(wire, variable_field::kSlice, [&](std::string_view message) {
    TensorSlice slice = decode_slice_proto(message);
    auto load = [shard, name, slice](DType dtype, const Shape& shape) {
      return shard->read(slice_key(*name, slice), dtype, shape);
    };
    entry.pieces.push_back({std::move(slice), std::move(load)});
  });
}

}  // namespace

CheckpointEntries open_v1_checkpoint(const FileSystem& files, std::span<const std::string> paths) {
  CheckpointEntries entries;
  for (const std::string& path : paths) {
    std::unique_ptr<File> file = files.open(path);
    try {
      const auto shard = std::make_shared<const Shard>(Shard{path, SortedTable(std::move(file))});
      const auto add = [&](std::string_view wire) { add_variable(entries, shard, wire); };
      const bool found =
          shard->table.find("", [&](std::string_view /*key*/, std::string_view value) {
            for_each_bytes(find_bytes(value, value_field::kListing), listing_field::kVariable, add);
          });
      if (!found) fail(Code::kDataLoss, "the file is damaged: it has no list of variables");
    } catch (const std::exception&) {
      throw current_error(fmt::format("checkpoint '{}'", path));
    }
  }
  return entries;
}

}  // namespace tenon
