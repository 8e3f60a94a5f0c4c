#pragma once

#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "tensor/shapes.h"

namespace tenon::core {

/// An Einsum's equation, applied to its operands' shapes, so that every axis has a label.
struct EinsumEquation {
  /// A letter, or for an axis of the ellipsis its position from that ellipsis's end: -1, -2...
  using Label = int;
  using Labels = std::vector<Label>;

  enum class Role : uint8_t {
    kBatch,       // In both operands and the output.
    kContracted,  // In both operands alone.
    kFree,        // In one operand and the output.
    kSummed,      // In one operand alone.
  };

  /// An axis of the ellipsis that has size 1 and is broadcast. It has no role.
  static constexpr Label kBroadcast = 0;

  /// Nothing if an ellipsis stands for an unknown number of axes. Throws if the text is malformed
  /// or does not fit the shapes.
  static std::optional<EinsumEquation> parse(std::string_view text, std::span<const Shape> shapes);

  Role role(Label label) const;
  /// The labels among `labels` that have a role, in order and once each.
  Labels with_role(const Labels& labels, Role wanted) const;
  /// Sizes may be unknown.
  Shape shape_of(const Labels& labels) const;

  std::vector<Labels> operands;
  Labels output;
  std::map<Label, int64_t> sizes;
};

}  // namespace tenon::core
