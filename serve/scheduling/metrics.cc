#include "serve/scheduling/metrics.h"

#include "base/fail.h"
#include "base/integers.h"
#include "base/printable.h"

namespace tenon::serve {
namespace {

constexpr double kFirstBound = 10;
constexpr double kBoundGrowth = 1.8;
constexpr double kMicrosecondsPerSecond = 1e6;

}  // namespace

void Metrics::Histogram::add(Seconds time) {
  const double microseconds = time.count() * kMicrosecondsPerSecond;
  size_t bucket = 0;
  for (double bound = kFirstBound; bucket < kBounds && microseconds > bound; ++bucket) {
    bound *= kBoundGrowth;
  }
  ++counts[bucket];
  sum += microseconds;
}

void Metrics::Histogram::write(std::string& text, std::string_view name,
                               std::string_view labels) const {
  int64_t total = 0;
  double bound = kFirstBound;
  for (size_t bucket = 0; bucket <= kBounds; ++bucket) {
    total += counts[bucket];
    text += fmt::format("{}_bucket{{{},le=\"{}\"}} {}\n", name, labels,
                        bucket < kBounds ? fmt::format("{:g}", bound) : "+Inf", total);
    bound *= kBoundGrowth;
  }
  text += fmt::format("{0}_sum{{{1}}} {2}\n{0}_count{{{1}}} {3}\n", name, labels, sum, total);
}

Metrics::ModelMetrics& Metrics::metrics_of(std::string_view model) {
  const auto found = models_.find(model);
  return found != models_.end() ? found->second : models_[std::string(model)];
}

void Metrics::count_request(std::string_view model, std::string_view api,
                            std::string_view entrypoint, Code code, Seconds latency) {
  const std::lock_guard lock(mutex_);
  ModelMetrics& metrics = metrics_of(model);
  ++metrics.requests[code];
  if (code == Code::kOk) metrics.request_latencies[{api, entrypoint}].add(latency);
}

void Metrics::count_run(std::string_view model, std::string_view api, size_t requests,
                        Seconds time) {
  const std::lock_guard lock(mutex_);
  ModelMetrics& metrics = metrics_of(model);
  metrics.run_latencies[api].add(time);
  if (requests > 1) {
    ++metrics.batches;
    metrics.batched_requests += static_cast<int64_t>(requests);
  }
}

Metrics::Summary Metrics::summary(std::string_view model) const {
  Summary summary;
  const std::lock_guard lock(mutex_);
  const auto found = models_.find(model);
  if (found == models_.end()) return summary;
  for (const auto& [code, count] : found->second.requests) {
    summary.requests += count;
    if (code != Code::kOk) summary.errors += count;
  }
  for (const auto& [kind, histogram] : found->second.request_latencies) {
    summary.total_latency += Seconds(histogram.sum / kMicrosecondsPerSecond);
  }
  return summary;
}

std::string Metrics::to_text() const {
  constexpr std::string_view kCount = ":tensorflow:serving:request_count";
  constexpr std::string_view kLatency = ":tensorflow:serving:request_latency";
  constexpr std::string_view kRunLatency = ":tensorflow:serving:runtime_latency";
  // The lines of one metric must stand together.
  std::string counts = fmt::format("# TYPE {} counter\n", kCount);
  std::string latencies = fmt::format("# TYPE {} histogram\n", kLatency);
  std::string run_latencies = fmt::format("# TYPE {} histogram\n", kRunLatency);
  std::string batches = "# TYPE tenon_batches_total counter\n";
  std::string batched = "# TYPE tenon_batched_requests_total counter\n";
  const std::lock_guard lock(mutex_);
  for (const auto& [name, metrics] : models_) {
    const std::string model = "model_name=" + label_value(name);
    for (const auto& [code, count] : metrics.requests) {
      counts += fmt::format("{}{{{},status=\"{}\"}} {}\n", kCount, model, code_name(code), count);
    }
    for (const auto& [kind, histogram] : metrics.request_latencies) {
      histogram.write(
          latencies, kLatency,
          fmt::format(R"({},API="{}",entrypoint="{}")", model, kind.first, kind.second));
    }
    for (const auto& [api, histogram] : metrics.run_latencies) {
      histogram.write(run_latencies, kRunLatency,
                      fmt::format(R"({},API="{}",runtime="Tenon")", model, api));
    }
    batches += fmt::format("tenon_batches_total{{{}}} {}\n", model, metrics.batches);
    batched +=
        fmt::format("tenon_batched_requests_total{{{}}} {}\n", model, metrics.batched_requests);
  }
  return counts + latencies + run_latencies + batches + batched;
}

std::string label_value(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : printable(text)) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

}  // namespace tenon::serve
