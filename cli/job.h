#pragma once

#include <string>
#include <vector>

#include "arguments.h"
#include "data/inputs.h"

namespace tenon::cli {

/// The model that the options name, ready to run.
core::LoadedModel load(const RunOptions& options);

/// The run that a command line asks for, with its names resolved and its inputs read.
class Job {
 public:
  enum class MissingInputs { kRefuse, kMakeUp };

  /// Runs the --init ops. The model and the options must outlive the job.
  Job(const core::LoadedModel& model, const RunOptions& options, MissingInputs missing);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  const Interface& interface() const { return interface_; }
  /// If a table is fed, the inputs that are left to it.
  const std::vector<Endpoint>& open_inputs() const { return open_inputs_; }
  const Inputs& inputs() const { return inputs_; }
  bool is_made_up(size_t input) const { return input >= given_count_; }
  const std::vector<std::string>& output_names() const { return output_names_; }

  /// A tensor for each of `output_names`.
  std::vector<Tensor> run(std::vector<core::StepRecord>* profile = nullptr,
                          std::vector<core::Placement>* placements = nullptr) const;
  /// As `run`, with further inputs.
  std::vector<Tensor> run_with(std::span<const Endpoint> inputs,
                               std::span<const Tensor> values) const;
  /// As the first `run`, in a session of the same graph that has not run yet.
  std::vector<Tensor> run_in(core::Session& other) const;
  /// Writes the file of --save, if one is asked for.
  void save(std::span<const Tensor> results) const;

 private:
  /// Returns the nodes that they start from.
  std::vector<core::NodeId> choose_outputs();
  std::vector<Tensor> run_request(core::RunRequest request) const;
  void initialize(core::Session& session) const;
  /// The new feeds borrow from `names`, which must start empty.
  void add_feeds(std::span<const Endpoint> inputs, std::span<const Tensor> values,
                 std::vector<std::string>& names, std::vector<core::Feed>& feeds) const;
  std::string notes_on_made_up_inputs() const;

  core::Session& session_;
  const RunOptions& options_;
  Interface interface_;
  Inputs inputs_;
  std::vector<Endpoint> open_inputs_;
  size_t given_count_ = 0;
  std::vector<std::string> output_names_;
  std::vector<std::string> feed_names_;
  std::vector<core::Feed> feeds_;
  std::vector<std::string> fetches_;
  std::vector<std::string> targets_;
};

}  // namespace tenon::cli
