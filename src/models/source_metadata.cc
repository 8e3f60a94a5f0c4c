#include "models/source_metadata.h"

#include <set>

#include "models/random_state.h"
#include "protos/object_graph_writer.h"

namespace tenon::core {
namespace {

constexpr const char* kResourceKey = "source_metadata";

}  // namespace

void attach_source_metadata(Session& session, std::shared_ptr<SourceMetadata> source) {
  session.resources().find_or_create(kResourceKey, [&] { return ObjectPtr(std::move(source)); });
}

const SourceMetadata* source_metadata_of(Session* session) {
  if (session == nullptr) return nullptr;
  return static_cast<const SourceMetadata*>(session->resources().find(kResourceKey).get());
}

StoredPlaces stored_places(Session& session) {
  const SourceMetadata* source = source_metadata_of(&session);
  if (source == nullptr) return {};
  if (source->places) return *source->places;
  const RestorePlan plan = plan_restore(session.graph(), source->saver.restore_op);
  return {plan.bindings, find_table_bindings(session.graph(), plan)};
}

std::optional<std::vector<SavedTensor>> read_other_state(const Graph& graph,
                                                         const RestorePlan& plan,
                                                         const FileSystem& files,
                                                         const std::string& prefix) {
  std::set<std::string> keys;
  std::optional<Checkpoint> checkpoint;
  try {
    if (plan.is_function) {
      keys.insert(kObjectGraphKey);
      for (const auto& entry : checkpoint.emplace(files, prefix).entries()) {
        if (!is_random_state(entry.first)) keys.insert(entry.first);
      }
    } else {
      for (const Node& node : graph) {
        for (const Output input : node.inputs) {
          if (const auto stored = stored_tensor(graph, input)) keys.insert(stored->key);
        }
      }
      for (const Binding& binding : find_bindings(graph)) keys.erase(binding.source.key);
    }
    for (const Binding& binding : plan.bindings) keys.erase(binding.source.key);

    std::vector<SavedTensor> tensors;
    for (const std::string& key : keys) {
      if (!checkpoint) checkpoint.emplace(files, prefix);
      tensors.push_back({key, checkpoint->read(key)});
    }
    return tensors;
  } catch (const Error&) {
    return std::nullopt;  // Running needs none of it, and a new saver can do without it.
  }
}

}  // namespace tenon::core
