// A whole tf.Example at once, for readers that learn its features from the data.
#pragma once

#include <map>
#include <string_view>

#include "codecs/example.h"

namespace tenon {

/// By name. Both names and lists borrow from the record.
using FeatureMap = std::map<std::string_view, Feature>;

/// Throws `Code::kDataLoss` if the bytes are not a tf.Example.
FeatureMap read_features(std::string_view example);

/// A vector, or an invalid tensor for a feature that holds no list.
Tensor feature_values(const Feature& feature);

}  // namespace tenon
