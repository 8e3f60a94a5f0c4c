// Keeps a model loaded, so that a script can time it in short turns. It answers each line of its
// input with one line. I and J are positions in the list of input files.
//
//   wait                  nothing, once the program has started
//   load                  the milliseconds from loading to the first input's result
//   save I PATH           writes an input's result
//   time SECONDS I [J...] the median milliseconds that it takes to run those inputs in turn
#include <hwy/targets.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <iterator>
#include <optional>
#include <sstream>

#include "codecs/npy.h"
#include "tenon/model.h"

namespace {

using namespace tenon;
using Clock = std::chrono::steady_clock;

constexpr double kWarmUpShare = 0.25;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

TensorMap read_input(const char* path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return {{"x", decode_npy(bytes.view())}};
}

double median_time(const Model& model, const std::vector<TensorMap>& turn, double seconds) {
  std::vector<double> times;
  const Clock::time_point first = Clock::now();
  do {
    const Clock::time_point start = Clock::now();
    for (const TensorMap& input : turn) model.run(input);
    times.push_back(milliseconds_since(start));
  } while (milliseconds_since(first) < 1e3 * seconds);
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void serve(const std::string& path, int threads, const std::vector<TensorMap>& inputs) {
  std::optional<Model> model;
  for (std::string line; std::getline(std::cin, line); std::cout << '\n' << std::flush) {
    std::istringstream words(line);
    std::string command;
    words >> command;
    if (command == "load") {
      const Clock::time_point start = Clock::now();
      model.emplace(Model::load(path, {.session = {.threads = threads}})).run(inputs.at(0));
      std::cout << milliseconds_since(start);
    } else if (command == "save") {
      size_t input = 0;
      std::string destination;
      std::getline(words >> input >> std::ws, destination);
      std::ofstream(destination, std::ios::binary)
          << encode_npy(model.value().run(inputs.at(input)).begin()->second);
    } else if (command == "time") {
      double seconds = 0;
      std::vector<TensorMap> turn;
      words >> seconds;
      for (size_t input = 0; words >> input;) turn.push_back(inputs.at(input));
      median_time(model.value(), turn, kWarmUpShare * seconds);
      std::cout << median_time(model.value(), turn, seconds);
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 5) {
    std::cerr << "usage: timer SAVED_MODEL THREADS best|avx2 INPUT.npy...\n";
    return 2;
  }
  // Highway gives the better targets the lower bits.
  if (std::string_view(argv[3]) == "avx2") hwy::DisableTargets(HWY_AVX2 - 1);
  std::vector<TensorMap> inputs;
  std::transform(argv + 4, argv + argc, std::back_inserter(inputs), read_input);
  serve(argv[1], std::stoi(argv[2]), inputs);
} catch (const std::exception& error) {
  std::cerr << "timer: " << error.what() << '\n';
  return 1;
}
