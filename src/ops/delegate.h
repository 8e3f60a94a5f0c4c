// Computing part of an op with other ops, so that a rare op needs no loops of its own for each
// dtype. The other op is prepared again at every call, which costs a microsecond or two.
#pragma once

#include <string_view>
#include <vector>

#include "graph/op_context.h"

namespace tenon::core {

/// Runs the pure op `name` on the threads of `op`. Attributes that the inputs reveal may be left
/// out. No input may be of a half type unless that op has `native_halves`.
std::vector<Tensor> delegate_all(const Run& op, std::string_view name, std::vector<Tensor> inputs,
                                 Attrs attrs = {});
/// The first output.
Tensor delegate(const Run& op, std::string_view name, std::vector<Tensor> inputs, Attrs attrs = {});

/// The shape that the op `name` infers for its first output. Throws as that op's checks do.
Shape delegate_shape(std::string_view name, const std::vector<Fact>& inputs, Attrs attrs = {});

/// What is known of an input that parameterises the op, such as an axis, for `delegate_shape`.
Fact parameter_fact(const OpContext& op, int input);

/// These attributes of the op's node.
Attrs attrs_named(const Node& node, std::initializer_list<std::string_view> names);

}  // namespace tenon::core
