// Running an elementwise kernel over operands that broadcast.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "base/threads.h"
#include "kernels/element_kernel.h"
#include "tenon/shape.h"

namespace tenon::kernels {

/// An operand seen under the shape that it broadcasts to, which must not be empty. A position is an
/// index into the elements of that larger shape.
class Broadcast {
 public:
  Broadcast(const Shape& operand, const Shape& result, size_t element_size);

  size_t element_size() const { return element_size_; }
  /// Positions come in rows of this length, along which the operand is contiguous or constant.
  int64_t row_length() const { return axes_.front().size; }
  bool is_constant_in_rows() const { return axes_.front().repeats(); }
  /// Whether the positions from `begin` on, `count` of them, do nothing but repeat one row or one
  /// element. Such ranges hold the same values if they start at the same `index`.
  bool is_periodic(int64_t begin, int64_t count) const {
    return begin % periodic_length_ + count <= periodic_length_;
  }

  /// Which of the operand's elements stands at `position`.
  int64_t index(int64_t position) const;
  /// Copies the plain elements at `count` positions from `begin` on.
  void expand(const void* operand, int64_t begin, int64_t count, void* to) const;

 private:
  struct Axis {
    int64_t size;
    int64_t stride;

    bool repeats() const { return stride == 0; }
  };

  std::vector<Axis> axes_;  // Innermost first. Those that repeat alternate with those that do not.
  int64_t periodic_length_ = 1;
  size_t element_size_;
};

/// A kernel and the way through its operands, worked out once for a set of shapes.
class ElementwisePlan {
 public:
  static constexpr int kMaxInputs = 3;

  /// `count` and `element_size` are the output's.
  ElementwisePlan(const ElementKernel& kernel, std::vector<Broadcast> inputs, int64_t count,
                  size_t element_size);

  /// `output` may be an input that has as many elements.
  void run(const void* const* inputs, void* output, const Threads& threads) const {
    if (is_one_call_) return row_loop_(inputs, output, count_, kernel_.parameter);
    run_in_parts(inputs, output, threads);
  }

 private:
  int input_count() const { return static_cast<int>(inputs_.size()); }
  void run_in_parts(const void* const* inputs, void* output, const Threads& threads) const;
  void run_range(const void* const* inputs, void* output, int64_t begin, int64_t end) const;

  ElementKernel kernel_;
  std::vector<Broadcast> inputs_;
  int64_t count_;
  size_t element_size_;
  ElementLoop row_loop_;
  int64_t row_length_;    // No call of the loop crosses a multiple of this,
  int64_t block_length_;  // or has more elements than this.
  std::array<bool, kMaxInputs> is_expanded_ = {};  // Whether the loop reads a copy of the input.
  bool is_one_call_ = false;
};

}  // namespace tenon::kernels
