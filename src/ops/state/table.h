#pragma once

#include <memory>
#include <string>

#include "graph/environment.h"
#include "tensor/tensors.h"

namespace tenon::core {

/// A lookup table from strings or integers to tensors of one shape. Many threads may use it.
class Table : public Object {
 public:
  static constexpr std::string_view kKind = "lookup table";

  struct Type {
    DType key;
    DType value;
    Shape value_shape;
    /// A table that is not mutable is filled once, and cannot be read before that.
    bool is_mutable;
    /// Only a dense table's keys may be vectors.
    Shape key_shape = Shape::scalar();

    friend bool operator==(const Type&, const Type&) = default;
  };

  struct Contents {
    Tensor keys;
    Tensor values;
  };

  std::string_view kind() const override { return kKind; }
  const std::string& name() const { return name_; }
  const Type& type() const { return type_; }
  /// Throws unless the table maps `key` to `value`.
  void check_dtypes(DType key, DType value) const;
  /// The shape of the values for keys of this shape. Throws if there can be no such keys.
  Shape values_shape(const Shape& keys) const;

  virtual bool is_initialized() const = 0;
  virtual int64_t size() const = 0;
  /// Fills `values` with each key's value. `fallback` is one value, or one for each key.
  virtual void find(const Tensor& keys, const Tensor& fallback, Tensor& values) const = 0;
  /// The same for one key, in a table from strings to int64.
  virtual int64_t find_id(const std::string& key, int64_t fallback) const;
  /// As a checkpoint holds them.
  virtual Contents contents() const = 0;
  /// Another table with the same contents.
  virtual std::shared_ptr<Table> copy(std::string name) const = 0;

  /// Replaces a mutable table's contents. Any other may be given the same contents again.
  virtual void import(const Tensor& keys, const Tensor& values) = 0;
  virtual void insert(const Tensor& keys, const Tensor& values) = 0;
  virtual void remove(const Tensor& keys) = 0;

 protected:
  Table(std::string name, Type type);

  /// The number of elements in a value.
  int64_t width() const { return width_; }
  /// Throws unless these can be inserted.
  void check_entries(const Tensor& keys, const Tensor& values) const;
  /// Checks the arguments of `find`, and says whether all the keys share one fallback.
  bool shares_fallback(const Tensor& keys, const Tensor& fallback, const Tensor& values) const;
  /// The length of these elements, if they are strings.
  static int64_t text_bytes(const Tensor& tensor, int64_t offset, int64_t count);

 private:
  std::string name_;
  Type type_;
  int64_t width_;
};

std::shared_ptr<Table> make_hash_table(std::string name, Table::Type type);

/// Two keys that no entry may have mark the buckets that are unused.
struct DenseTableOptions {
  Tensor empty_key;
  Tensor deleted_key;
  int64_t initial_buckets;
  float most_load;
};

/// A mutable table with open addressing. Its contents are its buckets, laid out as TensorFlow's
/// are.
std::shared_ptr<Table> make_dense_table(std::string name, Table::Type type,
                                        DenseTableOptions options);

/// Nodes with the same key name the same table.
inline std::string table_key(const Node& node) { return resource_key(node, "table"); }

}  // namespace tenon::core
