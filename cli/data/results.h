// A run's results, as files.
#pragma once

#include <string>
#include <vector>

#include "arguments.h"
#include "tenon/tensor.h"

namespace tenon::cli {

/// Tensors, each with its name at the same position.
struct Results {
  std::vector<std::string> names;
  std::vector<Tensor> values;

  void add(std::string name, Tensor value) {
    names.push_back(std::move(name));
    values.push_back(std::move(value));
  }
};

/// Whether `ending` is ".png" or a JPEG's.
bool is_image_ending(const std::string& ending);

/// Throws unless the ending of `path` names a format that can hold this many outputs.
void check_destination(const std::string& path, size_t output_count);

void save_results(const std::string& path, const Results& results, const PixelOptions& pixels);

// In these, the first dimension of every tensor counts the rows.

/// A column for each element of a row: "y" for a single one, else "y_0", "y_1" and so on.
std::string csv_header(const Results& results);
std::string csv_rows(const Results& results);
/// An object for each row, each but the last followed by `separator`.
std::string json_rows(const Results& results, std::string_view separator);

}  // namespace tenon::cli
