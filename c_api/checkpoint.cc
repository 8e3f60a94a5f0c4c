// The checkpoint reader.
#include "codecs/checkpoint.h"

#include <algorithm>
#include <vector>

#include "base/disk.h"
#include "base/paths.h"
#include "c_api/boundary.h"
#include "tensor/shapes.h"
#include "tensorflow/c/c_api_experimental.h"

using namespace tenon;
using namespace tenon::c_api;

struct TF_CheckpointReader {
  explicit TF_CheckpointReader(std::string_view prefix) : checkpoint(*disk(), local_path(prefix)) {
    for (const auto& [name, entry] : checkpoint.entries()) names.push_back(name.c_str());
  }

  Checkpoint checkpoint;
  std::vector<const char*> names;
};

namespace {

const CheckpointEntry& entry_of(const TF_CheckpointReader* reader, const char* name) {
  return deref(reader, "the reader").checkpoint.entry(text_of(name, "the name"));
}

}  // namespace

TF_CheckpointReader* TF_NewCheckpointReader(const char* prefix, TF_Status* status) {
  return guard(status, [&] { return new TF_CheckpointReader(text_of(prefix, "the prefix")); });
}

void TF_DeleteCheckpointReader(TF_CheckpointReader* reader) { delete reader; }

int TF_CheckpointReaderSize(TF_CheckpointReader* reader) {
  return reader ? static_cast<int>(reader->names.size()) : 0;
}

const char* TF_CheckpointReaderGetVariable(TF_CheckpointReader* reader, int index) {
  return index >= 0 && index < TF_CheckpointReaderSize(reader) ? reader->names[index] : "";
}

int TF_CheckpointReaderHasTensor(TF_CheckpointReader* reader, const char* name) {
  return reader && name && reader->checkpoint.entries().contains(name);
}

TF_DataType TF_CheckpointReaderGetVariableDataType(TF_CheckpointReader* reader, const char* name) {
  return guard(nullptr, [&] { return from_dtype(entry_of(reader, name).dtype); });
}

int TF_CheckpointReaderGetVariableNumDims(TF_CheckpointReader* reader, const char* name) {
  return guard(nullptr, -1, [&] { return entry_of(reader, name).shape.rank(); });
}

void TF_CheckpointReaderGetVariableShape(TF_CheckpointReader* reader, const char* name,
                                         int64_t* dims, int num_dims, TF_Status* status) {
  guard(status, [&] {
    const Shape& shape = entry_of(reader, name).shape;
    require(shape.rank() == num_dims, "'{}' has the shape {}, whose rank is not {}", name, shape,
            num_dims);
    std::ranges::copy(shape, array_of(dims, num_dims, "dimensions").begin());
  });
}

TF_Tensor* TF_CheckpointReaderGetTensor(TF_CheckpointReader* reader, const char* name,
                                        TF_Status* status) {
  return guard(status, [&] {
    return from_tensor(deref(reader, "the reader").checkpoint.read(text_of(name, "the name")));
  });
}
