// What the stateful and the stateless random ops share: all but where their words come from.
#pragma once

#include "graph/op_context.h"
#include "kernels/philox.h"

namespace tenon::core {

/// Gives an op a stream of which it may use `blocks` counter values.
using RandomSource = kernels::Philox (*)(Run& op, uint64_t blocks);

/// The stream for a pair of seeds. Two zeros ask for one that is never the same.
kernels::Philox seeded_stream(uint64_t seed, uint64_t seed2);

/// Input 0 spells out the shape.
void infer_sampled_shape(Infer& op);
/// The same, and the last two inputs are scalar bounds.
void infer_bounded_integers(Infer& op);
void infer_multinomial(Infer& op);

void sample_uniform(Run& op, RandomSource source);
void sample_normal(Run& op, RandomSource source);
void sample_truncated_normal(Run& op, RandomSource source);
void sample_bounded_integers(Run& op, RandomSource source);
void sample_all_integers(Run& op, RandomSource source);
void sample_multinomial(Run& op, RandomSource source);
void shuffle_rows(Run& op, RandomSource source);

/// One of the functions above as an op's `run`.
template <void (*Sample)(Run&, RandomSource), RandomSource Source>
void run_sampler(Run& op) {
  Sample(op, Source);
}

}  // namespace tenon::core
