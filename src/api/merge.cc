#include "transforms/merge.h"

#include "api/handles.h"
#include "tenon/merge.h"

namespace tenon {
namespace {

std::vector<core::GraphSpec> to_core(const std::vector<GraphSpec>& graphs) {
  std::vector<core::GraphSpec> specs;
  for (const GraphSpec& spec : graphs) {
    specs.push_back(
        {Handles::unwrap(spec.graph).shared_graph(), spec.init_op, spec.inputs, spec.outputs});
  }
  return specs;
}

MergedGraph from_core(core::MergedGraph merged) {
  return {{Handles::wrap(std::move(merged.graph)), std::move(merged.init_op),
           std::move(merged.inputs), std::move(merged.outputs)},
          std::move(merged.input_names),
          std::move(merged.output_names)};
}

}  // namespace

MergedGraph concatenate_graphs(const std::vector<GraphSpec>& graphs) {
  return from_core(core::concatenate_graphs(to_core(graphs)));
}

MergedGraph chain_graphs(const std::vector<GraphSpec>& graphs) {
  return from_core(core::chain_graphs(to_core(graphs)));
}

}  // namespace tenon
