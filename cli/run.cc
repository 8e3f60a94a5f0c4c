#include "base/printable.h"
#include "commands.h"
#include "job.h"
#include "tensor/tensors.h"

namespace tenon::cli {

std::string execute(const RunOptions& options) {
  const core::LoadedModel model = load(options);
  const Job job(model, options, Job::MissingInputs::kRefuse);
  const std::vector<Tensor> results = job.run();

  std::string text;
  for (size_t i = 0; i < results.size(); ++i) {
    text += fmt::format("{}{}  {}\n{}\n", i == 0 ? "" : "\n", printable(job.output_names()[i]),
                        describe(results[i]), to_string(results[i]));
  }
  job.save(results);
  return text;
}

}  // namespace tenon::cli
