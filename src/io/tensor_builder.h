#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/counted.h"
#include "io/number_text.h"
#include "tenon/tensor.h"

namespace tenon {

/// Makes a tensor of nested lists that arrive in the order of their text, in linear time.
///
///     TensorBuilder builder(f32);
///     builder.begin_list();
///     builder.add_number("1.5");
///     builder.end_list();
///     Tensor tensor = builder.finish();  // float32[1]
///
/// Each call throws if the lists cannot be a tensor's, or an item does not suit the dtype.
class TensorBuilder {
 public:
  /// With `kInvalid`, the dtype is the first of bool, int64, uint64, float64 and string that holds
  /// every item.
  explicit TensorBuilder(DType dtype);

  void begin_list();
  void end_list();
  /// As `NumberParser` reads it. A tensor of strings takes the text itself.
  void add_number(std::string_view text);
  void add_string(std::string_view text);

  /// Call it once, after one whole value.
  Tensor finish();

 private:
  void count_item();
  void keep_text(std::string_view text);
  Tensor numbers_from_texts() const;

  DType dtype_;
  NumberParser parser_ = nullptr;  // Null while items are kept as text.
  size_t element_size_ = 0;
  std::vector<int64_t> sizes_;        // Of each axis, once its first list has ended.
  std::vector<int64_t> open_counts_;  // The items so far of each list that has not ended.
  int64_t item_count_ = 0;
  CountedVector<uint64_t> numbers_;  // Their bytes, in words since those are copied faster.
  CountedVector<std::string> texts_;
  int64_t text_bytes_ = 0;
};

}  // namespace tenon
