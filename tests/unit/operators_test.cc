// What tests/operators cannot see: refusals, unknown ranks, and when callbacks are called.
#include <gmock/gmock.h>

#include "expectations.h"
#include "tenon/tenon.h"

namespace tenon {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<float> computed(const Value& value, const TensorMap& feeds = {}) {
  const Tensor result = Session(value.graph()).run(feeds, {value})[0];
  return {result.values<float>().begin(), result.values<float>().end()};
}

TEST(Operators, RefuseWindowsThatCannotFit) {
  Graph graph;
  const Value x = graph.input("x", f32, {kUnknown, 8, 8, 3});
  const Tensor filter = Tensor::ones({3, 3, 3, 4});
  expect_refused("the filter", [&] { conv(x, Tensor::ones({3, 3, 4})); });
  expect_refused("Conv2D of", [&] { conv(x, Tensor::ones({3, 3, 2, 4})); });
  expect_refused("each of 2 spatial axes", [&] { conv(x, filter, {.strides = {1, 1, 1}}); });
  expect_refused("must be positive", [&] { conv(x, filter, {.dilations = {0}}); });
  expect_refused("spans 11 elements", [&] { conv(x, filter, {.dilations = {5}}); });
  expect_refused("overflows", [&] { conv(x, filter, {.dilations = {INT64_MAX}}); });
  expect_refused("the input's channels", [&] { conv_transpose(x, filter); });
  expect_refused("the input of this window", [&] { max_pool(x, {2}); });
  expect_refused("1, 2 or 3 spatial axes", [&] { avg_pool(x, {}); });
  expect_refused("must be positive", [&] { upsample(x, {2, 0}); });
}

TEST(Operators, RefuseOtherMistakesAtTheCall) {
  Graph graph;
  const Value x = graph.input("x", f32, {kUnknown, 3});
  expect_refused("out of range", [&] { slice(x, {0, 3}); });
  expect_refused("must not be zero", [&] { slice(x, {Slice{.step = 0}}); });
  expect_refused("broadcast", [&] { slice_update(x, {0}, Tensor::ones({2})); });
  expect_refused("index -4 is out of range", [&] { take(x, {-4}, 1); });
  expect_refused("must be integers", [&] { take(x, x); });
  expect_refused("Split of", [&] { split(x, 2, 1); });
  expect_refused("no known length", [&] { unstack(x); });
  expect_refused("the function is empty", [&] { host_callback(x, nullptr); });
  expect_refused("do not suit logits", [&] { cross_entropy(x, Tensor::ones({2, 3}, i32)); });
  expect_refused("in [0, 1)", [&] { dropout(x, 1); });
  expect_refused("fully known", [&] { random_normal(graph, x.shape()); });
  expect_refused("cannot draw 4", [&] { random_choice(x, 4, {.axis = 1, .replace = false}); });
  expect_refused("must be positive", [&] { norm(x, {.order = 0}); });
  expect_refused("rank of 'any:0'", [&] { repeat(graph.input("any", f32), 2, 0); });
}

TEST(Operators, KeepTheSizesThatAreKnown) {
  Graph graph;
  const Value x = graph.input("x", f64, {kUnknown, 8, kUnknown, 3});
  const Tensor filter = Tensor::ones({3, 3, 3, 3}, f64);
  EXPECT_EQ(conv(x, filter, {.dilations = {2}}).shape(), Shape({kUnknown, 4, kUnknown, 3}));
  EXPECT_EQ(conv_transpose(x, filter, {.strides = {2}}).shape(),
            Shape({kUnknown, 17, kUnknown, 3}));
  EXPECT_EQ(max_pool(expand_dims(x, 1), {1, 2, 2}).shape(), Shape({kUnknown, 1, 4, kUnknown, 3}));
  EXPECT_EQ(upsample(x, {2, 2}).shape(), Shape({kUnknown, 16, kUnknown, 3}));
  EXPECT_EQ(dropout(x, 0.5).shape(), x.shape());
  EXPECT_EQ(cross_entropy(x, x).shape(), Shape({kUnknown, 8, kUnknown}));
}

TEST(Operators, TakeAnInputOfUnknownRank) {
  Graph graph;
  const Value x = graph.input("x", f32);
  const TensorMap feeds{{x, Tensor::of<float>({1, 4, 1}, {1, 2, 3, 5})}};
  const Tensor filter = Tensor::ones({2, 1, 1});
  EXPECT_THAT(computed(conv(x, filter, {.dilations = {2}}), feeds), ElementsAre(4, 7));
  EXPECT_THAT(computed(conv_transpose(x, filter), feeds), ElementsAre(1, 3, 5, 8, 5));
  EXPECT_THAT(computed(max_pool(x, {2}), feeds), ElementsAre(2, 5));
  EXPECT_THAT(computed(upsample(x, {2}), feeds), ElementsAre(1, 1, 2, 2, 3, 3, 5, 5));
  EXPECT_THAT(computed(flip(x), feeds), ElementsAre(5, 3, 2, 1));
  EXPECT_THAT(computed(take(x, {-1}, -2), feeds), ElementsAre(5));
  EXPECT_THAT(computed(cross_entropy(x, ones_like(x)), feeds), ElementsAre(0, 0, 0, 0));
}

TEST(Operators, GiveARangeTheDTypeOfItsBounds) {
  Graph graph;
  EXPECT_EQ(arange(graph, 0, 3).dtype(), i64);
  EXPECT_EQ(arange(graph, 0, 3, {.step = 0.5}).dtype(), f64);
  EXPECT_EQ(arange(graph, 0, graph.input("n", i32, {})).dtype(), i32);
  EXPECT_EQ(arange(graph, 0.5, Tensor::ones({})).dtype(), f32);
}

TEST(Operators, DrawAnewAtEachRunAndAgainFromASeed) {
  Graph graph;
  const Value seeded = random_normal(graph, {8}, {.seed = 0});
  const Value unseeded = random_normal(graph, {8});
  EXPECT_EQ(computed(seeded), computed(seeded));
  EXPECT_NE(computed(unseeded), computed(unseeded));
  const Session session(graph);
  EXPECT_NE(to_string(session.run({}, {seeded})[0]), to_string(session.run({}, {seeded})[0]));
}

TEST(HostCallback, IsCalledAtEveryRunEvenOnAConstant) {
  Graph graph;
  const Value one = graph.constant(Tensor::ones({}));
  int calls = 0;
  const Value counted = host_callback(one, [&](Tensor copy) {
    *copy.data<float>() += static_cast<float>(++calls);
    return copy;
  });
  const Value y = counted + one;
  EXPECT_EQ(calls, 0);
  const Session session(graph);
  for (const float expected : {3.0F, 4.0F, 5.0F}) {
    EXPECT_EQ(session.run({}, {y})[0].item<float>(), expected);
  }
}

TEST(HostCallback, ReportsWhatGoesWrong) {
  Graph graph;
  const Value x = graph.input("x", f32);
  const auto run = [&](const std::function<Tensor(const Tensor&)>& function) {
    return [=] { computed(host_callback(x, function), {{x, Tensor::ones({2})}}); };
  };
  const auto returning = [&](const Tensor& result) {
    return run([=](const Tensor&) { return result; });
  };
  expect_refused("must return float32[2], but returned float32[3]", returning(Tensor::ones({3})));
  expect_refused("but returned float64[2]", returning(Tensor::ones({2}, f64)));
  expect_refused("but returned no tensor", returning({}));
  expect_refused("not a std::exception", run([](const Tensor&) -> Tensor { throw 1; }));
  EXPECT_THAT(
      run([](const Tensor&) -> Tensor { throw std::logic_error("no luck"); }),
      testing::ThrowsMessage<Error>(AllOf(HasSubstr("HostCallback"), HasSubstr("no luck"))));

  const auto first = [](const std::vector<Tensor>& inputs) { return inputs[0]; };
  expect_refused("must return float32[?,3]", [&] {
    computed(host_callback({x}, f32, {kUnknown, 3}, first), {{x, Tensor::ones({2})}});
  });
  expect_refused("gradient", [&] { gradient(host_callback({x}, f32, {}, first), x); });
}

}  // namespace
}  // namespace tenon
