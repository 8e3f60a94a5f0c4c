#include "containers/hdf5.h"

#include <cstring>

#include "base/fail.h"
#include "base/memory_files.h"
#include "containers/child_process.h"
#include "containers/hdf5_scan.h"
#include "containers/member.h"
#include "tenon/limits.h"
#include "tensor/tensors.h"
#include "weights/weight_arena.h"

namespace tenon {
namespace {

/// Reads what `scan_hdf5` wrote. A damaged file may have made it write anything.
class Hdf5Report {
 public:
  Hdf5Report(std::string_view bytes, std::shared_ptr<const File> file)
      : rest_(bytes), file_(std::move(file)) {}

  Hdf5Contents read() && {
    for (int64_t record = number(); !is(record, Hdf5Record::kEnd); record = number()) {
      if (is(record, Hdf5Record::kAttribute)) {
        read_attribute();
      } else if (is(record, Hdf5Record::kDataset)) {
        read_dataset();
      } else {
        expect(is(record, Hdf5Record::kError));
        const auto code = static_cast<Code>(number());
        throw Error(code, text());
      }
    }
    return std::move(contents_);
  }

 private:
  static bool is(int64_t number, Hdf5Record record) {
    return number == static_cast<int64_t>(record);
  }

  static void expect(bool condition) {
    if (!condition) fail(Code::kDataLoss, "the HDF5 file is truncated or damaged");
  }

  std::string_view take(int64_t count) {
    expect(count >= 0 && count <= std::ssize(rest_));
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  int64_t number() {
    int64_t value = 0;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  std::string text() { return std::string(take(number())); }

  void read_attribute() {
    std::string group = text();
    std::vector<std::string>& strings = contents_.attributes[{std::move(group), text()}];
    for (int64_t left = number(); left > 0; --left) strings.push_back(text());
  }

  void read_dataset() {
    const std::string path = text();
    Hdf5Dataset& dataset = contents_.datasets[path];
    dataset.dtype = static_cast<DType>(number());
    expect(dataset.dtype == DType::kInvalid || kReal.contains(dataset.dtype));
    for (int64_t left = number(); left > 0; --left) dataset.shape.push_back(number());
    expect(dataset.shape.is_known());
    const int64_t offset = number();
    if (offset < 0) dataset.elements = memory_file(path, text());
    if (dataset.dtype == DType::kInvalid) return;
    const int64_t bytes = multiply_dims(dataset.shape.element_count(),
                                        static_cast<int64_t>(element_size(dataset.dtype)));
    if (offset >= 0) dataset.elements = part_of_file(file_, offset, bytes);
    expect(dataset.elements->size() == bytes);
  }

  std::string_view rest_;
  std::shared_ptr<const File> file_;
  Hdf5Contents contents_;
};

ChildProcess start_scanning(const File& file, std::string_view skipped) {
  const int64_t size = file.size();
  const std::shared_ptr<const std::byte> mapped = file.map(0, size);
  const std::string copy = mapped ? "" : file.read();
  const std::span image = mapped ? std::span(mapped.get(), size) : std::as_bytes(std::span(copy));

  // Ample for a sound file, even if all its arrays are compressed.
  const ChildBounds bounds{
      .seconds = 3 + size / 2'000'000,
      .memory_bytes = (int64_t{256} << 20) + std::min(size * 1032, limits().memory_bytes)};
  return {bounds, [&](ChildWriter write) { scan_hdf5(image, skipped, write); }};
}

}  // namespace

bool starts_hdf5(std::string_view head) { return head.starts_with("\x89HDF\r\n\x1A\n"); }

Tensor Hdf5Dataset::read() const {
  Tensor tensor = allocate_weight(dtype, shape);
  elements->read_at(0, tensor.bytes());
  return tensor;
}

Hdf5Listing::Hdf5Listing(std::shared_ptr<const File> file, std::string_view skipped)
    : file_(std::move(file)), child_(start_scanning(*file_, skipped)) {}

Hdf5Contents Hdf5Listing::finish() { return Hdf5Report(child_.read_all(), file_).read(); }

}  // namespace tenon
