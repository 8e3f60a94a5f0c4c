#include "ops/array/indices.h"

#include "base/text.h"

namespace tenon::core {

int64_t Indices::unusual_element(int64_t i) const {
  return visit_integer(tensor_.dtype(),
                       [&]<class T>() { return static_cast<int64_t>(tensor_.data<T>()[i]); });
}

void Indices::expect_below(int64_t limit, std::string_view name) const {
  for (int64_t i = 0; i < size(); ++i) {
    const int64_t index = (*this)[i];
    if (index < 0 || index >= limit) refuse(i, limit, name);
  }
}

void Indices::refuse(int64_t i, int64_t limit, std::string_view name) const {
  Ints position = strides_of(tensor_.shape());
  for (int axis = 0; axis < tensor_.rank(); ++axis) {
    position[axis] = i / position[axis] % tensor_.shape()[axis];
  }
  fail("{}{} = {} is out of range [0, {})", name, position.empty() ? "" : bracketed(position),
       (*this)[i], limit);
}

Shape SliceFinder::slices_shape(const Shape& tensor, const Shape& indices) {
  const int64_t depth = with_rank_at_least(indices, 1, "the indices")[-1];
  if (depth == kUnknown || !tensor.has_rank()) return Shape::unknown();
  require(depth <= tensor.rank(), "indices with {} coordinates do not fit the shape {}", depth,
          tensor);
  return concat(subshape(indices, 0, -1), subshape(tensor, depth));
}

SliceFinder::SliceFinder(const OpContext& op, const Shape& tensor, const Shape& indices)
    : indexed_(subshape(tensor, 0, indices[-1])),
      count_(subshape(indices, 0, -1).element_count()),
      width_(subshape(tensor, indices[-1]).element_count()) {
  const AttrValue* stated = op.node().find_attr("bad_indices_policy");
  const std::string policy = stated != nullptr ? stated->get<std::string>() : "";
  ignores_bad_indices_ = policy == "IGNORE";
  require(ignores_bad_indices_ || policy.empty() || policy == "DEFAULT" || policy == "ERROR",
          "bad_indices_policy must be 'DEFAULT', 'ERROR' or 'IGNORE', but is '{}'", policy);
}

}  // namespace tenon::core
