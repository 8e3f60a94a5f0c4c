// How weights are packed, shared and given back.
#include <gmock/gmock.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>

#include "random_graph.h"
#include "tenon/tenon.h"
#include "weights/packed_matrix.h"
#include "weights/weight.h"
#include "weights/weight_arena.h"

namespace tenon {
namespace {

/// Every element differs, and some are denormal or signalling NaNs, which arithmetic would change.
Tensor distinct_bits(const Shape& shape) {
  Tensor tensor = allocate_weight(f32, shape);
  for (uint32_t i = 0; i < tensor.size(); ++i) {
    const uint32_t bits = i % 3 == 0 ? i + 1 : i % 3 == 1 ? 0x7f800000 + i : 0x3f000000 + i;
    std::memcpy(tensor.data<float>() + i, &bits, sizeof bits);
  }
  return tensor;
}

bool have_same_bits(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && std::ranges::equal(a.bytes(), b.bytes());
}

TEST(ThreadedPacking, LosesNoBitInPlaceOrNot) {
  const std::pair<int64_t, int64_t> sizes[] = {{1, 1},     {7, 5},     {3, 64},    {33, 100},
                                               {509, 272}, {640, 500}, {2, 70001}, {4099, 17}};
  int turn = 0;
  for (const auto& [depth, columns] : sizes) {
    for (const auto& [lanes, panel] : {std::pair{4, 8}, {8, 16}, {16, 64}}) {
      for (const bool is_transposed : {false, true}) {
        const kernels::Packing packing{{}, depth, columns, is_transposed, lanes, panel};
        const Threads threads(1 + ++turn % 3);
        const Tensor raw = distinct_bits({packing.raw_rows(), packing.raw_columns()});
        Tensor packed = Tensor::full({packing.size()}, 7);
        Tensor in_place = Tensor::full({packing.size()}, 9);
        kernels::pack(packing, raw.data<float>(), packed.data<float>(), threads);
        copy_elements(raw, 0, in_place, 0, raw.size());
        kernels::pack_in_place(packing, in_place.data<float>(), threads);
        EXPECT_TRUE(have_same_bits(in_place, packed)) << turn;

        Tensor back(f32, raw.shape());
        const int64_t middle = packing.raw_rows() / 3;
        kernels::unpack(packing, packed.data<float>(), {0, middle}, back.data<float>());
        kernels::unpack(packing, packed.data<float>(), {middle, packing.raw_rows()},
                        back.data<float>() + middle * packing.raw_columns());
        EXPECT_TRUE(have_same_bits(back, raw)) << turn;
      }
    }
  }
}

kernels::Packing packing_for(const Shape& matrix) {
  return kernels::Packing::for_products({}, matrix[0], matrix[1]);
}

TEST(Weight, IsPackedOnceAndWhereItLies) {
  const Shape shape{100, 203};
  Weight weight(distinct_bits(shape));
  const void* place = raw_data(weight.value());
  const auto packed = weight.packed(packing_for(shape), Threads(1));
  EXPECT_EQ(packed->panels().floats, place);
  EXPECT_EQ(weight.packed(packing_for(shape), Threads(1)), packed);
  EXPECT_TRUE(have_same_bits(weight.value(), distinct_bits(shape)));
  EXPECT_EQ(weight.only_form(), packed);

  const auto other = weight.packed(packing_for({203, 100}), Threads(1));
  EXPECT_TRUE(have_same_bits(other->unpack(shape), distinct_bits(shape)));
  EXPECT_TRUE(have_same_bits(weight.keep_raw(), distinct_bits(shape)));
  weight.trim();
  EXPECT_EQ(weight.only_form(), nullptr);
}

TEST(Weight, LeavesItsRawElementsToWhoeverReadsThem) {
  const Shape shape{64, 128};
  Tensor reader = distinct_bits(shape);
  Weight weight(reader);
  const auto packed = weight.packed(packing_for(shape), Threads(1));
  weight.trim();
  EXPECT_TRUE(have_same_bits(reader, distinct_bits(shape)));
  EXPECT_EQ(weight.only_form(), nullptr);
  reader = {};
  weight.trim();
  EXPECT_EQ(weight.only_form(), packed);
}

/// The bytes of all live tensors, found as the least limit under which another small one fits.
int64_t live_bytes() {
  int64_t low = 1;
  int64_t high = int64_t{1} << 32;
  while (high - low > 1024) {
    const int64_t middle = (low + high) / 2;
    set_limits({.memory_bytes = middle});
    try {
      Tensor::zeros({1});
      high = middle;
    } catch (const Error&) {
      low = middle;
    }
  }
  set_limits({});
  return high;
}

constexpr int64_t kWidth = 256;
constexpr int64_t kMatrixBytes = kWidth * kWidth * sizeof(float);

/// Reads one matrix in every way that still leaves a single copy of it, and a computed one.
class SharedWeights : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    Graph graph;
    const Value x = graph.input("x", f32, {kUnknown, kWidth});
    const Value ids = graph.input("ids", i32, {kUnknown});
    const Value stored = GetParam() ? graph.variable("w", values_) : graph.constant(values_);
    const Value matrix = reshape(stored, {kWidth, kWidth});
    const Value offset = graph.variable("offset", 0.0);
    Value y = matmul(x, matrix) * graph.constant(dice_.tensor({kWidth}));
    for (int i = 0; i < 3; ++i) y = tanh(matmul(y, matrix)) + offset;
    const Value computed = matmul(x, tanh(matrix));
    const Value again = matmul(y, tanh(matrix));
    const Value rows = raw_op("GatherV2", {stored, ids, graph.constant(Tensor::scalar(0))})[0];
    names_ = {y.name(), computed.name(), again.name(), rows.name(), stored.name()};
    update_ = assign(offset, offset + 1).name();
    const Session built(graph);
    expected_ = built.run(feeds_, names_);
    save_meta_graph(graph, path_, {.session = built});
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  void expect_results(const Session& session) const {
    for (size_t i = 0; i < names_.size(); ++i) {
      EXPECT_TRUE(have_same_bits(session.run(feeds_, {names_[i]})[0], expected_[i])) << names_[i];
    }
  }

  Dice dice_{1};
  const Tensor values_ = dice_.tensor({kWidth, kWidth}, 0.1);
  const TensorMap feeds_{{"x", dice_.tensor({1, kWidth})}, {"ids", Tensor::of({3}, {255, 0, 17})}};
  const std::string folder_ = testing::TempDir() + "tenon_weights_" + std::to_string(getpid());
  const std::string path_ = folder_ + "/model.meta";
  std::vector<std::string> names_;
  std::string update_;
  std::vector<Tensor> expected_;
};

TEST_P(SharedWeights, AreHeldOnceAndReadBackExactly) {
  const int64_t before = live_bytes();
  {
    const Model model = Model::load(path_);
    const Session session = model.session();
    const int64_t loaded = live_bytes();
    expect_results(session);
    EXPECT_TRUE(have_same_bits(session.run({}, {names_.back()})[0], values_));
    save_meta_graph(model.graph(), folder_ + "/again.meta", {.session = session});
    EXPECT_NEAR(live_bytes() - loaded, kMatrixBytes, kMatrixBytes / 4.0);  // The computed one.
    expect_results(Model::load(folder_ + "/again.meta").session());
  }
  EXPECT_NEAR(live_bytes(), before, kMatrixBytes / 16.0);
}

TEST_P(SharedWeights, AreNotPackedAgainWhenAnotherVariableChanges) {
  const Session session = Model::load(path_).session();
  const Tensor first = session.run(feeds_, {names_[2]})[0];
  session.run({}, {}, {update_});
  // There is no room to compute or pack a matrix.
  set_limits({.tensor_bytes = kMatrixBytes / 2});
  Tensor second;
  EXPECT_NO_THROW(second = session.run(feeds_, {names_[2]})[0]);
  set_limits({});
  EXPECT_FALSE(have_same_bits(first, second));
}

TEST_P(SharedWeights, OutliveTheirFiles) {
  const Session session = Model::load(path_).session();
  for (const auto& file : std::filesystem::directory_iterator(folder_)) {
    std::ofstream(file.path()) << "cut short";
  }
  expect_results(session);
}

INSTANTIATE_TEST_SUITE_P(ConstantOrVariable, SharedWeights, testing::Bool());

TEST(PackedVariable, FollowsUpdatesAndAssignments) {
  Graph graph;
  const Value x = graph.input("x", f32, {1, 70});
  const Value w = graph.variable("w", Tensor::ones({70, 90}));
  const Value y = sum(matmul(x, w));
  const Value z = sum(matmul(x, w * 2));
  const Value step = apply_gradients({graph.constant(Tensor::full({70, 90}, -1))}, {w}, Sgd{1});
  const Value reset = assign(w, graph.constant(Tensor::ones({70, 90})));
  const Session session(graph);
  const auto expect_scaled_by = [&](float factor) {
    const TensorMap feeds{{"x", Tensor::ones({1, 70})}};
    EXPECT_EQ(session.run(feeds, {y})[0].item<float>(), factor * 6300);
    EXPECT_EQ(session.run(feeds, {z})[0].item<float>(), factor * 12600);
  };
  for (const float factor : {1.0F, 2.0F, 3.0F}) {
    expect_scaled_by(factor);
    session.run({}, {}, {step});
  }
  session.run({}, {}, {reset});
  expect_scaled_by(1);
}

TEST(IdlePlan, GivesItsBuffersBackWhileOthersRun) {
  Graph graph;
  const Value x = graph.input("x", f32, {kUnknown, kUnknown});
  const Value large = sum(transpose(x, {1, 0}));
  const Value small = x + 1;
  const Session session(graph);
  const int64_t before = live_bytes();
  session.run({{"x", Tensor::ones({1024, 1024})}}, {large});
  EXPECT_GT(live_bytes() - before, 4 << 20);
  for (int i = 0; i < 600; ++i) session.run({{"x", Tensor::ones({1, 1})}}, {small});
  EXPECT_LT(live_bytes() - before, 64 << 10);
}

TEST(BorrowedTensor, IsFedWithoutACopyAndNeverChangedOrKept) {
  Graph graph;
  const Value x = graph.input("x", f32, {kUnknown});
  const Value w = graph.variable("w", Tensor::zeros({3}));
  const std::vector<std::string> fetches{reshape(x, {3, 1}).name(), (-x).name()};
  const Value keep = assign(w, x);
  const Session session(graph);
  std::vector<float> mine{1, 2, 3};
  int releases = 0;
  std::vector<Tensor> results;
  {
    const Tensor fed = Tensor::borrow<float>({3}, mine, [&] { ++releases; });
    EXPECT_EQ(fed.data<float>(), mine.data());
    results = session.run({{"x", fed}}, fetches);
    session.run({{"x", fed}}, {}, {keep});
    EXPECT_EQ(releases, 0);
  }
  EXPECT_EQ(releases, 1);
  EXPECT_THAT(mine, testing::ElementsAre(1, 2, 3));
  mine.assign(3, 0);
  EXPECT_EQ(results[0].data<float>()[2], 3);
  EXPECT_EQ(session.run({}, {w})[0].data<float>()[2], 3);
}

TEST(BorrowedTensor, RefusesMemoryThatDoesNotFit) {
  const std::vector<float> mine(4);
  const std::span bytes = std::as_bytes(std::span(mine));
  int releases = 0;
  EXPECT_THROW(Tensor::borrow<float>({5}, mine, [&] { ++releases; }), Error);
  EXPECT_EQ(releases, 1);
  EXPECT_THROW(Tensor::borrow(f32, {3}, bytes.subspan(1, 12)), Error);
  EXPECT_THROW(Tensor::borrow(f32, {kUnknown}, bytes), Error);
  EXPECT_THROW(Tensor::borrow(DType::kString, {}, bytes), Error);
}

}  // namespace
}  // namespace tenon
