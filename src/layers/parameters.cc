#include <random>
#include <utility>

#include "codecs/crc32c.h"
#include "ops/emit/emit.h"
#include "ops/emit/graph_builder.h"
#include "tenon/math.h"
#include "tenon/modules.h"
#include "tensor/dtypes.h"

namespace tenon {

struct Parameters::Store {
  Graph graph;
  DType dtype;
  uint64_t seed;
  std::map<std::string, Value> variables = {};
};

Parameters::Parameters(Graph graph, const ParameterOptions& options) {
  require(kFloating.contains(options.dtype), "weights must be floating-point, not {}",
          options.dtype);
  const uint64_t seed = options.seed ? *options.seed : std::random_device()();
  store_ = std::make_shared<Store>(Store{std::move(graph), options.dtype, seed});
}

Parameters Parameters::operator/(const std::string& name) const {
  require(!name.empty(), "a layer's name cannot be empty");
  Parameters inner = *this;
  inner.prefix_ += name + "/";
  return inner;
}

Value Parameters::add(const std::string& name, const Shape& shape, const Initializer& initializer,
                      const VariableOptions& options) const {
  const std::string path = prefix_ + name;
  require(!store_->variables.contains(path),
          "there is a weight '{}' already; give each layer a name of its own", path);
  require(initializer != nullptr, "the initializer of '{}' is empty", path);
  // A trace runs its code once, but a reader would expect new weights at each call.
  require(core::GraphBuilder::open_trace() == nullptr,
          "the weight '{}' cannot be made inside a traced function; make the layer first", path);
  const auto seed =
      static_cast<int64_t>(std::mt19937_64(store_->seed << 32U ^ crc32c(path))() >> 1U);
  const Value first = initializer(store_->graph, shape, seed);
  require(first.shape() == shape, "the initializer of '{}' gave the shape {}, not {}", path,
          first.shape(), shape);
  core::GraphBuilder& builder = core::GraphBuilder::owner(first);
  const std::string free_name = builder.is_eager() ? path : builder.unused_name(path);
  return store_->variables[path] =
             store_->graph.variable(free_name, cast(first, store_->dtype), options);
}

std::map<std::string, Value> Parameters::variables() const {
  std::map<std::string, Value> found = store_->variables;
  std::erase_if(found, [&](const auto& entry) { return !entry.first.starts_with(prefix_); });
  return found;
}

}  // namespace tenon
