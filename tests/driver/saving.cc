#include "saving.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "encoding.h"
#include "tenon/tenon.h"

namespace tenon::core {
namespace {

using nlohmann::json;

/// A session, and the signature that the steps call.
struct Subject {
  tenon::Session session;
  SignatureValues signature;
  SavedModelOptions options = {};
};

Subject load(const std::string& path) {
  const Model model = Model::load(path);
  Subject subject{model.session(), {}};
  const auto found = model.signatures().find("serving_default");
  if (found == model.signatures().end()) return subject;
  for (const auto& [key, input] : found->second.inputs) {
    subject.signature.inputs[key] = model.graph().value(input.tensor);
  }
  for (const auto& [key, output] : found->second.outputs) {
    subject.signature.outputs[key] = model.graph().value(output.tensor);
  }
  return subject;
}

/// y = x @ [[1, 2], [3, 4]] + [0.5, 0.5], from two variables. Given a vocabulary, a second
/// signature looks words up in it.
Subject build(const std::string& vocabulary) {
  tenon::Graph graph;
  const Value x = graph.input("x", f32, {kUnknown, 2});
  const Value weight = graph.variable("weight", Tensor::of({2, 2}, std::vector<float>{1, 2, 3, 4}));
  const Value bias = graph.variable("bias", Tensor::of({2}, std::vector<float>{0.5, 0.5}));
  Subject subject{tenon::Session(graph),
                  {{{"x", x}}, {{"y", named(matmul(x, weight) + bias, "y")}}}};
  subject.options.signatures["serving_default"] = subject.signature;
  if (vocabulary.empty()) return subject;

  const Value words = graph.input("words", DType::kString, {kUnknown});
  const Value path = graph.constant(Tensor::scalar(vocabulary));
  const Value table = graph.raw_op("HashTableV2", {},
                                   {{"key_dtype", DType::kString},
                                    {"value_dtype", DType::kInt64},
                                    {"shared_name", std::string("vocabulary")}})[0];
  const Value ids = raw_op("LookupTableFindV2", {table, words, Tensor::scalar(int64_t{-1})})[0];
  subject.options.signatures["lookup"] = {{{"words", words}}, {{"ids", ids}}};
  subject.options.assets = {path};
  subject.options.setup = raw_op("InitializeTableFromTextFileV2", {table, path},
                                 {{"key_index", int64_t{-2}}, {"value_index", int64_t{-1}}});
  return subject;
}

TensorMap feeds_for(const Subject& subject, const json& inputs) {
  TensorMap feeds;
  for (const auto& [key, tensor] : inputs.items()) {
    feeds[subject.signature.inputs.at(key)] = decode_tensor(tensor);
  }
  return feeds;
}

json run(const Subject& subject, const json& inputs) {
  json outputs;
  for (const auto& [key, output] : subject.signature.outputs) {
    outputs[key] = encode_tensor(subject.session.run(feeds_for(subject, inputs), {output})[0]);
  }
  return outputs;
}

void train(const Subject& subject, const json& inputs) {
  const Value output = subject.signature.outputs.begin()->second;
  const Value loss = sum(output * output);
  const Value step = minimize(loss, trainable_variables(loss), Adam{.learning_rate = 0.1});
  subject.session.run(feeds_for(subject, inputs), {}, {step});
}

/// Gives the signature doubled outputs in place of its own.
void extend(Subject& subject) {
  for (auto& [key, output] : subject.signature.outputs) output = output * 2;
  subject.options.signatures["serving_default"] = subject.signature;
}

void use_path(const Subject& subject, const std::string& step, const std::string& path) {
  const tenon::Session& session = subject.session;
  if (step == "save_graph") return save_graph(session.graph(), path);
  if (step == "save_meta_graph")
    return save_meta_graph(session.graph(), path, {.session = session});
  if (step == "save_bare_meta_graph") return save_meta_graph(session.graph(), path);
  if (step == "save_checkpoint") return save_checkpoint(session, path);
  if (step == "restore_checkpoint") return restore_checkpoint(session, path);
  require(step == "save_model", "unknown step '{}'", step);
  save_model(session, path, subject.options);
}

}  // namespace

json take_saving_steps(const json& request) {
  const auto model = request.at("model").get<std::string>();
  Subject subject = model.empty() ? build(request.at("vocabulary")) : load(model);
  json results = json::array();
  for (const json& step : request.at("steps")) {
    const auto name = step.at(0).get<std::string>();
    if (name == "run") {
      results.push_back(run(subject, step.at(1)));
    } else if (name == "train") {
      train(subject, step.at(1));
    } else if (name == "extend") {
      extend(subject);
    } else {
      use_path(subject, name, step.at(1));
    }
  }
  return results;
}

}  // namespace tenon::core
