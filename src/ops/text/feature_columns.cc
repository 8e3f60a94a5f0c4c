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
  for (const Feature& feature : features) {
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
