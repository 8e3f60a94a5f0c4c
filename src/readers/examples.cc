// The public readers of TFRecord files.
#include <algorithm>
#include <random>
#include <utility>

#include "base/disk.h"
#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"
#include "codecs/example_features.h"
#include "codecs/tfrecord.h"
#include "tenon/data.h"
#include "tensor/tensors.h"

namespace tenon {

class RecordFiles::Impl {
 public:
  struct Record {
    std::string bytes;
    size_t file = 0;
    int64_t number = 0;
  };

  Impl(std::vector<std::string> paths, const RecordOptions& options)
      : paths_(std::move(paths)),
        capacity_(std::max<int64_t>(options.shuffle, 1)),
        random_(options.seed ? *options.seed : std::random_device()()) {
    require(!paths_.empty(), "no file was given");
    require(options.shuffle >= 0, "shuffle must be at least 0, not {}", options.shuffle);
    // A misspelt name should not wait until hours of training have reached it.
    for (const std::string& path : paths_) disk()->open(path);
  }

  std::optional<Record> next() {
    while (std::ssize(ahead_) < capacity_ && read_ahead()) {
      check_allocation(bytes_ahead_, 1, "the records to shuffle");
    }
    if (ahead_.empty()) return std::nullopt;
    // The standard's distributions differ between libraries, and the engine does not.
    std::swap(ahead_[random_() % ahead_.size()], ahead_.back());
    Record record = std::move(ahead_.back());
    ahead_.pop_back();
    bytes_ahead_ -= size_of(record);
    return record;
  }

  std::string describe(const Record& record) const {
    return fmt::format("'{}': record {}", paths_[record.file], record.number);
  }

 private:
  static int64_t size_of(const Record& record) {
    return std::ssize(record.bytes) + static_cast<int64_t>(sizeof record);
  }

  bool read_ahead() try {
    for (; file_ < paths_.size(); ++file_, reader_.reset()) {
      if (!reader_) reader_.emplace(disk()->open(paths_[file_]));
      std::string bytes;
      if (!reader_->read(bytes)) continue;
      bytes_ahead_ +=
          size_of(ahead_.emplace_back(Record{std::move(bytes), file_, reader_->count()}));
      return true;
    }
    return false;
  } catch (const std::exception&) {
    throw current_error(fmt::format("'{}'", paths_[file_]));
  }

  std::vector<std::string> paths_;
  int64_t capacity_;
  std::mt19937_64 random_;
  size_t file_ = 0;
  std::optional<RecordReader> reader_;
  std::vector<Record> ahead_;
  int64_t bytes_ahead_ = 0;
};

RecordFiles::RecordFiles(std::vector<std::string> paths, const RecordOptions& options)
    : impl_(std::make_shared<Impl>(std::move(paths), options)) {}

std::optional<std::string> RecordFiles::next() {
  std::optional<Impl::Record> record = impl_->next();
  return record ? std::optional(std::move(record->bytes)) : std::nullopt;
}

class ExampleReader::Impl {
 public:
  Impl(std::vector<std::string> paths, const ExampleOptions& options)
      : files_(std::move(paths), options.order), options_(options) {
    require(options.batch_size > 0, "batch_size must be above 0, not {}", options.batch_size);
    for (const auto& [name, shape] : options.features) {
      require(shape.has_rank() && (shape.rank() == 0 || subshape(shape, 1).element_count() > 0),
              "the shape of the feature '{}' is {}, but sizes after the first must be above 0",
              name, shape);
      columns_[name].shape = shape;
    }
  }

  std::optional<std::map<std::string, Tensor>> next() {
    for (auto& [name, column] : columns_) column.rows.clear();
    int64_t count = 0;
    for (; count < options_.batch_size; ++count) {
      const auto record = files_.next();
      if (!record) break;
      try {
        add(read_features(record->bytes));
      } catch (const Error&) {
        throw current_error(files_.describe(*record));
      }
    }
    if (count == 0 || (options_.drop_remainder && count < options_.batch_size)) return std::nullopt;
    std::map<std::string, Tensor> batch;
    for (const auto& [name, column] : columns_) batch.emplace(name, stacked(name, column));
    return batch;
  }

 private:
  struct Column {
    Shape shape;
    /// Invalid until a record has shown it.
    DType dtype = DType::kInvalid;
    /// Flat, and invalid for a feature that holds no list.
    std::vector<Tensor> rows;

    bool is_padded() const { return shape.rank() > 0 && shape[0] == kUnknown; }
    /// The elements for each index of the first axis, if that varies, and else all of them.
    int64_t unit() const { return subshape(shape, is_padded() ? 1 : 0).element_count(); }
  };

  static int64_t length_of(const Tensor& row) { return row.is_valid() ? row.size() : 0; }

  void add(const FeatureMap& features) {
    if (columns_.empty()) {
      require(!features.empty(), "it has no features");
      for (const auto& [name, feature] : features) {
        columns_[std::string(name)].shape = {length_of(feature_values(feature))};
      }
    }
    for (auto& [name, column] : columns_) {
      const auto found = features.find(name);
      if (found == features.end()) {
        std::vector<std::string> names;
        for (const auto& [other, feature] : features) names.emplace_back(other);
        fail("it has no feature '{}'; it has {}", name,
             names.empty() ? "none" : quoted_list(names));
      }
      add(name, feature_values(found->second), column);
    }
  }

  void add(const std::string& name, Tensor row, Column& column) const {
    if (row.is_valid() && column.dtype == DType::kInvalid) column.dtype = row.dtype();
    require(!row.is_valid() || row.dtype() == column.dtype,
            "its feature '{}' holds {}, but an earlier record's holds {}", name, row.dtype(),
            column.dtype);
    const int64_t length = length_of(row);
    require(
        column.is_padded() ? length % column.unit() == 0 : length == column.unit(),
        "its feature '{}' has {} values, which do not make the shape {}{}", name, length,
        column.shape,
        options_.features.empty() ? " of the first record's; give it a size that may vary" : "");
    column.rows.push_back(std::move(row));
  }

  static Tensor stacked(const std::string& name, const Column& column) {
    require(column.dtype != DType::kInvalid,
            "the feature '{}' is empty in all the records so far, so its dtype is not known", name);
    int64_t longest = 0;
    for (const Tensor& row : column.rows) longest = std::max(longest, length_of(row));
    Shape shape = column.shape;
    if (column.is_padded()) shape.set(0, longest / column.unit());
    Tensor batch(column.dtype, concat({std::ssize(column.rows)}, shape));
    for (int64_t at = 0; const Tensor& row : column.rows) {
      if (length_of(row) > 0) copy_elements(row, 0, batch, at, row.size());
      at += longest;
    }
    return batch;
  }

  RecordFiles::Impl files_;
  ExampleOptions options_;
  std::map<std::string, Column> columns_;
};

ExampleReader::ExampleReader(std::vector<std::string> paths, const ExampleOptions& options)
    : impl_(std::make_shared<Impl>(std::move(paths), options)) {}

std::optional<std::map<std::string, Tensor>> ExampleReader::next() { return impl_->next(); }

}  // namespace tenon
