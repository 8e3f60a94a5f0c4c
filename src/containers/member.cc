#include "containers/member.h"

#include <algorithm>

#include "base/fail.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

void check_range(int64_t offset, int64_t count, int64_t size) {
  if (offset < 0 || count < 0 || offset > size || count > size - offset) {
    fail(Code::kDataLoss, "the data ends early, so the file is truncated or damaged");
  }
}

class FilePart final : public File {
 public:
  FilePart(std::shared_ptr<const File> whole, int64_t offset, int64_t size)
      : whole_(std::move(whole)), offset_(offset), size_(size) {
    check_range(offset, size, whole_->size());
  }

  int64_t size() const override { return size_; }
  void read_at(int64_t offset, std::span<std::byte> destination) const override {
    check_range(offset, std::ssize(destination), size_);
    whole_->read_at(offset_ + offset, destination);
  }
  std::shared_ptr<const std::byte> map(int64_t offset, int64_t size) const override {
    check_range(offset, size, size_);
    return whole_->map(offset_ + offset, size);
  }

 private:
  std::shared_ptr<const File> whole_;
  int64_t offset_;
  int64_t size_;
};

class InflatedFile final : public File {
 public:
  explicit InflatedFile(Tensor bytes) : bytes_(std::move(bytes)) {}

  int64_t size() const override { return bytes_.size(); }
  void read_at(int64_t offset, std::span<std::byte> destination) const override {
    check_range(offset, std::ssize(destination), size());
    std::ranges::copy(bytes_.bytes().subspan(offset, destination.size()), destination.begin());
  }

 private:
  Tensor bytes_;
};

}  // namespace

std::unique_ptr<File> part_of_file(std::shared_ptr<const File> whole, int64_t offset,
                                   int64_t size) {
  return std::make_unique<FilePart>(std::move(whole), offset, size);
}

std::shared_ptr<const File> InflatingReader::read_file(int64_t size) {
  constexpr int64_t kBestRatio = 1032;  // Of the deflate format.
  if (size < 0 || size / kBestRatio > source_size_) {
    fail(Code::kDataLoss, "it is damaged: it claims {} bytes, which its data cannot hold", size);
  }
  Tensor bytes = uninitialized(DType::kUInt8, {size});
  check_range(0, size, static_cast<int64_t>(read_some(bytes.bytes())));
  return std::make_shared<InflatedFile>(std::move(bytes));
}

}  // namespace tenon
