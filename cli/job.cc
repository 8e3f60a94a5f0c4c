#include "job.h"

#include <algorithm>

#include "base/text.h"
#include "data/results.h"
#include "layout.h"
#include "readers/open_model.h"
#include "tensor/tensors.h"

namespace tenon::cli {

core::LoadedModel load(const RunOptions& options) {
  core::ModelRequest request = model_request(options.model);
  request.session.threads = options.threads;
  request.session.precision = options.precision;
  return core::open_model(request);
}

Job::Job(const core::LoadedModel& model, const RunOptions& options, MissingInputs missing)
    : session_(*model.session), options_(options), interface_(model, options.model.signature) {
  std::vector<core::NodeId> roots = choose_outputs();
  if (!options.save_path.empty()) check_destination(options.save_path, fetches_.size());
  for (const std::string& op : options.init_ops) roots.push_back(model.graph->node_named(op));

  inputs_ = read_inputs(interface_, options, roots);
  const PixelOptions& pixels = options.pixels;
  const bool adjusts_pixels = !pixels.mean.empty() || !pixels.scale.empty() || pixels.is_bgr;
  if (adjusts_pixels && !inputs_.has_image && !is_image_ending(ending_of(options.save_path))) {
    throw UsageError("--mean, --scale and --bgr need an image that is fed as numbers, or saved");
  }
  given_count_ = inputs_.values.size();
  if (missing == MissingInputs::kMakeUp) make_up_inputs(interface_, roots, inputs_);
  if (inputs_.table) open_inputs_ = interface_.open_inputs(roots, inputs_.endpoints);
  add_feeds(inputs_.endpoints, inputs_.values, feed_names_, feeds_);
  initialize(session_);
}

std::vector<core::NodeId> Job::choose_outputs() {
  std::vector<Endpoint> outputs;
  std::vector<core::NodeId> roots;
  if (options_.outputs.empty()) outputs = interface_.required_outputs();
  for (const std::string& name : options_.outputs) {
    if (interface_.is_target(name)) {
      roots.push_back(interface_.graph().node_named(name));
      targets_.push_back(interface_.graph()[roots.back()].name);
    } else if (std::ranges::find(outputs, name, &Endpoint::name) == outputs.end()) {
      outputs.push_back(interface_.output(name));
    }
  }
  for (const Endpoint& output : outputs) {
    roots.push_back(output.tensor.node);
    fetches_.push_back(interface_.graph().name_of(output.tensor));
  }
  output_names_ = names_of(outputs);
  return roots;
}

void Job::initialize(core::Session& session) const {
  // Other feeds stand in for a computed value or a variable, which the init ops must still reach.
  std::vector<core::Feed> placeholders;
  for (size_t i = 0; i < feeds_.size(); ++i) {
    const core::Node& node = session_.graph()[inputs_.endpoints[i].tensor.node];
    if (node.op.starts_with("Placeholder")) placeholders.push_back(feeds_[i]);
  }
  for (const std::string& op : options_.init_ops) {
    session.run({.feeds = placeholders, .targets = std::span(&op, 1)});
  }
}

std::vector<Tensor> Job::run(std::vector<core::StepRecord>* profile,
                             std::vector<core::Placement>* placements) const {
  return run_request({.feeds = feeds_, .profile = profile, .placements = placements});
}

std::vector<Tensor> Job::run_with(std::span<const Endpoint> inputs,
                                  std::span<const Tensor> values) const {
  std::vector<std::string> names;
  std::vector<core::Feed> feeds = feeds_;
  add_feeds(inputs, values, names, feeds);
  return run_request({.feeds = feeds});
}

std::vector<Tensor> Job::run_in(core::Session& other) const {
  initialize(other);
  return other.run({.feeds = feeds_, .fetches = fetches_, .targets = targets_});
}

void Job::add_feeds(std::span<const Endpoint> inputs, std::span<const Tensor> values,
                    std::vector<std::string>& names, std::vector<core::Feed>& feeds) const {
  for (const Endpoint& input : inputs) {
    names.push_back(input.entry != nullptr ? input.entry->tensor
                                           : session_.graph().name_of(input.tensor));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const core::CallInput input{inputs[i].name, names[i], inputs[i].dtype, inputs[i].entry};
    feeds.push_back(input.feed(values[i]));
  }
}

std::vector<Tensor> Job::run_request(core::RunRequest request) const try {
  request.fetches = fetches_;
  request.targets = targets_;
  return interface_.runner().run(request);
} catch (const Error& error) {
  throw Error(error.code(), error.what() + notes_on_made_up_inputs());
}

std::string Job::notes_on_made_up_inputs() const {
  std::vector<std::string> notes;
  for (size_t i = given_count_; i < inputs_.values.size(); ++i) {
    notes.push_back(fmt::format("'{}' was made up as {}", inputs_.endpoints[i].name,
                                describe(inputs_.values[i])));
  }
  return notes.empty() ? "" : " (" + join(notes, "; ") + ")";
}

void Job::save(std::span<const Tensor> results) const {
  if (options_.save_path.empty()) return;
  save_results(options_.save_path, {output_names_, {results.begin(), results.end()}},
               options_.pixels);
}

}  // namespace tenon::cli
