// Several float32 functions computed together, a block at a time, so that what passes between them
// stays in the L1 cache.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "kernels/binary.h"
#include "kernels/broadcast.h"
#include "kernels/reducer.h"
#include "kernels/unary.h"

namespace tenon::kernels {

/// One value of a formula. Its operands are earlier terms, and the last term is the result.
struct Term {
  enum class Kind : uint8_t {
    kInput,  // The next of the formula's inputs.
    kConstant,
    kUnary,
    kBinary,     // Its operands broadcast.
    kReduction,  // Along the last axis, which stays with the size 1.
    kPart,       // A stretch of the last axis.
  };

  Kind kind;
  std::array<int32_t, 2> operands = {-1, -1};
  Unary unary = {};
  Binary binary = {};
  Reduction reduction = {};
  /// A constant's value, or a function's parameter.
  float number = 0;
  /// Where a part starts, and how long it is.
  int64_t start = 0;
  int64_t length = 0;
};

inline constexpr int kMostTerms = 128;

/// The way through a formula for one set of shapes.
class FormulaPlan {
 public:
  /// `shapes` has that of each term, and none is empty.
  FormulaPlan(std::span<const Term> terms, std::span<const Shape> shapes);
  /// For `apply`. The formula has one input, and neither reductions nor parts.
  explicit FormulaPlan(std::span<const Term> terms);

  /// The floats that `run` needs for terms that broadcast to larger ones.
  int64_t workspace_size() const { return workspace_size_; }

  /// `output` may be an input that has its shape.
  void run(std::span<const float* const> inputs, float* output, float* workspace,
           const Threads& threads) const;
  /// In place, on this thread.
  void apply(float* values, int64_t count) const;
  void apply(float* block, int64_t rows, int64_t columns, int64_t row_stride) const;

 private:
  class Compiler;

  /// The arrays that a run works on. The inputs follow these.
  enum Array : uint8_t { kRegisters, kOutput, kWorkspace, kConstants, kFirstInput };

  /// Where the rows of a term are.
  struct Place {
    int32_t array = kRegisters;
    int64_t offset = 0;
    int64_t row_stride = 0;
    /// How far a block's start moves for each row before it. A register holds one block alone.
    int64_t advance = 0;
  };

  struct Instruction {
    enum class Kind : uint8_t { kMapBlock, kMapRows, kReduce, kExpand };

    Kind kind;
    Place out;
    std::array<Place, 2> operands;
    ElementLoop loop = nullptr;
    float parameter = 0;
    decltype(Reducer::rows) reduce = nullptr;
    int32_t view = 0;  // For kExpand, which of the pass's.
  };

  /// The terms that have the same rows.
  struct Pass {
    int64_t rows = 0;
    int64_t block_rows = 0;
    double cycles_per_row = 0;
    std::vector<Instruction> instructions = {};
    std::vector<Broadcast> views = {};
  };

  /// Whether `apply` costs a single call, however few the values.
  bool is_one_loop() const;
  void run_rows(const Pass& pass, const float** arrays, int64_t begin, int64_t end) const;

  std::vector<Pass> passes_;
  std::vector<float> constants_;
  int64_t registers_size_ = 0;
  int64_t workspace_size_ = 0;
};

}  // namespace tenon::kernels
