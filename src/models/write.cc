#include "models/write.h"

#include <algorithm>
#include <set>

#include "base/disk.h"
#include "base/fail.h"
#include "base/memory_files.h"
#include "base/paths.h"
#include "codecs/text_printer.h"
#include "codecs/wire_writer.h"
#include "graph/node_sets.h"
#include "models/gradient_export.h"
#include "models/random_state.h"
#include "models/saver.h"
#include "models/source_metadata.h"
#include "models/staged_write.h"
#include "ops/registry.h"
#include "protos/graph_def.h"
#include "protos/meta_graph_fields.h"
#include "transforms/needed_part.h"

namespace tenon::core {
namespace {

bool have_same_interface(const ModelContents& a, const ModelContents& b) {
  const auto same_entries = [](const auto& x, const auto& y) {
    return std::ranges::equal(x, y, [](const SignatureEntry& p, const SignatureEntry& q) {
      return p.key == q.key && p.tensor == q.tensor;
    });
  };
  const auto same_signature = [&](const auto& x, const auto& y) {
    return x.first == y.first && same_entries(x.second.inputs, y.second.inputs) &&
           same_entries(x.second.outputs, y.second.outputs);
  };
  return std::ranges::equal(a.signatures, b.signatures, same_signature) &&
         a.init_ops == b.init_ops &&
         std::ranges::equal(a.assets, b.assets, {}, &AssetFile::filename, &AssetFile::filename);
}

void write_copy(const File& file, FileSystem& files, const std::string& to) {
  const std::string content = file.read();
  const std::string_view whole = content;
  files.write(to, {&whole, 1});
}

class Writer {
 public:
  Writer(const ModelContents& contents, const WriteRequest& request)
      : contents_(contents),
        request_(request),
        source_(source_metadata_of(contents.session.get())),
        saved_extras_(source_ != nullptr && source_->extras ? &*source_->extras : nullptr),
        has_own_graph_(source_ != nullptr && contents.graph.get() == &contents.session->graph()),
        has_own_interface_(has_own_graph_ && have_same_interface(contents, source_->contents)) {}

  void write() && {
    std::string wire = encode();
    if (!is_saved_model()) {
      const bool is_bare = request_.format == ModelFormat::kGraphDef;
      return write_file(std::move(wire), is_bare ? kGraphDefType : kMetaGraphDefType);
    }
    keep_replaced_tensors(join_path(request_.path, "variables/variables"));
    write_saved_model(request_.path, [&](const std::string& folder) {
      fill(*disk(), folder, wire);
      add_extra_files(folder);
    });
  }

  /// For a place that holds nothing yet. The path is a SavedModel's, or a MetaGraph's prefix.
  void write_into(FileSystem& files) && {
    const std::string wire = encode();
    if (is_saved_model()) {
      fill(files, request_.path, wire);
      for (const char* part : {"assets", kExtraAssets}) {
        if (saved_extras_ != nullptr && saved_extras_->can_copy(part))
          saved_extras_->copy_part(part, files, request_.path);
      }
      return;
    }
    const std::string_view whole = wire;
    files.write(request_.path + ".meta", {&whole, 1});
    if (checkpoint_) save_checkpoint(files, request_.path, *checkpoint_);
  }

 private:
  std::string encode() {
    choose_nodes();
    if (request_.format == ModelFormat::kGraphDef) return encode_graph_def(meta_.graph);
    describe_interface();
    describe_setup();
    describe_state();
    // A MetaGraph's checkpoint resumes a run, whereas a SavedModel starts as TensorFlow would.
    if (checkpoint_ && !is_saved_model()) {
      const RandomStreams& streams = RandomStreams::of(contents_.session->resources());
      append_random_state(streams.positions(meta_.graph), *checkpoint_);
    }
    const std::string objects = is_saved_model() && !has_other_graphs() ? describe_objects() : "";
    if (extras_.is_unchanged) restore_saved_functions();
    std::string wire = encode_meta_graph(meta_, extras_);
    wire += objects;
    if (!is_saved_model()) return wire;
    if (!has_other_graphs()) return encode_saved_model({{wire}});
    add_state_of_other_graphs();
    return saved_extras_->encode_with_other_graphs(wire, extras_.tags);
  }

  /// The MetaGraphDef's field for a new object graph, if the model needs one. Otherwise empty.
  std::string describe_objects() {
    const std::optional<ModelObjects> objects = expose_custom_gradients(
        meta_, checkpoint_ ? std::span(*checkpoint_) : std::span<SavedTensor>());
    if (!objects) return {};
    extras_.is_unchanged = false;
    if (!checkpoint_) checkpoint_.emplace();
    std::erase_if(*checkpoint_,
                  [](const SavedTensor& saved) { return saved.name == kObjectGraphKey; });
    checkpoint_->push_back({kObjectGraphKey, Tensor::scalar(encode_checkpoint_objects(*objects))});
    return WireWriter().bytes(meta_graph_field::kObjectGraph, encode_object_graph(*objects)).take();
  }

  bool has_other_graphs() const {
    return saved_extras_ != nullptr && contents_.keeps_other_graphs &&
           !saved_extras_->other_tags(extras_.tags).empty();
  }

  /// They may read variables that this graph has lost, which keep their current values.
  void add_state_of_other_graphs() {
    Session& session = *contents_.session;
    const SavedState state(session.graph(), &session, source_->contents.init_ops);
    std::vector<SavedTensor> tensors =
        state.tensors(checkpoint_.value_or(std::vector<SavedTensor>()));
    saved_extras_->add_other_tensors(tensors);
    if (checkpoint_ || !tensors.empty()) checkpoint_ = std::move(tensors);
  }

  /// A model that is written over its own checkpoint keeps the tensors that its graph does not
  /// name, such as an optimiser's.
  void keep_replaced_tensors(const std::string& prefix) {
    const std::string index = prefix + ".index";
    if (checkpoint_ && has_own_interface_ && disk()->kind(index) == FileSystem::Kind::kFile &&
        disk()->real_path(index) == source_->checkpoint_index) {
      add_stored_tensors(*disk(), prefix, *checkpoint_);
    }
  }

  /// The files that the loaded SavedModel had and its graph does not declare.
  void add_extra_files(const std::string& folder) const {
    if (saved_extras_ == nullptr) return;
    std::set<std::string> left_out;
    for (const AssetFile& asset : source_->contents.assets) {
      if (!has_other_graphs()) left_out.insert(asset.filename);
    }
    const std::shared_ptr<FileSystem> files = disk();
    const std::string old_extras = join_path(request_.path, kExtraAssets);
    const bool is_in_place = saved_extras_->is_home(*files, request_.path);
    if (is_in_place && files->kind(request_.path) == FileSystem::Kind::kFolder) {
      // People may have added assets since the model was loaded.
      SavedModelExtras(files, join_path(request_.path, "saved_model.pb"), {extras_.tags}, 0)
          .copy_part("assets", *files, folder, left_out);
    }
    saved_extras_->copy_part("assets", *files, folder, left_out);
    if (saved_extras_->can_copy("debug")) saved_extras_->copy_part("debug", *files, folder);
    if (!is_in_place || files->kind(old_extras) == FileSystem::Kind::kMissing) {
      saved_extras_->copy_part(kExtraAssets, *files, folder);
    }
  }

  bool keeps_file_nodes() const {
    return has_own_interface_ || (has_own_graph_ && contents_.keeps_file_nodes);
  }
  bool is_saved_model() const { return request_.format == ModelFormat::kSavedModel; }
  bool was_saved_model() const {
    return source_ != nullptr && source_->format == ModelFormat::kSavedModel;
  }

  std::vector<Output> roots() const {
    const Graph& graph = *contents_.graph;
    std::vector<Output> roots;
    const auto add = [&](const std::string& name) { roots.push_back(root_named(graph, name)); };
    for (const auto& [key, signature] : contents_.signatures) {
      for (const SignatureEntry& input : signature.inputs) add(input.tensor);
      for (const SignatureEntry& output : signature.outputs) add(output.tensor);
    }
    for (const auto& [key, names] : contents_.collections) std::ranges::for_each(names, add);
    for (const AssetFile& asset : contents_.assets) add(asset.tensor);
    std::ranges::for_each(contents_.init_ops, add);
    for (NodeId id = 0; keeps_file_nodes() && id < source_->node_count; ++id)
      roots.push_back({id, 0});
    return roots;
  }

  void choose_nodes() {
    const Graph& graph = *contents_.graph;
    meta_.graph = contents_.prune ? needed_nodes(graph, roots())
                                  : copy_nodes(graph, std::vector<bool>(graph.size(), true));
    if (contents_.prune) drop_unused_functions();
    extras_.has_original_nodes = contents_.prune ? keeps_file_nodes() : has_own_graph_;
    // Only TensorFlow 2's loader moves nodes off a device that the machine lacks.
    for (NodeId id = 0; is_saved_model() && id < meta_.graph.size(); ++id) {
      meta_.graph.edit(id).device.clear();
    }
  }

  /// A model that keeps the nodes of its file keeps the file's functions too, since its object
  /// graph may refer to them.
  void drop_unused_functions() {
    Graph& graph = meta_.graph;
    const auto is_optional = [&](const FunctionLibrary::value_type& entry) {
      const FunctionTraits& traits = entry.second->traits();
      return !keeps_file_nodes() || (!traits.encoded && !traits.as_saved);
    };
    if (std::ranges::none_of(graph.functions, is_optional)) return;
    const FunctionLibrary used =
        functions_used(std::vector(graph.begin(), graph.end()), graph.functions);
    std::erase_if(graph.functions, [&](const auto& entry) {
      return is_optional(entry) && !used.contains(entry.first);
    });
  }

  /// TensorFlow applies custom gradients by the object graph, to the functions that it describes.
  void restore_saved_functions() {
    for (auto& [name, function] : meta_.graph.functions) {
      if (const std::shared_ptr<const Function> saved = function->traits().as_saved)
        function = saved;
    }
  }

  void describe_interface() {
    const Graph& graph = meta_.graph;
    const auto is_gone = [&](const std::string& name) { return node_of(graph, name) == kNoNode; };
    if (source_ != nullptr) meta_.rest = source_->rest;
    const bool needs_tags = contents_.tags.empty() && is_saved_model() && !was_saved_model();
    extras_.tags = needs_tags ? Tags{"serve"} : contents_.tags;

    meta_.signatures = contents_.signatures;
    for (const auto& [key, signature] : meta_.signatures) {
      for (const auto* entries : {&signature.inputs, &signature.outputs}) {
        for (const SignatureEntry& entry : *entries) {
          require(extras_.has_original_nodes || !is_gone(entry.tensor),
                  "'{}' of the signature '{}' is '{}', which the graph does not have", entry.key,
                  key, entry.tensor);
        }
      }
    }
    for (auto& [key, signature] : meta_.signatures) separate_outputs(signature);
    meta_.collections = contents_.collections;
    for (auto& [key, names] : meta_.collections) std::erase_if(names, is_gone);
    for (const AssetFile& asset : contents_.assets) {
      if (!has_own_interface_ && is_gone(asset.tensor)) continue;
      assets_.push_back(&asset);
      meta_.assets.push_back({asset.tensor, asset.filename});
    }
  }

  /// A component of a file's sparse or ragged entry, such as "y.values", keeps its tensor, by which
  /// it is written as a part of that entry again.
  void separate_outputs(Signature& signature) {
    std::vector<std::string> inputs;
    for (const SignatureEntry& input : signature.inputs) inputs.push_back(input.tensor);
    std::vector<std::string> outputs;
    for (const SignatureEntry& output : signature.outputs) {
      const bool may_be_component =
          !meta_.rest.empty() && output.key.find('.') != std::string::npos;
      outputs.push_back(may_be_component ? "" : output.tensor);
    }
    separate_fetches(meta_.graph, inputs, outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!outputs[i].empty()) signature.outputs[i].tensor = outputs[i];
    }
  }

  /// Unlike the newer signature, the collection serves every loader even without an object graph.
  void describe_setup() {
    Graph& graph = meta_.graph;
    std::vector<std::string>& ops = meta_.init_ops = contents_.init_ops;
    std::erase_if(ops, [&](const std::string& name) { return node_of(graph, name) == kNoNode; });
    auto& collections = meta_.collections;
    if (ops.empty() || (!is_saved_model() && collections[kTableInitializers] == ops)) return;
    if (ops.size() > 1) {
      Node all = make_node("NoOp");
      for (const std::string& name : ops) all.controls.push_back(node_of(graph, name));
      for (all.name = "init_all"; graph.find(all.name) != kNoNode;) all.name += '_';
      ops = {all.name};
      graph.add(std::move(all));
    }
    if (collections[kLegacyInitOp] != ops) collections[kMainOp] = ops;
  }

  void describe_state() {
    const SavedState state(meta_.graph, contents_.session.get(), meta_.init_ops);
    if (is_saved_model() && !was_saved_model() && state.has_variables() && !state.has_values()) {
      fail(Code::kFailedPrecondition,
           "a SavedModel holds its variables' values, and none of them has one; give a checkpoint");
    }
    const bool has_checkpoint = is_saved_model() || state.has_values();
    const bool had_saver = source_ != nullptr && !source_->saver.restore_op.empty();
    extras_.has_original_saver =
        had_saver &&
        (has_checkpoint ? source_->other_state && state.is_served_by(meta_.graph, source_->saver)
                        : extras_.has_original_nodes);
    extras_.is_unchanged = has_own_interface_ && extras_.has_original_saver;
    if (extras_.has_original_saver) {
      if (has_checkpoint) checkpoint_ = state.tensors(*source_->other_state);
      return;
    }
    if (is_saved_model() && !state.has_variables() && !state.has_tables()) return;
    meta_.saver = state.add_saver(meta_.graph, !has_checkpoint);
    extras_.variables = state.describe_variables(meta_.graph);
    if (has_checkpoint) checkpoint_ = state.tensors({});
  }

  void write_file(std::string content, const MessageType& type) {
    if (request_.is_text) content = wire_to_text(content, type);
    keep_replaced_tensors(checkpoint_beside(request_.path));
    if (checkpoint_) return write_with_checkpoint(request_.path, content, *checkpoint_);
    const std::string_view whole = content;
    disk()->write(request_.path, {&whole, 1});
  }

  void fill(FileSystem& files, const std::string& folder, std::string_view wire) const {
    files.write(join_path(folder, "saved_model.pb"), {&wire, 1});
    if (checkpoint_) save_checkpoint(files, join_path(folder, "variables/variables"), *checkpoint_);
    std::set<std::string> copied;
    for (const AssetFile* asset : assets_) {
      if (!asset->files || !copied.insert(asset->filename).second) continue;
      require(path_within(".", asset->filename).has_value(),
              "the asset '{}' would lie outside the assets folder", asset->filename);
      copy_asset(*asset, files, join_path(join_path(folder, "assets"), asset->filename));
    }
    if (extras_.is_unchanged && source_->keras_metadata) {
      write_copy(*source_->keras_metadata, files, join_path(folder, kKerasMetadata));
    }
  }

  const ModelContents& contents_;
  const WriteRequest& request_;
  const SourceMetadata* source_;
  const SavedModelExtras* saved_extras_;
  bool has_own_graph_;
  bool has_own_interface_;
  MetaGraph meta_;
  MetaGraphExtras extras_;
  std::vector<const AssetFile*> assets_;
  std::optional<std::vector<SavedTensor>> checkpoint_;
};

}  // namespace

void copy_asset(const AssetFile& asset, FileSystem& files, const std::string& to) {
  for (std::vector<std::pair<std::string, std::string>> pending{{asset.path, to}};
       !pending.empty();) {
    const auto [source, target] = std::move(pending.back());
    pending.pop_back();
    if (asset.files->kind(source) != FileSystem::Kind::kFolder) {
      write_copy(*asset.files->open(source), files, target);
      continue;
    }
    for (const std::string& name : asset.files->list(source)) {
      pending.emplace_back(join_path(source, name), join_path(target, name));
    }
  }
}

ModelContents contents_of(const LoadedModel& model) {
  return contents_of(model.graph, model.session);
}

ModelContents contents_of(std::shared_ptr<const Graph> graph, std::shared_ptr<Session> session) {
  const SourceMetadata* source = source_metadata_of(session.get());
  ModelContents contents = source != nullptr ? source->contents : ModelContents();
  contents.graph = std::move(graph);
  contents.session = std::move(session);
  return contents;
}

void write_model(const ModelContents& contents, const WriteRequest& request) {
  require(!request.path.empty(), "the path to write to is empty");
  try {
    Writer(contents, request).write();
  } catch (const std::exception&) {
    throw current_error(fmt::format("cannot save '{}'", request.path));
  }
}

std::map<std::string, std::string> pack_model(const LoadedModel& model) {
  ModelContents contents = contents_of(model);
  contents.signatures = model.signatures;
  // No tags come with the files, so this graph must be the one that a load chooses.
  contents.keeps_other_graphs = contents.tags == Tags{"serve"};
  // What was built on the model's graph since it was loaded is no part of the model.
  contents.prune = contents.keeps_file_nodes = true;
  const bool is_saved_model = is_self_contained(model.format);
  const WriteRequest request = is_saved_model ? WriteRequest{".", ModelFormat::kSavedModel}
                                              : WriteRequest{"model", ModelFormat::kMetaGraph};
  const std::shared_ptr<FileSystem> memory = memory_files();
  Writer(contents, request).write_into(*memory);

  std::map<std::string, std::string> files;
  for (std::vector<std::string> pending = memory->list("."); !pending.empty();) {
    const std::string path = std::move(pending.back());
    pending.pop_back();
    if (memory->kind(path) == FileSystem::Kind::kFolder) {
      for (const std::string& name : memory->list(path)) pending.push_back(join_path(path, name));
    } else {
      files[path] = memory->read(path);
      memory->remove(path);
    }
  }
  return files;
}

}  // namespace tenon::core
