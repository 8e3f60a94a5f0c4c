// Where a translation puts TensorFlow's ops: the function that is being traced on this thread.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/fail.h"
#include "graph/function.h"
#include "ops/emit/emit.h"

namespace tenon::core::hlo {

using Values = std::vector<Value>;

/// The length of an axis, or a position along one: a number, or an int32 scalar that the graph
/// computes. Equal sizes are certain to be equal in a run, but unequal ones may be so too.
class Size {
 public:
  Size(int64_t number = 0) : number_(number) {}
  explicit Size(const Value& scalar);

  bool is_known() const { return !value_.is_valid(); }
  /// Throws `Code::kUnimplemented` unless it is known. `what` is as in "a stride".
  int64_t number(std::string_view what = "a size") const;
  Value value() const;

  friend bool operator==(const Size& a, const Size& b);
  friend Size operator+(const Size& a, const Size& b);
  friend Size operator-(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  /// Rounds down.
  friend Size operator/(const Size& a, const Size& b);
  friend Size larger(const Size& a, const Size& b);

 private:
  int64_t number_ = 0;
  Value value_;
};

using Sizes = std::vector<Size>;

Sizes to_sizes(const Ints& numbers);
Ints to_numbers(const Sizes& sizes, std::string_view what);
Size product(const Sizes& sizes);
/// With `kUnknown` for each size that only a run knows.
Shape shape_for(const Sizes& sizes);

/// What an op can be given. Numbers and sizes are int32.
struct Input {
  Input(Value given) : value(std::move(given)) {}
  Input(int64_t number);
  Input(const Size& size);
  Input(const Ints& numbers);
  Input(const Sizes& sizes);

  Value value;
};

/// Adds a node. If an equal pure one is there already, its outputs are given instead.
Values add_op(std::string_view name, const std::vector<Input>& inputs, const Attrs& attrs = {});
/// The first output.
Value op(std::string_view name, const std::vector<Input>& inputs, const Attrs& attrs = {});
Value constant(const Tensor& tensor);
bool is_same(const Value& a, const Value& b);

using Block = std::function<Values(const Values&)>;

/// Traces `code` as a function, and adds that and its callees to `library`, under names that start
/// with `stem` and are not taken. Gives the function's name.
std::string trace_function(const std::string& stem, const std::vector<Fact>& arguments,
                           const Block& code, FunctionLibrary& library);

/// A loop whose state has these shapes in every iteration. Both functions may use outer values.
Values add_loop(const Values& initial, const std::vector<Shape>& shapes, const Block& condition,
                const Block& body);

/// The results of the branch with this int32 index, or of the last if there is no such branch.
Values add_branches(const Value& index, const std::vector<Block>& branches);

}  // namespace tenon::core::hlo
