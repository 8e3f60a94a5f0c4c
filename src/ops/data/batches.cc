#include "ops/data/batches.h"

#include <algorithm>

#include "kernels/strided_copy.h"
#include "ops/sparse/rows.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

void pad(std::vector<Element>& rows, size_t component, const Shape& limit, const Tensor& value) {
  Shape shape = limit;
  for (const Element& row : rows) {
    require(component < row.size(), "an element has no component {} to pad", component);
    const Tensor& part = row[component];
    require(part.dtype() == value.dtype(), "cannot pad {} elements with a {} value", part.dtype(),
            value.dtype());
    bool fits = part.rank() == limit.rank();
    for (int axis = 0; fits && axis < part.rank(); ++axis) {
      fits = limit[axis] == kUnknown || part.shape()[axis] <= limit[axis];
      shape.set(axis, std::max(shape[axis], part.shape()[axis]));
    }
    if (!fits) fail("cannot pad {} to the shape {}", describe(part), limit);
  }
  for (Element& row : rows) {
    Tensor& part = row[component];
    if (part.shape() == shape) continue;
    Tensor padded = uninitialized(part.dtype(), shape);
    fill_with(padded, value);
    kernels::Layout corner(shape);
    for (int axis = 0; axis < part.rank(); ++axis) corner.slice(axis, 0, part.shape()[axis]);
    kernels::StridedCopy(kernels::Layout(part.shape()), corner)(part, padded, Threads(1));
    part = std::move(padded);
  }
}

}  // namespace

Element stack_elements(const std::vector<Element>& rows) {
  Element batch;
  for (const Tensor& first : rows.front()) {
    batch.push_back(uninitialized(first.dtype(), concat({std::ssize(rows)}, first.shape())));
  }
  std::vector<TextMeter> meters(batch.begin(), batch.end());
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    require(rows[row].size() == batch.size(), "cannot batch elements of {} and {} components",
            batch.size(), rows[row].size());
    for (size_t i = 0; i < batch.size(); ++i) {
      const Tensor& first = rows.front()[i];
      const Tensor& part = rows[row][i];
      if (part.dtype() != first.dtype() || part.shape() != first.shape()) {
        fail("cannot batch {} and {} in component {}", describe(first), describe(part), i);
      }
      meters[i].copy(part, 0, batch[i], row * part.size(), part.size());
    }
  }
  return batch;
}

Element pad_and_stack(std::vector<Element> rows, const Padding& padding) {
  for (size_t i = 0; i < padding.shapes.size(); ++i) {
    pad(rows, i, padding.shapes[i], padding.values[i]);
  }
  return stack_elements(rows);
}

int64_t count_rows(const Element& components) {
  require(!components.empty(), "there is no component to slice");
  int64_t rows = kUnknown;
  for (const Tensor& component : components) {
    rows = merge_dims(rows, with_rank_at_least(component.shape(), 1, "a component to slice")[0],
                      "the components' first dimensions");
  }
  return rows;
}

Element row_of(const Element& components, int64_t row) {
  Element element;
  for (const Tensor& component : components) {
    const int64_t row_size = component.size() / component.shape()[0];
    element.push_back(view(component, row * row_size, subshape(component.shape(), 1)));
  }
  return element;
}

}  // namespace tenon::core
