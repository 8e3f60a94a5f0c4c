#include "codecs/example_features.h"

#include "base/fail.h"

namespace tenon {

FeatureMap read_features(std::string_view example) try {
  FeatureMap features;
  for_each_feature(
      example, [&](std::string_view name, const Feature& feature) { features[name] = feature; });
  return features;
} catch (const Error&) {
  throw current_error("it is not a tf.Example");
}

Tensor feature_values(const Feature& feature) {
  if (feature.dtype == DType::kInvalid) return {};
  FeatureValues values(feature.dtype);
  values.append(feature);
  return values.to_tensor();
}

}  // namespace tenon
