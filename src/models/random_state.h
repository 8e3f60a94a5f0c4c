// The positions of seeded random ops, as two more tensors of a checkpoint. TensorFlow reads only
// the keys that it asks for, so it passes over these.
#pragma once

#include <string_view>
#include <vector>

#include "codecs/checkpoint_v2.h"
#include "ops/random/streams.h"

namespace tenon::core {

/// Adds nothing if there are no positions.
void append_random_state(const RandomStreams::Positions& positions,
                         std::vector<SavedTensor>& tensors);

/// Empty if the checkpoint has none. Throws `Code::kDataLoss` if they are malformed.
RandomStreams::Positions read_random_state(const Checkpoint& checkpoint);

bool is_random_state(std::string_view checkpoint_key);

}  // namespace tenon::core
