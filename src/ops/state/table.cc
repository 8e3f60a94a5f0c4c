#include "ops/state/table.h"

#include <algorithm>
#include <mutex>
#include <utility>
#include "base/limits.h"
#include "base/polling.h"
#include "ops/state/handles.h"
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

int64_t text_bytes(const Tensor& tensor, int64_t offset, int64_t count) {
  if (tensor.dtype() != DType::kString) return 0;
  int64_t bytes = 0;
  for (const auto& text : tensor.values<std::string>().subspan(offset, count)) {
    bytes += std::ssize(text);
  }
  return bytes;
}

}  // namespace

Table::Table(std::string name, Type type)
    : name_(std::move(name)),
      type_(std::move(type)),
      width_(type_.value_shape.element_count()),
      is_initialized_(type_.is_mutable) {
  require(type_.key == DType::kString || kIndex.contains(type_.key),
          "a table's keys must be string, int32 or int64, not {}", type_.key);
  require(width_ != kUnknown, "a table's values need a known shape, not {}", type_.value_shape);
  rows_.values = Tensor(type_.value, {0});
}

void Table::check_dtypes(DType key, DType value) const {
  require(key == type_.key && value == type_.value, "the table '{}' maps {} to {}, not {} to {}",
          name_, type_.key, type_.value, key, value);
}

bool Table::is_initialized() const {
  const std::shared_lock lock(mutex_);
  return is_initialized_;
}

int64_t Table::size() const {
  const std::shared_lock lock(mutex_);
  return rows_.size();
}

void Table::find(const Tensor& keys, const Tensor& fallback, Tensor& values) const {
  check_dtypes(keys.dtype(), fallback.dtype());
  const bool is_shared = fallback.shape() == type_.value_shape;
  require(is_shared || fallback.shape() == values.shape(),
          "the default value must have the shape {} or {}, but has {}", type_.value_shape,
          values.shape(), fallback.shape());
  const std::shared_lock lock(mutex_);
  check_initialized();
  TextMeter meter(values);
  visit_map(rows_, type_.key, [&]<class Key>(const auto& map) {
    for (int64_t i = 0; i < keys.size(); ++i) {
      poll_interruption(kWorkPerKey);
      if (const auto found = map.find(keys.data<Key>()[i]); found != map.end()) {
        meter.copy(rows_.values, found->second * width_, values, i * width_, width_);
      } else {
        meter.copy(fallback, is_shared ? 0 : i * width_, values, i * width_, width_);
      }
    }
  });
}

Table::Contents Table::contents() const {
  const std::shared_lock lock(mutex_);
  check_initialized();
  Contents contents = {uninitialized(type_.key, {rows_.size()}),
                       uninitialized(type_.value, concat({rows_.size()}, type_.value_shape))};
  visit_map(rows_, type_.key, [&]<class Key>(const auto& map) {
    int64_t i = 0;
    for (const auto& [key, row] : map) {
      contents.keys.data<Key>()[i] = static_cast<Key>(key);
      copy_elements(rows_.values, row * width_, contents.values, i++ * width_, width_);
    }
  });
  return contents;
}

void Table::import(const Tensor& keys, const Tensor& values) {
  check_entries(keys, values);
  Rows rows = {.by_string = {}, .by_integer = {}, .values = Tensor(type_.value, {0}), .unused = {}};
  visit_map(rows, type_.key, [&]<class Key>(auto& map) { map.reserve(keys.size()); });
  store(rows, keys, values);

  const std::lock_guard lock(mutex_);
  if (type_.is_mutable || !is_initialized_) {
    rows_ = std::move(rows);
    is_initialized_ = true;
  } else if (rows.size() != rows_.size()) {
    fail(Code::kFailedPrecondition, "the table '{}' is already initialized, with other contents",
         name_);
  }
}

void Table::insert(const Tensor& keys, const Tensor& values) {
  check_mutable();
  check_entries(keys, values);
  const std::lock_guard lock(mutex_);
  store(rows_, keys, values);
}

void Table::remove(const Tensor& keys) {
  check_mutable();
  check_dtypes(keys.dtype(), type_.value);
  const std::lock_guard lock(mutex_);
  visit_map(rows_, type_.key, [&]<class Key>(auto& map) {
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

void Table::check_initialized() const {
  if (!is_initialized_) {
    fail(Code::kFailedPrecondition, "the table '{}' is not initialized; run its initializer first",
         name_);
  }
}

void Table::check_mutable() const {
  if (!type_.is_mutable) fail(Code::kUnimplemented, "the table '{}' cannot be changed", name_);
}

void Table::check_entries(const Tensor& keys, const Tensor& values) const {
  check_dtypes(keys.dtype(), values.dtype());
  check_free_of_handles(values, kKind);
  const Shape expected = concat(keys.shape(), type_.value_shape);
  require(values.shape() == expected, "keys of the shape {} need values of the shape {}, not {}",
          keys.shape(), expected, values.shape());
}

void Table::store(Rows& rows, const Tensor& keys, const Tensor& values) const {
  check_allocation(
      rows.text_bytes + text_bytes(keys, 0, keys.size()) + text_bytes(values, 0, values.size()), 1,
      "the text of a table");
  const int64_t needed = (rows.size() + std::ssize(rows.unused) + keys.size()) * width_;
  if (needed > rows.values.size()) {
    Tensor larger = uninitialized(type_.value, {std::max(needed, 2 * rows.values.size())});
    copy_elements(rows.values, 0, larger, 0, rows.values.size());
    rows.values = std::move(larger);
  }
  visit_map(rows, type_.key, [&]<class Key>(auto& map) {
    for (int64_t i = 0; i < keys.size(); ++i) {
      poll_interruption(kWorkPerKey);
      const Key& key = keys.data<Key>()[i];
      const auto [entry, is_new] =
          map.try_emplace(key, rows.unused.empty() ? rows.size() : rows.unused.back());
      if (is_new && !rows.unused.empty()) rows.unused.pop_back();
      if (!is_new && !type_.is_mutable && !same_element(rows.values, entry->second, values, i)) {
        fail(Code::kFailedPrecondition, "the table '{}' is given two values for the key '{}'",
             name_, key);
      }
      rows.text_bytes += text_bytes(keys, i, is_new ? 1 : 0) +
                         text_bytes(values, i * width_, width_) -
                         text_bytes(rows.values, entry->second * width_, width_);
      copy_elements(values, i * width_, rows.values, entry->second * width_, width_);
    }
  });
}

}  // namespace tenon::core
