#pragma once

#include <shared_mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/counted.h"
#include "graph/environment.h"
#include "tensor/tensors.h"

namespace tenon::core {

/// A lookup table from strings or integers to tensors of one shape. Many threads may use it.
class Table final : public Object {
 public:
  static constexpr std::string_view kKind = "lookup table";

  struct Type {
    DType key;
    DType value;
    Shape value_shape;
    /// A table that is not mutable is filled once, and cannot be read before that.
    bool is_mutable;

    friend bool operator==(const Type&, const Type&) = default;
  };

  struct Contents {
    Tensor keys;
    Tensor values;
  };

  Table(std::string name, Type type);

  std::string_view kind() const override { return kKind; }
  const Type& type() const { return type_; }
  /// Throws unless the table maps `key` to `value`.
  void check_dtypes(DType key, DType value) const;

  bool is_initialized() const;
  int64_t size() const;
  /// Fills `values` with each key's value. `fallback` is one value, or one for each key.
  void find(const Tensor& keys, const Tensor& fallback, Tensor& values) const;
  Contents contents() const;

  /// Replaces a mutable table's contents. Any other may be given the same contents again.
  void import(const Tensor& keys, const Tensor& values);
  void insert(const Tensor& keys, const Tensor& values);
  void remove(const Tensor& keys);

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
  void check_entries(const Tensor& keys, const Tensor& values) const;
  void store(Rows& rows, const Tensor& keys, const Tensor& values) const;

  std::string name_;
  Type type_;
  int64_t width_;
  mutable std::shared_mutex mutex_;
  bool is_initialized_;
  Rows rows_;
};

/// Nodes with the same key name the same table.
inline std::string table_key(const Node& node) { return resource_key(node, "table"); }

}  // namespace tenon::core
