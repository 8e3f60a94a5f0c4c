// Values and graphs on their way to and from Python, and the builders that add ops.
#include "builders.h"

#include <algorithm>

#include "api/handles.h"
#include "ops/emit/emit.h"
#include "ops/registry.h"
#include "tenon/tenon.h"

namespace tenon::python {
namespace {

constexpr const char* kBoxName = "tenon.handle";

/// An object of one of the package's classes, around a capsule.
nb::object wrap(const char* module, const char* name, std::any object) {
  const nb::object type = nb::module_::import_(module).attr(name);
  nb::object wrapper = type.attr("__new__")(type);
  wrapper.attr("_handle") = box(std::move(object));
  return wrapper;
}

std::vector<Index> to_subscript(nb::handle entries) {
  using Bound = std::optional<int64_t>;
  std::vector<Index> subscript;
  for (const nb::handle entry : entries) {
    if (entry.is_none()) {
      subscript.emplace_back(kNewAxis);
    } else if (nb::isinstance<nb::ellipsis>(entry)) {
      subscript.emplace_back(kEllipsis);
    } else if (nb::isinstance<nb::slice>(entry)) {
      subscript.emplace_back(Slice{from_python<Bound>(entry.attr("start")),
                                   from_python<Bound>(entry.attr("stop")),
                                   from_python<Bound>(entry.attr("step")).value_or(1)});
    } else {
      subscript.emplace_back(from_python<int64_t>(entry));
    }
  }
  return subscript;
}

/// Converts a Python value to the kind of attribute that the op's schema declares.
Attribute to_attribute(const core::Op* op, const std::string& name, nb::handle value) {
  using Kind = core::AttrValue::Kind;
  const core::AttrSchema* declared = op == nullptr ? nullptr : op->signature().find_attr(name);
  if (declared == nullptr) return {name, false};  // Adding the op reports it.
  const auto one_or_list = [&]<class T>(const T&) {
    return declared->is_list ? Attribute{name, from_python<std::vector<T>>(value)}
                             : Attribute{name, from_python<T>(value)};
  };
  if (declared->kind == Kind::kString) return one_or_list(std::string());
  if (declared->kind == Kind::kInt) return one_or_list(int64_t());
  if (declared->kind == Kind::kFloat) return one_or_list(double());
  if (declared->kind == Kind::kType) return one_or_list(DType());
  if (declared->kind == Kind::kShape) return one_or_list(Shape());
  if (declared->kind == Kind::kBool && !declared->is_list) return {name, from_python<bool>(value)};
  if (declared->kind == Kind::kTensor && !declared->is_list) return {name, to_tensor(value)};
  fail(Code::kUnimplemented, "a raw op cannot be given an attribute such as '{}'", name);
}

std::vector<Attribute> to_attributes(const std::string& op,
                                     const std::map<std::string, nb::handle>& given) {
  std::vector<Attribute> attributes;
  attributes.reserve(given.size());
  for (const auto& [name, value] : given) {
    attributes.push_back(to_attribute(core::builtin_ops().find(op), name, value));
  }
  return attributes;
}

// The builders below take their options one by one.

using V = const Value&;
using O = const Operand&;
using N = const Numbers&;
using Seed = std::optional<int64_t>;

template <Value (*Reduce)(V, const ReduceOptions&)>
Value reduce(V x, N axes, bool keep_dims) {
  return Reduce(x, {axes, keep_dims});
}

template <Value (*Pool)(V, N, const PoolOptions&)>
Value pool(V x, N window, N strides, Padding padding) {
  return Pool(x, window, {strides, padding});
}

// clang-format off
void add_arithmetic(Builders& to) {
  to.table<Value(V)>({
      {"abs", abs}, {"arccos", acos}, {"arccosh", acosh}, {"arcsin", asin}, {"arcsinh", asinh},
      {"arctan", atan}, {"arctanh", atanh}, {"ceil", ceil}, {"cos", cos}, {"cosh", cosh},
      {"erf", erf}, {"exp", exp}, {"expm1", expm1}, {"floor", floor}, {"inv", inv}, {"log", log},
      {"log10", log10}, {"log1p", log1p}, {"log2", log2}, {"logical_not", logical_not},
      {"negative", [](V x) { return -x; }}, {"reciprocal", reciprocal}, {"round", round},
      {"rsqrt", rsqrt}, {"sigmoid", sigmoid}, {"sign", sign}, {"sin", sin}, {"sinh", sinh},
      {"sqrt", sqrt}, {"square", square}, {"stop_gradient", stop_gradient}, {"tan", tan},
      {"tanh", tanh}, {"trace", trace}, {"isfinite", tenon::isfinite}, {"isinf", tenon::isinf},
      {"isnan", tenon::isnan}});
  to.table<Value(O, O)>({
      {"add", add}, {"arctan2", atan2}, {"divide", divide}, {"equal", equal},
      {"floor_divide", floor_divide}, {"hypot", hypot}, {"less", less}, {"less_equal", less_equal},
      {"logical_and", logical_and}, {"logical_or", logical_or}, {"maximum", maximum},
      {"minimum", minimum}, {"mod", mod}, {"multiply", multiply}, {"not_equal", not_equal},
      {"power", pow}, {"solve", solve}, {"subtract", subtract}});
  to.table<Value(V, O, O)>({{"clip", clip}, {"where", where}});
  to.table<Value(V, N, bool)>({
      {"max", reduce<max>}, {"mean", reduce<mean>}, {"min", reduce<min>}, {"prod", reduce<prod>},
      {"sum", reduce<sum>}, {"all", reduce<all>}, {"any", reduce<any>},
      {"logsumexp", reduce<logsumexp>}});
  to.table<Value(V, int64_t)>({
      {"argmax", argmax}, {"argmin", argmin}, {"argsort", argsort}, {"cumsum", cumsum},
      {"sort", tenon::sort}, {"tril", tril}, {"triu", triu}});
  to.table<Value(V, N, bool, double)>({
      {"std", [](V x, N axes, bool keep, double ddof) { return stddev(x, {axes, keep, ddof}); }},
      {"var", [](V x, N axes, bool keep, double ddof) { return var(x, {axes, keep, ddof}); }}});
  to.builder("einsum", [](const std::string& text, const std::vector<Operand>& all) { return einsum(text, all); });
  to.builder("cast", [](V x, DType dtype) { return cast(x, dtype); });
  to.builder("clip_by_norm", clip_by_norm);
  to.builder("matmul", [](O a, O b, bool swap_a, bool swap_b) { return matmul(a, b, {swap_a, swap_b}); });
  to.builder("norm", [](V x, double order, N axes, bool keep) { return norm(x, {order, axes, keep}); });
}

void add_arrays(Builders& to) {
  to.table<Value(V)>({{"ones_like", ones_like}, {"shape_of", shape_of}, {"zeros_like", zeros_like}});
  to.table<Value(V, V)>({{"broadcast_to_by_value", broadcast_to}, {"reshape_by_value", reshape}});
  to.table<Value(V, const Shape&)>({{"broadcast_to", broadcast_to}, {"reshape", reshape}});
  to.table<Value(V, N)>({{"flip", flip}, {"squeeze", squeeze}, {"tile", tile}, {"transpose", transpose}});
  to.table<Value(const Values&, int64_t)>({{"concatenate", concatenate}, {"stack", stack}});
  to.table<Value(V, O, int64_t)>({{"take", take}, {"take_along_axis", take_along_axis}});
  to.table<Value(V, const std::vector<Operand>&, O)>({{"scatter", scatter}, {"scatter_add", scatter_add}});
  to.builder("expand_dims", expand_dims);
  to.builder("full", full);
  to.builder("repeat", repeat);
  to.builder("split", [](V x, int64_t count, int64_t axis) { return split(x, count, axis); });
  to.builder("unstack", unstack);
  // clang-format on
  to.helper("subscript", to_subscript);
  to.builder("slice", slice);
  to.builder("slice_update", slice_update);
  to.builder("pad", [](V x, O value, const std::vector<std::pair<int64_t, int64_t>>& widths,
                       PadMode mode) { return pad(x, widths, {mode, value}); });
  to.builder("arange", [](const Graph& graph, O start, O stop, O step, std::optional<DType> dtype) {
    return arange(graph, start, stop, {step, dtype});
  });
  to.builder("eye",
             [](const Graph& graph, int64_t rows, std::optional<int64_t> columns, int64_t diagonal,
                DType dtype) { return eye(graph, rows, {columns, diagonal, dtype}); });
  to.builder("from_function", [](const Graph& graph, const Shape& shape, const Callable& code,
                                 DType dtype) {
    return from_function(graph, shape, [&](const Values& at) { return code(at).at(0); }, dtype);
  });
}

void add_networks(Builders& to) {
  // clang-format off
  to.table<Value(V)>({
      {"elu", elu}, {"gelu", gelu}, {"relu", relu}, {"relu6", relu6}, {"selu", selu},
      {"silu", silu}, {"softplus", softplus}});
  // clang-format on
  to.table<Value(V, int64_t)>({{"log_softmax", log_softmax}, {"softmax", softmax}});
  to.table<Value(V, N, N, Padding)>({{"avg_pool", pool<avg_pool>}, {"max_pool", pool<max_pool>}});
  to.builder("cross_entropy", cross_entropy);
  to.builder("leaky_relu", leaky_relu);
  to.builder("one_hot", one_hot);
  to.builder("upsample", upsample);
  to.builder("dropout", [](V x, O rate, Seed seed) { return dropout(x, rate, {seed}); });
  to.builder("conv", [](V x, O filter, N strides, Padding padding, N dilations) {
    return conv(x, filter, {strides, padding, dilations});
  });
  to.builder("conv_transpose", [](V x, O filter, N strides, Padding padding) {
    return conv_transpose(x, filter, {strides, padding});
  });
}

void add_random(Builders& to) {
  to.table<Value(V, O, O, DType, Seed)>(
      {{"random_uniform",
        [](V shape, O low, O high, DType dtype, Seed seed) {
          return random_uniform(shape, {low, high, dtype, seed});
        }},
       {"random_normal", [](V shape, O center, O stddev, DType dtype, Seed seed) {
          return random_normal(shape, {center, stddev, dtype, seed});
        }}});
  to.builder("random_bernoulli", [](V shape, O probability, DType dtype, Seed seed) {
    return random_bernoulli(shape, {probability, dtype, seed});
  });
  to.builder("random_choice", [](V x, int64_t count, int64_t axis, bool replace, Seed seed) {
    return random_choice(x, count, {axis, replace, seed});
  });
}

}  // namespace

nb::object box(std::any object) {
  return nb::capsule(new std::any(std::move(object)), kBoxName,
                     [](void* held) noexcept { delete static_cast<std::any*>(held); });
}

const std::any& unbox(nb::handle source) {
  static const std::any nothing;
  const nb::object capsule = nb::getattr(source, "_handle", source);
  if (PyCapsule_IsValid(capsule.ptr(), kBoxName) == 0) return nothing;
  return *static_cast<const std::any*>(PyCapsule_GetPointer(capsule.ptr(), kBoxName));
}

void refuse_argument(nb::handle source, const char* wanted) {
  const nb::str shown(nb::module_::import_("reprlib").attr("repr")(source));
  throw nb::type_error(fmt::format("expected {}, but got {}", wanted, shown.c_str()).c_str());
}

nb::object from_value(const Value& value) { return wrap("tenon._methods", "Value", value); }

nb::object from_graph(const Graph& graph) { return wrap("tenon._graph", "Graph", graph); }

Graph to_graph(nb::handle graph) {
  const auto* held = std::any_cast<Graph>(&unbox(graph));
  if (held == nullptr) refuse_argument(graph, "a tenon.Graph");
  return *held;
}

Operand to_operand(nb::handle source) {
  if (const auto* value = std::any_cast<Value>(&unbox(source))) return *value;
  if (nb::isinstance<nb::bool_>(source)) return from_python<bool>(source);
  if (nb::isinstance<nb::int_>(source)) return from_python<int64_t>(source);
  if (PyFloat_CheckExact(source.ptr())) return from_python<double>(source);
  if (nb::isinstance<nb::list>(source)) return from_python<Numbers>(source);
  return to_tensor(source);
}

Callable to_callable(nb::handle function) {
  return [function](const Values& arguments) {
    const nb::gil_scoped_acquire held;
    return from_python<Values>(function(to_python(arguments)));
  };
}

bool computes_now(const Value& value) { return core::GraphBuilder::of(value).is_eager(); }

bool computes_now(const Operand& operand) {
  const OperandParts parts(operand);
  return parts.value.is_valid() && computes_now(parts.value);
}

bool computes_now(const Graph& graph) { return Handles::unwrap(graph).active().is_eager(); }

bool computes_now(const Values& values) { return !values.empty() && computes_now(values[0]); }

void Builders::define(const char* name, size_t arity,
                      std::function<nb::object(const nb::args&)> call) const {
  nb::borrow<nb::module_>(module).def(
      name, [name, arity, call = std::move(call)](const nb::args& given) {
        require(given.size() == arity, "{} takes {} arguments, not {}", name, arity, given.size());
        return call(given);
      });
}

void Builders::run(bool releases, FunctionRef<void()> work) {
  releases ? without_gil(work) : work();
}

void add_op_builders(Builders& to) {
  add_arithmetic(to);
  add_arrays(to);
  add_networks(to);
  add_random(to);
  add_layer_builders(to);
  to.helper("attributes", to_attributes);
  to.builder("raw_op", [](Graph graph, const std::string& op, const std::vector<Operand>& inputs,
                          const std::vector<Attribute>& attributes) {
    return graph.raw_op(op, inputs, attributes);
  });
}

void bind_builders(nb::module_& module) {
  // They are made on demand, since a program that only runs models needs none.
  const auto make = [] {
    Builders builders;
    add_op_builders(builders);
    add_graph_builders(builders);
    add_model_builders(builders);
    add_training_builders(builders);
    return builders.module;
  };
  module.def("make_builders", make, nb::sig("def make_builders() -> typing.Any"));
}

}  // namespace tenon::python
