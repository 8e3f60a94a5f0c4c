// Builds a graph from values, runs it with a session and with an evaluator, and draws it.
//
//   incremental OUT.dot
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string>

#include "tenon/tenon.h"

using namespace tenon;

namespace {

void evaluate_and_draw(const std::string& path) {
  Graph graph;
  const Value x = graph.input("x", f32);  // Any shape, until one is assigned.
  const Value y = graph.input("y", f32, Shape::scalar());
  const Value product = matmul(x, Tensor::ones({3, 3}));
  const Value z = 2 * (product + y) + 1;

  const Session session(graph);
  const TensorMap feeds{{x, Tensor::ones({3, 3})}, {y, Tensor::scalar(0.0F)}};
  std::cout << session.run(feeds, {z})[0] << '\n';  // Every element is 7.

  Evaluator eval({z});
  eval.assign(x, Tensor::ones({3, 3}));
  eval.assign(y, 3);
  std::cout << eval.value(z) << '\n';  // Every element is 13.
  eval.assign(y, 1);
  std::cout << eval.value(z) << '\n';  // Every element is 9. The product is not computed again.

  std::cout << eval.describe(product) << '\n';

  std::ofstream file(path);
  file << to_dot(eval) << std::flush;
  if (!file) throw std::runtime_error("cannot write " + path);
}

void find_square_root() {
  Graph graph;
  const Value guess = graph.variable("guess", 1.0);
  const Value better = (guess + 2 / guess) / 2;

  Evaluator eval({better});
  eval.feed_back(better, guess);
  for (int i = 0; i < 5; ++i) eval.step();
  std::cout << eval.value(guess) << '\n';  // The square root of 2.
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: incremental OUT.dot\n";
    return 2;
  }
  evaluate_and_draw(argv[1]);
  find_square_root();
} catch (const std::exception& error) {
  std::cerr << "incremental: " << error.what() << '\n';
  return 1;
}
