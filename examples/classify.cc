// Classifies a handwritten digit with a network that TensorFlow trained:
//
//   build/examples/classify examples/demo/digits.pb examples/demo/digit.pgm
#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <stdexcept>
#include <string>

#include "tenon/model.h"

namespace {

/// A plain PGM file as a batch of one image, with values from 0 to 1.
tenon::Tensor read_image(const std::string& path) {
  std::ifstream file(path);
  std::string format;
  int width = 0;
  int height = 0;
  float full_ink = 0;
  file >> format >> width >> height >> full_ink;
  if (format != "P2" || width <= 0 || height <= 0 || full_ink <= 0) {
    throw std::runtime_error("cannot read " + path + " as a plain PGM image");
  }

  tenon::Tensor image(tenon::DType::kFloat32, {1, height, width, 1});
  for (float& pixel : image.values<float>()) {
    if (!(file >> pixel)) throw std::runtime_error(path + " has too few pixels");
    pixel = std::clamp(pixel / full_ink, 0.0F, 1.0F);
  }
  return image;
}

void draw(const tenon::Tensor& image) {
  constexpr std::array kShades{"  ", "░░", "▒▒", "▓▓", "██"};
  std::int64_t drawn = 0;
  for (const float pixel : image.values<float>()) {
    std::cout << kShades[std::lround(pixel * (kShades.size() - 1))];
    if (++drawn % image.shape()[2] == 0) std::cout << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: classify MODEL IMAGE.pgm\n";
    return 2;
  }
  const tenon::Session session = tenon::Model::load(argv[1]).session();
  const tenon::Tensor image = read_image(argv[2]);
  const tenon::Tensor result = session.run({{"image", image}}, {"probabilities"})[0];

  const auto probabilities = result.values<float>();
  const auto best = std::max_element(probabilities.begin(), probabilities.end());
  draw(image);
  std::cout << "This is a " << best - probabilities.begin() << ", with probability " << std::fixed
            << std::setprecision(4) << *best << ".\n";
} catch (const std::exception& error) {
  std::cerr << "classify: " << error.what() << '\n';
  return 1;
}
