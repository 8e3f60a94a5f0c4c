#include "models/random_state.h"

#include "base/fail.h"

namespace tenon::core {
namespace {

constexpr const char* kStreamKeys = "_RANDOM_STREAMS/keys";
constexpr const char* kStreamPositions = "_RANDOM_STREAMS/positions";

}  // namespace

void append_random_state(const RandomStreams::Positions& positions,
                         std::vector<SavedTensor>& tensors) {
  if (positions.empty()) return;
  std::vector<std::string> keys;
  std::vector<int64_t> blocks;
  for (const auto& [key, position] : positions) {
    keys.push_back(key);
    blocks.push_back(static_cast<int64_t>(position));
  }
  tensors.push_back({kStreamKeys, Tensor::of({std::ssize(keys)}, keys)});
  tensors.push_back({kStreamPositions, Tensor::of({std::ssize(blocks)}, blocks)});
}

RandomStreams::Positions read_random_state(const Checkpoint& checkpoint) {
  if (!checkpoint.entries().contains(kStreamKeys)) return {};
  const Tensor keys = checkpoint.read(kStreamKeys);
  const Tensor blocks = checkpoint.read(kStreamPositions);
  if (keys.dtype() != DType::kString || blocks.dtype() != i64 || keys.size() != blocks.size()) {
    fail(Code::kDataLoss,
         "the checkpoint's '{}' and '{}' are not a list of names and one of numbers", kStreamKeys,
         kStreamPositions);
  }
  RandomStreams::Positions positions;
  for (int64_t i = 0; i < keys.size(); ++i) {
    positions[keys.data<std::string>()[i]] = static_cast<uint64_t>(blocks.data<int64_t>()[i]);
  }
  return positions;
}

bool is_random_state(std::string_view checkpoint_key) {
  return checkpoint_key == kStreamKeys || checkpoint_key == kStreamPositions;
}

}  // namespace tenon::core
