// Seeded graphs of the layers that models are made of, for the property tests.
#pragma once

#include <random>
#include <vector>

#include "tenon/graph.h"
#include "tenon/session.h"

namespace tenon {

/// Draws that come out the same with every standard library.
class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  int64_t below(int64_t end) { return static_cast<int64_t>(engine_() % end); }
  bool one_in(int64_t count) { return below(count) == 0; }
  template <class T>
  T pick(const std::vector<T>& items) {
    return items[below(std::ssize(items))];
  }
  /// Elements within `spread` of `centre`.
  Tensor tensor(const Shape& shape, double spread = 1, double centre = 0);

 private:
  std::mt19937 engine_;
};

/// Its values stay moderate and vary smoothly with the images, so rounding errors do not grow.
struct RandomGraph {
  /// The images have `side` rows and columns, and a batch of any size.
  explicit RandomGraph(unsigned seed, int64_t side = 6);

  /// A tensor for each input.
  TensorMap feeds(Dice& dice, int64_t batch) const;

  Graph graph;
  /// Two images, and a scalar that decides the branches and the lengths of loops.
  std::vector<Value> inputs;
  /// What each layer outside the functions gives.
  std::vector<Value> layers;
  /// The first has the shape of the first input.
  std::vector<Value> outputs;
  /// Changes some of the variables, by amounts that depend on the outputs.
  Value update;
};

}  // namespace tenon
