// Counts and latencies of requests, under TensorFlow Serving's names.
#pragma once

#include <array>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "serve/versions/status.h"

namespace tenon::serve {

/// Any number of threads may use it at once.
class Metrics {
 public:
  /// `model` must come from the config, or clients could grow the tables without end. `api` and
  /// `entrypoint` must be literals.
  void count_request(std::string_view model, std::string_view api, std::string_view entrypoint,
                     Code code, Seconds latency);
  /// One run of a model, which served this many requests.
  void count_run(std::string_view model, std::string_view api, size_t requests, Seconds time);

  struct Summary {
    int64_t requests = 0;
    int64_t errors = 0;
    /// Of the requests that succeeded.
    Seconds total_latency{0};
  };
  Summary summary(std::string_view model) const;

  /// In Prometheus's text format.
  std::string to_text() const;

 private:
  /// Of microseconds. The first bucket ends at 10, and each other 1.8 times as high.
  struct Histogram {
    static constexpr size_t kBounds = 33;

    void add(Seconds time);
    void write(std::string& text, std::string_view name, std::string_view labels) const;

    std::array<int64_t, kBounds + 1> counts{};
    double sum = 0;
  };
  struct ModelMetrics {
    std::map<Code, int64_t> requests;
    std::map<std::pair<std::string_view, std::string_view>, Histogram> request_latencies;
    std::map<std::string_view, Histogram> run_latencies;
    int64_t batches = 0;
    int64_t batched_requests = 0;
  };

  ModelMetrics& metrics_of(std::string_view model);

  mutable std::mutex mutex_;
  std::map<std::string, ModelMetrics, std::less<>> models_;
};

/// `text` in quotes, as the value of a label.
std::string label_value(std::string_view text);

}  // namespace tenon::serve
