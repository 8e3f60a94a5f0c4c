#include "runtime/weight_store.h"

namespace tenon::core {

std::shared_ptr<WeightStore::Entry> WeightStore::entry(const std::string& key) {
  constexpr size_t kSmallTable = 1024;
  const std::lock_guard lock(table_mutex_);
  if (entries_.size() >= kSmallTable + size_to_prune_) {
    std::erase_if(entries_, [](const auto& keyed) { return keyed.second.expired(); });
    size_to_prune_ = 2 * entries_.size();
  }
  std::weak_ptr<Entry>& known = entries_[key];
  std::shared_ptr<Entry> found = known.lock();
  if (!found) known = found = std::make_shared<Entry>(Entry{++entries_made_});
  return found;
}

}  // namespace tenon::core
