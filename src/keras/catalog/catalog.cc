#include "keras/catalog/catalog.h"

#include <numeric>

#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "tenon/array.h"

namespace tenon::keras {
namespace {

using KindsByName = std::map<std::string, const LayerKind*, std::less<>>;

KindsByName index_tables(std::initializer_list<LayerTable> tables) {
  KindsByName kinds;
  for (const LayerTable table : tables) {
    for (const LayerKind& kind : table) {
      for (const std::string_view pattern : split_at_each(kind.names, ' ')) {
        for (const char digit : {'1', '2', '3'}) {
          std::string name(pattern);
          std::ranges::replace(name, '#', digit);
          kinds[name] = &kind;
        }
      }
    }
  }
  return kinds;
}

const LayerKind* look_up(const KindsByName& kinds, std::string_view name) {
  const auto found = kinds.find(name);
  return found != kinds.end() ? found->second : nullptr;
}

/// A name that starts with `prefix` is for a function that means something else in the other
/// library.
const LayerKind* find_operation(std::string_view prefix, std::string_view name) {
  static const KindsByName kinds =
      index_tables({arithmetic_operations(), array_operations(), neural_operations()});
  const LayerKind* own = look_up(kinds, fmt::format("{}.{}", prefix, name));
  return own != nullptr ? own : look_up(kinds, name);
}

}  // namespace

std::string_view LayerKind::parameter_at(size_t position) const {
  const std::vector<std::string_view> all = split_at_each(parameters, ' ');
  if (position >= all.size()) return all.back().starts_with('*') ? all.back() : "";
  return all[position].substr(0, all[position].find('|'));
}

std::string_view LayerKind::parameter_named(std::string_view name) const {
  for (const std::string_view parameter : split_at_each(parameters, ' ')) {
    const std::vector<std::string_view> all = split_at_each(parameter, '|');
    if (std::ranges::count(all, name) > 0) return all[0];
  }
  for (const std::string_view common : {"training", "mask", "name"}) {
    if (name == common) return common;
  }
  return "";
}

const LayerKind* find_layer_kind(std::string_view class_name) {
  static const KindsByName kinds = index_tables(
      {activation_layers(), attention_layers(), categorical_layers(), convolution_layers(),
       core_layers(), image_layers(), merging_layers(), model_layers(), node_layers(),
       normalization_layers(), pooling_layers(), recurrent_layers(), reshaping_layers()});
  return look_up(kinds, class_name);
}

const LayerKind* find_keras_operation(std::string_view class_name) {
  return find_operation("keras", snake_case(class_name));
}

const LayerKind* find_tensorflow_function(std::string_view name) {
  for (const std::string_view module :
       {"compat.v1.", "__operators__.", "math.", "nn.", "linalg.", "image."}) {
    if (name.starts_with(module)) name.remove_prefix(module.size());
  }
  return name.find('.') == std::string_view::npos ? find_operation("tf", name) : nullptr;
}

bool has_word(std::string_view words, std::string_view word) {
  if (word.empty() || word.find(' ') != std::string_view::npos) return false;
  for (size_t at = words.find(word); at != std::string_view::npos; at = words.find(word, at + 1)) {
    const size_t end = at + word.size();
    if ((at == 0 || words[at - 1] == ' ') && (end == words.size() || words[end] == ' '))
      return true;
  }
  return false;
}

Value move_axis(const Value& x, int from, int to) {
  const int rank = core::known_rank(x, "moving an axis");
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  from = normalize_axis(from, rank);
  order.erase(order.begin() + from);
  order.insert(order.begin() + normalize_axis(to, rank), from);
  return transpose(x, order);
}

bool is_channels_first(const Call& call) {
  const std::string format = call.text("data_format", "channels_last");
  if (!has_word("channels_first channels_last", format)) call.refuse_option("data_format");
  return format == "channels_first";
}

Value to_channels_last(const Call& call, const Value& x, int channels) {
  return is_channels_first(call) ? move_axis(x, channels, -1) : x;
}

Value from_channels_last(const Call& call, const Value& x, int channels) {
  return is_channels_first(call) ? move_axis(x, -1, channels) : x;
}

Value spatial_input(const Call& call) {
  const Value x = call.real();
  const Shape shape = with_rank(x.shape(), call.spatial_rank() + 2, "its input");
  return to_channels_last(call, core::with_shape(x, shape));
}

Value any_of_last_axis(const Value& x) { return core::emit("Any", {x, -1}); }

Value with_trailing_axes(Value x, int rank) {
  while (core::known_rank(x, "a mask") < rank) x = expand_dims(x, -1);
  return x;
}

}  // namespace tenon::keras
