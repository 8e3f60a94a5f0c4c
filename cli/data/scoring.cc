#include "data/scoring.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <filesystem>

#include "base/disk.h"
#include "base/printable.h"
#include "base/staging.h"
#include "data/examples.h"
#include "layout.h"
#include "measurement.h"
#include "tensor/tensors.h"

namespace tenon::cli {
namespace {

constexpr int64_t kUsualBatchSize = 256;
/// Rows that are as large as images come in smaller batches.
constexpr int64_t kUsualBatchElements = 1 << 18;
/// A batch of long strings ends early too.
constexpr int64_t kMostBatchText = 1 << 24;

volatile std::sig_atomic_t stop_signal = 0;

/// While this lives, a signal to stop is only noted, so that a half-written file can be removed.
/// A second signal, or this object's end, lets it take its course.
class DeferredStop {
 public:
  DeferredStop() {
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
      // Without SA_RESTART, the signal also ends a wait for a pipe.
      struct sigaction note = {};
      note.sa_handler = [](int received) { stop_signal = received; };
      note.sa_flags = SA_RESETHAND;
      struct sigaction old = {};
      if (::sigaction(number, &note, &old) == 0 && old.sa_handler == SIG_IGN) {
        std::signal(number, SIG_IGN);
      }
    }
  }
  DeferredStop(const DeferredStop&) = delete;
  DeferredStop& operator=(const DeferredStop&) = delete;
  ~DeferredStop() {
    if (stop_signal != 0) std::raise(stop_signal);
  }
};

/// A file that is written piece by piece, and takes its name only when it is whole.
class GrowingFile {
 public:
  explicit GrowingFile(const std::string& path)
      : path_(real_path(path)),
        folder_(path_),
        staged_(folder_.path() + "/results"),
        file_(std::fopen(staged_.c_str(), "wb")) {
    check(file_ != nullptr);
  }

  void append(std::string_view text) {
    check(std::fwrite(text.data(), 1, text.size(), file_.get()) == text.size());
  }

  void finish() {
    check(std::fflush(file_.get()) == 0 && ::fsync(::fileno(file_.get())) == 0);
    std::error_code ignored;  // Not every file system keeps permissions.
    const auto old = std::filesystem::status(path_, ignored);
    if (exists(old)) {
      require(is_regular_file(old), "cannot write '{}': it is not a regular file", path_);
      std::filesystem::permissions(staged_, old.permissions(), ignored);
    }
    disk()->rename(staged_, path_);
  }

 private:
  struct Closer {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  void check(bool succeeded) const {
    if (!succeeded) fail("cannot write '{}': {}", path_, std::generic_category().message(errno));
  }

  DeferredStop stop_;
  std::string path_;
  StagingFolder folder_;
  std::string staged_;
  std::unique_ptr<std::FILE, Closer> file_;
};

/// Shown on standard error if that is a terminal which the results do not go to.
class ProgressBar {
 public:
  explicit ProgressBar(bool prints_results)
      : is_wanted_(::isatty(STDERR_FILENO) != 0 &&
                   !(prints_results && ::isatty(STDOUT_FILENO) != 0)) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (is_wanted_) std::fputs("\r\x1b[K", stderr);
  }

  /// A `share` of zero is not known, as for a pipe.
  void show(double share, int64_t rows) {
    constexpr int kWidth = 30;
    constexpr double kSecondsBetween = 0.1;
    if (!is_wanted_ || clock_.seconds() < next_time_) return;
    next_time_ = clock_.seconds() + kSecondsBetween;
    const std::string done(static_cast<size_t>(share * kWidth), '#');
    const std::string bar =
        share == 0 ? "" : fmt::format("[{:<{}}] {:3.0f}%  ", done, kWidth, 100 * share);
    std::fputs(fmt::format("\r{}{}", bar, counted(rows, "row")).c_str(), stderr);
  }

 private:
  bool is_wanted_;
  Stopwatch clock_;
  double next_time_ = 0;
};

/// The parts one after another along their first dimension.
Tensor joined(std::span<const Tensor> parts) {
  Shape shape = parts[0].shape();
  int64_t rows = 0;
  for (const Tensor& part : parts) rows += part.shape()[0];
  shape.set(0, rows);
  Tensor whole = uninitialized(parts[0].dtype(), shape);
  int64_t at = 0;
  for (const Tensor& part : parts) {
    copy_elements(part, 0, whole, at, part.size());
    at += part.size();
  }
  return whole;
}

/// Where the rows of results go: a file, or standard output as CSV.
class Destination {
 public:
  explicit Destination(const std::string& path)
      : path_(path), ending_(path.empty() ? ".csv" : ending_of(path)) {
    if (path.empty() || is_gathered()) return;
    require(ending_ == ".csv" || is_json(), "the results of a table cannot be saved as an image");
    file_.emplace(path);
  }

  /// False if nothing reads the results any more.
  bool add(const Results& results) {
    const bool is_first = first_.names.empty();
    if (is_first) first_ = results;
    if (is_first && is_gathered()) check_destination(path_, results.names.size());
    if (is_json()) {
      const char* const separator = ending_ == ".json" ? ",\n" : "\n";
      const char* const opening = ending_ == ".json" ? "[\n" : "";
      return write((is_first ? opening : separator) + json_rows(results, separator));
    }
    require_same_shapes(results);
    if (!is_gathered()) return write((is_first ? csv_header(results) : "") + csv_rows(results));
    parts_.resize(results.values.size());
    for (size_t i = 0; i < parts_.size(); ++i) parts_[i].push_back(results.values[i]);
    return true;
  }

  void finish() {
    if (is_json()) write(ending_ == ".json" ? "\n]\n" : "\n");
    if (file_) file_->finish();
    if (!is_gathered()) return;
    Results whole;
    for (size_t i = 0; i < parts_.size(); ++i) whole.add(first_.names[i], joined(parts_[i]));
    save_results(path_, whole, {});
  }

 private:
  bool is_json() const { return ending_ == ".json" || ending_ == ".jsonl"; }
  bool is_gathered() const { return ending_ == ".npy" || ending_ == ".npz"; }

  void require_same_shapes(const Results& results) const {
    for (size_t i = 0; i < std::min(results.values.size(), first_.values.size()); ++i) {
      const Shape before = subshape(first_.values[i].shape(), 1);
      const Shape now = subshape(results.values[i].shape(), 1);
      require(before == now, "'{}' is {} for some rows and {} for others; save it as .jsonl",
              results.names[i], before, now);
    }
  }

  bool write(const std::string& text) {
    if (file_) {
      file_->append(text);
      return true;
    }
    if (::isatty(STDOUT_FILENO) == 0) return print(text);
    std::string safe;
    for (const std::string& line : split(text, '\n')) safe += printable(line) + '\n';
    return print(safe);
  }

  std::string path_;
  std::string ending_;
  std::optional<GrowingFile> file_;
  Results first_;
  std::vector<std::vector<Tensor>> parts_;  // Of each result, for formats that cannot stream.
};

class Scorer {
 public:
  Scorer(const Job& job, const RunOptions& options, const std::optional<Labels>& labels,
         const TableFile& table)
      : job_(job),
        options_(options),
        labels_(labels),
        reader_(*table.file, table.input ? std::vector{*table.input} : job.open_inputs(),
                table.input ? std::vector{*table.input}
                            : job.interface().without_defaults(job.open_inputs()),
                options.table, job.interface().graph()) {
    for (const Endpoint& input : reader_.inputs()) {
      if (input.shape.rank() == 0) fixed_size_ = 1;
      if (input.shape.rank() > 0 && input.shape[0] > 0 && !fixed_size_)
        fixed_size_ = input.shape[0];
    }
  }

  /// Returns the number of rows.
  int64_t run(Destination& destination) {
    ProgressBar bar(options_.save_path.empty());
    int64_t rows = 0;
    Example next;
    for (bool has_next = reader_.read(next); has_next;) {
      std::vector<Example> batch;
      const int64_t size = batch_size(next);
      int64_t text_bytes = 0;
      do {
        text_bytes += text_size(next);
        batch.push_back(std::exchange(next, {}));
        has_next = reader_.read(next);
      } while (has_next && std::ssize(batch) < size &&
               (fixed_size_ || text_bytes < kMostBatchText) && have_same_shapes(batch[0], next));
      if (!destination.add(score(batch))) break;
      require(stop_signal == 0, "interrupted");
      bar.show(reader_.progress(), rows += std::ssize(batch));
    }
    return rows;
  }

 private:
  static bool have_same_shapes(const Example& a, const Example& b) {
    return std::ranges::equal(a.values, b.values, {}, &Tensor::shape, &Tensor::shape);
  }

  static int64_t text_size(const Example& example) {
    int64_t size = 0;
    for (const std::string& cell : example.kept) size += std::ssize(cell);
    for (const Tensor& value : example.values) {
      if (value.dtype() != DType::kString) continue;
      for (const std::string& text : value.values<std::string>()) size += std::ssize(text);
    }
    return size;
  }

  int64_t batch_size(const Example& example) const {
    if (fixed_size_) return *fixed_size_;
    if (options_.table.batch_size > 0) return options_.table.batch_size;
    int64_t elements = 1;
    for (const Tensor& value : example.values) elements += value.size();
    return std::clamp<int64_t>(kUsualBatchElements / elements, 1, kUsualBatchSize);
  }

  /// The last example fills up a batch whose size is fixed.
  Tensor stacked(std::span<const Example> batch, size_t input, int64_t size) const {
    const Tensor& first = batch[0].values[input];
    if (reader_.inputs()[input].shape.rank() == 0) return first;
    Tensor stack = uninitialized(first.dtype(), concat({size}, first.shape()));
    for (int64_t i = 0; i < size && first.size() > 0; ++i) {
      const Example& example = batch[std::min(i, std::ssize(batch) - 1)];
      copy_elements(example.values[input], 0, stack, i * first.size(), first.size());
    }
    return stack;
  }

  /// The outputs, each with a row for each example.
  Results outputs_for(std::span<const Example> batch) const try {
    const int64_t size = fixed_size_.value_or(std::ssize(batch));
    std::vector<Tensor> feeds;
    for (size_t i = 0; i < reader_.inputs().size(); ++i) feeds.push_back(stacked(batch, i, size));
    Results outputs{job_.output_names(), job_.run_with(reader_.inputs(), feeds)};
    for (size_t i = 0; i < outputs.values.size(); ++i) {
      Tensor& value = outputs.values[i];
      const bool has_rows = value.rank() > 0 && value.shape()[0] == size;
      require(has_rows || size == 1,
              "the output '{}' is {} for {} rows; choose others with --output, or give "
              "--batch-size 1",
              outputs.names[i], describe(value), size);
      value =
          view(value, 0, concat({std::ssize(batch)}, subshape(value.shape(), has_rows ? 1 : 0)));
    }
    return outputs;
  } catch (const Error&) {
    throw current_error(batch.size() == 1
                            ? fmt::format("row {}", batch[0].row)
                            : fmt::format("rows {} to {}", batch[0].row, batch.back().row));
  }

  Results score(std::span<const Example> batch) const {
    Results results;
    for (size_t i = 0; i < options_.table.kept_columns.size(); ++i) {
      std::vector<std::string> cells;
      for (const Example& example : batch) cells.push_back(example.kept[i]);
      results.add(options_.table.kept_columns[i], Tensor::of({std::ssize(batch)}, cells));
    }
    const Results outputs = outputs_for(batch);
    // The number of rows must not pass for the number of classes.
    Results one_row = outputs;
    for (Tensor& value : one_row.values) value = view(value, 0, subshape(value.shape(), 1));
    if (labels_) labels_->require_fit(one_row);
    for (size_t i = 0; i < outputs.values.size(); ++i) {
      if (labels_ && labels_->fit(one_row.values[i])) {
        add_classes(outputs.values.size() == 1 ? "" : outputs.names[i] + "_",
                    labels_->top(outputs.values[i], std::max(options_.top, 1)), results);
      } else {
        results.add(outputs.names[i], outputs.values[i]);
      }
    }
    for (const std::string& name : options_.table.kept_columns) {
      require(std::ranges::count(results.names, name) == 1,
              "the results would have two columns named '{}'; rename the table's", name);
    }
    return results;
  }

  void add_classes(const std::string& prefix, const Labels::Top& top, Results& results) const {
    const Shape& shape = top.labels.shape();
    const Shape shown = options_.top == 0 ? subshape(shape, 0, -1) : shape;
    results.add(prefix + "label", top.labels.reshaped(shown));
    results.add(prefix + "score", top.scores.reshaped(shown));
  }

  const Job& job_;
  const RunOptions& options_;
  const std::optional<Labels>& labels_;
  ExampleReader reader_;
  /// The only size of batch that the model declares, if it declares one.
  std::optional<int64_t> fixed_size_;
};

}  // namespace

std::string score_table(const Job& job, const RunOptions& options,
                        const std::optional<Labels>& labels) {
  const TableFile& table = job.inputs().table.value();
  const std::string& path = options.save_path;
  require(!job.output_names().empty(), "a table needs an output that has a value");
  const InputFile& file = *table.file;
  require(path.empty() || file.is_stream() || real_path(path) != real_path(file.path()),
          "the results would replace the table '{}'; save them under another name", file.path());
  Destination destination(path);
  std::optional<Scorer> scorer;
  int64_t rows = 0;
  try {
    rows = scorer.emplace(job, options, labels, table).run(destination);
  } catch (const Error& error) {
    const bool may_be_one_string =
        !scorer && !file.has_stated_format() &&
        std::ranges::count(job.open_inputs(), DType::kString, &Endpoint::dtype) > 0;
    fail(error.code(), "'{}': {}{}", file.path(), error.what(),
         may_be_one_string ? fmt::format("; to feed it as one string, give NAME={}", file.path())
                           : "");
  }
  destination.finish();
  return path.empty() ? "" : fmt::format("Wrote {} to {}\n", counted(rows, "row"), printable(path));
}

}  // namespace tenon::cli
