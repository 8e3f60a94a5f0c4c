#include "ops/data/dataset.h"

#include "base/fail.h"
#include "base/polling.h"

namespace tenon::core {
namespace {

/// Destroys an object now, or if another is being destroyed, after that one. So a chain of objects
/// that own each other goes link by link.
void destroy_in_turn(void* object, void (*destroy)(void*)) {
  using Backlog = std::vector<std::pair<void*, void (*)(void*)>>;
  thread_local Backlog* waiting = nullptr;
  if (waiting != nullptr) {
    waiting->emplace_back(object, destroy);
    return;
  }
  Backlog queue;
  waiting = &queue;
  destroy(object);
  while (!queue.empty()) {
    const auto [next, destroy_next] = queue.back();
    queue.pop_back();
    destroy_next(next);
  }
  waiting = nullptr;
}

Stream each_of(std::shared_ptr<const std::vector<Element>> elements, const Pass& /*pass*/) {
  for (const Element& element : *elements) co_yield element;
}

}  // namespace

void Stream::Destroy::operator()(Promise* promise) const {
  destroy_in_turn(Handle::from_promise(*promise).address(),
                  [](void* frame) { Handle::from_address(frame).destroy(); });
}

std::optional<Element> Stream::pull() try {
  Promise& root = *promise_;
  for (Promise* at = &root; at != nullptr && !root.error && !Handle::from_promise(root).done();) {
    poll_interruption(1);
    Handle::from_promise(*at).resume();
    if (at->error) root.error = at->error;
    Promise* awaited = std::exchange(at->awaited, nullptr);
    if (awaited != nullptr) awaited->reader = at;
    at = awaited != nullptr ? awaited : at->reader;
  }
  if (root.error) std::rethrow_exception(root.error);
  return std::exchange(root.element, {});
} catch (const Interrupted&) {
  // The element that was under way is lost, and to go on would hide that.
  promise_->error = std::make_exception_ptr(Error(
      Code::kAborted, "a run was stopped while it read the iterator; run its initializer again"));
  throw;
}

bool hold_iterators(std::span<const Tensor> tensors) {
  bool has_any = false;
  for (const Tensor& tensor : tensors) {
    if (!has_holders(tensor)) continue;
    for (const ObjectPtr& object : std::span(storage<ObjectPtr>(tensor), tensor.size())) {
      if (auto* iterator = dynamic_cast<Reader*>(object.get())) {
        has_any = iterator->is_held = true;
      } else if (const auto* dataset = dynamic_cast<const Dataset*>(object.get())) {
        has_any |= dataset->holds_iterators();
      } else {
        require(tensor.dtype() == DType::kResource,
                "a dataset cannot hold a list or an optional of resource handles or datasets");
      }
    }
  }
  return has_any;
}

Tensor Dataset::make(int64_t cardinality, Open open, bool holds_iterators) {
  const auto release = [](Dataset* dataset) {
    destroy_in_turn(dataset, [](void* object) { delete static_cast<Dataset*>(object); });
  };
  return object_tensor(DType::kVariant,
                       ObjectPtr(new Dataset(cardinality, std::move(open), holds_iterators),
                                 release, CountedAllocator<Dataset>()));
}

DatasetPtr Dataset::in(const Tensor& tensor) {
  if (tensor.dtype() != DType::kVariant || tensor.rank() != 0) {
    fail("a dataset must be a variant scalar, not {}", describe(tensor));
  }
  return {first_object(tensor, kKind), &object_of<Dataset>(tensor)};
}

Tensor dataset_of(std::vector<Element> elements) {
  bool holds_iterators = false;
  for (const Element& element : elements) holds_iterators |= hold_iterators(element);
  const auto shared = std::make_shared<const std::vector<Element>>(std::move(elements));
  return Dataset::make(std::ssize(*shared), std::bind_front(each_of, shared), holds_iterators);
}

void for_each_element(const Tensor& dataset, Environment& environment,
                      FunctionRef<void(Element&&)> visit) {
  const DatasetPtr source = Dataset::in(dataset);
  const Pass pass{&environment};
  Stream stream = source->open(pass);
  while (std::optional<Element> element = stream.pull()) {
    // Not before the first element, since an empty dataset may be repeated for ever.
    require(source->cardinality() != kInfiniteCardinality,
            "the dataset never ends; take a number of its elements first");
    visit(std::move(*element));
  }
}

Element CapturedFunction::operator()(Environment& environment, Element arguments) const {
  Element results = environment.call(function, joined(std::move(arguments), captures));
  require(!hold_iterators(results),
          "a dataset cannot hold an iterator that its function '{}' returns", function.name);
  return results;
}

Element input_range(const Run& op, int begin, int end) {
  Element inputs;
  for (int i = begin; i < end; ++i) inputs.push_back(op.input(i));
  return inputs;
}

int count_of_types(const OpContext& op, std::string_view attr) {
  return static_cast<int>(op.attr<std::vector<DType>>(attr).size());
}

CapturedFunction captured_function(const Run& op, std::string_view attr, int first) {
  return {op.attr<FunctionAttr>(attr),
          input_range(op, first, first + count_of_types(op, "Targuments"))};
}

Element joined(Element first, const Element& second) {
  check_allocation(std::ssize(first) + std::ssize(second), sizeof(Tensor), "an element");
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace tenon::core
