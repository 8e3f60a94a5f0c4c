// Paddings and crops.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ops/array/moves.h"

namespace tenon::core {

/// What is added to the two ends of an axis, or taken from them.
struct Margin {
  int64_t before = 0;
  int64_t after = 0;

  int64_t total() const { return add_dims(before, after); }
};
using Margins = std::vector<Margin>;

/// Checks that an input is a matrix of `count` pairs, and gives their number if `count` is unknown.
int64_t margin_count(const OpContext& op, int input, int64_t count, std::string_view what);
/// The pairs of such an input, if they are known. None may be negative.
std::optional<Margins> read_margins(const OpContext& op, int input, std::string_view what);

/// `shape`, which may be partly unknown, with a margin added to each axis.
Shape padded_shape(const Shape& shape, const Margins& margins);
/// The same with the margins taken off. Throws if they are wider than an axis.
Shape cropped_shape(const Shape& shape, const Margins& margins);
/// The part of a tensor of the shape `padded` that is inside the margins.
Layout interior(const Shape& padded, const Margins& margins);

/// A plan for surrounding a tensor with a value. It writes each element once.
class ConstantPad {
 public:
  ConstantPad(const Shape& shape, const Margins& margins);

  const Shape& output_shape() const { return padded_; }
  void operator()(const Tensor& input, const Tensor& value, Tensor& output,
                  const Threads& threads) const;

 private:
  Shape padded_;
  StridedCopy inside_;
  std::vector<StridedCopy> borders_;
};

}  // namespace tenon::core
