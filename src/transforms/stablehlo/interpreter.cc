#include "transforms/stablehlo/interpreter.h"

#include <algorithm>
#include <stdexcept>

#include "base/limits.h"
#include "base/text.h"

namespace tenon::core::hlo {
namespace {

using TypeKind = mlir::Type::Kind;

/// Gives a variable a value for as long as it exists.
template <class T>
class Setting {
 public:
  Setting(T& variable, T value) : variable_(variable), old_(std::exchange(variable, value)) {}
  ~Setting() { variable_ = old_; }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;

 private:
  T& variable_;
  T old_;
};

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

bool is_collective(std::string_view name) {
  return name.starts_with("all_") || name.starts_with("collective_") ||
         is_among(name, {"reduce_scatter", "send", "recv", "infeed", "outfeed"});
}

/// Checks a value against its type, which may know sizes that the rule could not work out.
void conform(Array& x, const mlir::Type& type) {
  if (type.kind != TypeKind::kTensor) return;
  const Shape shape = shape_for(x.sizes);
  require(x.dtype() == type.dtype && compatible(shape, type.shape), "it gives {}, but states {}",
          describe(x.dtype(), shape), describe(type.dtype, type.shape));
  for (int64_t axis = 0; axis < type.shape.rank(); ++axis) {
    if (type.shape[axis] != kUnknown) x.sizes[axis] = type.shape[axis];
    if (type.shape[axis] == 1) std::ranges::replace(x.layout, axis, kSpare);
  }
}

/// Many of TensorFlow's ops refuse shapes that make an empty result.
bool gives_nothing(const mlir::Operation& op) {
  return op.name != "call" && op.name != "custom_call" && !op.results.empty() &&
         std::ranges::all_of(op.results, [](const mlir::Definition& result) {
           return result.type->shape.element_count() == 0;
         });
}

}  // namespace

Array zeros_of(const mlir::Type& type, const Size& open) {
  Sizes sizes;
  for (const int64_t size : type.shape) sizes.push_back(size == kUnknown ? open : Size(size));
  return broadcast(Array::scalar(0, type.dtype == DType::kInvalid ? f32 : type.dtype), sizes);
}

const Arrays& Frame::operator[](int32_t value) const {
  for (const Frame* frame = this; frame != nullptr; frame = frame->outer) {
    if (const auto found = frame->values.find(value); found != frame->values.end())
      return found->second;
  }
  fail(Code::kDataLoss, "a value is used where it is not defined");
}

const std::vector<int32_t>& results_of(const mlir::Region& region) {
  if (region.operations.empty() || region.operations.back().name != "return") {
    fail(Code::kDataLoss, "a region does not end in a return");
  }
  return region.operations.back().operands;
}

Arrays Interpreter::run_main(const Arrays& arguments) {
  Arrays results;
  try {
    results = run(module.function("main"), arguments, nullptr);
  } catch (const Error&) {
    if (obstacles_.empty()) throw;
  }
  if (obstacles_.empty()) return results;
  fail(Code::kUnimplemented, "the module needs what Tenon does not have: {}",
       join(std::vector(obstacles_.begin(), obstacles_.end()), "; "));
}

Arrays Interpreter::run(const mlir::Region& region, const Arrays& arguments, const Frame* outer) {
  return run_for(results_of(region), region, arguments, outer);
}

Arrays Interpreter::run_on_elements(const mlir::Region& region, const Arrays& arguments,
                                    const Frame* outer, const std::vector<int32_t>& wanted) {
  const Setting on_elements(is_on_elements_, true);
  Arrays results = run_for(wanted.empty() ? results_of(region) : wanted, region, arguments, outer);
  require(!results.empty(), "a body gives nothing");
  for (Array& result : results) {
    if (result.rank() == 0 && !arguments.empty()) {
      result = broadcast(result, std::ranges::max(arguments, {}, &Array::rank).sizes);
    }
  }
  return results;
}

Arrays Interpreter::run_for(const std::vector<int32_t>& wanted, const mlir::Region& region,
                            const Arrays& arguments, const Frame* outer) {
  const Setting deeper(depth_, depth_ + 1);
  check_depth(Limit::kNesting, depth_, "a module's calls and regions");
  require(arguments.size() == region.arguments.size(), "{} arguments are given for {}",
          arguments.size(), region.arguments.size());
  Frame frame{outer};
  for (size_t i = 0; i < arguments.size(); ++i)
    frame.values[region.arguments[i].value] = {arguments[i]};
  for (const mlir::Operation& op : region.operations) {
    if (op.name != "return") run_op(op, frame);
  }
  Arrays results;
  for (const int32_t value : wanted) {
    if (frame[value].size() != 1) fail(Code::kUnimplemented, "a tuple as a result");
    results.push_back(frame[value][0]);
  }
  return results;
}

void Interpreter::run_op(const mlir::Operation& op, Frame& frame) {
  // Functions that each call the next twice would otherwise take without end.
  if (!is_within(Limit::kGraphNodes, ++ops_run_)) {
    refuse_over(Limit::kGraphNodes, "with its functions inlined, the module has too many ops");
  }
  Arrays results;
  try {
    results = apply_rule(op, frame);
  } catch (const Error& error) {
    if (error.code() == Code::kResourceExhausted) throw;
    if (error.code() == Code::kUnimplemented) {
      obstacles_.insert(error.what());
    } else if (obstacles_.empty()) {
      throw current_error(op.name);
    }
    // Stand-ins let the search for obstacles go on. The errors that they cause mean nothing.
    for (const mlir::Definition& result : op.results) results.push_back(zeros_of(*result.type, 1));
  }
  for (size_t i = 0; i < op.results.size(); ++i) {
    frame.values[op.results[i].value] = op.name == "tuple" ? results : Arrays{results[i]};
  }
}

Arrays Interpreter::apply_rule(const mlir::Operation& op, const Frame& frame) try {
  for (const mlir::Definition& result : op.results) {
    if (result.type->kind == TypeKind::kTensor && result.type->dtype == DType::kInvalid) {
      fail(Code::kUnimplemented, "{}", result.type->element_name);
    }
  }
  Call call{*this, frame, op, {}};
  for (const int32_t operand : op.operands) {
    if (frame[operand].size() != 1 && op.name != "get_tuple_element") {
      fail(Code::kUnimplemented, "a tuple as an operand of {}", op.name);
    }
    call.operands.insert(call.operands.end(), frame[operand].begin(), frame[operand].end());
  }
  if (op.name == "tuple") return call.operands;

  const ElementwiseRule elementwise = find_elementwise(op.name);
  const Rule rule = find_rule(op.name);
  if (elementwise == nullptr && rule == nullptr) {
    fail(Code::kUnimplemented, "the {} {}", is_collective(op.name) ? "collective" : "op", op.name);
  }
  Arrays results;
  if (gives_nothing(op)) {
    for (const mlir::Definition& result : op.results) results.push_back(zeros_of(*result.type, 0));
  } else if (elementwise != nullptr) {
    results = {elementwise(call.operands)};
  } else if (!is_on_elements_ ||
             is_among(op.name, {"bitcast_convert", "call", "compare", "composite", "constant",
                                "convert", "reduce_precision"})) {
    results = rule(call);
  } else if (is_among(op.name, {"broadcast_in_dim", "reshape"}) && call.stated_sizes().empty()) {
    results = {call[0]};
  } else {
    fail(Code::kUnimplemented, "{} inside the body of a reduction, scatter or sort", op.name);
  }
  require(results.size() == op.results.size(), "it gives {} results, but states {}", results.size(),
          op.results.size());
  for (size_t i = 0; i < results.size() && !is_on_elements_; ++i)
    conform(results[i], *op.results[i].type);
  return results;
} catch (const std::logic_error&) {
  // The rules reach operands and axes by `at`, which spares each of them a check of its own.
  fail(Code::kDataLoss, "its operands and attributes do not suit each other");
}

Arrays Call::some(size_t first, size_t count) const {
  Arrays taken;
  for (size_t i = 0; i < count; ++i) taken.push_back(operands.at(first + i));
  return taken;
}

Ints Call::ints(std::string_view attribute) const {
  const mlir::Attribute* found = op.find(attribute);
  return found != nullptr ? found->ints() : Ints();
}

Sizes Call::stated_sizes(size_t result) const {
  const Shape& shape = op.results.at(result).type->shape;
  require(shape.is_known(), "its result must have a known shape, not {}", shape);
  return {shape.begin(), shape.end()};
}

Combiner Call::combiner(const mlir::Region& region) const {
  return {[this, &region](const Arrays& arguments) {
            return interpreter.run_on_elements(region, arguments, &frame);
          },
          kind_of(region)};
}

}  // namespace tenon::core::hlo
