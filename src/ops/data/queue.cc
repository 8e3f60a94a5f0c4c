#include "ops/data/queue.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/fail.h"
#include "base/polling.h"
#include "ops/data/batches.h"

namespace tenon::core {
namespace {

// Nothing tells whether another thread will ever come. One that has used the queue before is
// likely to, while a first one may only be about to start.
constexpr std::chrono::seconds kPatienceAlone{1};
constexpr std::chrono::seconds kPatienceWithOthers{60};

bool leaves_later(const Element& a, const Element& b) {
  return a.front().item<int64_t>() > b.front().item<int64_t>();
}

}  // namespace

/// Counts a call among those under way, however it ends. The queue must be locked at both ends.
class Queue::Pending {
 public:
  Pending(Queue& queue, int64_t& total, int64_t amount)
      : queue_(queue), total_(total), amount_(amount) {
    total_ += amount_;
    queue_.changed_.notify_all();
  }
  ~Pending() {
    total_ -= amount_;
    queue_.changed_.notify_all();
  }
  Pending(const Pending&) = delete;
  Pending& operator=(const Pending&) = delete;

 private:
  Queue& queue_;
  int64_t& total_;
  int64_t amount_;
};

int64_t Queue::size() const {
  const Lock lock(mutex_);
  return std::ssize(elements_);
}

bool Queue::is_closed() const {
  const Lock lock(mutex_);
  return is_closed_;
}

void Queue::enqueue(int64_t count, FunctionRef<Element(int64_t)> element) {
  Lock lock = enter();
  if (is_closed_) fail(Code::kCancelled, "the queue is closed");
  const Pending pending(*this, enqueues_, 1);
  // What a waiting dequeue will take is as good as gone, so a batch may exceed the capacity.
  const auto may_go_on = [&] {
    return cancels_waiting_ || std::ssize(elements_) - wanted_ < type_.capacity;
  };
  for (int64_t i = 0; i < count; ++i) {
    if (!wait_until(lock, may_go_on)) {
      fail(Code::kFailedPrecondition, "the queue is full at {} elements, and nothing empties it",
           type_.capacity);
    }
    if (cancels_waiting_) fail(Code::kCancelled, "the queue is closed");
    push(element(i));
  }
}

std::vector<Element> Queue::dequeue(int64_t count, int64_t least) {
  Lock lock = enter();
  const Pending pending(*this, wanted_, count);
  const auto may_go_on = [&] {
    return count == 0 || std::ssize(elements_) - count >= type_.reserve ||
           (is_closed_ && enqueues_ == 0);
  };
  if (!wait_until(lock, may_go_on)) {
    fail(Code::kFailedPrecondition,
         "the queue holds {} of the {} elements that are needed, and nothing fills it; feed the "
         "tensors that come out of it, or run its enqueue op first",
         elements_.size(), count + type_.reserve);
  }
  if (std::ssize(elements_) < std::min(count, least)) {
    fail(Code::kOutOfRange, "the queue is closed, and holds {} of the {} elements that are needed",
         elements_.size(), count);
  }
  std::vector<Element> taken;
  taken.reserve(std::min(count, std::ssize(elements_)));
  while (std::ssize(taken) < count && !elements_.empty()) taken.push_back(pop());
  return taken;
}

void Queue::close(bool cancels_waiting) {
  const Lock lock = enter();
  if (is_closed_ && !cancels_waiting) fail(Code::kCancelled, "the queue is closed already");
  is_closed_ = true;
  cancels_waiting_ = cancels_waiting;
  announce_change();
}

Queue::Lock Queue::enter() {
  Lock lock(mutex_);
  if (first_user_ == std::thread::id()) first_user_ = std::this_thread::get_id();
  has_several_users_ |= first_user_ != std::this_thread::get_id();
  return lock;
}

void Queue::announce_change() {
  ++changes_;
  changed_.notify_all();
}

bool Queue::wait_until(Lock& lock, FunctionRef<bool()> is_ready) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kPollingPeriod{10};
  constexpr int64_t kWorkOfWaiting = 1 << 20;
  // Polling may run a signal handler of the host's, which must not find the queue locked.
  const auto poll_unlocked = [&](int64_t work) {
    lock.unlock();
    const std::unique_ptr<Lock, void (*)(Lock*)> relock(&lock, [](Lock* held) { held->lock(); });
    poll_interruption(work);
  };

  poll_unlocked(1);
  uint64_t seen = changes_;
  for (Clock::time_point since = Clock::now(); !is_ready();) {
    if (std::exchange(seen, changes_) != changes_) since = Clock::now();
    if (Clock::now() - since > (has_several_users_ ? kPatienceWithOthers : kPatienceAlone)) {
      return false;
    }
    changed_.wait_for(lock, kPollingPeriod);
    poll_unlocked(kWorkOfWaiting);
  }
  return true;
}

void Queue::push(Element element) {
  hold(elements_, std::move(element));
  if (type_.order == Order::kPriority) {
    std::push_heap(elements_.begin(), elements_.end(), leaves_later);
  }
  announce_change();
}

Element Queue::pop() {
  announce_change();
  if (type_.order == Order::kPriority) {
    std::pop_heap(elements_.begin(), elements_.end(), leaves_later);
  } else if (type_.order == Order::kRandom) {
    elements_.back().swap(elements_[words_.next32() % elements_.size()]);
  } else {
    Element first = std::move(elements_.front());
    elements_.pop_front();
    return first;
  }
  Element last = std::move(elements_.back());
  elements_.pop_back();
  return last;
}

}  // namespace tenon::core
