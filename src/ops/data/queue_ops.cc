// The ops that make, fill and empty queues. Those without "V2" name theirs by a reference, which at
// run time is a handle too.
#include <algorithm>
#include <limits>
#include <memory>

#include "ops/data/batches.h"
#include "ops/data/queue.h"
#include "ops/family.h"
#include "ops/random/sampling.h"
#include "ops/state/optional.h"

namespace tenon::core {
namespace {

using Order = Queue::Order;

Queue::Type declared_queue_type(const OpContext& op, Order order) {
  constexpr int64_t kMostQueued = std::numeric_limits<int32_t>::max();
  const int64_t capacity = op.attr<int64_t>("capacity");
  Queue::Type type{order, op.attr<std::vector<DType>>("component_types"),
                   op.attr<std::vector<Shape>>("shapes"),
                   capacity < 0 ? kMostQueued : std::min(capacity, kMostQueued)};
  const bool is_padded = order == Order::kFirstInPadded;
  require(type.shapes.size() == type.dtypes.size() || (type.shapes.empty() && !is_padded),
          "it has {} component types but {} shapes", type.dtypes.size(), type.shapes.size());
  for (const Shape& shape : type.shapes) {
    require(is_padded ? shape.has_rank() : shape.is_known(),
            "the shape {} of a component must be {}", shape,
            is_padded ? "of a known rank" : "fully known");
  }
  if (order == Order::kPriority) {
    type.dtypes.insert(type.dtypes.begin(), DType::kInt64);
    if (!type.shapes.empty()) type.shapes.insert(type.shapes.begin(), Shape::scalar());
  }
  require(!type.dtypes.empty(), "a queue's elements need a component");
  if (order == Order::kRandom) {
    type.reserve = op.attr<int64_t>("min_after_dequeue");
    require(type.reserve >= 0 && type.reserve < type.capacity,
            "min_after_dequeue is {}, but must be at least 0 and below the capacity, {}",
            type.reserve, type.capacity);
  }
  return type;
}

Tensor queue_handle(const Run& op, Order order) {
  const Queue::Type type = declared_queue_type(op, order);
  const auto create = [&] {
    return std::make_shared<Queue>(
        type, order == Order::kRandom
                  ? seeded_stream(op.attr<int64_t>("seed"), op.attr<int64_t>("seed2"))
                  : kernels::Philox(0, 0, 0));
  };
  Tensor handle = object_tensor(
      DType::kResource,
      op.environment().resources().find_or_create(resource_key(op.node(), Queue::kKind), create));
  require(object_of<Queue>(handle).type() == type,
          "a queue of another type has the same shared name");
  return handle;
}

template <Order kOrder>
void run_queue(Run& op) {
  op.set_output(0, op.prepared([&] { return queue_handle(op, kOrder); }));
}

Queue& queue_of(const Run& op) { return object_of<Queue>(op.input(0)); }

void infer_queue_access(Infer& op) {
  require(op.attr<int64_t>("timeout_ms") == -1,
          "timeout_ms is not supported, as in TensorFlow; give the run a deadline instead");
}

/// Throws unless the components are those of an element, after `batch_rank` leading axes.
void check_queue_element(const Queue::Type& type, const Element& components, int batch_rank) {
  require(components.size() == type.dtypes.size(),
          "the queue's elements have {} components, not {}", type.dtypes.size(), components.size());
  for (size_t i = 0; i < components.size(); ++i) {
    const bool is_priority = i == 0 && type.order == Order::kPriority;
    const Shape free_shape = is_priority ? Shape::scalar() : Shape::unknown();
    const Shape& wanted = type.shapes.empty() ? free_shape : type.shapes[i];
    const Shape given = subshape(components[i].shape(), batch_rank);
    if (components[i].dtype() != type.dtypes[i] || !compatible(given, wanted)) {
      fail("component {} of the queue's elements is {}, not {}", i,
           describe(type.dtypes[i], wanted), describe(components[i].dtype(), given));
    }
    check_free_of_handles(components[i], Queue::kKind);
  }
}

/// Copies, since in an eager context the inputs may be memory that the client goes on to change.
Element components_to_enqueue(const Run& op) {
  Element components = input_range(op, 1, op.input_count());
  for (Tensor& component : components) component = component.clone();
  return components;
}

void run_enqueue(Run& op) {
  const Element element = components_to_enqueue(op);
  check_queue_element(queue_of(op).type(), element, 0);
  queue_of(op).enqueue(1, [&](int64_t /*row*/) { return element; });
}

void run_enqueue_many(Run& op) {
  const Element batch = components_to_enqueue(op);
  const int64_t rows = count_rows(batch);
  check_queue_element(queue_of(op).type(), batch, 1);
  queue_of(op).enqueue(rows, [&](int64_t row) { return row_of(batch, row); });
}

/// The op's queue, once it is known that what leaves it will suit the outputs.
Queue& queue_to_read(const Run& op) {
  Queue& queue = queue_of(op);
  require(op.attr<std::vector<DType>>("component_types") == queue.type().dtypes,
          "its component types are not those of the queue");
  return queue;
}

void run_dequeue(Run& op) {
  output_components(op, queue_to_read(op).dequeue(1, 1).front(), "the element");
}

Element batch_of(std::vector<Element> rows, const Queue::Type& type) {
  Element zeros;
  for (size_t i = 0; i < type.dtypes.size(); ++i) {
    Shape shape = Shape::scalar();
    if (rows.empty()) {
      shape = concat({0}, type.shapes[i]);
      for (int axis = 1; axis < shape.rank(); ++axis)
        shape.set(axis, std::max<int64_t>(shape[axis], 0));
    }
    zeros.emplace_back(type.dtypes[i], shape);
  }
  return rows.empty() ? zeros : pad_and_stack(std::move(rows), {type.shapes, zeros});
}

template <bool kTakesFewer>
void run_dequeue_many(Run& op) {
  Queue& queue = queue_to_read(op);
  require(op.input(1).size() == 1, "the count must be one number, not {}", describe(op.input(1)));
  const int64_t count = op.input(1).item<int32_t>();
  require(count >= 0, "it cannot dequeue {} elements", count);
  require(!queue.type().shapes.empty(), "only a queue that states its shapes can give a batch");
  output_components(op, batch_of(queue.dequeue(count, kTakesFewer ? 1 : count), queue.type()),
                    "the batch");
}

void run_close_queue(Run& op) { queue_of(op).close(op.attr<bool>("cancel_pending_enqueues")); }

void run_queue_size(Run& op) {
  *op.output(0).data<int32_t>() = static_cast<int32_t>(queue_of(op).size());
}

void run_queue_is_closed(Run& op) { *op.output(0).data<bool>() = queue_of(op).is_closed(); }

}  // namespace

// Both versions of an op, whose schemas differ only in the handle that comes between two parts.
// clang-format off
#define TENON_VERSIONS(name, before, after, ...)           \
  {name before "handle: Ref(string)" after, __VA_ARGS__}, \
  {name "V2" before "handle: resource" after, __VA_ARGS__}
#define TENON_QUEUE(name, attrs, order)                                                     \
  TENON_VERSIONS(name, "() -> (",                                                           \
                 ") where capacity: int = -1, container: string = '', "                     \
                 "shared_name: string = '', " attrs,                                        \
                 infer_scalars, run_queue<order>, Effect::kHandle)
#define TENON_ENQUEUE(name, run)                                                            \
  TENON_VERSIONS(name, "(",                                                                 \
                 ", components: Tcomponents) -> () "                                        \
                 "where Tcomponents: list(type), timeout_ms: int = -1",                     \
                 infer_queue_access, run, Effect::kWrite)
#define TENON_DEQUEUE(name, count, run)                                                     \
  TENON_VERSIONS(name, "(",                                                                 \
                 count ") -> (components: component_types) "                                \
                 "where component_types: list(type), timeout_ms: int = -1",                 \
                 infer_queue_access, run, Effect::kWrite)
// clang-format on
#define TENON_COMPONENTS "component_types: list(type), shapes: list(shape) = []"

void register_queue_ops(OpRegistry& registry) {
  registry.add({
      TENON_QUEUE("FIFOQueue", TENON_COMPONENTS, Order::kFirstIn),
      TENON_QUEUE("PaddingFIFOQueue", TENON_COMPONENTS, Order::kFirstInPadded),
      TENON_QUEUE("PriorityQueue", "component_types: list(type) = [], shapes: list(shape)",
                  Order::kPriority),
      TENON_QUEUE("RandomShuffleQueue",
                  TENON_COMPONENTS ", min_after_dequeue: int = 0, seed: int = 0, seed2: int = 0",
                  Order::kRandom),

      TENON_ENQUEUE("QueueEnqueue", run_enqueue),
      TENON_ENQUEUE("QueueEnqueueMany", run_enqueue_many),
      TENON_DEQUEUE("QueueDequeue", "", run_dequeue),
      TENON_DEQUEUE("QueueDequeueMany", ", n: int32", run_dequeue_many<false>),
      TENON_DEQUEUE("QueueDequeueUpTo", ", n: int32", run_dequeue_many<true>),
      TENON_VERSIONS("QueueClose", "(", ") -> () where cancel_pending_enqueues: bool = false",
                     infer_scalars, run_close_queue, Effect::kWrite),
      TENON_VERSIONS("QueueSize", "(", ") -> (size: int32)", infer_scalars, run_queue_size,
                     Effect::kRead),
      TENON_VERSIONS("QueueIsClosed", "(", ") -> (is_closed: bool)", infer_scalars,
                     run_queue_is_closed, Effect::kRead),
  });
}

}  // namespace tenon::core
