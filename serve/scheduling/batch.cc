#include "serve/scheduling/batch.h"

#include <algorithm>

#include "tensor/tensors.h"

namespace tenon::serve {
namespace {

/// Grows each dimension but the first to that of `shape`. As in TensorFlow Serving, the new places
/// repeat the tensor's first element.
Tensor padded_to(const Tensor& tensor, Shape shape) {
  shape.set(0, tensor.shape()[0]);
  if (shape == tensor.shape()) return tensor;
  Tensor padded(tensor.dtype(), shape);
  if (tensor.size() == 0) return padded;
  copy_elements(tensor, 0, padded, 0, 1);
  for (int64_t filled = 1; filled < padded.size(); filled *= 2) {
    copy_elements(padded, 0, padded, filled, std::min(filled, padded.size() - filled));
  }
  const int64_t length = tensor.shape()[-1];
  for (int64_t line = 0; line < tensor.size() / length; ++line) {
    int64_t offset = 0;
    int64_t stride = shape[-1];
    int64_t rest = line;
    for (int axis = shape.rank() - 2; axis >= 0; --axis) {
      offset += rest % tensor.shape()[axis] * stride;
      rest /= tensor.shape()[axis];
      stride *= shape[axis];
    }
    copy_elements(tensor, line * length, padded, offset, length);
  }
  return padded;
}

/// The jobs' feeds at `position`, followed by copies of the first row until there are `rows`.
Tensor joined_feed(std::span<const Job> jobs, size_t position, int64_t rows) {
  const Tensor& first = jobs[0].inference.feeds[position].value;
  Shape shape = first.shape();
  for (const Job& job : jobs) {
    const Shape& own = job.inference.feeds[position].value.shape();
    for (int axis = 1; axis < shape.rank(); ++axis)
      shape.set(axis, std::max(shape[axis], own[axis]));
  }
  shape.set(0, rows);
  Tensor joined = uninitialized(first.dtype(), shape);
  int64_t filled = 0;
  for (const Job& job : jobs) {
    const Tensor part = padded_to(job.inference.feeds[position].value, shape);
    copy_elements(part, 0, joined, filled, part.size());
    filled += part.size();
  }
  for (const int64_t row_size = joined.size() / rows; filled < joined.size(); filled += row_size) {
    copy_elements(joined, 0, joined, filled, row_size);
  }
  return joined;
}

}  // namespace

int64_t batch_rows(const Inference& inference) {
  if (inference.signature == nullptr || !inference.servable->batching() ||
      inference.changes_state || !inference.signature->has_row_for_each_input) {
    return 0;
  }
  int64_t rows = 0;
  for (const core::Feed& feed : inference.feeds) {
    if (feed.value.rank() == 0 || feed.value.shape()[0] == 0) return 0;
    if (rows != 0 && feed.value.shape()[0] != rows) return 0;
    rows = feed.value.shape()[0];
  }
  return rows <= inference.servable->batching()->max_batch_size ? rows : 0;
}

bool can_join(const Inference& a, const Inference& b) {
  const auto are_alike = [&](const core::Feed& x, const core::Feed& y) {
    const Tensor& left = x.value;
    const Tensor& right = y.value;
    if (x.name != y.name || left.dtype() != right.dtype() || left.rank() != right.rank()) {
      return false;
    }
    return a.servable->batching()->pads_inputs ||
           std::ranges::equal(left.shape().dims().subspan(1), right.shape().dims().subspan(1));
  };
  return a.signature == b.signature && a.fetches == b.fetches &&
         std::ranges::equal(a.feeds, b.feeds, are_alike);
}

std::optional<std::vector<std::vector<Tensor>>> run_joined(std::span<const Job> jobs) {
  const auto rows_of = [](const Job& job) { return job.inference.feeds[0].value.shape()[0]; };
  const Inference& first = jobs[0].inference;
  int64_t rows = 0;
  for (const Job& job : jobs) rows += rows_of(job);
  const std::vector<int64_t>& allowed = first.servable->batching()->allowed_sizes;
  if (const auto size = std::ranges::lower_bound(allowed, rows); size != allowed.end())
    rows = *size;

  std::vector<core::Feed> feeds;
  for (size_t i = 0; i < first.feeds.size(); ++i) {
    feeds.push_back({first.feeds[i].name, joined_feed(jobs, i, rows)});
  }
  std::vector<std::vector<Tensor>> parts(jobs.size());
  for (const Tensor& output :
       first.signature->runner.run({.feeds = feeds, .fetches = first.fetches})) {
    if (output.rank() == 0 || output.shape()[0] != rows) return std::nullopt;
    int64_t offset = 0;
    for (size_t i = 0; i < jobs.size(); ++i) {
      Shape shape = output.shape();
      shape.set(0, rows_of(jobs[i]));
      offset += parts[i].emplace_back(view(output, offset, std::move(shape))).size();
    }
  }
  return parts;
}

}  // namespace tenon::serve
