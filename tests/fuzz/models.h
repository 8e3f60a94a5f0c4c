// What the targets `wire` and `text` do with a model's file.
#pragma once

#include <chrono>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/interruption.h"
#include "base/memory_files.h"
#include "drawing/dot.h"
#include "harness.h"
#include "models/endpoints.h"
#include "models/source_metadata.h"
#include "ops/state/variable.h"
#include "protos/graph_def.h"
#include "protos/graph_import.h"
#include "runtime/executable.h"
#include "transforms/prune.h"

namespace tenon::fuzz {

inline constexpr const char* kModelPath = "model/saved_model.pb";
inline constexpr const char* kCheckpointPrefix = "model/variables/variables";

inline void write_and_read_graph(const core::Graph& graph) {
  const std::string written = core::encode_graph_def(graph);
  must_succeed([&] {
    expect(core::encode_graph_def(core::decode_graph_def(written)) == written,
           "a graph that was written is written the same again");
  });
  core::Graph importer;
  core::import_graph_def(importer, written, {.prefix = "in", .uniquify_names = true});
}

/// Draws what the signature needs, and plans it. Running ops is left to the target `ops`.
inline void draw_and_plan(const core::LoadedModel& model, const core::Signature& signature) {
  const core::Graph& graph = *model.graph;
  core::DrawOptions ends;
  std::vector<core::CutFeed> feeds;
  std::vector<core::Output> fetches;
  for (const core::SignatureEntry& input : signature.inputs) {
    const core::Output tensor = graph.output_named(input.tensor);
    feeds.push_back({tensor, graph.dtype_of(tensor), input.shape});
    ends.inputs.push_back({input.key, tensor, input.shape});
  }
  for (const core::SignatureEntry& output : signature.outputs) {
    ends.outputs.push_back({output.key, fetches.emplace_back(graph.output_named(output.tensor))});
  }
  attempt([&] { core::to_dot(graph, ends); });
  model.session->enter([&](core::Environment& environment) {
    const core::Executable plan([&] { return core::cut(graph, feeds, fetches, {}); }, feeds.size(),
                                graph.functions, model.session->config(), environment);
  });
}

/// Writes a checkpoint of zeros that suits the model, however that has been mutated.
inline void make_up_checkpoint(const core::LoadedModel& model, FileSystem& files) {
  std::map<std::string, SavedTensor> by_place;
  const auto add = [&](const core::StoredTensor& place, DType dtype, Shape shape) {
    std::optional<SliceSpec> part;
    if (!place.slice.empty()) part = parse_slice_spec(place.slice);
    if (part) shape = slice_shape(part->slice, part->whole);
    by_place[place.key + place.slice] = {place.key, Tensor(dtype, std::move(shape)), part};
  };
  add({"_CHECKPOINTABLE_OBJECT_GRAPH"}, DType::kString, {});
  const core::StoredPlaces places = core::stored_places(*model.session);
  for (const core::Binding& binding : places.variables) {
    const core::Node& node = (*model.graph)[binding.variable];
    add(binding.source, node.attr<DType>("dtype"), core::declared_variable_shape(node));
  }
  for (const core::TableBinding& binding : places.tables) {
    const core::Node& node = (*model.graph)[binding.table];
    add(binding.keys, node.attr<DType>("key_dtype"), {1});
    add(binding.values, node.attr<DType>("value_dtype"), {1});
  }
  std::vector<SavedTensor> tensors;
  for (const auto& [place, tensor] : by_place) tensors.push_back(tensor);
  save_checkpoint(files, kCheckpointPrefix, tensors);
}

/// Restores the variables and runs the init ops, which may loop for ever. Then saves the model.
inline void restore_and_save(core::ModelRequest request) {
  request.initialize = true;
  request.checkpoint = kCheckpointPrefix;
  core::LoadedModel model;
  run_within({std::chrono::milliseconds(200)}, [&] { model = core::load_model(request); });
  core::load_model(
      {.path = ".", .files = memory_files(core::pack_model(model)), .initialize = false});
}

inline void use_model(std::string_view content) {
  const core::ModelRequest request{.path = kModelPath,
                                   .files = memory_files({{kModelPath, std::string(content)},
                                                          {"model/assets/words.txt", "a\nb\n"}}),
                                   .initialize = false,
                                   .session = {.threads = 1}};
  core::LoadedModel model;
  if (!attempt([&] { model = core::load_model(request); })) return;
  attempt([&] { write_and_read_graph(*model.graph); });
  attempt([&] {
    draw_and_plan(model, model.signatures.empty() ? core::likely_signature(*model.graph)
                                                  : model.signatures.begin()->second);
  });
  if (model.format == core::ModelFormat::kGraphDef) return;
  attempt([&] { make_up_checkpoint(model, *request.files); });
  attempt([&] { restore_and_save(request); });
}

}  // namespace tenon::fuzz
