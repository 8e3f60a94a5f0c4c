// A request on its way through the server. Nothing here knows REST from gRPC.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "serve/versions/servable.h"
#include "serve/versions/status.h"

namespace tenon::serve {

/// A decoded request: one run of a model, and the way to write its response.
struct Inference {
  std::shared_ptr<const Servable> servable = {};
  /// Null if there is nothing to run, and `encode` does all the work.
  const ServedSignature* signature = nullptr;
  /// A request may use several signatures, so this is not always that of `signature`.
  bool changes_state = false;
  std::vector<core::Feed> feeds = {};
  std::vector<std::string> fetches = {};
  /// Makes the response's body from the fetched tensors.
  std::function<std::string(std::span<const Tensor>)> encode = {};

  std::vector<Tensor> run() const {
    if (signature == nullptr) return {};
    return signature->runner.run({.feeds = feeds, .fetches = fetches});
  }
};

/// A body, or else an error.
struct Reply {
  Status status = {};
  std::string body = {};
};

struct Job {
  // For the metrics, in which a job without an `api` is not counted.
  std::string model = {};
  std::string_view api = {};
  std::string_view entrypoint = {};

  Clock::time_point arrival = {};
  Clock::time_point deadline = {};
  /// Of the request, which stays in memory until the reply.
  int64_t bytes = 0;

  std::function<Inference()> decode = {};
  /// Whether the client has left. It may be empty.
  std::function<bool()> is_abandoned = {};
  /// Is called once, from any thread. Neither of the two above is called after it.
  std::function<void(Reply)> reply = {};

  /// What `decode` gave.
  Inference inference = {};
};

}  // namespace tenon::serve
