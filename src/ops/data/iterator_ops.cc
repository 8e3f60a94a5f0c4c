// The ops that read datasets. Reading runs a dataset's functions, which may write anything.
#include <chrono>
#include <mutex>

#include "base/fork.h"
#include "base/polling.h"
#include "ops/data/dataset.h"
#include "ops/family.h"
#include "ops/state/optional.h"

namespace tenon::core {
namespace {

/// A position in a dataset, which lasts from run to run. Threads take turns at it.
class Iterator final : public Reader {
 public:
  static constexpr std::string_view kKind = "iterator";

  std::string_view kind() const override { return kKind; }

  void start(const Tensor& dataset) {
    take_turn([&] { open(dataset); });
  }

  void start_once(FunctionRef<Tensor()> make_dataset) {
    take_turn([&] {
      if (!stream_) open(make_dataset());
    });
  }

  std::optional<Element> next(Environment& environment) {
    std::optional<Element> element;
    take_turn([&] {
      if (!stream_) {
        fail(Code::kFailedPrecondition, "the iterator has no dataset; run its initializer first");
      }
      pass_.environment = &environment;
      element = stream_->pull();
    });
    return element;
  }

 private:
  void open(const Tensor& tensor) {
    const DatasetPtr dataset = Dataset::in(tensor);
    require(!is_held || !dataset->holds_iterators(),
            "a dataset holds this iterator, so the one that it reads cannot hold iterators");
    stream_ = dataset->open(pass_);
  }

  void take_turn(FunctionRef<void()> work) {
    const ForkGuard fork_guard;
    // Another thread's turn may never end, so waiting heeds this run's deadline.
    constexpr std::chrono::milliseconds kPatience{10};
    constexpr int64_t kWorkOfWaiting = 1 << 20;
    std::unique_lock lock(mutex_, std::try_to_lock);
    while (!lock.owns_lock() && !lock.try_lock_for(kPatience)) poll_interruption(kWorkOfWaiting);
    require(!is_busy_, "the iterator is used by a function of its own dataset");
    is_busy_ = true;
    const std::unique_ptr<bool, void (*)(bool*)> leave(&is_busy_,
                                                       [](bool* is_busy) { *is_busy = false; });
    work();
  }

  std::recursive_timed_mutex mutex_;
  bool is_busy_ = false;
  Pass pass_;
  std::optional<Stream> stream_;
};

void run_reduce(Run& op) {
  const int state_end = 1 + count_of_types(op, "Tstate");
  const CapturedFunction function = captured_function(op, "f", state_end);
  Element state = input_range(op, 1, state_end);
  for_each_element(op.input(0), op.environment(), [&](const Element& element) {
    state = function(op.environment(), joined(std::move(state), element));
  });
  output_components(op, state, "the state");
}

void run_single_element(Run& op) {
  std::optional<Element> only;
  for_each_element(op.input(0), op.environment(), [&](Element element) {
    require(!only, "the dataset has more than one element");
    only = std::move(element);
  });
  if (!only) fail("the dataset is empty");
  output_components(op, *only, "the element");
}

void run_cardinality(Run& op) {
  *op.output(0).data<int64_t>() = Dataset::in(op.input(0))->cardinality();
}

ObjectPtr new_iterator() { return std::make_shared<Iterator>(); }

void run_anonymous(Run& op) { op.set_output(0, object_tensor(DType::kResource, new_iterator())); }

Tensor shared_iterator(const Run& op) {
  const std::string key = resource_key(op.node(), Iterator::kKind);
  return object_tensor(DType::kResource,
                       op.environment().resources().find_or_create(key, &new_iterator));
}

void run_shared(Run& op) { op.set_output(0, shared_iterator(op)); }

void run_one_shot(Run& op) {
  Tensor handle = shared_iterator(op);
  object_of<Iterator>(handle).start_once([&] {
    const Element made = op.environment().call(op.attr<FunctionAttr>("dataset_factory"), {});
    require(made.size() == 1, "the factory must give one dataset, not {} results", made.size());
    return made.front();
  });
  op.set_output(0, std::move(handle));
}

void run_start(Run& op) { object_of<Iterator>(op.input(1)).start(op.input(0)); }

std::optional<Element> next_element(const Run& op) {
  return object_of<Iterator>(op.input(0)).next(op.environment());
}

void run_next(Run& op) {
  const std::optional<Element> element = next_element(op);
  if (!element) fail(Code::kOutOfRange, "end of sequence");
  output_components(op, *element, "the element");
}

void run_next_optional(Run& op) {
  op.set_output(0, optional_of(next_element(op).value_or(Element())));
}

}  // namespace

#define TENON_ELEMENT " where output_types: list(type), output_shapes: list(shape)"
#define TENON_NEXT "(iterator: resource) -> (components: output_types)" TENON_ELEMENT

void register_iterator_ops(OpRegistry& registry) {
  registry.add({
      {"ReduceDataset(input_dataset: variant, initial_state: Tstate, other_arguments: Targuments) "
       "-> (components: output_types)" TENON_ELEMENT
       ", f: func, Tstate: list(type), Targuments: list(type), "
       "use_inter_op_parallelism: bool = true, metadata: string = ''",
       infer_components, run_reduce, Effect::kWrite},
      {"DatasetToSingleElement(dataset: variant) -> (components: output_types)" TENON_ELEMENT
       ", metadata: string = ''",
       infer_components, run_single_element, Effect::kWrite},
      {"DatasetCardinality(input_dataset: variant) -> (cardinality: int64) "
       "where cardinality_options: string = ''",
       infer_scalars, run_cardinality},
      // Each run must make a new iterator, and two such nodes two iterators.
      {"AnonymousIteratorV3() -> (handle: resource)" TENON_ELEMENT, infer_scalars, run_anonymous,
       Effect::kWrite},
      {"IteratorV2() -> (handle: resource)" TENON_ELEMENT
       ", shared_name: string, container: string",
       infer_scalars, run_shared, Effect::kHandle},
      {"OneShotIterator() -> (handle: resource)" TENON_ELEMENT
       ", dataset_factory: func, container: string = '', shared_name: string = ''",
       infer_scalars, run_one_shot, Effect::kHandle},
      {"MakeIterator(dataset: variant, iterator: resource) -> ()", infer_scalars, run_start,
       Effect::kWrite},
      {"IteratorGetNext" TENON_NEXT, infer_components, run_next, Effect::kWrite},
      {"IteratorGetNextSync" TENON_NEXT, infer_components, run_next, Effect::kWrite},
      {"IteratorGetNextAsOptional(iterator: resource) -> (optional: variant)" TENON_ELEMENT,
       infer_scalars, run_next_optional, Effect::kWrite},
  });
}

}  // namespace tenon::core
