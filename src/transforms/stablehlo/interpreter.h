// Walks a StableHLO module, and has a rule add TensorFlow's ops for each of its own. Calls are
// followed, so the result is flat but for loops and branches.
#pragma once

#include <set>
#include <string>
#include <unordered_map>

#include "codecs/mlir/module.h"
#include "transforms/stablehlo/operations.h"

namespace tenon::core::hlo {

/// The values of a region that is being translated.
struct Frame {
  const Frame* outer = nullptr;
  /// One array for a tensor or a token, and several for a tuple.
  std::unordered_map<int32_t, Arrays> values = {};

  const Arrays& operator[](int32_t value) const;
};

class Interpreter {
 public:
  Interpreter(const mlir::Module& program, Target runner) : module(program), target(runner) {}

  /// The results of the function "main". Throws `Code::kUnimplemented` with a list of everything in
  /// the module that Tenon cannot run.
  Arrays run_main(const Arrays& arguments);
  Arrays run(const mlir::Region& region, const Arrays& arguments, const Frame* outer);
  /// Applies a region of scalars to whole arrays. Gives the values `wanted`, or else its results.
  Arrays run_on_elements(const mlir::Region& region, const Arrays& arguments, const Frame* outer,
                         const std::vector<int32_t>& wanted = {});

  const mlir::Module& module;
  const Target target;

 private:
  Arrays run_for(const std::vector<int32_t>& wanted, const mlir::Region& region,
                 const Arrays& arguments, const Frame* outer);
  void run_op(const mlir::Operation& op, Frame& frame);
  Arrays apply_rule(const mlir::Operation& op, const Frame& frame);

  std::set<std::string> obstacles_;
  bool is_on_elements_ = false;
  int64_t depth_ = 0;
  int64_t ops_run_ = 0;
};

/// What a rule sees of its op.
struct Call {
  Interpreter& interpreter;
  const Frame& frame;
  const mlir::Operation& op;
  Arrays operands;

  const Array& operator[](size_t operand) const { return operands.at(operand); }
  /// `count` operands from `first` on.
  Arrays some(size_t first, size_t count) const;
  /// The elements of an operand that lists sizes.
  Sizes sizes(size_t operand) const { return elements_of(operands.at(operand)); }

  int64_t integer(std::string_view attribute) const { return op[attribute].integer(); }
  /// Empty if the op's version lacks the attribute.
  Ints ints(std::string_view attribute) const;

  DType dtype(size_t result = 0) const { return op.results.at(result).type->dtype; }
  /// The sizes of a result whose type states them all.
  Sizes stated_sizes(size_t result = 0) const;

  /// One of the op's regions, or a function, as the body of a reduction or the like.
  Combiner combiner(const mlir::Region& region) const;
  Combiner combiner(size_t region = 0) const { return combiner(op.regions.at(region)); }
};

/// The values that a region returns.
const std::vector<int32_t>& results_of(const mlir::Region& region);

/// Zeros of a type, with `open` for each size that it leaves open.
Array zeros_of(const mlir::Type& type, const Size& open);

using Rule = Arrays (*)(const Call&);
/// Null if there is no rule for the op, or if it is one of `find_elementwise`'s.
Rule find_rule(std::string_view name);

// regions.cc

bool is_total_order(const mlir::Operation& comparison);
/// `Combiner::kind` for a region.
std::string_view kind_of(const mlir::Region& region);
Arrays sort_with(const Call& call, const Arrays& xs, int64_t axis, const mlir::Region& comparator);

// custom_calls.cc

Arrays custom_call(const Call& call);
Arrays composite(const Call& call);
Arrays random_bits(int64_t algorithm, const Array& state, const Sizes& sizes, DType dtype);

/// A number in a custom call's configuration.
int64_t backend_setting(const Call& call, std::string_view name);

// lapack.cc

/// The results of the custom call with this name, if it is a routine that Tenon knows.
std::optional<Arrays> lapack_call(const Call& call, std::string_view name);

// older_ops.cc

/// One of the ops that jax2tf wrote before there were modules, such as XlaConvV2.
Arrays run_older_op(const Node& node, const Arrays& x, const FunctionLibrary& library,
                    Target target);

}  // namespace tenon::core::hlo
