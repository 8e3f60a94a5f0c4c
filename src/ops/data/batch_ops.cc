// The datasets that hold several elements at once: batches and shuffles.
#include <algorithm>
#include <deque>
#include <mutex>

#include "kernels/strided_copy.h"
#include "ops/data/makers.h"
#include "ops/family.h"
#include "ops/random/sampling.h"
#include "ops/sparse/rows.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

/// Adds an element to those that a dataset holds. It may share its tensors, which then cost
/// nothing.
template <class Elements>
void hold(Elements& held, Element element) {
  check_allocation(std::ssize(held) + 1, sizeof(Element) + element.size() * sizeof(Tensor),
                   "a buffer of elements");
  held.push_back(std::move(element));
}

Element stack(const std::vector<Element>& rows) {
  Element batch;
  for (const Tensor& first : rows.front()) {
    batch.push_back(uninitialized(first.dtype(), concat({std::ssize(rows)}, first.shape())));
  }
  std::vector<TextMeter> meters(batch.begin(), batch.end());
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    require(rows[row].size() == batch.size(), "cannot batch elements of {} and {} components",
            batch.size(), rows[row].size());
    for (size_t i = 0; i < batch.size(); ++i) {
      const Tensor& first = rows.front()[i];
      const Tensor& part = rows[row][i];
      if (part.dtype() != first.dtype() || part.shape() != first.shape()) {
        fail("cannot batch {} and {} in component {}", describe(first), describe(part), i);
      }
      meters[i].copy(part, 0, batch[i], row * part.size(), part.size());
    }
  }
  return batch;
}

/// For each component, the shape to pad to, in which an unknown size means the batch's largest.
struct Padding {
  std::vector<Shape> shapes;
  Element values;
};

void pad(std::vector<Element>& rows, size_t component, const Shape& limit, const Tensor& value) {
  Shape shape = limit;
  for (const Element& row : rows) {
    require(component < row.size(), "an element has no component {} to pad", component);
    const Tensor& part = row[component];
    require(part.dtype() == value.dtype(), "cannot pad {} elements with a {} value", part.dtype(),
            value.dtype());
    bool fits = part.rank() == limit.rank();
    for (int axis = 0; fits && axis < part.rank(); ++axis) {
      fits = limit[axis] == kUnknown || part.shape()[axis] <= limit[axis];
      shape.set(axis, std::max(shape[axis], part.shape()[axis]));
    }
    if (!fits) fail("cannot pad {} to the shape {}", describe(part), limit);
  }
  for (Element& row : rows) {
    Tensor& part = row[component];
    if (part.shape() == shape) continue;
    Tensor padded = uninitialized(part.dtype(), shape);
    fill_with(padded, value);
    kernels::Layout corner(shape);
    for (int axis = 0; axis < part.rank(); ++axis) corner.slice(axis, 0, part.shape()[axis]);
    kernels::StridedCopy(kernels::Layout(part.shape()), corner)(part, padded, Threads(1));
    part = std::move(padded);
  }
}

Element pad_and_stack(std::vector<Element> rows, const Padding& padding) {
  for (size_t i = 0; i < padding.shapes.size(); ++i) {
    pad(rows, i, padding.shapes[i], padding.values[i]);
  }
  return stack(rows);
}

Stream batched(DatasetPtr input, int64_t size, bool drops_remainder, Padding padding,
               const Pass& pass) {
  const Stream source = input->open(pass);
  std::vector<Element> rows;
  while (auto element = co_await source.next()) {
    hold(rows, std::move(*element));
    if (std::ssize(rows) == size) co_yield pad_and_stack(std::exchange(rows, {}), padding);
  }
  if (!rows.empty() && !drops_remainder) co_yield pad_and_stack(std::move(rows), padding);
}

void output_batches(Run& op, Padding padding) {
  const DatasetPtr input = input_dataset(op);
  const int64_t size = scalar_input(op, 1, "the batch size");
  require(size > 0, "the batch size must be positive, not {}", size);
  const bool drops =
      op.input_count() > 2 && scalar_input<bool>(op, op.input_count() - 1, "the flag");
  int64_t count = input->cardinality();
  if (is_count(count)) count = count / size + (count % size != 0 && !drops ? 1 : 0);
  output_dataset(op, count, batched, input, size, drops, std::move(padding));
}

void run_batch(Run& op) { output_batches(op, {}); }

void run_padded_batch(Run& op) {
  const int count = count_of_types(op, "Toutput_types");
  require(op.attr<int64_t>("N") == count, "it has {} padding values but {} shapes", count,
          op.attr<int64_t>("N"));
  Padding padding{{}, input_range(op, 2 + count, 2 + 2 * count)};
  for (int i = 0; i < count; ++i) {
    with_rank(op.shape(2 + i), 1, "a padded shape");
    with_rank(padding.values[i].shape(), 0, "a padding value");
    padding.shapes.emplace_back(op.input(2 + i).values<int64_t>());
  }
  output_batches(op, std::move(padding));
}

/// Gives each pass of a shuffle its random words.
class Shuffles {
 public:
  Shuffles(kernels::Philox seeds, bool differ) : seeds_(seeds), differ_(differ) {}

  kernels::Philox next() {
    if (!differ_) return seeds_;
    const std::lock_guard lock(mutex_);
    const uint32_t seed = seeds_.next32();
    return {seed, 0, seeds_.next32()};
  }

 private:
  std::mutex mutex_;
  kernels::Philox seeds_;
  bool differ_;
};

Stream shuffled(DatasetPtr input, int64_t size, std::shared_ptr<Shuffles> shuffles,
                const Pass& pass) {
  const Stream source = input->open(pass);
  kernels::Philox words = shuffles->next();
  std::deque<Element> buffer;
  while (true) {
    while (size == kUnknownCardinality || std::ssize(buffer) < size) {
      auto element = co_await source.next();
      if (!element) break;
      hold(buffer, std::move(*element));
    }
    if (buffer.empty()) break;
    buffer.front().swap(buffer[words.next32() % buffer.size()]);
    co_yield std::move(buffer.front());
    buffer.pop_front();
  }
}

void run_shuffle(Run& op) {
  const DatasetPtr input = input_dataset(op);
  const int64_t size = scalar_input(op, 1, "the buffer size");
  // An unknown cardinality in place of a size asks for the whole dataset.
  require(size > 0 || (size == kUnknownCardinality && input->cardinality() != kInfiniteCardinality),
          "the buffer size must be positive, not {}", size);
  const kernels::Philox seeds =
      seeded_stream(scalar_input(op, 2, "a seed"), scalar_input(op, 3, "a seed"));
  output_dataset(op, input->cardinality(), shuffled, input, size,
                 std::make_shared<Shuffles>(seeds, op.attr<bool>("reshuffle_each_iteration")));
}

}  // namespace

#define TENON_SHUFFLE(extra_input)                                                     \
  "(input_dataset: variant, buffer_size: int64, seed: int64, seed2: int64" extra_input \
  ")" TENON_DATASET ", reshuffle_each_iteration: bool = true"

void register_batch_ops(OpRegistry& registry) {
  registry.add({
      {"BatchDataset(input_dataset: variant, batch_size: int64)" TENON_DATASET, infer_scalars,
       run_batch},
      {"BatchDatasetV2(input_dataset: variant, batch_size: int64, drop_remainder: "
       "bool)" TENON_DATASET ", parallel_copy: bool = false",
       infer_scalars, run_batch},
      {"ParallelBatchDataset(input_dataset: variant, batch_size: int64, num_parallel_calls: int64, "
       "drop_remainder: bool)" TENON_DATASET
       ", parallel_copy: bool = false, deterministic: string = 'default'",
       infer_scalars, run_batch},

      {"PaddedBatchDatasetV2(input_dataset: variant, batch_size: int64, padded_shapes: N * int64, "
       "padding_values: Toutput_types, drop_remainder: bool) -> (handle: variant) "
       "where parallel_copy: bool = false, Toutput_types: list(type), N: int, " TENON_SHAPES,
       infer_scalars, run_padded_batch},
      {"ShuffleDataset" TENON_SHUFFLE(""), infer_scalars, run_shuffle, Effect::kRandom},
      {"ShuffleDatasetV3" TENON_SHUFFLE(", seed_generator: resource"), infer_scalars, run_shuffle,
       Effect::kRandom},
      // A handle to nothing, which tells a shuffle to keep its own seeds.
      {"DummySeedGenerator() -> (handle: resource)", infer_scalars,
       [](Run& op) { op.set_output(0, Tensor(DType::kResource, {})); }, Effect::kHandle},
  });
}

}  // namespace tenon::core
