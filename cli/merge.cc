#include <algorithm>
#include <deque>

#include "base/fail.h"
#include "base/text.h"
#include "commands.h"
#include "convert.h"
#include "graph/node_sets.h"
#include "interface.h"
#include "layout.h"
#include "models/endpoints.h"
#include "models/merge_joints.h"
#include "models/merge_models.h"
#include "models/signature.h"
#include "readers/open_model.h"
#include "transforms/infer_shapes.h"
#include "transforms/merge.h"

namespace tenon::cli {
namespace {

using core::Connection;
using core::ModelFormat;
using Way = MergeOptions::Way;
using Words = std::vector<std::string>;

/// An option is given once for all the models, or once for each.
std::optional<std::string> option_for(const MergeOptions& options, size_t position,
                                      std::string_view flag, const Words& given) {
  if (given.empty()) return std::nullopt;
  if (given.size() != 1 && given.size() != options.paths.size()) {
    throw UsageError(fmt::format("give {} once for all the models, or once for each of the {}",
                                 flag, options.paths.size()));
  }
  return given[given.size() == 1 ? 0 : position];
}

Connection parse_connection(const std::string& word) {
  const Words ends = split(word, '=');
  if (ends.size() != 2 || ends[0].empty() || ends[1].empty()) {
    throw UsageError("--connect takes OUTPUT=INPUT, not '" + word + "'");
  }
  return {ends[0], ends[1]};
}

/// One of the models, and what of it takes part.
class Member {
 public:
  explicit Member(const ModelOptions& options)
      : path_(options.path),
        model_(core::open_model(model_request(options))),
        interface_(model_, has_signatures() ? options.signature : "") {}

  const std::map<std::string, core::Signature>& signatures() const { return model_.signatures; }
  bool has_signatures() const { return !model_.signatures.empty(); }

  /// Lets a connection join any two tensors, also from the middle of the models.
  void offer(const Connection& connection, Member& next) {
    if (!has_output(connection.output) || !next.interface_.has_input(connection.input)) return;
    named_outputs_.push_back(interface_.output(connection.output));
    next.named_inputs_.push_back(next.interface_.input(connection.input));
  }

  core::ModelPart part() const {
    const std::vector<Endpoint> outputs = with(interface_.default_outputs(), named_outputs_);
    require(!outputs.empty(), "it has no evident outputs");
    return {
        .session = model_.session,
        .signature = {entries_for(inputs_for(outputs)), entries_for(outputs)},
        .name = path_,
        .keeps_all_nodes = !has_signatures() && named_inputs_.empty() && named_outputs_.empty()};
  }

  void refuse_empty_tables(const core::Signature& signature) const {
    if (!core::contents_of(model_).init_ops.empty()) return;
    const core::Graph& graph = *model_.graph;
    std::vector<core::NodeId> roots;
    for (const auto& output : signature.outputs) roots.push_back(node_of(graph, output.tensor));
    const std::vector<bool> is_needed = ancestors(graph, std::move(roots));
    for (core::NodeId id = 0; id < graph.size(); ++id) {
      require(!is_needed[id] || !graph[id].op.starts_with("HashTable"),
              "nothing would fill the table '{}'; merge to a .pb or .meta file instead",
              graph[id].name);
    }
  }

  Words unused_signatures() const {
    Words keys = signature_keys(model_);
    std::erase(keys, interface_.signature_key());
    return keys;
  }

 private:
  const core::Signature* signature() const {
    const auto found = model_.signatures.find(interface_.signature_key());
    return found != model_.signatures.end() ? &found->second : nullptr;
  }

  bool has_output(const std::string& name) const {
    return node_of(*model_.graph, name) != core::kNoNode ||
           (signature() != nullptr && match_entry(signature()->outputs, name) != nullptr);
  }

  static std::vector<Endpoint> with(std::vector<Endpoint> endpoints,
                                    std::span<const Endpoint> more) {
    for (const Endpoint& added : more) {
      if (std::ranges::count(endpoints, added.tensor, &Endpoint::tensor) == 0) {
        endpoints.push_back(added);
      }
    }
    return endpoints;
  }

  std::vector<Endpoint> inputs_for(std::span<const Endpoint> outputs) const {
    std::vector<Endpoint> inputs;
    if (signature() != nullptr && named_inputs_.empty()) {
      for (const auto& entry : signature()->inputs) inputs.push_back(interface_.input(entry.key));
      return inputs;
    }
    inputs = interface_.without_defaults(interface_.open_inputs(nodes_of(outputs), named_inputs_));
    return with(std::move(inputs), named_inputs_);
  }

  std::vector<core::SignatureEntry> entries_for(std::span<const Endpoint> endpoints) const {
    const core::Graph& graph = *model_.graph;
    const std::vector<core::Output> tensors = tensors_of(endpoints);
    const std::vector<core::Fact> facts = has_signatures() ? std::vector<core::Fact>(tensors.size())
                                                           : infer_shapes(graph, {}, tensors);
    std::vector<core::SignatureEntry> entries;
    for (size_t i = 0; i < endpoints.size(); ++i) {
      const auto& [name, tensor, dtype, shape, entry, is_optional] = endpoints[i];
      entries.push_back(
          {name, graph.name_of(tensor), dtype, shape.has_rank() ? shape : facts[i].shape});
    }
    return entries;
  }

  std::string path_;
  core::LoadedModel model_;
  Interface interface_;
  std::vector<Endpoint> named_inputs_;
  std::vector<Endpoint> named_outputs_;
};

class Merger {
 public:
  explicit Merger(const MergeOptions& options)
      : options_(options), format_(request_for(options.result.destination).format) {
    if (options.paths.size() < 2) throw UsageError("a merge needs at least two models");
    if (options.way != Way::kCompose && !options.connections.empty()) {
      throw UsageError("--connect is for 'tenon merge compose'");
    }
    for (const std::string& word : options.connections) {
      connections_.push_back(parse_connection(word));
    }
  }

  std::string run() && {
    for (size_t k = 0; k < options_.paths.size(); ++k) members_.emplace_back(model_options(k));
    for (size_t k = 0; k < members_.size(); ++k) take_part(k);
    core::Joints joints;
    if (options_.way == Way::kCompose) joints = core::find_joints(parts_, connections_);
    if (options_.way == Way::kAverage) core::align_signatures(parts_);
    core::LoadedModel merged =
        options_.way == Way::kCompose   ? core::chain_models(parts_, joints, {})
        : options_.way == Way::kAverage ? core::average_models(parts_, {})
                                        : core::concatenate_models(parts_, {});
    const std::string notes = report(joints, merged);
    // Graphs that are known by their tensors' names need no further ones.
    if (format_ == ModelFormat::kGraphDef &&
        std::ranges::none_of(members_, &Member::has_signatures)) {
      merged.signatures.clear();
    }
    return write_new_model(std::move(merged), options_.result) + notes;
  }

 private:
  ModelOptions model_options(size_t k) const {
    return {
        .path = options_.paths[k],
        .checkpoint = option_for(options_, k, "--checkpoint", options_.checkpoints).value_or(""),
        .tags = option_for(options_, k, "--tags", options_.tags),
        .signature = option_for(options_, k, "--signature", options_.signatures).value_or("")};
  }

  void take_part(size_t k) try {
    if (k + 1 < members_.size()) {
      for (const Connection& each : connections_) members_[k].offer(each, members_[k + 1]);
    }
    parts_.push_back(members_[k].part());
    const ConvertOptions& result = options_.result;
    const bool has_one_signature = format_ == ModelFormat::kGraphDef || result.freeze ||
                                   result.optimize || !result.outputs.empty();
    if (!has_one_signature) parts_[k].own_signatures = members_[k].signatures();
    if (format_ == ModelFormat::kSavedModel) members_[k].refuse_empty_tables(parts_[k].signature);
  } catch (const Error&) {
    throw current_error(core::describe_graph(k, options_.paths[k]));
  }

  std::string report(const core::Joints& joints, const core::LoadedModel& merged) const {
    Rows joined;
    for (size_t k = 0; k < joints.size(); ++k) {
      for (size_t i = 0; i < joints[k].size(); ++i) {
        joined.push_back({parts_[k].name, joints[k][i].key, "->", parts_[k + 1].name,
                          parts_[k + 1].signature.inputs[i].key});
      }
    }
    Rows dropped;
    for (size_t k = 0; k < members_.size(); ++k) {
      Words keys = members_[k].unused_signatures();
      std::erase_if(keys, [&](const std::string& key) {
        return merged.signatures.contains(core::merged_scope(k) + "_" + key);
      });
      if (!keys.empty()) dropped.push_back({parts_[k].name, quoted_list(keys)});
    }
    return section("Connections", std::move(joined), "<<<<<") +
           section("Signatures left out", std::move(dropped), "<<");
  }

  const MergeOptions& options_;
  ModelFormat format_;
  std::vector<Connection> connections_;
  std::deque<Member> members_;  // A member cannot move, since its interface refers to its model.
  std::vector<core::ModelPart> parts_;
};

}  // namespace

std::string execute(const MergeOptions& options) { return Merger(options).run(); }

}  // namespace tenon::cli
