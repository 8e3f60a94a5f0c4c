#include "runtime/check.h"

#include <map>
#include <set>
#include <string_view>

#include "base/text.h"
#include "graph/graph.h"
#include "tensor/tensors.h"

namespace tenon::core {
namespace {

/// What to do about an op that is missing for a known reason.
std::string_view advice_for(std::string_view op) {
  const auto has = [&](std::string_view part) { return op.find(part) != std::string_view::npos; };
  if (has("PyFunc")) {
    return "a PyFunc calls Python code that the model does not hold, so feed its output or export "
           "the model without it";
  }
  if (op.starts_with("Iterator") || op.ends_with("Iterator") || has("Queue") || has("Reader") ||
      has("Dataset")) {
    return "the graph reads from an input pipeline, so feed the tensors that come out of it";
  }
  if (op.starts_with("Xla")) {
    return "only XLA's compiler runs such an op, whether or not the model asks to be compiled";
  }
  if (op == "WriteFile") return "Tenon does not let a model write files";
  if (op.starts_with("__inference_")) return "a function is missing from the graph's library";
  return {};
}

void check_ops(const Body& body) {
  std::map<std::string_view, const Node*> unsupported;
  for (const Node& node : body.nodes) {
    if (node.def == nullptr) unsupported.emplace(node.op, &node);
  }
  if (unsupported.empty()) return;

  std::vector<std::string> uses;
  std::set<std::string_view> advice;
  for (const auto& [op, node] : unsupported) {
    uses.push_back(fmt::format("{} (node '{}')", op, node->name));
    advice.insert(advice_for(op));
  }
  advice.erase(std::string_view());
  if (advice.empty())
    advice.insert("fetch tensors that come before, or feed those that come after");
  fail(Code::kNotFound, "this run needs {} that Tenon does not have: {}; {}",
       uses.size() == 1 ? "an op" : "ops", join(uses, ", "),
       join(std::vector<std::string>(advice.begin(), advice.end()), "; "));
}

void check_fed(const Body& body) {
  std::vector<std::string> missing;
  for (const Node& node : body.nodes) {
    if (!is_placeholder(node)) continue;
    missing.push_back(fmt::format("'{}' ({})", node.name,
                                  describe(node.attr<DType>("dtype"), declared_shape(node))));
  }
  require(missing.empty(), "no value was fed for the input{} {}", missing.size() == 1 ? "" : "s",
          join(missing, ", "));
}

}  // namespace

void check_runnable(const Body& body) {
  check_ops(body);
  for (const Node& node : body.nodes) {
    if (node.fault) throw Error(*node.fault);
  }
  check_fed(body);
}

}  // namespace tenon::core
