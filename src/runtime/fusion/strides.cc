// Where a tensor is read only by 1 x 1 convolutions of one stride, most of its pixels are never
// read. The stride then moves to the convolution that makes it, and on through any that are 1 x 1.
#include <algorithm>

#include "ops/nn/fused_layers.h"
#include "ops/registry.h"
#include "runtime/fusion/passes.h"
#include "transforms/node_kinds.h"

namespace tenon::core {
namespace {

const Ints& unit_strides() {
  static const Ints strides(4, 1);
  return strides;
}

bool is_image_convolution(const Node& node) {
  const Product* product = product_of(node);
  return product != nullptr && product->type != Product::Kind::kMatrix &&
         node.attr<std::string>("data_format") == "NHWC";
}

/// Whether the node reads single pixels of its input, from the first on, and skips others.
bool subsamples(const Node& node) {
  if (!is_image_convolution(node)) return false;
  const Shape& filter = product_of(node)->filter;
  const auto& strides = node.attr<Ints>("strides");
  return filter[0] == 1 && filter[1] == 1 && node.attr<std::string>("padding") != "EXPLICIT" &&
         strides.size() == 4 && strides != unit_strides();
}

class StrideRaiser {
 public:
  explicit StrideRaiser(BodyEditor& editor)
      : editor_(editor), readers_(editor.count_readers()), subsamplers_(editor.size()) {}

  void run() {
    for (NodeId id = editor_.size() - 1; id >= 0; --id) {
      if (can_take_stride(id)) take_stride(id);
      const Node& node = editor_.node(id);
      if (subsamples(node) && has_known_size({id, 0})) {
        subsamplers_[node.inputs[0].node].push_back(id);
      }
    }
  }

 private:
  const Ints& strides_of(NodeId id) const { return editor_.node(id).attr<Ints>("strides"); }

  /// A node with a known size is also known to have sound attributes.
  bool has_known_size(Output image) const {
    const Shape& shape = editor_.fact(image).shape;
    return shape.rank() == 4 && shape[1] != kUnknown && shape[2] != kUnknown;
  }

  bool can_take_stride(NodeId id) const {
    const std::vector<NodeId>& readers = subsamplers_[id];
    const Node& node = editor_.node(id);
    const auto agrees = [&](NodeId reader) { return strides_of(reader) == strides_of(readers[0]); };
    return !readers.empty() && std::ssize(readers) == readers_[id] &&
           std::ranges::all_of(readers, agrees) && is_image_convolution(node) &&
           strides_of(id) == unit_strides() && node.attr<Ints>("dilations") == unit_strides() &&
           has_known_size({id, 0}) &&
           (node.inputs.size() <= kFusedResidual || has_known_size(node.inputs[kFusedResidual]));
  }

  void take_stride(NodeId id) {
    const Ints strides = strides_of(subsamplers_[id][0]);
    for (const NodeId reader : subsamplers_[id]) {
      Node node = editor_.node(reader);
      node.attrs.set("strides", unit_strides());
      editor_.replace(reader, std::move(node));
    }
    Node node = editor_.node(id);
    node.attrs.set("strides", strides);
    // SAME pads less at a larger stride.
    const Shape& filter = product_of(node)->filter;
    if (node.attr<std::string>("padding") == "SAME" && filter[0] * filter[1] > 1) {
      node.attrs.set("padding", "EXPLICIT");
      node.attrs.set("explicit_paddings", Ints{0, 0, (filter[0] - 1) / 2, filter[0] / 2,
                                               (filter[1] - 1) / 2, filter[1] / 2, 0, 0});
    }
    if (node.inputs.size() > kFusedResidual) {
      constexpr int kAllAxes = 0b1111;
      const Output steps = editor_.append(make_constant(from_ints(strides, DType::kInt64)));
      Node pick = make_node("StridedSlice", {node.inputs[kFusedResidual], steps, steps, steps},
                            {{"begin_mask", kAllAxes}, {"end_mask", kAllAxes}});
      pick.name = node.name;
      node.inputs[kFusedResidual] = editor_.append(std::move(pick));
    }
    editor_.replace(id, std::move(node));
  }

  BodyEditor& editor_;
  const std::vector<int> readers_;
  std::vector<std::vector<NodeId>> subsamplers_;  // For each node, those of its readers.
};

}  // namespace

Body raise_strides(Body body) {
  if (std::ranges::none_of(body.nodes, subsamples)) return body;
  BodyEditor editor(std::move(body));
  StrideRaiser(editor).run();
  return std::move(editor).finish();
}

}  // namespace tenon::core
