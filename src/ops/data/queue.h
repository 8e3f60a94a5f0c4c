// TensorFlow 1's queues, through which some runs of a session hand elements to others.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

#include "base/function_ref.h"
#include "kernels/philox.h"
#include "ops/data/dataset.h"

namespace tenon::core {

/// Many threads may use it. One that finds it full or too empty waits for the others, but not for
/// ever as in TensorFlow: if the queue stays unchanged for too long, the call throws
/// `Code::kFailedPrecondition`.
class Queue final : public Object {
 public:
  static constexpr std::string_view kKind = "queue";

  enum class Order : uint8_t {
    kFirstIn,
    kFirstInPadded,  // Shapes may have unknown sizes, which a batch pads with zeros.
    kPriority,       // The element with the lowest first component leaves first.
    kRandom,
  };

  struct Type {
    Order order;
    std::vector<DType> dtypes;
    /// One for each component, or none if the shapes are free.
    std::vector<Shape> shapes;
    int64_t capacity;
    /// The number of elements that must stay behind while the queue is open.
    int64_t reserve = 0;

    friend bool operator==(const Type&, const Type&) = default;
  };

  /// `words` serve a random order.
  Queue(Type type, kernels::Philox words) : type_(std::move(type)), words_(words) {}

  std::string_view kind() const override { return kKind; }
  const Type& type() const { return type_; }
  int64_t size() const;
  bool is_closed() const;

  /// Adds `count` elements of the queue's type, each as soon as there is room for it. Throws
  /// `Code::kCancelled` if the queue is closed.
  void enqueue(int64_t count, FunctionRef<Element(int64_t)> element);
  /// Takes `count` elements at once. A closed queue that has fewer gives those, if they are at
  /// least `least`, and otherwise throws `Code::kOutOfRange`.
  std::vector<Element> dequeue(int64_t count, int64_t least);
  /// Enqueues that are waiting for room may still finish, unless they are cancelled.
  void close(bool cancels_waiting);

 private:
  using Lock = std::unique_lock<std::mutex>;
  class Pending;

  Lock enter();
  void announce_change();
  /// False if it gives up.
  bool wait_until(Lock& lock, FunctionRef<bool()> is_ready);
  void push(Element element);
  Element pop();

  const Type type_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t changes_ = 0;
  kernels::Philox words_;
  std::deque<Element> elements_;
  /// The number of enqueues under way, and of the elements that dequeues are waiting for.
  int64_t enqueues_ = 0;
  int64_t wanted_ = 0;
  bool is_closed_ = false;
  bool cancels_waiting_ = false;
  std::thread::id first_user_;
  bool has_several_users_ = false;
};

}  // namespace tenon::core
