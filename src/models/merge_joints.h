// Pairing the inputs and outputs of the models that are merged.
#pragma once

#include <span>
#include <string>

#include "models/merge_models.h"

namespace tenon::core {

/// An output and an input, by their keys or their tensors' names.
struct Connection {
  std::string output;
  std::string input;
};

/// Pairs those that `connections` name, then those whose keys agree, then those for which dtypes
/// and shapes leave one choice. Throws if an input is left over or does not fit, or if a connection
/// serves no two parts.
Joints find_joints(std::span<const ModelPart> parts, std::span<const Connection> connections);

/// For an ensemble: drops the outputs that are not floating-point, and puts each part's entries in
/// the order of their partners in the first part. Partners have the same key, or else are the only
/// ones left whose dtypes and shapes fit. Throws if an entry has none.
void align_signatures(std::span<ModelPart> parts);

}  // namespace tenon::core
