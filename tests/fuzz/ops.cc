// Builds small graphs of any registered op, with arbitrary attributes and inputs, and runs them.
//
// An op runs only what its `infer` accepts, so that is what guides the building: attributes, and
// then each input's shape and value, are drawn again until the op accepts them.
#include <cstdio>
#include <cstdlib>
#include <set>

#include "arbitrary.h"
#include "base/interruption.h"
#include "base/memory_files.h"
#include "graph/inference.h"
#include "graph/node_types.h"
#include "graph/op.h"
#include "ops/registry.h"
#include "runtime/session.h"
#include "tenon/limits.h"
#include "transforms/composites/decompose.h"
#include "transforms/prune.h"

#pragma clang attribute push(__attribute__((no_sanitize("coverage"))), apply_to = function)

namespace tenon::core {
namespace {

constexpr int kAttempts = 14;
constexpr int kDeepestHelper = 3;

// clang-format off
// Ops that would seldom meet by chance. The first six of each list are drawn more often.

/// The ops that plans fuse.
constexpr std::array kNetworkOps{
    "MatMul", "BatchMatMulV2", "Conv2D", "Conv2D", "DepthwiseConv2dNative", "Einsum", "BiasAdd",
    "AddV2", "Mul", "Sub", "RealDiv", "Maximum", "Relu", "Relu6", "Tanh", "Rsqrt", "Softmax", "Mean",
    "Max", "Split", "Transpose", "Reshape", "Squeeze", "Pad", "FusedBatchNormV3", "MaxPool"};

/// The ops of dataflow branches and loops. Only damage to the graph gives them back edges.
constexpr std::array kFlowOps{
    "Enter", "Enter", "Merge", "Merge", "Switch", "NextIteration", "Exit", "LoopCond",
    "ControlTrigger", "IdentityN", "Tanh", "RefEnter", "RefSwitch", "RefMerge", "RefExit",
    "RefNextIteration"};

/// Ops that make a resource, each with the one that fills it. Others are paired by their names.
constexpr std::array<std::pair<std::string_view, std::string_view>, 14> kFillers{{
    {"VarHandleOp", "AssignVariableOp"}, {"VariableV2", "Assign"}, {"Variable", "Assign"},
    {"HashTableV2", "InitializeTableV2"}, {"HashTable", "InitializeTable"},
    {"MutableHashTableV2", "LookupTableInsertV2"}, {"StackV2", "StackPushV2"},
    {"IteratorV2", "MakeIterator"}, {"AnonymousIteratorV3", "MakeIterator"},
    {"FIFOQueueV2", "QueueEnqueueV2"}, {"PaddingFIFOQueueV2", "QueueEnqueueV2"},
    {"PriorityQueueV2", "QueueEnqueueV2"}, {"RandomShuffleQueueV2", "QueueEnqueueManyV2"},
    {"TensorArrayV3", "TensorArrayScatterV3"}}};
// clang-format on

/// The ops that a file may hold.
const std::vector<const Op*>& public_ops() {
  static const std::vector<const Op*> ops = [] {
    std::vector<const Op*> all = builtin_ops().all();
    std::erase_if(all, [](const Op* op) { return core::is_plan_only(*op); });
    return all;
  }();
  return ops;
}

/// Whether each op has been part of a run that succeeded. libFuzzer keeps the inputs that set one.
[[gnu::section("__libfuzzer_extra_counters"), gnu::used]] std::array<uint8_t, 4096> just_ran;
std::array<bool, just_ran.size()> ever_ran;

void note_success(const Op* op) {
  const auto found = std::ranges::lower_bound(public_ops(), op->name(), {}, &Op::name);
  just_ran.at(found - public_ops().begin()) = 1;
  ever_ran.at(found - public_ops().begin()) = true;
}

void report_reach() {
  std::string missed;
  for (size_t i = 0; i < public_ops().size(); ++i) {
    if (!ever_ran[i]) missed += fmt::format(" {}", public_ops()[i]->name());
  }
  fmt::print(stderr, "{} of {} ops ran successfully. Those that did not:{}\n",
             std::ranges::count(ever_ran, true), public_ops().size(), missed);
}

/// Calls `work`, and gives the message if it fails. Only an `Error` that blames the graph may.
std::optional<std::string> refusal_of(FunctionRef<void()> work) {
  try {
    work();
    return std::nullopt;
  } catch (const Error& error) {
    if (error.code() != Code::kInternal) return error.what();
    fmt::print(stderr, "Internal error: {}\n", error.what());
    std::abort();
  }
}

/// How many runs of four letters an op's name and first argument have in common with another's.
int kinship(const Op& a, const Op& b) {
  const auto heading = [](const Op& op) {
    const Schema& schema = op.signature();
    const bool takes_handle = !schema.inputs.empty() && kObjects.contains(schema.inputs[0].dtype);
    const std::vector<ArgSchema>& args = takes_handle ? schema.inputs : schema.outputs;
    return schema.name + (args.empty() ? "" : args[0].name);
  };
  const std::string first = heading(a);
  const std::string second = heading(b);
  int shared = 0;
  for (size_t at = 0; at + 4 <= first.size(); ++at) {
    shared += second.find(first.substr(at, 4)) != std::string::npos ? 1 : 0;
  }
  return shared;
}

bool is_count(const Schema& schema, const AttrSchema& attr) {
  return std::ranges::count(schema.inputs, attr.name, &ArgSchema::count_attr) > 0 ||
         std::ranges::count(schema.outputs, attr.name, &ArgSchema::count_attr) > 0;
}

/// A tensor that later nodes may read.
struct Source {
  Output output;
  Fact fact;
  bool is_ref = false;
  bool is_read = false;
};

/// Makes the nodes of a graph, or of a function that it calls.
class Builder {
 public:
  /// `depth` counts the helpers and functions that this one is inside of.
  Builder(Arbitrary& any, FunctionLibrary& functions, int depth)
      : any_(any), functions_(functions), depth_(depth), is_function_(depth > 0) {}

  std::vector<Node> nodes;
  std::vector<Source> sources;
  std::vector<std::pair<NodeId, Tensor>> feeds;

  /// Adds the op after whatever makes its inputs. `handle` is a source that it is to work on.
  void add(const Op& op, std::optional<size_t> handle = {}) {
    Node node = make_node(op.name());
    any_.begin_part();
    std::vector<Port> ports;
    std::vector<Fact> inputs;
    bool is_hopeful = choose_attrs(node, ports, inputs);
    for (size_t i = 0; i < ports.size(); ++i) {
      any_.begin_part();
      const auto accepts_fact = [&](const Fact& fact) {
        inputs[i] = fact;
        return !is_hopeful || accepts(node, inputs);
      };
      std::optional<size_t> source = handle && suits(sources[*handle], ports[i])
                                         ? std::exchange(handle, {})
                                         : find_source(op, ports[i], i == 0, accepts_fact);
      if (source) {
        inputs[i] = sources[*source].fact;
        sources[*source].is_read = true;
        node.inputs[i] = sources[*source].output;
      } else {
        const Tensor value = choose_value(ports[i], accepts_fact, is_hopeful);
        node.inputs[i] = add_value(value, i == 0);
      }
      any_.remember(inputs[i].shape);
    }
    finish(std::move(node), inputs);
  }

  /// Often one that is akin to the last.
  const Op& any_op() {
    any_.begin_part();
    if (nodes.empty() || any_.one_in(2)) return *any_.pick(public_ops());
    return most_akin(*nodes.back().def, public_ops(), 48);
  }

  /// What no program would write, but a damaged file may hold.
  void damage() {
    Node& node = nodes[any_.below(std::ssize(nodes))];
    const auto other = static_cast<NodeId>(any_.below(std::ssize(nodes)));
    const int64_t how = any_.among({0, 1, 2, 2, 2, 3, 4, 4, 5, 6});
    const std::vector<AttrSchema>& attrs =
        (how == 6 ? any_.pick(public_ops()) : node.def)->signature().attrs;
    if (how == 0) node.controls.push_back(other);
    if (how == 1) node.inputs.resize(any_.below(std::ssize(node.inputs) + 2), {other, 0});
    if (how == 2 && !node.inputs.empty()) {
      node.inputs[any_.below(std::ssize(node.inputs))] = {other, any_.one_in(4) ? 1 : 0};
    }
    if (how < 3 || attrs.empty()) return;
    const AttrSchema attr = any_.pick(attrs);
    if (how == 3) return node.attrs.erase(attr.name);
    node.attrs.set(attr.name, any_.attribute(how == 5 ? any_.pick(attrs) : attr));
  }

 private:
  using Acceptance = FunctionRef<bool(const Fact&)>;

  void add_helper(const Op& op, std::optional<size_t> handle = {}) {
    ++depth_;
    add(op, handle);
    --depth_;
  }

  static std::vector<Fact> infer(const Node& node, const std::vector<Fact>& inputs) {
    std::vector<const Fact*> facts;
    for (const Fact& input : inputs) facts.push_back(&input);
    return infer_node(node, facts);
  }

  bool accepts(const Node& node, const std::vector<Fact>& inputs) {
    refusal_ = refusal_of([&] { infer(node, inputs); }).value_or("");
    any_.learn_from(refusal_);
    return refusal_.empty();
  }

  bool choose_attrs(Node& node, std::vector<Port>& ports, std::vector<Fact>& inputs) {
    const Schema& schema = node.def->signature();
    std::vector<Attr> attrs;
    for (const AttrSchema& attr : schema.attrs) attrs.push_back({attr.name, choose(schema, attr)});
    for (int attempt = 1;; ++attempt) {
      node.attrs = Attrs(attrs);
      ports = input_ports(node);
      node.inputs.resize(ports.size());
      inputs.clear();
      for (const Port& port : ports) inputs.push_back({port.dtype});
      if (accepts(node, inputs)) return true;
      if (attempt == 2 * kAttempts) return false;
      // An attribute that the refusal names is to blame. Otherwise any may be.
      const auto is_named = [&](const Attr& attr) {
        return attr.name.size() > 1 && refusal_.find(attr.name) != std::string::npos;
      };
      const bool names_one = std::ranges::any_of(attrs, is_named);
      for (size_t i = 0; i < attrs.size(); ++i) {
        if (is_named(attrs[i]) || any_.one_in(names_one ? 8 : 2)) {
          attrs[i].value = choose(schema, schema.attrs[i]);
        }
      }
    }
  }

  AttrValue choose(const Schema& schema, const AttrSchema& attr) {
    if (is_count(schema, attr)) return any_.count();
    if (attr.kind != AttrValue::Kind::kFunction) return any_.attribute(attr);
    const bool is_test = attr.name == "cond" || attr.name == "predicate";
    return any_.some(attr, [&] { return FunctionAttr{add_function(is_test)}; });
  }

  /// Now and then this names a function that is missing, or the one that is being made.
  std::string add_function(bool is_test) {
    constexpr size_t kMostFunctions = 6;
    if (depth_ >= kDeepestHelper || functions_.size() >= kMostFunctions || any_.one_in(16)) {
      return fmt::format("f{}", any_.below(3));
    }
    const std::string name = fmt::format("f{}", functions_.size());
    functions_[name] = nullptr;
    Builder inner(any_, functions_, depth_ + 1);
    const int64_t arguments = any_.count() * any_.among({1, 1, 1, 2, 2, 3, 0});
    for (int64_t i = 0; i < arguments; ++i) inner.finish(make_argument(i, any_.dtype()), {});
    if (any_.one_in(2)) inner.add(inner.any_op());
    if (any_.one_in(8)) inner.add(*builtin_ops().find("StatefulPartitionedCall"));

    const DType dtype = is_test ? DType::kBool : any_.one_in(6) ? DType::kVariant : any_.dtype();
    Body body;
    for (int64_t left = is_test ? 1 : any_.count(); left > 0; --left) {
      body.results.push_back(inner.result(dtype));
    }
    if (inner.last_effect_ != kNoNode) body.effects.push_back(inner.last_effect_);
    body.nodes = std::move(inner.nodes);
    FunctionOptions options{.result_dtypes = std::vector(body.results.size(), dtype)};
    functions_[name] = make_function(name, std::move(body), {}, std::move(options));
    return name;
  }

  Output result(DType dtype) {
    const ArgSchema arg;
    const std::optional<size_t> source = find_source(
        *builtin_ops().find("MapDataset"), {&arg, dtype}, true, [](const Fact&) { return true; });
    if (source) return sources[*source].output;
    return add_value(any_.tensor(dtype, any_.one_in(2) ? Shape() : any_.shape()), false);
  }

  static bool suits(const Source& source, const Port& port) {
    return source.fact.dtype == port.dtype && (source.is_ref || !port.arg->is_ref);
  }

  /// An earlier result for an input. A handle has to be one, so its maker may be added for it.
  std::optional<size_t> find_source(const Op& reader, const Port& port, bool is_first,
                                    Acceptance accepts_fact) {
    const bool is_handle = port.arg->is_ref || kObjects.contains(port.dtype);
    if (is_first || is_handle ? any_.one_in(12) : !any_.one_in(5)) return std::nullopt;
    for (size_t i = sources.size(); i-- > 0;) {
      if (!suits(sources[i], port) || any_.one_in(is_handle && !is_first ? 2 : 6)) continue;
      if (accepts_fact(sources[i].fact)) return i;
    }
    if (!is_handle || depth_ >= kDeepestHelper) return std::nullopt;
    const size_t made = sources.size();
    add_helper(maker_for(reader, port));
    for (size_t i = sources.size(); i-- > made;) {
      if (suits(sources[i], port)) return i;
    }
    return std::nullopt;
  }

  /// Of some ops that give such a handle, the one whose name is most like the reader's.
  const Op& maker_for(const Op& reader, const Port& port) {
    const auto gives = [&](const ArgSchema& arg) {
      return port.arg->is_ref ? arg.is_ref && arg.dtype == port.arg->dtype
                              : arg.dtype == port.dtype;
    };
    const bool must_start = depth_ + 1 >= kDeepestHelper || !any_.one_in(3);
    std::vector<const Op*> makers;
    for (const Op* op : public_ops()) {
      const Schema& schema = op->signature();
      if (std::ranges::none_of(schema.outputs, gives)) continue;
      if (!must_start || std::ranges::none_of(schema.inputs, gives)) makers.push_back(op);
    }
    return most_akin(reader, makers, any_.among({0, 8, 16, 16, 32}));
  }

  const Op& most_akin(const Op& op, std::span<const Op* const> candidates, int64_t rivals) {
    const Op* best = any_.pick(candidates);
    for (int most = kinship(op, *best); rivals > 0; --rivals) {
      const Op* rival = any_.pick(candidates);
      const int shared = kinship(op, *rival);
      if (shared > most) std::tie(best, most) = std::pair(rival, shared);
    }
    return *best;
  }

  /// Once an input is refused for good, there is no hope for the node, and no need to try hard.
  Tensor choose_value(const Port& port, Acceptance accepts_fact, bool& is_hopeful) {
    const DType dtype = port.dtype;
    // Helpers are mostly sound, so that the op which they serve is reached.
    const Tensor usual = any_.usual_tensor(*port.arg, dtype);
    const bool takes_usual = depth_ > 0 ? !any_.one_in(8) : any_.one_in(3);
    if (takes_usual && accepts_fact({dtype, usual.shape(), usual})) return usual;
    Shape shape = any_.one_in(2) ? usual.shape() : any_.shape();
    int attempt = 1;
    for (; attempt < kAttempts && !accepts_fact({dtype, shape}); ++attempt) shape = any_.shape();
    for (int left = attempt < kAttempts ? kAttempts : 1;; --left) {
      const Tensor value = any_.tensor(dtype, shape);
      if (accepts_fact({dtype, shape, value})) return value;
      if (left > 1 && !kInexact.contains(dtype)) continue;
      is_hopeful = false;
      return value;
    }
  }

  /// A constant, or a placeholder that will be fed. An op's first input is mostly its data.
  Output add_value(const Tensor& value, bool is_data) {
    if (is_function_ || any_.one_in(4) != is_data) {
      return add_node(make_node("Const", {}, {{"dtype", value.dtype()}, {"value", value}}));
    }
    const Attrs attrs{{"dtype", value.dtype()}, {"shape", any_.blurred(value.shape())}};
    const Output fed =
        add_node(make_node(any_.one_in(8) ? "PlaceholderV2" : "Placeholder", {}, attrs));
    feeds.emplace_back(fed.node, value);
    return fed;
  }

  Output add_node(Node node) {
    node.name = fmt::format("n{}", nodes.size());
    nodes.push_back(std::move(node));
    return {static_cast<NodeId>(nodes.size() - 1), 0};
  }

  /// Adds the node after the last one with effects, and offers its outputs to later ones.
  void finish(Node node, const std::vector<Fact>& inputs) {
    const Op& op = *node.def;
    const std::vector<Port> ports = output_ports(node);
    std::vector<Fact> outputs;
    for (const Port& port : ports) outputs.push_back({port.dtype});
    refusal_of([&] { outputs = infer(node, inputs); });
    if (op.effect != Effect::kPure && last_effect_ != kNoNode) node.controls = {last_effect_};
    const NodeId id = add_node(std::move(node)).node;
    if (op.effect == Effect::kWrite) last_effect_ = id;
    const size_t first = sources.size();
    for (int32_t i = 0; i < std::ssize(ports); ++i) {
      sources.push_back({{id, i}, outputs[i], ports[i].arg->is_ref});
    }
    for (const auto& [maker, filler] : kFillers) {
      if (maker == op.name() && !any_.one_in(8)) add_helper(*builtin_ops().find(filler), first);
    }
  }

  Arbitrary& any_;
  FunctionLibrary& functions_;
  int depth_;
  bool is_function_;
  NodeId last_effect_ = kNoNode;
  std::string refusal_;
};

/// With TENON_FUZZ_SHOW set, each graph and each refusal is printed, to explain a finding.
bool is_showing() {
  static const bool is_set = std::getenv("TENON_FUZZ_SHOW") != nullptr;
  return is_set;
}

std::string show(const Tensor& tensor) { return describe(tensor) + " " + to_string(tensor); }

std::string show(const AttrValue& value) {
  if (value.holds<std::string>()) return fmt::format("{:?}", value.get<std::string>());
  if (value.holds<int64_t>()) return std::to_string(value.get<int64_t>());
  if (value.holds<float>()) return fmt::format("{}", value.get<float>());
  if (value.holds<bool>()) return value.get<bool>() ? "true" : "false";
  if (value.holds<DType>()) return to_string(value.get<DType>());
  if (value.holds<Shape>()) return to_string(value.get<Shape>());
  if (value.holds<Tensor>()) return show(value.get<Tensor>());
  if (value.holds<FunctionAttr>()) return value.get<FunctionAttr>().name;
  if (value.holds<Ints>()) return to_string(from_ints(value.get<Ints>(), i64));
  return kind_name(value.kind(), value.is_list());
}

void show(std::string_view title, std::span<const Node> nodes) {
  std::string text = fmt::format("{}:\n", title);
  for (const Node& node : nodes) {
    text += fmt::format("  {} = {}", node.name, node.op);
    for (const Output input : node.inputs) text += fmt::format(" n{}:{}", input.node, input.index);
    for (const NodeId control : node.controls) text += fmt::format(" ^n{}", control);
    for (const Attr& attr : node.attrs) text += fmt::format(" {}={}", attr.name, show(attr.value));
    text += '\n';
  }
  fmt::print(stderr, "{}", text);
}

/// Runs the graph, and then again with other feeds.
void run(Arbitrary& any, const Builder& built, const std::shared_ptr<const Graph>& graph) {
  std::vector<std::string> fetches;
  std::vector<std::string> targets;
  for (const Source& source : built.sources) {
    const bool is_wanted =
        source.is_read ? any.one_in(12) : source.output.index == 0 || any.one_in(2);
    if (is_wanted) fetches.push_back(graph->name_of(source.output));
  }
  for (const Node& node : *graph) {
    if (node.def->effect == Effect::kWrite || node.def->signature().outputs.empty()) {
      targets.push_back(node.name);
    }
  }
  std::vector<Feed> feeds;
  for (const auto& [id, value] : built.feeds) feeds.push_back({(*graph)[id].name, value});

  Session session(graph, {.threads = any.one_in(16) ? 2 : 1,
                          .check_feed_shapes = false,
                          .fuse = !any.one_in(8),
                          .reuse_buffers = !any.one_in(4),
                          .files = memory_files({{"a", "1\t2\n3\t4\n"}})});
  const auto run_once = [&] {
    if (is_showing()) {
      for (const Feed& feed : feeds)
        fmt::print(stderr, "feed {} {}\n", feed.name, show(feed.value));
    }
    const std::optional<std::string> refusal = refusal_of([&] {
      run_within({.timeout = std::chrono::milliseconds(30)},
                 [&] { session.run({.feeds = feeds, .fetches = fetches, .targets = targets}); });
    });
    if (is_showing()) fmt::print(stderr, "{}\n", refusal.value_or("ran"));
    return !refusal;
  };
  if (run_once()) {
    for (const Node& node : *graph) note_success(node.def);
  } else if (!any.one_in(4)) {
    return;
  }
  for (Feed& feed : feeds) {
    const bool is_parameter = kIndex.contains(feed.value.dtype()) && feed.value.size() <= 8;
    if (is_parameter && !any.one_in(4)) continue;
    const Shape& shape = feed.value.shape();
    feed.value = any.tensor(feed.value.dtype(), any.one_in(8) ? any.shape() : any.resized(shape));
  }
  run_once();
}

void build_and_run(Arbitrary any) {
  any.begin_part();
  const bool is_network = any.one_in(6);
  const bool is_flow = !is_network && any.one_in(24);
  const int64_t length =
      is_network || is_flow ? 2 + any.below(5) : any.among({1, 1, 1, 1, 2, 2, 3, 4});
  const int64_t damages = is_flow ? any.below(3) : any.one_in(12);
  any.begin_graph(is_network);

  const auto graph = std::make_shared<Graph>();
  graph->versions.producer = std::numeric_limits<int32_t>::max();
  Builder builder(any, graph->functions, 0);
  const auto one_of = [&](std::span<const char* const> names) -> const Op& {
    any.begin_part();
    return *builtin_ops().find(any.pick(any.one_in(3) ? names.first(6) : names));
  };
  for (int64_t i = 0; i < length; ++i) {
    builder.add(is_network ? one_of(kNetworkOps) : is_flow ? one_of(kFlowOps) : builder.any_op());
  }
  any.begin_part();
  for (int64_t i = 0; i < damages; ++i) builder.damage();
  if (is_showing()) {
    for (const auto& [name, function] : graph->functions) show(name, function->body().nodes);
    show("graph", builder.nodes);
  }
  for (Node& node : builder.nodes) graph->add(std::move(node));
  run(any, builder, graph);
}

}  // namespace
}  // namespace tenon::core

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  tenon::set_limits({.tensor_bytes = 256 << 10,
                     .memory_bytes = 32 << 20,
                     .graph_nodes = 2000,
                     .call_depth = 8,
                     .nesting = 8});
  tenon::core::public_ops();
  std::atexit(tenon::core::report_reach);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tenon::core;
  refusal_of([&] { build_and_run(Arbitrary({data, size})); });
  return 0;
}
// NOLINTEND(readability-identifier-naming)

#pragma clang attribute pop
