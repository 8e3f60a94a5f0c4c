// What loading does for a session in bfloat16 or int8, so that only rounded weights take memory.
#pragma once

#include "models/model.h"
#include "weights/weight_arena.h"

namespace tenon::core {

/// Lets go of the graph's large constants, which were decoded from `file` into `arena`.
void leave_constants_in_file(const Graph& graph, const WeightArena& arena,
                             const std::shared_ptr<const File>& file, const std::string& path);

/// Reads and rounds the weights of each signature, or of the likely one if there is none. Calling
/// them then needs no file. A signature that cannot run is left to raise its error when it is
/// called.
void prepare_signatures(const LoadedModel& model);

}  // namespace tenon::core
