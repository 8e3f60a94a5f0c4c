// A checkpoint holds a dense table's buckets as they are, so the hashes and the order of probing
// must be TensorFlow's.
#include <algorithm>
#include <bit>
#include <mutex>
#include <shared_mutex>
#include <utility>

#include "base/limits.h"
#include "base/polling.h"
#include "ops/state/handles.h"
#include "ops/state/table.h"
#include "ops/text/hashes.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

/// One key among those of a tensor.
struct KeyView {
  const Tensor& keys;
  int64_t index;
  int64_t width;

  uint64_t hash() const {
    if (width == 1) return element_hash(0);
    uint64_t all = 0;
    for (int64_t i = 0; i < width; ++i) {
      all ^= element_hash(i) + 0x9E3779B97F4A7800 + (all << 10) + (all >> 4);
    }
    return all;
  }

  bool operator==(const KeyView& other) const {
    const auto equal = [&]<class T>() {
      const T* first = keys.data<T>() + index * width;
      return std::equal(first, first + width, other.keys.data<T>() + other.index * width);
    };
    return visit_types<int64_t, int32_t, std::string>(keys.dtype(), equal);
  }

 private:
  uint64_t element_hash(int64_t i) const {
    i += index * width;
    if (keys.dtype() == DType::kString) return murmur_hash(keys.data<std::string>()[i]);
    return keys.dtype() == DType::kInt64 ? keys.data<int64_t>()[i] : keys.data<int32_t>()[i];
  }
};

class DenseTable final : public Table {
 public:
  DenseTable(std::string name, Type type, DenseTableOptions options)
      : Table(std::move(name), std::move(type)),
        options_(std::move(options)),
        key_width_(options_.empty_key.size()) {
    require(options_.most_load > 0 && options_.most_load < 1,
            "max_load_factor must be between 0 and 1, but is {}", options_.most_load);
    require(this->type().value_shape.rank() <= 1 && options_.empty_key.rank() <= 1,
            "a dense table's keys and values must be scalars or vectors");
    merge(options_.empty_key.shape(), options_.deleted_key.shape(),
          "the shapes of the empty key and the deleted key");
    require(empty_key() != deleted_key(), "the empty key and the deleted key must differ");
    check_bucket_count(options_.initial_buckets);
    buckets_ = empty_buckets(options_.initial_buckets);
  }

  bool is_initialized() const override { return true; }

  int64_t size() const override {
    const std::shared_lock lock(mutex_);
    return size_;
  }

  void find(const Tensor& keys, const Tensor& fallback, Tensor& values) const override {
    const bool is_shared = shares_fallback(keys, fallback, values);
    const std::shared_lock lock(mutex_);
    TextMeter meter(values);
    for (int64_t i = 0; i < keys.size() / key_width_; ++i) {
      if (const Slot slot = probe(buckets_, usable_key(keys, i)); slot.has_key) {
        meter.copy(buckets_.values, slot.bucket * width(), values, i * width(), width());
      } else {
        meter.copy(fallback, is_shared ? 0 : i * width(), values, i * width(), width());
      }
    }
  }

  Contents contents() const override {
    const std::shared_lock lock(mutex_);
    return {buckets_.keys.clone(), buckets_.values.clone()};
  }

  std::shared_ptr<Table> copy(std::string name) const override {
    auto other = std::make_shared<DenseTable>(std::move(name), type(), options_);
    const auto [keys, values] = contents();
    other->import(keys, values);
    return other;
  }

  void import(const Tensor& keys, const Tensor& values) override {
    check_dtypes(keys.dtype(), values.dtype());
    check_free_of_handles(values, kKind);
    const int64_t count = with_rank(keys.shape(), 2, "the buckets' keys")[0];
    check_bucket_count(count);
    merge(keys.shape(), {count, key_width_}, "the shapes of the keys and of the buckets");
    merge(values.shape(), {count, width()}, "the shapes of the values and of the buckets");
    Buckets buckets = {keys.clone(), values.clone(), all_text_bytes(keys, values)};
    int64_t size = 0;
    for (int64_t i = 0; i < count; ++i) size += is_marker(key_at(keys, i)) ? 0 : 1;
    const std::lock_guard lock(mutex_);
    buckets_ = std::move(buckets);
    size_ = size;
  }

  void insert(const Tensor& keys, const Tensor& values) override {
    check_entries(keys, values);
    const int64_t count = keys.size() / key_width_;
    const std::lock_guard lock(mutex_);
    make_room(size_ + count);
    check_allocation(buckets_.text_bytes + all_text_bytes(keys, values), 1, "the text of a table");
    for (int64_t i = 0; i < count; ++i)
      size_ += store(buckets_, usable_key(keys, i), values) ? 1 : 0;
  }

  void remove(const Tensor& keys) override {
    check_dtypes(keys.dtype(), type().value);
    values_shape(keys.shape());
    const std::lock_guard lock(mutex_);
    for (int64_t i = 0; i < keys.size() / key_width_; ++i) {
      const Slot slot = probe(buckets_, usable_key(keys, i));
      if (!slot.has_key) continue;
      buckets_.text_bytes -= text_bytes(keys, i * key_width_, key_width_);
      copy_elements(options_.deleted_key, 0, buckets_.keys, slot.bucket * key_width_, key_width_);
      --size_;
    }
  }

 private:
  /// The tensors have a row for each bucket.
  struct Buckets {
    Tensor keys;
    Tensor values;
    /// The length of the strings that were put into them.
    int64_t text_bytes = 0;
  };

  /// The bucket that has a key, or else the first in which it could be put, if there is one.
  struct Slot {
    int64_t bucket = -1;
    bool has_key = false;
  };

  static int64_t all_text_bytes(const Tensor& keys, const Tensor& values) {
    return text_bytes(keys, 0, keys.size()) + text_bytes(values, 0, values.size());
  }

  KeyView key_at(const Tensor& keys, int64_t index) const { return {keys, index, key_width_}; }
  KeyView empty_key() const { return key_at(options_.empty_key, 0); }
  KeyView deleted_key() const { return key_at(options_.deleted_key, 0); }
  bool is_marker(const KeyView& key) const { return key == empty_key() || key == deleted_key(); }

  KeyView usable_key(const Tensor& keys, int64_t index) const {
    const KeyView key = key_at(keys, index);
    require(!is_marker(key), "the empty key and the deleted key of the table '{}' cannot be used",
            name());
    return key;
  }

  static void check_bucket_count(int64_t count) {
    require(count >= 4 && std::has_single_bit(static_cast<uint64_t>(count)),
            "the number of buckets must be a power of two, and at least 4, but is {}", count);
  }

  Buckets empty_buckets(int64_t count) const {
    Buckets buckets = {uninitialized(type().key, {count, key_width_}),
                       Tensor(type().value, {count, width()})};
    TextMeter meter(buckets.keys);
    for (int64_t i = 0; i < count; ++i) {
      meter.copy(options_.empty_key, 0, buckets.keys, i * key_width_, key_width_);
    }
    return buckets;
  }

  // Steps of 1, 2, 3 and so on meet each bucket once.
  Slot probe(const Buckets& buckets, const KeyView& key) const {
    const auto count = static_cast<uint64_t>(buckets.keys.shape()[0]);
    Slot unused;
    for (uint64_t step = 0, position = key.hash(); step < count; position += ++step) {
      poll_interruption(key_width_);
      const KeyView held = key_at(buckets.keys, static_cast<int64_t>(position & (count - 1)));
      if (held == key) return {held.index, true};
      if (unused.bucket < 0 && is_marker(held)) unused.bucket = held.index;
      if (held == empty_key()) break;
    }
    return unused;
  }

  /// The value has the same position in `values` as the key has. Says whether the key is new.
  bool store(Buckets& buckets, const KeyView& key, const Tensor& values) const {
    const Slot slot = probe(buckets, key);
    require(slot.bucket >= 0, "the table '{}' is full", name());
    buckets.text_bytes +=
        text_bytes(key.keys, key.index * key_width_, slot.has_key ? 0 : key_width_) +
        text_bytes(values, key.index * width(), width()) -
        text_bytes(buckets.values, slot.bucket * width(), width());
    copy_elements(key.keys, key.index * key_width_, buckets.keys, slot.bucket * key_width_,
                  key_width_);
    copy_elements(values, key.index * width(), buckets.values, slot.bucket * width(), width());
    return !slot.has_key;
  }

  void make_room(int64_t entries) {
    const int64_t old_count = buckets_.keys.shape()[0];
    int64_t count = old_count;
    while (static_cast<float>(entries) > static_cast<float>(count) * options_.most_load) {
      count = multiply_dims(count, 2);
    }
    if (count == old_count) return;
    Buckets larger = empty_buckets(count);
    int64_t size = 0;
    for (int64_t i = 0; i < old_count; ++i) {
      const KeyView key = key_at(buckets_.keys, i);
      if (!is_marker(key) && store(larger, key, buckets_.values)) ++size;
    }
    buckets_ = std::move(larger);
    size_ = size;
  }

  DenseTableOptions options_;
  int64_t key_width_;
  mutable std::shared_mutex mutex_;
  Buckets buckets_;
  int64_t size_ = 0;
};

}  // namespace

std::shared_ptr<Table> make_dense_table(std::string name, Table::Type type,
                                        DenseTableOptions options) {
  return std::make_shared<DenseTable>(std::move(name), std::move(type), std::move(options));
}

}  // namespace tenon::core
