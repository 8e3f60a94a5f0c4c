#include "kernels/broadcast.h"

#include <algorithm>
#include <cstring>

namespace tenon::kernels {
namespace {

// Rows of at least this many elements repay a call each. Shorter ones are copied side by side.
constexpr int64_t kLongRow = 128;
constexpr int64_t kScratchBytes = 4096;
// Threads divide the output at multiples of this, so that they seldom share a cache line.
constexpr int64_t kGrain = 64;
// Less work than this is never worth a second thread.
constexpr double kSmallCycles = 4096;

template <size_t kSize>
void fill(const std::byte* element, int64_t count, std::byte* to) {
  std::array<std::byte, kSize> value;
  std::memcpy(value.data(), element, kSize);
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * kSize, value.data(), kSize);
}

void fill(const std::byte* element, size_t size, int64_t count, std::byte* to) {
  switch (size) {
    case 1: return fill<1>(element, count, to);
    case 2: return fill<2>(element, count, to);
    case 4: return fill<4>(element, count, to);
    case 8: return fill<8>(element, count, to);
    default: return fill<16>(element, count, to);
  }
}

/// Room for a block of an input's broadcast elements, which are copied only when they change.
class Expansion {
 public:
  const void* read(const Broadcast& view, const void* operand, int64_t begin, int64_t count) {
    const int64_t start = view.is_periodic(begin, count) ? view.index(begin) : -1;
    if (start < 0 || start != start_ || count > count_) {
      view.expand(operand, begin, count, bytes_.data());
      start_ = start;
      count_ = count;
    }
    return bytes_.data();
  }

 private:
  alignas(64) std::array<std::byte, kScratchBytes> bytes_;
  int64_t start_ = -1;  // The index of the first element, if the block is periodic.
  int64_t count_ = 0;
};

}  // namespace

Broadcast::Broadcast(const Shape& operand, const Shape& result, size_t element_size)
    : element_size_(element_size) {
  int64_t stride = 1;
  for (int back = 1; back <= result.rank(); ++back) {
    const int64_t size = result[-back];
    if (size == 1) continue;
    const bool repeats = back > operand.rank() || operand[-back] == 1;
    if (axes_.empty() || axes_.back().repeats() != repeats) {
      axes_.push_back({1, repeats ? 0 : stride});
    }
    axes_.back().size *= size;
    if (!repeats) stride *= size;
  }
  if (axes_.empty()) axes_.push_back({1, 1});
  for (const Axis& axis : axes_) {
    periodic_length_ *= axis.size;
    if (axis.repeats()) break;
  }
}

int64_t Broadcast::index(int64_t position) const {
  int64_t index = 0;
  for (const Axis& axis : std::span(axes_).first(axes_.size() - 1)) {
    index += position % axis.size * axis.stride;
    position /= axis.size;
  }
  return index + position * axes_.back().stride;
}

void Broadcast::expand(const void* operand, int64_t begin, int64_t count, void* to) const {
  const Axis row = axes_.front();
  const Axis rows = axes_.size() > 1 ? axes_[1] : Axis{1, 0};
  auto* next = static_cast<std::byte*>(to);
  int64_t column = begin % row.size;
  // Each turn takes the rows that are left along the second axis, so that few need a division.
  for (const int64_t end = begin + count; begin < end;) {
    int64_t row_start = index(begin - column);
    for (int64_t left = rows.size - begin / row.size % rows.size; left > 0 && begin < end; --left) {
      const int64_t length = std::min(row.size - column, end - begin);
      const std::byte* from = static_cast<const std::byte*>(operand) +
                              (row_start + column * row.stride) * element_size_;
      if (row.repeats()) {
        fill(from, element_size_, length, next);
      } else {
        std::memcpy(next, from, length * element_size_);
      }
      next += length * element_size_;
      begin += length;
      row_start += rows.stride;
      column = 0;
    }
  }
}

ElementwisePlan::ElementwisePlan(const ElementKernel& kernel, std::vector<Broadcast> inputs,
                                 int64_t count, size_t element_size)
    : kernel_(kernel),
      inputs_(std::move(inputs)),
      count_(count),
      element_size_(element_size),
      row_loop_(kernel.loop),
      row_length_(count),
      block_length_(count) {
  int64_t period = 1;
  for (int i = 0; i < input_count(); ++i) {
    const Broadcast& input = inputs_[i];
    const bool has_loop = !input.is_constant_in_rows() ||
                          (i < 2 && kernel.with_scalar[i] && row_loop_ == kernel.loop);
    if (has_loop && input.row_length() >= std::min(kLongRow, count)) {
      // Each input's rows are some last dimensions of the result, so the shortest divides the rest.
      row_length_ = std::min(row_length_, input.row_length());
      if (input.is_constant_in_rows()) row_loop_ = kernel.with_scalar[i];
    } else {
      is_expanded_[i] = true;
      block_length_ = std::min<int64_t>(block_length_, kScratchBytes / input.element_size());
      if (!input.is_constant_in_rows()) period = std::max(period, input.row_length());
    }
  }
  // Blocks of whole rows all start alike, so a short row that repeats is expanded only once.
  block_length_ -= block_length_ % period;
  is_one_call_ = row_length_ == count && is_expanded_ == decltype(is_expanded_){} &&
                 static_cast<double>(count) * kernel.cycles < kSmallCycles;
}

void ElementwisePlan::run_in_parts(const void* const* inputs, void* output,
                                   const Threads& threads) const {
  threads.for_ranges(ceil_div(count_, kGrain), kGrain * kernel_.cycles,
                     [&](int64_t begin, int64_t end) {
                       run_range(inputs, output, begin * kGrain, std::min(end * kGrain, count_));
                     });
}

void ElementwisePlan::run_range(const void* const* inputs, void* output, int64_t begin,
                                int64_t end) const {
  std::array<Expansion, kMaxInputs> expansions;
  std::array<const void*, kMaxInputs> blocks{};
  int64_t row_end = begin - begin % row_length_ + row_length_;
  while (begin < end) {
    const int64_t count = std::min({block_length_, row_end - begin, end - begin});
    for (int i = 0; i < input_count(); ++i) {
      const Broadcast& view = inputs_[i];
      blocks[i] = is_expanded_[i] ? expansions[i].read(view, inputs[i], begin, count)
                                  : static_cast<const std::byte*>(inputs[i]) +
                                        view.index(begin) * view.element_size();
    }
    row_loop_(blocks.data(), static_cast<std::byte*>(output) + begin * element_size_, count,
              kernel_.parameter);
    begin += count;
    if (begin == row_end) row_end += row_length_;
  }
}

}  // namespace tenon::kernels
