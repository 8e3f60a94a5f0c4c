#include "serve/page/page_data.h"

#include <unistd.h>

#include <fstream>

#include "base/printable.h"
#include "drawing/diagram.h"
#include "io/json.h"
#include "serve/protocol/json_responses.h"
#include "tensor/tensors.h"

namespace tenon::serve {
namespace {

template <class Items, class Write>
std::string list_json(const Items& items, Write write) {
  std::string json = "[";
  for (const auto& item : items) next_item(json) += write(item);
  return json + ']';
}

std::string entry_json(const core::SignatureEntry& entry) {
  return fmt::format(R"({{"key": {}, "dtype": "{}", "shape": "{}"}})", json_string(entry.key),
                     entry.dtype, entry.shape);
}

std::string version_json(const VersionStatus& version) {
  const auto signature_json = [](const auto& named) {
    return fmt::format(R"({{"key": {}, "inputs": {}, "outputs": {}}})", json_string(named.first),
                       list_json(named.second.inputs(), entry_json),
                       list_json(named.second.outputs(), entry_json));
  };
  return fmt::format(
      R"({{"number": "{}", "state": "{}", "error": {}, "labels": {}, "signatures": {}}})",
      version.number, state_name(version.state), json_string(version.status.message),
      list_json(version.labels, json_string),
      version.servable ? list_json(version.servable->signatures(), signature_json) : "[]");
}

std::string box_json(const core::Diagram::Box& box) {
  const auto op_json = [](const auto& op) {
    return fmt::format("[{}, {}]", json_string(op.first), op.second);
  };
  return fmt::format(R"({{"name": {}, "is_end": {}, "ops": {}, "weights": {}, "repeats": {}}})",
                     json_string(box.path.empty() ? "" : printable(box.path.back())),
                     box.role != core::Diagram::Box::Role::kWork, list_json(box.op_counts, op_json),
                     box.parameters, box.repeats);
}

}  // namespace

std::string overview_json(const ModelStore& store, const Metrics& metrics, int64_t pending) {
  const auto model_json = [&](const auto& named) {
    const Metrics::Summary summary = metrics.summary(named.first);
    return fmt::format(
        R"({{"name": {}, "requests": {}, "errors": {}, "seconds": {}, "versions": {}}})",
        json_string(named.first), summary.requests, summary.errors, summary.total_latency.count(),
        list_json(named.second, version_json));
  };
  return fmt::format(R"({{"pending": {}, "resident_bytes": {}, "models": {}}})", pending,
                     resident_bytes(), list_json(store.statuses(), model_json));
}

std::string diagram_json(const Servable& servable, const ServedSignature& signature) {
  const core::Graph& graph = *servable.model().graph;
  core::DrawOptions options;
  for (const core::SignatureEntry* input : signature.distinct_inputs()) {
    options.inputs.push_back({input->key, graph.output_named(input->tensor), input->shape});
  }
  for (const core::SignatureEntry& output : signature.outputs()) {
    options.outputs.push_back({output.key, graph.output_named(output.tensor)});
  }
  const core::Diagram diagram = core::diagram_of(graph, options);
  const auto arrow_json = [](const core::Diagram::Arrow& arrow) {
    return fmt::format(R"({{"from": {}, "to": {}, "shape": "{}"}})", arrow.from, arrow.to,
                       arrow.shape);
  };
  return fmt::format(R"({{"boxes": {}, "arrows": {}}})", list_json(diagram.boxes, box_json),
                     list_json(diagram.arrows, arrow_json));
}

std::string example_json(const ServedSignature& signature, int64_t size) {
  std::string json = "{";
  if (signature.key() != kDefaultSignature)
    json += R"("signature_name": )" + json_string(signature.key());
  next_item(json) += R"("inputs": {)";
  for (const core::SignatureEntry* input : signature.distinct_inputs()) {
    append_json(next_item(json).append(json_string(input->key)).append(": "),
                blank_input(*input, size));
  }
  return json + "}}";
}

int64_t resident_bytes() {
  int64_t all_pages = 0;
  int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> all_pages >> resident_pages;
  return resident_pages * ::sysconf(_SC_PAGESIZE);
}

}  // namespace tenon::serve
