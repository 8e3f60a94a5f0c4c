// The models of TensorFlow Text's tokenizers. An input is some text, a zero byte and a model, which
// each op then tries.
#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "graph/evaluate.h"
#include "graph/node_types.h"
#include "harness.h"
#include "ops/registry.h"
#include "ops/tokenizers/normalization.h"
#include "tenon/tenon.h"

namespace tenon::fuzz {
namespace {

void try_op(std::string_view op, std::vector<Tensor> inputs, core::Attrs attrs = {}) {
  core::Node node = core::make_node(op, std::vector<core::Output>(inputs.size()), std::move(attrs));
  std::vector<DType> dtypes(inputs.size());
  std::ranges::transform(inputs, dtypes.begin(), &Tensor::dtype);
  core::resolve_types(node, dtypes);
  attempt([&] { core::evaluate(node, std::move(inputs)); });
}

void try_sentencepiece(const Tensor& texts, std::string_view model) {
  Graph graph;
  const Value handle = graph.raw_op("SentencepieceOp", {}, {{"model", std::string(model)}})[0];
  const Value no = graph.constant(Tensor::scalar(false));
  const std::vector<Value> tokens = graph.raw_op(
      "SentencepieceTokenizeOp", {handle, graph.constant(texts), graph.constant(Tensor::scalar(0)),
                                  graph.constant(Tensor::scalar(1.0F)), no, no, no});
  const Value text =
      graph.raw_op("SentencepieceDetokenizeOp", {handle, tokens[0], tokens[1], no, no, no})[0];
  Session(graph).run({}, {text});
}

void check_normal_forms(std::string_view text) {
  using enum core::NormalForm;
  const std::string decomposed = core::normalize(text, kNfd);
  expect(core::normalize(core::normalize(text, kNfc), kNfd) == decomposed, "NFC keeps the NFD");
  core::normalize(text, kNfkcCasefold);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes = start(data, size);
  const std::string_view text = bytes.substr(0, bytes.find('\0'));
  const std::string_view rest = bytes.substr(std::min(text.size() + 1, size));
  attempt([&] {
    check_normal_forms(text);
    const Tensor texts = Tensor::of({1}, {std::string(text)});
    const Tensor model =
        Tensor::of({std::ssize(rest)}, std::span(data + size - rest.size(), rest.size()));
    const Tensor ids = Tensor::of({3}, {4, 9, 1});
    const Tensor splits = Tensor::of<int64_t>({2}, {0, 3});
    const Tensor yes = Tensor::scalar(true);
    try_op("FastBertNormalize", {texts, model}, {{"get_offsets", true}});
    try_op("FastWordpieceTokenizeWithOffsets", {texts, model});
    try_op("TFText>FastWordpieceDetokenize", {ids, splits, model});
    try_op("TFText>FastSentencepieceTokenize",
           {model, texts, Tensor::scalar(0), Tensor::scalar(1.0F), yes, yes, yes});
    try_op("TFText>FastSentencepieceDetokenize", {model, ids, splits});
    try_sentencepiece(texts, rest);
  });
  return 0;
}

}  // namespace tenon::fuzz
