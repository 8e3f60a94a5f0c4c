// What Predict, Classify and Regress ask of a signature, whichever way the request came. The
// errors are worded as TensorFlow Serving's are, since clients match them.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "serve/scheduling/job.h"
#include "serve/versions/model_store.h"

namespace tenon::serve {

struct ProtocolOptions {
  /// Of a request as it arrives, once it is unzipped, and of the tensors that it stands for.
  int64_t max_request_bytes = int64_t{512} << 20;
  /// Whether a signature's method name must suit the call.
  bool checks_method_names = false;
  /// Whether gRPC's results are in `tensor_content`, and not in fields such as `float_val`.
  bool writes_tensor_content = false;
};

/// Throws if the model is not available.
using FindServable = FunctionRef<std::shared_ptr<const Servable>(const ModelSpec&)>;

/// Throws unless `count` items of this size are within `max_request_bytes`.
void check_request_size(int64_t count, size_t item_bytes, const ProtocolOptions& options);

using NamedTensors = std::map<std::string_view, Tensor>;

struct Prediction {
  /// It has no `encode` yet.
  Inference inference;
  /// Of the fetches. They last as long as the servable does.
  std::vector<std::string_view> keys;
};
/// An empty `output_filter` means all the outputs.
Prediction prepare_prediction(std::shared_ptr<const Servable> servable,
                              const ServedSignature& signature, NamedTensors inputs,
                              std::span<const std::string_view> output_filter,
                              const ProtocolOptions& options);

/// The serialised tf.Examples of an Input message, each with the context in front of it.
Tensor decode_examples(std::string_view input, const ProtocolOptions& options);

/// The methods whose input is a list of tf.Examples.
enum class ExampleMethod { kClassify, kRegress };
/// "tensorflow/serving/classify".
std::string_view method_name(ExampleMethod method);

/// A result for each example. A regression has one column, and no labels.
struct Scores {
  int64_t rows = 0;
  int64_t columns = 1;
  // A classification may lack either of these.
  std::span<const std::string> labels = {};
  std::span<const float> values = {};

  std::string_view label(int64_t at) const {
    return labels.empty() ? std::string_view() : labels[at];
  }
  float value(int64_t at) const { return values.empty() ? 0 : values[at]; }
};

/// One signature's share of a classification, a regression or a multiple inference.
class ExampleTask {
 public:
  /// Adds its feed and fetches to `inference`, whose servable is set.
  ExampleTask(Inference& inference, ExampleMethod method, std::string_view signature_key,
              const Tensor& examples, const ProtocolOptions& options);

  ExampleMethod method() const { return method_; }
  const ServedSignature& signature() const { return *signature_; }
  /// Checks the fetched tensors, and borrows from them.
  Scores scores(std::span<const Tensor> outputs) const;

 private:
  ExampleMethod method_;
  const ServedSignature* signature_;
  int64_t rows_;
  // Positions among the fetches.
  std::optional<size_t> labels_;
  std::optional<size_t> values_;
};

}  // namespace tenon::serve
