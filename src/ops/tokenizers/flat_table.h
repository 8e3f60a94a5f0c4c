// Reading FlatBuffers, in which TensorFlow Text's fast tokenizers keep their models. Every access
// is checked, and damaged bytes throw `Code::kDataLoss`.
#pragma once

#include <cstring>
#include <string_view>

#include "base/integers.h"

namespace tenon::core {

[[noreturn]] void refuse_damaged_tokenizer();

/// Little-endian numbers, which need not be aligned.
template <class T>
class FlatArray {
 public:
  FlatArray() = default;
  explicit FlatArray(std::string_view bytes)
      : data_(bytes.data()), size_(bytes.size() / sizeof(T)) {}

  size_t size() const { return size_; }
  T operator[](size_t index) const {
    if (index >= size_) [[unlikely]] {
      refuse_damaged_tokenizer();
    }
    T value;
    std::memcpy(&value, data_ + index * sizeof(T), sizeof(T));
    return value;
  }

 private:
  const char* data_ = nullptr;
  size_t size_ = 0;
};

/// A table, which borrows its buffer. Fields are numbered from 0, in the order of their schema. A
/// missing array or string is empty.
class FlatTable {
 public:
  /// The buffer's root.
  explicit FlatTable(std::string_view buffer);

  bool has(int field) const { return position_of(field) != 0; }

  template <class T>
  T number(int field, T otherwise = 0) const {
    const size_t position = position_of(field);
    return position == 0 ? otherwise : number_at<T>(position);
  }
  bool flag(int field) const { return number<uint8_t>(field) != 0; }
  /// A string or an array of bytes.
  std::string_view text(int field) const { return items(field, 1); }
  template <class T>
  FlatArray<T> array(int field) const {
    return FlatArray<T>(items(field, sizeof(T)));
  }
  /// One string of an array of them. `array<uint32_t>` gives their number.
  std::string_view text_in_array(int field, size_t index) const;
  /// Throws if it is missing.
  FlatTable table(int field) const;

 private:
  FlatTable(std::string_view buffer, size_t start);

  std::string_view bytes_at(size_t position, size_t size) const;
  template <class T>
  T number_at(size_t position) const {
    return FlatArray<T>(bytes_at(position, sizeof(T)))[0];
  }
  /// Zero for a missing field.
  size_t position_of(int field) const;
  /// The items of the array to which the offset at `position` leads.
  std::string_view items_at(size_t position, size_t item_size) const;
  std::string_view items(int field, size_t item_size) const;

  std::string_view buffer_;
  size_t start_;
  FlatArray<uint16_t> layout_;
};

}  // namespace tenon::core
