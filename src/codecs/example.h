// Reading tf.Example and tf.SequenceExample records. Damaged bytes throw `Code::kDataLoss`.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "base/integers.h"
#include "tenon/tensor.h"

namespace tenon {

/// A list of values, still encoded.
struct Feature {
  /// string, float32 or int64. Invalid for a feature that holds no list.
  DType dtype = DType::kInvalid;
  std::string_view list = {};
};

/// Visits each feature with its name. If a name comes twice, the later one counts.
void for_each_feature(std::string_view example,
                      FunctionRef<void(std::string_view, const Feature&)> visit);

/// Visits each feature list of a tf.SequenceExample, still encoded, with its name.
/// `for_each_feature` visits the context of such a record.
void for_each_feature_list(std::string_view record,
                           FunctionRef<void(std::string_view, std::string_view)> visit);
/// Visits the feature for each step of such a list.
void for_each_step(std::string_view list, FunctionRef<void(const Feature&)> visit);

/// The values of one feature in many records, end to end.
class FeatureValues {
 public:
  explicit FeatureValues(DType dtype) : dtype_(dtype) {}

  /// Throws if the feature holds a list of another dtype.
  void append(const Feature& feature);
  int64_t size() const { return std::ssize(strings_) + std::ssize(floats_) + std::ssize(ints_); }
  Tensor to_tensor() const;

 private:
  DType dtype_;
  std::vector<std::string_view> strings_;
  std::vector<float> floats_;
  std::vector<int64_t> ints_;
};

}  // namespace tenon
