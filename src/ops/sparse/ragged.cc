#include "ops/sparse/ragged.h"

#include "base/limits.h"
#include "ops/sparse/rows.h"

namespace tenon::core {

Shape check_ragged_inputs(const OpContext& op, int ragged_rank) {
  for (int level = 0; level < ragged_rank; ++level) row_count(op.shape(level));
  return with_rank_at_least(op.shape(ragged_rank), ragged_rank > 0 ? 1 : 0, "the values");
}

Ragged read_ragged_inputs(const Run& op, int ragged_rank) {
  Ragged ragged;
  ragged.values = op.input(ragged_rank);
  ragged.splits.resize(ragged_rank);
  for (int level = ragged_rank - 1; level >= 0; --level) {
    ragged.splits[level] = checked_splits(op.input(level), ragged.rows_at(level + 1));
  }
  return ragged;
}

void infer_ragged_outputs(Infer& op, const Shape& values) {
  const int ragged_rank = op.output_count() - 1;
  for (int level = 0; level < ragged_rank; ++level) op.set_output(level, {kUnknown});
  op.set_output(ragged_rank, with_rows(values, kUnknown));
}

void set_ragged_outputs(Run& op, const Ragged& ragged) {
  const int ragged_rank = op.output_count() - 1;
  require(ragged.ragged_rank() == ragged_rank, "the result has ragged rank {}, but {} is declared",
          ragged.ragged_rank(), ragged_rank);
  for (int level = 0; level < ragged_rank; ++level) {
    op.set_output(level, from_ints(ragged.splits[level], op.output_dtype(level)));
  }
  op.set_output(ragged_rank, ragged.values);
}

std::vector<Ints> uniform_splits(const Shape& shape) {
  std::vector<Ints> levels;
  for (int axis = 1; axis < shape.rank(); ++axis) {
    const int64_t count = add_dims(subshape(shape, 0, axis).element_count(), 1);
    check_allocation(count, shape.rank() * sizeof(int64_t), "a list of rows");
    Ints& splits = levels.emplace_back(count);
    for (int64_t row = 0; row < std::ssize(splits); ++row) splits[row] = row * shape[axis];
  }
  return levels;
}

Ragged take_ragged_rows(const Ragged& ragged, int level, Ints rows) {
  Ragged taken;
  for (const Ints& splits : std::span(ragged.splits).subspan(level)) {
    Ints& new_splits = taken.splits.emplace_back(1, 0);
    for (const int64_t row : rows) {
      new_splits.push_back(add_dims(new_splits.back(), splits[row + 1] - splits[row]));
    }
    check_allocation(new_splits.back(), ragged.splits.size() * sizeof(int64_t), "a list of rows");
    Ints children;
    children.reserve(new_splits.back());
    for (const int64_t row : rows) {
      for (int64_t child = splits[row]; child < splits[row + 1]; ++child) children.push_back(child);
    }
    rows = std::move(children);
  }
  taken.values = take_rows(ragged.values, rows);
  return taken;
}

}  // namespace tenon::core
