// One version of a model, loaded. TensorFlow Serving calls that a servable.
#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "models/signature_runner.h"
#include "serve/versions/config.h"

namespace tenon::serve {

inline constexpr std::string_view kDefaultSignature = "serving_default";

/// A signature, with what the server needs to know of it.
struct ServedSignature {
  /// `definition` is its SignatureDef.
  ServedSignature(const core::LoadedModel& model, const std::string& name,
                  std::string_view definition);

  const std::string& key() const { return runner.key(); }
  const std::vector<core::SignatureEntry>& inputs() const { return runner.signature().inputs; }
  const std::vector<core::SignatureEntry>& outputs() const { return runner.signature().outputs; }

  /// Several keys may name one tensor, and a request then gives only one of them.
  bool shares_tensor(const core::SignatureEntry& input) const;
  /// The inputs, with only the first key for each tensor.
  std::vector<const core::SignatureEntry*> distinct_inputs() const;

  core::SignatureRunner runner;
  /// Such as "tensorflow/serving/predict".
  std::string method_name;
  /// The values of the inputs that a request may leave out, by key.
  std::map<std::string, Tensor, std::less<>> defaults;
  /// Whether a run may write a variable or a table. Such a run is never repeated or batched.
  bool changes_state;

  // What runs have shown.
  mutable std::atomic<bool> was_quick = false;
  mutable std::atomic<bool> has_row_for_each_input = true;
};

/// The entry with exactly this key, or null.
const core::SignatureEntry* entry_with_key(const std::vector<core::SignatureEntry>& entries,
                                           std::string_view key);

/// Any number of threads may use one at once.
class Servable {
 public:
  /// Plans the signatures and packs their weights. A graph that has no signature is given one.
  /// Throws if the default signature, or else every one, needs an op that Tenon lacks.
  Servable(std::string name, int64_t version, core::LoadedModel model,
           std::optional<BatchingParameters> batching);
  Servable(const Servable&) = delete;
  Servable& operator=(const Servable&) = delete;

  const std::string& name() const { return name_; }
  int64_t version() const { return version_; }
  const core::LoadedModel& model() const { return model_; }
  /// Unset if its requests are not batched.
  const std::optional<BatchingParameters>& batching() const { return batching_; }

  const std::map<std::string, ServedSignature, std::less<>>& signatures() const {
    return signatures_;
  }
  /// An empty key means the default signature, or the only one. Null if there is none.
  const ServedSignature* find_signature(std::string_view key) const;
  /// The SignatureDefs by key, as the model's file has them.
  const std::map<std::string, std::string>& definitions() const { return definitions_; }

 private:
  void prepare_runs() const;

  std::string name_;
  int64_t version_;
  core::LoadedModel model_;
  std::optional<BatchingParameters> batching_;
  std::map<std::string, std::string> definitions_;
  std::map<std::string, ServedSignature, std::less<>> signatures_;
};

/// Zeros or empty strings for an input, with one row and `size` for any other unknown dimension.
Tensor blank_input(const core::SignatureEntry& input, int64_t size);

/// The `size` at which a run on blank inputs succeeds. Nothing if none that is tried does. A
/// signature that changes state is not run, and is taken to accept the smallest.
std::optional<int64_t> rehearse(const ServedSignature& signature);

}  // namespace tenon::serve
