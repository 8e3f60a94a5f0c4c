#include <gmock/gmock.h>

#include <thread>

#include "ops/registry.h"
#include "runtime/calls.h"
#include "runtime/eager.h"
#include "tensor/tensors.h"
#include "transforms/node_kinds.h"

namespace tenon::core {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::vector<float> as_floats(const Tensor& tensor) {
  const Tensor wide = cast(tensor, f32);
  return {wide.values<float>().begin(), wide.values<float>().end()};
}

/// Adds or replaces a function from one float32 to another, which applies an op or a function.
void define(EagerContext& context, const std::string& name, const std::string& op) {
  const Schema signature = parse_schema(name + "(x: float32) -> (y: float32)");
  context.change_functions([&](FunctionLibrary& library) {
    library[name] = std::make_shared<Function>(
        signature, Attrs(), [op] { return body_around(make_node(op), std::vector{f32}, 1); });
  });
}

TEST(EagerContext, InfersAttributesAndLeavesItsInputsAlone) {
  EagerContext context({});
  const Tensor x = Tensor::of({2}, {1.0F, 2.0F});
  EXPECT_THAT(as_floats(context.run("AddN", {}, {x, x, x})[0]), ElementsAre(3, 6));
  EXPECT_THAT(as_floats(context.run("Neg", {}, {x})[0]), ElementsAre(-1, -2));
  EXPECT_THAT(as_floats(x), ElementsAre(1, 2));
  const Tensor half = context.run("Square", {}, {cast(x, DType::kFloat16)})[0];
  EXPECT_EQ(half.dtype(), DType::kFloat16);
  EXPECT_THAT(as_floats(half), ElementsAre(1, 4));
  EXPECT_THAT([&] { context.run("Add", {}, {x, cast(x, i32)}); },
              ThrowsMessage<Error>(HasSubstr("Add: input 1 ('y') must be float32")));
}

TEST(EagerContext, AnAnonymousResourceDiesWithItsLastHandle) {
  EagerContext context({});
  const auto handle = [&](std::string_view name) {
    return context.run(
        "VarHandleOp",
        {{"dtype", f32}, {"shape", Shape::scalar()}, {"shared_name", std::string(name)}}, {})[0];
  };
  EXPECT_EQ(first_object(handle("v"), ""), first_object(handle("v"), ""));
  Tensor first = handle(kAnonymous);
  context.run("AssignVariableOp", {}, {first, Tensor::scalar(2.0F)});
  EXPECT_FALSE(context.run("VarIsInitializedOp", {}, {handle(kAnonymous)})[0].item<bool>());
  const std::weak_ptr<Object> variable = first_object(first, "");
  first = {};
  EXPECT_TRUE(variable.expired());
}

TEST(EagerContext, ASeededOpGoesOnUntilTheCachesAreCleared) {
  EagerContext context({});
  const auto draw = [&] {
    return as_floats(
        context.run("RandomUniform", {{"dtype", f32}, {"seed", 7}}, {Tensor::of({1}, {3})})[0]);
  };
  const std::vector<float> first = draw();
  for (int size = 0; size < 1000; ++size) context.run("Neg", {}, {Tensor::ones({size})});
  EXPECT_NE(draw(), first);
  context.clear_caches();
  EXPECT_EQ(draw(), first);
}

TEST(EagerContext, APlanGoesWithAnyFunctionThatItCalls) {
  EagerContext context({});
  define(context, "inner", "Neg");
  define(context, "outer", "inner");
  const auto call = [&] { return context.run("outer", {}, {Tensor::scalar(3.0F)})[0]; };
  EXPECT_THAT(as_floats(call()), ElementsAre(-3));
  define(context, "inner", "Square");
  EXPECT_THAT(as_floats(call()), ElementsAre(9));
  define(context, "inner", "outer");
  EXPECT_THAT(call, ThrowsMessage<Error>(HasSubstr("recurses: calls are nested too deeply")));
  const std::weak_ptr<const Function> inner = context.function("inner");
  context.change_functions([](FunctionLibrary& library) { library.erase("inner"); });
  EXPECT_TRUE(inner.expired());
  EXPECT_THAT(call, ThrowsMessage<Error>(HasSubstr("inner")));
  EXPECT_THAT([&] { context.run("outer", {}, {}); },
              ThrowsMessage<Error>(HasSubstr("takes 1 arguments, but was given 0")));
}

TEST(ThreadedEagerContext, ServesManyThreads) {
  EagerContext context({});
  define(context, "negate", "Neg");
  std::vector<std::jthread> threads;
  for (int64_t axis : {0, 1, 0, 1}) {
    threads.emplace_back([&context, axis] {
      for (int i = 0; i < 500; ++i) {
        const Tensor sum = context.run("Sum", {}, {Tensor::ones({2, 3}), Tensor::scalar(axis)})[0];
        ASSERT_EQ(as_floats(context.run("negate", {}, {sum})[0]),
                  std::vector<float>(3 - axis, -2 - axis));
        if (i % 100 == 0) define(context, "negate", "Neg");
      }
    });
  }
}

}  // namespace
}  // namespace tenon::core
