// The gradient of a lookup is an UnsortedSegmentSum as large as the whole table. This pass finds
// the tensors that are made only of such sums and of zeros, and holds them as lists of rows instead
// (ops/state/sparse_rows_ops.cc). Tensors that are computed from each other change together, where
// that spares a pass over the table: if only updates of rows read them, or if a loop sums them.
#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "graph/node_types.h"
#include "ops/flow/control.h"
#include "ops/registry.h"
#include "ops/state/row_updates.h"
#include "runtime/fusion/passes.h"
#include "transforms/node_kinds.h"
#include "transforms/prune.h"

namespace tenon::core {
namespace {

bool is_segment_sum(const Node& node) { return node.op == "UnsortedSegmentSum"; }

bool is_accumulation(const Node& node) {
  return node.op == "AssignAddVariableOp" || node.op == "AssignSubVariableOp";
}

class SparseGradients {
 public:
  explicit SparseGradients(Body body)
      : body_(std::move(body)),
        shapes_(body_.nodes),
        is_sparse_(body_.nodes.size()),
        leaders_(body_.nodes.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
  }

  Body run() && {
    find_sparse_tensors();
    survey_families();
    const auto count = static_cast<NodeId>(body_.nodes.size());
    for (NodeId id = 0; id < count; ++id) {
      Node node = changes(id) ? sparse_form(id) : reader_of_rows(id);
      node.name = original(id).name;
      node.controls = original(id).controls;
      body_.nodes[id] = std::move(node);
    }
    for (Output& result : body_.results) result = dense(result);
    body_ = prune(std::move(body_));
    // This fills in the new nodes' types, which their inputs reveal.
    BodyBuilder typed(std::move(body_.nodes));
    return std::move(typed).finish(std::move(body_.results), std::move(body_.effects));
  }

 private:
  /// Sparse tensors that are computed from each other.
  struct Family {
    bool has_sum = false;
    bool has_loop = false;
    bool has_update = false;
    bool has_dense_reader = false;
    bool has_dense_reader_before_exit = false;
  };

  const Node& original(NodeId id) const { return shapes_.node(id); }
  DType dtype_of(Output output) const { return shapes_.fact(output).dtype; }
  bool is_scalar(Output output) const { return shapes_.fact(output).shape.rank() == 0; }

  bool is_zeros(Output output) const {
    const Node& node = original(output.node);
    if (node.op != "Fill") return node.op == "ZerosLike";
    const Tensor& element = shapes_.fact(node.inputs[1]).value;
    return element.is_valid() && element.size() == 1 && kFloating.contains(element.dtype()) &&
           cast(element, f64).item<double>() == 0;
  }

  /// The positions of the inputs that must be sparse for the node's result to be. Nothing if the
  /// result cannot be sparse.
  std::optional<std::vector<size_t>> sparse_inputs(const Node& node) const {
    using Positions = std::vector<size_t>;
    if (is_segment_sum(node)) return Positions();
    if (node.op == "AddN" || flow_of(node) == Flow::kMerge) {
      Positions all(node.inputs.size());
      std::iota(all.begin(), all.end(), 0);
      return all;
    }
    if (node.op == "Mul" && is_scalar(node.inputs[0])) return Positions{1};
    const bool is_scaled = (node.op == "Mul" || node.op == "RealDiv") && is_scalar(node.inputs[1]);
    const bool hands_on =
        flow_of(node) != Flow::kNone || node.op == "Identity" || stated_shape(node);
    if (is_scaled || hands_on || node.op == "Neg" || node.op == "Square") return Positions{0};
    return std::nullopt;
  }

  /// The fully known shape that a Reshape or an EnsureShape gives its input.
  std::optional<Shape> stated_shape(const Node& node) const {
    if (node.op == "EnsureShape" && node.attr<Shape>("shape").is_known()) {
      return node.attr<Shape>("shape");
    }
    if (node.op != "Reshape" || !shapes_.fact(node.inputs[1]).value.is_valid()) return std::nullopt;
    const Ints sizes = to_ints(shapes_.fact(node.inputs[1]).value);
    const bool is_known = std::ranges::all_of(sizes, [](int64_t size) { return size >= 0; });
    return is_known ? std::optional(Shape(sizes)) : std::nullopt;
  }

  bool holds_rows(Output output) const {
    // A Merge's second output is the position of its live input.
    return is_sparse_[output.node] &&
           (output.index == 0 || flow_of(original(output.node)) == Flow::kSwitch);
  }

  /// Loops make cycles, so every candidate counts as sparse until one of its inputs is found not
  /// to.
  void find_sparse_tensors() {
    std::vector<std::vector<NodeId>> readers(shapes_.size());
    std::vector<NodeId> pending;
    for (NodeId id = 0; id < shapes_.size(); ++id) {
      const DType dtype = dtype_of({id, 0});
      if ((dtype != f32 && dtype != f64) || !sparse_inputs(original(id))) continue;
      is_sparse_[id] = true;
      pending.push_back(id);
      for (const Output input : original(id).inputs) readers[input.node].push_back(id);
    }
    while (!pending.empty()) {
      const NodeId id = pending.back();
      pending.pop_back();
      const Node& node = original(id);
      const auto suits = [&](size_t i) {
        return holds_rows(node.inputs[i]) || is_zeros(node.inputs[i]);
      };
      if (!is_sparse_[id] || std::ranges::all_of(*sparse_inputs(node), suits)) continue;
      is_sparse_[id] = false;
      pending.insert(pending.end(), readers[id].begin(), readers[id].end());
    }
  }

  NodeId leader_of(NodeId id) {
    while (leaders_[id] != id) id = leaders_[id] = leaders_[leaders_[id]];
    return id;
  }

  /// Whether the node adds up the rows of its first input, so that those of zeros do not count.
  bool is_total(NodeId id) const {
    const Node& node = original(id);
    if (node.op != "Sum") return node.op == "L2Loss";
    const Tensor& axes = shapes_.fact(node.inputs[1]).value;
    return axes.is_valid() && std::ranges::count(to_ints(axes), 0) > 0;
  }

  bool updates_rows(const Node& node, size_t input) const {
    if (!is_accumulation(node)) return std::cmp_equal(gradient_of_row_update(node), input);
    const Shape& variable = shapes_.fact(node.inputs[0]).held_shape;
    return input == 1 && variable.rank() > 0 &&
           compatible(variable, shapes_.fact(node.inputs[1]).shape);
  }

  bool takes_rows(NodeId id, size_t input) const {
    return is_sparse_[id] && std::ranges::count(*sparse_inputs(original(id)), input) > 0;
  }

  void survey_families() {
    std::vector<bool> follows_exit(shapes_.size());
    for (NodeId id = 0; id < shapes_.size(); ++id) {
      if (!is_sparse_[id]) continue;
      follows_exit[id] = flow_of(original(id)) == Flow::kExit;
      const std::vector<size_t> positions = *sparse_inputs(original(id));
      for (const size_t position : positions) {
        const Output input = original(id).inputs[position];
        if (!holds_rows(input)) continue;
        leaders_[leader_of(id)] = leader_of(input.node);
        if (follows_exit[input.node] && flow_of(original(id)) != Flow::kEnter)
          follows_exit[id] = true;
      }
    }
    const auto note_dense_read = [&](Output output) {
      Family& family = families_[leader_of(output.node)];
      family.has_dense_reader = true;
      family.has_dense_reader_before_exit |= !follows_exit[output.node];
    };
    for (NodeId id = 0; id < shapes_.size(); ++id) {
      const Node& node = original(id);
      if (is_sparse_[id]) {
        families_[leader_of(id)].has_sum |= is_segment_sum(node);
        families_[leader_of(id)].has_loop |= flow_of(node) == Flow::kNextIteration;
      }
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (!holds_rows(node.inputs[i]) || takes_rows(id, i) || is_total(id)) continue;
        if (updates_rows(node, i)) {
          families_[leader_of(node.inputs[i].node)].has_update = true;
        } else {
          note_dense_read(node.inputs[i]);
        }
      }
    }
    for (const Output result : body_.results) {
      if (holds_rows(result)) note_dense_read(result);
    }
  }

  bool changes(NodeId id) {
    if (!is_sparse_[id]) return false;
    const Family& family = families_[leader_of(id)];
    return family.has_sum && (family.has_loop ? !family.has_dense_reader_before_exit
                                              : family.has_update && !family.has_dense_reader);
  }

  bool has_changed(Output output) { return holds_rows(output) && changes(output.node); }

  /// Adds a node that serves the node `owner`, and so waits for what that does.
  Output add_for(NodeId owner, Node node) {
    node.name = original(owner).name;
    if (flow_of(original(owner)) == Flow::kNone) node.controls = original(owner).controls;
    return append(body_, std::move(node));
  }

  /// A tensor that is sparse or zeros, as rows.
  Output as_rows(Output output) {
    if (holds_rows(output)) return output;
    const Node& zeros = original(output.node);
    const Output shape = zeros.op == "Fill"
                             ? zeros.inputs[0]
                             : add_for(output.node, make_node("Shape", {dense(zeros.inputs[0])},
                                                              {{"out_type", i64}}));
    return add_for(output.node, make_node("_ZeroRows", {shape}, {{"dtype", dtype_of(output)}}));
  }

  Output dense(Output output) {
    if (!has_changed(output)) return output;
    const auto [known, is_new] = dense_forms_.try_emplace({output.node, output.index});
    const Fact& fact = shapes_.fact(output);
    if (is_new) {
      known->second = add_for(
          output.node,
          make_node("_DenseRows", {output}, {{"dtype", fact.dtype}, {"shape", fact.shape}}));
    }
    return known->second;
  }

  /// The indices and the values of the rows.
  std::pair<Output, Output> split(NodeId reader, Output rows, DType dtype) {
    const NodeId id = add_for(reader, make_node("_SplitRows", {rows}, {{"dtype", dtype}})).node;
    return {{id, 0}, {id, 1}};
  }

  Node sparse_form(NodeId id) {
    Node node = original(id);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      node.inputs[i] = takes_rows(id, i) ? as_rows(node.inputs[i]) : dense(node.inputs[i]);
    }
    if (is_segment_sum(node)) return make_node("_SumRows", node.inputs);
    if (node.op == "AddN") return make_node("_AddRows", node.inputs);
    if (const std::optional<Shape> shape = stated_shape(original(id))) {
      const Output sizes = append(body_, make_constant(from_ints(shape->dims(), i64)));
      return make_node("_ReshapeRows", {node.inputs[0], sizes});
    }
    if (flow_of(node) != Flow::kNone || node.op == "Identity") {
      node.attrs.set("T", DType::kVariant);
      return node;
    }
    // An elementwise op that keeps zeros is applied to the rows' values.
    Output& operand = node.inputs[sparse_inputs(original(id))->front()];
    const Output rows = std::exchange(operand, split(id, operand, dtype_of({id, 0})).second);
    return make_node("_WithRowValues", {rows, add_for(id, std::move(node))});
  }

  /// A node whose own result stays as it is.
  Node reader_of_rows(NodeId id) {
    Node node = original(id);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Output input = node.inputs[i];
      if (!has_changed(input)) continue;
      if (!is_total(id) && !updates_rows(original(id), i)) {
        node.inputs[i] = dense(input);
        continue;
      }
      const auto [indices, values] = split(id, input, dtype_of(input));
      if (is_total(id)) {
        node.inputs[i] = values;
      } else if (is_accumulation(node)) {
        const bool adds = node.op == "AssignAddVariableOp";
        return make_node(adds ? "ResourceScatterAdd" : "ResourceScatterSub",
                         {node.inputs[0], indices, values});
      } else {
        for (size_t j = i + 1; j < node.inputs.size(); ++j) node.inputs[j] = dense(node.inputs[j]);
        return update_of_rows(node, indices, values);
      }
    }
    return node;
  }

  Body body_;
  BodyBuilder shapes_;  // The nodes as they were.
  std::vector<bool> is_sparse_;
  std::vector<NodeId> leaders_;        // A disjoint-set forest of the families.
  std::map<NodeId, Family> families_;  // By their leaders.
  std::map<std::pair<NodeId, int32_t>, Output> dense_forms_;
};

}  // namespace

Body keep_gradients_sparse(Body body) {
  const auto may_gain = [](const Node& node) {
    return flow_of(node) == Flow::kNextIteration || is_accumulation(node) ||
           gradient_of_row_update(node) >= 0;
  };
  if (std::ranges::none_of(body.nodes, is_segment_sum) ||
      std::ranges::none_of(body.nodes, may_gain)) {
    return body;
  }
  return SparseGradients(std::move(body)).run();
}

}  // namespace tenon::core
