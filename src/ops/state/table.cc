#include "ops/state/table.h"

#include <utility>

#include "ops/state/handles.h"

namespace tenon::core {

Table::Table(std::string name, Type type)
    : name_(std::move(name)), type_(std::move(type)), width_(type_.value_shape.element_count()) {
  require(type_.key == DType::kString || kIndex.contains(type_.key),
          "a table's keys must be string, int32 or int64, not {}", type_.key);
  require(width_ != kUnknown, "a table's values need a known shape, not {}", type_.value_shape);
}

void Table::check_dtypes(DType key, DType value) const {
  require(key == type_.key && value == type_.value, "the table '{}' maps {} to {}, not {} to {}",
          name_, type_.key, type_.value, key, value);
}

Shape Table::values_shape(const Shape& keys) const {
  const int batch_rank = keys.rank() - type_.key_shape.rank();
  require(batch_rank >= 0 && subshape(keys, batch_rank) == type_.key_shape,
          "each key of the table '{}' has the shape {}, so the keys cannot have {}", name_,
          type_.key_shape, keys);
  return concat(subshape(keys, 0, batch_rank), type_.value_shape);
}

int64_t Table::find_id(const std::string& key, int64_t fallback) const {
  Tensor id(DType::kInt64, values_shape(Shape::scalar()));
  find(Tensor::scalar(key), Tensor::scalar(fallback), id);
  return id.item<int64_t>();
}

void Table::check_entries(const Tensor& keys, const Tensor& values) const {
  check_dtypes(keys.dtype(), values.dtype());
  check_free_of_handles(values, kKind);
  const Shape expected = values_shape(keys.shape());
  require(values.shape() == expected, "keys of the shape {} need values of the shape {}, not {}",
          keys.shape(), expected, values.shape());
}

bool Table::shares_fallback(const Tensor& keys, const Tensor& fallback,
                            const Tensor& values) const {
  check_dtypes(keys.dtype(), fallback.dtype());
  const bool is_shared = fallback.shape() == type_.value_shape;
  require(is_shared || fallback.shape() == values.shape(),
          "the default value must have the shape {} or {}, but has {}", type_.value_shape,
          values.shape(), fallback.shape());
  return is_shared;
}

int64_t Table::text_bytes(const Tensor& tensor, int64_t offset, int64_t count) {
  if (tensor.dtype() != DType::kString) return 0;
  int64_t bytes = 0;
  for (const auto& text : tensor.values<std::string>().subspan(offset, count)) {
    bytes += std::ssize(text);
  }
  return bytes;
}

}  // namespace tenon::core
