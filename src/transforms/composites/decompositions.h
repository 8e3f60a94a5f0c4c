// What each composite op computes, written with the builders.
#pragma once

#include <vector>

#include "graph/node.h"
#include "tenon/value.h"

namespace tenon::core::composite {

using Values = std::vector<Value>;

Values conv(const Node& node, const Values& inputs);
Values sparse_matmul(const Node& node, const Values& inputs);
/// A convolution of an image that is first mirror-padded, and perhaps resized before that.
Values padded_conv(const Node& node, const Values& inputs);
/// A convolution or matrix product, and then the steps that `fused_ops` lists.
Values fused_product(const Node& node, const Values& inputs);
Values swish(const Node& node, const Values& inputs);
Values mish(const Node& node, const Values& inputs);
Values layer_norm(const Node& node, const Values& inputs);
Values instance_norm(const Node& node, const Values& inputs);
Values activated_batch_norm(const Node& node, const Values& inputs);
Values unary_chain(const Node& node, const Values& inputs);
Values cudnn_rnn(const Node& node, const Values& inputs);

}  // namespace tenon::core::composite
