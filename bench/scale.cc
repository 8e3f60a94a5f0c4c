// Checks that cost grows no faster than the job, that repeated work leaves memory flat, and that
// huge tensors come out right. Each job runs in a process of its own, whose CPU time and peak
// memory are what is compared.
//
//   scale TENON FOLDER [JOB...]
//
// TENON is the command, and FOLDER is where a folder for the files is made and then removed.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "base/disk.h"
#include "base/fail.h"
#include "base/function_ref.h"
#include "codecs/checkpoint_v2.h"
#include "tenon/tenon.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;
using Values = std::vector<Value>;

constexpr SessionOptions kOneThread{.threads = 1};
constexpr const char* kFloatAttr = "value { type: DT_FLOAT }";

fs::path command;

/// Makes this process the command.
[[noreturn]] void become_tenon(std::vector<std::string> words) {
  words.insert(words.begin(), command);
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  if (std::freopen("/dev/null", "w", stdout) != nullptr) execv(pointers[0], pointers.data());
  fail("cannot run '{}'", words[0]);
}

void expect(const Tensor& found, double wanted, std::string_view what) {
  const double number = cast(found, f64).item<double>();
  require(std::abs(number - wanted) <= 1e-9 * std::abs(wanted), "{} is {}, not {}", what, number,
          wanted);
}

void expect_refusal(std::string_view name, FunctionRef<void()> work) {
  try {
    work();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(name) != std::string_view::npos) return;
    throw;
  }
  fail("{} was not refused", name);
}

Tensor run_on_one(const Graph& graph, const std::string& fetch) {
  return Session(graph, kOneThread).run({{"x", Tensor::scalar(1.0F)}}, {fetch})[0];
}

// Nodes

void write_chain(int64_t length) {
  Graph graph;
  const Value x = graph.input("x", f32);
  Value total = x;
  for (int64_t i = 1; i < length; ++i) total = total + x;
  named(total, "total");
  save_graph(graph, "chain.pb");
}

void run_chain(int64_t length) {
  expect(run_on_one(Graph::load("chain.pb"), "total"), length, "the total");
}

/// Each layer gives back an input of ones.
void transform_layers(int64_t count) {
  Graph graph;
  const Value x = graph.input("x", f32, {kUnknown, 4});
  Value y = x;
  for (int64_t i = 0; i < count; ++i) y = (relu(matmul(y, Tensor::full({4, 4}, 0.25))) + y) / 2;
  const Value slope = named(mean(gradient(y, x)), "slope");
  save_graph(simplify(graph, {slope}), "layers.pbtxt");

  const Graph read = Graph::load("layers.pbtxt");
  Evaluator evaluator({read.value("slope")}, kOneThread);
  evaluator.assign(read.value("x"), Tensor::ones({2, 4}));
  expect(evaluator.evaluate()[0], 1, "the slope");
}

// Functions

/// Calls, branches and loops in a row, each with functions of its own.
void call_functions(int64_t count) {
  Graph graph;
  const Value x = graph.input("x", f32, Shape::scalar());
  Value y = x;
  for (int64_t i = 0; i < count; i += 5) {
    y = trace("step", {{f32, Shape::scalar()}}, [&](const Value& a) { return a + i; })(y);
    y = cond(y > 0, [&] { return y - i; }, [&] { return y * i; })[0];
    y = while_loop([&](const Value& a) { return a < i + 1; },
                   [&](const Value& a) { return a + (i + 1); }, {y})[0];
    y = y - (i == 0 ? 0 : i + 1);
  }
  named(y + gradient(y, x), "result");
  save_graph(graph, "functions.pb");
  expect(run_on_one(Graph::load("functions.pb"), "result"), 2, "the result");
}

std::string placeholder_text() {
  return fmt::format("node {{ name: 'x' op: 'Placeholder' attr {{ key: 'dtype' {} }} }}\n",
                     kFloatAttr);
}

/// Each function adds its argument to what the next gives.
void nest_functions(int64_t depth) {
  std::string text = placeholder_text() + "node { name: 'y' op: 'f0' input: 'x' } library {\n";
  for (int64_t i = 0; i < depth; ++i) {
    text += fmt::format(
        "function {{ signature {{ name: 'f{0}' input_arg {{ name: 'a' type: DT_FLOAT }}"
        "  output_arg {{ name: 'y' type: DT_FLOAT }} }}"
        "  node_def {{ name: 'inner' op: '{1}' input: 'a' attr {{ key: 'T' {2} }} }}"
        "  node_def {{ name: 'sum' op: 'AddV2' input: ['a', 'inner:y:0'] attr {{ key: 'T' {2} }} }}"
        "  ret {{ key: 'y' value: 'sum:z:0' }} }}\n",
        i, i + 1 < depth ? fmt::format("f{}", i + 1) : "Abs", kFloatAttr);
  }
  expect(run_on_one(Graph::parse(text + "}"), "y"), depth + 1, "the result");
}

// Variables

Values add_variables(Graph& graph, int64_t count) {
  Values variables;
  for (int64_t i = 0; i < count; ++i) {
    variables.push_back(graph.variable(fmt::format("v{}", i), 1.0));
  }
  return variables;
}

Value weighted_sum(const Value& x, const Values& variables) {
  Value total = x * 0;
  for (const Value& variable : variables) total = total + x * variable;
  return total;
}

void train_and_save(int64_t count) {
  Graph graph;
  const Value x = graph.input("x", f32, Shape::scalar());
  const Value y = weighted_sum(x, add_variables(graph, count));
  const Value step = minimize(y, trainable_variables(y), Momentum{.learning_rate = 0.5});
  const Session session(graph, kOneThread);
  const TensorMap feeds{{"x", Tensor::scalar(1.0F)}};
  session.run(feeds, {}, {step});
  save_model(session, "model", {.signatures = {{"serving_default", {{{"x", x}}, {{"y", y}}}}}});

  const Model model = Model::load("model", {.session = kOneThread});
  save_checkpoint(model.session(), "checkpoint");
  restore_checkpoint(model.session(), "checkpoint");
  const int64_t half = count / 2;
  expect(model.run(feeds).at("y"), half, "the sum");
}

/// One function reads them all, and one loop assigns them all.
void capture_variables(int64_t count) {
  Graph graph;
  const Value x = graph.input("x", f32, Shape::scalar());
  const Values variables = add_variables(graph, count);
  const Value y = trace("sum", {{f32, Shape::scalar()}},
                        [&](const Value& a) { return weighted_sum(a, variables); })(x);
  const Value slopes = sum(stack(gradients(y, variables)));
  const Value doubling = while_loop([](const Value& i) { return i < 3; },
                                    [&](const Value& i) {
                                      for (const Value& v : variables) assign(v, v * 2);
                                      return i + 1;
                                    },
                                    {x})[0];
  const Session session(graph, kOneThread);
  const TensorMap feeds{{"x", Tensor::scalar(1.0F)}};
  session.run(feeds, {doubling});
  expect(session.run(feeds, {y + slopes})[0], 5 * count, "the sum");
}

/// TensorFlow 1's kind, which one node reads together after their assignments.
void sum_ref_variables(int64_t count) {
  Graph graph;
  const Value x = graph.input("x", f32, Shape::scalar());
  std::vector<Operand> assigned;
  for (int64_t i = 0; i < count; ++i) {
    const Value ref = graph.raw_op("VariableV2", {}, {{"dtype", f32}, {"shape", x.shape()}})[0];
    assigned.emplace_back(raw_op("Assign", {ref, x})[0]);
  }
  expect(run_on_one(graph, raw_op("AddN", assigned)[0]), count, "the sum");
}

/// The graphs' functions have one name, and different bodies.
void merge_graphs(int64_t count) {
  std::vector<GraphSpec> specs;
  for (int64_t i = 0; i < count; ++i) {
    const std::string text = fmt::format(
        "node {{ name: 'y' op: 'scale' input: 'x' }} library {{ function {{"
        "  signature {{ name: 'scale' input_arg {{ name: 'a' type: DT_FLOAT }}"
        "    output_arg {{ name: 'b' type: DT_FLOAT }} }}"
        "  node_def {{ name: 'leak' op: 'LeakyRelu' input: 'a' attr {{ key: 'T' {} }}"
        "    attr {{ key: 'alpha' value {{ f: {} }} }} }}"
        "  ret {{ key: 'b' value: 'leak:activations:0' }} }} }}",
        kFloatAttr, i);
    const Graph graph = Graph::parse(placeholder_text() + text);
    specs.push_back({graph, {}, {"x"}, {graph.value("y") + 1}});
  }
  save_graph(concatenate_graphs(specs).graph, "merged.pb");
  const MergedGraph chain = chain_graphs(specs);
  const TensorMap feeds{{chain.inputs[0], Tensor::scalar(0.0F)}};
  expect(Session(chain.graph, kOneThread).run(feeds, chain.outputs)[0], count, "the result");
}

// Data

void classify_batch(int64_t batch) {
  Graph graph;
  const Value x = graph.input("x", f32, {kUnknown, 28, 28, 1});
  Value y = max_pool(relu(conv(x, Tensor::full({3, 3, 1, 32}, 0.1))), {2, 2});
  y = max_pool(relu(conv(y, Tensor::full({3, 3, 32, 64}, 0.01))), {2, 2});
  y = softmax(matmul(reshape(y, {kUnknown, 1600}), Tensor::full({1600, 8}, 0.01)));
  const Session session(graph, kOneThread);
  const TensorMap feeds{{"x", Tensor::ones({batch, 28, 28, 1})}};
  const Value total = round(sum(y));
  for (int run = 0; run < 3; ++run) expect(session.run(feeds, {total})[0], batch, "the total");
}

/// At changing shapes, with now and then new weights, a failure, and a plan that was dropped.
void repeat_runs(int64_t count) {
  Graph graph;
  const Value x = graph.input("x", f32, {kUnknown, kUnknown, 8});
  const Value weights = graph.variable("weights", Tensor::ones({8, 8}));
  const Value y = max(relu(matmul(x, weights) - 7));
  const std::string renew = assign(weights, weights * 1);
  std::vector<std::string> rare(100);
  for (std::string& name : rare) name = abs(y);

  const Session session(graph, kOneThread);
  for (int64_t run = 0; run < count; ++run) {
    const TensorMap feeds{{"x", Tensor::ones({1 + run % 7, 1 + run % 11, 8})}};
    const std::string fetch = run % 100 == 0 ? rare[run / 100 % rare.size()] : y.name();
    expect(session.run(feeds, {fetch})[0], 1, "the result");
    if (run % 50 != 0) continue;
    session.run({}, {}, {renew});
    expect_refusal("'x'", [&] { session.run({{"x", Tensor::ones({1, 1, 9})}}, {y}); });
  }
}

void iterate(int64_t count) {
  Graph graph;
  const Value x = graph.input("x", f32, Shape::scalar());
  const Value last = while_loop([&](const Value& i) { return i < count; },
                                [&](const Value& i) { return i + x; }, {x})[0];
  expect(run_on_one(graph, last), count, "the count");
}

void write_table(int64_t rows) {
  Graph graph;
  named(sum(graph.input("x", f32, {kUnknown, 2}), {.axes = {1}}), "total");
  save_graph(graph, "sum.pb");
  std::ofstream table("table.csv");
  table << "id,x_0,x_1\n";
  for (int64_t row = 0; row < rows; ++row) table << row << ",1," << row % 100 << '\n';
}

void score_table(int64_t /*rows*/) {
  become_tenon({"run", "sum.pb", "--input", "table.csv", "--keep", "id", "--save", "scores.csv"});
}

// Huge tensors

constexpr int64_t k2To31 = int64_t{1} << 31;
constexpr int64_t k2To32 = int64_t{1} << 32;
constexpr int64_t kColumns = 4096;

/// The bytes that are not zero. Each holds its place in this list, plus one.
constexpr int64_t kMarks[] = {0, k2To31 - 1, k2To31, k2To32 - 1, k2To32, k2To32 + kColumns - 1};
const Shape& bytes_shape() {
  static const Shape shape{k2To32 / kColumns + 1, kColumns};
  return shape;
}

Value gather(const Value& vector, int64_t place) {
  return raw_op("GatherV2", {vector, Tensor::scalar(place), 0})[0];
}

void write_huge_checkpoint(int64_t /*size*/) {
  Tensor bytes(DType::kUInt8, bytes_shape());
  for (uint8_t mark = 0; const int64_t place : kMarks) bytes.data<uint8_t>()[place] = ++mark;
  const SavedTensor tensors[] = {{"bytes", bytes}, {"later", Tensor::scalar(7.0F)}};
  save_checkpoint(*disk(), "huge", tensors);
}

void read_huge_checkpoint(int64_t /*size*/) {
  Graph graph = Graph::parse(fmt::format(
      "node {{ name: 'bytes' op: 'VariableV2' attr {{ key: 'dtype' value {{ type: DT_UINT8 }} }}"
      "  attr {{ key: 'shape' value {{ shape {{ dim {{ size: {} }} dim {{ size: {} }} }} }} }} }}"
      "node {{ name: 'later' op: 'VariableV2' attr {{ key: 'dtype' {} }}"
      "  attr {{ key: 'shape' value {{ shape {{}} }} }} }}",
      bytes_shape()[0], kColumns, kFloatAttr));
  const Session session(graph);
  restore_checkpoint(session, "huge");
  const auto value_of = [&](const Value& value) { return session.run({}, {value})[0]; };
  expect(value_of(graph.value("later")), 7, "the variable that lies past 4 GB");

  const Value bytes = graph.value("bytes");
  const Value flat = reshape(bytes, {kUnknown});
  for (int mark = 0; const int64_t place : kMarks) {
    expect(value_of(gather(flat, place)), ++mark, fmt::format("the byte gathered at {}", place));
    expect(value_of(slice(flat, {place})), mark, fmt::format("the byte sliced at {}", place));
  }
  expect(value_of(raw_op("Size", {bytes}, {{"out_type", DType::kInt64}})[0]), k2To32 + kColumns,
         "the size");
  expect(value_of(raw_op("Sum", {flat, 0})[0]), 21, "the sum");
  expect(value_of(slice(flip(bytes, {0}), {0, -1})), 6, "the end of the first row when flipped");
  expect_refusal("Size", [&] { value_of(raw_op("Size", {bytes})[0]); });
  expect_refusal("Shape", [&] { value_of(shape_of(flat)); });
}

/// Element (r, c) is r + c / 4, which float32 holds exactly.
void compute_huge_floats(int64_t /*size*/) {
  constexpr int64_t kRows = k2To31 / kColumns + 2;
  Graph graph;
  const Value rows = graph.input("rows", f32, {kUnknown, 1});
  const Value table = relu(rows + cast(arange(graph, 0, kColumns), f32) / 4);
  const Value flat = reshape(table, {kUnknown});
  Tensor last_column = Tensor::zeros({kColumns, 1});
  last_column.values<float>().back() = 1;

  constexpr double kLast = kRows - 1 + (kColumns - 1) / 4.0;
  const std::pair<Value, double> checks[] = {
      {gather(flat, k2To31 - 1), kLast - 2},
      {gather(flat, k2To31), kRows - 2},
      {slice(table, {-1, -1}), kLast},
      {max(table), kLast},
      {argmax(flat, 0), kRows * kColumns - 1},
      {slice(max(table, {.axes = {0}}), {0}), kRows - 1},
      {slice(min(table, {.axes = {1}}), {-1}), kRows - 1},
      {slice(matmul(table, last_column), {-1, 0}), kLast},
  };
  std::vector<std::string> fetches;
  for (const auto& [value, wanted] : checks) fetches.push_back(value);
  Tensor numbers = Tensor::zeros({kRows, 1});
  for (int64_t row = 0; row < kRows; ++row) numbers.data<float>()[row] = static_cast<float>(row);
  const std::vector<Tensor> found = Session(graph).run({{rows, numbers}}, fetches);
  for (size_t i = 0; i < found.size(); ++i) expect(found[i], checks[i].second, fetches[i]);
}

// Measuring

enum class Growth : uint8_t {
  kLinear,
  kFlatMemory,
  kNone,  // It runs once, for its results.
};

using Work = void (*)(int64_t size);

struct Job {
  std::string_view name;
  int64_t size;
  Work work;
  Growth growth = Growth::kLinear;
  /// Writes the files, and is not measured.
  Work prepare = nullptr;
};

constexpr Job kJobs[] = {
    {"nodes", 100'000, run_chain, Growth::kLinear, write_chain},
    {"layers", 1000, transform_layers},
    {"functions", 1000, call_functions},
    {"nesting", 2000, nest_functions},
    {"variables", 2000, train_and_save},
    {"captures", 2000, capture_variables},
    {"refs", 5000, sum_ref_variables},
    {"merges", 1000, merge_graphs},
    {"batch", 500, classify_batch},
    {"runs", 100'000, repeat_runs, Growth::kFlatMemory},
    {"iterations", 1'000'000, iterate, Growth::kFlatMemory},
    {"rows", 100'000, score_table, Growth::kFlatMemory, write_table},
    {"checkpoint", k2To32 + kColumns, read_huge_checkpoint, Growth::kNone, write_huge_checkpoint},
    {"tensor", k2To31 + 2 * kColumns, compute_huge_floats, Growth::kNone},
};

// Ten times the job may take this many times as much. A small job gains from the caches, and arrays
// grow by doubling. Quadratic work would take a hundred times.
constexpr double kMostTimeGrowth = 20;
constexpr double kMostMemoryGrowth = 13;
// About a byte for each run of a million.
constexpr double kMostFlatMegabytes = 1;

struct Cost {
  double seconds;
  double megabytes;
};

Cost cost_in_child(Work work, int64_t size) {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    try {
      work(size);
    } catch (const std::exception& error) {
      fmt::print(stderr, "{}\n", error.what());
      _exit(1);
    }
    _exit(0);
  }
  int status = -1;
  rusage usage{};
  require(child > 0 && wait4(child, &status, 0, &usage) == child, "it cannot be started");
  require(status == 0, "it {} at the size {}", WIFSIGNALED(status) ? "was killed" : "failed", size);
  const auto seconds = [](timeval time) { return time.tv_sec + time.tv_usec / 1e6; };
  return {seconds(usage.ru_utime) + seconds(usage.ru_stime), usage.ru_maxrss * 1024 / 1e6};
}

Cost measure(const Job& job, int64_t size) {
  if (job.prepare != nullptr) cost_in_child(job.prepare, size);
  const Cost cost = cost_in_child(job.work, size);
  fmt::print("{:<12}{:>12}{:>10.2f}{:>10.1f}", job.name, size, cost.seconds, cost.megabytes);
  return cost;
}

void check(const Job& job) {
  const Cost usual = measure(job, job.size);
  fmt::print("\n");
  if (job.growth == Growth::kNone) return;
  const Cost large = measure(job, 10 * job.size);
  const double time_growth = large.seconds / usual.seconds;
  const double memory_growth = large.megabytes / usual.megabytes;
  fmt::print("{:>9.1f}x{:>9.1f}x\n", time_growth, memory_growth);
  require(time_growth <= kMostTimeGrowth, "its time grows faster than the job");
  require(memory_growth <= kMostMemoryGrowth, "its memory grows faster than the job");
  require(
      job.growth != Growth::kFlatMemory || large.megabytes <= usual.megabytes + kMostFlatMegabytes,
      "its memory is not flat");
}

/// The number of jobs that failed.
int check_all(const std::vector<std::string_view>& names, const fs::path& folder) {
  fmt::print("{:<12}{:>12}{:>10}{:>10}{:>10}{:>10}\n", "job", "size", "CPU s", "peak MB", "time",
             "memory");
  int failures = 0;
  for (const Job& job : kJobs) {
    if (!names.empty() && std::ranges::count(names, job.name) == 0) continue;
    fs::create_directories(folder);
    fs::current_path(folder);
    try {
      check(job);
    } catch (const Error& error) {
      fmt::print("FAILED {}: {}\n", job.name, error.what());
      ++failures;
    }
    fs::remove_all(folder);
  }
  return failures;
}

}  // namespace
}  // namespace tenon

int main(int argc, char** argv) try {
  using namespace tenon;
  require(argc >= 3, "usage: scale TENON FOLDER [JOB...]");
  const std::vector<std::string_view> names(argv + 3, argv + argc);
  for (const std::string_view name : names) {
    require(std::ranges::count(kJobs, name, &Job::name) > 0, "there is no job named '{}'", name);
  }
  command = fs::absolute(argv[1]);
  return check_all(names, fs::absolute(argv[2]) / fmt::format("scale_{}", getpid())) > 0 ? 1 : 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 2;
}
