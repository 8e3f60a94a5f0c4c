#include "ops/text/feature_columns.h"

#include <utility>
#include <vector>

#include "base/polling.h"
#include "tensor/text_meter.h"

namespace tenon::core {

int list_length(const OpContext& op, std::string_view name) {
  const AttrValue* types = op.node().find_attr(name);
  return types != nullptr ? std::ssize(types->get<std::vector<DType>>()) : 0;
}

Column read_column(std::span<const Feature> features, DType dtype) {
  FeatureValues values(dtype);
  Ints splits = {0};
  splits.reserve(features.size() + 1);
  for (const Feature& feature : features) {
    // Each row is in another record, which has long left the cache.
    constexpr size_t kAhead = 8;
    if (const size_t ahead = splits.size() + kAhead; ahead < features.size()) {
      __builtin_prefetch(features[ahead].list.data());
    }
    poll_interruption(std::ssize(feature.list) + 1);
    values.append(feature);
    splits.push_back(values.size());
  }
  const Tensor tensor = values.to_tensor();
  TextMeter(tensor).add_copies(tensor, 0, tensor.size());
  return {features, tensor, std::move(splits)};
}

void fill_fixed_length(const Column& column, const Shape& shape, const Tensor& fallback,
                       Tensor& output) {
  const int64_t width = shape.element_count();
  TextMeter meter(output);
  bool is_whole = true;
  for (int64_t row = 0; row < column.rows() && is_whole; ++row) {
    is_whole = column.features[row].dtype != DType::kInvalid && column.length(row) == width;
  }
  if (is_whole) return meter.copy(column.values, 0, output, 0, column.values.size());
  for (int64_t row = 0; row < column.rows(); ++row) {
    if (column.features[row].dtype == DType::kInvalid) {
      require(fallback.size() > 0, "it is required, but record {} lacks it", row);
      meter.copy(fallback, 0, output, row * width, width);
    } else {
      require(column.length(row) == width, "its shape is {}, but record {} has {} values", shape,
              row, column.length(row));
      meter.copy(column.values, column.splits[row], output, row * width, width);
    }
  }
}

}  // namespace tenon::core
