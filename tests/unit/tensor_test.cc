#include <gmock/gmock.h>

#include <bit>
#include <cmath>

#include "tensor/buffer_pool.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Shape, KeepsDimensionsBeyondItsInlineStorage) {
  const Shape original{1, 2, 3, 4, 5, 6, 7};
  Shape copy = original;
  copy.set(-1, kUnknown);
  EXPECT_EQ(to_string(original), "[1,2,3,4,5,6,7]");
  EXPECT_EQ(to_string(copy), "[1,2,3,4,5,6,?]");
  EXPECT_EQ(original.element_count(), 5040);
  EXPECT_EQ(copy.element_count(), kUnknown);
}

TEST(Shape, RefusesWhatNoTensorCouldHave) {
  EXPECT_THROW(Shape({-2}), Error);
  EXPECT_THROW(Shape({2, 3})[2], Error);
  EXPECT_THROW(Shape({0, int64_t{1} << 40, int64_t{1} << 40}).element_count(), Error);
}

TEST(Shape, BroadcastsWhatIsKnown) {
  EXPECT_EQ(broadcast({kUnknown, 1, kUnknown, 0}, {5, 1, kUnknown}),
            Shape({kUnknown, 5, kUnknown, 0}));
  EXPECT_FALSE(broadcast({2}, Shape::unknown()).has_rank());
  EXPECT_THROW(broadcast({2}, {3}), Error);
}

TEST(Tensor, CopiesShareAndClonesDoNot) {
  Tensor original = Tensor::of<std::string>({2}, {"a", "b"});
  const Tensor shared = original;
  const Tensor cloned = original.clone();
  original.data<std::string>()[0] = "changed";
  EXPECT_THAT(std::vector(shared.values<std::string>().begin(), shared.values<std::string>().end()),
              ElementsAre("changed", "b"));
  EXPECT_EQ(cloned.values<std::string>()[0], "a");
}

TEST(Tensor, RefusesMisuse) {
  EXPECT_THAT([] { Tensor::scalar(1.0F).data<int32_t>(); },
              ThrowsMessage<Error>(HasSubstr("float32")));
  EXPECT_THROW(Tensor::of<float>({3}, {1, 2}), Error);
  EXPECT_THROW(Tensor(DType::kFloat32, {kUnknown}), Error);
  EXPECT_THROW(Tensor(DType::kFloat32, {2}).reshaped({3}), Error);
  EXPECT_THAT([] { Tensor(DType::kFloat32, {int64_t{1} << 50}); },
              ThrowsMessage<Error>(HasSubstr("too large")));
}

TEST(Float16, EveryValueSurvivesATripThroughFloat) {
  for (uint32_t bits = 0; bits <= 0xFFFF; ++bits) {
    const auto wide = static_cast<float>(std::bit_cast<Float16>(static_cast<uint16_t>(bits)));
    const bool is_nan = (bits & 0x7FFF) > 0x7C00;
    ASSERT_EQ(std::isnan(wide), is_nan) << bits;
    ASSERT_TRUE(is_nan || Float16(wide).bits == bits) << bits;
  }
}

TEST(BufferPool, ReusesABufferOnlyOnceNothingSharesIt) {
  BufferPool pool;
  Tensor first = pool.allocate(DType::kFloat32, {1000});
  const void* memory = raw_data(first);
  Tensor view_of_first = view(first, 10, {5});
  pool.recycle(first);
  EXPECT_NE(raw_data(pool.allocate(DType::kFloat32, {1000})), memory);
  pool.recycle(view_of_first);
  EXPECT_EQ(raw_data(pool.allocate(DType::kInt16, {30, 30})), memory);
}

}  // namespace
}  // namespace tenon
