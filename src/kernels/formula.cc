// A term is seen as a matrix. If the formula works along the last axis, that axis makes the
// columns; otherwise there is one column. Terms with the same rows are computed in one pass, and a
// pass with fewer rows comes before those that it broadcasts to, so that no element is computed
// twice.
#include "kernels/formula.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/convert.h"
#include "kernels/epilogue.h"
#include "kernels/scratch.h"

namespace tenon::kernels {
namespace {

using Kind = Term::Kind;

// A few registers of this size fit the L1 cache, and a call of a loop is lost in it.
constexpr int64_t kBlockFloats = 1024;
// Rows so short that this many fit a block cost less to copy together than to call loops for.
constexpr int64_t kFewestGatheredRows = 8;

void copy_loop(const void* const* inputs, void* output, int64_t count, float /*parameter*/) {
  std::memmove(output, inputs[0], count * sizeof(float));
}

bool is_computed(const Term& term) { return term.operands[0] >= 0; }

std::vector<Shape> block_shapes(std::span<const Term> terms) {
  std::vector<Shape> shapes;
  for (const Term& term : terms) {
    shapes.push_back(term.kind == Kind::kConstant ? Shape::scalar() : Shape{kBlockFloats});
  }
  return shapes;
}

/// Turns divisions by constants into products, which are several times quicker. That may change a
/// last bit, as the product before an activation does anyway.
std::vector<Term> with_reciprocals(std::span<const Term> given) {
  std::vector<Term> terms(given.begin(), given.end());
  std::vector<int> readers(terms.size());
  for (const Term& term : terms) {
    const bool rounds = term.unary == Unary::kFloor || term.unary == Unary::kCeil ||
                        term.unary == Unary::kRound || term.unary == Unary::kSign;
    if (term.kind == Kind::kUnary && rounds) return terms;
    for (const int32_t operand : term.operands) {
      if (operand >= 0) ++readers[operand];
    }
  }
  for (Term& term : terms) {
    if (term.kind != Kind::kBinary || term.binary != Binary::kDiv) continue;
    Term& divisor = terms[term.operands[1]];
    if (divisor.kind == Kind::kConstant && readers[term.operands[1]] == 1 &&
        std::isnormal(divisor.number) && std::isnormal(1 / divisor.number)) {
      divisor.number = 1 / divisor.number;
      term.binary = Binary::kMul;
    }
  }
  return terms;
}

}  // namespace

class FormulaPlan::Compiler {
 public:
  Compiler(std::span<const Term> terms, std::span<const Shape> shapes, FormulaPlan& plan)
      : terms_(terms), shapes_(shapes), plan_(plan) {
    const bool has_columns = std::ranges::any_of(terms, [](const Term& term) {
      return term.kind == Kind::kReduction || term.kind == Kind::kPart;
    });
    for (const Shape& shape : shapes) {
      const bool splits = has_columns && shape.rank() > 0;
      const auto frame = shape.dims().first(shape.rank() - (splits ? 1 : 0));
      const auto first_axis = std::ranges::find_if(frame, [](int64_t size) { return size != 1; });
      const int64_t width = splits ? shape[-1] : 1;
      values_.push_back({{first_axis, frame.end()}, shape.element_count() / width, width});
    }
  }

  void run() {
    place_arrays();
    std::vector<int32_t> left;
    for (int32_t id = 0; id < std::ssize(terms_); ++id) {
      if (is_computed(terms_[id])) left.push_back(id);
    }
    while (!left.empty()) {
      const int32_t smallest =
          std::ranges::min(left, {}, [&](int32_t id) { return values_[id].rows; });
      const auto in_pass = [&](int32_t id) { return share_rows(id, smallest); };
      std::vector<int32_t> members;
      std::ranges::copy_if(left, std::back_inserter(members), in_pass);
      std::erase_if(left, in_pass);
      compile_pass(members);
    }
  }

 private:
  struct Value {
    std::span<const int64_t> frame;  // The axes that make the rows, without leading ones.
    int64_t rows;
    int64_t width;
    Place place = {};
    int32_t last_reader = -1;
  };

  bool share_rows(int32_t a, int32_t b) const {
    return std::ranges::equal(values_[a].frame, values_[b].frame);
  }
  bool is_single(int32_t id) const { return values_[id].rows * values_[id].width == 1; }

  /// Places the terms that are held whole. The rest stay in registers.
  void place_arrays() {
    const auto place = [&](int32_t id, int32_t array, int64_t offset) {
      values_[id].place = {array, offset, values_[id].width, values_[id].width};
    };
    int32_t next_input = kFirstInput;
    for (int32_t id = 0; id < std::ssize(terms_); ++id) {
      const Term& term = terms_[id];
      if (term.kind == Kind::kInput) place(id, next_input++, 0);
      if (term.kind == Kind::kConstant) {
        place(id, kConstants, std::ssize(plan_.constants_));
        plan_.constants_.push_back(term.number);
      }
      for (const int32_t operand : term.operands) {
        if (operand < 0) continue;
        values_[operand].last_reader = id;
        if (values_[operand].place.array != kRegisters || share_rows(operand, id)) continue;
        place(operand, kWorkspace, plan_.workspace_size_);
        plan_.workspace_size_ += round_up(shapes_[operand].element_count(), kFloatsPerCacheLine);
      }
    }
    place(static_cast<int32_t>(terms_.size()) - 1, kOutput, 0);
  }

  void compile_pass(const std::vector<int32_t>& members) {
    int64_t widest = 1;
    for (const int32_t id : members) widest = std::max(widest, values_[id].width);
    Pass& pass = plan_.passes_.emplace_back();
    pass.rows = values_[members[0]].rows;
    pass.block_rows = std::clamp<int64_t>(kBlockFloats / widest, 1, pass.rows);
    register_size_ = round_up(pass.block_rows * widest, kFloatsPerCacheLine);
    used_ = 0;
    free_.clear();

    for (const int32_t id : members) {
      Value& value = values_[id];
      // A part of a single row is contiguous where it is.
      if (terms_[id].kind == Kind::kPart && pass.block_rows == 1 &&
          value.place.array == kRegisters && !is_computed(terms_[terms_[id].operands[0]])) {
        value.place = values_[terms_[id].operands[0]].place;
        value.place.offset += terms_[id].start;
        value.place.row_stride = value.width;
        continue;
      }
      if (value.place.array == kRegisters) value.place = take_register(value.width);
      const Instruction instruction = compile_term(id, pass);
      pass.instructions.push_back(instruction);
      const auto [a, b] = terms_[id].operands;
      for (const int32_t operand : {a, a == b ? -1 : b}) {
        if (operand >= 0 && values_[operand].last_reader == id &&
            values_[operand].place.array == kRegisters) {
          free_.push_back(values_[operand].place.offset);
        }
      }
    }
    plan_.registers_size_ = std::max(plan_.registers_size_, used_);
    if (widest == 1) align_blocks(pass);
  }

  /// Blocks that start alike need a short operand that repeats expanded only once.
  static void align_blocks(Pass& pass) {
    int64_t period = 1;
    for (const Broadcast& view : pass.views) {
      if (!view.is_constant_in_rows() && view.row_length() <= pass.block_rows) {
        period = std::max(period, view.row_length());
      }
    }
    pass.block_rows -= pass.block_rows % period;
  }

  Place new_register(int64_t width) {
    used_ += register_size_;
    return {kRegisters, used_ - register_size_, width};
  }

  Place take_register(int64_t width) {
    if (free_.empty()) return new_register(width);
    const int64_t offset = free_.back();
    free_.pop_back();
    return {kRegisters, offset, width};
  }

  Instruction compile_term(int32_t id, Pass& pass) {
    const Term& term = terms_[id];
    const Value& operand = values_[term.operands[0]];
    Instruction instruction{Instruction::Kind::kMapBlock, values_[id].place, {operand.place}};
    ElementKernel kernel{.loop = copy_loop, .cycles = 0.25F};
    if (term.kind == Kind::kUnary) {
      kernel = unary_kernel(term.unary);
    } else if (term.kind == Kind::kBinary) {
      kernel = binary_kernel(term.binary);
      for (int side = 0; side < 2; ++side) connect(id, side, kernel, instruction, pass);
    } else if (term.kind == Kind::kReduction) {
      instruction.kind = Instruction::Kind::kReduce;
      instruction.reduce = float_reducer(term.reduction).rows;
    } else {
      instruction.kind = Instruction::Kind::kMapRows;
      instruction.operands[0].offset += term.start;
    }
    instruction.loop = kernel.loop;
    instruction.parameter = term.number;
    pass.cycles_per_row +=
        kernel.cycles * static_cast<double>(std::max(values_[id].width, operand.width));
    return instruction;
  }

  /// Gives a binary term one of its operands, by whichever means its shape calls for.
  void connect(int32_t id, int side, ElementKernel& kernel, Instruction& instruction, Pass& pass) {
    const int32_t operand = terms_[id].operands[side];
    Place& place = instruction.operands[side] = values_[operand].place;
    if (is_single(operand) && !is_single(id)) {
      kernel.loop = kernel.with_scalar[side];
      place.row_stride = place.advance = 0;
    } else if (!share_rows(operand, id)) {
      const Place whole{place.array, place.offset};
      place = new_register(values_[id].width);
      pass.instructions.push_back({.kind = Instruction::Kind::kExpand,
                                   .out = place,
                                   .operands = {whole},
                                   .view = static_cast<int32_t>(pass.views.size())});
      pass.views.emplace_back(shapes_[operand], shapes_[id], sizeof(float));
    } else if (values_[operand].width != values_[id].width) {
      kernel.loop = kernel.with_scalar[side];
      instruction.kind = Instruction::Kind::kMapRows;
    }
  }

  const std::span<const Term> terms_;
  const std::span<const Shape> shapes_;
  FormulaPlan& plan_;
  std::vector<Value> values_;
  // The registers of the pass in hand.
  int64_t register_size_ = 0;
  int64_t used_ = 0;
  std::vector<int64_t> free_;
};

FormulaPlan::FormulaPlan(std::span<const Term> terms, std::span<const Shape> shapes) {
  Compiler(terms, shapes, *this).run();
}

FormulaPlan::FormulaPlan(std::span<const Term> terms)
    : FormulaPlan(with_reciprocals(terms), block_shapes(terms)) {}

void FormulaPlan::run(std::span<const float* const> inputs, float* output, float* workspace,
                      const Threads& threads) const {
  for (const Pass& pass : passes_) {
    const auto run_blocks = [&](int64_t begin, int64_t end) {
      std::array<const float*, kFirstInput + kMostTerms> arrays;
      arrays[kOutput] = output;
      arrays[kWorkspace] = workspace;
      for (size_t i = 0; i < inputs.size(); ++i) arrays[kFirstInput + i] = inputs[i];
      run_rows(pass, arrays.data(), begin * pass.block_rows,
               std::min(end * pass.block_rows, pass.rows));
    };
    if (pass.rows == pass.block_rows) {
      run_blocks(0, 1);
    } else {
      threads.for_ranges(ceil_div(pass.rows, pass.block_rows),
                         pass.cycles_per_row * static_cast<double>(pass.block_rows), run_blocks);
    }
  }
}

bool FormulaPlan::is_one_loop() const {
  return passes_[0].instructions.size() == 1 && constants_.empty();
}

void FormulaPlan::apply(float* values, int64_t count) const {
  const Pass& pass = passes_[0];
  if (is_one_loop()) {
    const Instruction& only = pass.instructions[0];
    const void* operands[] = {values, values};
    return only.loop(operands, values, count, only.parameter);
  }
  std::array<const float*, kFirstInput + 1> arrays{};
  arrays[kOutput] = arrays[kFirstInput] = values;
  run_rows(pass, arrays.data(), 0, count);
}

void FormulaPlan::apply(float* block, int64_t rows, int64_t columns, int64_t row_stride) const {
  if (columns == row_stride) return apply(block, rows * columns);
  const int64_t rows_at_once = kBlockFloats / columns;
  if (rows_at_once < kFewestGatheredRows || is_one_loop()) {
    for (int64_t r = 0; r < rows; ++r) apply(block + r * row_stride, columns);
    return;
  }
  alignas(64) std::array<float, kBlockFloats> gathered;
  for (int64_t first = 0; first < rows; first += rows_at_once) {
    const int64_t count = std::min(rows_at_once, rows - first);
    float* const top = block + first * row_stride;
    for (int64_t r = 0; r < count; ++r) {
      std::copy_n(top + r * row_stride, columns, gathered.data() + r * columns);
    }
    apply(gathered.data(), count * columns);
    for (int64_t r = 0; r < count; ++r) {
      std::copy_n(gathered.data() + r * columns, columns, top + r * row_stride);
    }
  }
}

void Epilogue::run_activation(float* block, int64_t rows, int64_t columns,
                              int64_t row_stride) const {
  if (activation != nullptr) activation->apply(block, rows, columns, row_stride);
  if (grid != nullptr) snap_to_grid(*grid, block, block, columns, rows, row_stride);
}

void FormulaPlan::run_rows(const Pass& pass, const float** arrays, int64_t begin,
                           int64_t end) const {
  thread_local Scratch<float> registers;
  arrays[kRegisters] = registers.reserve(registers_size_);
  arrays[kConstants] = constants_.data();
  // For each view, the operand's element that its register starts with, if it may serve again.
  std::array<int64_t, 2 * kMostTerms> expanded;
  for (size_t i = 0; i < pass.views.size(); ++i) expanded[i] = -1;

  for (int64_t first = begin; first < end; first += pass.block_rows) {
    const int64_t rows = std::min(pass.block_rows, end - first);
    const auto address = [&](const Place& place) {
      return arrays[place.array] + place.offset + first * place.advance;
    };
    for (const Instruction& instruction : pass.instructions) {
      const auto& [a, b] = instruction.operands;
      auto* const out = const_cast<float*>(address(instruction.out));
      const int64_t width = instruction.out.row_stride;
      switch (instruction.kind) {
        case Instruction::Kind::kMapBlock: {
          const void* operands[] = {address(a), address(b)};
          instruction.loop(operands, out, rows * width, instruction.parameter);
          break;
        }
        case Instruction::Kind::kMapRows:
          for (int64_t r = 0; r < rows; ++r) {
            const void* operands[] = {address(a) + r * a.row_stride, address(b) + r * b.row_stride};
            instruction.loop(operands, out + r * width, width, instruction.parameter);
          }
          break;
        case Instruction::Kind::kReduce:
          instruction.reduce(address(a), out, rows, a.row_stride);
          break;
        case Instruction::Kind::kExpand: {
          const Broadcast& view = pass.views[instruction.view];
          const int64_t position = first * width;
          const int64_t start =
              view.is_periodic(position, rows * width) ? view.index(position) : -1;
          if (start < 0 || start != expanded[instruction.view]) {
            view.expand(address(a), position, rows * width, out);
          }
          expanded[instruction.view] = start;
          break;
        }
      }
    }
  }
}

}  // namespace tenon::kernels
