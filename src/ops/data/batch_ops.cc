// The datasets that hold several elements at once: batches, shuffles and caches.
#include <deque>
#include <mutex>

#include "ops/data/batches.h"
#include "ops/data/makers.h"
#include "ops/family.h"
#include "ops/random/sampling.h"

namespace tenon::core {
namespace {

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
  const bool has_flag = op.node().def->signature().inputs.back().name == "drop_remainder";
  const bool drops = has_flag && scalar_input<bool>(op, op.input_count() - 1, "the flag");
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

/// The elements of the first pass that reached the end.
class Cache {
 public:
  using Elements = std::shared_ptr<const std::vector<Element>>;

  Elements elements() {
    const std::lock_guard lock(mutex_);
    return elements_;
  }
  void fill(std::vector<Element> elements) {
    const std::lock_guard lock(mutex_);
    if (!elements_) elements_ = std::make_shared<const std::vector<Element>>(std::move(elements));
  }

 private:
  std::mutex mutex_;
  Elements elements_;
};

Stream cached(DatasetPtr input, std::shared_ptr<Cache> cache, const Pass& pass) {
  if (const Cache::Elements known = cache->elements()) {
    for (const Element& element : *known) co_yield element;
    co_return;
  }
  const Stream source = input->open(pass);
  std::vector<Element> seen;
  while (auto element = co_await source.next()) {
    hold(seen, *element);
    // A reader that knows the length may never ask for the end.
    if (std::ssize(seen) == input->cardinality()) cache->fill(seen);
    co_yield std::move(*element);
  }
  cache->fill(std::move(seen));
}

/// A model writes no files, so a cache that names one is held in memory too.
void run_cache(Run& op) {
  const DatasetPtr input = input_dataset(op);
  with_rank(op.shape(1), 0, "the file name");
  output_dataset(op, input->cardinality(), cached, input, std::make_shared<Cache>());
}

/// A handle to nothing, which tells a shuffle or a cache to keep its own state.
void run_dummy_handle(Run& op) { op.set_output(0, Tensor(DType::kResource, {})); }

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

      {"PaddedBatchDataset(input_dataset: variant, batch_size: int64, padded_shapes: N * int64, "
       "padding_values: Toutput_types) -> (handle: variant) "
       "where Toutput_types: list(type), N: int, " TENON_SHAPES,
       infer_scalars, run_padded_batch},
      {"PaddedBatchDatasetV2(input_dataset: variant, batch_size: int64, padded_shapes: N * int64, "
       "padding_values: Toutput_types, drop_remainder: bool) -> (handle: variant) "
       "where parallel_copy: bool = false, Toutput_types: list(type), N: int, " TENON_SHAPES,
       infer_scalars, run_padded_batch},
      {"ShuffleDataset" TENON_SHUFFLE(""), infer_scalars, run_shuffle, Effect::kRandom},
      {"ShuffleDatasetV3" TENON_SHUFFLE(", seed_generator: resource"), infer_scalars, run_shuffle,
       Effect::kRandom},
      {"DummySeedGenerator() -> (handle: resource)", infer_scalars, run_dummy_handle,
       Effect::kHandle},

      // These are not pure, since each run starts with an empty cache.
      {"CacheDataset(input_dataset: variant, filename: string)" TENON_DATASET, infer_scalars,
       run_cache, Effect::kHandle},
      {"CacheDatasetV2(input_dataset: variant, filename: string, cache: resource)" TENON_DATASET,
       infer_scalars, run_cache, Effect::kHandle},
      {"DummyMemoryCache() -> (handle: resource)", infer_scalars, run_dummy_handle,
       Effect::kHandle},
  });
}

}  // namespace tenon::core
