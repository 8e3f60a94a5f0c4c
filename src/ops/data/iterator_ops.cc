// The ops that read datasets. Reading runs a dataset's functions, which may write anything.
#include <chrono>
#include <map>
#include <mutex>
#include <string>

#include "base/fork.h"
#include "base/polling.h"
#include "ops/data/batches.h"
#include "ops/data/dataset.h"
#include "ops/family.h"
#include "ops/state/optional.h"
#include "ops/state/table.h"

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
        fail(Code::kFailedPrecondition,
             "the iterator has no dataset; run its initializer first, or feed the tensors that "
             "come out of it");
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

/// The strings by which a session's iterators can be fed. A name does not keep its iterator alive.
class IteratorNames final : public Object {
 public:
  static constexpr std::string_view kKind = "iterator names";

  std::string_view kind() const override { return kKind; }

  std::string name_of(const ObjectPtr& iterator) {
    const std::lock_guard lock(mutex_);
    std::erase_if(iterators_, [](const auto& entry) { return entry.second.expired(); });
    for (const auto& [name, named] : iterators_) {
      if (named.lock() == iterator) return name;
    }
    return iterators_.emplace(fmt::format("iterator:{}", count_++), iterator).first->first;
  }

  ObjectPtr find(const std::string& name) {
    const std::lock_guard lock(mutex_);
    const auto found = iterators_.find(name);
    ObjectPtr iterator = found != iterators_.end() ? found->second.lock() : nullptr;
    require(iterator != nullptr, "the string is not the handle of an iterator in this session");
    return iterator;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<Object>> iterators_;
  int64_t count_ = 0;
};

void infer_handle_conversion(Infer& op) {
  with_rank(op.shape(0), 0, "the handle");
  infer_scalars(op);
}

void run_to_string_handle(Run& op) {
  object_of<Iterator>(op.input(0));
  *op.output(0).data<std::string>() =
      op.environment().resources().singleton<IteratorNames>()->name_of(
          first_object(op.input(0), Iterator::kKind));
}

void run_from_string_handle(Run& op) {
  const auto names = op.environment().resources().singleton<IteratorNames>();
  op.set_output(0, object_tensor(DType::kResource, names->find(*op.input(0).data<std::string>())));
}

void run_fill_table(Run& op) {
  auto& table = object_of<Table>(op.input(0));
  require(!table.type().is_mutable, "a dataset cannot initialize a mutable table");
  std::vector<Element> entries;
  for_each_element(op.input(1), op.environment(), [&](Element entry) {
    require(entry.size() == 2 && entry[0].rank() == 0 && entry[1].rank() == 0,
            "each element must be a scalar key and a scalar value");
    hold(entries, std::move(entry));
  });
  require(!entries.empty(), "the dataset is empty");
  const Element columns = stack_elements(entries);
  table.check_dtypes(columns[0].dtype(), columns[1].dtype());
  table.import(columns[0], columns[1]);
}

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

void run_anonymous(Run& op) {
  op.set_output(0, object_tensor(DType::kResource, new_iterator()));
  // An iterator goes with its last handle, so its deleter has nothing to hold.
  if (op.output_count() > 1) op.set_output(1, Tensor(DType::kVariant, {}));
}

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
#define TENON_FROM_STRING                                   \
  "(string_handle: string) -> (resource_handle: resource) " \
  "where output_types: list(type) = [], output_shapes: list(shape) = []"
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
      {"AnonymousIteratorV2() -> (handle: resource, deleter: variant)" TENON_ELEMENT, infer_scalars,
       run_anonymous, Effect::kWrite},
      {"DeleteIterator(handle: resource, deleter: variant) -> ()", infer_scalars,
       [](Run& op) { object_of<Iterator>(op.input(0)); }, Effect::kWrite},
      {"Iterator() -> (handle: resource)" TENON_ELEMENT ", shared_name: string, container: string",
       infer_scalars, run_shared, Effect::kHandle},
      {"IteratorV2() -> (handle: resource)" TENON_ELEMENT
       ", shared_name: string, container: string",
       infer_scalars, run_shared, Effect::kHandle},
      {"OneShotIterator() -> (handle: resource)" TENON_ELEMENT
       ", dataset_factory: func, container: string = '', shared_name: string = ''",
       infer_scalars, run_one_shot, Effect::kHandle},
      {"IteratorToStringHandle(resource_handle: resource) -> (string_handle: string)",
       infer_handle_conversion, run_to_string_handle, Effect::kRead},
      {"IteratorFromStringHandle" TENON_FROM_STRING, infer_handle_conversion,
       run_from_string_handle, Effect::kRead},
      {"IteratorFromStringHandleV2" TENON_FROM_STRING, infer_handle_conversion,
       run_from_string_handle, Effect::kRead},
      {"InitializeTableFromDataset(table_handle: resource, dataset: variant) -> ()", infer_scalars,
       run_fill_table, Effect::kWrite},
      {"MakeIterator(dataset: variant, iterator: resource) -> ()", infer_scalars, run_start,
       Effect::kWrite},
      {"IteratorGetNext" TENON_NEXT, infer_components, run_next, Effect::kWrite},
      {"IteratorGetNextSync" TENON_NEXT, infer_components, run_next, Effect::kWrite},
      {"IteratorGetNextAsOptional(iterator: resource) -> (optional: variant)" TENON_ELEMENT,
       infer_scalars, run_next_optional, Effect::kWrite},
  });
}

}  // namespace tenon::core
