// The ops that make datasets. They only note their inputs: all work waits for a reader, so they are
// pure even if their functions are not. Parallel forms give the same elements, one at a time.
#include <algorithm>
#include <deque>
#include <limits>

#include "ops/data/batches.h"
#include "ops/data/makers.h"
#include "ops/family.h"

namespace tenon::core {
namespace {

constexpr int64_t kMostElements = std::numeric_limits<int64_t>::max();

// Sources

Stream range(int64_t start, int64_t step, uint64_t count, const Pass& /*pass*/) {
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t value = static_cast<uint64_t>(start) + i * static_cast<uint64_t>(step);
    Element element(1, Tensor::scalar(static_cast<int64_t>(value)));
    co_yield std::move(element);
  }
}

Stream converted(DatasetPtr input, DType dtype, const Pass& pass) {
  const Stream source = input->open(pass);
  while (auto element = co_await source.next()) {
    element->front() = cast(element->front(), dtype);
    co_yield std::move(*element);
  }
}

void run_range(Run& op) {
  const int64_t start = scalar_input(op, 0, "the start");
  const int64_t stop = scalar_input(op, 1, "the stop");
  const int64_t step = scalar_input(op, 2, "the step");
  require(step != 0, "the step cannot be 0");
  require(count_of_types(op, "output_types") == 1, "a range has one component");
  const DType dtype = op.attr<std::vector<DType>>("output_types").front();

  // Unsigned, since the distance may pass the largest int64.
  const auto [low, high] = step > 0 ? std::pair(start, stop) : std::pair(stop, start);
  const uint64_t distance = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  const uint64_t stride = step > 0 ? static_cast<uint64_t>(step) : -static_cast<uint64_t>(step);
  const uint64_t count = low < high ? (distance - 1) / stride + 1 : 0;
  // `enumerate` and `counter` count up to the largest int64, and mean for ever.
  const bool is_endless = (count > 0 && stop == kMostElements) || count > kMostElements;
  const int64_t cardinality = is_endless ? kInfiniteCardinality : static_cast<int64_t>(count);
  const Tensor integers = Dataset::make(cardinality, std::bind_front(range, start, step, count));
  if (dtype == DType::kInt64) return op.set_output(0, integers);
  output_dataset(op, cardinality, converted, Dataset::in(integers), dtype);
}

void run_tensor(Run& op) { op.set_output(0, dataset_of({input_range(op, 0, op.input_count())})); }

Stream slices(Element components, const Pass& /*pass*/) {
  const int64_t rows = count_rows(components);
  for (int64_t row = 0; row < rows; ++row) co_yield row_of(components, row);
}

void run_tensor_slices(Run& op) {
  const Element components = input_range(op, 0, op.input_count());
  output_dataset(op, count_rows(components), slices, components);
}

Stream unbatched(DatasetPtr input, const Pass& pass) {
  const Stream source = input->open(pass);
  while (auto batch = co_await source.next()) {
    const Stream rows = slices(std::move(*batch), pass);
    while (auto row = co_await rows.next()) co_yield std::move(*row);
  }
}

void run_unbatch(Run& op) { output_dataset(op, kUnknownCardinality, unbatched, input_dataset(op)); }

// Datasets that call functions

/// A function that runs out of range ends its dataset, unless that promises its input's length.
std::optional<Element> call_or_end(const CapturedFunction& function, Element arguments,
                                   bool keeps_length, const Pass& pass) {
  try {
    return function(*pass.environment, std::move(arguments));
  } catch (const Error& error) {
    if (error.code() != Code::kOutOfRange) throw;
    require(!keeps_length, "the function ran out of range: {}", error.what());
    return std::nullopt;
  }
}

Stream mapped(DatasetPtr input, CapturedFunction function, bool keeps_length, const Pass& pass) {
  const Stream source = input->open(pass);
  while (auto element = co_await source.next()) {
    element = call_or_end(function, std::move(*element), keeps_length, pass);
    if (!element) break;
    co_yield std::move(*element);
  }
}

void run_map(Run& op) {
  const DatasetPtr input = input_dataset(op);
  const bool keeps_length = op.attr<bool>("preserve_cardinality");
  output_dataset(op, keeps_length ? input->cardinality() : kUnknownCardinality, mapped, input,
                 captured_function(op, "f", 1), keeps_length);
}

Stream scanned(DatasetPtr input, Element state, CapturedFunction function, bool keeps_length,
               const Pass& pass) {
  const Stream source = input->open(pass);
  const int64_t state_size = std::ssize(state);
  while (auto element = co_await source.next()) {
    element = call_or_end(function, joined(std::move(state), *element), keeps_length, pass);
    if (!element) break;
    require(std::ssize(*element) >= state_size, "the function gave {} results for a state of {}",
            element->size(), state_size);
    state = Element(element->begin(), element->begin() + state_size);
    element->erase(element->begin(), element->begin() + state_size);
    co_yield std::move(*element);
  }
}

void run_scan(Run& op) {
  const DatasetPtr input = input_dataset(op);
  const int state_end = 1 + count_of_types(op, "Tstate");
  const bool keeps_length = op.attr<bool>("preserve_cardinality");
  output_dataset(op, keeps_length ? input->cardinality() : kUnknownCardinality, scanned, input,
                 input_range(op, 1, state_end), captured_function(op, "f", state_end),
                 keeps_length);
}

Tensor only_result(const CapturedFunction& function, Element arguments, DType dtype,
                   const Pass& pass) {
  Element results = function(*pass.environment, std::move(arguments));
  require(results.size() == 1 && results[0].dtype() == dtype && results[0].rank() == 0,
          "the function '{}' must give one {} scalar", function.function.name, dtype);
  return std::move(results[0]);
}

Stream filtered(DatasetPtr input, CapturedFunction predicate, bool ends_at_false,
                const Pass& pass) {
  const Stream source = input->open(pass);
  while (auto element = co_await source.next()) {
    const bool holds = only_result(predicate, *element, DType::kBool, pass).item<bool>();
    if (!holds && ends_at_false) break;
    if (holds) co_yield std::move(*element);
  }
}

template <bool kEndsAtFalse>
void run_filter(Run& op) {
  output_dataset(op, kUnknownCardinality, filtered, input_dataset(op),
                 captured_function(op, "predicate", 1), kEndsAtFalse);
}

Stream flat_mapped(DatasetPtr input, CapturedFunction function, const Pass& pass) {
  const Stream source = input->open(pass);
  while (auto element = co_await source.next()) {
    const Stream part =
        Dataset::in(only_result(function, std::move(*element), DType::kVariant, pass))->open(pass);
    while (auto inner = co_await part.next()) co_yield std::move(*inner);
  }
}

void run_flat_map(Run& op) {
  output_dataset(op, kUnknownCardinality, flat_mapped, input_dataset(op),
                 captured_function(op, "f", 1));
}

/// Takes `block` elements in turn from each of `cycle` datasets. When one ends, the turn passes,
/// and its place is filled again at its next turn.
Stream interleaved(DatasetPtr input, CapturedFunction function, int64_t cycle, int64_t block,
                   const Pass& pass) {
  const Stream source = input->open(pass);
  std::deque<std::optional<Stream>> waiting;
  for (int64_t unused_places = cycle; unused_places > 0 || !waiting.empty();) {
    std::optional<Stream> part;
    if (unused_places > 0) {
      --unused_places;
    } else {
      part = std::move(waiting.front());
      waiting.pop_front();
    }
    if (!part) {
      auto element = co_await source.next();
      if (!element) {
        unused_places = 0;
        continue;
      }
      part = Dataset::in(only_result(function, std::move(*element), DType::kVariant, pass))
                 ->open(pass);
    }
    for (int64_t i = 0; part && i < block; ++i) {
      auto inner = co_await part->next();
      if (inner) {
        co_yield std::move(*inner);
      } else {
        part.reset();
      }
    }
    waiting.push_back(std::move(part));
  }
}

void run_interleave(Run& op) {
  // TensorFlow picks this length by the machine, so no model can count on it.
  constexpr int64_t kAutotune = -1;
  constexpr int64_t kChosenCycle = 16;
  const int lengths = 1 + count_of_types(op, "Targuments");
  int64_t cycle = scalar_input(op, lengths, "the cycle length");
  if (cycle == kAutotune) cycle = kChosenCycle;
  const int64_t block = scalar_input(op, lengths + 1, "the block length");
  require(cycle > 0 && block > 0, "the cycle and block lengths must be positive, not {} and {}",
          cycle, block);
  output_dataset(op, kUnknownCardinality, interleaved, input_dataset(op),
                 captured_function(op, "f", 1), cycle, block);
}

// Datasets that choose and join elements

Stream taken(DatasetPtr input, int64_t count, const Pass& pass) {
  const Stream source = input->open(pass);
  for (int64_t i = 0; i < count; ++i) {
    auto element = co_await source.next();
    if (!element) break;
    co_yield std::move(*element);
  }
}

void run_take(Run& op) {
  const DatasetPtr input = input_dataset(op);
  const int64_t count = scalar_input(op, 1, "the count");
  if (count < 0) return run_forward(op);
  const int64_t length = input->cardinality();
  output_dataset(op, length == kInfiniteCardinality ? count : std::min(length, count), taken, input,
                 count);
}

/// Every `step`th element, from the one at `first`.
Stream strided(DatasetPtr input, int64_t first, int64_t step, const Pass& pass) {
  const Stream source = input->open(pass);
  int64_t position = 0;
  while (auto element = co_await source.next()) {
    if (position >= first && (position - first) % step == 0) co_yield std::move(*element);
    ++position;
  }
}

void output_strided(Run& op, int64_t first, int64_t step) {
  const DatasetPtr input = input_dataset(op);
  int64_t count = input->cardinality();
  if (is_count(count)) count = count > first ? (count - first - 1) / step + 1 : 0;
  output_dataset(op, count, strided, input, first, step);
}

void run_skip(Run& op) {
  const int64_t count = scalar_input(op, 1, "the count");
  if (count >= 0) return output_strided(op, count, 1);
  const DatasetPtr input = input_dataset(op);
  output_dataset(op, std::min<int64_t>(input->cardinality(), 0), taken, input, 0);
}

void run_shard(Run& op) {
  const int64_t shards = scalar_input(op, 1, "the number of shards");
  const int64_t index = scalar_input(op, 2, "the index");
  require(index >= 0 && index < shards, "there is no shard {} among {}", index, shards);
  if (op.attr<bool>("require_non_empty")) {
    fail(Code::kUnimplemented, "require_non_empty is not supported");
  }
  output_strided(op, index, shards);
}

/// A negative count means for ever, or until a pass is empty.
Stream repeated(DatasetPtr input, int64_t count, const Pass& pass) {
  for (int64_t i = 0; count < 0 || i < count; ++i) {
    const Stream source = input->open(pass);
    bool is_empty = true;
    while (auto element = co_await source.next()) {
      is_empty = false;
      co_yield std::move(*element);
    }
    if (is_empty && (count < 0 || input->cardinality() == 0)) break;
  }
}

void run_repeat(Run& op) {
  const DatasetPtr input = input_dataset(op);
  const int64_t count = scalar_input(op, 1, "the count");
  int64_t length = input->cardinality();
  if (count == 0 || length == 0) {
    length = 0;
  } else if (count < 0 || length > kMostElements / count) {
    length = kInfiniteCardinality;
  } else if (is_count(length)) {
    length *= count;
  }
  output_dataset(op, length, repeated, input, count);
}

Stream concatenated(DatasetPtr first, DatasetPtr second, const Pass& pass) {
  for (int i = 0; i < 2; ++i) {
    const Stream source = (i == 0 ? first : second)->open(pass);
    while (auto element = co_await source.next()) co_yield std::move(*element);
  }
}

void run_concatenate(Run& op) {
  const DatasetPtr first = input_dataset(op, 0);
  const DatasetPtr second = input_dataset(op, 1);
  const int64_t a = first->cardinality();
  const int64_t b = second->cardinality();
  int64_t length = kUnknownCardinality;
  if (is_count(a) && is_count(b)) length = a > kMostElements - b ? kInfiniteCardinality : a + b;
  if (a == kInfiniteCardinality || b == kInfiniteCardinality) length = kInfiniteCardinality;
  output_dataset(op, length, concatenated, first, second);
}

Stream zipped(std::vector<DatasetPtr> inputs, const Pass& pass) {
  std::vector<Stream> sources;
  sources.reserve(inputs.size());
  for (const DatasetPtr& input : inputs) sources.push_back(input->open(pass));
  while (true) {
    Element all;
    for (const Stream& source : sources) {
      const auto element = co_await source.next();
      if (!element) co_return;
      all = joined(std::move(all), *element);
    }
    co_yield std::move(all);
  }
}

void run_zip(Run& op) {
  require(op.input_count() > 0, "there is no dataset to zip");
  std::vector<DatasetPtr> inputs;
  int64_t length = kInfiniteCardinality;
  for (int i = 0; i < op.input_count(); ++i) {
    const int64_t other = inputs.emplace_back(input_dataset(op, i))->cardinality();
    if (other == kInfiniteCardinality) continue;
    length = length == kInfiniteCardinality ? other : std::min(length, other);
  }
  output_dataset(op, length, zipped, inputs);
}

}  // namespace

#define TENON_SOURCE                                                       \
  "(components: Toutput_types) -> (handle: variant) where Toutput_types: " \
  "list(type), " TENON_SHAPES
#define TENON_COUNTED "(input_dataset: variant, count: int64)" TENON_DATASET
#define TENON_CALLING(extra_input)                                                     \
  "(input_dataset: variant, other_arguments: Targuments" extra_input ")" TENON_DATASET \
  ", Targuments: list(type)"
#define TENON_CYCLE ", cycle_length: int64, block_length: int64"
#define TENON_TUNING(extra_input)       \
  "(input_dataset: variant" extra_input \
  ") -> (handle: variant) "             \
  "where output_types: list(type), output_shapes: list(shape)"
#define TENON_MAP \
  ", f: func, use_inter_op_parallelism: bool = true, preserve_cardinality: bool = false"

void register_dataset_ops(OpRegistry& registry) {
  const auto add = [&](std::string_view schema, void (*run)(Run&)) {
    registry.add({.schema = schema, .infer = infer_scalars, .run = run});
  };
  add("RangeDataset(start: int64, stop: int64, step: int64)" TENON_DATASET
      ", replicate_on_split: bool = false",
      run_range);
  add("TensorDataset" TENON_SOURCE, run_tensor);
  add("TensorSliceDataset" TENON_SOURCE
      ", is_files: bool = false, replicate_on_split: bool = false",
      run_tensor_slices);

  add("MapDataset" TENON_CALLING("") TENON_MAP ", force_synchronous: bool = false", run_map);
  add("ParallelMapDataset" TENON_CALLING(", num_parallel_calls: int32") TENON_MAP
      ", sloppy: bool = false",
      run_map);
  add("ParallelMapDatasetV2" TENON_CALLING(", num_parallel_calls: int64") TENON_MAP
      ", deterministic: string = 'default', use_unbounded_threadpool: bool = false",
      run_map);
  add("ScanDataset(input_dataset: variant, initial_state: Tstate, other_arguments: "
      "Targuments)" TENON_DATASET
      ", f: func, Tstate: list(type), Targuments: list(type), "
      "preserve_cardinality: bool = false, use_default_device: bool = true",
      run_scan);
  add("FilterDataset" TENON_CALLING("") ", predicate: func", run_filter<false>);
  add("TakeWhileDataset" TENON_CALLING("") ", predicate: func", run_filter<true>);
  add("FlatMapDataset" TENON_CALLING("") ", f: func", run_flat_map);
  add("InterleaveDataset" TENON_CALLING(TENON_CYCLE) ", f: func", run_interleave);
  add("ParallelInterleaveDatasetV4" TENON_CALLING(
          TENON_CYCLE ", buffer_output_elements: int64, prefetch_input_elements: int64, "
                      "num_parallel_calls: int64") ", f: func, deterministic: string = 'default'",
      run_interleave);

  add("UnbatchDataset(input_dataset: variant)" TENON_DATASET, run_unbatch);

  add("TakeDataset" TENON_COUNTED, run_take);
  add("SkipDataset" TENON_COUNTED, run_skip);
  add("RepeatDataset" TENON_COUNTED, run_repeat);
  add("ShardDataset(input_dataset: variant, num_shards: int64, index: int64)" TENON_DATASET
      ", require_non_empty: bool = false",
      run_shard);
  add("ConcatenateDataset(input_dataset: variant, another_dataset: variant)" TENON_DATASET,
      run_concatenate);
  add("ZipDataset(input_datasets: N * variant)" TENON_DATASET ", N: int", run_zip);

  // These only tune how TensorFlow reads a dataset.
  add("PrefetchDataset(input_dataset: variant, buffer_size: int64)" TENON_DATASET
      ", slack_period: int = 0, legacy_autotune: bool = true, buffer_size_min: int = 0",
      run_forward);
  add("RewriteDataset" TENON_TUNING(", rewrite_name: string"), run_forward);
  add("ModelDataset" TENON_TUNING(
          "") ", algorithm: int = 0, cpu_budget: int = 0, ram_budget: int = 0",
      run_forward);
  add("OptimizeDataset" TENON_TUNING(
          ", optimizations: string") ", optimization_configs: list(string) = []",
      run_forward);
  add("OptimizeDatasetV2" TENON_TUNING(
          ", optimizations_enabled: string, optimizations_disabled: string, "
          "optimizations_default: string") ", optimization_configs: list(string) = []",
      run_forward);
  add("FinalizeDataset" TENON_TUNING("") ", has_captured_ref: bool = false", run_forward);
  add("MaxIntraOpParallelismDataset" TENON_TUNING(", max_intra_op_parallelism: int64"),
      run_forward);
  add("PrivateThreadPoolDataset" TENON_TUNING(", num_threads: int64"), run_forward);
  add("OptionsDataset(input_dataset: variant)" TENON_DATASET ", serialized_options: string",
      run_forward);
}

}  // namespace tenon::core
