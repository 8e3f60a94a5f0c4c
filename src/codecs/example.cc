#include "codecs/example.h"

#include <algorithm>
#include <cstring>

#include "codecs/wire.h"
#include "tensor/dtypes.h"

namespace tenon {
namespace {

// Example, Features and the three lists each have one field.
constexpr uint32_t kOnlyField = 1;

enum FeatureField : uint32_t { kBytesList = 1, kFloatList = 2, kInt64List = 3 };

Feature decode_feature(std::string_view message) {
  Feature feature;
  for (const WireField& field : WireFields(message)) {
    switch (field.number()) {
      case kBytesList: feature = {DType::kString, field.bytes()}; break;
      case kFloatList: feature = {DType::kFloat32, field.bytes()}; break;
      case kInt64List: feature = {DType::kInt64, field.bytes()}; break;
      default: break;
    }
  }
  return feature;
}

/// Visits the entries of the map that is all of the record's field `number`.
void for_each_named(std::string_view record, uint32_t number,
                    FunctionRef<void(std::string_view, std::string_view)> visit) {
  for_each_bytes(record, number, [&](std::string_view features) {
    // Like TensorFlow's parser of examples, this refuses another wire type. To skip it would give
    // the feature its default.
    for (const WireField& entry : WireFields(features)) {
      if (entry.number() != kOnlyField) continue;
      MapEntry feature;
      for (const WireField& field : WireFields(entry.bytes())) {
        if (field.number() == 1) feature.key = field.bytes();
        if (field.number() == 2) feature.value = field.bytes();
      }
      visit(feature.key, feature.value);
    }
  });
}

}  // namespace

void for_each_feature(std::string_view example,
                      FunctionRef<void(std::string_view, const Feature&)> visit) {
  for_each_named(example, kOnlyField, [&](std::string_view name, std::string_view feature) {
    visit(name, decode_feature(feature));
  });
}

void for_each_feature_list(std::string_view record,
                           FunctionRef<void(std::string_view, std::string_view)> visit) {
  constexpr uint32_t kFeatureLists = 2;
  for_each_named(record, kFeatureLists, visit);
}

void for_each_step(std::string_view list, FunctionRef<void(const Feature&)> visit) {
  for_each_bytes(list, kOnlyField,
                 [&](std::string_view feature) { visit(decode_feature(feature)); });
}

void FeatureValues::append(const Feature& feature) {
  if (feature.dtype == DType::kInvalid) return;
  require(feature.dtype == dtype_, "expected {} values, but found {}", dtype_, feature.dtype);
  for (const WireField& field : WireFields(feature.list)) {
    if (field.number() != kOnlyField) continue;
    if (dtype_ == DType::kString) {
      strings_.push_back(field.bytes());
    } else if (dtype_ == DType::kInt64) {
      field.for_each_integer([&](int64_t value) { ints_.push_back(value); });
    } else if (const std::string_view bytes = field.fixed_values(sizeof(float)); !bytes.empty()) {
      const size_t start = floats_.size();
      floats_.resize(start + bytes.size() / sizeof(float));
      std::memcpy(&floats_[start], bytes.data(), bytes.size());
    }
  }
}

Tensor FeatureValues::to_tensor() const {
  if (dtype_ == DType::kFloat32) return Tensor::of({size()}, floats_);
  if (dtype_ == DType::kInt64) return Tensor::of({size()}, ints_);
  Tensor tensor(DType::kString, {size()});
  std::copy(strings_.begin(), strings_.end(), tensor.data<std::string>());
  return tensor;
}

}  // namespace tenon
