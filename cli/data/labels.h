#pragma once

#include <string>
#include <vector>

#include "data/results.h"

namespace tenon::cli {

/// The names of a classifier's classes.
class Labels {
 public:
  /// Reads a file that has a name on each line.
  Labels(const std::string& path, const TextOptions& options);

  /// Whether the last dimension of `output` has a score for each class.
  bool fit(const Tensor& output) const;
  /// Throws unless they fit one of the results.
  void require_fit(const Results& results) const;

  /// Each has the shape of the scores, but for its last dimension.
  struct Top {
    Tensor labels;
    Tensor scores;
  };
  /// The `count` best classes, the best first.
  Top top(const Tensor& scores, int64_t count) const;

 private:
  std::string path_;
  std::vector<std::string> names_;
};

}  // namespace tenon::cli
