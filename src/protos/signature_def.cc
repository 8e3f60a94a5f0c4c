#include "protos/signature_def.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "codecs/tensor_proto.h"
#include "codecs/wire_writer.h"

namespace tenon::core {
namespace {

namespace signature_def_field {
enum : uint32_t { kInput = 1, kOutput = 2, kMethod = 3, kDefault = 4 };
}
namespace info_field {
enum : uint32_t { kName = 1, kDType = 2, kShape = 3, kSparse = 4, kComposite = 5 };
}
namespace sparse_field {
enum : uint32_t { kValues = 1, kIndices = 2, kDenseShape = 3 };
}
namespace composite_field {
enum : uint32_t { kTypeSpec = 1, kComponent = 2, kTypeSpecClass = 1 };
}

enum class CompositeKind : int64_t { kOther = 0, kSparse = 1, kRagged = 3 };

using Entries = std::vector<SignatureEntry>;

SignatureEntry decode_dense(std::string key, std::string_view info) {
  SignatureEntry entry{.key = std::move(key), .tensor = {}};
  for (const WireField& field : WireFields(info)) {
    switch (field.tag()) {
      case bytes_tag(info_field::kName): entry.tensor = field.bytes(); break;
      case varint_tag(info_field::kDType): entry.dtype = decode_dtype(field.integer()); break;
      case bytes_tag(info_field::kShape): entry.shape = decode_shape_proto(field.bytes()); break;
      default: break;
    }
  }
  return entry;
}

void add_sparse(const SignatureEntry& whole, std::string_view sparse, Entries& entries) {
  const auto add = [&](const char* part, uint32_t number, DType dtype, Shape shape) {
    entries.push_back(
        {whole.key + part, std::string(find_bytes(sparse, number)), dtype, std::move(shape)});
  };
  const int64_t rank = whole.shape.has_rank() ? whole.shape.rank() : kUnknown;
  add(".indices", sparse_field::kIndices, DType::kInt64, {kUnknown, rank});
  add(".values", sparse_field::kValues, whole.dtype, {kUnknown});
  add(".dense_shape", sparse_field::kDenseShape, DType::kInt64, {rank});
}

std::string component_name(CompositeKind kind, size_t position) {
  constexpr std::array kSparseNames{"indices", "values", "dense_shape"};
  if (kind == CompositeKind::kSparse && position < kSparseNames.size()) {
    return kSparseNames[position];
  }
  if (kind != CompositeKind::kRagged) return std::to_string(position);
  return position == 0 ? "values" : fmt::format("row_splits_{}", position - 1);
}

void add_composite(std::string_view key, std::string_view composite, Entries& entries) {
  CompositeKind kind = CompositeKind::kOther;
  for (const WireField& field : WireFields(find_bytes(composite, composite_field::kTypeSpec))) {
    if (field.tag() == varint_tag(composite_field::kTypeSpecClass)) {
      kind = static_cast<CompositeKind>(field.integer());
    }
  }
  size_t position = 0;
  for_each_bytes(composite, composite_field::kComponent, [&](std::string_view info) {
    entries.push_back(
        decode_dense(fmt::format("{}.{}", key, component_name(kind, position++)), info));
  });
}

/// Fills in what a signature that was put together by hand leaves out.
void complete(SignatureEntry& entry, const Graph& graph) {
  const TensorName name = parse_tensor_name(entry.tensor);
  const NodeId id = graph.find(name.node);
  if (id == kNoNode || entry.dtype != DType::kInvalid) return;
  entry.dtype = graph.dtype_of({id, name.index});
  if (!entry.shape.has_rank()) entry.shape = declared_shape(graph[id]);
}

/// Says whether the entry has components.
bool add_entry(std::string_view wire, Entries& entries) {
  const auto [key, info] = decode_map_entry(wire);
  SignatureEntry whole = decode_dense(std::string(key), info);
  if (const auto sparse = find_bytes(info, info_field::kSparse); !sparse.empty()) {
    add_sparse(whole, sparse, entries);
  } else if (const auto parts = find_bytes(info, info_field::kComposite); !parts.empty()) {
    add_composite(key, parts, entries);
  } else {
    entries.push_back(std::move(whole));
    return false;
  }
  return true;
}

Entries decode_entries(std::string_view signature, uint32_t number, const Graph& graph) {
  Entries entries;
  for_each_bytes(signature, number, [&](std::string_view wire) { add_entry(wire, entries); });
  for (SignatureEntry& entry : entries) complete(entry, graph);
  std::ranges::sort(entries, {}, &SignatureEntry::key);
  return entries;
}

/// TensorFlow 2 needs a tensor's index, dtype and shape. An entry without a dtype may name an op.
std::string encode_dense(const SignatureEntry& entry) {
  const TensorName name = parse_tensor_name(entry.tensor);
  const bool may_be_op = entry.dtype == DType::kInvalid;
  return WireWriter()
      .bytes(info_field::kName,
             may_be_op ? entry.tensor : fmt::format("{}:{}", name.node, name.index))
      .integer(info_field::kDType, static_cast<int64_t>(entry.dtype))
      .bytes(info_field::kShape, encode_shape_proto(entry.shape))
      .take();
}

void encode_entries(WireWriter& wire, uint32_t number, Entries entries, std::string_view original) {
  for_each_bytes(original, number, [&](std::string_view entry) {
    Entries parts;
    if (!add_entry(entry, parts)) return;
    Entries others = entries;
    std::erase_if(others, [&](const SignatureEntry& other) {
      const auto part = std::ranges::find(parts, other.key, &SignatureEntry::key);
      return part != parts.end() && part->tensor == other.tensor;
    });
    if (others.size() + parts.size() != entries.size()) return;
    wire.bytes(number, entry);
    entries = std::move(others);
  });
  for (const SignatureEntry& entry : entries)
    wire.map_entry(number, entry.key, encode_dense(entry));
}

}  // namespace

Signature decode_signature_def(std::string_view wire, const Graph& graph) {
  return {decode_entries(wire, signature_def_field::kInput, graph),
          decode_entries(wire, signature_def_field::kOutput, graph)};
}

std::string encode_signature_def(const Signature& signature, std::string_view original) {
  WireWriter wire;
  encode_entries(wire, signature_def_field::kInput, signature.inputs, original);
  encode_entries(wire, signature_def_field::kOutput, signature.outputs, original);
  // TensorFlow Serving wants to be told how a signature is called.
  wire.bytes(signature_def_field::kMethod,
             original.empty() ? "tensorflow/serving/predict"
                              : find_bytes(original, signature_def_field::kMethod));
  for_each_bytes(original, signature_def_field::kDefault, [&](std::string_view entry) {
    const auto& inputs = signature.inputs;
    if (std::ranges::find(inputs, decode_map_entry(entry).key, &SignatureEntry::key) !=
        inputs.end()) {
      wire.bytes(signature_def_field::kDefault, entry);
    }
  });
  return wire.take();
}

}  // namespace tenon::core
