#include "tenon/session.h"

#include "api/handles.h"
#include "base/fail.h"
#include "base/interruption.h"

namespace tenon {

core::SessionConfig to_config(const SessionOptions& options) {
  require(options.threads >= 0, "the number of threads cannot be {}", options.threads);
  return {.threads = options.threads, .check_feed_shapes = options.check_feed_shapes};
}

Session::Session(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

Session::Session(const Graph& graph, const SessionOptions& options)
    : Session(
          Handles::wrap(graph, std::make_shared<core::Session>(
                                   Handles::unwrap(graph).shared_graph(), to_config(options)))) {}

std::vector<Tensor> Session::run(const TensorMap& feeds, const std::vector<std::string>& fetches,
                                 const std::vector<std::string>& targets,
                                 const RunOptions& options) const try {
  std::vector<core::Feed> fed;
  fed.reserve(feeds.size());
  for (const auto& [name, value] : feeds) fed.push_back({name, value});
  std::vector<Tensor> results;
  run_within({options.timeout, options.cancel}, [&] {
    results = impl_->session->run({.feeds = fed, .fetches = fetches, .targets = targets});
  });
  return results;
} catch (const std::exception&) {
  throw current_error({});
}

Graph Session::graph() const { return impl_->graph; }

}  // namespace tenon
