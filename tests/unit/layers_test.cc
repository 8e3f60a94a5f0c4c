// The layers' values are compared with Keras's in tests/keras_files. These use them as builders.
#include <gtest/gtest.h>

#include "expectations.h"
#include "tenon/tenon.h"

namespace tenon {
namespace {

TEST(Layers, ARecurrentNetworkLearns) {
  Graph graph;
  const auto weight = [&](const std::string& name, const Shape& shape) {
    return graph.variable(name, random_normal(graph, shape, {.seed = 1}) * 0.3);
  };
  const Value ids = graph.input("ids", i32, {2, kUnknown});
  const Value words = embedding(ids, weight("table", {5, 3}));
  const Cell cell = lstm_cell({weight("kernel", {3, 16}), weight("recurrent", {4, 16})});
  const Value start = zeros(graph, {2, 4});
  const Value last =
      recurrent(cell, words, {start, start}, {.mask = not_equal(ids, 0), .sequences = false})[0];
  const Value logits = dense(layer_norm(last), weight("head", {4, 2}));

  const Value loss = mean(cross_entropy(logits, Tensor::of<int32_t>({2}, {0, 1})));
  const Value step = minimize(loss, trainable_variables(loss), Adam{.learning_rate = 0.05});
  const Session session(graph);
  const TensorMap batch{{ids, Tensor::of<int32_t>({2, 3}, {1, 2, 0, 2, 1, 3})}};
  for (int i = 0; i < 50; ++i) session.run(batch, {}, {step});
  EXPECT_LT(session.run(batch, {loss})[0].item<float>(), 0.05);
}

TEST(Layers, WrongShapesAreRefused) {
  Graph graph;
  const Value x = graph.input("x", f32, {2, 5, 6});
  expect_refused("4 groups", [&] { group_norm(x, 4); });
  expect_refused("the queries", [&] { attention(x, x, x); });
  expect_refused("state is 2 tensors", [&] { lstm_cell({})(x, {x}); });
}

}  // namespace
}  // namespace tenon
