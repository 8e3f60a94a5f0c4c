#include "keras/reader.h"

#include <utility>

#include "api/handles.h"
#include "base/confined_files.h"
#include "base/paths.h"
#include "base/threads.h"
#include "containers/archive.h"
#include "keras/translate.h"
#include "keras/weights.h"
#include "models/foreign_files.h"
#include "models/low_precision.h"
#include "models/source_metadata.h"
#include "ops/emit/emit.h"
#include "ops/state/variable.h"
#include "weights/weight_arena.h"

namespace tenon::keras {
namespace {

constexpr const char* kWeightsName = "model.weights.h5";

class ModelReader {
 public:
  explicit ModelReader(const core::ModelRequest& request)
      : request_(request), files_(*request.files) {}

  core::LoadedModel read() && {
    read_config();
    const Json config = parse_config(config_text_);
    Translation translation{.version = version_of(config)};
    const std::shared_ptr<Layer> root = parse_architecture(config, translation.version);
    const std::map<const Layer*, std::string> paths = stored_paths(*root, translation.version);
    translation.read_vocabulary = [&](const Layer& layer) { return vocabulary(paths.at(&layer)); };

    model_.format = core::ModelFormat::kKeras;
    model_.path = request_.path;
    model_.tags = {"serve"};
    model_.tag_sets = {model_.tags};
    core::choose_tags(model_.tag_sets, request_.tags);
    model_.signatures["serving_default"] = translate(*root, translation);
    model_.graph = Handles::unwrap(translation.graph).shared_graph();
    model_.graph->first_built = INT32_MAX;
    model_.session = std::make_shared<core::Session>(model_.graph, request_.session);

    if (!request_.checkpoint.empty()) read_checkpoint();
    if (listing_) weights_ = std::exchange(listing_, nullptr)->finish();
    if (weights_) {
      const std::vector<WeightSource> sources =
          match_weights(*root, *weights_, translation.version);
      if (request_.initialize) assign(sources);
    } else if (request_.initialize && std::ranges::any_of(*model_.graph, core::is_variable)) {
      fail(Code::kNotFound,
           "it is a Keras architecture without weights; give their HDF5 file as the checkpoint "
           "(--checkpoint, or the option 'checkpoint')");
    }
    if (request_.initialize && !translation.init_ops.empty()) {
      model_.session->run({.targets = translation.init_ops});
    }
    if (request_.initialize && request_.session.precision != Precision::kFloat32) {
      core::prepare_signatures(model_);
    }
    remember_source(std::move(translation.init_ops));
    return std::move(model_);
  }

 private:
  static std::unique_ptr<Hdf5Listing> list_weights_file(const FileSystem& files,
                                                        const std::string& path) {
    const std::shared_ptr<const File> file = files.open(path);
    const std::string head = core::read_head(*file);
    if (!starts_hdf5(head)) {
      core::refuse_foreign_content(path, head);
      fail("'{}' is not an HDF5 file of Keras weights", path);
    }
    return std::make_unique<Hdf5Listing>(file, "optimizer");
  }

  std::string root_attribute(const char* name) const {
    if (!weights_) return "";
    const auto found = weights_->attributes.find({"", name});
    return found != weights_->attributes.end() && !found->second.empty() ? found->second[0] : "";
  }

  /// The path of a file of a .keras archive or its unpacked folder, if there is one.
  std::optional<std::string> beside_config(const std::string& name) const {
    const std::string path = join_path(parent_path(request_.path), name);
    if (base_name(request_.path) != "config.json" || files_.kind(path) != FileSystem::Kind::kFile) {
      return std::nullopt;
    }
    check_links(files_, request_.path, {&path, 1});
    return path;
  }

  void read_config() {
    if (starts_hdf5(core::read_head(*files_.open(request_.path)))) {
      weights_ = list_weights_file(files_, request_.path)->finish();
      config_text_ = root_attribute("model_config");
      require(!config_text_.empty(),
              "it holds no architecture, so at most a Keras model's weights; give the model's JSON "
              "file (from model.to_json()) as the model, and this one as its checkpoint");
      return;
    }
    config_text_ = files_.read(request_.path);
    const std::optional<std::string> path = beside_config(kWeightsName);
    if (path && request_.checkpoint.empty()) listing_ = list_weights_file(files_, *path);
  }

  void read_checkpoint() {
    const std::string& path = request_.checkpoint;
    if (files_.kind(path) != FileSystem::Kind::kFile) {
      fail(Code::kNotFound, "there is no file '{}'; a Keras model's checkpoint is an HDF5 file",
           path);
    }
    if (starts_archive(core::read_head(*files_.open(path)))) {
      const ArchiveFiles archive(request_.files, path, request_.session.threads);
      listing_ = list_weights_file(archive, join_path(path, kWeightsName));
    } else {
      listing_ = list_weights_file(files_, path);
    }
  }

  Version version_of(const Json& config) const {
    const std::optional<std::string> path = beside_config("metadata.json");
    const Json metadata = path ? parse_config(files_.read(*path)) : Json();
    const auto stated = [&](const char* key) {
      for (const Json* holder : {&metadata, &config}) {
        if (member(*holder, key).is_string()) return to_text(member(*holder, key));
      }
      return root_attribute(key);
    };
    return parse_version(stated("keras_version"), stated("backend"), config_text_);
  }

  std::optional<std::string> vocabulary(const std::string& layer_path) const {
    for (const char* holder : {"", "/_lookup_layer"}) {
      const auto path =
          beside_config(fmt::format("assets/{}{}/vocabulary.txt", layer_path, holder));
      if (path) return files_.read(*path);
    }
    return std::nullopt;
  }

  /// Each thread reads a run of neighbouring weights, into an arena of just their size.
  void assign(const std::vector<WeightSource>& sources) const {
    const auto bytes_of = [](const WeightSource& source) {
      return arena_bytes(source.variable.dtype(), source.variable.shape());
    };
    int64_t total = 0;
    for (const WeightSource& source : sources) total = add_dims(total, bytes_of(source));
    constexpr int64_t kFewestBytesPerThread = 4 << 20;
    const Threads threads(request_.session.threads);
    const int64_t count = std::clamp<int64_t>(total / kFewestBytesPerThread, 1, threads.count());
    struct Share {
      std::vector<std::pair<std::shared_ptr<core::Variable>, const WeightSource*>> reads;
      int64_t bytes = 0;
    };
    std::vector<Share> shares(count);
    int64_t earlier = 0;
    for (const WeightSource& source : sources) {
      Share& share = shares[(earlier + bytes_of(source) / 2) / (total / count + 1)];
      const core::Node& handle = core::producer_of(core::variable_behind(source.variable).value());
      share.reads.emplace_back(core::variable_for(handle, model_.session->resources()), &source);
      share.bytes += bytes_of(source);
      earlier += bytes_of(source);
    }
    threads.for_each(count, [&](int64_t index, int) {
      const WeightArena arena(shares[index].bytes);
      for (const auto& [variable, source] : shares[index].reads) variable->assign(source->read());
    });
  }

  /// From here on the model is written and merged as a SavedModel would be.
  void remember_source(std::vector<std::string> init_ops) const {
    auto source = std::make_shared<core::SourceMetadata>();
    source->format = core::ModelFormat::kSavedModel;
    source->node_count = model_.graph->size();
    source->contents = {.graph = nullptr,
                        .tags = model_.tags,
                        .signatures = model_.signatures,
                        .init_ops = std::move(init_ops)};
    core::attach_source_metadata(*model_.session, std::move(source));
  }

  const core::ModelRequest& request_;
  const FileSystem& files_;
  std::string config_text_;
  /// A .keras file's weights are listed while its config is parsed and translated.
  std::unique_ptr<Hdf5Listing> listing_;
  std::optional<Hdf5Contents> weights_;
  core::LoadedModel model_;
};

}  // namespace

bool starts_model(std::string_view head) {
  const auto has = [&](std::string_view word) { return head.find(word) != std::string_view::npos; };
  const size_t start = head.find_first_not_of(" \t\r\n");
  const bool is_object = start != std::string_view::npos && head[start] == '{';
  // TensorFlow.js wraps a Keras config, and keeps the weights in a format of its own.
  return starts_hdf5(head) ||
         (is_object && has("\"class_name\"") && !has("modelTopology") && !has("weightsManifest"));
}

bool names_weights(std::string_view path) { return path.ends_with(".weights.h5"); }

core::LoadedModel read(const core::ModelRequest& request) try {
  // The model's nodes belong to its own graph, even if it is loaded while a function is traced.
  const core::GraphBuilder::Diversion untraced(nullptr);
  return ModelReader(request).read();
} catch (const std::exception&) {
  const bool is_in_archive = base_name(request.path) == "config.json";
  throw current_error(
      fmt::format("'{}'", is_in_archive ? parent_path(request.path) : request.path));
}

}  // namespace tenon::keras
