// Traces a recurrent layer with a loop and captures, differentiates it, and writes a SavedModel
// that TensorFlow runs.
//
//   trace_function FOLDER
#include <iostream>

#include "tenon/tenon.h"

using namespace tenon;

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: trace_function FOLDER\n";
    return 2;
  }
  try {
    Graph graph;
    const Value weight = graph.variable("weight", full(graph, {3, 3}, 0.25));

    // `weight` belongs to the graph, so the trace records it as a capture.
    const Function cell = trace(
        "cell", {{f32, {3}}, {f32, {3}}},
        [&](const Value& state, const Value& row) { return tanh(matmul(state, weight) + row); });

    // The loop has as many steps as `rows` has rows when the graph runs.
    const Value rows = graph.input("rows", f32, {kUnknown, 3});
    const Value last = fold(cell, {Tensor::zeros({3})}, {rows})[0];
    const Value slope = gradient(sum(last), weight);

    const Session session(graph);
    std::cout << session.run({{rows, Tensor::ones({5, 3})}}, {slope})[0] << '\n';

    const SignatureValues signature{{{"rows", rows}}, {{"last", last}, {"slope", slope}}};
    save_model(session, argv[1], {.signatures = {{"serving_default", signature}}});
  } catch (const Error& error) {
    std::cerr << "trace_function: " << error.what() << '\n';
    return 1;
  }
}
