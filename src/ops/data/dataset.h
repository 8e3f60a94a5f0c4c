// Datasets: lazy sequences of elements, held in variant scalars.
//
// Each kind of dataset is a coroutine that awaits the elements of its inputs and yields its own.
// One loop resumes them all, so neither reading nor destroying a long chain recurses.
#pragma once

#include <atomic>
#include <coroutine>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "base/counted.h"
#include "graph/environment.h"
#include "graph/op_context.h"
#include "ops/state/handles.h"

namespace tenon::core {

/// The components of one element, in the order of `tf.nest.flatten`.
using Element = std::vector<Tensor>;

/// One pass over a dataset. Within another stream, `co_await stream.next()` gives its next element,
/// or nothing at its end.
class Stream {
 public:
  struct Promise {
    std::optional<Element> element;
    Promise* awaited = nullptr;
    Promise* reader = nullptr;
    std::exception_ptr error;

    // A few datasets that share their inputs can open any number of streams.
    static void* operator new(size_t bytes) {  // NOLINT(misc-new-delete-overloads)
      return CountedAllocator<std::byte>::allocate(bytes);
    }
    static void operator delete(void* frame, size_t bytes) {
      CountedAllocator<std::byte>::deallocate(static_cast<std::byte*>(frame), bytes);
    }

    Stream get_return_object() { return Stream(this); }
    static std::suspend_always initial_suspend() { return {}; }
    static std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(Element value) {
      element = std::move(value);
      return {};
    }
    static void return_void() {}
    void unhandled_exception() { error = std::current_exception(); }
  };
  using promise_type = Promise;  // NOLINT(readability-identifier-naming)
  using Handle = std::coroutine_handle<Promise>;

  struct Next {
    Promise* source;

    bool await_ready() const { return Handle::from_promise(*source).done(); }
    void await_suspend(Handle reader) const { reader.promise().awaited = source; }
    std::optional<Element> await_resume() const { return std::exchange(source->element, {}); }
  };
  Next next() const { return {promise_.get()}; }

  /// The next element, for a reader that is no stream. After an error, each call throws it again.
  std::optional<Element> pull();

 private:
  struct Destroy {
    void operator()(Promise* promise) const;
  };

  explicit Stream(Promise* promise) : promise_(promise) {}

  std::unique_ptr<Promise, Destroy> promise_;
};

/// Where the streams of one pass call their functions. Each read may bring another environment.
struct Pass {
  Environment* environment = nullptr;
};

/// The cardinalities that are not counts, with TensorFlow's numbers.
inline constexpr int64_t kInfiniteCardinality = -1;
inline constexpr int64_t kUnknownCardinality = -2;

/// An iterator, as datasets see it. One that a dataset holds may not go on to read a dataset that
/// holds iterators, so the two never form a cycle.
class Reader : public Holder {
 public:
  std::atomic<bool> is_held = false;
};

/// For tensors that a dataset is to keep. Marks the iterators among them as held, and tells whether
/// they lead to any. Throws for a list or an optional that could hide one.
bool hold_iterators(std::span<const Tensor> tensors);

/// An immutable recipe for a sequence.
class Dataset final : public Holder {
 public:
  static constexpr std::string_view kKind = "dataset";
  using Open = std::function<Stream(const Pass&)>;

  /// A variant scalar that holds a new dataset.
  static Tensor make(int64_t cardinality, Open open, bool holds_iterators = false);
  /// The dataset in a variant scalar. Throws if there is none.
  static std::shared_ptr<const Dataset> in(const Tensor& tensor);

  std::string_view kind() const override { return kKind; }
  /// The number of elements, as far as TensorFlow tells it without reading them.
  int64_t cardinality() const { return cardinality_; }
  bool holds_iterators() const { return holds_iterators_; }
  /// `pass` must outlive the stream.
  Stream open(const Pass& pass) const { return open_(pass); }

 private:
  Dataset(int64_t cardinality, Open open, bool holds_iterators)
      : cardinality_(cardinality), open_(std::move(open)), holds_iterators_(holds_iterators) {}

  int64_t cardinality_;
  Open open_;
  bool holds_iterators_;
};
using DatasetPtr = std::shared_ptr<const Dataset>;

/// A dataset of these elements.
Tensor dataset_of(std::vector<Element> elements);

/// Visits the elements in order. Throws at the first if the dataset's cardinality is infinite.
void for_each_element(const Tensor& dataset, Environment& environment,
                      FunctionRef<void(Element&&)> visit);

/// A function of the graph's library, with the values that it captured.
struct CapturedFunction {
  FunctionAttr function;
  Element captures;

  Element operator()(Environment& environment, Element arguments) const;
};

/// The op's inputs from `begin` up to `end`.
Element input_range(const Run& op, int begin, int end);
/// The length of an attribute that lists dtypes.
int count_of_types(const OpContext& op, std::string_view attr);
/// The function in `attr`, with the inputs that `Targuments` counts, which start at `first`.
CapturedFunction captured_function(const Run& op, std::string_view attr, int first);

/// `first` followed by `second`.
Element joined(Element first, const Element& second);

}  // namespace tenon::core
