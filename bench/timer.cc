// Keeps a model loaded, so that a script can time it in short turns. It answers each line of its
// input with one line. I and J are positions in the list of folders, each of which holds a
// NAME.npy for every input of the model.
//
//   wait                  nothing, once the program has started
//   load                  the milliseconds from loading to the first folder's result
//   save I PATH           writes a folder's latest result, running it first if there is none
//   time SECONDS I [J...] the median milliseconds that it takes to run those folders in turn
#include <hwy/targets.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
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

struct Batch {
  TensorMap inputs;
  TensorMap outputs;
};

Batch read_batch(const char* folder) {
  Batch batch;
  for (const std::filesystem::path& path : std::filesystem::directory_iterator(folder)) {
    std::ostringstream bytes;
    bytes << std::ifstream(path, std::ios::binary).rdbuf();
    batch.inputs.emplace(path.stem().string(), decode_npy(bytes.view()));
  }
  return batch;
}

void run(const Model& model, Batch& batch) {
  batch.outputs.clear();  // So that the run can reuse their memory, as the peers' runs do.
  batch.outputs = model.run(batch.inputs);
}

double median_time(const Model& model, const std::vector<Batch*>& turn, double seconds) {
  std::vector<double> times;
  const Clock::time_point first = Clock::now();
  do {
    const Clock::time_point start = Clock::now();
    for (Batch* batch : turn) run(model, *batch);
    times.push_back(milliseconds_since(start));
  } while (milliseconds_since(first) < 1e3 * seconds);
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void serve(const std::string& path, const SessionOptions& options, std::vector<Batch>& batches) {
  std::optional<Model> model;
  for (std::string line; std::getline(std::cin, line); std::cout << '\n' << std::flush) {
    std::istringstream words(line);
    std::string command;
    words >> command;
    if (command == "load") {
      const Clock::time_point start = Clock::now();
      run(model.emplace(Model::load(path, {.session = options})), batches.at(0));
      std::cout << milliseconds_since(start);
    } else if (command == "save") {
      size_t position = 0;
      std::string destination;
      std::getline(words >> position >> std::ws, destination);
      Batch& batch = batches.at(position);
      if (batch.outputs.empty()) run(model.value(), batch);
      std::ofstream(destination, std::ios::binary) << encode_npy(batch.outputs.begin()->second);
    } else if (command == "time") {
      double seconds = 0;
      std::vector<Batch*> turn;
      words >> seconds;
      for (size_t position = 0; words >> position;) turn.push_back(&batches.at(position));
      median_time(model.value(), turn, kWarmUpShare * seconds);
      std::cout << median_time(model.value(), turn, seconds);
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 6) {
    std::cerr << "usage: timer SAVED_MODEL THREADS PRECISION best|avx2 INPUT_FOLDER...\n";
    return 2;
  }
  // Highway gives the better targets the lower bits.
  if (std::string_view(argv[4]) == "avx2") hwy::DisableTargets(HWY_AVX2 - 1);
  std::vector<Batch> batches;
  std::transform(argv + 5, argv + argc, std::back_inserter(batches), read_batch);
  serve(argv[1], {.threads = std::stoi(argv[2]), .precision = parse_precision(argv[3])}, batches);
} catch (const std::exception& error) {
  std::cerr << "timer: " << error.what() << '\n';
  return 1;
}
