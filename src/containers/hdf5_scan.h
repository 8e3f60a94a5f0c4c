// The only code that calls the HDF5 library, and the report that it writes for `list_hdf5`.
#pragma once

#include <span>
#include <string_view>

#include "base/function_ref.h"
#include "base/integers.h"

namespace tenon {

/// A report is a list of records, each of which starts with one of these. A number is an int64, and
/// a text is its length and then its bytes.
enum class Hdf5Record : uint8_t {
  /// The group's path, the name, a count, and that many texts.
  kAttribute,
  /// The path, the dtype, the rank and the sizes. Then the elements' offset in the file, or -1 and
  /// the elements as a text.
  kDataset,
  /// An error's code and message. It ends the report.
  kError,
  kEnd,
};

/// Gives `write` the report on a file's bytes, a piece at a time. For a process that ends after it.
void scan_hdf5(std::span<const std::byte> image, std::string_view skipped,
               FunctionRef<void(std::string_view)> write);

}  // namespace tenon
