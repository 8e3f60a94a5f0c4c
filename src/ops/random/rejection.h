// Distributions that are sampled by rejection. The op's last input holds their parameters, and
// its shape ends the output's. Each sample has words of its own, and uses them as TensorFlow does.
#pragma once

#include "ops/random/sampling.h"

namespace tenon::core {

/// Input 0 spells out the whole shape of the output.
void infer_whole_shape(Infer& op);
/// Input 0 spells out the dimensions that come before those of the parameters.
void infer_leading_shape(Infer& op);

void sample_gamma(Run& op, RandomSource source);
void sample_poisson(Run& op, RandomSource source);

}  // namespace tenon::core
