#include "codecs/mlir/module.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "tensor/tensors.h"

namespace tenon::mlir {
namespace {

void expect_kind(const Attribute& attribute, Attribute::Kind kind, std::string_view name) {
  if (attribute.kind != kind) fail(Code::kDataLoss, "an attribute is not {}", name);
}

/// Booleans take a bit each, or in some versions a byte. One byte of all zeros or all ones stands
/// for any number of them.
Tensor read_booleans(std::string_view bytes, const Shape& shape) {
  const int64_t count = shape.element_count();
  const int64_t size = std::ssize(bytes);
  const bool is_packed = size == ceil_div(count, 8) && size != count;
  if (size == 1 && (!is_packed || bytes[0] == '\xff' || bytes[0] == 0)) {
    return Tensor::scalar(bytes[0] != 0);
  }
  if (!is_packed && size != count) fail(Code::kDataLoss, "{} bytes are no bool{}", size, shape);
  Tensor tensor = uninitialized(DType::kBool, shape);
  bool* elements = tensor.data<bool>();
  for (int64_t i = 0; i < count; ++i) {
    elements[i] = (is_packed ? bytes[i / 8] >> (i % 8) & 1 : bytes[i]) != 0;
  }
  return tensor;
}

template <class Entries>
auto find_sorted(const Entries& entries, std::string_view name) {
  const auto found = std::ranges::lower_bound(entries, name, {}, &Entries::value_type::first);
  return found != entries.end() && found->first == name ? found->second : nullptr;
}

}  // namespace

int64_t Attribute::integer() const {
  expect_kind(*this, Kind::kInteger, "an integer");
  return whole;
}

double Attribute::number() const {
  expect_kind(*this, Kind::kFloat, "a float");
  return real;
}

std::string_view Attribute::string() const {
  expect_kind(*this, Kind::kString, "a string");
  return bytes;
}

Tensor Attribute::compact_tensor() const {
  expect_kind(*this, Kind::kTensor, "a tensor");
  if (type->dtype == DType::kInvalid) fail(Code::kUnimplemented, "{}", type->element_name);
  if (!type->shape.is_known()) fail(Code::kDataLoss, "a constant has the shape {}", type->shape);
  if (type->dtype == DType::kBool) return read_booleans(bytes, type->shape);
  const size_t width = element_size(type->dtype);
  const Shape shape = bytes.size() == width ? Shape::scalar() : type->shape;
  if (bytes.size() % width != 0 ||
      std::cmp_not_equal(bytes.size() / width, shape.element_count())) {
    fail(Code::kDataLoss, "{} bytes are no {}", bytes.size(), describe(type->dtype, shape));
  }
  Tensor tensor = uninitialized(type->dtype, shape);
  if (!bytes.empty()) std::memcpy(raw_data(tensor), bytes.data(), bytes.size());
  return tensor;
}

Ints Attribute::ints() const {
  constexpr int64_t kMostElements = int64_t{2} * kMaxRank;
  expect_kind(*this, Kind::kTensor, "a tensor");
  const int64_t count = type->shape.element_count();
  if (count > kMostElements) fail(Code::kDataLoss, "an attribute lists {} numbers", count);
  const Tensor stored = compact_tensor();
  const Ints numbers = to_ints(cast(stored, DType::kInt64));
  return stored.rank() == 0 ? Ints(count, numbers[0]) : numbers;
}

const Attribute* Attribute::find(std::string_view name) const { return find_sorted(entries, name); }

const Attribute* Operation::find(std::string_view attribute) const {
  const Attribute* found = properties != nullptr ? properties->find(attribute) : nullptr;
  return found == nullptr && attributes != nullptr ? attributes->find(attribute) : found;
}

const Attribute& Operation::operator[](std::string_view attribute) const {
  const Attribute* found = find(attribute);
  if (found == nullptr) fail(Code::kDataLoss, "the attribute '{}' is missing", attribute);
  return *found;
}

const Region& Module::function(std::string_view name) const {
  const Region* body = find_sorted(functions_, name);
  if (body == nullptr) fail(Code::kDataLoss, "the module has no function '{}'", name);
  return *body;
}

}  // namespace tenon::mlir
