// The expressions of docs/operators.md, for test_operators.py.
//
// With no argument, prints a line for each: its operators, a tab and its text. Given a folder,
// builds each job of jobs.npz there, and writes results.npz and graph.pb. A job's arrays are named
// "JOB/OPERAND", and it has one array "JOB/is/OPERATOR". Each job is also run eagerly.
#include <algorithm>
#include <cmath>
#include <functional>
#include <iostream>
#include <map>

#include "base/disk.h"
#include "io/npz.h"
#include "tenon/tenon.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

struct Row {
  std::string operators;
  std::string text;
  std::function<std::vector<Value>()> build;
};

std::vector<Value> as_list(const Value& value) { return {value}; }
std::vector<Value> as_list(std::vector<Value> values) { return values; }

/// Running sums of the elements of all the tensors.
Tensor of_tensors(const std::vector<Tensor>& tensors) {
  std::vector<double> sums;
  for (const Tensor& tensor : tensors) {
    const Tensor wide = cast(tensor, f64);
    for (const double element : wide.values<double>()) {
      sums.push_back(element + (sums.empty() ? 0 : sums.back()));
    }
  }
  return cast(Tensor::of({std::ssize(sums)}, sums), tensors[0].dtype());
}
Tensor of_tensor(const Tensor& tensor) { return of_tensors({tensor}).reshaped(tensor.shape()); }

Value f(const Value& x) { return sin(x) + 2 * x; }
Value g(const Value& so_far, const Value& x) { return so_far / 2 - x; }
Value of_indices(const std::vector<Value>& index) { return f(index[0] * 4 + index[1]); }

/// The names that the expressions use. Those that a job does not give are empty or zero.
struct Job {
  Ints ints(const std::string& key) const {
    return arrays.contains(key) ? to_ints(arrays.at(key)) : Ints{};
  }
  int64_t integer(const std::string& key) const { return arrays.contains(key) ? ints(key)[0] : 0; }

  Value input(const std::string& key) {
    if (!arrays.contains(key)) return {};
    const Tensor& array = arrays.at(key);
    if (runs_eagerly) return graph.constant(array);
    return graph.input(prefix + key, array.dtype(),
                       hides_sizes ? unknown_dims(array.rank()) : array.shape());
  }
  std::vector<Value> inputs(const std::string& start) {
    std::vector<Value> values;
    for (const auto& [key, array] : arrays) {
      if (key.starts_with(start)) values.push_back(input(key));
    }
    return values;
  }

  std::vector<Row> table();

  Graph graph;
  std::string prefix;
  TensorMap arrays;
  bool runs_eagerly = false;

  bool hides_sizes = integer("hides_sizes") != 0;
  bool flip_x = integer("flip_x") != 0, flip_y = integer("flip_y") != 0;
  Value x = input("x"), y = input("y"), z = input("z"), w = input("w"), dy = input("dy");
  Value a = input("a"), b = input("b");
  std::vector<Value> parts = inputs("part");
  std::string name = prefix + "tensor";
  Tensor tensor = arrays["tensor"];
  DType dtype = static_cast<DType>(integer("dtype"));
  Shape shape = Shape(ints("shape"));
  Padding padding = integer("same") != 0 ? Padding::kSame : Padding::kValid;
  int64_t i = integer("i"), j = integer("j"), n = integer("n");
  int64_t axis = integer("axis"), seed = integer("seed");
  Ints axes = ints("axes"), counts = ints("counts"), indices = ints("indices");
  Ints strides = ints("strides"), rates = ints("rates"), window = ints("window");
};

// clang-format off
#define ROW(operators, ...) {operators, #__VA_ARGS__, [&] { return as_list(__VA_ARGS__); }}

std::vector<Row> Job::table() {
  return {
      // Inputs and creation
      ROW("Var", graph.input(name, dtype, shape)),
      ROW("Const", graph.constant(tensor)),
      ROW("Noop Copy", x),
      ROW("Empty Zeros", zeros(graph, shape, dtype)),
      ROW("Ones", ones(graph, shape, dtype)),
      ROW("Reset", zeros_like(x)),
      ROW("Create", full(graph, shape, a, dtype)),
      ROW("Sequential", reshape(a + b * arange(graph, 0, shape.element_count(), {.dtype = dtype}), shape)),
      ROW("OfArray", reshape(stack(parts), shape)),
      ROW("OneHot", one_hot(cast(x, i64), n, dtype)),
      ROW("Uniform", random_uniform(graph, shape, {.low = a, .high = b, .dtype = dtype, .seed = seed})),
      ROW("Gaussian", random_normal(graph, shape, {.mean = a, .stddev = b, .dtype = dtype, .seed = seed})),
      ROW("Bernoulli", random_bernoulli(graph, shape, {.probability = a, .dtype = dtype, .seed = seed})),
      ROW("Draw", random_choice(x, n, {.axis = axis, .seed = seed})),
      // Slices and shapes
      ROW("Get", slice(x, {i, j})),
      ROW("Set", slice_update(x, {i, j}, a)),
      ROW("GetSlice", slice(x, {Slice{1, 3}, Slice{4, 0, -2}})),
      ROW("SetSlice", slice_update(x, {Slice{1, 3}, Slice{4, 0, -2}}, y)),
      ROW("Row", take(x, {i})),
      ROW("Rows", take(x, indices)),
      ROW("CopyRowTo", slice_update(x, {Slice{i, i + 1}}, y)),
      ROW("CopyColTo", slice_update(x, {Slice{}, Slice{j, j + 1}}, y)),
      ROW("RowNum", slice(shape_of(x), {0})),
      ROW("ColNum", slice(shape_of(x), {1})),
      ROW("ToRows", split(x, x.shape()[0])),
      ROW("OfRows", concatenate(parts)),
      ROW("Concatenate", concatenate(parts, axis)),
      ROW("Split", split_sizes(x, counts, axis)),
      ROW("Reshape", reshape(x, shape)),
      ROW("Transpose", transpose(x, axes)),
      ROW("Reverse", flip(x)),
      ROW("Tile", tile(x, counts)),
      ROW("Repeat", repeat(repeat(x, counts[0], 0), counts[1], 1)),
      ROW("Pad", pad(x, {{1, 2}, {0, 3}}, {.value = a})),
      // Closures
      ROW("Init", from_function(graph, shape, of_indices, dtype)),
      ROW("Map", map(f, {x})[0]),
      ROW("Fold", expand_dims(fold(g, {a + zeros_like(take(x, 0, axis))}, {x}, {.axis = axis})[0], axis)),
      ROW("Scan", running_fold(g, {}, {x}, {.axis = axis})[0]),
      ROW("Delay", host_callback(x, of_tensor)),
      ROW("DelayArray", host_callback(parts, dtype, shape, of_tensors)),
      ROW("LazyPrint", debug_print(x, {.label = "x is", .edge_items = n})),
      // Elementwise
      ROW("Neg Scalar_Neg", -x),
      ROW("Sqr Scalar_Sqr", square(x)),
      ROW("Signum Scalar_Signum", sign(x)),
      ROW("Round Scalar_Round", where(equal(abs(x - round(x)), 0.5), x + 0.5 * sign(x), round(x))),
      ROW("Abs Scalar_Abs", abs(x)),
      ROW("Floor Scalar_Floor", floor(x)),
      ROW("Ceil Scalar_Ceil", ceil(x)),
      ROW("Sqrt Scalar_Sqrt", sqrt(x)),
      ROW("Exp Scalar_Exp", exp(x)),
      ROW("Log Scalar_Log", log(x)),
      ROW("Log2 Scalar_Log2", log2(x)),
      ROW("Log10 Scalar_Log10", log10(x)),
      ROW("Sin Scalar_Sin", sin(x)),
      ROW("Cos Scalar_Cos", cos(x)),
      ROW("Tan Scalar_Tan", tan(x)),
      ROW("Asin Scalar_Asin", asin(x)),
      ROW("Acos Scalar_Acos", acos(x)),
      ROW("Atan Scalar_Atan", atan(x)),
      ROW("Sinh Scalar_Sinh", sinh(x)),
      ROW("Cosh Scalar_Cosh", cosh(x)),
      ROW("Tanh Scalar_Tanh", tanh(x)),
      ROW("Asinh Scalar_Asinh", asinh(x)),
      ROW("Acosh Scalar_Acosh", acosh(x)),
      ROW("Atanh Scalar_Atanh", atanh(x)),
      ROW("Sigmoid Scalar_Sigmoid", sigmoid(x)),
      ROW("Relu Scalar_Relu", relu(x)),
      ROW("Add AddScalar ScalarAdd Scalar_Add", x + y),
      ROW("Sub SubScalar ScalarSub Scalar_Sub", x - y),
      ROW("Mul MulScalar ScalarMul Scalar_Mul", x * y),
      ROW("Div DivScalar ScalarDiv Scalar_Div", x / y),
      ROW("Pow PowScalar ScalarPow Scalar_Pow", pow(x, y)),
      ROW("Atan2 Atan2Scalar ScalarAtan2 Scalar_Atan2", atan2(x, y)),
      ROW("Hypot", hypot(x, y)),
      ROW("Min2", minimum(x, y)),
      ROW("Max2", maximum(x, y)),
      ROW("ClipByValue", clip(x, a, b)),
      ROW("FMA", x * y + z),
      ROW("Fused_Adagrad", a / sqrt(x + b)),
      ROW("EltEqual EltEqualScalar", cast(equal(x, y), dtype)),
      ROW("EltNotEqual EltNotEqualScalar", cast(not_equal(x, y), dtype)),
      ROW("EltLess EltLessScalar", cast(x < y, dtype)),
      ROW("EltGreater EltGreaterScalar", cast(x > y, dtype)),
      ROW("EltLessEqual EltLessEqualScalar", cast(x <= y, dtype)),
      ROW("EltGreaterEqual EltGreaterEqualScalar", cast(x >= y, dtype)),
      // Reductions and matrices
      ROW("Min", min(x, {.axes = {axis}, .keep_dims = true})),
      ROW("Max", max(x, {.axes = {axis}, .keep_dims = true})),
      ROW("Sum", sum(x, {.axes = {axis}, .keep_dims = true})),
      ROW("SumReduce", sum(x, {.axes = axes, .keep_dims = true})),
      ROW("Min'", min(x)),
      ROW("Max'", max(x)),
      ROW("Sum'", sum(x)),
      ROW("L1norm'", norm(x, {.order = 1})),
      ROW("L2norm'", norm(x)),
      ROW("L2NormSqr'", sum(square(x))),
      ROW("ClipByL2norm", clip_by_norm(x, a)),
      ROW("Dot", a * matmul(x, y, {.transpose_a = flip_x, .transpose_b = flip_y}) + b * z),
      ROW("Inv", inv(x)),
      ROW("Trace", trace(x)),
      // Convolution and pooling
      ROW("Conv1d Conv2d Conv3d", conv(x, w, {.strides = strides, .padding = padding})),
      ROW("Conv1dBackwardInput Conv2dBackwardInput Conv3dBackwardInput", vjp({conv(x, w, {.strides = strides, .padding = padding})}, {x}, {dy})),
      ROW("Conv1dBackwardKernel Conv2dBackwardKernel Conv3dBackwardKernel", vjp({conv(x, w, {.strides = strides, .padding = padding})}, {w}, {dy})),
      ROW("DilatedConv1d DilatedConv2d DilatedConv3d", conv(x, w, {.strides = strides, .padding = padding, .dilations = rates})),
      ROW("DilatedConv1dBackwardInput DilatedConv2dBackwardInput DilatedConv3dBackwardInput", vjp({conv(x, w, {.strides = strides, .padding = padding, .dilations = rates})}, {x}, {dy})),
      ROW("DilatedConv1dBackwardKernel DilatedConv2dBackwardKernel DilatedConv3dBackwardKernel", vjp({conv(x, w, {.strides = strides, .padding = padding, .dilations = rates})}, {w}, {dy})),
      ROW("TransposeConv1d TransposeConv2d TransposeConv3d", conv_transpose(x, w, {.strides = strides, .padding = padding})),
      ROW("TransposeConv1dBackwardInput TransposeConv2dBackwardInput TransposeConv3dBackwardInput", vjp({conv_transpose(x, w, {.strides = strides, .padding = padding})}, {x}, {dy})),
      ROW("TransposeConv1dBackwardKernel TransposeConv2dBackwardKernel TransposeConv3dBackwardKernel", vjp({conv_transpose(x, w, {.strides = strides, .padding = padding})}, {w}, {dy})),
      ROW("MaxPool1d MaxPool2d MaxPool3d", max_pool(x, window, {.strides = strides, .padding = padding})),
      ROW("MaxPool1dBackward MaxPool2dBackward MaxPool3dBackward", vjp({max_pool(x, window, {.strides = strides, .padding = padding})}, {x}, {dy})),
      ROW("AvgPool1d AvgPool2d AvgPool3d", avg_pool(x, window, {.strides = strides, .padding = padding})),
      ROW("AvgPool1dBackward AvgPool2dBackward AvgPool3dBackward", vjp({avg_pool(x, window, {.strides = strides, .padding = padding})}, {x}, {dy})),
      ROW("UpSampling2d", upsample(x, counts)),
      ROW("UpSampling2dBackward", vjp({upsample(x, counts)}, {x}, {dy})),
      // Builders that Owl has no operator for
      ROW("relu6", relu6(x)),
      ROW("elu", elu(x)),
      ROW("selu", selu(x)),
      ROW("gelu", gelu(x)),
      ROW("silu", silu(x)),
      ROW("softplus", softplus(x)),
      ROW("leaky_relu", leaky_relu(x, 0.1)),
      ROW("softmax", softmax(x, axis)),
      ROW("log_softmax", log_softmax(x, axis)),
      ROW("sparse_cross_entropy", cross_entropy(x, cast(y, i32))),
      ROW("cross_entropy", cross_entropy(x, y)),
      ROW("dropout", dropout(x, a, {.seed = seed})),
      ROW("integers", random_uniform(shape_of(x), {.low = -2, .high = 3, .dtype = i64, .seed = seed})),
      ROW("without_replacement", random_choice(x, n, {.axis = axis, .replace = false, .seed = seed})),
      ROW("arange", arange(graph, 2.5, 0.75, {.step = -0.5, .dtype = dtype})),
      ROW("subscript", slice(x, {kNewAxis, -1, kEllipsis, Slice{.step = -1}})),
      ROW("broadcast_update", slice_update(x, {kEllipsis, Slice{-2}}, y)),
      ROW("take", take(x, cast(y, i32), axis)),
      ROW("unstack", unstack(x, axis)),
      ROW("flip", flip(x, axes)),
      ROW("reflect", pad(x, {{2, 1}}, {.mode = PadMode::kReflect})),
      ROW("symmetric", pad(x, {{2, 1}}, {.mode = PadMode::kSymmetric})),
      ROW("norm", norm(x, {.order = 3, .axes = axes, .keep_dims = true})),
      ROW("largest", norm(x, {.order = HUGE_VAL})),
      ROW("solve", solve(x, y)),
  };
}
// clang-format on

/// The job's results, and if it asks for that, the gradient of their squares after them.
std::vector<Value> build(Job& job) {
  for (const auto& [key, array] : job.arrays) {
    if (!key.starts_with("is/")) continue;
    for (const Row& row : job.table()) {
      if ((' ' + row.operators + ' ').find(' ' + key.substr(3) + ' ') == std::string::npos)
        continue;
      std::vector<Value> results = row.build();
      if (job.integer("differentiate") != 0) results.push_back(vjp(results, {job.x}, results)[0]);
      return results;
    }
  }
  fail("no expression has the operator");
}

Tensor checked(Tensor result, const Value& value, const Job& job) {
  const bool was_foretold = job.hides_sizes ? value.shape().has_rank() : value.shape().is_known();
  require(was_foretold && compatible(value.shape(), result.shape()),
          "the shape was inferred as {}, but is {}", value.shape(), result.shape());
  return result;
}

/// Throws unless the same expression gives the graph's results when it runs eagerly.
void check_eagerly(const TensorMap& arrays, const std::vector<Tensor>& expected) {
  Job job{Eager(), "", arrays, true};
  const Tape tape;
  const std::vector<Value> values = build(job);
  for (size_t i = 0; i < values.size(); ++i) {
    const Tensor result = to_tensor(values[i]);
    const auto is_near = [](double a, double b) {
      return a == b || std::abs(a - b) <= 1e-5 * (1 + std::abs(b)) || (a != a && b != b);
    };
    const Tensor wide = cast(result, f64);
    const Tensor wanted = cast(expected[i], f64);
    require(describe(result) == describe(expected[i]) &&
                std::ranges::equal(wide.values<double>(), wanted.values<double>(), is_near),
            "eagerly, result {} is {}, not {}", i, to_string(result), to_string(expected[i]));
  }
}

/// Prints what fails, and goes on, so that one fault does not hide the others.
void run_jobs(const std::string& folder) {
  const std::string bytes = disk()->read(folder + "/jobs.npz");
  const NpzReader reader(bytes);
  std::map<std::string, TensorMap> jobs;
  for (size_t index = 0; index < reader.names().size(); ++index) {
    const std::string& name = reader.names()[index];
    const size_t start = name.find('/') + 1;
    jobs[name.substr(0, start)][name.substr(start)] = reader.read(index);
  }

  const Graph graph;
  std::vector<std::string> names;
  std::vector<Tensor> results;
  for (const auto& [prefix, arrays] : jobs) {
    try {
      Job job{graph, prefix, arrays};
      const std::vector<Value> values = build(job);
      TensorMap feeds;
      for (const NodeInfo& node : graph.nodes()) {
        if (node.name.starts_with(prefix))
          feeds[node.name] = arrays.at(node.name.substr(prefix.size()));
      }
      const std::vector<Tensor> tensors = Session(graph).run(feeds, {values.begin(), values.end()});
      for (size_t i = 0; i < values.size(); ++i) {
        results.push_back(checked(tensors[i], values[i], job));
        names.push_back(prefix + "result" + std::to_string(i));
        named(values[i], names.back());
      }
      if (!arrays.contains("is/Var")) check_eagerly(arrays, tensors);  // Only a graph has inputs.
    } catch (const Error& error) {
      std::cout << prefix << '\t' << error.what() << '\n';
    }
  }
  const std::string archive = encode_npz(names, results);
  disk()->write(folder + "/results.npz", std::vector<std::string_view>{archive});
  save_graph(graph, folder + "/graph.pb");
}

}  // namespace
}  // namespace tenon

int main(int argc, char** argv) try {
  if (argc > 1) {
    tenon::run_jobs(argv[1]);
    return 0;
  }
  for (const tenon::Row& row : tenon::Job{{}, {}, {}}.table()) {
    std::cout << row.operators << '\t' << row.text << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
