// Tenon's side of training.py, which builds the same networks from the same numbers. Prints the
// first losses and the median time of a step as JSON.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>
#include <string>

#include "tenon/tenon.h"

using namespace tenon;

namespace {

constexpr int kCheckedSteps = 5;
constexpr int kClasses = 10;
constexpr std::chrono::milliseconds kTimedFor{500};

/// Scrambled numbers between -scale and scale, by a formula that NumPy can repeat.
Tensor pattern(const Shape& shape, double scale) {
  constexpr std::int64_t kPrime = 65521;
  Tensor tensor(f32, shape);
  std::int64_t i = tensor.size();
  for (float& element : tensor.values<float>()) {
    element =
        static_cast<float>(scale * (2 * static_cast<double>(i * i * 7919 % kPrime) / kPrime - 1));
    ++i;
  }
  return tensor;
}

Value layer(const Value& x, const std::string& name, const Shape& shape) {
  Graph graph = x.graph();
  const std::int64_t inputs = shape.element_count() / shape[-1];
  const Value kernel =
      graph.variable(name, pattern(shape, std::sqrt(3 / static_cast<double>(inputs))));
  const Value bias = graph.variable(name + "/bias", Tensor::zeros({shape[-1]}));
  return (shape.rank() == 2 ? matmul(x, kernel) : conv(x, kernel, {.padding = Padding::kSame})) +
         bias;
}

Value mlp(Value x) {
  x = relu(layer(x, "first", {784, 256}));
  x = relu(layer(x, "second", {256, 128}));
  return layer(x, "head", {128, kClasses});
}

/// The network of examples/train_digits.cc.
Value convnet(Value x) {
  x = max_pool(relu(layer(x, "first", {3, 3, 1, 16})), {2, 2});
  x = max_pool(relu(layer(x, "second", {3, 3, 16, 32})), {2, 2});
  x = relu(layer(reshape(x, {-1, 800}), "hidden", {800, 64}));
  return layer(x, "head", {64, kClasses});
}

/// A network's input and logits, and the session that holds its variables.
struct Network {
  Session session;
  Value x;
  Value logits;
  double learning_rate;
};

Network built(Value (*layers)(Value), const Shape& input, const SessionOptions& options) {
  Graph graph;
  const Value x = graph.input("x", f32, input);
  return {Session(graph, options), x, layers(x), 1e-3};
}

/// An image classifier. Its steps are tiny, or rounding would soon send the two runtimes apart.
Network loaded(const std::string& path, std::int64_t batch, const SessionOptions& options) {
  const Model model = Model::load(path, {.session = options});
  const Value x = model.graph().input("batch", f32, {batch, 224, 224, 3});
  return {model.session(), x, model.call({{"", x}}).begin()->second, 1e-8};
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::cerr << "usage: train_step mlp|convnet|SAVED_MODEL BATCH THREADS\n";
    return 2;
  }
  const std::string name = argv[1];
  const std::int64_t batch = std::stoi(argv[2]);
  const SessionOptions options{.threads = std::stoi(argv[3])};
  const Network network = name == "mlp"       ? built(mlp, {batch, 784}, options)
                          : name == "convnet" ? built(convnet, {batch, 20, 20, 1}, options)
                                              : loaded(name, batch, options);
  const Tensor inputs = pattern(network.x.shape(), 1);
  Tensor classes(DType::kInt32, {batch});
  std::ranges::generate(classes.values<std::int32_t>(),
                        [i = 0]() mutable { return i++ % kClasses; });

  const Value labels = network.x.graph().input("labels", classes.dtype(), classes.shape());
  const Value loss = mean(cross_entropy(network.logits, labels));
  const Value step =
      minimize(loss, trainable_variables(loss), Adam{.learning_rate = network.learning_rate});
  const auto train = [&] {
    return network.session.run({{network.x, inputs}, {labels, classes}}, {loss}, {step})[0]
        .item<float>();
  };

  std::cout << R"({"losses": [)" << train();
  for (int i = 1; i < kCheckedSteps; ++i) std::cout << ", " << train();
  using Clock = std::chrono::steady_clock;
  std::vector<std::chrono::duration<double, std::milli>> times;
  for (const auto deadline = Clock::now() + kTimedFor; Clock::now() < deadline;) {
    const auto start = Clock::now();
    train();
    times.emplace_back(Clock::now() - start);
  }
  std::ranges::sort(times);
  std::cout << R"(], "milliseconds": )" << times[times.size() / 2].count() << "}\n";
} catch (const std::exception& error) {
  std::cerr << "train_step: " << error.what() << '\n';
  return 1;
}
