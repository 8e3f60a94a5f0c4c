#include <numeric>

#include "keras/catalog/catalog.h"
#include "layers/shaping.h"
#include "tenon/array.h"
#include "tenon/creation.h"
#include "tenon/indexing.h"
#include "tenon/layers.h"
#include "tenon/math.h"

namespace tenon::keras {
namespace {

/// Either may be left out.
Value both_masks(const Value& a, const Value& b) {
  return !a.is_valid() ? b : !b.is_valid() ? a : logical_and(a, b);
}

Value with_axis(const Value& mask, int64_t axis) {
  return mask.is_valid() ? expand_dims(mask, axis) : mask;
}

/// A dense layer from the last `inputs.rank()` axes of `x` to `outputs`.
Value project(const Call& call, const std::string& part, const Value& x, const Shape& inputs,
              const Shape& outputs) {
  const Value kernel = call.weight(part + "/kernel", concat(inputs, outputs));
  const Value bias = call.bias(outputs, part + "/bias");
  const int64_t depth = inputs.element_count();
  const int64_t width = outputs.element_count();
  core::Extents sizes = core::extents_of(x, x.shape().rank() - inputs.rank());
  sizes.emplace_back(depth);
  const Value y =
      dense(inputs.rank() == 1 ? x : core::reshaped(x, sizes), reshape(kernel, {depth, width}),
            bias.is_valid() ? reshape(bias, {width}) : bias);
  sizes.pop_back();
  sizes.insert(sizes.end(), outputs.begin(), outputs.end());
  return outputs.rank() == 1 ? y : core::reshaped(y, sizes);
}

/// Brings [batch, axes..., heads, features] into the four axes that `attention` takes, and back.
class AttentionAxes {
 public:
  AttentionAxes(const Call& call, int rank) : rank_(rank) {
    Ints all(rank - 2);
    std::iota(all.begin(), all.end(), 1);
    Ints attended = call.integers("attention_axes", all);
    for (int64_t& axis : attended) axis = normalize_axis(axis, rank);
    for (int axis = 0; axis < rank - 1; ++axis) {
      if (std::ranges::count(attended, axis) == 0) order_.push_back(axis);
    }
    batch_rank_ = static_cast<int>(order_.size());
    order_.insert(order_.end(), attended.begin(), attended.end());
    order_.insert(order_.end(), {rank - 1, rank});
    if (std::ssize(order_) != rank + 1 || order_[0] != 0 || attended.empty()) {
      call.refuse_option("attention_axes");
    }
  }

  bool is_plain() const { return rank_ == 3; }

  Value flatten(const Value& x) const {
    if (is_plain()) return x;
    core::Extents sizes{1, 1, core::Extent(x, -2), core::Extent(x, -1)};
    for (int i = 0; i < rank_ - 1; ++i) {
      core::Extent& size = sizes[i < batch_rank_ ? 0 : 1];
      size = size * core::Extent(x, order_[i]);
    }
    return core::reshaped(transpose(x, order_), sizes);
  }

  Value restore(const Value& y, const Value& query) const {
    if (is_plain()) return y;
    core::Extents sizes = extents(query, 0, rank_);
    sizes.emplace_back(y, -1);
    Ints inverse(order_.size());
    for (int i = 0; i <= rank_; ++i) inverse[order_[i]] = i;
    return transpose(core::reshaped(y, sizes), inverse);
  }

  Value restore_weights(const Value& weights, const Value& query, const Value& key) const {
    if (is_plain()) return weights;
    core::Extents sizes = extents(query, 0, batch_rank_);
    sizes.emplace_back(query, -2);
    for (const Value* x : {&query, &key}) {
      std::ranges::copy(extents(*x, batch_rank_, rank_ - 1), std::back_inserter(sizes));
    }
    return core::reshaped(weights, sizes);
  }

 private:
  core::Extents extents(const Value& x, int begin, int end) const {
    core::Extents sizes;
    for (int i = begin; i < end; ++i) sizes.emplace_back(x, order_[i]);
    return sizes;
  }

  int rank_;
  int batch_rank_;
  Ints order_;
};

/// As [batch, heads, queries, keys], or not valid if nothing is hidden.
Value multi_head_mask(const Call& call, const Value& query, const Value& key) {
  Value mask = with_axis(call.mask("query_mask", "query"), -1);
  mask = both_masks(mask, with_axis(call.mask("value_mask", "value"), -2));
  mask = both_masks(mask, with_axis(call.mask("key_mask", "key"), -2));
  if (call.flag("use_causal_mask")) mask = both_masks(mask, causal_mask(query, key));
  if (call.has("sliding_window")) {
    const auto positions = [&](const Value& x) {
      return arange(call.graph(), 0, core::Extent(x, 1).operand(), {.dtype = i32});
    };
    const Value distance = abs(expand_dims(positions(query), 1) - positions(key));
    mask = both_masks(mask, distance < call.count("sliding_window"));
  }
  mask = both_masks(mask, call.mask("attention_mask", ""));
  while (mask.is_valid() && core::known_rank(mask, "an attention mask") < 4) {
    mask = expand_dims(mask, -3);
  }
  return mask;
}

Outputs build_multi_head_attention(Call& call) {
  const bool is_grouped = call.is("Query");
  const int64_t heads = call.count(is_grouped ? "num_query_heads" : "num_heads");
  const int64_t key_heads = is_grouped ? call.count("num_key_value_heads") : heads;
  const int64_t key_size = call.count(is_grouped ? "head_dim" : "key_dim");
  const int64_t value_size = call.integer("value_dim", key_size);
  const Value x = call.real("query");
  const int rank = core::known_rank(x, "attention");
  require(rank >= 3, "its query must have at least 3 axes, but is {}", x.shape());
  const auto to_heads = [&](const char* part, const Value& from, int64_t count, int64_t size) {
    require(from.shape().rank() == rank, "its inputs must all have {} axes", rank);
    return project(call, part, from, {from.shape()[-1]}, {count, size});
  };
  const Value query = to_heads("query_dense", x, heads, key_size);
  Value key = to_heads("key_dense", call.real(call.find("key") != nullptr ? "key" : "value"),
                       key_heads, key_size);
  const Value gate = call.flag("use_gate") ? to_heads("gate_dense", x, heads, value_size) : Value();
  Value value = to_heads("value_dense", call.real("value"), key_heads, value_size);
  if (key_heads != heads) {
    key = repeat(key, heads / key_heads, 2);
    value = repeat(value, heads / key_heads, 2);
  }

  const AttentionAxes axes(call, rank);
  const Value mask = multi_head_mask(call, query, key);
  if (mask.is_valid() && !axes.is_plain()) {
    fail(Code::kUnimplemented, "Tenon has no masked attention for inputs of {} axes", rank);
  }
  const Value weights = attention_weights(axes.flatten(query), axes.flatten(key), {.mask = mask});
  Value y = attend(weights, axes.flatten(value));
  // Keras 3 has a second way of computing, in which a query that sees no key gives zeros.
  const bool returns_weights = call.flag("return_attention_scores");
  const bool gives_zeros = mask.is_valid() && zeroes_masked_weights(call.version()) &&
                           (returns_weights || call.number("dropout", 0) > 0);
  if (gives_zeros) y = where(expand_dims(transpose(any_of_last_axis(mask), {0, 2, 1}), -1), y, 0);
  y = axes.restore(y, query);
  if (gate.is_valid()) y = y * sigmoid(gate);
  const Shape result(call.integers("output_shape", {x.shape()[-1]}));
  y = project(call, "output_dense", y, {heads, value_size}, result);

  std::vector<KerasTensor> outputs{{y, call.tensor("query").mask}};
  if (returns_weights) {
    outputs.push_back(
        {axes.restore_weights(gives_zeros ? where(mask, weights, 0) : weights, query, key)});
  }
  return outputs;
}

/// Luong's scores, or Bahdanau's.
Value single_head_scores(const Call& call, const Value& query, const Value& key) {
  const bool is_additive = call.is("Additive");
  const std::string mode = call.text("score_mode", "dot");
  if (!has_word("dot concat", mode)) call.refuse_option("score_mode");
  const Operand scale =
      call.flag("use_scale", is_additive)
          ? Operand(call.weight("scale", is_additive ? Shape{key.shape()[-1]} : Shape()))
          : Operand(1);
  if (!is_additive && mode == "dot") return matmul(query, key, {.transpose_b = true}) * scale;
  const Value pairs = expand_dims(query, -2) + expand_dims(key, -3);
  if (is_additive) return sum(tanh(pairs) * scale, {{-1}});
  return call.weight("concat_score_weight", {}) * sum(tanh(pairs * scale), {{-1}});
}

Outputs build_single_head_attention(Call& call) {
  const std::vector<KerasTensor> inputs = call.tensors();
  require(inputs.size() == 2 || inputs.size() == 3, "it takes 2 or 3 inputs, but is given {}",
          inputs.size());
  const Value query = call.autocast(inputs[0].value);
  const Value key = call.autocast(inputs.back().value);
  Value scores = single_head_scores(call, query, key);
  Value mask = with_axis(call.mask("mask", "inputs", 1), -2);
  if (call.flag("causal") || call.flag("use_causal_mask")) {
    mask = both_masks(mask, causal_mask(query, key));
  }
  if (mask.is_valid()) scores = where(mask, scores, -1e9);
  Value weights = softmax(scores);
  if (mask.is_valid() && !call.version().is_before({3, 16, 0})) weights = where(mask, weights, 0);
  Value y = matmul(weights, call.autocast(inputs[1].value));
  const Value query_mask = call.mask();
  if (query_mask.is_valid()) y = where(expand_dims(query_mask, -1), y, 0);
  std::vector<KerasTensor> outputs{{y, query_mask}};
  if (call.flag("return_attention_scores")) outputs.push_back({weights});
  return outputs;
}

constexpr std::string_view kMultiHeadParameters =
    "query|inputs value key query_mask value_mask key_mask attention_mask return_attention_scores "
    "training use_causal_mask";

constexpr LayerKind kAttentionLayers[] = {
    {"MultiHeadAttention",
     "num_heads key_dim value_dim use_bias output_shape attention_axes use_gate sliding_window "
     "flash_attention query_shape key_shape value_shape",
     build_multi_head_attention, false, kMultiHeadParameters},
    {"GroupQueryAttention GroupedQueryAttention",
     "head_dim num_query_heads num_key_value_heads use_bias use_gate sliding_window "
     "flash_attention",
     build_multi_head_attention, false, kMultiHeadParameters},
    {"Attention AdditiveAttention", "use_scale score_mode causal", build_single_head_attention,
     false, "inputs mask training return_attention_scores use_causal_mask"},
};

}  // namespace

LayerTable attention_layers() { return kAttentionLayers; }

}  // namespace tenon::keras
