#include "api/datum.h"

#include <algorithm>
#include <numeric>

#include "ops/data/dataset.h"
#include "protos/computation_type.h"

namespace tenon {
namespace {

/// The positions of a struct's fields, in the order of their tensors. In a dataset, a struct whose
/// fields all have names is a dictionary, and TensorFlow sorts those by key.
std::vector<size_t> field_order(const Type& type, bool is_in_dataset) {
  const std::vector<Type::Field>& fields = type.fields();
  std::vector<size_t> order(fields.size());
  std::iota(order.begin(), order.end(), 0);
  if (is_in_dataset && std::ranges::count(fields, "", &Type::Field::name) == 0) {
    std::ranges::sort(order, {}, [&](size_t i) { return fields[i].name; });
  }
  return order;
}

/// The path to a part of an argument or a result. It is formatted only for an error message.
struct Path {
  const Path* parent = nullptr;
  std::string_view name;
  size_t index = 0;
};

std::string to_string(const Path& path) {
  if (path.parent == nullptr) return std::string(path.name);
  return to_string(*path.parent) +
         (path.name.empty() ? fmt::format("[{}]", path.index) : fmt::format(".{}", path.name));
}

Tensor checked(const Tensor& tensor, const Type& type, const Path& path) {
  if (tensor.dtype() != type.dtype() || !compatible(tensor.shape(), type.shape())) {
    fail("{} must be {}, but is {}", to_string(path), type, describe(tensor));
  }
  return tensor;
}

void flatten(const Datum& datum, const Type& type, const Path& path, bool is_in_dataset,
             std::vector<Tensor>& leaves) {
  if (datum.is_tensor() != (type.kind() == Type::Kind::kTensor)) {
    fail("{} must be {}, but is a {}", to_string(path), type,
         datum.is_tensor() ? "tensor" : "list");
  }
  if (datum.is_tensor()) return leaves.push_back(checked(datum.tensor(), type, path));

  const std::vector<Datum>& items = datum.items();
  if (type.kind() == Type::Kind::kSequence) {
    std::vector<core::Element> elements(items.size());
    for (size_t i = 0; i < items.size(); ++i) {
      flatten(items[i], type.element(), {&path, {}, i}, true, elements[i]);
    }
    return leaves.push_back(core::dataset_of(std::move(elements)));
  }
  if (items.size() != type.fields().size()) {
    fail("{} must be {}, but has {} items", to_string(path), type, items.size());
  }
  for (const size_t i : field_order(type, is_in_dataset)) {
    const Type::Field& field = type.fields()[i];
    flatten(items[i], field.type, {&path, field.name, i}, is_in_dataset, leaves);
  }
}

/// Builds a datum from the tensors that start at `leaf`, and moves `leaf` past them.
Datum assemble(const Tensor*& leaf, const Type& type, const Path& path, bool is_in_dataset,
               core::Environment& environment) {
  if (type.kind() == Type::Kind::kTensor) {
    // A dataset's tensors may be the graph's constants or the caller's.
    const Tensor& tensor = checked(*leaf++, type, path);
    return is_unique(tensor) ? tensor : tensor.clone();
  }
  std::vector<Datum> items;
  if (type.kind() == Type::Kind::kSequence) {
    const size_t width = core::leaves_of(type.element()).size();
    core::for_each_element(*leaf++, environment, [&](const core::Element& element) {
      if (element.size() != width) {
        fail("{} must be {}, but an element has {} tensors", to_string(path), type, element.size());
      }
      const Tensor* part = element.data();
      items.push_back(assemble(part, type.element(), {&path, {}, items.size()}, true, environment));
    });
    return Datum::list(std::move(items));
  }
  items.resize(type.fields().size(), Tensor());
  for (const size_t i : field_order(type, is_in_dataset)) {
    const Type::Field& field = type.fields()[i];
    items[i] = assemble(leaf, field.type, {&path, field.name, i}, is_in_dataset, environment);
  }
  return Datum::list(std::move(items));
}

}  // namespace

Datum Datum::list(std::vector<Datum> items) {
  Datum datum;
  datum.items_ = std::move(items);
  return datum;
}

const Tensor& Datum::tensor() const {
  if (!tensor_) fail("the datum is a list, not a tensor");
  return *tensor_;
}

const std::vector<Datum>& Datum::items() const {
  require(!is_tensor(), "the datum is a tensor, not a list");
  return items_;
}

const Datum& Datum::operator[](size_t index) const {
  require(index < items().size(), "a list of {} has no item {}", items_.size(), index);
  return items_[index];
}

std::vector<Tensor> flatten_argument(const Datum& argument, const Type& type) {
  std::vector<Tensor> leaves;
  flatten(argument, type, {.name = "the argument"}, false, leaves);
  return leaves;
}

Datum assemble_result(const std::vector<Tensor>& leaves, const Type& type,
                      core::Environment& environment) {
  const Tensor* leaf = leaves.data();
  return assemble(leaf, type, {.name = "the result"}, false, environment);
}

}  // namespace tenon
