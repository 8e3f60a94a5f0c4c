// NumPy's file format for named arrays: a zip archive of .npy files.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/zip.h"
#include "tenon/tensor.h"

namespace tenon {

/// Decodes an array only when it is asked for. The bytes must outlive the reader.
class NpzReader {
 public:
  explicit NpzReader(std::string_view bytes);

  /// In the archive's order, without ".npy".
  const std::vector<std::string>& names() const { return names_; }
  /// The array called `names()[index]`.
  Tensor read(size_t index) const;

 private:
  ZipReader archive_;
  std::vector<std::string> names_;
};

/// An uncompressed archive in which `numpy.load` finds each tensor under the name beside it.
std::string encode_npz(std::span<const std::string> names, std::span<const Tensor> tensors);

}  // namespace tenon
