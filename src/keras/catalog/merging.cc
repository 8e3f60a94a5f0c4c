#include <cmath>

#include "keras/catalog/catalog.h"
#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "tenon/array.h"
#include "tenon/math.h"

namespace tenon::keras {
namespace {

/// In one dtype, which is the layer's if any of them is floating-point.
std::vector<KerasTensor> merged_inputs(const Call& call) {
  std::vector<KerasTensor> inputs = call.tensors();
  const bool is_real = call.is("Average") || std::ranges::any_of(inputs, [](const KerasTensor& x) {
                         return kFloating.contains(x.value.dtype());
                       });
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_real) inputs[i].value = cast(inputs[i].value, call.dtype());
    if (call.find("mask") != nullptr) inputs[i].mask = call.mask("mask", "inputs", i);
  }
  return inputs;
}

/// Whether a step counts if any input has it, rather than if all do.
bool unites_masks(const Version& version) { return !version.is_before({3, 4, 0}); }

Value merged_mask(const Call& call, const std::vector<KerasTensor>& inputs) {
  const bool unites = unites_masks(call.version());
  Value merged;
  for (const KerasTensor& input : inputs) {
    if (!input.mask.is_valid() && unites) return {};
    if (!input.mask.is_valid()) continue;
    merged = !merged.is_valid() ? input.mask
             : unites           ? logical_or(merged, input.mask)
                                : logical_and(merged, input.mask);
  }
  return merged;
}

template <Value (*kCombine)(const Operand&, const Operand&)>
Outputs build_elementwise_merge(Call& call) {
  const std::vector<KerasTensor> inputs = merged_inputs(call);
  int rank = 0;
  for (const KerasTensor& input : inputs) rank = std::max(rank, input.value.shape().rank());
  // In these three, a step that is masked out of one input is taken from the others.
  const bool skips_masked =
      unites_masks(call.version()) && has_word("Multiply Maximum Minimum", call.layer().class_name);
  const double neutral = call.is("Multiply") ? 1 : call.is("Maximum") ? -INFINITY : INFINITY;
  Value y;
  for (const KerasTensor& input : inputs) {
    Value x = input.value;
    if (skips_masked && input.mask.is_valid()) x = where(expand_dims(input.mask, -1), x, neutral);
    // An input of lower rank gains axes after its batch.
    while (x.shape().rank() > 0 && x.shape().rank() < rank) x = expand_dims(x, 1);
    y = y.is_valid() ? kCombine(y, x) : x;
  }
  if (call.is("Average")) y = y / inputs.size();
  const Value mask = merged_mask(call, inputs);
  if (skips_masked && mask.is_valid()) y = where(expand_dims(mask, -1), y, 0);
  return KerasTensor{y, mask};
}

Outputs build_concatenate(Call& call) {
  const std::vector<KerasTensor> inputs = merged_inputs(call);
  const int64_t axis = call.integer("axis", -1);
  std::vector<Value> parts;
  for (const KerasTensor& input : inputs) parts.push_back(input.value);
  const Value y = concatenate(parts, axis);
  if (std::ranges::none_of(inputs, [](const KerasTensor& x) { return x.mask.is_valid(); }))
    return y;

  // One element of each input's last axis is enough to tell.
  parts.clear();
  for (const KerasTensor& input : inputs) {
    const Value all = logical_not(any_of_last_axis(cast(zeros_like(input.value), DType::kBool)));
    parts.push_back(with_trailing_axes(input.mask.is_valid() ? input.mask : all, y.shape().rank()));
  }
  const char* op = unites_masks(call.version()) ? "Any" : "All";
  return KerasTensor{y, core::emit(op, {concatenate(parts, axis), -1})};
}

Outputs build_dot(Call& call) {
  const std::vector<KerasTensor> inputs = merged_inputs(call);
  const Ints axes = call.integers("axes");
  require(inputs.size() == 2, "it takes 2 inputs, but is given {}", inputs.size());
  if (axes.empty() || axes.size() > 2) call.refuse_option("axes");
  std::vector<Operand> operands;
  std::string terms[2];
  std::string kept = "a";
  char letter = 'c';
  for (const int side : {0, 1}) {
    const Value& x = inputs[side].value;
    const int rank = core::known_rank(x, "Dot");
    const int summed = normalize_axis(side == 0 ? axes.front() : axes.back(), rank);
    if (summed == 0 || rank > 12) call.refuse_option("axes");
    terms[side] = "a";
    for (int axis = 1; axis < rank; ++axis) {
      terms[side] += axis == summed ? 'b' : letter;
      if (axis != summed) kept += letter++;
    }
    operands.emplace_back(call.flag("normalize") ? unit_vectors(x, {summed}, call.version()) : x);
  }
  const Value y = core::emit("Einsum", operands,
                             {{"equation", fmt::format("{},{}->{}", terms[0], terms[1], kept)}});
  return kept.size() == 1 ? expand_dims(y, 1) : y;
}

constexpr LayerKind kMergingLayers[] = {
    {"Add Average", "", build_elementwise_merge<add>},
    {"Subtract", "", build_elementwise_merge<subtract>},
    {"Multiply", "", build_elementwise_merge<multiply>},
    {"Maximum", "", build_elementwise_merge<maximum>},
    {"Minimum", "", build_elementwise_merge<minimum>},
    {"Concatenate", "axis", build_concatenate},
    {"Dot", "axes normalize", build_dot},
};

}  // namespace

LayerTable merging_layers() { return kMergingLayers; }

}  // namespace tenon::keras
