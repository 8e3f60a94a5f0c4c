// Importing a GraphDef, and loops, whose condition and body are imported in the same way.
#include <algorithm>

#include "c_api/graph.h"
#include "ops/registry.h"
#include "protos/graph_import.h"
#include "transforms/extract.h"

using namespace tenon;
using namespace tenon::c_api;

struct TF_ImportGraphDefOptions {
  /// Without the parts that refer to a graph, which is not known before the import.
  core::ImportOptions plain;
  std::map<core::NamedOutput, TF_Output> input_map;
  std::vector<TF_Operation*> controls;
  HeldFailure failure;
};

struct TF_ImportGraphDefResults {
  std::vector<TF_Output> outputs;
  std::vector<TF_Operation*> operations;
  std::vector<core::NamedOutput> missing;
  std::vector<const char*> missing_names;
  std::vector<int> missing_indices;
};

namespace {

/// A name that is NULL counts as empty, which no node has.
std::string name_of(const char* name) { return name != nullptr ? name : ""; }

template <class Change>
void change_options(TF_ImportGraphDefOptions* options, const Change& change) {
  if (options != nullptr) options->failure.attempt(change);
}

TF_ImportGraphDefResults import_graph(TF_Graph* handle, const TF_Buffer* graph_def,
                                      const TF_ImportGraphDefOptions* given) {
  TF_Graph& graph = deref(handle, "the graph");
  const auto lock = graph.edit();
  deref(given, "the set of options").failure.raise();
  core::ImportOptions options = given->plain;
  core::ImportResults imported = blame_argument("the GraphDef cannot be imported", [&] {
    for (const auto& [from, to] : given->input_map) {
      options.input_map[from] = to.index == core::kEffect
                                    ? core::Output{graph.locate(to.oper), core::kEffect}
                                    : graph.locate(to);
    }
    for (const TF_Operation* oper : given->controls) options.controls.push_back(graph.locate(oper));
    return import_graph_def(graph.nodes(), bytes_of(graph_def, "the buffer"), options);
  });

  TF_ImportGraphDefResults results;
  for (const core::Output output : imported.outputs)
    results.outputs.push_back(graph.output(output));
  for (const core::NodeId id : imported.nodes) results.operations.push_back(graph.operation(id));
  results.missing = std::move(imported.missing_inputs);
  for (const auto& [name, index] : results.missing) {
    results.missing_names.push_back(name.c_str());
    results.missing_indices.push_back(index);
  }
  return results;
}

template <class T>
void lend(TF_ImportGraphDefResults* results, std::vector<T> TF_ImportGraphDefResults::* items,
          int* count, T** first) {
  if (count != nullptr) *count = results != nullptr ? std::ssize(results->*items) : 0;
  if (first != nullptr) *first = results != nullptr ? (results->*items).data() : nullptr;
}

/// Gives a loop's condition or body a placeholder for each of the loop's variables. Those are its
/// first nodes.
void add_loop_inputs(TF_Graph& part, std::string_view kind, const std::vector<DType>& dtypes,
                     std::vector<TF_Output>& added) {
  for (size_t i = 0; i < dtypes.size(); ++i) {
    core::Node input = core::make_node("Placeholder", {}, {{"dtype", dtypes[i]}});
    input.name = fmt::format("{}_input{}", kind, i);
    added.push_back(part.output(part.builder->output(part.builder->add(std::move(input))[0])));
  }
}

/// A loop's condition or body, ready to be imported.
struct LoopPart {
  std::string graph_def;
  std::vector<std::string> inputs;
  std::vector<core::NamedOutput> results;
};

/// Throws unless the results are of `dtypes`.
LoopPart take_part(TF_Graph& part, std::string_view what, int input_count, const TF_Output* results,
                   const std::vector<DType>& dtypes) {
  const auto lock = part.inspect();
  LoopPart taken{part.encode(), {}, {}};
  for (core::NodeId id = 0; id < input_count; ++id) taken.inputs.push_back(part.nodes()[id].name);
  for (const DType wanted : dtypes) {
    const core::Output result = blame_argument(what, [&] { return part.locate(*results++); });
    const DType given = part.builder->fact(result).dtype;
    require(given == wanted, "{} must be {}, but '{}' is {}", what, wanted,
            part.nodes().name_of(result), given);
    taken.results.push_back({part.nodes()[result.node].name, result.index});
  }
  return taken;
}

std::vector<DType> dtypes_of(TF_Graph& graph, const std::vector<core::Output>& tensors) {
  const auto lock = graph.inspect();
  std::vector<DType> dtypes;
  for (const core::Output tensor : tensors) dtypes.push_back(graph.builder->fact(tensor).dtype);
  return dtypes;
}

/// Adds a loop in dataflow form, as TensorFlow's C API does.
class LoopWriter {
 public:
  LoopWriter(core::GraphBuilder& builder, const std::string& name, std::vector<DType> dtypes)
      : builder_(builder),
        dtypes_(std::move(dtypes)),
        scope_(unused_scope(builder.graph(), name)) {}

  std::vector<core::Output> write(const std::vector<core::Output>& first_values,
                                  const LoopPart& condition, const LoopPart& body) {
    const auto entered = add_each("Enter", first_values, {}, {{"frame_name", scope_}});
    // The second input of each is a stand-in, until there is a value from the last iteration.
    const auto merged = add_each("Merge", entered, entered, {{"N", 2}});
    const core::Output goes_on = add("LoopCond", import_part(condition, "cond", merged), {});
    const auto stopped = add_each("Switch", merged, std::vector(merged.size(), goes_on));
    std::vector<core::Output> continued = stopped;
    for (core::Output& branch : continued) branch.index = 1;
    const auto next =
        add_each("NextIteration", import_part(body, "body", add_each("Identity", continued)));
    for (size_t i = 0; i < next.size(); ++i)
      builder_.graph().edit(merged[i].node).inputs[1] = next[i];
    return add_each("Exit", stopped);
  }

 private:
  static std::string unused_scope(const core::Graph& graph, const std::string& name) {
    std::string scope = name;
    for (int number = 1; graph.find(scope + "/Enter") != core::kNoNode; ++number) {
      scope = fmt::format("{}_{}", name, number);
    }
    return scope;
  }

  core::Output add(const std::string& op, std::vector<core::Output> inputs, core::Attrs attrs) {
    core::Node node = core::make_node(op, std::move(inputs), std::move(attrs));
    node.name = builder_.unused_name(scope_ + "/" + op);
    return {builder_.graph().add(std::move(node)), 0};
  }

  /// A node for each of the loop's variables.
  std::vector<core::Output> add_each(const std::string& op, std::vector<core::Output> values,
                                     const std::vector<core::Output>& second_inputs = {},
                                     core::Attrs attrs = {}) {
    for (size_t i = 0; i < values.size(); ++i) {
      std::vector inputs{values[i]};
      if (!second_inputs.empty()) inputs.push_back(second_inputs[i]);
      attrs.set("T", dtypes_[i]);
      values[i] = add(op, std::move(inputs), attrs);
    }
    return values;
  }

  /// Nodes without inputs are drawn into the iteration by waiting for its first value.
  std::vector<core::Output> import_part(const LoopPart& part, std::string_view name,
                                        const std::vector<core::Output>& values) {
    core::ImportOptions options{.prefix = fmt::format("{}/{}", scope_, name),
                                .controls = {values[0].node},
                                .return_outputs = part.results};
    for (size_t i = 0; i < values.size(); ++i) {
      options.input_map[{part.inputs[i], 0}] = values[i];
      options.input_map[{part.inputs[i], core::kEffect}] = {values[i].node, core::kEffect};
    }
    return import_graph_def(builder_.graph(), part.graph_def, options).outputs;
  }

  core::GraphBuilder& builder_;
  const std::vector<DType> dtypes_;
  const std::string scope_;
};

void finish_loop(const TF_WhileParams& params, TF_Output* outputs) {
  const TF_Graph::Loop& loop = deref(params.cond_graph, "the condition's graph").loop;
  TF_Graph& graph = deref(loop.parent.get(), "the loop's graph");
  const std::string name(text_of(params.name, "the loop's name"));
  require(core::is_valid_node_name(name), "'{}' cannot name a loop", name);
  const std::span results = array_of(outputs, params.ninputs, "outputs");

  const std::vector<DType> dtypes = dtypes_of(graph, loop.first_values);
  const LoopPart condition = take_part(*params.cond_graph, "the loop's condition", params.ninputs,
                                       &params.cond_output, {DType::kBool});
  const LoopPart body =
      take_part(deref(params.body_graph, "the body's graph"), "an output of the loop's body",
                params.ninputs, params.body_outputs, dtypes);
  const int rank = TF_GraphGetTensorNumDims(params.cond_graph, params.cond_output, nullptr);
  require(rank <= 0, "the loop's condition must be a scalar, but has the rank {}", rank);

  const auto lock = graph.edit();
  std::ranges::transform(
      LoopWriter(*graph.builder, name, dtypes).write(loop.first_values, condition, body),
      results.begin(), [&](core::Output last_value) { return graph.output(last_value); });
}

}  // namespace

TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions() {
  return guard(nullptr, [] { return new TF_ImportGraphDefOptions; });
}

void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* options) { delete options; }

void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions* options, const char* prefix) {
  change_options(options, [&] { options->plain.prefix = name_of(prefix); });
}

void TF_ImportGraphDefOptionsSetDefaultDevice(TF_ImportGraphDefOptions* options,
                                              const char* device) {
  change_options(options, [&] { options->plain.default_device = name_of(device); });
}

void TF_ImportGraphDefOptionsSetUniquifyNames(TF_ImportGraphDefOptions* options,
                                              unsigned char enable) {
  change_options(options, [&] { options->plain.uniquify_names = enable != 0; });
}

void TF_ImportGraphDefOptionsSetUniquifyPrefix(TF_ImportGraphDefOptions* options,
                                               unsigned char enable) {
  change_options(options, [&] { options->plain.uniquify_prefix = enable != 0; });
}

void TF_ImportGraphDefOptionsSetValidateColocationConstraints(TF_ImportGraphDefOptions* options,
                                                              unsigned char enable) {
  change_options(options, [&] { options->plain.check_colocations = enable != 0; });
}

void TF_ImportGraphDefOptionsAddInputMapping(TF_ImportGraphDefOptions* options, const char* name,
                                             int index, TF_Output replacement) {
  change_options(options, [&] { options->input_map[{name_of(name), index}] = replacement; });
}

void TF_ImportGraphDefOptionsRemapControlDependency(TF_ImportGraphDefOptions* options,
                                                    const char* name, TF_Operation* replacement) {
  TF_ImportGraphDefOptionsAddInputMapping(options, name, core::kEffect,
                                          {replacement, core::kEffect});
}

void TF_ImportGraphDefOptionsAddControlDependency(TF_ImportGraphDefOptions* options,
                                                  TF_Operation* oper) {
  change_options(options, [&] { options->controls.push_back(oper); });
}

void TF_ImportGraphDefOptionsAddReturnOutput(TF_ImportGraphDefOptions* options, const char* name,
                                             int index) {
  change_options(options, [&] { options->plain.return_outputs.push_back({name_of(name), index}); });
}

void TF_ImportGraphDefOptionsAddReturnOperation(TF_ImportGraphDefOptions* options,
                                                const char* name) {
  change_options(options, [&] { options->plain.return_nodes.push_back(name_of(name)); });
}

int TF_ImportGraphDefOptionsNumReturnOutputs(const TF_ImportGraphDefOptions* options) {
  return options != nullptr ? static_cast<int>(options->plain.return_outputs.size()) : 0;
}

int TF_ImportGraphDefOptionsNumReturnOperations(const TF_ImportGraphDefOptions* options) {
  return options != nullptr ? static_cast<int>(options->plain.return_nodes.size()) : 0;
}

void TF_GraphImportGraphDef(TF_Graph* graph, const TF_Buffer* graph_def,
                            const TF_ImportGraphDefOptions* options, TF_Status* status) {
  guard(status, [&] { import_graph(graph, graph_def, options); });
}

void TF_GraphImportGraphDefWithReturnOutputs(TF_Graph* graph, const TF_Buffer* graph_def,
                                             const TF_ImportGraphDefOptions* options,
                                             TF_Output* outputs, int count, TF_Status* status) {
  guard(status, [&] {
    const int wanted = TF_ImportGraphDefOptionsNumReturnOutputs(options);
    require(count == wanted, "the options ask for {} outputs, not {}", wanted, count);
    const std::span places = array_of(outputs, count, "outputs");
    std::ranges::copy(import_graph(graph, graph_def, options).outputs, places.begin());
  });
}

TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResults(TF_Graph* graph,
                                                            const TF_Buffer* graph_def,
                                                            const TF_ImportGraphDefOptions* options,
                                                            TF_Status* status) {
  return guard(status, [&] {
    return new TF_ImportGraphDefResults(import_graph(graph, graph_def, options));
  });
}

void TF_ImportGraphDefResultsReturnOutputs(TF_ImportGraphDefResults* results, int* count,
                                           TF_Output** outputs) {
  lend(results, &TF_ImportGraphDefResults::outputs, count, outputs);
}

void TF_ImportGraphDefResultsReturnOperations(TF_ImportGraphDefResults* results, int* count,
                                              TF_Operation*** opers) {
  lend(results, &TF_ImportGraphDefResults::operations, count, opers);
}

void TF_ImportGraphDefResultsMissingUnusedInputMappings(TF_ImportGraphDefResults* results,
                                                        int* count, const char*** names,
                                                        int** indices) {
  lend(results, &TF_ImportGraphDefResults::missing_names, count, names);
  lend(results, &TF_ImportGraphDefResults::missing_indices, count, indices);
}

void TF_DeleteImportGraphDefResults(TF_ImportGraphDefResults* results) { delete results; }

TF_WhileParams TF_NewWhile(TF_Graph* graph, TF_Output* inputs, int count, TF_Status* status) {
  return guard(status, [&] {
    require(count > 0, "a loop needs at least one variable");
    const auto condition = std::make_shared<TF_Graph>();
    const auto body = std::make_shared<TF_Graph>();
    TF_Graph::Loop& loop = condition->loop;
    loop.parent = deref(graph, "the graph").shared_from_this();
    {
      const auto lock = graph->inspect();
      loop.first_values = graph->locate(inputs, count);
    }
    const std::vector<DType> dtypes = dtypes_of(*graph, loop.first_values);
    add_loop_inputs(*condition, "cond", dtypes, loop.arrays);
    add_loop_inputs(*body, "body", dtypes, loop.arrays);
    loop.arrays.resize(3 * dtypes.size(), {nullptr, -1});
    condition->client_reference = condition;
    body->client_reference = body;
    return TF_WhileParams{.ninputs = count,
                          .cond_graph = condition.get(),
                          .cond_inputs = loop.arrays.data(),
                          .cond_output = {nullptr, -1},
                          .body_graph = body.get(),
                          .body_inputs = &loop.arrays[dtypes.size()],
                          .body_outputs = &loop.arrays[2 * dtypes.size()],
                          .name = nullptr};
  });
}

void TF_FinishWhile(const TF_WhileParams* params, TF_Status* status, TF_Output* outputs) {
  guard(status, [&] { finish_loop(deref(params, "the loop"), outputs); });
  TF_AbortWhile(params);
}

void TF_AbortWhile(const TF_WhileParams* params) {
  if (params == nullptr) return;
  TF_DeleteGraph(params->cond_graph);
  TF_DeleteGraph(params->body_graph);
}
