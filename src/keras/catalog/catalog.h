// The layers and operations that Tenon knows. Each file of this folder has a table of them, whose
// entries read a config and call the builders of tenon/layers.h.
#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "keras/call.h"

namespace tenon::keras {

/// The lists in an entry are words with spaces between them.
struct LayerKind {
  /// The classes. A '#' stands for each of 1, 2 and 3.
  std::string_view names;
  /// The keys that the config may have, besides those of all layers. Any other is refused.
  std::string_view options;
  Outputs (*build)(Call& call);
  /// Whether the input's mask goes on to the output.
  bool keeps_mask = false;
  /// Those of a call, in order. One may have other names after a '|', and one that starts with a
  /// '*' takes all that are left.
  std::string_view parameters = "inputs";

  // These give a parameter's first name, or nothing if there is none such.
  std::string_view parameter_at(size_t position) const;
  std::string_view parameter_named(std::string_view name) const;
};

/// An operation's options are its parameters.
constexpr LayerKind operation_kind(std::string_view names, std::string_view parameters,
                                   Outputs (*build)(Call&)) {
  return {names, "", build, false, parameters};
}

inline constexpr bool kKeepsMask = true;
/// For a layer that does nothing at inference, whatever its options are.
inline constexpr std::string_view kAnyOptions = "*";

// These give null for what Tenon lacks.

const LayerKind* find_layer_kind(std::string_view class_name);
/// By the class of one of Keras 3's operations, such as "NotEqual".
const LayerKind* find_keras_operation(std::string_view class_name);
/// By the name of one of TensorFlow's functions, such as "math.not_equal".
const LayerKind* find_tensorflow_function(std::string_view name);

using Activation = std::function<Value(const Value&)>;

/// Empty for a custom one.
Activation find_activation(const Json& config, const Version& version);
/// Whether this activation of the layer is a PReLU whose slopes the file has. Keras 3 saves none.
bool is_stored_prelu(const Json& config, const Layer& layer, const Version& version);
/// The one that an option names.
Activation activation_of(const Call& call, std::string_view option = "activation",
                         const char* fallback = "linear");

bool has_word(std::string_view words, std::string_view word);

// What the tables share.

Value move_axis(const Value& x, int from, int to);
bool is_channels_first(const Call& call);
/// Moves the axis `channels` of a channels-first layer's input to the end.
Value to_channels_last(const Call& call, const Value& x, int channels = 1);
Value from_channels_last(const Call& call, const Value& x, int channels = 1);
/// The input of a layer with spatial axes, with its channels last.
Value spatial_input(const Call& call);
/// Whether any is true along the last axis.
Value any_of_last_axis(const Value& x);
/// Adds axes at the end until it has this rank.
Value with_trailing_axes(Value x, int rank);
/// Divides by the Euclidean norm over the axes.
Value unit_vectors(const Value& x, const Ints& axes, const Version& version);
/// Whether a masked softmax gives zeros where it is masked, which shows if all of it is.
inline bool zeroes_masked_weights(const Version& version) { return !version.is_before({3, 10, 0}); }
/// Whether recurrent layers and TimeDistributed pass a mask on to the next layer.
inline bool passes_masks_through_time(const Version& version) {
  return version.is_before({3, 16, 0});
}
/// The name of an interpolation is that of `tf.image.resize`, and `size` an int32 vector.
Value resize_images(const Value& x, const Operand& size, const std::string& interpolation,
                    bool antialias);

using LayerTable = std::span<const LayerKind>;

LayerTable activation_layers();
LayerTable attention_layers();
LayerTable categorical_layers();
LayerTable convolution_layers();
LayerTable core_layers();
LayerTable image_layers();
LayerTable merging_layers();
LayerTable model_layers();
LayerTable node_layers();
LayerTable normalization_layers();
LayerTable pooling_layers();
LayerTable recurrent_layers();
LayerTable reshaping_layers();
/// Their names are in snake case, and serve both Keras 3 and TensorFlow.
LayerTable arithmetic_operations();
LayerTable array_operations();
LayerTable neural_operations();

}  // namespace tenon::keras
