#include "serve/protocol/inference.h"

#include <algorithm>

#include "base/text.h"
#include "codecs/wire.h"
#include "tensor/tensors.h"

namespace tenon::serve {
namespace {

constexpr std::string_view kPredictMethod = "tensorflow/serving/predict";

std::string keys_of(const std::vector<core::SignatureEntry>& entries) {
  std::vector<std::string> keys;
  for (const core::SignatureEntry& entry : entries) keys.push_back(entry.key);
  return join(keys, ",");
}

[[noreturn]] void refuse_inputs(const ServedSignature& signature, const NamedTensors& inputs) {
  std::vector<std::string> sent;
  std::vector<std::string> extra;
  std::vector<std::string> missing;
  for (const auto& [key, value] : inputs) {
    sent.emplace_back(key);
    if (entry_with_key(signature.inputs(), key) == nullptr) extra.emplace_back(key);
  }
  for (const core::SignatureEntry& input : signature.inputs()) {
    if (!inputs.contains(input.key) && !signature.defaults.contains(input.key)) {
      missing.push_back(input.key);
    }
  }
  const size_t count = signature.inputs().size();
  require(sent.size() != count,
          "input tensor alias not found in signature: {}. Inputs expected to be in the set {{{}}}.",
          join(extra, ","), keys_of(signature.inputs()));
  fail(
      "input size does not match signature: {}!={} len({{{}}}) != len({{{}}}). Sent extra: {{{}}}. "
      "Missing but required: {{{}}}.",
      sent.size(), count, join(sent, ","), keys_of(signature.inputs()), join(extra, ","),
      join(missing, ","));
}

void check_scores(const Tensor& tensor, std::string_view what, DType dtype, int64_t rows) {
  require(tensor.rank() == 2, "Expected Tensor shape: [batch_size num_classes] but got {}",
          tensor.shape());
  require(tensor.dtype() == dtype, "Expected {} Tensor of {}. Got: {}", what, dtype,
          tensor.dtype());
  require(tensor.shape()[0] == rows, "Expected {} output batch size of {}. Got: {}", what, rows,
          tensor.shape()[0]);
}

}  // namespace

void check_request_size(int64_t count, size_t item_bytes, const ProtocolOptions& options) {
  if (item_bytes == 0 || count <= options.max_request_bytes / static_cast<int64_t>(item_bytes))
    return;
  fail(Code::kResourceExhausted,
       "the request holds more than the limit of {} bytes; see --max_request_bytes",
       options.max_request_bytes);
}

Prediction prepare_prediction(std::shared_ptr<const Servable> servable,
                              const ServedSignature& signature, NamedTensors inputs,
                              std::span<const std::string_view> output_filter,
                              const ProtocolOptions& options) {
  const std::string_view method = signature.method_name;
  if (options.checks_method_names && method != kPredictMethod &&
      method != method_name(ExampleMethod::kClassify) &&
      method != method_name(ExampleMethod::kRegress)) {
    fail(Code::kInternal,
         "Expected prediction signature method_name to be one of {{{}, {}, {}}}. Was: {}",
         kPredictMethod, method_name(ExampleMethod::kClassify),
         method_name(ExampleMethod::kRegress), method);
  }
  Prediction prediction{{std::move(servable), &signature, signature.changes_state}, {}};
  Inference& inference = prediction.inference;
  std::vector<const core::SignatureEntry*> left_out;
  for (const core::SignatureEntry& input : signature.inputs()) {
    if (const auto given = inputs.find(input.key); given != inputs.end()) {
      inference.feeds.push_back({input.tensor, std::move(given->second)});
    } else {
      left_out.push_back(&input);
    }
  }
  if (inference.feeds.size() != inputs.size()) refuse_inputs(signature, inputs);
  for (const core::SignatureEntry* input : left_out) {
    if (std::ranges::count(inference.feeds, input->tensor, &core::Feed::name) > 0) continue;
    const auto fallback = signature.defaults.find(input->key);
    if (fallback == signature.defaults.end()) refuse_inputs(signature, inputs);
    inference.feeds.push_back({input->tensor, fallback->second});
  }

  const auto fetch = [&](const core::SignatureEntry& output) {
    inference.fetches.push_back(output.tensor);
    prediction.keys.push_back(output.key);
  };
  for (const std::string_view key : output_filter) {
    const core::SignatureEntry* output = entry_with_key(signature.outputs(), key);
    if (output == nullptr) {
      fail(
          "output tensor alias not found in signature: {} Outputs expected to be in the set "
          "{{{}}}.",
          key, keys_of(signature.outputs()));
    }
    require(std::ranges::count(prediction.keys, key) == 0, "duplicate output tensor alias: {}",
            key);
    fetch(*output);
  }
  if (output_filter.empty()) std::ranges::for_each(signature.outputs(), fetch);
  return prediction;
}

Tensor decode_examples(std::string_view input, const ProtocolOptions& options) {
  enum : uint32_t { kList = 1, kListWithContext = 2, kExample = 1, kContext = 2 };
  const std::string_view with_context = find_bytes(input, kListWithContext);
  const std::string_view list = with_context.empty() ? find_bytes(input, kList) : with_context;
  const std::string_view context = find_bytes(with_context, kContext);
  const auto count = static_cast<int64_t>(count_fields(list, kExample));
  check_request_size(count, sizeof(std::string) + context.size(), options);
  Tensor examples(DType::kString, {count});
  int64_t filled = 0;
  // Protobuf merges messages that follow each other, and the later features win.
  for_each_bytes(list, kExample, [&](std::string_view example) {
    examples.data<std::string>()[filled++].append(context).append(example);
  });
  require(filled > 0, "Input is empty.");
  return view(examples, 0, {filled});
}

std::string_view method_name(ExampleMethod method) {
  return method == ExampleMethod::kClassify ? "tensorflow/serving/classify"
                                            : "tensorflow/serving/regress";
}

ExampleTask::ExampleTask(Inference& inference, ExampleMethod method, std::string_view signature_key,
                         const Tensor& examples, const ProtocolOptions& options)
    : method_(method),
      signature_(inference.servable->find_signature(signature_key)),
      rows_(examples.size()) {
  require(signature_ != nullptr, "No signature was found with the name: {}",
          signature_key.empty() ? kDefaultSignature : signature_key);
  const bool classifies = method == ExampleMethod::kClassify;
  const std::string_view kind = classifies ? "classification" : "regression";
  require(!options.checks_method_names || signature_->method_name == method_name(method),
          "Expected {} signature method_name to be {}. Was: {}", kind, method_name(method),
          signature_->method_name);
  require(signature_->inputs().size() == 1, "Expected one input Tensor.");
  const core::SignatureEntry& input = signature_->inputs()[0];
  const size_t output_count = signature_->outputs().size();
  require(classifies || output_count == 1, "Expected one output Tensor.");
  require(output_count <= 2, "Expected one or two output Tensors, found {}", output_count);
  require(input.key == "inputs",
          "No {} inputs found in SignatureDef: its input is named '{}', and not 'inputs'", kind,
          input.key);

  const auto fetch = [&](std::string_view key) -> std::optional<size_t> {
    const core::SignatureEntry* output = entry_with_key(signature_->outputs(), key);
    if (output == nullptr) return std::nullopt;
    inference.fetches.push_back(output->tensor);
    return inference.fetches.size() - 1;
  };
  if (classifies) labels_ = fetch("classes");
  values_ = fetch(classifies ? "scores" : "outputs");
  require(labels_ || values_, "No {} outputs found in SignatureDef: it has {{{}}}, but needs {}",
          kind, keys_of(signature_->outputs()), classifies ? "'classes' or 'scores'" : "'outputs'");
  if (std::ranges::count(inference.feeds, input.tensor, &core::Feed::name) == 0) {
    inference.feeds.push_back({input.tensor, examples});
  }
  if (inference.signature == nullptr) inference.signature = signature_;
  inference.changes_state |= signature_->changes_state;
}

Scores ExampleTask::scores(std::span<const Tensor> outputs) const {
  Scores scores{.rows = rows_};
  if (method_ == ExampleMethod::kRegress) {
    const Tensor& values = outputs[*values_];
    require(values.rank() == 1 || (values.rank() == 2 && values.shape()[1] == 1),
            "Expected output Tensor shape to be either [batch_size] or [batch_size, 1] but got {}",
            values.shape());
    require(values.size() == rows_, "Input batch size did not match output batch size: {} vs. {}",
            rows_, values.size());
    require(values.dtype() == f32, "Expected output Tensor of DT_FLOAT.  Got: {}", values.dtype());
    scores.values = values.values<float>();
    return scores;
  }
  if (labels_) {
    const Tensor& labels = outputs[*labels_];
    check_scores(labels, "classes", DType::kString, rows_);
    scores.columns = labels.shape()[1];
    scores.labels = labels.values<std::string>();
  }
  if (values_) {
    const Tensor& values = outputs[*values_];
    check_scores(values, "scores", f32, rows_);
    require(!labels_ || scores.columns == values.shape()[1],
            "Tensors class and score should match in dim_size(1). Got {} vs. {}", scores.columns,
            values.shape()[1]);
    scores.columns = values.shape()[1];
    scores.values = values.values<float>();
  }
  return scores;
}

}  // namespace tenon::serve
