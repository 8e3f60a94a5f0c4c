#include "tenon/control.h"

#include <algorithm>
#include <numeric>

#include "api/tracing.h"
#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "ops/registry.h"
#include "tenon/array.h"
#include "tenon/indexing.h"
#include "tenon/math.h"

namespace tenon {
namespace core {
namespace {

using Values = std::vector<Value>;

Value to_predicate(const Value& value, std::string_view what) {
  require(value.dtype() == DType::kBool && compatible(value.shape(), Shape::scalar()),
          "{} must be a boolean scalar, but is {}", what, describe(value.dtype(), value.shape()));
  return with_shape(value, Shape::scalar());
}

Value only_predicate(const Values& results) {
  require(results.size() == 1, "a loop's condition must give one value, not {}", results.size());
  return to_predicate(results[0], "a loop's condition");
}

bool is_effect(const Value& value) { return GraphBuilder::place_of(value).index == kEffect; }

/// The results of code that runs outside a trace, as `Trace::record` would give them.
Values run_now(const Callable& code, const Values& arguments) {
  Values results = code(arguments);
  std::erase_if(results, is_effect);
  // A variable is read now, since later code may change it.
  for (Value& result : results) result = emit("Identity", {result});
  return results;
}

bool holds_now(const Value& predicate) {
  return fact_of(emit("Identity", {predicate})).value.item<bool>();
}

/// The union of both traces' captures. All the functions of one node take the same arguments.
Values shared_captures(Trace& first, const Trace& second) {
  for (const Value& outer : second.captures()) first.capture(outer);
  return first.captures();
}

/// An If or a While node, or its Stateless form if none of the functions has an effect.
Node make_flow(std::string_view op, Attrs attrs, const FunctionLibrary& library) {
  const bool has_state = std::ranges::any_of(
      library, [](const auto& entry) { return entry.second->traits().is_stateful; });
  return make_node(fmt::format("{}{}", has_state ? "" : "Stateless", op), {}, std::move(attrs));
}

/// What a loop's body gave, with the shapes of the state that it replaces.
Values next_state(const std::vector<Fact>& state, Values next) {
  require(next.size() == state.size(), "the loop's state has {} value{}, but its body gives {}",
          state.size(), state.size() == 1 ? "" : "s", next.size());
  for (size_t i = 0; i < state.size(); ++i) {
    if (next[i].dtype() != state[i].dtype || !compatible(next[i].shape(), state[i].shape)) {
      fail("value {} of the loop's state starts as {}, but its body makes it {}", i,
           describe(state[i].dtype, state[i].shape), describe(next[i].dtype(), next[i].shape()));
    }
    next[i] = with_shape(next[i], state[i].shape);
  }
  return next;
}

Fact state_fact(const Value& initial, const Shape& shape) {
  return {.dtype = initial.dtype(), .shape = shape, .held_shape = fact_of(initial).held_shape};
}

/// A While that is being built. Its values are a counter, a limit, the state and the captures,
/// which is the layout that TensorFlow needs to differentiate it.
class Loop {
 public:
  /// `limit` is an int32, and -1 if there is none.
  Loop(GraphBuilder& builder, const Operand& limit) : builder_(builder) {
    carry(builder.constant(Tensor::scalar(int32_t{0})), Shape::scalar());
    carry(to_value(builder, limit, i32), Shape::scalar());
  }

  /// Adds to the state, and gives the value as the body sees it.
  Value carry(const Value& initial, const Shape& shape) {
    initial_.push_back(initial);
    facts_.push_back(state_fact(initial, shape));
    tested_.push_back(test_->add_argument("state", facts_.back()));
    return current_.emplace_back(body_->add_argument("state", facts_.back()));
  }

  const Value& counter() const { return current_[kCounter]; }
  const Value& limit() const { return current_[kLimit]; }
  Values record(const Callable& code, const Values& arguments) {
    return body_->record(code, arguments);
  }

  /// Adds the node and gives its last state, or its effect if it has none. `goes_on` takes whether
  /// the limit is still ahead, and the state.
  Values finish(const Values& next,
                const std::function<Value(const Value&, const Values&)>& goes_on) && {
    Values results = record(
        [&] {
          Values state = next_state({facts_.begin() + kState, facts_.end()}, next);
          state.insert(state.begin(), {counter() + 1, limit()});
          return state;
        },
        {});
    const Callable test = [&](const Values& all) {
      return goes_on(all[kCounter] < all[kLimit], {all.begin() + kState, all.end()});
    };
    const Values verdict = test_->record(test, tested_);

    const Values captures = shared_captures(*body_, *test_);
    for (const Value& outer : captures) results.push_back(body_->capture(outer));
    std::vector<Shape> shapes;
    for (const Fact& fact : facts_) shapes.push_back(fact.shape);
    for (const Value& outer : captures) shapes.push_back(outer.shape());

    FunctionLibrary library;
    const Attrs attrs{
        {"cond",
         FunctionAttr{finish_named(*test_, "while_cond", verdict, captures, library)->name()}},
        {"body",
         FunctionAttr{finish_named(*body_, "while_body", results, captures, library)->name()}},
        {"output_shapes", std::move(shapes)}};
    const Values last = apply_with_captures(builder_, make_flow("While", attrs, library), initial_,
                                            captures, library);
    if (initial_.size() == kState) return {group({last[kCounter]})};
    return {last.begin() + kState, last.begin() + std::ssize(initial_)};
  }

 private:
  enum Position : uint8_t { kCounter, kLimit, kState };

  GraphBuilder& builder_;
  std::shared_ptr<Trace> test_ = std::make_shared<Trace>("a loop's condition");
  std::shared_ptr<Trace> body_ = std::make_shared<Trace>("a loop's body");
  Values initial_;
  std::vector<Fact> facts_;
  Values tested_;   // The values as the condition sees them,
  Values current_;  // and as the body does.
};

/// `x` with the axis `from` at the place `to`.
Value move_axis(const Value& x, int64_t from, int64_t to) {
  if (from == 0 && to == 0) return x;
  const int rank = known_rank(x, "a loop along any axis but 0");
  from = normalize_axis(from, rank);
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + normalize_axis(to, rank), from);
  return std::ranges::is_sorted(order) ? x : transpose(x, order);
}

Operand element_shape(const Shape& shape) {
  return shape.has_rank() ? Operand(Ints(shape.begin(), shape.end())) : Operand(kUnknown);
}

/// A loop through the slices of some tensors, which it takes from lists and puts into lists.
class SliceLoop {
 public:
  /// If `skips_first`, the loop starts from the second slice.
  SliceLoop(const Values& xs, const SliceOptions& options, bool skips_first)
      : options_(options),
        skipped_(skips_first ? 1 : 0),
        rows_(aligned_rows(xs, options.axis)),
        length_(rows_[0], 0),
        loop_(GraphBuilder::of(xs[0]), (length_ - skipped_).operand()) {
    require(!skips_first || !length_.is_known() || length_.number() > 0,
            "there is no slice to start from, so an initial state is needed");
    for (const Value& rows : rows_) {
      lists_.push_back(
          emit("TensorListFromTensor", {rows, element_shape(subshape(rows.shape(), 1))}));
    }
  }

  /// Records `step(state..., slices...)`, and gives its results as the body has them.
  Values record(const Callable& step, const std::vector<Operand>& initial) {
    for (const Operand& given : initial) {
      const OperandParts parts(given);
      first_.push_back(to_value(GraphBuilder::of(rows_[0]), given,
                                parts.is_untyped ? rows_[0].dtype() : parts.dtype()));
    }
    if (skipped_ > 0) first_ = slices_at(first_place());
    Values state;
    for (const Value& first : first_) state.push_back(loop_.carry(first, first.shape()));
    return loop_.record(
        [&](Values arguments) {
          const Value taken = skipped_ > 0 ? loop_.counter() + skipped_ : loop_.counter();
          place_ = options_.reverse ? loop_.limit() + (skipped_ - 1) - taken : taken;
          for (const Value& slice : slices_at(place_)) arguments.push_back(slice);
          return step(arguments);
        },
        state);
  }

  Values last_state(const Values& next) && {
    return std::move(loop_).finish(next,
                                   [](const Value& has_more, const Values&) { return has_more; });
  }

  /// What the step gave as the next state, with the shapes of the first.
  Values as_state(const Values& next) {
    std::vector<Fact> state;
    for (const Value& first : first_) state.push_back(state_fact(first, first.shape()));
    return loop_.record([&] { return next_state(state, next); }, {});
  }

  /// The last state, and then each of `items` stacked.
  Values state_and_stacks(Values next, const Values& items) && {
    GraphBuilder& builder = GraphBuilder::of(rows_[0]);
    for (size_t i = 0; i < items.size(); ++i) {
      Value list = emit_all(builder, "TensorListReserve",
                            {element_shape(items[i].shape()), length_.operand()},
                            {{"element_dtype", items[i].dtype()}})[0];
      if (skipped_ > 0) list = emit("TensorListSetItem", {list, first_place(), first_[i]});
      list = loop_.carry(list, Shape::scalar());
      next.push_back(
          loop_.record([&] { return emit("TensorListSetItem", {list, place_, items[i]}); }, {})[0]);
    }
    Values last = std::move(*this).last_state(next);
    for (size_t i = 0; i < items.size(); ++i) {
      Value& gathered = last[first_.size() + i];
      const Value rows =
          emit("TensorListStack", {gathered, element_shape(items[i].shape())},
               {{"element_dtype", items[i].dtype()}, {"num_elements", rows_[0].shape()[0]}});
      gathered = move_axis(rows, 0, options_.axis);
    }
    return last;
  }

 private:
  /// The tensors with the axis in front. A run fails unless it has one length in all.
  static Values aligned_rows(const Values& xs, int64_t axis) {
    require(!xs.empty(), "there is no tensor to take slices of");
    Values all;
    int64_t length = kUnknown;
    for (const Value& x : xs) {
      with_rank_at_least(x.shape(), 1, "a tensor to take slices of");
      all.push_back(move_axis(x, axis, 0));
      length = merge_dims(length, all.back().shape()[0], "the numbers of slices");
    }
    for (size_t i = 0; i < all.size(); ++i) {
      const Shape shape = concat({length}, subshape(all[i].shape(), 1));
      if (i > 0 && (all[0].shape()[0] == kUnknown || all[i].shape()[0] == kUnknown)) {
        const Value sizes = concatenate(
            {slice(shape_of(all[0]), {Slice{0, 1}}), slice(shape_of(all[i]), {Slice{1}})});
        all[i] = reshape(all[i], sizes);
      }
      all[i] = with_shape(all[i], shape);
    }
    return all;
  }

  Operand first_place() const { return options_.reverse ? (length_ - 1).operand() : Operand(0); }

  Values slices_at(const Operand& place) const {
    Values slices;
    for (size_t i = 0; i < lists_.size(); ++i) {
      slices.push_back(emit("TensorListGetItem",
                            {lists_[i], place, element_shape(subshape(rows_[i].shape(), 1))},
                            {{"element_dtype", rows_[i].dtype()}}));
    }
    return slices;
  }

  SliceOptions options_;
  int64_t skipped_;
  Values rows_;
  Extent length_;
  Loop loop_;
  Values lists_;
  Values first_;  // The first state.
  Value place_;   // Of the slices in hand, within the body.
};

}  // namespace
}  // namespace core

using core::GraphBuilder;

std::vector<Value> cond(const Value& predicate, const Callable& if_true, const Callable& if_false) {
  GraphBuilder& builder = GraphBuilder::of(predicate);
  const Value chooser = core::to_predicate(predicate, "the predicate");
  if (builder.is_eager()) {
    const std::vector<Value> results =
        core::run_now(core::holds_now(chooser) ? if_true : if_false, {});
    return results.empty() ? core::emit_all(builder, "NoOp", {}) : results;
  }

  const auto first = std::make_shared<core::Trace>("a true branch");
  const auto second = std::make_shared<core::Trace>("a false branch");
  const std::vector<Value> yes = first->record(if_true, {});
  const std::vector<Value> no = second->record(if_false, {});
  require(yes.size() == no.size(),
          "the true branch gives {} value{}, but the false branch gives {}", yes.size(),
          yes.size() == 1 ? "" : "s", no.size());
  std::vector<DType> dtypes;
  std::vector<Shape> shapes;
  for (size_t i = 0; i < yes.size(); ++i) {
    require(yes[i].dtype() == no[i].dtype(),
            "result {} is {} in the true branch, but {} in the false branch", i, yes[i].dtype(),
            no[i].dtype());
    dtypes.push_back(yes[i].dtype());
    shapes.push_back(either(yes[i].shape(), no[i].shape()));
  }

  const std::vector<Value> captures = core::shared_captures(*first, *second);
  core::FunctionLibrary library;
  const auto taken = core::finish_named(*first, "cond_true", yes, captures, library);
  const auto untaken = core::finish_named(*second, "cond_false", no, captures, library);
  const core::Attrs attrs{{"then_branch", core::FunctionAttr{taken->name()}},
                          {"else_branch", core::FunctionAttr{untaken->name()}},
                          {"Tout", std::move(dtypes)},
                          {"output_shapes", std::move(shapes)}};
  return core::apply_with_captures(builder, core::make_flow("If", attrs, library), {chooser},
                                   captures, library);
}

std::vector<Value> while_loop(const Callable& condition, const Callable& body,
                              const std::vector<Operand>& initial, const WhileOptions& options) {
  GraphBuilder* builder = core::builder_for(initial);
  require(builder != nullptr, "at least one item of a loop's state must be a value of a graph");
  require(options.shapes.empty() || options.shapes.size() == initial.size(),
          "there are {} shapes for a state of {} values", options.shapes.size(), initial.size());
  const int64_t limit = options.max_iterations.value_or(kUnknown);
  require(!options.max_iterations || (limit >= 0 && std::in_range<int32_t>(limit)),
          "max_iterations cannot be {}", limit);
  std::vector<Value> state;
  std::vector<core::Fact> facts;
  for (size_t i = 0; i < initial.size(); ++i) {
    const Value first = core::to_value(*builder, initial[i], core::own_dtype(initial[i]));
    const Shape& shape = options.shapes.empty() ? first.shape() : options.shapes[i];
    state.push_back(core::with_shape(first, shape));
    facts.push_back(core::state_fact(first, shape));
  }

  if (builder->is_eager()) {
    state = core::run_now([&] { return state; }, {});
    for (int64_t step = 0;
         step != limit && core::holds_now(core::only_predicate(core::run_now(condition, state)));
         ++step) {
      state = core::next_state(facts, core::run_now(body, state));
    }
    return state;
  }
  core::Loop loop(*builder, limit);
  for (size_t i = 0; i < state.size(); ++i) state[i] = loop.carry(state[i], facts[i].shape);
  const std::vector<Value> next = loop.record(body, state);
  return std::move(loop).finish(next, [&](const Value& has_more, const std::vector<Value>& now) {
    const Value holds = core::only_predicate(core::run_now(condition, now));
    return options.max_iterations ? core::emit("LogicalAnd", {has_more, holds}) : holds;
  });
}

std::vector<Value> map(const Callable& function, const std::vector<Value>& xs,
                       const SliceOptions& options) {
  return scan(function, {}, xs, options);
}

std::vector<Value> fold(const Callable& step, const std::vector<Operand>& initial,
                        const std::vector<Value>& xs, const SliceOptions& options) {
  core::SliceLoop loop(xs, options, initial.empty());
  const std::vector<Value> next = loop.record(step, initial);
  return std::move(loop).last_state(next);
}

std::vector<Value> running_fold(const Callable& step, const std::vector<Operand>& initial,
                                const std::vector<Value>& xs, const SliceOptions& options) {
  core::SliceLoop loop(xs, options, initial.empty());
  const std::vector<Value> next = loop.as_state(loop.record(step, initial));
  const std::vector<Value> all = std::move(loop).state_and_stacks(next, next);
  return {all.begin() + std::ssize(next), all.end()};
}

std::vector<Value> scan(const Callable& step, const std::vector<Operand>& initial,
                        const std::vector<Value>& xs, const SliceOptions& options) {
  core::SliceLoop loop(xs, options, false);
  const std::vector<Value> given = loop.record(step, initial);
  const auto results = given.begin() + std::min(std::ssize(initial), std::ssize(given));
  std::vector<Value> next = loop.as_state({given.begin(), results});
  return std::move(loop).state_and_stacks(std::move(next), {results, given.end()});
}

}  // namespace tenon
