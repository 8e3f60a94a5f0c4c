// Holding elements, joining them into batches and taking those apart, for datasets and queues.
#pragma once

#include <utility>
#include <vector>

#include "base/limits.h"
#include "ops/data/dataset.h"

namespace tenon::core {

/// Adds an element to those that a dataset or a queue holds. It may share its tensors, which then
/// cost nothing.
template <class Elements>
void hold(Elements& held, Element element) {
  check_allocation(std::ssize(held) + 1, sizeof(Element) + element.size() * sizeof(Tensor),
                   "a buffer of elements");
  held.push_back(std::move(element));
}

/// Joins one or more elements along a new first axis. Throws if their shapes differ.
Element stack_elements(const std::vector<Element>& rows);

/// For each component, the shape to pad to, in which an unknown size means the batch's largest.
struct Padding {
  std::vector<Shape> shapes;
  Element values;
};

Element pad_and_stack(std::vector<Element> rows, const Padding& padding);

/// The length of the first axis, which all the components must share.
int64_t count_rows(const Element& components);
/// Views of one of those rows.
Element row_of(const Element& components, int64_t row);

}  // namespace tenon::core
