#include <algorithm>
#include <mutex>
#include <shared_mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/counted.h"
#include "base/limits.h"
#include "base/polling.h"
#include "ops/state/table.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

// Keys that are chosen to collide make each search slow.
constexpr int64_t kWorkPerKey = 4;

// Calls `visit.operator()<Key>(map)` with the map that holds keys of this dtype.
template <class Rows, class Visit>
void visit_map(Rows& rows, DType key, const Visit& visit) {
  if (key == DType::kString) return visit.template operator()<std::string>(rows.by_string);
  visit_index(key, [&]<class Key>() { visit.template operator()<Key>(rows.by_integer); });
}

bool same_element(const Tensor& a, int64_t a_index, const Tensor& b, int64_t b_index) {
  return visit_storage(a.dtype(),
                       [&]<class T>() { return storage<T>(a)[a_index] == storage<T>(b)[b_index]; });
}

class HashTable final : public Table {
 public:
  HashTable(std::string name, Type type)
      : Table(std::move(name), std::move(type)), is_initialized_(this->type().is_mutable) {
    rows_.values = Tensor(this->type().value, {0});
  }

  bool is_initialized() const override;
  int64_t size() const override;
  void find(const Tensor& keys, const Tensor& fallback, Tensor& values) const override;
  int64_t find_id(const std::string& key, int64_t fallback) const override;
  Contents contents() const override;
  std::shared_ptr<Table> copy(std::string name) const override;
  void import(const Tensor& keys, const Tensor& values) override;
  void insert(const Tensor& keys, const Tensor& values) override;
  void remove(const Tensor& keys) override;

 private:
  /// Each key's row in `values`. Only the map for the table's kind of key is used.
  struct Rows {
    template <class Key>
    using Map = std::unordered_map<Key, int64_t, std::hash<Key>, std::equal_to<Key>,
                                   CountedAllocator<std::pair<const Key, int64_t>>>;

    Map<std::string> by_string;
    Map<int64_t> by_integer;
    Tensor values;
    std::vector<int64_t> unused;
    /// The length of all the strings among the keys and `values`.
    int64_t text_bytes = 0;

    int64_t size() const { return std::ssize(by_string) + std::ssize(by_integer); }
  };

  void check_initialized() const;
  void check_mutable() const;
  void store(Rows& rows, const Tensor& keys, const Tensor& values) const;

  mutable std::shared_mutex mutex_;
  bool is_initialized_;
  Rows rows_;
};

bool HashTable::is_initialized() const {
  const std::shared_lock lock(mutex_);
  return is_initialized_;
}

int64_t HashTable::size() const {
  const std::shared_lock lock(mutex_);
  return rows_.size();
}

void HashTable::find(const Tensor& keys, const Tensor& fallback, Tensor& values) const {
  const bool is_shared = shares_fallback(keys, fallback, values);
  const std::shared_lock lock(mutex_);
  check_initialized();
  TextMeter meter(values);
  visit_map(rows_, type().key, [&]<class Key>(const auto& map) {
    for (int64_t i = 0; i < keys.size(); ++i) {
      poll_interruption(kWorkPerKey);
      if (const auto found = map.find(keys.data<Key>()[i]); found != map.end()) {
        meter.copy(rows_.values, found->second * width(), values, i * width(), width());
      } else {
        meter.copy(fallback, is_shared ? 0 : i * width(), values, i * width(), width());
      }
    }
  });
}

int64_t HashTable::find_id(const std::string& key, int64_t fallback) const {
  if (type().value_shape.rank() != 0) return Table::find_id(key, fallback);
  const std::shared_lock lock(mutex_);
  check_initialized();
  const auto found = rows_.by_string.find(key);
  return found != rows_.by_string.end() ? rows_.values.data<int64_t>()[found->second] : fallback;
}

std::shared_ptr<Table> HashTable::copy(std::string name) const {
  auto other = std::make_shared<HashTable>(std::move(name), type());
  if (is_initialized()) {
    const auto [keys, values] = contents();
    other->import(keys, values);
  }
  return other;
}

Table::Contents HashTable::contents() const {
  const std::shared_lock lock(mutex_);
  check_initialized();
  Contents contents = {uninitialized(type().key, {rows_.size()}),
                       uninitialized(type().value, concat({rows_.size()}, type().value_shape))};
  visit_map(rows_, type().key, [&]<class Key>(const auto& map) {
    int64_t i = 0;
    for (const auto& [key, row] : map) {
      contents.keys.data<Key>()[i] = static_cast<Key>(key);
      copy_elements(rows_.values, row * width(), contents.values, i++ * width(), width());
    }
  });
  return contents;
}

void HashTable::import(const Tensor& keys, const Tensor& values) {
  check_entries(keys, values);
  Rows rows = {
      .by_string = {}, .by_integer = {}, .values = Tensor(type().value, {0}), .unused = {}};
  visit_map(rows, type().key, [&]<class Key>(auto& map) { map.reserve(keys.size()); });
  store(rows, keys, values);

  const std::lock_guard lock(mutex_);
  if (type().is_mutable || !is_initialized_) {
    rows_ = std::move(rows);
    is_initialized_ = true;
  } else if (rows.size() != rows_.size()) {
    fail(Code::kFailedPrecondition, "the table '{}' is already initialized, with other contents",
         name());
  }
}

void HashTable::insert(const Tensor& keys, const Tensor& values) {
  check_mutable();
  check_entries(keys, values);
  const std::lock_guard lock(mutex_);
  store(rows_, keys, values);
}

void HashTable::remove(const Tensor& keys) {
  check_mutable();
  check_dtypes(keys.dtype(), type().value);
  const std::lock_guard lock(mutex_);
  visit_map(rows_, type().key, [&]<class Key>(auto& map) {
    for (int64_t i = 0; i < keys.size(); ++i) {
      poll_interruption(kWorkPerKey);
      const auto entry = map.find(keys.data<Key>()[i]);
      if (entry == map.end()) continue;
      rows_.unused.push_back(entry->second);
      map.erase(entry);
      rows_.text_bytes -= text_bytes(keys, i, 1);
    }
  });
}

void HashTable::check_initialized() const {
  if (!is_initialized_) {
    fail(Code::kFailedPrecondition, "the table '{}' is not initialized; run its initializer first",
         name());
  }
}

void HashTable::check_mutable() const {
  if (!type().is_mutable) fail(Code::kUnimplemented, "the table '{}' cannot be changed", name());
}

void HashTable::store(Rows& rows, const Tensor& keys, const Tensor& values) const {
  check_allocation(
      rows.text_bytes + text_bytes(keys, 0, keys.size()) + text_bytes(values, 0, values.size()), 1,
      "the text of a table");
  const int64_t needed = (rows.size() + std::ssize(rows.unused) + keys.size()) * width();
  if (needed > rows.values.size()) {
    Tensor larger = uninitialized(type().value, {std::max(needed, 2 * rows.values.size())});
    copy_elements(rows.values, 0, larger, 0, rows.values.size());
    rows.values = std::move(larger);
  }
  visit_map(rows, type().key, [&]<class Key>(auto& map) {
    for (int64_t i = 0; i < keys.size(); ++i) {
      poll_interruption(kWorkPerKey);
      const Key& key = keys.data<Key>()[i];
      const auto [entry, is_new] =
          map.try_emplace(key, rows.unused.empty() ? rows.size() : rows.unused.back());
      if (is_new && !rows.unused.empty()) rows.unused.pop_back();
      if (!is_new && !type().is_mutable && !same_element(rows.values, entry->second, values, i)) {
        fail(Code::kFailedPrecondition, "the table '{}' is given two values for the key '{}'",
             name(), key);
      }
      rows.text_bytes += text_bytes(keys, i, is_new ? 1 : 0) +
                         text_bytes(values, i * width(), width()) -
                         text_bytes(rows.values, entry->second * width(), width());
      copy_elements(values, i * width(), rows.values, entry->second * width(), width());
    }
  });
}

}  // namespace

std::shared_ptr<Table> make_hash_table(std::string name, Table::Type type) {
  return std::make_shared<HashTable>(std::move(name), std::move(type));
}

}  // namespace tenon::core
