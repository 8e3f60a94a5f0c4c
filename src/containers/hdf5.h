// Reading the arrays and the text attributes of an HDF5 file.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/file_system.h"
#include "containers/child_process.h"
#include "tenon/tensor.h"

namespace tenon {

bool starts_hdf5(std::string_view head);

struct Hdf5Dataset {
  /// `DType::kInvalid` unless its elements are numbers.
  DType dtype = DType::kInvalid;
  Shape shape;
  /// The elements, in this machine's byte order.
  std::shared_ptr<const File> elements;

  /// Reads into the thread's `WeightArena`, if it has one.
  Tensor read() const;
};

/// What a file holds, by paths without a leading slash. The root's is empty.
struct Hdf5Contents {
  std::map<std::string, Hdf5Dataset> datasets;
  /// By a group's path and an attribute's name. One that is not text has no strings.
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> attributes;
};

/// Lists a file, but for the groups of its root whose names start with `skipped`.
///
/// The HDF5 library trusts its files: a damaged one can make it crash or loop. So it runs in a
/// child process with bounded time and memory, which reports where each array lies in the file.
/// Anything that leads to another file or to a plug-in is refused.
class Hdf5Listing {
 public:
  /// Starts the child, so that the caller can do other work meanwhile.
  Hdf5Listing(std::shared_ptr<const File> file, std::string_view skipped);

  /// Waits for the child. Call it once.
  Hdf5Contents finish();

 private:
  std::shared_ptr<const File> file_;
  ChildProcess child_;
};

}  // namespace tenon
