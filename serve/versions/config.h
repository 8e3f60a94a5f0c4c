// TensorFlow Serving's configuration messages. The files hold them in protobuf's text format.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/integers.h"

namespace tenon::serve {

struct ModelConfig {
  std::string name;
  /// A folder that has a numbered folder for each version.
  std::string base_path;
  /// Whether `base_path` is one model instead, which is served as version 1.
  bool is_one_model = false;
  /// How many of the allowed versions are served, from the highest number down.
  size_t version_count = 1;
  /// If set, no other version is allowed.
  std::optional<std::vector<int64_t>> specific_versions = {};
  std::map<std::string, int64_t> labels = {};
};

using ServerConfig = std::vector<ModelConfig>;

/// A ModelServerConfig. Throws for one that lists no models, or asks for what Tenon cannot do.
ServerConfig decode_server_config(std::string_view wire);
ServerConfig parse_server_config(std::string_view text);

/// The path on the disk that a base path names. Throws for a URI of any other storage.
std::string local_base_path(std::string_view path);

/// The defaults are TensorFlow Serving's.
struct BatchingParameters {
  /// In rows, which are the items of the inputs' first dimension.
  int64_t max_batch_size = 1000;
  std::chrono::microseconds timeout{0};
  int64_t max_enqueued_batches = 10;
  /// Zero means one for each core.
  int threads = 0;
  /// If there are any, a batch is padded to the next of these sizes.
  std::vector<int64_t> allowed_sizes = {};
  bool pads_inputs = false;
};
BatchingParameters parse_batching_parameters(std::string_view text);

/// The path at which a MonitoringConfig wants the metrics, or nothing if it turns them off.
std::optional<std::string> parse_metrics_path(std::string_view text);
inline constexpr std::string_view kDefaultMetricsPath = "/monitoring/prometheus/metrics";

/// Keys and certificates are in PEM.
struct TlsConfig {
  std::string server_key;
  std::string server_certificate;
  std::string client_authority;
  bool verifies_clients = false;
};
TlsConfig parse_tls_config(std::string_view text);

}  // namespace tenon::serve
