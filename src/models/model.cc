#include "models/model.h"

#include <algorithm>

#include "base/confined_files.h"
#include "base/disk.h"
#include "base/fail.h"
#include "base/limits.h"
#include "base/paths.h"
#include "base/pinned_files.h"
#include "codecs/checkpoint.h"
#include "models/checkpoint_path.h"
#include "models/find_model.h"
#include "models/foreign_files.h"
#include "models/low_precision.h"
#include "models/proto_file.h"
#include "models/restore.h"
#include "models/source_metadata.h"
#include "ops/registry.h"
#include "ops/state/variable.h"
#include "protos/graph_def.h"
#include "protos/meta_graph.h"
#include "weights/weight_arena.h"

namespace tenon::core {
namespace {

/// An anonymous table's op makes a new one in each run. In a SavedModel's main graph it stands for
/// a table of the model, which must last from its initializer to the signatures' calls.
void name_anonymous_tables(Graph& graph) {
  constexpr std::string_view kPrefix = "Anonymous";
  for (NodeId id = 0; id < graph.size(); ++id) {
    const std::string& op = graph[id].op;
    if (!op.starts_with(kPrefix) || op.find("HashTable") == std::string::npos) continue;
    const Op* named = builtin_ops().find(op.substr(kPrefix.size()) + "V2");
    if (named == nullptr) continue;
    Node& node = graph.edit(id);
    node.op = named->name();
    node.def = named;
  }
}

class Loader {
 public:
  explicit Loader(const ModelRequest& request)
      : request_(request),
        files_(request.files ? request.files : disk()),
        file_(find_model_file(*files_, request.path)),
        folder_(parent_path(file_)) {}

  LoadedModel load() && {
    read_file();
    if (request_.initialize) plan();
    model_.graph = std::make_shared<Graph>(std::move(meta_.graph));
    model_.signatures = std::move(meta_.signatures);
    SessionConfig config = request_.session;
    if (!config.files) config.files = own_files();
    model_.session = std::make_shared<Session>(model_.graph, config);
    if (checkpoint_) restore();
    if (request_.initialize && is_saved_model()) run_init_ops();
    attach_source_metadata(*model_.session, source_metadata(config.files));
    if (request_.initialize && rounds_weights()) prepare_signatures(model_);
    return std::move(model_);
  }

 private:
  bool is_saved_model() const { return model_.format == ModelFormat::kSavedModel; }

  bool rounds_weights() const { return request_.session.precision != Precision::kFloat32; }

  TensorMemory tensor_memory() const {
    if (request_.map_weights) return TensorMemory::kMapped;
    return rounds_weights() ? TensorMemory::kLeftInFile : TensorMemory::kOwn;
  }

  void read_file() {
    const ProtoFile file(*files_, file_);
    model_.format = file.format();
    model_.is_text = file.is_text();
    model_.path = is_saved_model() ? folder_ : file_;
    try {
      const WeightArena constants(std::as_bytes(std::span(file.wire())));
      decode(file.wire());
      require(meta_.graph.size() > 0, "the graph is empty: it has no nodes");
      if (rounds_weights() && !file.is_text()) {
        leave_constants_in_file(meta_.graph, constants, file.file(), file_);
      }
    } catch (const std::exception&) {
      const Error error = current_error(fmt::format("'{}'", file_));
      if (error.code() != Code::kDataLoss) throw Error(error);
      fail(Code::kDataLoss, "{}, so the file is truncated or damaged; copy or download it again",
           error.what());
    }
  }

  void decode(std::string_view wire) {
    if (model_.format == ModelFormat::kGraphDef) {
      meta_.graph = decode_graph_def(wire);
    } else if (model_.format == ModelFormat::kMetaGraph) {
      model_.tags = decode_tags(wire);
      meta_ = decode_meta_graph(wire);
    } else {
      const std::vector<std::string_view> choices = split_saved_model(wire);
      for (const std::string_view choice : choices) model_.tag_sets.push_back(decode_tags(choice));
      const size_t chosen = choose_tags(model_.tag_sets, request_.tags);
      model_.tags = model_.tag_sets[chosen];
      meta_ = decode_meta_graph(choices[chosen]);
      name_anonymous_tables(meta_.graph);
    }
  }

  /// Settles what will be restored, and from where.
  void plan() {
    Graph& graph = meta_.graph;
    plan_ = plan_restore(graph, meta_.saver.restore_op);
    if (plan_.is_function) join_twin_variables(graph, plan_);
    if (!request_.checkpoint.empty()) {
      checkpoint_ = find_checkpoint(*files_, request_.checkpoint);
    } else if (!plan_.empty() || plan_.is_function || std::ranges::any_of(graph, is_variable)) {
      checkpoint_ = own_checkpoint();
    }
    if (checkpoint_) refuse_pointer(*files_, *checkpoint_ + ".index");
  }

  std::optional<std::string> own_checkpoint() const {
    if (!is_saved_model()) {
      return file_.ends_with(".meta") ? checkpoint_at(*files_, file_) : std::nullopt;
    }
    const std::string prefix = join_path(folder_, "variables/variables");
    std::optional<std::string> found = checkpoint_at(*files_, prefix);
    if (!found && !plan_.empty()) {
      fail(Code::kNotFound,
           "the SavedModel's weights are missing: there is no '{}.index'; copy the whole folder, "
           "with its variables folder",
           prefix);
    }
    return found;
  }

  /// Older writers recorded the path that the asset had before it was copied into the model.
  static std::string asset_name(const Asset& asset) {
    return path_within(".", asset.filename).value_or(base_name(asset.filename));
  }

  std::string asset_path(const Asset& asset) const {
    return join_path(join_path(folder_, "assets"), asset_name(asset));
  }

  void refuse_outward_links(std::span<const std::string> checkpoint_files) const {
    if (is_saved_model()) {
      const std::string parts[] = {join_path(folder_, "assets"),
                                   join_path(folder_, kKerasMetadata)};
      check_links(*files_, file_, parts);
    }
    if (!checkpoint_) return;
    // A checkpoint that the caller named has a folder of its own.
    const std::string index = *checkpoint_ + ".index";
    const std::string& main = files_->kind(index) == FileSystem::Kind::kFile ? index : *checkpoint_;
    check_links(*files_, request_.checkpoint.empty() ? file_ : main, checkpoint_files,
                request_.checkpoint.empty()
                    ? "name it as the checkpoint (--checkpoint, or the option 'checkpoint'), or "
                    : "");
  }

  std::shared_ptr<FileSystem> own_files() const {
    std::vector<std::string> allowed;
    if (checkpoint_) allowed = checkpoint_paths(*files_, *checkpoint_);
    refuse_outward_links(allowed);
    std::vector<std::string> assets;
    if (request_.initialize && is_saved_model()) {
      for (const Asset& asset : meta_.assets) assets.push_back(asset_path(asset));
      for (const std::string& path : assets) refuse_pointer(*files_, path);
      allowed.push_back(join_path(folder_, "assets"));
    }
    constexpr int64_t kMostAssetBytesCopied = 256 << 20;
    return confined_files(pinned_files(files_, assets, kMostAssetBytesCopied), std::move(allowed));
  }

  void add_feed(std::vector<Feed>& feeds, std::string_view tensor, const std::string& text) const {
    if (model_.graph->find(parse_tensor_name(tensor).node) == kNoNode) return;
    const auto is_same = [&](const Feed& feed) { return feed.name == tensor; };
    if (std::ranges::none_of(feeds, is_same)) feeds.push_back({tensor, Tensor::scalar(text)});
  }

  std::vector<Feed> asset_feeds() const {
    std::vector<Feed> feeds;
    for (const Asset& asset : meta_.assets) add_feed(feeds, asset.tensor, asset_path(asset));
    return feeds;
  }

  void restore() {
    std::vector<Feed> feeds = asset_feeds();
    add_feed(feeds, meta_.saver.filename_tensor, *checkpoint_);
    try {
      restore_variables(*model_.session,
                        {.files = *files_,
                         .prefix = *checkpoint_,
                         .plan = plan_,
                         .feeds = feeds,
                         .threads = Threads(request_.session.threads),
                         .is_needed = !plan_.empty() || !request_.checkpoint.empty(),
                         .memory = tensor_memory()});
    } catch (const Error&) {
      for (const std::string& path : checkpoint_paths(*files_, *checkpoint_)) {
        refuse_pointer(*files_, path);
      }
      throw;
    }
  }

  void run_init_ops() {
    if (meta_.init_ops.empty()) return;
    try {
      const std::vector<Feed> feeds = asset_feeds();
      model_.session->run({.feeds = feeds, .targets = meta_.init_ops});
    } catch (const Error&) {
      throw current_error(fmt::format("cannot initialise '{}'", folder_));
    }
  }

  std::shared_ptr<SourceMetadata> source_metadata(const std::shared_ptr<FileSystem>& own_files) {
    auto source = std::make_shared<SourceMetadata>();
    source->format = model_.format;
    source->node_count = model_.graph->size();
    source->contents = {.graph = nullptr,
                        .tags = model_.tags,
                        .signatures = model_.signatures,
                        .collections = std::move(meta_.collections)};
    source->saver = meta_.saver;
    source->rest = std::move(meta_.rest);
    if (checkpoint_) {
      source->other_state = read_other_state(*model_.graph, plan_, *files_, *checkpoint_);
      source->checkpoint_index = files_->real_path(*checkpoint_ + ".index");
    } else if (plan_.is_function) {
      source->other_state.reset();
    }
    for (const Asset& asset : meta_.assets) {
      const std::string path = asset_path(asset);
      const bool is_there = is_saved_model() && files_->kind(path) != FileSystem::Kind::kMissing;
      const std::shared_ptr<FileSystem>& holder = request_.initialize ? own_files : files_;
      source->contents.assets.push_back(
          {asset.tensor, asset_name(asset), is_there ? holder : nullptr, path});
    }
    // A MetaGraph's table initialisers count too: a SavedModel made of it must run them.
    source->contents.init_ops = meta_.init_ops;
    const std::string metadata = join_path(folder_, kKerasMetadata);
    if (request_.initialize && is_saved_model() &&
        files_->kind(metadata) == FileSystem::Kind::kFile) {
      source->keras_metadata = files_->open(metadata);
    }
    if (request_.initialize && is_saved_model()) {
      source->extras.emplace(files_, file_, model_.tag_sets,
                             choose_tags(model_.tag_sets, model_.tags));
    }
    return source;
  }

  const ModelRequest& request_;
  std::shared_ptr<FileSystem> files_;
  std::string file_;
  std::string folder_;
  MetaGraph meta_;
  RestorePlan plan_;
  std::optional<std::string> checkpoint_;
  LoadedModel model_;
};

}  // namespace

LoadedModel load_model(const ModelRequest& request) {
  check_limits_setting();
  return Loader(request).load();
}

}  // namespace tenon::core
