// Builds 2 * (x @ ones(3, 3) + y) + 1, evaluates it, and writes it as a MetaGraph that TensorFlow
// imports.
//
//   export_graph OUT.pbtxt
#include <iostream>

#include "tenon/tenon.h"

using namespace tenon;

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: export_graph OUT.pbtxt\n";
    return 2;
  }
  try {
    Graph graph;
    const Value x = graph.input("x", f32);  // Any shape, until one is assigned.
    const Value y = graph.input("y", f32, Shape::scalar());
    const Value weight = graph.constant(Tensor::ones({3, 3}));
    const Value z = 2 * (matmul(x, weight) + y) + 1;

    Evaluator evaluator({z});
    evaluator.assign(x, Tensor::ones({3, 3}));
    evaluator.assign(y, 3);
    std::cout << evaluator.value(z) << '\n';  // Every element is 13.
    evaluator.assign(y, 1);
    std::cout << evaluator.value(z) << '\n';  // Every element is 9; the matmul did not run again.

    save_meta_graph(graph, argv[1], {.collections = {{"result", {z}}}});
  } catch (const Error& error) {
    std::cerr << "export_graph: " << error.what() << '\n';
    return 1;
  }
}
