#include "ops/array/margins.h"

namespace tenon::core {

int64_t margin_count(const OpContext& op, int input, int64_t count, std::string_view what) {
  const Shape wanted{count, 2};
  require(compatible(op.shape(input), wanted), "{} must have the shape {}, but have {}", what,
          wanted, op.shape(input));
  return count == kUnknown ? op.shape(input)[0] : count;
}

std::optional<Margins> read_margins(const OpContext& op, int input, std::string_view what) {
  const std::optional<Ints> sizes = op.ints(input);
  if (!sizes) return std::nullopt;
  Margins margins;
  for (size_t i = 0; i + 1 < sizes->size(); i += 2) {
    const Margin margin{(*sizes)[i], (*sizes)[i + 1]};
    require(margin.before >= 0 && margin.after >= 0, "{} must not be negative, but are {} and {}",
            what, margin.before, margin.after);
    margins.push_back(margin);
  }
  return margins;
}

Shape padded_shape(const Shape& shape, const Margins& margins) {
  Shape padded;
  for (const Margin& margin : margins) {
    padded.push_back(add_dims(shape[padded.rank()], margin.total()));
  }
  return padded;
}

Shape cropped_shape(const Shape& shape, const Margins& margins) {
  Shape cropped;
  for (const Margin& margin : margins) {
    const int64_t size = shape[cropped.rank()];
    require(size == kUnknown || size >= margin.total(), "cannot take {} and {} off axis {} of {}",
            margin.before, margin.after, cropped.rank(), shape);
    cropped.push_back(size == kUnknown ? kUnknown : size - margin.total());
  }
  return cropped;
}

Layout interior(const Shape& padded, const Margins& margins) {
  Layout layout(padded);
  for (int axis = 0; axis < padded.rank(); ++axis) {
    layout.slice(axis, margins[axis].before, padded[axis] - margins[axis].total());
  }
  return layout;
}

ConstantPad::ConstantPad(const Shape& shape, const Margins& margins)
    : padded_(padded_shape(shape, margins)), inside_(Layout(shape), interior(padded_, margins)) {
  // Each axis's two borders are cut from what the earlier axes' borders leave.
  Layout rest(padded_);
  Layout value = Layout::repeated(padded_);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const auto [before, after] = margins[axis];
    for (const auto& [begin, count] :
         {std::pair<int64_t, int64_t>(0, before), {before + shape[axis], after}}) {
      if (count == 0) continue;
      borders_.emplace_back(value.broadcast(axis, count), Layout(rest).slice(axis, begin, count));
    }
    rest.slice(axis, before, shape[axis]);
    value.broadcast(axis, shape[axis]);
  }
}

void ConstantPad::operator()(const Tensor& input, const Tensor& value, Tensor& output,
                             const Threads& threads) const {
  inside_(input, output, threads);
  for (const StridedCopy& border : borders_) border(value, output, threads);
}

}  // namespace tenon::core
