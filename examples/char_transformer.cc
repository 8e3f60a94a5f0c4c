// Trains a transformer to continue a text, a byte at a time, and saves it for TensorFlow. Stop it
// whenever you like: the same command goes on from the last checkpoint.
//
//   char_transformer TEXT_FILE OUT_FOLDER [STEPS]
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "tenon/tenon.h"

using namespace tenon;

namespace {

constexpr int kContext = 64, kWidth = 128, kHeads = 4, kDepth = 2, kBatch = 16,
              kHidden = 4 * kWidth;

struct Block {
  Parameters in;
  LayerNorm first_norm{in / "first_norm", kWidth}, second_norm{in / "second_norm", kWidth};
  MultiHeadAttention attention{in / "attention", kWidth, kHeads};
  Dense up{in / "up", kWidth, kHidden}, down{in / "down", kHidden, kWidth};

  Value operator()(Value x) const {
    x = x + attention(first_norm(x), {.causal = true});
    return x + down(gelu(up(second_norm(x))));
  }
};

struct Transformer {
  explicit Transformer(const Parameters& in)
      : letters(in / "letters", 256, kWidth),
        positions(in.add("positions", {kContext, kWidth}, normal_initializer())),
        norm(in / "norm", kWidth),
        head(in / "head", kWidth, 256) {
    for (int i = 0; i < kDepth; ++i) blocks.push_back({in / "blocks" / std::to_string(i)});
  }

  Value operator()(const Value& text) const {
    Value x = letters(text) + positions;
    for (const Block& block : blocks) x = block(x);
    return head(norm(x));
  }

  Embedding letters;
  Value positions;
  std::vector<Block> blocks;
  LayerNorm norm;
  Dense head;
};

void train(const std::string& text_file, const std::string& out, int steps) {
  std::ifstream file(text_file, std::ios::binary);
  const std::vector<std::uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
  if (bytes.size() <= kContext) throw std::runtime_error(text_file + " is missing or too short");
  const Eager eager;
  const Value text = cast(eager.constant(Tensor::of({std::ssize(bytes)}, bytes)), i32);

  const Parameters parameters(eager, {.seed = 0});
  const Transformer model(parameters);
  const AdamW optimizer{.learning_rate = cosine_decay(0.003, steps, {.warmup_steps = steps / 20}),
                        .weight_decay = 0.1,
                        .decays = [](const Value& w) { return w.shape().rank() == 2; },
                        .clip_norm = 1};
  ValueMap state = parameters.variables();
  const Value done = state["done"] = eager.variable("done", Tensor::scalar(0));
  if (std::filesystem::exists(out + "/state.index")) {
    restore_checkpoint(state, out + "/state", optimizer);
  }

  const Function step = trace("step", {}, [&] {
    const Value starts = random_uniform(
        eager, {kBatch, 1}, {.high = std::ssize(bytes) - kContext, .dtype = i32, .seed = 1});
    const Value places = starts + arange(eager, 0, kContext, {.dtype = i32});
    const Value loss = mean(cross_entropy(model(take(text, places)), take(text, places + 1)));
    minimize(loss, trainable_variables(loss), optimizer);
    assign(done, done + 1);
    return loss;
  });
  for (int number = to_tensor(done).item<int>() + 1; number <= steps; ++number) {
    const float loss = to_tensor(step()).item<float>();
    const std::string bar(40L * number / steps, '#');
    std::fprintf(stderr, "\r[%-40s] %d/%d, loss=%.3f", bar.c_str(), number, steps, loss);
    if (number % 20 == 0 || number == steps) save_checkpoint(state, out + "/state", optimizer);
  }
  std::fputs("\n", stderr);
  const Function predict = trace("predict", {{i32, {-1, kContext}, "text"}}, model);
  save_function({.function = predict, .outputs = {"logits"}}, out + "/model");
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3 && argc != 4) {
    std::fputs("usage: char_transformer TEXT_FILE OUT_FOLDER [STEPS]\n", stderr);
    return 2;
  }
  train(argv[1], argv[2], argc == 4 ? std::stoi(argv[3]) : 2000);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
