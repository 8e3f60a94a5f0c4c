#include "weights/weight_arena.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/limits.h"
#include "base/pages.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

// Smaller tensors gain nothing from an arena, and could not give whole pages back.
constexpr int64_t kSmallTensor = 8 << 10;
constexpr int64_t kAlignment = alignof(Buffer);
// Packing fills the rows of a matrix up to whole vectors, of at most this many floats.
constexpr int64_t kWidestVector = 16;

thread_local WeightArena* current_arena = nullptr;

/// The bytes of a tensor, and of the padding that packing adds unless that is over an eighth.
int64_t padded_bytes(DType dtype, const Shape& shape) {
  const int64_t count = shape.element_count();
  int64_t most = count;
  if (dtype == DType::kFloat32 && shape.rank() >= 2 && count > 0) {
    // The first axis becomes the columns if the matrix is used transposed.
    for (const int64_t columns : {shape[0], shape[-1]}) {
      const int64_t padded = count / columns * round_up(columns, kWidestVector);
      if (padded - count <= count / 8) most = std::max(most, padded);
    }
  }
  return round_up(most * static_cast<int64_t>(element_size(dtype)), kAlignment);
}

}  // namespace

/// Address space that starts on a huge page. It lasts until its arena and all its tensors are gone.
class WeightArena::Mapping {
 public:
  explicit Mapping(int64_t bytes) : size_(round_up(bytes, page_size())) {
    const int64_t reserved = size_ + kHugePageSize;
    void* found =
        ::mmap(nullptr, reserved, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (found == MAP_FAILED) return;
    const auto address = reinterpret_cast<std::intptr_t>(found);
    const int64_t skipped = round_up(address, kHugePageSize) - address;
    start_ = static_cast<std::byte*>(found) + skipped;
    if (skipped > 0) ::munmap(found, skipped);
    ::munmap(start_ + size_, reserved - skipped - size_);
    prefer_huge_pages(start_, size_);
  }
  ~Mapping() {
    if (start_ != nullptr) ::munmap(start_, size_);
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  /// Null if the system had none to give.
  std::byte* start() const { return start_; }

 private:
  int64_t size_;
  std::byte* start_ = nullptr;
};

WeightArena::WeightArena(int64_t bytes)
    : outer_(std::exchange(current_arena, this)), size_(bytes) {}

WeightArena::WeightArena(std::span<const std::byte> file)
    : WeightArena(std::ssize(file) + std::ssize(file) / 8) {
  file_ = file;
}

WeightArena::~WeightArena() {
  current_arena = outer_;
  // The last huge page may be partly unused.
  if (used_ > 0) discard_pages(mapping_->start() + used_, round_up(size_, page_size()) - used_);
}

Tensor WeightArena::carve(int64_t bytes) {
  if (size_ < kHugePageSize || bytes < kSmallTensor || bytes > size_ - used_) return {};
  if (!mapping_) mapping_ = std::make_shared<Mapping>(size_);
  if (mapping_->start() == nullptr) return {};
  std::byte* const start = mapping_->start() + std::exchange(used_, used_ + bytes);
  return external_bytes(start, bytes, Buffer::Access::kOwned,
                        [mapping = mapping_, start, bytes] { discard_pages(start, bytes); });
}

std::optional<int64_t> WeightArena::offset_in_file(const Tensor& tensor) const {
  const auto found = offsets_.find(raw_data(tensor));
  return found != offsets_.end() ? std::optional(found->second) : std::nullopt;
}

int64_t arena_bytes(DType dtype, const Shape& shape) {
  // A larger tensor is in a damaged file, and gets its error when it is allocated.
  constexpr double kMostElements = 0x1p44;
  double elements = 1;
  for (const int64_t size : shape) elements *= static_cast<double>(size);
  if (!kPlain.contains(dtype) || !shape.is_known() || !(elements <= kMostElements)) return 0;
  const int64_t bytes = padded_bytes(dtype, shape);
  return bytes >= kSmallTensor && is_within(Limit::kTensorBytes, bytes) ? bytes : 0;
}

Tensor allocate_weight(DType dtype, const Shape& shape) {
  const int64_t bytes = arena_bytes(dtype, shape);
  if (bytes == 0) return uninitialized(dtype, shape);
  Tensor room = current_arena != nullptr ? current_arena->carve(bytes) : Tensor();
  if (!room.is_valid()) room = WeightArena(bytes).carve(bytes);
  if (!room.is_valid()) room = uninitialized(DType::kUInt8, {bytes});
  void* const data = raw_data(room);
  return TensorStorage::adopt(TensorStorage::detach(room), data, dtype, shape,
                              shape.element_count());
}

void fill_weight(Tensor& weight, const void* bytes) {
  const std::span<std::byte> to = weight.bytes();
  const auto* from = static_cast<const std::byte*>(bytes);
  const std::span file = current_arena != nullptr ? current_arena->file_ : std::span(from, 0);
  const bool discards = std::ssize(to) >= kSmallTensor && std::less_equal()(file.data(), from) &&
                        std::less_equal()(from + to.size(), file.data() + file.size());
  if (discards) current_arena->offsets_[to.data()] = from - file.data();
  // Parts end where huge pages of the file do, so that those go back whole.
  for (size_t done = 0, size = 0; done < to.size(); done += size) {
    const size_t into_page = reinterpret_cast<std::uintptr_t>(from + done) % kHugePageSize;
    size = std::min(kHugePageSize - into_page, to.size() - done);
    std::memcpy(to.data() + done, from + done, size);
    if (discards) discard_pages(const_cast<std::byte*>(from + done), static_cast<int64_t>(size));
  }
}

}  // namespace tenon
