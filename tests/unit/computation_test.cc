#include <gmock/gmock.h>

#include <cstdio>

#include "expectations.h"
#include "tenon/tenon.h"

namespace tenon {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Tensor vector_of(std::initializer_list<float> values) {
  return Tensor::of({std::ssize(values)}, values);
}

Computation weighted_sum() {
  Graph graph;
  const Value x = graph.input("x", f32, {kUnknown});
  const Value bias = graph.input("bias", f32, Shape::scalar());
  const Value y = sum(x * graph.variable("weight", 2.0)) + bias;

  const Type scalar = Type::tensor(f32);
  const Type parameter = Type::structure({{"x", Type::tensor(f32, {kUnknown})}, {"bias", scalar}});
  return Computation({.graph = graph, .inputs = {x, bias}, .outputs = {y}},
                     Type::function(parameter, scalar));
}

TEST(Computation, IsBuiltCalledAndMerged) {
  const Computation one = weighted_sum();
  EXPECT_EQ(to_string(one.type()), "(<x=float32[?],bias=float32> -> float32)");
  const Datum argument = Datum::list({vector_of({1, 2}), Tensor::scalar(1.0F)});
  EXPECT_EQ(one(argument).tensor().item<float>(), 7);

  const Computation two = concatenate_computations({one, Computation::parse(one.serialize())});
  EXPECT_EQ(two(Datum::list({argument, argument}))[1].tensor().item<float>(), 7);
}

TEST(Computation, OpensOneThatWasWrittenEarlier) {
  const Computation written = Computation::load(TENON_TEST_DATA "/written/computation.pb");
  EXPECT_EQ(written.type(), weighted_sum().type());
  EXPECT_EQ(written(Datum::list({vector_of({3}), Tensor::scalar(1.0F)})).tensor().item<float>(), 7);
}

TEST(Computation, IsSavedAndLoaded) {
  const std::string path = testing::TempDir() + "tenon_computation.pb";
  weighted_sum().save(path);
  EXPECT_EQ(Computation::load(path).serialize(), weighted_sum().serialize());
  std::remove(path.c_str());
  EXPECT_THAT([] { Computation::load(TENON_TEST_DATA "/written/graph.pb"); }, refuses("graph.pb"));
}

TEST(Computation, NamesTheWrongPartOfAnArgument) {
  const Computation computation = weighted_sum();
  const Tensor one = Tensor::scalar(1.0F);
  EXPECT_THAT([&] { computation(); }, refuses("takes an argument"));
  EXPECT_THAT([&] { computation(one); }, refuses("but is a tensor"));
  EXPECT_THAT([&] { computation(Datum::list({one})); }, refuses("but has 1 items"));
  const Datum scalars = Datum::list({one, one});
  EXPECT_THAT([&] { computation(scalars); }, refuses("the argument.x must be float32[?], but is"));
  EXPECT_THAT([&] { scalars[2]; }, refuses("no item 2"));
  EXPECT_THAT([&] { scalars.tensor(); }, refuses("is a list"));
}

TEST(Computation, ChecksItsBindingsAndItsResult) {
  Graph graph;
  const Value x = graph.input("x", f32);
  const Type any = Type::tensor(f32, Shape::unknown());
  const GraphSpec spec{.graph = graph, .inputs = {x}, .outputs = {x}};
  const auto making = [&](const Type& type) { return [=] { Computation(spec, type); }; };
  EXPECT_THAT(making(any), refuses("not a function type"));
  EXPECT_THAT(making(Type::function({}, any)), refuses("but 1 are named"));
  EXPECT_THAT(making(Type::function(Type::sequence(any), any)), refuses("where 'x:0' is float32"));
  EXPECT_THAT(making(Type::function(any, Type::function({}, any))), refuses("hold the function"));
  const GraphSpec twice{.graph = graph, .inputs = {"x", "x:0"}, .outputs = {x}};
  const Type of_pair = Type::function(Type::structure({any, any}), any);
  EXPECT_THAT([&] { Computation(twice, of_pair); }, refuses("'x:0' twice"));

  const Computation narrowing(spec, Type::function(any, Type::tensor(f32, {2})));
  EXPECT_THAT([&] { narrowing(vector_of({1})); }, refuses("the result must be float32[2]"));
}

TEST(Type, RefusesWhatTheFormatCannotHold) {
  const Type scalar = Type::tensor(i32);
  EXPECT_THAT([] { Type::tensor(DType::kResource); }, refuses("resource"));
  EXPECT_THAT([&] { Type::sequence(Type::sequence(scalar)); }, refuses("not int32*"));
  const std::vector<Type::Field> fields(2, {"a", scalar});
  EXPECT_THAT([&] { Type::structure(fields); }, refuses("two fields named 'a'"));
  Type deep = scalar;
  for (int depth = 1; depth < 32; ++depth) deep = Type::structure({deep});
  EXPECT_THAT([&] { Type::structure({deep}); }, refuses("32 deep"));
}

}  // namespace
}  // namespace tenon
