// The C++ forms of the transforms. The Python tests hold their results against JAX.
#include <gmock/gmock.h>

#include "expectations.h"
#include "tenon/tenon.h"

namespace tenon {
namespace {

using testing::ElementsAre;

TEST(Transforms, VmapGivesAGradientForEachExample) {
  const Eager eager;
  const Value weights = eager.constant(Tensor::of<float>({2}, {1, -1}));
  const Value examples = eager.constant(Tensor::of<float>({3, 2}, {1, 2, 3, 1, 0, 5}));

  const auto slope = [](const Value& w, const Value& x) {
    return gradient(square(matmul(x, w)), w);
  };
  const Value each = vmap(slope, {weights, examples}, {.in_axes = {std::nullopt, 0}})[0];

  EXPECT_THAT(floats(to_tensor(each)), ElementsAre(-2, -4, 12, 4, 0, -50));
  expect_refused("in_axes has 3 entries, but there are 2 arguments",
                 [&] { vmap(slope, {weights, examples}, {.in_axes = {0, 0, 0}}); });
  expect_refused("an axis to map over",
                 [&] { vmap(slope, {weights, examples}, {.in_axes = {std::nullopt}}); });
}

TEST(Transforms, JacobianAndHessianWorkOnValuesThatAreBuilt) {
  Graph graph;
  const Value x = graph.input("x", f32, {kUnknown});
  const Value y = x * flip(x);
  const std::vector<Tensor> results = Session(graph).run({{x, Tensor::of<float>({2}, {3, 5})}},
                                                         {jacobian(y, x), hessian(sum(y * x), x)});
  EXPECT_THAT(floats(results[0]), ElementsAre(5, 3, 5, 3));
  EXPECT_THAT(floats(results[1]), ElementsAre(10, 16, 16, 6));
}

TEST(Transforms, CustomVjpReplacesTheDerivative) {
  Graph graph;
  const Value x = graph.constant(Tensor::of<float>({2}, {0.25, 2.75}));

  const auto pullback = [&](const Value& dy) { return where(abs(x) < 1, dy, 0); };
  const Value rounded = custom_vjp({round(x)}, {x}, pullback)[0];

  const std::vector<Tensor> results = Session(graph).run({}, {rounded, gradient(3 * rounded, x)});
  EXPECT_THAT(floats(results[0]), ElementsAre(0, 3));
  EXPECT_THAT(floats(results[1]), ElementsAre(3, 0));
}

}  // namespace
}  // namespace tenon
