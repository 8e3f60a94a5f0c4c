#include "tensor/text_meter.h"

#include <algorithm>
#include <utility>

#include "base/limits.h"
#include "base/polling.h"
#include "base/text.h"
#include "tensor/tensors.h"

namespace tenon {

void TextMeter::copy(const Tensor& from, int64_t from_offset, Tensor& to, int64_t to_offset,
                     int64_t count) {
  add_copies(from, from_offset, std::min(count, from.size() - from_offset));
  copy_elements(from, from_offset, to, to_offset, count);
}

void TextMeter::add_strings(const Tensor& from, int64_t offset, int64_t count, int64_t times) {
  const std::string* strings = from.data<std::string>();
  int64_t bytes = 0;
  for (int64_t i = offset; i < offset + count; ++i) bytes += std::ssize(strings[i]);
  check_allocation(times, bytes, "a text");
  add(bytes * times);
}

void TextMeter::settle() {
  const int64_t bytes = std::exchange(pending_, 0);
  total_ += bytes;
  if (!is_within(Limit::kTensorBytes, total_)) {
    refuse_over(Limit::kTensorBytes,
                fmt::format("a text of {} is too large", byte_size(static_cast<double>(total_))));
  }
  if (buffer_ != nullptr) {
    buffer_->use(bytes);
  } else {
    check_allocation(total_, 1, "a text");
  }
  poll_interruption(bytes / 16);
}

}  // namespace tenon
