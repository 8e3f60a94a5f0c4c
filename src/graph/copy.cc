#include "graph/copy.h"

namespace tenon::core {
namespace {

/// Turns an input of the source into a pending one, and back.
Output toggle_pending(Output input) { return {kNoNode - 1 - input.node, input.index}; }

}  // namespace

void relocate(Node& node, TensorMapping place_of, std::string_view frame_prefix) {
  for (Output& input : node.inputs) {
    const Output place = place_of(input);
    input = place.node == kNoNode ? toggle_pending(input) : place;
  }
  for (NodeId& control : node.controls) control = place_of({control, kControlEdge}).node;
  if (const std::string* frame = frame_prefix.empty() ? nullptr : frame_of(node)) {
    node.attrs.set("frame_name", std::string(frame_prefix) + *frame);
  }
}

void renumber(Node& node, NodeMapping place_of, std::string_view frame_prefix) {
  relocate(node, [&](Output old) { return Output{place_of(old.node), old.index}; }, frame_prefix);
}

void connect_back_edges(Node& node, TensorMapping place_of) {
  for (Output& input : node.inputs) {
    if (is_pending(input)) input = place_of(toggle_pending(input));
  }
}

const std::string* frame_of(const Node& node) {
  const bool enters = node.op == "Enter" || node.op == "RefEnter";
  const AttrValue* frame = enters ? node.attrs.find("frame_name") : nullptr;
  return frame != nullptr && frame->holds<std::string>() ? &frame->get<std::string>() : nullptr;
}

}  // namespace tenon::core
