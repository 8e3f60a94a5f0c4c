#include "tenon/session.h"

#include <utility>

#include "api/handles.h"
#include "base/fail.h"
#include "base/interruption.h"

namespace tenon {

void check_origin(const ValueName& name, const Graph& graph) {
  if (name.value().is_valid()) std::as_const(Handles::unwrap(graph)).output(name.value());
}

std::vector<std::string> names_in(const Graph& graph, const ValueNames& names) {
  for (const ValueName& name : names) check_origin(name, graph);
  return names;
}

const std::shared_ptr<core::Graph>& nodes_of(const Graph& graph, std::string_view purpose) {
  const core::GraphBuilder& builder = Handles::unwrap(graph);
  require(!builder.is_eager(),
          "{} needs a graph, but this is eager code. To save eager variables, pass the variables "
          "themselves to save_checkpoint",
          purpose);
  return builder.shared_graph();
}

core::SessionConfig to_config(const SessionOptions& options) {
  require(options.threads >= 0, "the number of threads cannot be {}", options.threads);
  return {.threads = options.threads,
          .check_feed_shapes = options.check_feed_shapes,
          .precision = options.precision};
}

Session::Session(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

Session::Session(const Graph& graph, const SessionOptions& options)
    : Session(Handles::wrap(graph, std::make_shared<core::Session>(nodes_of(graph, "a session"),
                                                                   to_config(options)))) {}

std::vector<Tensor> Session::run(const TensorMap& feeds, const ValueNames& fetches,
                                 const ValueNames& targets, const RunOptions& options) const try {
  std::vector<core::Feed> fed;
  fed.reserve(feeds.size());
  for (const auto& [name, value] : feeds) {
    check_origin(name, impl_->graph);
    fed.push_back({name, value});
  }
  const std::vector<std::string> fetched = names_in(impl_->graph, fetches);
  const std::vector<std::string> targeted = names_in(impl_->graph, targets);
  std::vector<Tensor> results;
  run_within({options.timeout, options.cancel}, [&] {
    results = impl_->session->run({.feeds = fed, .fetches = fetched, .targets = targeted});
  });
  return results;
} catch (const std::exception&) {
  throw current_error({});
}

Graph Session::graph() const { return impl_->graph; }

}  // namespace tenon
