// Trains a small convolutional network from scratch on synthetic digits, and saves it for
// TensorFlow. The held-out digits can be written as a picture too:
//
//   build/examples/train_digits OUT_FOLDER [HELD_OUT.pgm]
#include <cmath>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string>

#include "digits.h"
#include "tenon/tenon.h"

using namespace tenon;

namespace {

constexpr int kSteps = 800;
constexpr int kBatchSize = 50;
constexpr int kHeldOut = 2000;

/// Random weights, scaled so that a layer's outputs are about as large as its inputs.
Value weights(Graph graph, const std::string& name, const Shape& shape) {
  const std::int64_t inputs = shape.element_count() / shape[-1];
  const double stddev = std::sqrt(2 / static_cast<double>(inputs));
  return graph.variable(name, random_normal(graph, shape, {.stddev = stddev, .seed = inputs}));
}

Value add_bias(const Value& x, const std::string& name) {
  return x + x.graph().variable(name, Tensor::zeros({x.shape()[-1]}));
}

Value dense(const Value& x, const std::string& name, std::int64_t units) {
  const Value kernel = weights(x.graph(), name + "/kernel", {x.shape()[-1], units});
  return add_bias(matmul(x, kernel), name + "/bias");
}

Value convolution(const Value& x, const std::string& name, std::int64_t channels) {
  const Value kernel = weights(x.graph(), name + "/kernel", {3, 3, x.shape()[-1], channels});
  return add_bias(conv(x, kernel, {.padding = Padding::kSame}), name + "/bias");
}

Value network(Value x) {
  x = max_pool(relu(convolution(x - 0.5, "first", 16)), {2, 2});
  x = max_pool(relu(convolution(x, "second", 32)), {2, 2});
  x = reshape(x, {-1, x.shape()[1] * x.shape()[2] * x.shape()[3]});
  x = relu(dense(x, "hidden", 64));
  return dense(x, "head", digits::kClasses);
}

/// The images one below another.
void write_picture(const Tensor& images, const std::string& path) {
  std::ofstream file(path, std::ios::binary);
  file << "P5 " << digits::kSide << ' ' << images.size() / digits::kSide << " 255\n";
  for (const float shade : images.values<float>())
    file.put(static_cast<char>(std::lround(255 * shade)));
  if (!file.flush()) throw std::runtime_error("cannot write " + path);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3) {
    std::cerr << "usage: train_digits OUT_FOLDER [HELD_OUT.pgm]\n";
    return 2;
  }
  Graph graph;
  const Value images = graph.input("images", f32, {kUnknown, digits::kSide, digits::kSide, 1});
  const Value labels = graph.input("labels", DType::kInt32, {kUnknown});
  const Value rate = graph.input("rate", f32, Shape::scalar());

  const Value logits = network(images);
  const Value loss = mean(cross_entropy(logits, labels));
  const Value accuracy = mean(equal(argmax(logits, 1), labels));
  const Value step = minimize(loss, trainable_variables(loss), Adam{.learning_rate = rate});

  const Session session(graph);
  const digits::Batch held_out = digits::Source(1).next(kHeldOut);
  const auto report = [&](int steps) {
    const auto scores =
        session.run({{images, held_out.images}, {labels, held_out.labels}}, {loss, accuracy});
    std::cout << "After " << steps << " steps: held-out loss " << scores[0].item<float>()
              << ", accuracy " << 100 * scores[1].item<double>() << "%\n";
  };

  digits::Source source(2);
  for (int i = 0; i < kSteps; ++i) {
    if (i % 200 == 0) report(i);
    const digits::Batch batch = source.next(kBatchSize);
    const Tensor falling_rate = Tensor::full({}, 0.006 * (kSteps - i) / kSteps);
    session.run({{images, batch.images}, {labels, batch.labels}, {rate, falling_rate}}, {}, {step});
  }
  report(kSteps);

  const SignatureValues classify{.inputs = {{"images", images}},
                                 .outputs = {{"probabilities", softmax(logits)}}};
  save_model(session, argv[1], {.signatures = {{"serving_default", classify}}});
  if (argc == 3) write_picture(held_out.images, argv[2]);
} catch (const std::exception& error) {
  std::cerr << "train_digits: " << error.what() << '\n';
  return 1;
}
