#include "tenon/computation.h"

#include <algorithm>
#include <random>
#include <set>

#include "api/datum.h"
#include "api/handles.h"
#include "base/disk.h"
#include "base/fail.h"
#include "graph/op.h"
#include "protos/computation_proto.h"
#include "protos/computation_type.h"
#include "protos/graph_def.h"
#include "transforms/extract.h"
#include "transforms/needed_part.h"
#include "transforms/prune.h"

namespace tenon {
namespace {

const core::Graph& graph_of(const GraphSpec& spec) { return Handles::unwrap(spec.graph).graph(); }

/// Checks the tensors against the leaves of `type`, and gives their full names.
std::vector<std::string> bind_leaves(const core::Graph& graph,
                                     const std::vector<std::string>& names,
                                     const std::optional<Type>& type, std::string_view what) {
  const std::vector<Type> leaves = type ? core::leaves_of(*type) : std::vector<Type>();
  require(leaves.size() == names.size(),
          "the {}'s type has {} tensors and sequences, but {} are named", what, leaves.size(),
          names.size());
  std::vector<std::string> bound;
  for (size_t i = 0; i < leaves.size(); ++i) {
    const Type& leaf = leaves[i];
    require(leaf.kind() != Type::Kind::kFunction, "the {} cannot hold the function {}", what, leaf);
    const bool is_sequence = leaf.kind() == Type::Kind::kSequence;
    const core::Output tensor = graph.output_named(names[i]);
    const DType dtype = graph.dtype_of(tensor);
    const Shape shape = core::declared_shape(graph[tensor.node]);
    if ((dtype != DType::kInvalid && dtype != (is_sequence ? DType::kVariant : leaf.dtype())) ||
        !compatible(shape, is_sequence ? Shape::scalar() : leaf.shape())) {
      fail("the {} has {} where '{}' is {}", what, leaf, names[i], describe(dtype, shape));
    }
    bound.push_back(graph.name_of(tensor));
  }
  return bound;
}

GraphSpec bind_spec(const GraphSpec& spec, const Type& type) {
  const core::Graph& graph = graph_of(spec);
  check_origin(spec.init_op, spec.graph);
  GraphSpec bound{
      .graph = spec.graph,
      .inputs =
          bind_leaves(graph, names_in(spec.graph, spec.inputs), type.parameter(), "parameter"),
      .outputs = bind_leaves(graph, names_in(spec.graph, spec.outputs), type.result(), "result")};
  if (!spec.init_op.empty()) bound.init_op = graph[graph.node_named(spec.init_op)].name;
  std::set<std::string_view> seen;
  for (const std::string& input : bound.inputs) {
    require(seen.insert(input).second, "the parameter is bound to '{}' twice", input);
  }
  return bound;
}

/// The nodes that a call runs.
std::vector<core::Node> used_nodes(const GraphSpec& spec) {
  const core::Graph& graph = graph_of(spec);
  std::vector<core::CutFeed> feeds;
  for (const std::string& name : spec.inputs) {
    const core::Output input = graph.output_named(name);
    feeds.push_back({input, graph.dtype_of(input)});
  }
  std::vector<core::Output> fetches;
  for (const std::string& name : spec.outputs) fetches.push_back(graph.output_named(name));
  std::vector<core::NodeId> targets;
  if (!spec.init_op.empty()) targets.push_back(graph.node_named(spec.init_op));
  return core::cut(graph, feeds, fetches, targets).nodes;
}

/// Whether the nodes could leave something in their session for the next call to find.
bool keeps_state(const std::vector<core::Node>& nodes, const core::FunctionLibrary& library) {
  const auto is_stateful = [](const core::Node& node) {
    return node.def != nullptr &&
           (node.def->effect == core::Effect::kHandle || node.def->effect == core::Effect::kRandom);
  };
  return std::ranges::any_of(nodes, is_stateful) ||
         std::ranges::any_of(core::functions_used(nodes, library), [&](const auto& entry) {
           return std::ranges::any_of(entry.second->body().nodes, is_stateful);
         });
}

/// The spec with a graph of its own that has only what a call needs, whatever else was built beside
/// it, such as a gradient or an optimiser.
GraphSpec needed_spec(GraphSpec spec) {
  const core::Graph& graph = graph_of(spec);
  const std::string& init_op = spec.init_op;
  std::vector<core::Output> roots{core::root_named(graph, init_op)};
  for (const std::string& name : spec.inputs) roots.push_back(graph.output_named(name));
  for (const std::string& name : spec.outputs) roots.push_back(graph.output_named(name));
  spec.graph = Handles::wrap(
      std::make_shared<core::Graph>(core::needed_part(graph, std::move(roots), true)));
  return spec;
}

std::shared_ptr<core::Session> open_session(const GraphSpec& spec) {
  // The types decide which shapes may be fed.
  return std::make_shared<core::Session>(Handles::unwrap(spec.graph).shared_graph(),
                                         core::SessionConfig{.check_feed_shapes = false});
}

Tensor new_session_token() {
  std::random_device random;
  return Tensor::scalar(fmt::format("{:08x}{:08x}{:08x}", random(), random(), random()));
}

}  // namespace

struct Computation::Impl {
  Impl(const GraphSpec& given, Type function_type, const std::string& token = {})
      : type(std::move(function_type)), spec(bind_spec(given, type)) {
    const core::Graph& graph = graph_of(spec);
    const std::vector<core::Node> nodes = used_nodes(spec);
    if (!keeps_state(nodes, graph.functions)) lasting_session = open_session(spec);
    const std::string_view token_node = core::parse_tensor_name(token).node;
    if (!token.empty() && std::ranges::count(nodes, token_node, &core::Node::name) > 0) {
      session_token = token;
    }
  }

  static std::vector<GraphSpec> specs_of(const std::vector<Computation>& computations,
                                         std::string_view verb) {
    require(computations.size() >= 2, "it takes at least two computations to {}, not {}", verb,
            computations.size());
    std::vector<GraphSpec> specs;
    for (const Computation& computation : computations) {
      if (!computation.impl_->session_token.empty()) {
        fail(Code::kUnimplemented, "cannot {} computation {}, which reads its session token", verb,
             specs.size());
      }
      specs.push_back(needed_spec(computation.spec()));
    }
    return specs;
  }

  Type type;
  GraphSpec spec;
  /// Empty unless a call reads it.
  std::string session_token;
  /// The message that this was read from, if any.
  std::string wire;
  /// Serves all calls, and so keeps their plans. Null if each needs a session of its own.
  std::shared_ptr<core::Session> lasting_session;
};

Computation::Computation(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

Computation::Computation(const GraphSpec& spec, const Type& type)
    : Computation(std::make_shared<Impl>(spec, type)) {}

Computation Computation::parse(std::string_view bytes) try {
  const core::ComputationProto proto = core::decode_computation(bytes);
  const Graph graph =
      Handles::wrap(std::make_shared<core::Graph>(core::decode_graph_def(proto.graph_def)));
  auto impl = std::make_shared<Impl>(GraphSpec{graph, proto.init_op, proto.inputs, proto.outputs},
                                     proto.type, proto.session_token);
  impl->wire = bytes;
  return Computation(std::move(impl));
} catch (const std::exception&) {
  throw current_error("the computation cannot be read");
}

Computation Computation::load(const std::string& path) try {
  const std::string bytes = disk()->read(path);
  try {
    return parse(bytes);
  } catch (const Error&) {
    throw current_error(fmt::format("'{}'", path));
  }
} catch (const std::exception&) {
  throw current_error({});
}

std::string Computation::serialize() const try {
  if (!impl_->wire.empty()) return impl_->wire;
  GraphSpec written = needed_spec(spec());
  // Only a session knows to initialise built variables. Merging gives them an init op.
  if (written.init_op.empty() && !graph_of(written).initializers.empty()) {
    written = concatenate_graphs({written});
  }
  core::Graph& graph = Handles::unwrap(written.graph).graph();
  const std::vector<std::string> inputs = written.inputs;
  std::vector<std::string> outputs = written.outputs;
  core::separate_fetches(graph, inputs, outputs);
  const std::string graph_def = core::encode_graph_def(graph);
  return core::encode_computation({type(), graph_def, inputs, outputs, written.init_op});
} catch (const std::exception&) {
  throw current_error({});
}

void Computation::save(const std::string& path) const {
  const std::string bytes = serialize();
  const std::string_view whole = bytes;
  disk()->write(path, {&whole, 1});
}

const Type& Computation::type() const { return impl_->type; }

const GraphSpec& Computation::spec() const { return impl_->spec; }

Datum Computation::operator()(const std::optional<Datum>& argument) const try {
  const std::optional<Type> parameter = type().parameter();
  require(argument.has_value() == parameter.has_value(), "a computation of the type {} takes {}",
          type(), parameter ? "an argument" : "no argument");
  std::vector<core::Feed> feeds;
  if (argument && parameter) {
    for (Tensor& leaf : flatten_argument(*argument, *parameter)) {
      feeds.push_back({spec().inputs[feeds.size()], std::move(leaf)});
    }
  }
  if (!impl_->session_token.empty()) feeds.push_back({impl_->session_token, new_session_token()});

  const auto session = impl_->lasting_session ? impl_->lasting_session : open_session(spec());
  const std::string& init_op = spec().init_op;
  if (!init_op.empty()) session->run({.feeds = feeds, .targets = {&init_op, 1}});
  const std::vector<std::string> fetches = spec().outputs;
  const std::vector<Tensor> leaves = session->run({.feeds = feeds, .fetches = fetches});
  Datum result = Tensor();
  session->enter([&](core::Environment& environment) {
    result = assemble_result(leaves, type().result(), environment);
  });
  return result;
} catch (const std::exception&) {
  throw current_error({});
}

Computation concatenate_computations(const std::vector<Computation>& computations) {
  const std::vector<GraphSpec> specs = Computation::Impl::specs_of(computations, "concatenate");
  std::vector<Type::Field> parameters;
  std::vector<Type::Field> results;
  for (const Computation& computation : computations) {
    if (const auto parameter = computation.type().parameter()) parameters.emplace_back(*parameter);
    results.emplace_back(computation.type().result());
  }
  std::optional<Type> parameter;
  if (parameters.size() == 1) parameter = parameters.front().type;
  if (parameters.size() > 1) parameter = Type::structure(parameters);
  return {concatenate_graphs(specs), Type::function(parameter, Type::structure(results))};
}

Computation chain_computations(const std::vector<Computation>& computations) {
  const std::vector<GraphSpec> specs = Computation::Impl::specs_of(computations, "chain");
  for (size_t i = 1; i < computations.size(); ++i) {
    const Type& given = computations[i - 1].type().result();
    const std::optional<Type> taken = computations[i].type().parameter();
    require(taken == given, "computation {} gives {}, but computation {} takes {}", i - 1, given, i,
            taken ? to_string(*taken) : "no argument");
  }
  return {chain_graphs(specs), Type::function(computations.front().type().parameter(),
                                              computations.back().type().result())};
}

}  // namespace tenon
