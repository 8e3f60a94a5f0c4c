// The datasets that read files. A file is opened when a reader reaches it, through the file system
// of that reader's session, so a model reaches only its own.
#include <algorithm>
#include <memory>
#include <string>

#include "base/limits.h"
#include "base/polling.h"
#include "codecs/inflate.h"
#include "codecs/tfrecord.h"
#include "ops/data/makers.h"
#include "ops/family.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

/// Lines as TensorFlow reads them: a line feed ends one, and every carriage return is dropped.
class LineReader {
 public:
  LineReader(ByteSource source, RecordCompression compression) : source_(std::move(source)) {
    if (compression == RecordCompression::kNone) return;
    const auto format =
        compression == RecordCompression::kGzip ? Inflater::Format::kGzip : Inflater::Format::kZlib;
    source_ = std::bind_front(&Inflater::read_some,
                              std::make_shared<Inflater>(std::move(source_), format));
  }

  /// False at the end.
  bool read(std::string& line) {
    line.clear();
    while (!unread_.empty() || refill()) {
      const std::string_view part = unread_.substr(0, unread_.find('\n'));
      const bool is_complete = part.size() < unread_.size();
      unread_.remove_prefix(part.size() + (is_complete ? 1 : 0));
      check_allocation(std::ssize(line) + std::ssize(part), 1, "a line");
      std::ranges::remove_copy(part, std::back_inserter(line), '\r');
      if (is_complete) return true;
    }
    return !line.empty();
  }

 private:
  static constexpr size_t kChunkBytes = 1 << 16;

  bool refill() {
    poll_interruption(kChunkBytes);
    unread_ = {chunk_.data(), source_(std::as_writable_bytes(std::span(chunk_)))};
    return !unread_.empty();
  }

  ByteSource source_;
  CountedVector<char> chunk_ = CountedVector<char>(kChunkBytes);
  std::string_view unread_;
};

ByteSource open_dataset_file(const std::string& path, const Pass& pass) try {
  return file_source(pass.environment->files().open(path));
} catch (const Error& error) {
  if (error.code() != Code::kPermissionDenied) throw;
  fail(error.code(), "{}; feed the tensors that come out of the dataset instead", error.what());
}

template <class Format>
Stream strings_of_files(Tensor paths, RecordCompression compression, const Pass& pass) {
  for (int64_t i = 0; i < paths.size(); ++i) {
    const std::string& path = paths.data<std::string>()[i];
    Format reader(open_dataset_file(path, pass), compression);
    while (true) {
      Element element(1, Tensor(DType::kString, {}));
      std::string& text = *element.front().data<std::string>();
      try {
        if (!reader.read(text)) break;
      } catch (const Error&) {
        throw current_error(fmt::format("'{}'", path));
      }
      TextMeter(element.front()).add(text.size());
      co_yield std::move(element);
    }
  }
}

RecordCompression compression_named(std::string_view name) {
  if (name == "GZIP") return RecordCompression::kGzip;
  if (name == "ZLIB") return RecordCompression::kZlib;
  require(name.empty(), "the compression must be 'GZIP', 'ZLIB' or empty, not '{}'", name);
  return RecordCompression::kNone;
}

template <class Format>
void run_file_dataset(Run& op) {
  require(op.shape(0).rank() <= 1, "the file names must be a scalar or a vector, not {}",
          op.shape(0));
  const int64_t buffer_size = scalar_input(op, 2, "the buffer size");
  // -1 leaves the size to TensorFlow.
  require(buffer_size >= -1, "the buffer size cannot be {}", buffer_size);
  output_dataset(op, kUnknownCardinality, strings_of_files<Format>, op.input(0),
                 compression_named(scalar_input<std::string>(op, 1, "the compression")));
}

}  // namespace

#define TENON_FILES                                                                         \
  "(filenames: string, compression_type: string, buffer_size: int64) -> (handle: variant) " \
  "where metadata: string = ''"

void register_file_dataset_ops(OpRegistry& registry) {
  registry.add({
      {"TFRecordDataset" TENON_FILES, infer_scalars, run_file_dataset<RecordReader>},
      {"TextLineDataset" TENON_FILES, infer_scalars, run_file_dataset<LineReader>},
  });
}

}  // namespace tenon::core
