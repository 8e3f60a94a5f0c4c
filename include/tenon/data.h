// Reading TFRecord files, plain or compressed with gzip or zlib. Every failure is an `Error` that
// names the file and the record.
//
//   ExampleReader reader({"train.tfrecord"}, {.features = {{"ids", {-1}}, {"label", {}}}});
//   while (const auto batch = reader.next()) train(batch->at("ids"), batch->at("label"));
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tenon/tensor.h"

namespace tenon {

struct RecordOptions {
  /// Each record is drawn at random from this many that were read ahead. With 0 they keep their
  /// order.
  std::int64_t shuffle = 0;
  /// Makes the shuffled order repeatable.
  std::optional<std::int64_t> seed = {};
};

/// The records of some files, one file after another, read once. One thread may use it at a time.
class RecordFiles {
 public:
  explicit RecordFiles(std::vector<std::string> paths, const RecordOptions& options = {});

  /// The next record's bytes, or nothing at the end.
  std::optional<std::string> next();

 private:
  friend class ExampleReader;
  class Impl;

  std::shared_ptr<Impl> impl_;
};

struct ExampleOptions {
  std::int64_t batch_size = 32;
  /// The features to read, with their shapes in one example. A first size of -1 may vary, and is
  /// padded to the longest in the batch with zeros or empty strings. If empty, the features of the
  /// first record are read, as lists that keep their length.
  std::map<std::string, Shape> features = {};
  /// Whether to leave out a last batch that is not full.
  bool drop_remainder = false;
  RecordOptions order = {};
};

/// Batches of the `tf.Example`s in some files, read once. One thread may use it at a time.
class ExampleReader {
 public:
  explicit ExampleReader(std::vector<std::string> paths, const ExampleOptions& options = {});

  /// Each feature as int64, float32 or strings, with the batch as its first axis. Nothing at the
  /// end.
  std::optional<std::map<std::string, Tensor>> next();

 private:
  class Impl;

  std::shared_ptr<Impl> impl_;
};

}  // namespace tenon
