#include "transforms/infer_shapes.h"

#include <utility>

#include "transforms/body_builder.h"
#include "transforms/lower.h"
#include "transforms/prune.h"

namespace tenon::core {

std::vector<Fact> infer_shapes(const Graph& graph, std::span<const ShapedFeed> feeds,
                               std::span<const Output> fetches) {
  std::vector<CutFeed> typed_feeds;
  for (const ShapedFeed& feed : feeds) {
    typed_feeds.push_back({feed.tensor, graph.dtype_of(feed.tensor), feed.shape});
  }
  Body body = lower(cut(graph, typed_feeds, fetches, {}), graph.functions);

  const BodyBuilder builder(std::move(body.nodes));
  std::vector<Fact> facts;
  for (size_t i = 0; i < fetches.size(); ++i) {
    const Output result = body.results[i];
    const bool is_known =
        builder.node(result.node).op != "_Dead" && builder.fact(result).dtype != DType::kInvalid;
    facts.push_back(is_known ? builder.fact(result) : Fact{graph.dtype_of(fetches[i])});
  }
  return facts;
}

}  // namespace tenon::core
