// Puts JPEG decoding and resizing in front of the demo's classifier, and saves one SavedModel that
// takes a photo of a digit, dark on light, of any size:
//
//   build/examples/add_preprocessing examples/demo/digits.pb OUT_FOLDER
//   build/tenon run OUT_FOLDER -i examples/demo/digit.jpg
#include <iostream>

#include "tenon/tenon.h"

using namespace tenon;

namespace {

/// From the bytes of a JPEG file to a batch of one image, in which 0 is paper and 1 is ink.
ModelSpec preprocessing(std::int32_t height, std::int32_t width) {
  Graph graph;
  const Value jpeg = graph.input("jpeg", DType::kString, Shape::scalar());
  const Value grey = raw_op("DecodeJpeg", {jpeg}, {{"channels", 1}})[0];
  const Tensor size = Tensor::of({2}, std::vector{height, width});
  const Value small = raw_op("ResizeArea", {expand_dims(grey, 0), size})[0];
  return {Session(graph), {.inputs = {{"jpeg", jpeg}}, .outputs = {{"image", 1 - small / 255}}}};
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: add_preprocessing MODEL OUT_FOLDER\n";
    return 2;
  }
  const Model frozen = Model::load(argv[1]);
  const Value image = frozen.graph().value("image");
  const Value probabilities = frozen.graph().value("probabilities");
  const ModelSpec classifier(frozen.session(), {.inputs = {{"image", image}},
                                                .outputs = {{"probabilities", probabilities}}});

  const Model served =
      chain_models({preprocessing(image.shape()[1], image.shape()[2]), classifier});
  save_model(served, argv[2]);
} catch (const std::exception& error) {
  std::cerr << "add_preprocessing: " << error.what() << '\n';
  return 1;
}
