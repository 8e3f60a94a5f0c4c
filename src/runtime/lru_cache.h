#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

namespace tenon::core {

/// A cache that keeps what was used most recently. Safe to use from many threads.
template <class T>
class LruCache {
 public:
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  /// Null if there is none.
  std::shared_ptr<T> find(std::string_view key) {
    const std::lock_guard lock(mutex_);
    return touch(key);
  }

  /// Gives what is kept under `key`: `value`, unless another thread came first.
  std::shared_ptr<T> keep(std::string key, std::shared_ptr<T> value) {
    Entries dropped;  // Destroyed once the lock is released.
    const std::lock_guard lock(mutex_);
    if (std::shared_ptr<T> earlier = touch(key)) return earlier;
    if (entries_.size() == capacity_) drop(std::prev(entries_.end()), dropped);
    entries_.emplace_front(std::move(key), value);
    places_.emplace(entries_.front().first, entries_.begin());
    return value;
  }

  template <class Visit>
  void for_each(const Visit& visit) {
    const std::lock_guard lock(mutex_);
    for (const auto& [key, value] : entries_) visit(*value);
  }

  template <class Predicate>
  void erase_if(const Predicate& is_unwanted) {
    Entries dropped;
    const std::lock_guard lock(mutex_);
    for (auto next = entries_.begin(); next != entries_.end();) {
      const auto entry = next++;
      if (is_unwanted(*entry->second)) drop(entry, dropped);
    }
  }

  void clear() {
    erase_if([](const T&) { return true; });
  }

 private:
  using Entries = std::list<std::pair<std::string, std::shared_ptr<T>>>;

  std::shared_ptr<T> touch(std::string_view key) {
    const auto found = places_.find(key);
    if (found == places_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->second;
  }

  void drop(typename Entries::iterator entry, Entries& dropped) {
    places_.erase(entry->first);
    dropped.splice(dropped.end(), entries_, entry);
  }

  size_t capacity_;
  std::mutex mutex_;
  Entries entries_;  // The most recent first.
  std::unordered_map<std::string_view, typename Entries::iterator> places_;
};

}  // namespace tenon::core
