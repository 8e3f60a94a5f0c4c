// Summaries: serialised messages that a client fetches, and may write out for TensorBoard.
#include "codecs/tensor_proto.h"
#include "codecs/wire_writer.h"
#include "ops/family.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

void run_tensor_summary(Run& op) {
  enum : uint32_t { kValue = 1 };
  enum : uint32_t { kNodeName = 7, kTensor = 8 };
  const std::string value = WireWriter()
                                .bytes(kNodeName, op.node().name)
                                .bytes(kTensor, encode_tensor_proto(op.input(0)))
                                .take();
  TextMeter(op.output(0)).add(value.size());
  *op.output(0).data<std::string>() = WireWriter().bytes(kValue, value).take();
}

}  // namespace

void register_summary_ops(OpRegistry& registry) {
  // It is not pure, so that a plan keeps the node, whose name is a part of the result.
  registry.add(
      {"TensorSummary(tensor: T) -> (summary: string) where T: type, "
       "description: string = '', labels: list(string) = [], display_name: string = ''",
       infer_scalars, run_tensor_summary, Effect::kRead});
}

}  // namespace tenon::core
