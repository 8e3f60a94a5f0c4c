// What works on whole models and files: saving, merging, typed computations and TFRecords.
#include "api/eager_call.h"
#include "api/handles.h"
#include "builders.h"
#include "models/signature.h"
#include "ops/emit/emit.h"
#include "tenon/tenon.h"

namespace tenon::python {
namespace {

using Text = const std::string&;
using Texts = const std::vector<std::string>&;
using Signatures = std::map<std::string, std::pair<ValueMap, ValueMap>>;

void add_saving(Builders& to) {
  to.job("save_graph", save_graph);
  to.job("save_meta_graph",
         [](const Graph& graph, Text path, const std::map<std::string, Values>& collections,
            const std::optional<Session>& session) {
           save_meta_graph(graph, path, {collections, session});
         });
  to.job("save_checkpoint",
         [](const Session& from, Text prefix) { save_checkpoint(from, prefix); });
  to.job("restore_checkpoint",
         [](const Session& into, Text path) { restore_checkpoint(into, path); });
  using Kept = const std::optional<Optimizer>&;
  to.job("save_variables", [](const ValueMap& from, Text prefix, Kept optimizer) {
    optimizer ? save_checkpoint(from, prefix, *optimizer) : save_checkpoint(from, prefix);
  });
  to.job("restore_variables", [](const ValueMap& into, Text path, Kept optimizer) {
    optimizer ? restore_checkpoint(into, path, *optimizer) : restore_checkpoint(into, path);
  });
  to.helper("saved_function", [](const Function& function, Texts inputs, Texts outputs) {
    return SavedFunction{function, inputs, outputs};
  });
  to.job("save_functions", save_functions);
  to.job("save_model", [](const Session& session, Text folder, const Signatures& signatures,
                          Texts tags, const Values& setup, const Values& assets) {
    SavedModelOptions options{.tags = tags, .setup = setup, .assets = assets};
    for (const auto& [key, ends] : signatures) options.signatures[key] = {ends.first, ends.second};
    save_model(session, folder, options);
  });
}

/// Converts the inputs as a run would. They are values, or anything that makes an array.
ValueMap call_model_eagerly(const Model& model, Text key,
                            const std::map<std::string, nb::handle>& given, Graph eager) {
  const core::LoadedModel& loaded = Handles::unwrap(model);
  const core::Signature& signature = loaded.signatures.at(core::choose_signature(loaded, key));
  ValueMap inputs;
  for (const auto& [name, item] : given) {
    const core::SignatureEntry& input = core::find_input(signature, name);
    const auto* held = std::any_cast<Value>(&unbox(item));
    Value value = held != nullptr
                      ? core::to_value(core::GraphBuilder::of(*held), *held, input.dtype)
                      : eager.constant(to_tensor(item, input.dtype));
    const bool is_column =
        value.shape().rank() == 1 && input.shape.rank() == 2 && input.shape[1] == 1;
    inputs.emplace(name, is_column ? expand_dims(value, 1) : value);
  }
  return core::call_eagerly(loaded, signature, inputs, eager);
}

nb::object from_spec(const GraphSpec& spec) {
  using Strings = std::vector<std::string>;
  return to_tuple<Graph, Strings, Strings, std::string>(spec.graph, spec.inputs, spec.outputs,
                                                        spec.init_op);
}

nb::object from_merged(const MergedGraph& merged) {
  return to_tuple(from_spec(merged), merged.input_names, merged.output_names);
}

void add_merging(Builders& to) {
  using Graphs = const std::vector<GraphSpec>&;
  using Models = const std::vector<ModelSpec>&;
  to.helper("graph_spec", [](const Graph& graph, Texts inputs, Texts outputs, Text init_op) {
    return GraphSpec{graph, init_op, inputs, outputs};
  });
  to.helper("concatenate_graphs", [](Graphs all) { return from_merged(concatenate_graphs(all)); });
  to.helper("chain_graphs", [](Graphs all) { return from_merged(chain_graphs(all)); });
  to.helper("model_spec", [](const Model& model, Text key) { return ModelSpec(model, key); });
  to.helper("session_spec",
            [](const Session& session, const ValueMap& inputs, const ValueMap& outputs) {
              return ModelSpec(session, {inputs, outputs});
            });
  to.job("concatenate_models",
         [](Models all, int threads) { return concatenate_models(all, {.threads = threads}); });
  to.job("average_models",
         [](Models all, int threads) { return average_models(all, {.threads = threads}); });
  to.job("chain_models",
         [](Models all, const std::vector<std::pair<std::string, std::string>>& connections,
            int threads) {
           ChainOptions options{.session = {.threads = threads}};
           for (const auto& [from, into] : connections) options.connections.push_back({from, into});
           return chain_models(all, options);
         });
  to.helper("call_model_eagerly", call_model_eagerly);
  to.helper("call_model",
            [](const Model& model, const std::optional<std::string>& key, const ValueMap& inputs) {
              return key ? model.call(*key, inputs) : model.call(inputs);
            });
}

void add_model_layers(Builders& to) {
  to.helper("model_layers", [](const Model& model, Texts names, const ValueMap& inputs, Text key) {
    return model.layers(names, inputs, key);
  });
  to.helper("layer_names", [](const Model& model, Text key) { return model.layer_names(key); });
}

void add_data(Builders& to) {
  to.job("record_files", [](Texts paths, int64_t shuffle, std::optional<int64_t> seed) {
    return RecordFiles(paths, {shuffle, seed});
  });
  to.job("next_record", [](RecordFiles files) {
    std::optional<std::string> record = files.next();
    return record ? std::optional(Bytes{std::move(*record)}) : std::nullopt;
  });
  to.job("example_reader",
         [](Texts paths, int64_t size, const std::map<std::string, Shape>& features,
            bool drop_remainder, int64_t shuffle, std::optional<int64_t> seed) {
           return ExampleReader(paths, {size, features, drop_remainder, {shuffle, seed}});
         });
  to.job("next_batch", [](ExampleReader reader) { return reader.next(); });
}

/// The name of its kind, and its parts.
nb::object open_type(const Type& type) {
  const auto opened = [](const char* kind, auto... parts) {
    return to_tuple(std::string(kind), std::move(parts)...);
  };
  if (type.kind() == Type::Kind::kTensor) return opened("tensor", type.dtype(), type.shape());
  if (type.kind() == Type::Kind::kSequence) return opened("sequence", type.element());
  if (type.kind() == Type::Kind::kFunction) {
    return opened("function", type.parameter(), type.result());
  }
  nb::list fields;
  for (const Type::Field& field : type.fields()) fields.append(to_tuple(field.name, field.type));
  return opened("struct", fields);
}

void add_computations(Builders& to) {
  using C = const Computation&;
  to.helper("tensor_type", Type::tensor);
  to.helper("sequence_type", Type::sequence);
  to.helper("function_type", Type::function);
  to.helper("struct_type", [](const std::vector<std::pair<std::string, Type>>& given) {
    std::vector<Type::Field> fields;
    fields.reserve(given.size());
    for (const auto& [name, type] : given) fields.emplace_back(name, type);
    return Type::structure(std::move(fields));
  });
  to.helper("open_type", open_type);
  to.helper("types_equal", [](const Type& a, const Type& b) { return a == b; });
  to.helper("type_to_string", [](const Type& type) { return to_string(type); });

  to.helper("tensor_datum", [](const Tensor& tensor) { return Datum(tensor); });
  to.helper("list_datum", Datum::list);
  to.helper("open_datum", [](const Datum& datum) {
    return datum.is_tensor() ? to_python(datum.tensor()) : to_python(datum.items());
  });

  to.helper("computation",
            [](const GraphSpec& spec, const Type& type) { return Computation(spec, type); });
  to.job("parse_computation", [](const Bytes& bytes) { return Computation::parse(bytes.content); });
  to.job("load_computation", Computation::load);
  to.job("serialize_computation", [](C self) { return Bytes{self.serialize()}; });
  to.job("save_computation", [](C self, Text path) { self.save(path); });
  to.helper("computation_type", [](C self) { return self.type(); });
  to.helper("computation_spec", [](C self) { return from_spec(self.spec()); });
  to.job("compute", [](C self, const std::optional<Datum>& argument) { return self(argument); });
  to.helper("concatenate_computations", concatenate_computations);
  to.helper("chain_computations", chain_computations);
}

}  // namespace

void add_model_builders(Builders& to) {
  add_saving(to);
  add_merging(to);
  add_model_layers(to);
  add_data(to);
  add_computations(to);
}

}  // namespace tenon::python
