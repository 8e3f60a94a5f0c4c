// What the ops that parse tf.Example and tf.SequenceExample records share.
#pragma once

#include <span>
#include <string_view>

#include "codecs/example.h"
#include "graph/op_context.h"

namespace tenon::core {

/// The length of a list of dtypes, or 0 if the op has no such attribute.
int list_length(const OpContext& op, std::string_view name);

/// The values of some features, with a row for each.
struct Column {
  std::span<const Feature> features;
  Tensor values;
  Ints splits;

  int64_t rows() const { return std::ssize(features); }
  int64_t length(int64_t row) const { return splits[row + 1] - splits[row]; }
};

Column read_column(std::span<const Feature> features, DType dtype);

/// Fills `output` with a tensor of this shape for each row. `fallback` stands for a missing
/// feature, unless it is empty.
void fill_fixed_length(const Column& column, const Shape& shape, const Tensor& fallback,
                       Tensor& output);

}  // namespace tenon::core
