#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>

namespace tenon {

/// The size of a dimension that is not known until the graph runs.
inline constexpr std::int64_t kUnknown = -1;

/// A list of dimensions. In a graph, any of them or the rank itself may be unknown; a tensor's
/// shape is always fully known.
class Shape {
 public:
  /// The shape of a scalar.
  Shape() = default;
  /// Throws `Error` for a dimension below `kUnknown`.
  Shape(std::initializer_list<std::int64_t> dims) : Shape(std::span(dims.begin(), dims.size())) {}
  explicit Shape(std::span<const std::int64_t> dims);

  Shape(const Shape& other) : inline_(other.inline_), rank_(other.rank_) {
    if (other.spilled_) copy_spilled(other);
  }
  Shape(Shape&& other) noexcept { *this = std::move(other); }
  Shape& operator=(const Shape& other) { return *this = Shape(other); }
  Shape& operator=(Shape&& other) noexcept {
    const int rank = other.rank_;
    other.rank_ = 0;
    rank_ = rank;
    inline_ = other.inline_;
    spilled_ = std::move(other.spilled_);
    return *this;
  }
  ~Shape() = default;

  static Shape scalar() { return {}; }
  /// A shape of which not even the rank is known.
  static Shape unknown();

  bool has_rank() const { return rank_ >= 0; }
  /// The number of dimensions, or -1 if that is unknown.
  int rank() const { return rank_; }
  /// Whether the rank and every dimension are known.
  bool is_known() const;
  /// The product of the dimensions, or `kUnknown`. Throws `Error` if it overflows.
  std::int64_t element_count() const;

  /// A negative axis counts from the end. Gives `kUnknown` if the rank is unknown, and throws
  /// `Error` for an axis that the shape does not have.
  std::int64_t operator[](std::int64_t axis) const {
    return axis >= 0 && axis < rank_ ? begin()[axis] : unusual_dim(axis);
  }
  /// Changes one dimension. A shape of unknown rank stays as it is.
  void set(std::int64_t axis, std::int64_t size);
  /// Adds a last dimension. A shape of unknown rank stays as it is.
  void push_back(std::int64_t size);

  std::span<const std::int64_t> dims() const { return {begin(), end()}; }
  const std::int64_t* begin() const { return spilled_ ? spilled_.get() : inline_.data(); }
  const std::int64_t* end() const { return begin() + (rank_ > 0 ? rank_ : 0); }

  friend bool operator==(const Shape& a, const Shape& b) {
    if (a.rank_ != b.rank_) return false;
    const std::int64_t* other = b.begin();
    for (const std::int64_t size : a) {
      if (size != *other++) return false;
    }
    return true;
  }

 private:
  static constexpr int kInlineRank = 5;

  void copy_spilled(const Shape& other);
  std::int64_t unusual_dim(std::int64_t axis) const;
  std::int64_t* storage() { return spilled_ ? spilled_.get() : inline_.data(); }

  std::array<std::int64_t, kInlineRank> inline_{};
  std::unique_ptr<std::int64_t[]> spilled_;  // Holds the dimensions when they do not fit inline.
  int rank_ = 0;
};

/// "[?,224,224,3]", "[]" for a scalar, or "[...]" if the rank is unknown.
std::string to_string(const Shape& shape);

}  // namespace tenon
