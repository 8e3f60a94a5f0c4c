#pragma once

#include <string>
#include <string_view>

#include "tensor/buffer.h"

namespace tenon {

/// Holds the text that an op makes to the limits and the run's deadline. A string tensor's buffer
/// has only the strings' headers, so its size says nothing of how much joins and copies produce.
class TextMeter {
 public:
  /// For text that is only checked to fit.
  TextMeter() = default;
  /// For the text of a new tensor, which counts against `memory_bytes` for as long as that lives.
  /// No other thread may be using the tensor.
  explicit TextMeter(const Tensor& result) : buffer_(TensorStorage::buffer(result)) {}

  /// Announces text that is about to be made. Throws if it is too much.
  void add(size_t bytes) {
    // One more, so that making nothing for a long time is noticed too.
    pending_ += static_cast<int64_t>(bytes) + 1;
    if (pending_ >= kBatch) settle();
  }

  void append(std::string& text, std::string_view more) {
    add(more.size());
    text += more;
  }

  /// Announces `times` copies of these elements, which may be of any dtype.
  void add_copies(const Tensor& from, int64_t offset, int64_t count, int64_t times = 1) {
    if (from.dtype() == DType::kString) add_strings(from, offset, count, times);
  }

  /// `copy_elements`, once the copies are announced.
  void copy(const Tensor& from, int64_t from_offset, Tensor& to, int64_t to_offset, int64_t count);

 private:
  static constexpr int64_t kBatch = 1024;

  void add_strings(const Tensor& from, int64_t offset, int64_t count, int64_t times);
  void settle();

  Buffer* buffer_ = nullptr;
  int64_t pending_ = 0;
  int64_t total_ = 0;
};

}  // namespace tenon
