// Serves tests/oracle: reads one JSON request a line, and writes one JSON reply a line.
#include <hwy/targets.h>

#include <iostream>
#include <map>
#include <nlohmann/json.hpp>

#include "base/disk.h"
#include "base/interruption.h"
#include "computations.h"
#include "encoding.h"
#include "merging.h"
#include "ops/emit/graph_builder.h"
#include "ops/registry.h"
#include "protos/graph_def.h"
#include "runtime/session.h"
#include "saving.h"
#include "tenon/gradient.h"
#include "tenon/limits.h"
#include "training.h"
#include "transforms/infer_shapes.h"

namespace tenon::core {
namespace {

using nlohmann::json;

class Driver {
 public:
  json handle(const json& request) {
    const auto command = request.at("command").get<std::string>();
    if (command == "load") return load(request);
    if (command == "open") return open(request);
    if (command == "run") return run(request);
    if (command == "limit") return limit(request);
    if (command == "infer") return infer(request);
    if (command == "vjp" || command == "jvp") return differentiate(request);
    if (command == "encode") return encode();
    if (command == "train") return train(request);
    if (command == "save") return take_saving_steps(request);
    if (command == "compute") return compute(request);
    if (command == "merge") return merge_graph_files(request);
    if (command == "schemas") return schemas();
    require(command == "targets", "unknown command '{}'", command);
    return targets_;
  }

 private:
  static std::map<std::string, int64_t> simd_targets() {
    std::map<std::string, int64_t> targets;
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
      targets[hwy::TargetName(target)] = target;
    }
    return targets;
  }

  json load(const json& request) {
    graph_ = std::make_shared<Graph>(decode_graph_def(from_hex(request.at("graph"))));
    builder_ = std::make_shared<GraphBuilder>(graph_);
    return nullptr;
  }

  json open(const json& request) {
    const std::string target = request.value("simd", "");
    hwy::SetSupportedTargetsForTest(target.empty() ? 0 : targets_.at(target));
    session_ = std::make_unique<Session>(
        graph_, SessionConfig{.threads = request.value("threads", 2),
                              .check_feed_shapes = request.value("check_feed_shapes", true),
                              .fuse = request.value("fuse", true),
                              .reuse_buffers = request.value("reuse_buffers", true),
                              .files = request.value("allow_files", false) ? disk() : nullptr});
    return nullptr;
  }

  json limit(const json& request) {
    set_limits({.memory_bytes = request.value("memory_bytes", int64_t{0})});
    stops_ = {};
    if (request.contains("seconds")) stops_.timeout.emplace(request["seconds"].get<double>());
    return nullptr;
  }

  json run(const json& request) {
    std::vector<Feed> feeds;
    for (const auto& [name, tensor] : request.at("feeds").get_ref<const json::object_t&>()) {
      feeds.push_back({name, decode_tensor(tensor)});
    }
    const auto fetches = request.at("fetches").get<std::vector<std::string>>();
    const auto targets = request.at("targets").get<std::vector<std::string>>();
    std::vector<StepRecord> steps;
    json reply{{"tensors", json::array()}, {"steps", json::array()}};
    run_within(stops_, [&] {
      for (const Tensor& tensor : session_->run({feeds, fetches, targets, &steps})) {
        reply["tensors"].push_back(encode_tensor(tensor));
      }
    });
    for (const StepRecord& step : steps) reply["steps"].push_back({step.op, step.count});
    for (const Feed& feed : feeds) {
      if (encode_tensor(feed.value) != request["feeds"][std::string(feed.name)]) {
        fail(Code::kInternal, "the run changed the feed '{}'", feed.name);
      }
    }
    return reply;
  }

  json infer(const json& request) const {
    std::vector<ShapedFeed> feeds;
    for (const auto& [name, shape] : request.at("feeds").items()) {
      feeds.push_back({graph_->output_named(name), decode_shape(shape)});
    }
    std::vector<Output> fetches;
    for (const json& name : request.at("fetches")) {
      fetches.push_back(graph_->output_named(name.get<std::string>()));
    }
    json shapes = json::array();
    for (const Fact& fact : infer_shapes(*graph_, feeds, fetches)) {
      shapes.push_back(encode_shape(fact.shape));
    }
    return shapes;
  }

  json differentiate(const json& request) const {
    const auto values = [&](const char* key) {
      std::vector<Value> found;
      for (const json& name : request.at(key)) {
        found.push_back(builder_->value(graph_->output_named(name.get<std::string>())));
      }
      return found;
    };
    const auto mode = request["command"] == "vjp" ? vjp : jvp;
    const std::vector<Value> results = mode(values("ys"), values("xs"), values("seeds"));
    return std::vector<std::string>(results.begin(), results.end());
  }

  json encode() const {
    const std::string wire = encode_graph_def(*graph_);
    return to_hex(std::as_bytes(std::span(wire)));
  }

  static json schemas() {
    json all = json::array();
    for (const Op* op : builtin_ops().all()) {
      all.push_back(encode_schema(op->signature()));
      all.back()["gradient"] = op->vjp != nullptr;
    }
    return all;
  }

  const std::map<std::string, int64_t> targets_ = simd_targets();
  std::shared_ptr<Graph> graph_;
  std::shared_ptr<GraphBuilder> builder_;
  std::unique_ptr<Session> session_;
  StopConditions stops_;
};

void serve() {
  Driver driver;
  for (std::string line; std::getline(std::cin, line);) {
    json reply;
    try {
      reply["result"] = driver.handle(json::parse(line));
    } catch (const Error& error) {
      reply = {{"error", error.what()}, {"code", static_cast<int>(error.code())}};
    }
    std::cout << reply.dump(-1, ' ', true, json::error_handler_t::replace) << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace tenon::core

int main() {
  std::ios::sync_with_stdio(false);
  try {
    tenon::core::serve();
  } catch (const std::exception& error) {
    std::cerr << "driver: " << error.what() << '\n';
    return 1;
  }
}
