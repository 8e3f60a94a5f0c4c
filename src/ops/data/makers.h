// What the ops that make datasets share.
#pragma once

#include "ops/data/dataset.h"

// The ends of their schemas.
#define TENON_SHAPES "output_shapes: list(shape), metadata: string = ''"
#define TENON_DATASET " -> (handle: variant) where output_types: list(type), " TENON_SHAPES

namespace tenon::core {

/// Makes the output a dataset whose passes are `stream(arguments..., pass)`.
template <class Coroutine, class... Arguments>
void output_dataset(Run& op, int64_t cardinality, Coroutine stream, Arguments... arguments) {
  op.set_output(0, Dataset::make(cardinality, std::bind_front(stream, std::move(arguments)...),
                                 hold_iterators(input_range(op, 0, op.input_count()))));
}

inline DatasetPtr input_dataset(const Run& op, int input = 0) {
  return Dataset::in(op.input(input));
}

template <class T = int64_t>
T scalar_input(const Run& op, int input, std::string_view what) {
  with_rank(op.shape(input), 0, what);
  return op.input(input).item<T>();
}

inline bool is_count(int64_t cardinality) { return cardinality >= 0; }

}  // namespace tenon::core
