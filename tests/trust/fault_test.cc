// A fault at each point in turn of a save, a load and a run.
//
// FAULT_STRIDE=N tries only every Nth allocation. FAULT_REMAINS names a folder that gets a copy of
// each different state that a killed save leaves, named after the save and the model that it holds.
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "base/disk.h"
#include "base/fail.h"
#include "codecs/checkpoint_v2.h"
#include "injection.h"
#include "tenon/tenon.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;
using testing::AnyOf;
using Site = Fault::Site;
using Effect = Fault::Effect;

int64_t stride_for(Site site) {
  const char* stride = std::getenv("FAULT_STRIDE");
  return site == Site::kAllocation && stride != nullptr ? std::stoi(stride) : 1;
}

/// Computes 111 times its number, of which the graph and each variable give a digit.
struct Version {
  explicit Version(float version_number) : number(version_number) {}

  float number;
  Graph graph;
  Value tens = graph.variable("tens", Tensor::full({100}, number / 10));
  Value ones = graph.variable("ones", Tensor::scalar(number));
  Value y = named(100 * number + round(sum(tens)) + ones, "y");
  Session session{graph, {.threads = 1}};
};

float y_of(const Session& session) { return session.run({}, {"y"})[0].item<float>(); }

float y_of_model(const fs::path& path) { return y_of(Model::load(path).session()); }

/// A checkpoint has no graph, so the hundreds are made to follow the ones.
float y_of_checkpoint(const fs::path& folder) {
  const Version blank(0);
  restore_checkpoint(blank.session, folder / "model");
  const float y = y_of(blank.session);
  return y + 100 * std::fmod(y, 10.0F);
}

/// As the ops of a sharded saver do.
void save_in_shards(const Version& version, const std::string& folder) try {
  const std::vector<std::string> parts{folder + "/.parts/tens", folder + "/.parts/ones"};
  const std::vector<Tensor> values = version.session.run({}, {version.tens, version.ones});
  save_checkpoint(*disk(), parts[0], std::vector<SavedTensor>{{"tens", values[0]}});
  save_checkpoint(*disk(), parts[1], std::vector<SavedTensor>{{"ones", values[1]}});
  merge_checkpoints(*disk(), parts, folder + "/model");
} catch (const std::exception&) {
  throw current_error({});
}

struct Format {
  const char* name;
  /// Gives the work, so that the fault hits none of the test's own.
  std::function<void()> (*saver)(const Version&, const fs::path& folder);
  float (*read)(const fs::path& folder);
};

using Work = std::function<void()>;

constexpr Format kFormats[] = {
    {"GraphDef",
     [](const Version& version, const fs::path& folder) -> Work {
       Graph graph;
       named(graph.constant(Tensor::scalar(111 * version.number)), "y");
       return [graph, path = (folder / "model.pb").string()] { save_graph(graph, path); };
     },
     [](const fs::path& folder) { return y_of_model(folder / "model.pb"); }},
    {"Checkpoint",
     [](const Version& version, const fs::path& folder) -> Work {
       return [&, path = (folder / "model").string()] { save_checkpoint(version.session, path); };
     },
     y_of_checkpoint},
    {"Shards",
     [](const Version& version, const fs::path& folder) -> Work {
       return [&, path = folder.string()] { save_in_shards(version, path); };
     },
     y_of_checkpoint},
    {"MetaGraph",
     [](const Version& version, const fs::path& folder) -> Work {
       return [&, path = (folder / "model.meta").string()] {
         save_meta_graph(version.graph, path, {.session = version.session});
       };
     },
     [](const fs::path& folder) { return y_of_model(folder / "model.meta"); }},
    {"SavedModel",
     [](const Version& version, const fs::path& folder) -> Work {
       const SavedModelOptions options{
           .signatures = {{"serving_default", {.outputs = {{"y", version.y}}}}}};
       return [&, options, path = (folder / "model").string()] {
         save_model(version.session, path, options);
       };
     },
     [](const fs::path& folder) { return y_of_model(folder / "model"); }},
};

std::ostream& operator<<(std::ostream& out, const Format& format) { return out << format.name; }

/// What a listing shows of a folder: no hidden names, and links marked.
std::set<std::string> listing(const fs::path& folder) {
  std::set<std::string> names;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    const std::string name = entry.path().lexically_relative(folder);
    if (!name.starts_with('.')) names.insert(name + (entry.is_symlink() ? "@" : ""));
  }
  return names;
}

class Saving : public testing::TestWithParam<Format> {
 protected:
  enum Outcome { kUntouched, kSaved, kRefused, kSavedButUntidy, kNoRoomForError, kWrong };
  static constexpr float kOld = 111;
  static constexpr float kNew = 222;

  void SetUp() override {
    fs::create_directories(original);
    GetParam().saver(old_version, original)();
    if (fs::is_directory(original / "model")) {
      fs::create_directory(original / "model/notes");
      for (const char* name : kOwnFiles) std::ofstream(original / name) << "mine";
    }
    y_of(new_version.session);
  }
  void TearDown() override { fs::remove_all(root); }

  Outcome save_meeting(const Fault& fault) const {
    try {
      const Injection injection(fault);
      save();
      return Injection::has_struck() ? kSaved : kUntouched;
    } catch (const Error& error) {
      if (y_of(new_version.session) != kNew) return kWrong;
      if (std::string_view(error.what()).find("is in place") != std::string_view::npos) {
        return kSavedButUntidy;
      }
      return error.code() == Code::kResourceExhausted ? kRefused : kWrong;
    } catch (const std::bad_alloc&) {
      return fault.effect == Effect::kLastingFailure ? kNoRoomForError : kWrong;
    }
  }

  int save_in_child(const Fault& fault) const {
    const pid_t child = fork();
    if (child == 0) _exit(save_meeting(fault));
    int status = 0;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : kWrong;
  }

  void keep_remains(float y) {
    const char* remains = std::getenv("FAULT_REMAINS");
    if (remains == nullptr || !kept.emplace(listing(folder), y).second) return;
    copy(folder, fs::path(remains) / fmt::format("{}-{}-{}", GetParam().name, kept.size(), y));
  }

  /// Without links a killed save may leave the model missing. The error then says where it is.
  void follow_advice() const try { GetParam().read(folder); } catch (const Error& error) {
    const std::string_view words = error.what();
    ASSERT_THAT(error.what(), testing::HasSubstr("move the old files back from '"));
    const size_t start = words.rfind("from '") + 6;
    const fs::path aside = words.substr(start, words.size() - start - 1);
    copy(aside, aside.parent_path().parent_path(), fs::copy_options::overwrite_existing);
  }

  void check_remains(const Fault& fault, int outcome) {
    ASSERT_NE(outcome, kWrong);
    if (outcome == kKilled && !fault.has_links) follow_advice();
    float y = 0;
    ASSERT_NO_THROW(y = GetParam().read(folder));
    if (outcome == kKilled || outcome == kNoRoomForError) {
      ASSERT_THAT(y, AnyOf(kOld, kNew));
    } else {
      ASSERT_EQ(y, outcome == kRefused ? kOld : kNew);
    }
    if (outcome == kKilled) keep_remains(y);
    if (outcome == kRefused && fault.effect == Effect::kFailure) {
      ASSERT_EQ(listing(folder), listing(original));
      for (const auto& entry : fs::directory_iterator(folder)) {
        ASSERT_FALSE(entry.path().filename().string().starts_with(".tenon"));
      }
    }
    for (const char* name : kOwnFiles) {
      ASSERT_EQ(fs::exists(folder / name), fs::exists(original / name)) << name;
    }
  }

  /// Whatever a killed save left, the next save gives the usual files.
  void check_next_save() const {
    save();
    ASSERT_EQ(GetParam().read(folder), kNew);
    if (!fs::is_directory(folder / "model")) {
      ASSERT_EQ(listing(folder), listing(original));
    }
  }

  void try_each_point(Fault fault) {
    for (int outcome = kSaved; outcome != kUntouched; fault.after += stride_for(fault.site)) {
      SCOPED_TRACE(fmt::format("after {} calls, links: {}, exchange: {}", fault.after,
                               fault.has_links, fault.has_exchange));
      fs::remove_all(folder);
      copy(original, folder);
      outcome = save_in_child(fault);
      ASSERT_NO_FATAL_FAILURE(check_remains(fault, outcome));
      if (outcome == kKilled) {
        ASSERT_NO_FATAL_FAILURE(check_next_save());
      }
      ASSERT_TRUE(outcome != kUntouched || fault.after > 0) << "the fault was never met";
    }
  }

  static void copy(const fs::path& from, const fs::path& to, fs::copy_options more = {}) {
    fs::copy(from, to, more | fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  }

  /// What a user keeps in a SavedModel's folder.
  static constexpr const char* kOwnFiles[] = {"model/README", "model/notes/today"};

  const fs::path root = fs::temp_directory_path() / fmt::format("tenon-faults-{}", getpid());
  const fs::path original = root / "original";
  const fs::path folder = root / "work";
  const Version old_version{1};
  const Version new_version{2};
  const Work save = GetParam().saver(new_version, folder);
  std::set<std::pair<std::set<std::string>, float>> kept;
};

TEST_P(Saving, IsKilled) {
  try_each_point({Site::kFileCall, Effect::kKill});
  try_each_point({Site::kFileCall, Effect::kKill, 0, true, false});
  try_each_point({Site::kFileCall, Effect::kKill, 0, false});
}

TEST_P(Saving, MeetsAFullDisk) {
  try_each_point({Site::kFileCall, Effect::kFailure});
  try_each_point({Site::kFileCall, Effect::kFailure, 0, true, false});
  try_each_point({Site::kFileCall, Effect::kFailure, 0, false});
  try_each_point({Site::kFileCall, Effect::kLastingFailure});
}

TEST_P(Saving, RunsOutOfMemory) {
  try_each_point({Site::kAllocation, Effect::kFailure});
  try_each_point({Site::kAllocation, Effect::kLastingFailure});
}

INSTANTIATE_TEST_SUITE_P(Each, Saving, testing::ValuesIn(kFormats),
                         testing::PrintToStringParamName());

/// Fails each allocation of `work` in turn, between `before` and `after`.
void fail_each_allocation(const Work& before, const Work& work, const Work& after) {
  Fault fault{Site::kAllocation, Effect::kFailure};
  do {
    SCOPED_TRACE(fmt::format("after {} allocations", fault.after));
    before();
    try {
      const Injection injection(fault);
      work();
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), Code::kResourceExhausted) << error.what();
    }
    ASSERT_TRUE(Injection::has_struck() || fault.after > 0) << "the fault was never met";
    ASSERT_NO_FATAL_FAILURE(after());
    fault.after += stride_for(fault.site);
  } while (Injection::has_struck());
}

std::vector<float> floats(const Tensor& tensor) {
  return {tensor.values<float>().begin(), tensor.values<float>().end()};
}

/// A model with a variable, packed weights, a fused formula, a loop over a list, and a branch.
class Running : public testing::Test {
 protected:
  void TearDown() override { set_limits({}); }

  Value build() {
    const Value weight = graph.variable("weight", Tensor::full({32, 32}, 0.01));
    const Value hidden = tanh(matmul(x, weight) + 0.5F) * 2;
    const Value rows = map([](const Value& row) { return row * sum(row); }, {hidden})[0];
    const Value spun = while_loop([&](const Value& i) { return i < turns; },
                                  [](const Value& i) { return i + 1; }, {turns * 0})[0];
    return cond(
        spun > 0, [&] { return take(rows, row_number); }, [&] { return sum(rows, {{0}}); })[0];
  }

  static TensorMap feeds_for(int64_t batch, int64_t turn_count, int row) {
    return {{"x", Tensor::ones({batch, 32})},
            {"turns", Tensor::scalar(turn_count)},
            {"row", Tensor::scalar(row)}};
  }

  void renew() { session = Session(graph, {.threads = 1}); }
  void check_works() const {
    ASSERT_THAT(floats(session.run(feeds, fetches)[0]),
                testing::Pointwise(testing::FloatNear(1e-3F), expected));
  }
  Code code_of_run(const TensorMap& given, const RunOptions& options = {}) const {
    try {
      session.run(given, fetches, {}, options);
    } catch (const Error& error) {
      return error.code();
    }
    return Code::kOk;
  }

  Graph graph;
  const Value x = graph.input("x", f32, {kUnknown, 32});
  const Value turns = graph.input("turns", DType::kInt64, Shape::scalar());
  const Value row_number = graph.input("row", DType::kInt32, Shape::scalar());
  const Value y = build();
  const ValueNames fetches{y.name()};
  const TensorMap feeds = feeds_for(3, 2, 1);
  Session session{graph, {.threads = 1}};
  const std::vector<float> expected = floats(session.run(feeds, fetches)[0]);
};

TEST_F(Running, GoesOnAfterAFirstRunLackedMemory) {
  fail_each_allocation([&] { renew(); }, [&] { session.run(feeds, fetches); },
                       [&] { check_works(); });
}

TEST_F(Running, GoesOnAfterARunWithNewShapesLackedMemory) {
  const TensorMap larger = feeds_for(9, 2, 1);
  const auto warm_up = [&] {
    renew();
    check_works();
  };
  fail_each_allocation(warm_up, [&] { session.run(larger, fetches); }, [&] { check_works(); });
}

TEST_F(Running, GoesOnAfterAnEvaluatorLackedMemory) {
  std::optional<Evaluator> evaluator;
  const auto prepare = [&] {
    evaluator.emplace(std::vector{y}, SessionOptions{.threads = 1});
    for (const auto& [name, value] : feeds) evaluator->assign(graph.value(name), value);
  };
  fail_each_allocation(
      prepare, [&] { evaluator->value(y); },
      [&] {
        ASSERT_THAT(floats(evaluator->value(y)),
                    testing::Pointwise(testing::FloatNear(1e-3F), expected));
      });
}

TEST_F(Running, GoesOnAfterAnErrorADeadlineAndACancellation) {
  const std::atomic<bool> cancelled = true;
  const TensorMap endless = feeds_for(3, INT64_MAX, 1);
  EXPECT_EQ(code_of_run(feeds_for(3, 2, 7)), Code::kInvalidArgument);
  check_works();
  EXPECT_EQ(code_of_run(endless, {.timeout = std::chrono::milliseconds(5)}),
            Code::kDeadlineExceeded);
  check_works();
  EXPECT_EQ(code_of_run(endless, {.cancel = &cancelled}), Code::kCancelled);
  check_works();
}

TEST_F(Running, GoesOnAfterMeetingTheMemoryLimitAtEachPoint) {
  int64_t bytes = 0;
  for (Code code = Code::kResourceExhausted; code != Code::kOk;) {
    renew();
    set_limits({.memory_bytes = bytes += 128 * stride_for(Site::kAllocation)});
    code = code_of_run(feeds);
    set_limits({});
    ASSERT_THAT(code, AnyOf(Code::kOk, Code::kResourceExhausted)) << bytes;
    ASSERT_NO_FATAL_FAILURE(check_works()) << bytes;
    // If failed runs kept any memory counted, the limit would never catch up.
    ASSERT_LT(bytes, 64 << 10);
  }
  EXPECT_GT(bytes, 4 * 32 * 32);
}

TEST(Loading, GivesAnErrorOrTheWholeModelWhenMemoryIsLacking) {
  const std::string path = fs::temp_directory_path() / fmt::format("tenon-loading-{}", getpid());
  const Version version(1);
  save_model(version.session, path,
             {.signatures = {{"serving_default", {.outputs = {{"y", version.y}}}}}});
  std::optional<Model> model;
  const auto check = [&] {
    try {
      ASSERT_TRUE(!model || y_of(model->session()) == 111);
    } catch (const Error& error) {
      // A constant that did not fit is a fault of its node, which is raised when it is needed.
      ASSERT_EQ(error.code(), Code::kResourceExhausted) << error.what();
    }
  };
  fail_each_allocation([&] { model.reset(); }, [&] { model = Model::load(path); }, check);
  fs::remove_all(path);
}

}  // namespace
}  // namespace tenon
