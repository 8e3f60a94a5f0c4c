// Fits a line to noisy points with no graph and no session: each function computes at once.
#include <iostream>

#include "tenon/tenon.h"

using namespace tenon;

int main() {
  const Eager eager;
  const Value x = random_uniform(eager, {256}, {.seed = 1});
  const Value y = 3 * x + 2 + random_normal(eager, {256}, {.stddev = 0.01, .seed = 2});

  const Value slope = eager.variable("slope", 0.0);
  const Value offset = eager.variable("offset", 0.0);
  const Adam adam{.learning_rate = 0.1};  // It remembers all the steps.
  for (int step = 0; step < 2000; ++step) {
    const Tape tape;  // It remembers this step alone.
    const Value loss = mean(square(slope * x + offset - y));
    if (to_tensor(loss).item<float>() < 2e-4) break;
    minimize(loss, {slope, offset}, adam);
  }
  std::cout.precision(2);
  std::cout << "y = " << to_tensor(slope).item<float>() << " x + "
            << to_tensor(offset).item<float>() << '\n';
}
