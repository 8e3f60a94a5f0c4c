#include <numeric>

#include "base/text.h"
#include "base/threads.h"
#include "commands.h"
#include "json.h"
#include "layout.h"
#include "measurement.h"
#include "tensor/tensors.h"

namespace tenon::cli {
namespace {

constexpr size_t kMostNodesShown = 20;

struct Time {
  const char* label;
  const char* key;
  double seconds;
};

struct Report {
  int threads = 0;
  Precision precision = Precision::kFloat32;
  /// Of each output, from its value in float32. Empty in float32.
  std::vector<Deviation> deviations = {};
  size_t runs = 0;
  std::vector<Time> times = {};
  std::optional<int64_t> peak_bytes = {};
  core::ActivationMemory activations = {};
  std::optional<Profile> profile = {};
};

/// Nothing for a step whose arithmetic is not counted.
std::optional<double> gflops(const core::StepRecord& step) {
  if (step.flops == 0 || step.seconds == 0) return std::nullopt;
  return step.flops / step.seconds / 1e9;
}

Json steps_json(std::span<const core::StepRecord> steps) {
  Json list = Json::array();
  for (const core::StepRecord& step : steps) {
    Json item = {{"op", step.op}, {"count", step.count}, {"ms", step.seconds * 1e3}};
    item["flops"] = step.flops;
    const std::optional<double> rate = gflops(step);
    item["gflops_per_second"] = rate ? Json(*rate) : Json();
    if (!step.node.empty()) item["node"] = step.node;
    list.push_back(std::move(item));
  }
  return list;
}

std::string as_json(const Report& report, const Job& job) {
  Json json = {{"inputs", Json::array()}, {"threads", report.threads}, {"runs", report.runs}};
  for (size_t i = 0; i < job.inputs().values.size(); ++i) {
    const Tensor& value = job.inputs().values[i];
    Json input = tensor_json(job.inputs().endpoints[i].name, value.dtype(), value.shape());
    input["made_up"] = job.is_made_up(i);
    json["inputs"].push_back(std::move(input));
  }
  json["precision"] = to_string(report.precision);
  for (size_t i = 0; i < report.deviations.size(); ++i) {
    json["errors"][job.output_names()[i]] = report.deviations[i].amount;
  }
  for (const Time& time : report.times) json[time.key] = time.seconds * 1e3;
  json["peak_memory_bytes"] = report.peak_bytes ? Json(*report.peak_bytes) : Json();
  json["activation_bytes"] = report.activations.held;
  json["activation_bytes_without_reuse"] = report.activations.without_reuse;
  if (report.profile) {
    json["profile"] = {{"flops", report.profile->flops},
                       {"ops", steps_json(report.profile->by_op)},
                       {"nodes", steps_json(report.profile->by_node)}};
  }
  return json_text(json);
}

Rows step_rows(std::span<const core::StepRecord> steps, double total_seconds) {
  Rows rows;
  for (const core::StepRecord& step : steps) {
    const double share = total_seconds > 0 ? step.seconds / total_seconds : 0;
    const std::optional<double> rate = gflops(step);
    rows.push_back({duration(step.seconds), fmt::format("{:.1f}%", 100 * share),
                    rate ? fmt::format("{:.1f} GFLOP/s", *rate) : "",
                    with_commas(step.count) + " x", step.op, step.node});
  }
  return rows;
}

std::string as_text(const Report& report, const Job& job) {
  Rows summary{{"Threads", std::to_string(report.threads)}, {"Runs", with_commas(report.runs)}};
  for (const Time& time : report.times) summary.push_back({time.label, duration(time.seconds)});
  if (report.peak_bytes) summary.push_back({"Peak memory", byte_size(*report.peak_bytes)});
  summary.push_back({"Activations", byte_size(report.activations.held)});
  summary.push_back({"Without reuse", byte_size(report.activations.without_reuse)});
  if (report.profile) {
    summary.push_back({"Arithmetic", fmt::format("{:.3g} GFLOP", report.profile->flops / 1e9)});
  }
  Rows inputs;
  for (size_t i = 0; i < job.inputs().values.size(); ++i) {
    inputs.push_back({job.inputs().endpoints[i].name, describe(job.inputs().values[i]),
                      job.is_made_up(i) ? "made up" : ""});
  }
  std::string text = table(summary, "<>") + section("Inputs", inputs, "<<<");
  Rows errors;
  for (size_t i = 0; i < report.deviations.size(); ++i) {
    const auto [amount, counts_elements] = report.deviations[i];
    errors.push_back({job.output_names()[i], fmt::format("{:.3g}%", 100 * amount),
                      counts_elements ? "of the elements differ" : "of the L2 norm"});
  }
  if (!errors.empty()) {
    text += section(fmt::format("Error of {} against float32", to_string(report.precision)), errors,
                    "<><");
  }
  if (const std::optional<Profile>& profile = report.profile) {
    text += section("Time by op", step_rows(profile->by_op, profile->seconds), ">>>><<");
    text += section("Time by node", step_rows(profile->by_node, profile->seconds), ">>>><<",
                    kMostNodesShown);
  }
  return text;
}

std::vector<Deviation> compare_with_float32(std::span<const Tensor> outputs, const Job& job,
                                            RunOptions options) {
  options.precision = Precision::kFloat32;
  const std::vector<Tensor> exact = job.run_in(*load(options).session);
  std::vector<Deviation> deviations;
  for (size_t i = 0; i < exact.size(); ++i) deviations.push_back(deviation(outputs[i], exact[i]));
  return deviations;
}

}  // namespace

std::string execute(const BenchOptions& options) {
  Report report{.threads = Threads(options.run.threads).count(),
                .precision = options.run.precision};
  const Stopwatch loading;
  const core::LoadedModel model = load(options.run);
  report.times.push_back({"Load", "load_ms", loading.seconds()});

  const Job job(model, options.run, Job::MissingInputs::kMakeUp);
  const Stopwatch first_run;
  std::vector<Tensor> first_outputs = job.run();
  report.times.push_back({"First run", "first_run_ms", first_run.seconds()});
  report.peak_bytes = peak_memory();
  if (report.precision != Precision::kFloat32) {
    report.deviations = compare_with_float32(first_outputs, job, options.run);
  }
  first_outputs.clear();

  const std::vector<double> times = time_runs(job);
  const size_t runs = report.runs = times.size();
  report.times.insert(report.times.end(),
                      {{"Median", "median_ms", times[runs / 2]},
                       {"Mean", "mean_ms", std::reduce(times.begin(), times.end()) / runs},
                       {"Fastest", "min_ms", times.front()},
                       {"90th percentile", "p90_ms", times[runs * 9 / 10]},
                       {"Slowest", "max_ms", times.back()}});
  std::vector<core::Placement> placements;
  job.run(nullptr, &placements);
  report.activations = core::activation_memory(placements);
  if (options.profile) report.profile = profile_runs(job);
  if (!options.run.save_path.empty()) job.save(job.run());
  return options.json ? as_json(report, job) : as_text(report, job);
}

}  // namespace tenon::cli
