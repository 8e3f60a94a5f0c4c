// Fine-tunes a SavedModel on synthetic digits, and saves it again. The model takes images of the
// shape [batch, 20, 20, 1] and gives ten logits for each. With LAYER, only the variables whose
// names contain it are trained:
//
//   build/examples/fine_tune MODEL OUT_FOLDER [LAYER]
#include <iostream>
#include <string>
#include <vector>

#include "digits.h"
#include "tenon/tenon.h"

using namespace tenon;

int main(int argc, char** argv) try {
  constexpr int kSteps = 200;
  constexpr int kBatchSize = 50;
  if (argc != 3 && argc != 4) {
    std::cerr << "usage: fine_tune MODEL OUT_FOLDER [LAYER]\n";
    return 2;
  }
  const std::string layer = argc == 4 ? argv[3] : "";

  const Model model = Model::load(argv[1]);
  Graph graph = model.graph();
  const Value images = graph.input("digits", f32, {kUnknown, digits::kSide, digits::kSide, 1});
  const Value labels = graph.input("labels", DType::kInt32, {kUnknown});
  // An empty key stands for the only input.
  const Value logits = model.call({{"", images}}).begin()->second;
  const Value loss = mean(cross_entropy(logits, labels));

  std::vector<Value> variables = trainable_variables(loss);
  std::erase_if(variables, [&](const Value& variable) {
    return variable.name().find(layer) == std::string::npos;
  });
  const Value step = minimize(loss, variables, Adam{.learning_rate = 0.003});

  digits::Source source(3);
  for (int i = 1; i <= kSteps; ++i) {
    const digits::Batch batch = source.next(kBatchSize);
    const auto results =
        model.session().run({{images, batch.images}, {labels, batch.labels}}, {loss}, {step});
    if (i == 1 || i % 50 == 0) std::cout << "Step " << i << ": loss " << results[0] << '\n';
  }
  save_model(model, argv[2]);
} catch (const std::exception& error) {
  std::cerr << "fine_tune: " << error.what() << '\n';
  return 1;
}
