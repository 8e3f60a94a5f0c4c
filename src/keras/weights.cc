#include "keras/weights.h"

#include <set>

#include "base/paths.h"
#include "tensor/tensors.h"

namespace tenon::keras {
namespace {

using Role = LayerWeight::Role;

/// A weight that a layer needs, and the array that the file has for it.
struct Match {
  const Layer* layer;
  const LayerWeight* weight;
  const Hdf5Dataset* stored = nullptr;
};

void list_weights(const Layer& layer, std::set<const Layer*>& seen, std::vector<Match>& list) {
  if (!seen.insert(&layer).second) return;
  for (const LayerWeight& weight : layer.weights) list.push_back({&layer, &weight});
  for (const Part& part : layer.parts) list_weights(*part.layer, seen, list);
}

/// Its own and then its parts', each once.
std::vector<Match> weights_within(const Layer& layer) {
  std::set<const Layer*> seen;
  std::vector<Match> list;
  list_weights(layer, seen, list);
  return list;
}

// Keras 3's layout: a path follows the attributes that lead to a layer, and ends in a position.

void add_paths(const Layer& layer, const std::string& path, const Version& version,
               std::map<const Layer*, std::string>& paths) {
  if (!paths.emplace(&layer, path).second) return;
  std::map<std::string, int> counts;
  for (const Part& part : layer.parts) {
    // Before 2.14, a model lists each layer with weights twice. From then until Keras 3, a layer
    // that is saved elsewhere is not counted.
    const Layer& inner = *part.layer;
    const bool counts_twice =
        version.is_before({2, 14, 0}) && part.key.starts_with("layers/") &&
        (inner.class_name.ends_with("Lookup") || inner.class_name == "TextVectorization" ||
         !weights_within(inner).empty());
    const bool is_skipped =
        !version.is_before({2, 14, 0}) && !version.is_3() && paths.contains(&inner);
    const int number = counts[part.key];
    if (!inner.is_operation && !is_skipped) counts[part.key] += counts_twice ? 2 : 1;
    const std::string key = number == 0 ? part.key : fmt::format("{}_{}", part.key, number);
    add_paths(inner, join_path(path, key), version, paths);
  }
}

/// Versions differ in their separators, in leading underscores and in the list of layers' name.
std::string plain_path(std::string path) {
  std::ranges::replace(path, '\\', '/');
  std::string plain;
  for (std::string_view name : split_at_each(path, '/')) {
    if (name.starts_with('_')) name.remove_prefix(1);
    plain = join_path(plain, name == "layer_checkpoint_dependencies" ? "layers" : name);
  }
  return plain;
}

std::vector<Match> match_by_path(const Layer& model, const Hdf5Contents& file,
                                 const Version& version) {
  std::map<std::string, const Hdf5Dataset*> unread;
  for (const auto& [path, dataset] : file.datasets) unread[plain_path(path)] = &dataset;
  const std::map<const Layer*, std::string> paths = stored_paths(model, version);
  std::map<std::string, int> counts;
  std::vector<Match> matches = weights_within(model);
  for (Match& match : matches) {
    const std::string full = join_path(paths.at(match.layer), match.weight->name);
    const std::string group = parent_path(full) + "/vars/";
    const Role role = match.weight->role;
    const std::string path =
        group + (role == Role::kNamed ? base_name(full) : std::to_string(counts[group]++));
    const auto found = unread.extract(path);
    if (!found.empty()) match.stored = found.mapped();
    require(!found.empty() || role == Role::kState || !match.weight->has_variable(),
            "the weights lack '{}', which is the {} of the layer '{}'", path, match.weight->name,
            match.layer->scope);
  }
  for (const auto& [group, count] : counts) {
    require(!unread.contains(group + std::to_string(count)),
            "the weights have more in '{}' than the layer takes", group);
  }
  return matches;
}

// The older layout: a group for each of the model's layers lists its arrays in order.

class ListedWeights {
 public:
  ListedWeights(const Hdf5Contents& file, std::string root, const Version& version)
      : file_(file), root_(std::move(root)), version_(version) {}

  std::vector<Match> match(const Layer& model) const {
    std::vector<std::string> groups = names(root_, "layer_names");
    std::erase_if(groups, [&](const std::string& name) { return arrays_of(name).empty(); });
    std::vector<const Layer*> layers;
    for (const Part& part : model.parts) {
      if (!listed_weights(*part.layer).empty()) layers.push_back(part.layer.get());
    }
    require(groups.size() == layers.size(),
            "the model has {} layers with weights, but the weights are those of {}", layers.size(),
            groups.size());
    // Keras goes by order. Where all the names agree they are safer.
    const std::set<std::string> known(groups.begin(), groups.end());
    const bool by_name = std::ranges::all_of(
        layers, [&](const Layer* layer) { return known.contains(layer->name); });
    std::map<const LayerWeight*, const Hdf5Dataset*> stored;
    for (size_t i = 0; i < layers.size(); ++i) {
      match_group(*layers[i], by_name ? layers[i]->name : groups[i], stored);
    }
    std::vector<Match> matches = weights_within(model);
    for (Match& match : matches) match.stored = stored[match.weight];
    return matches;
  }

 private:
  /// A list that is too long for one attribute is in several, which are numbered.
  std::vector<std::string> names(const std::string& group, const std::string& attribute) const {
    const auto& all = file_.attributes;
    if (const auto whole = all.find({group, attribute}); whole != all.end()) return whole->second;
    std::vector<std::string> joined;
    for (int i = 0; all.contains({group, attribute + std::to_string(i)}); ++i) {
      const std::vector<std::string>& piece = all.at({group, attribute + std::to_string(i)});
      joined.insert(joined.end(), piece.begin(), piece.end());
    }
    return joined;
  }

  std::vector<std::string> arrays_of(const std::string& group) const {
    return names(normal_path(join_path(root_, group)), "weight_names");
  }

  static std::vector<Match> listed_weights(const Layer& layer) {
    std::vector<Match> list = weights_within(layer);
    std::erase_if(list, [](const Match& match) {
      return match.weight->role == Role::kState || match.weight->role == Role::kRepeated;
    });
    return list;
  }

  /// Whether the moving statistics, whose names are the same in all versions, are where expected.
  static bool is_aligned(const std::vector<Match>& list, const std::vector<std::string>& arrays) {
    return std::ranges::equal(list, arrays, [](const Match& match, const std::string& array) {
      return match.weight->name.starts_with("moving_") == base_name(array).starts_with("moving_");
    });
  }

  void match_group(const Layer& layer, const std::string& group,
                   std::map<const LayerWeight*, const Hdf5Dataset*>& stored) const {
    const std::vector<std::string> arrays = arrays_of(group);
    const std::vector<Match> by_layer = listed_weights(layer);
    require(arrays.size() == by_layer.size(),
            "the layer '{}' takes {} weights, but '{}' in the file has {}", layer.name,
            by_layer.size(), group, arrays.size());
    // The trainable ones come first, except in a few versions.
    std::vector<Match> list = by_layer;
    std::ranges::stable_partition(list, [&](const Match& match) {
      return match.weight->role == Role::kTrainable &&
             (version_.is_3() ? !match.layer->is_frozen : match.layer->is_trainable);
    });
    if (!is_aligned(list, arrays) && is_aligned(by_layer, arrays)) list = by_layer;
    for (size_t i = 0; i < list.size(); ++i) {
      const std::string path = normal_path(join_path(join_path(root_, group), arrays[i]));
      const auto found = file_.datasets.find(path);
      require(found != file_.datasets.end(), "the weights lack '{}'", path);
      stored[list[i].weight] = &found->second;
    }
  }

  const Hdf5Contents& file_;
  std::string root_;
  const Version& version_;
};

// cuDNN keeps each gate's matrix by columns, and has a bias for each of a cell's two products.

Tensor from_cudnn_kernel(const Tensor& stored, int64_t gates) {
  const int64_t rows = stored.shape()[0];
  const int64_t width = stored.shape()[1];
  const int64_t units = width / gates;
  const Tensor wide = cast(stored, f64);
  Tensor kernel(f64, stored.shape());
  const std::span<const double> from = wide.values<double>();
  const std::span<double> to = kernel.values<double>();
  for (int64_t gate = 0; gate < gates; ++gate) {
    for (int64_t i = 0; i < rows * units; ++i) {
      to[i % rows * width + gate * units + i / rows] =
          from[i / units * width + gate * units + i % units];
    }
  }
  return kernel;
}

Tensor from_cudnn_bias(const Tensor& stored, const Shape& shape) {
  if (shape.rank() == 2) return stored.reshaped(shape);
  const Tensor both = cast(stored, f64);
  Tensor sum(f64, shape);
  for (int64_t i = 0; i < both.size(); ++i) {
    sum.data<double>()[i % sum.size()] += both.data<double>()[i];
  }
  return sum;
}

bool is_cudnn_bias(const Match& match) {
  const LayerWeight& bias = *match.weight;
  return bias.cudnn_gates > 0 && match.stored != nullptr &&
         match.stored->shape == Shape{2 * bias.shape[-1]};
}

/// `cudnn_bias` is the bias of the cell that the weight belongs to, if cuDNN wrote that.
std::function<Tensor()> reader_for(const Match& match, const LayerWeight* cudnn_bias) {
  const LayerWeight& weight = *match.weight;
  const DType dtype = weight.value.dtype();
  const Hdf5Dataset* stored = match.stored;
  if (stored == nullptr) return [dtype, shape = weight.shape] { return Tensor(dtype, shape); };
  const bool is_bias = cudnn_bias == &weight;
  require(stored->dtype != DType::kInvalid && (is_bias || stored->shape == weight.shape),
          "the layer '{}' needs a {} of the shape {}, but the weights have {}", match.layer->scope,
          weight.name, weight.shape, describe(stored->dtype, stored->shape));
  const int gates = cudnn_bias != nullptr ? cudnn_bias->cudnn_gates : 0;
  return [=, shape = weight.shape] {
    Tensor value = stored->read();
    if (gates > 0)
      value = is_bias ? from_cudnn_bias(value, shape) : from_cudnn_kernel(value, gates);
    return value.dtype() == dtype ? value : cast(value, dtype);
  };
}

}  // namespace

std::map<const Layer*, std::string> stored_paths(const Layer& model, const Version& version) {
  std::map<const Layer*, std::string> paths;
  add_paths(model, "", version, paths);
  return paths;
}

std::vector<WeightSource> match_weights(const Layer& model, const Hdf5Contents& file,
                                        const Version& version) {
  const auto is_list_of_layers = [](const auto& attribute) {
    const auto& [group, name] = attribute.first;
    return (group.empty() || group == "model_weights") && name.starts_with("layer_names");
  };
  const auto listed = std::ranges::find_if(file.attributes, is_list_of_layers);
  const std::vector<Match> matches =
      listed != file.attributes.end()
          ? ListedWeights(file, listed->first.first, version).match(model)
          : match_by_path(model, file, version);
  std::vector<WeightSource> sources;
  for (size_t i = 0; i < matches.size(); ++i) {
    if (!matches[i].weight->has_variable()) continue;
    // A cell's bias comes right after its two kernels.
    const LayerWeight* cudnn_bias = nullptr;
    for (size_t later = i; later < std::min(i + 3, matches.size()); ++later) {
      if (is_cudnn_bias(matches[later])) cudnn_bias = matches[later].weight;
    }
    sources.push_back({matches[i].weight->value, reader_for(matches[i], cudnn_bias)});
  }
  return sources;
}

}  // namespace tenon::keras
