#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace tenon::core {

/// One input or output of a signature. A sparse or ragged entry gives one of these for each
/// component.
struct SignatureEntry {
  std::string key;
  std::string tensor;
  DType dtype = DType::kInvalid;
  Shape shape = Shape::unknown();
};

/// Entries are sorted by key.
struct Signature {
  std::vector<SignatureEntry> inputs;
  std::vector<SignatureEntry> outputs;
};

/// A SignatureDef. `graph` supplies the dtypes and shapes that it leaves out.
///
/// A sparse entry `x` gives `x.indices`, `x.values` and `x.dense_shape`; a ragged one gives
/// `x.values`, `x.row_splits_0` and so on; any other composite gives `x.0`, `x.1` and so on.
Signature decode_signature_def(std::string_view wire, const Graph& graph);

/// A SignatureDef. `original` is the one that the signature was decoded from, or empty. Its sparse
/// and composite entries are written again where the signature still has all their components.
std::string encode_signature_def(const Signature& signature, std::string_view original);

}  // namespace tenon::core
