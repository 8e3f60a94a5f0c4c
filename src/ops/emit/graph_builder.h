#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/function_ref.h"
#include "graph/graph.h"
#include "graph/op_context.h"
#include "tenon/value.h"

namespace tenon::core {

/// The output index of a value that stands for a node's effect.
inline constexpr int32_t kEffect = -1;

/// The attribute in which a traced function lists the shapes of its results.
inline constexpr const char* kResultShapes = "_result_shapes";

struct FunctionPair;

/// Adds checked nodes to a graph, and knows what can be known of its tensors. It is what a `Value`
/// refers to. Nobody may run the graph while nodes are added.
///
/// There are three kinds. This class builds a plain graph. A `Trace` builds a function's body, and
/// captures values from outside it. An `EagerBuilder` runs each op at once and leaves its graph
/// empty, so only the functions under "For all three kinds" work on it.
class GraphBuilder : public std::enable_shared_from_this<GraphBuilder> {
 public:
  /// While one exists, the ops that this thread would add to any traceable builder go to `trace`
  /// instead. A null `trace` suspends tracing.
  class Diversion {
   public:
    explicit Diversion(GraphBuilder* trace);
    ~Diversion();
    Diversion(const Diversion&) = delete;
    Diversion& operator=(const Diversion&) = delete;

   private:
    GraphBuilder* previous_;
  };

  /// The graph may hold nodes already, which are looked at only when asked about.
  explicit GraphBuilder(std::shared_ptr<Graph> graph) : graph_(std::move(graph)) {}
  virtual ~GraphBuilder() = default;
  GraphBuilder(const GraphBuilder&) = delete;
  GraphBuilder& operator=(const GraphBuilder&) = delete;

  /// The builder that a value belongs to. Throws if the value is not valid.
  static GraphBuilder& owner(const Value& value);
  /// Where the value is within its owner.
  static Output place_of(const Value& value) { return {value.node_, value.index_}; }
  /// The builder that takes the ops on a value.
  static GraphBuilder& of(const Value& value) { return owner(value).active(); }
  /// The trace that is open on this thread, or null.
  static GraphBuilder* open_trace();
  /// The open trace if there is one and this builder is traceable, else this builder.
  GraphBuilder& active();

  // For all three kinds. The public builders and the derivative rules use only these.

  /// As `add`, for a node without edges. The values stay alive until it returns. `callees` has all
  /// the functions that the node needs.
  virtual std::vector<Value> apply(Node node, std::span<const Value> inputs,
                                   std::span<const Value> controls, const FunctionLibrary& callees);
  /// A variable that starts from `first`, as the value that stands for what it holds.
  virtual Value add_variable(const std::string& name, const Value& first, bool is_trainable);
  /// The handle or ref behind the value of a variable, if it is one.
  virtual std::optional<Value> handle_behind(Output output);
  /// What is known of the tensor. For an eager one that includes its value, unless it is a
  /// variable.
  virtual const Fact& fact(Output output);
  /// The node that computes the output. An eager node has no edges, and each eager variable has a
  /// VarHandleOp with a unique `variable_key`.
  virtual const Node& producer(Output output) const { return (*graph_)[output.node]; }
  virtual bool is_eager() const { return false; }
  /// Whether this builder's `value` is known to be computed from `source`, by ops that a gradient
  /// passes through.
  virtual bool varies_with(const Value& value, const Value& source);
  /// Maps eager values to their counterparts in the tape's graph.
  using Recall = FunctionRef<std::vector<Value>(const std::vector<Value>&)>;
  using TapeWork = FunctionRef<std::vector<Value>(Recall)>;
  /// Lets `work` add nodes to the tape's graph, runs them, and returns its results as eager values.
  /// Only for an eager builder. Throws unless `results` are on the thread's tape.
  virtual std::vector<Value> on_tape(const std::vector<Value>& results, TapeWork work);
  /// Throws if the builder's values may no longer be used.
  virtual void require_usable() const {}

  Value constant(Tensor tensor, std::string name = {});

  // For a graph or a trace only.

  Graph& graph() const { return *graph_; }
  const std::shared_ptr<Graph>& shared_graph() const { return graph_; }

  Value value(Output output);
  /// Throws if the value belongs to another graph, or is eager.
  Output output(const Value& value) const;
  /// The same, except that a trace captures such a value.
  Output output(const Value& value);
  /// Adds to what is known of a tensor's shapes, for the nodes that are looked at later. Throws if
  /// that contradicts what is known already.
  void refine(Output output, const Shape& shape, const Shape& held_shape = Shape::unknown());

  /// Adds a node and gives its outputs, or its effect if it has none. Throws, and adds nothing, if
  /// its op is unknown or its inputs cannot suit it. A node without a name is named after its op.
  virtual std::vector<Value> add(Node node);
  /// Adds a node, unchecked, of whose outputs this is known.
  NodeId add_known(Node node, std::vector<Fact> outputs);
  /// Replaces a node by one of the same name that has its outputs, and then the `added` ones.
  void extend(NodeId id, Node extended, std::span<const Fact> added);
  /// Adds a read of a VarHandleOp, which is named after it.
  Value add_read(Output handle);

  /// `wanted` if no node has that name, else the same with a number after it.
  std::string unused_name(const std::string& wanted);

  /// Goes before every name that `unused_name` gives.
  std::string name_prefix;
  /// Whether facts take in the shapes that TensorFlow noted in `_output_shapes`.
  bool uses_recorded_shapes = false;
  /// Whether its ops go to an open trace instead. True for the builders that users hold, and false
  /// for those that transforms use internally.
  bool is_traceable = false;
  /// A cache of the forward and backward functions that differentiating calls has made.
  std::unordered_map<std::string, std::shared_ptr<const FunctionPair>> function_pairs;

 protected:
  /// `builder` may be an aliasing pointer. That is how an eager value owns its tensor.
  static Value make_value(std::shared_ptr<GraphBuilder> builder, Output output);
  [[noreturn]] static void refuse_foreign(const Value& value);

 private:
  /// Brings in a value of another builder. Only a trace can, by capturing it.
  virtual Output adopt(const Value& value) { refuse_foreign(value); }

  std::vector<Fact> infer(Node& node);
  void infer_ancestors(NodeId id);
  void infer_existing(NodeId id);
  const Fact& known_fact(Output output) const;

  std::shared_ptr<Graph> graph_;
  std::deque<std::optional<std::vector<Fact>>> facts_;  // By node, as far as they were asked for.
  std::vector<std::vector<Fact>> outgrown_facts_;       // Users may still refer to their shapes.
  std::unordered_map<std::string, int> name_counts_;
};

}  // namespace tenon::core
