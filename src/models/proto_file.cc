#include "models/proto_file.h"

#include <algorithm>
#include <cctype>

#include "base/fail.h"
#include "codecs/text_encoding.h"
#include "codecs/text_format.h"
#include "codecs/wire.h"
#include "models/foreign_files.h"
#include "tensor/tensors.h"

namespace tenon::core {
namespace {

/// Whether the first node (1) has a name (1) and an op (2) that reads as one.
bool starts_graph(std::string_view wire) {
  const std::string_view node = peek_bytes(wire, 1);
  const std::string_view op = peek_bytes(node, 2);
  return !peek_bytes(node, 1).empty() && !op.empty() &&
         std::all_of(op.begin(), op.end(), [](unsigned char c) { return std::isprint(c) != 0; });
}

}  // namespace

// A MetaGraph holds its graph in field 2, and a SavedModel holds its MetaGraphs there too.
std::optional<ModelFormat> binary_format(std::string_view wire) {
  for (const ModelFormat format :
       {ModelFormat::kGraphDef, ModelFormat::kMetaGraph, ModelFormat::kSavedModel}) {
    if (starts_graph(wire)) return format;
    wire = peek_bytes(wire, 2);
  }
  return std::nullopt;
}

ProtoFile::ProtoFile(const FileSystem& files, const std::string& path) : file_(files.open(path)) {
  // An archive may be far larger than memory, so its start is looked at first.
  const std::string head = read_head(*file_);
  if (!binary_format(head)) refuse_foreign_content(path, head);

  content_ = uninitialized(DType::kUInt8, {file_->size()});
  file_->read_at(0, content_.bytes());
  if (const std::optional<ModelFormat> format = binary_format(wire())) {
    format_ = *format;
  } else {
    transcode(files, path);
  }
}

std::string_view ProtoFile::wire() const {
  if (transcoded_) return *transcoded_;
  return {storage<char>(content_), static_cast<size_t>(content_.size())};
}

void ProtoFile::transcode(const FileSystem& files, const std::string& path) {
  constexpr const MessageType* kTypes[] = {&kGraphDefType, &kMetaGraphDefType, &kSavedModelType,
                                           &kCheckpointStateType};
  std::string storage;
  const std::string_view text = as_utf8(wire(), storage);
  const MessageType* type = guess_text_type(text, kTypes);
  if (type == nullptr) refuse_unknown_file(files, path);
  if (type == &kCheckpointStateType) refuse_checkpoint_as_model(files, path);
  if (type == &kMetaGraphDefType) format_ = ModelFormat::kMetaGraph;
  if (type == &kSavedModelType) format_ = ModelFormat::kSavedModel;
  try {
    transcoded_ = text_to_wire(text, *type);
  } catch (const std::exception&) {
    throw current_error(fmt::format("'{}'", path));
  }
  content_ = {};
}

}  // namespace tenon::core
