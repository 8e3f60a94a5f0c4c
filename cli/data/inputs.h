#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/input_file.h"
#include "interface.h"

namespace tenon::cli {

/// A file whose rows are to be fed in batches.
struct TableFile {
  std::shared_ptr<InputFile> file;
  /// The input that it was given for, if one was named.
  std::optional<Endpoint> input;
};

/// Inputs, each with its value at the same position.
struct Inputs {
  std::vector<Endpoint> endpoints;
  std::vector<Tensor> values;
  std::optional<TableFile> table;
  bool has_image = false;
};

/// Reads the arguments of --input. One without a name is for the only input that `roots` still
/// need.
Inputs read_inputs(const Interface& interface, const RunOptions& options,
                   const std::vector<core::NodeId>& roots);

/// Adds the other inputs that `roots` need, with 1 for each unknown dimension: random floats in
/// [0, 1), and zeros of any other dtype, which are valid as indices.
void make_up_inputs(const Interface& interface, const std::vector<core::NodeId>& roots,
                    Inputs& inputs);

}  // namespace tenon::cli
