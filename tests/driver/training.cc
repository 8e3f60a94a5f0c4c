#include "training.h"

#include "encoding.h"
#include "tenon/tenon.h"

namespace tenon::core {
namespace {

using nlohmann::json;

Optimizer choose_optimizer(const std::string& name, const Operand& rate) {
  const std::map<std::string, Optimizer> choices{
      {"sgd", Sgd{rate}},
      {"momentum", Momentum{rate}},
      {"nesterov", Momentum{.learning_rate = rate, .momentum = 0.8, .nesterov = true}},
      {"adagrad", Adagrad{rate}},
      {"rmsprop", RmsProp{.learning_rate = rate, .momentum = 0.5}},
      {"adam", Adam{rate}},
  };
  return choices.at(name);
}

}  // namespace

json train(const json& request) {
  const Model model = Model::load(request.at("path"));
  const tenon::Session session = model.session();
  tenon::Graph graph = model.graph();
  const Signature& signature = model.signatures().at("serving_default");
  const auto& [input_key, input] = *signature.inputs.begin();
  const auto& [output_key, output] = *signature.outputs.begin();

  const bool calls = request.at("call");
  const Value x =
      calls ? graph.input("batch", input.dtype, input.shape) : graph.value(input.tensor);
  const Value y = calls ? model.call({{input_key, x}}).at(output_key) : graph.value(output.tensor);
  const Value loss = named(mean(square(y)), "loss");
  const std::vector<Value> variables = trainable_variables(loss);
  const std::vector<std::string> names(variables.begin(), variables.end());
  const TensorMap feeds{{x, decode_tensor(request.at("input"))}};

  json reply{{"names", names}};
  const auto record = [&](const char* key, const std::vector<Tensor>& tensors) {
    for (const Tensor& tensor : tensors) reply[key].push_back(encode_tensor(tensor));
  };
  const std::vector<Value> slopes = gradients(loss, variables);
  record("gradients", session.run(feeds, {slopes.begin(), slopes.end()}));

  const Optimizer optimizer =
      choose_optimizer(request.at("optimizer"), request.at("rate").get<double>());
  const Value step = named(minimize(loss, variables, optimizer), "step");
  if (request.contains("export")) save_meta_graph(graph, request["export"], {.session = session});
  for (int i = 0; i < request.at("steps"); ++i)
    record("losses", session.run(feeds, {loss}, {step}));
  record("values", session.run({}, names));
  return reply;
}

}  // namespace tenon::core
