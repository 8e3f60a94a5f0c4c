#include "merging.h"

#include "tenon/tenon.h"

namespace tenon::core {

nlohmann::json merge_graph_files(const nlohmann::json& request) {
  std::vector<tenon::GraphSpec> specs;
  for (const nlohmann::json& spec : request.at("graphs")) {
    specs.push_back({tenon::Graph::load(spec.at("path")), spec.at("init_op"), spec.at("inputs"),
                     spec.at("outputs")});
  }
  const tenon::MergedGraph merged =
      request.at("how") == "chain" ? chain_graphs(specs) : concatenate_graphs(specs);
  save_graph(merged.graph, request.at("path"));
  return {{"init_op", merged.init_op},
          {"inputs", merged.inputs},
          {"outputs", merged.outputs},
          {"input_names", merged.input_names},
          {"output_names", merged.output_names}};
}

}  // namespace tenon::core
