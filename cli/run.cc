#include "base/printable.h"
#include "commands.h"
#include "data/labels.h"
#include "data/scoring.h"
#include "job.h"
#include "layout.h"
#include "tensor/tensors.h"

namespace tenon::cli {
namespace {

constexpr int kClassesShown = 5;

/// The best classes of each example, with a blank line between examples.
std::string top_classes(const Labels::Top& top) {
  constexpr int64_t kMostExamples = 100;
  const int64_t count = top.labels.shape()[-1];
  const int64_t examples = top.labels.size() / count;
  const Tensor scores = cast(top.scores, f64);
  Rows rows;
  for (int64_t i = 0; i < std::min(examples, kMostExamples) * count; ++i) {
    if (i > 0 && i % count == 0) rows.emplace_back();
    const int decimals = kInteger.contains(top.scores.dtype()) ? 0 : 4;
    rows.push_back({fmt::format("{:.{}f}", scores.data<double>()[i], decimals),
                    top.labels.data<std::string>()[i]});
  }
  const int64_t hidden = examples - kMostExamples;
  return table(rows, "><", "  ") + (hidden > 0 ? fmt::format("  and {} more\n", hidden) : "");
}

void refuse_table_options(const TableOptions& options) {
  if (options.kept_columns.empty() && options.columns.empty() && !options.header_row &&
      !options.decimal_mark && !options.keeps_empty_rows && options.batch_size == 0) {
    return;
  }
  throw UsageError(
      "--keep, --columns, --header, --decimal, --empty-rows and --batch-size need a table as "
      "input");
}

}  // namespace

std::string execute(const RunOptions& options) {
  std::optional<Labels> labels;
  if (!options.labels_path.empty()) labels.emplace(options.labels_path, options.text);
  const core::LoadedModel model = load(options);
  const Job job(model, options, Job::MissingInputs::kRefuse);
  if (job.inputs().table) return score_table(job, options, labels);
  refuse_table_options(options.table);

  const Results results{job.output_names(), job.run()};
  if (labels) labels->require_fit(results);
  std::string text;
  for (size_t i = 0; i < results.values.size(); ++i) {
    const Tensor& value = results.values[i];
    text +=
        fmt::format("{}{}  {}\n", i == 0 ? "" : "\n", printable(results.names[i]), describe(value));
    text += labels && labels->fit(value)
                ? top_classes(labels->top(value, options.top > 0 ? options.top : kClassesShown))
                : to_string(value) + '\n';
  }
  job.save(results.values);
  return text;
}

}  // namespace tenon::cli
