#include <gmock/gmock.h>

#include <thread>

#include "expectations.h"
#include "tenon/tenon.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::MatchesRegex;
using testing::Not;
using testing::SizeIs;
using testing::ThrowsMessage;

Spec scalar_spec() { return {f32, Shape::scalar()}; }

Tensor float_vector(const std::vector<float>& numbers) {
  return Tensor::of({std::ssize(numbers)}, numbers);
}

std::vector<float> run(const Session& session, const Value& value, const TensorMap& feeds = {}) {
  const Tensor result = cast(session.run(feeds, {value})[0], f32);
  return {result.values<float>().begin(), result.values<float>().end()};
}

std::vector<float> run(const Value& value, const TensorMap& feeds = {}) {
  return run(Session(value.graph()), value, feeds);
}

auto has_op(const std::string& op) { return Contains(Field(&NodeInfo::op, op)); }

TEST(Trace, CapturesEachOuterValueOnceAndLeavesItsGraphAlone) {
  Graph graph;
  const Value scale = graph.input("scale", f32, Shape::scalar());
  const Function f = trace("my layer", {{f32, {kUnknown}, "Rows"}},
                           [&](const Value& x) { return x * scale + exp(scale * 0); });
  EXPECT_THAT(graph.nodes(), SizeIs(1));
  EXPECT_THAT(f.name(), MatchesRegex("__inference_my_layer_[0-9]+"));
  EXPECT_THAT(f.captures(), SizeIs(1));
  EXPECT_EQ(f.arguments().at(0).name, "rows");
  const Value y = f(float_vector({1, 2}));
  EXPECT_EQ(y.shape(), Shape({kUnknown}));
  EXPECT_THAT(graph.nodes(), has_op("PartitionedCall"));
  EXPECT_THAT(run(y, {{scale, Tensor::scalar(3.0F)}}), ElementsAre(4, 7));
}

TEST(Trace, NestsAndHandsCapturesOn) {
  Graph graph;
  const Value v = graph.variable("v", 10.0);
  const Function outer = trace("outer", {scalar_spec()}, [&](const Value& x) {
    const Value doubled = 2 * x;
    return trace("inner", {scalar_spec()}, [&](const Value& y) { return y + doubled + v; })(1);
  });
  EXPECT_THAT(outer.callees(), SizeIs(1));
  EXPECT_EQ(outer.captures().at(0).dtype(), DType::kResource);
  EXPECT_THAT(run(outer(3)), ElementsAre(17));
}

TEST(Trace, KeepsEffectsInProgramOrder) {
  Graph graph;
  const Value v = graph.variable("v", 1.0);
  const Function bump = trace("bump", {}, [&] { assign(v, v + 1); });
  const Function f = trace("f", {}, [&] {
    const Value before = v * 1000;
    assign(v, 2);
    bump();
    const Value between = v * 100;
    assign(v, v * 2);
    return before + between + v;
  });
  const Session session(graph);
  EXPECT_THAT(run(session, f()), ElementsAre(1306));
  EXPECT_THAT(graph.nodes(), has_op("StatefulPartitionedCall"));
  session.run({}, {}, {bump()});
  EXPECT_THAT(run(session, v), ElementsAre(7));
}

TEST(Trace, DrawsAnewAtEachCall) {
  Graph graph;
  const Function noise = trace("noise", {}, [&] { return random_normal(graph, {4}); });
  EXPECT_THAT(graph.nodes(), IsEmpty());
  expect_refused("call it through a graph", [&] { noise(); });
  EXPECT_THAT(run(graph.call(noise)[0] - graph.call(noise)[0]), Not(Contains(0)));
}

TEST(ThreadedTrace, LeavesOtherThreadsAlone) {
  Graph graph;
  const Value x = graph.input("x", f32);
  trace("f", {}, [&] { std::thread([&] { sin(x); }).join(); });
  EXPECT_THAT(graph.nodes(), has_op("Sin"));
}

TEST(Trace, MakesVariablesInTheOuterGraph) {
  Graph graph;
  const Value w = graph.variable("w", float_vector({4}));
  const Function step = trace("step", {}, [&] {
    const Value loss = sum(w * w);
    minimize(loss, trainable_variables(loss), Momentum{.learning_rate = 0.25, .momentum = 0.5});
    return w;
  });
  const Value after = step();
  const Session session(graph);
  EXPECT_THAT(run(session, after), ElementsAre(2));
  EXPECT_THAT(run(session, after), ElementsAre(0));
  expect_refused("an argument of the function 'f'", [&] {
    trace("f", {scalar_spec()}, [&](const Value& x) { return graph.variable("u", x); });
  });
}

TEST(Trace, TrainsWithAdamInSeveralFunctions) {
  Graph graph;
  const Value w = graph.variable("w", float_vector({4}));
  const PolymorphicFunction step("step", [&](const Value& x) {
    minimize(sum(w * x), {w}, Adam{.learning_rate = 0.5});
    return w;
  });
  const Session session(graph);
  EXPECT_THAT(run(session, step(1.0)), ElementsAre(testing::FloatNear(3.5, 1e-4)));
  EXPECT_THAT(run(session, step(float_vector({1}))), ElementsAre(testing::FloatNear(3, 1e-4)));
}

TEST(Trace, RefusesAValueThatEscaped) {
  Graph graph;
  const Value x = graph.input("x", f32);
  Value escaped;
  trace("leaky", {scalar_spec()}, [&](const Value& y) { return escaped = y + 1; });
  const std::string message = "while tracing the function 'leaky' is used after";
  expect_refused(message, [&] { sin(escaped); });
  expect_refused(message, [&] { x + escaped; });
  expect_refused(message, [&] { trace("f", {}, [&] { return escaped; }); });
}

TEST(Trace, EndsWhenItsCodeThrows) {
  Graph graph;
  const Value x = graph.input("x", f32);
  EXPECT_THROW(trace("f", {}, [] { throw std::logic_error("no"); }), std::logic_error);
  sin(x);
  EXPECT_THAT(graph.nodes(), has_op("Sin"));
}

TEST(Trace, RefusesWhatCannotBeAFunction) {
  Graph graph;
  const Value effect = assign(graph.variable("v", 1.0), 2);
  expect_refused("takes 1 value, but is given 0",
                 [] { trace("f", {}, [](Value x) { return x; }); });
  expect_refused("gave an empty value", [] { trace("f", {}, [] { return Value(); }); });
  expect_refused("made outside it", [&] { trace("f", {}, [&] { return effect; }); });
  std::optional<PolymorphicFunction> endless;
  endless.emplace("endless", [&](const Value& x) { return (*endless)(x); });
  expect_refused("cannot call itself", [&] { endless->concrete({scalar_spec()}); });
}

TEST(Function, ChecksItsArguments) {
  Graph graph;
  const Value any = graph.input("any", f32);
  const Function f = trace("f", {{f32, {2}, "x"}}, [](const Value& x) { return x + 1; });
  expect_refused("takes 1 argument, not 2", [&] { f(any, any); });
  expect_refused("'x' must be float32[2], but is int32", [&] { f(cast(any, i32)); });
  expect_refused("but is float32[3]", [&] { f(ones(graph, {3})); });
  expect_refused("[3] and [2]", [&] { run(f(any), {{any, float_vector({1, 2, 3})}}); });
  const Function pair =
      trace("pair", {scalar_spec()}, [](const Value& x) { return std::vector{x, x}; });
  expect_refused("has 2 results", [&] { pair(any); });
}

TEST(Function, TakesOnlyConstantsToAnotherGraph) {
  Graph home;
  const Value weight = home.constant(float_vector({1, 2}));
  const Value v = home.variable("v", 1.0);
  Graph other;
  const Value x = other.constant(Tensor::scalar(3.0F));
  EXPECT_THAT(run(trace("f", {scalar_spec()}, [&](const Value& y) { return y * weight; })(x)),
              ElementsAre(3, 6));
  expect_refused("captured 'v:0', which belongs to another graph",
                 [&] { trace("f", {scalar_spec()}, [&](const Value& y) { return y * v; })(x); });
}

TEST(Function, GoesThroughBytes) {
  Graph graph;
  const Value v = graph.variable("v", float_vector({1, 2}));
  const Function f = trace("f", {scalar_spec()}, [&](const Value& x) {
    return cond(x > 0, [&] { return v * x; }, [&] { return -v; });
  });
  const Function read = Function::parse(f.serialize(), f.callees());
  EXPECT_EQ(read.serialize(), f.serialize());
  EXPECT_EQ(read.results().at(0).shape, Shape({2}));
  EXPECT_THAT(run(read(3, v) + f(-1)), ElementsAre(2, 4));
  EXPECT_THAT(graph.function_names(), SizeIs(3));
  expect_refused("FunctionDef cannot be read", [] { Function::parse("not one"); });
  expect_refused("name no function", [] { Function::parse(""); });
}

TEST(Function, IsNamedAfterItsBody) {
  const auto adding = [](int n) {
    return trace("f", {scalar_spec()}, [&](const Value& x) { return x + n; });
  };
  EXPECT_EQ(adding(1).name(), adding(1).name());
  EXPECT_NE(adding(1).name(), adding(2).name());

  std::string bytes = adding(2).serialize();
  bytes.replace(bytes.find("__inference"), adding(1).name().size(), adding(1).name());
  Graph graph;
  graph.add_function(adding(1));
  graph.add_function(adding(1));
  EXPECT_THAT(graph.function_names(), ElementsAre(adding(1).name()));
  expect_refused("with another body", [&] { graph.add_function(Function::parse(bytes)); });
  expect_refused("no function named 'g'", [&] { graph.function("g"); });
}

TEST(Function, MayHoldAHostCallback) {
  Graph graph;
  const Function f = trace("f", {scalar_spec()}, [](const Value& x) {
    return host_callback(x, [](const Tensor&) { return Tensor::scalar(5.0F); });
  });
  EXPECT_THAT(run(graph.call(f, {1})[0] + graph.call(f, {1})[0]), ElementsAre(10));
  expect_refused("runs only in Tenon", [&] { f.serialize(); });
}

TEST(Function, CannotJoinAFinalizedGraph) {
  Graph graph;
  const Value x = graph.constant(Tensor::scalar(2.0F));
  graph.finalize();
  EXPECT_TRUE(graph.is_finalized());
  const Function f = trace("f", {}, [&] { return x + 1; });
  expect_refused("is finalized", [&] { graph.add_function(f); });
  expect_refused("is finalized", [&] { x + x; });
  EXPECT_THAT(run(x), ElementsAre(2));
}

TEST(PolymorphicFunction, TracesOnceForEachSignature) {
  Graph graph;
  int traces = 0;
  const PolymorphicFunction twice("twice", [&](const Value& x) {
    ++traces;
    return x + x;
  });
  EXPECT_THAT(run(twice(twice(ones(graph, {2})))), ElementsAre(4, 4));
  EXPECT_EQ(traces, 1);
  EXPECT_EQ(twice(ones(graph, {2}, i32)).dtype(), i32);
  EXPECT_EQ(twice.call({ones(graph, {3})})[0].shape(), Shape({3}));
  EXPECT_EQ(twice.concrete({{f32, {2}}}).name(), twice.concrete_functions().at(0).name());
  EXPECT_EQ(traces, 3);
}

TEST(Control, RunsOnlyTheEffectsOfTheBranchThatIsTaken) {
  Graph graph;
  const Value v = graph.variable("v", 1.0);
  const Value flag = graph.input("flag", DType::kBool);
  const Value effect = cond(flag, [&] { assign(v, v + 1); }, [&] { return assign(v, v * 10); })[0];
  const Session session(graph);
  for (const bool taken : {true, false}) session.run({{flag, Tensor::scalar(taken)}}, {}, {effect});
  EXPECT_THAT(run(session, v), ElementsAre(20));
}

TEST(Control, LoopsForEffectsAlone) {
  Graph graph;
  const Value v = graph.variable("v", 0.0);
  const Function f = trace("f", {{f32, {kUnknown}}}, [&](const Value& xs) {
    map([&](const Value& x) { assign(v, v * 10 + x); }, {xs}, {.reverse = true});
    while_loop([&] { return v < 1000; }, [&] { assign(v, v * 2); }, {});
    return v;
  });
  EXPECT_THAT(run(f(float_vector({1, 2, 3}))), ElementsAre(1284));
}

TEST(Control, GoesThroughNoSlices) {
  Graph graph;
  const Value xs = graph.input("xs", f32, {kUnknown});
  const TensorMap feeds{{xs, float_vector({})}};
  const auto add = [](const Value& a, const Value& b) { return a + b; };
  EXPECT_THAT(run(fold(add, {2}, {xs})[0], feeds), ElementsAre(2));
  EXPECT_THAT(run(running_fold(add, {2}, {xs})[0], feeds), IsEmpty());
  EXPECT_THAT(run(map(add, {xs, xs})[0], feeds), IsEmpty());
  expect_refused("an initial state is needed", [&] { fold(add, {}, {zeros(graph, {0})}); });
  const Value unequal = map(add, {xs, ones(graph, {2})})[0];
  EXPECT_THROW(run(unequal, {{xs, float_vector({1})}}), Error);
}

TEST(Control, WorksOnEagerValues) {
  const Eager eager;
  const Value v = eager.variable("v", 3.0);
  const Value xs = eager.constant(float_vector({1, 2}));
  const Tape tape;
  const auto times_v = [&](const Value& x) { return x * v; };
  const Value power = while_loop([](const Value& x) { return x < 20; }, times_v, {v})[0];
  const Value chosen =
      cond(power > 0, [&] { return sum(map(times_v, {xs})[0]); }, [&] { return v; })[0];
  const Value y = power + trace("f", {scalar_spec()}, times_v)(chosen);
  EXPECT_EQ(to_tensor(y).item<float>(), 27 + 27);
  EXPECT_EQ(to_tensor(gradient(y, v)).item<float>(), 27 + 18);
}

TEST(Control, SaysWhereBranchesOrStatesDisagree) {
  Graph graph;
  const Value x = graph.input("x", f32, {2});
  const Value flag = graph.input("flag", DType::kBool);
  const auto same = [&] { return x; };
  const auto goes_on = [&](const Value&) { return flag; };
  expect_refused("must be a boolean scalar, but is bool[2]", [&] { cond(x > 0, same, same); });
  expect_refused("gives 1 value, but the false branch gives 0", [&] { cond(flag, same, [] {}); });
  expect_refused("float32 in the true branch, but int32",
                 [&] { cond(flag, same, [&] { return cast(x, i32); }); });
  expect_refused("starts as float32[2], but its body makes it float32[4]", [&] {
    while_loop(goes_on, [](const Value& y) { return concatenate({y, y}); }, {x});
  });
  expect_refused("state has 1 value, but its body gives 2", [&] {
    while_loop(goes_on, [](const Value& y) { return std::vector{y, y}; }, {x});
  });
  const auto keep = [](const Value& y) { return y; };
  expect_refused("condition must be a boolean scalar", [&] { while_loop(keep, keep, {x}); });
  expect_refused("cannot be -1", [&] { while_loop(goes_on, keep, {x}, {.max_iterations = -1}); });
  expect_refused("numbers of slices", [&] { map(keep, {x, ones(graph, {3})}); });
  expect_refused("the function is empty", [&] { map(std::function<Value(Value)>(), {x}); });
}

}  // namespace
}  // namespace tenon
