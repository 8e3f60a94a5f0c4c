// Calls a SavedModel whose signature takes rows of two numbers, `x`, and gives `y`:
//
//   build/examples/run_model tests/data/written/saved_model
#include <chrono>
#include <future>
#include <iostream>
#include <vector>

#include "tenon/model.h"

using namespace tenon;
using namespace std::chrono_literals;

namespace {

void list_inputs(const Model& model) {
  for (const auto& [key, signature] : model.signatures()) {
    for (const auto& [name, input] : signature.inputs) {
      std::cout << key << " takes " << name << ": " << to_string(input.dtype)
                << to_string(input.shape) << '\n';
    }
  }
}

void run_once(const Model& model) {
  const Tensor x = Tensor::of<float>({1, 2}, {1, 1});
  const TensorMap outputs = model.run({{"x", x}});
  for (const float y : outputs.at("y").values<float>()) std::cout << y << '\n';
}

void run_on_threads(const Model& model, const std::vector<Tensor>& requests) {
  std::vector<std::future<TensorMap>> replies;
  for (const Tensor& x : requests) {
    replies.push_back(std::async(std::launch::async,
                                 [&model, x] { return model.run({{"x", x}}, {.timeout = 30s}); }));
  }
  for (auto& reply : replies) std::cout << to_string(reply.get().at("y").shape()) << '\n';
}

void make_a_mistake(const Model& model) {
  try {
    model.run({{"x", Tensor::ones({2})}});
  } catch (const Error& error) {
    if (error.code() != Code::kInvalidArgument) throw;
    std::cout << error.what() << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: run_model MODEL\n";
    return 2;
  }
  const Model model = Model::load(argv[1]);
  list_inputs(model);
  run_once(model);
  make_a_mistake(model);
  run_on_threads(model, {Tensor::ones({3, 2}), Tensor::ones({50, 2})});
} catch (const std::exception& error) {
  std::cerr << "run_model: " << error.what() << '\n';
  return 1;
}
