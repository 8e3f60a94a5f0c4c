#include "codecs/checkpoint_v1.h"

#include <map>
#include <memory>
#include <utility>

#include "codecs/byte_cursor.h"
#include "codecs/sorted_table.h"
#include "codecs/tensor_proto.h"
#include "codecs/wire.h"
#include "codecs/wire_writer.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

namespace value_field {
enum : uint32_t { kListing = 1, kData = 2 };
}
namespace listing_field {
enum : uint32_t { kVariable = 1, kVersions };
}
namespace variable_field {
enum : uint32_t { kName = 1, kShape, kDType, kSlice };
}
namespace data_field {
enum : uint32_t { kName = 1, kSlice, kTensor };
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

/// A TensorProto with only the list of values, which is the one form that TensorFlow reads here.
std::string encode_listed_values(const Tensor& tensor) {
  WireWriter proto;
  const auto as_they_are = [&](uint32_t field) {
    const std::span bytes = tensor.bytes();
    return proto.bytes(field, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}).take();
  };
  const auto as_varints = [&](uint32_t field, const Tensor& integers) {
    std::string packed;
    for (const int64_t value : to_ints(integers)) append_varint(packed, value);
    return proto.bytes(field, packed).take();
  };
  enum : uint32_t { kFloat = 5, kDouble, kInt, kString, kComplex, kInt64, kBool, kDComplex, kHalf };
  switch (tensor.dtype()) {
    case DType::kFloat32: return as_they_are(kFloat);
    case DType::kFloat64: return as_they_are(kDouble);
    case DType::kComplex64: return as_they_are(kComplex);
    case DType::kComplex128: return as_they_are(kDComplex);
    case DType::kBool: return as_they_are(kBool);
    case DType::kInt8:
    case DType::kUInt8:
    case DType::kInt16:
    case DType::kUInt16:
    case DType::kInt32: return as_varints(kInt, tensor);
    case DType::kInt64: return as_varints(kInt64, tensor);
    case DType::kFloat16:
    case DType::kBFloat16:
      return as_varints(kHalf, reinterpret(tensor, DType::kUInt16, tensor.shape()));
    case DType::kString:
      for (const std::string& text : tensor.values<std::string>()) proto.bytes(kString, text);
      return proto.take();
    default: fail(Code::kUnimplemented, "a V1 checkpoint cannot hold {}", tensor.dtype());
  }
}

}  // namespace

std::string encode_v1_checkpoint(std::span<const SavedTensor> tensors) {
  struct Listed {
    DType dtype;
    Shape shape;
    WireWriter slices = {};
  };
  std::map<std::string, Listed> variables;
  std::map<std::string, std::string> entries;
  for (const auto& [name, tensor, part] : tensors) {
    const auto [whole, slice] =
        part.value_or(SliceSpec{tensor.shape(), TensorSlice(tensor.rank())});
    merge(slice_shape(slice, whole), tensor.shape(), "the shapes of a slice and of its tensor");
    Listed& listed = variables.try_emplace(name, Listed{tensor.dtype(), whole}).first->second;
    require(listed.dtype == tensor.dtype() && listed.shape == whole,
            "the variable '{}' is given as both {} and {}", name,
            describe(listed.dtype, listed.shape), describe(tensor.dtype(), whole));
    listed.slices.bytes(variable_field::kSlice, encode_slice_proto(slice));
    const std::string data = WireWriter()
                                 .bytes(data_field::kName, name)
                                 .bytes(data_field::kSlice, encode_slice_proto(slice))
                                 .bytes(data_field::kTensor, encode_listed_values(tensor))
                                 .take();
    const bool is_new =
        entries.emplace(slice_key(name, slice), WireWriter().bytes(value_field::kData, data).take())
            .second;
    require(is_new, "the variable '{}' is given twice", name);
  }
  WireWriter listing;
  for (auto& [name, listed] : variables) {
    listing.bytes(listing_field::kVariable,
                  WireWriter()
                      .bytes(variable_field::kName, name)
                      .bytes(variable_field::kShape, encode_shape_proto(listed.shape))
                      .integer(variable_field::kDType, static_cast<int64_t>(listed.dtype))
                      .fields(listed.slices.take())
                      .take());
  }
  constexpr uint32_t kProducer = 1;
  listing.bytes(listing_field::kVersions, WireWriter().integer(kProducer, 1).take());
  entries[""] = WireWriter().bytes(value_field::kListing, listing.take()).take();
  return encode_sorted_table(entries);
}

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
