// The ops that TensorFlow has for single operations of XLA. Their parameters are inputs, and their
// axes are listed in protobuf messages.
#include <algorithm>
#include <map>

#include "codecs/wire.h"
#include "transforms/inline.h"
#include "transforms/node_kinds.h"
#include "transforms/prune.h"
#include "transforms/stablehlo/interpreter.h"

namespace tenon::core::hlo {
namespace {

/// A message of xla_data.proto, all of whose fields are integers or lists of them.
class AxisMessage {
 public:
  explicit AxisMessage(const Node& node) {
    for (const WireField& field : WireFields(node.attr<std::string>("dimension_numbers"))) {
      field.for_each_integer([&](int64_t axis) { fields_[field.number()].push_back(axis); });
    }
  }

  Ints list(uint32_t number) { return fields_[number]; }
  Ints one(uint32_t number) { return {fields_[number].empty() ? 0 : fields_[number].back()}; }

 private:
  std::map<uint32_t, Ints> fields_;
};

/// GatherDimensionNumbers and ScatterDimensionNumbers number their fields alike.
SliceAxes slice_axes(const Node& node) {
  AxisMessage fields(node);
  return {fields.list(1),   fields.list(2), fields.list(3),
          fields.one(4)[0], fields.list(5), fields.list(6)};
}

Ints known_numbers(const Array& x) {
  return to_numbers(elements_of(x), "a stride, dilation or count");
}

Array older_convolution(const Node& node, const Arrays& x, Target target) {
  AxisMessage fields(node);
  const Convolution how{.input_axes = chain(chain(fields.one(7), fields.list(11)), fields.one(8)),
                        .kernel_axes = chain(chain(fields.list(6), fields.one(3)), fields.one(4)),
                        .output_axes = chain(chain(fields.one(9), fields.list(12)), fields.one(10)),
                        .strides = known_numbers(x[2]),
                        .padding = window_padding(elements_of(x[3]), known_numbers(x[4])),
                        .kernel_dilations = known_numbers(x[5]),
                        .feature_groups = known_numbers(x[6]).at(0),
                        .batch_groups = node.attr<int64_t>("batch_group_count")};
  return convolve(x[0], x[1], how, node.attr<DType>("preferred_element_type"), target);
}

bool works_on_elements(std::string_view name) {
  constexpr std::string_view kOps =
      " Abs Add AddV2 BitwiseAnd BitwiseOr BitwiseXor Cast Equal Exp Greater GreaterEqual Imag "
      "Invert "
      "IsFinite IsNan Less LessEqual Log Log1p LogicalAnd LogicalNot LogicalOr Maximum Minimum Mul "
      "Neg "
      "NotEqual Real RealDiv Select SelectV2 Sign Sqrt Square Sub ";
  return kOps.find(fmt::format(" {} ", name)) != std::string_view::npos;
}

/// The node's value, where the function's arguments are whole arrays.
Array apply_to_elements(const Node& node, const Arrays& inputs, const Arrays& arguments) {
  if (node.op == "_Arg") return arguments.at(node.attr<int64_t>("index"));
  if (node.op == "Const" && node.attr_value("value").tensor().rank() == 0) {
    return {constant(node.attr_value("value").tensor())};
  }
  if (node.op == "Identity" || node.op == "StopGradient") return inputs.at(0);
  if (!works_on_elements(node.op)) {
    fail(Code::kUnimplemented, "{} inside the body of a reduction, scatter or sort", node.op);
  }
  Attrs attrs = node.attrs;
  attrs.erase("_output_shapes");
  return map(node.op == "Select" ? "SelectV2" : node.op, inputs, attrs);
}

std::string_view kind_of_body(const Body& body) {
  constexpr std::pair<std::string_view, std::string_view> kKinds[] = {
      {"Add", "add"},         {"AddV2", "add"},      {"Mul", "multiply"}, {"Maximum", "maximum"},
      {"Minimum", "minimum"}, {"LogicalAnd", "and"}, {"LogicalOr", "or"}};
  const auto origin = [&](Output value) -> const Node& {
    while (is_plain_identity(body.nodes[value.node])) value = body.nodes[value.node].inputs[0];
    return body.nodes[value.node];
  };
  const auto position = [](const Node& node) {
    return node.op == "_Arg" ? node.attr<int64_t>("index") : -1;
  };
  if (body.results.size() != 1) return {};
  const Node& last = origin(body.results[0]);
  if (position(last) == 1) return "second";
  if (last.inputs.size() != 2 || position(origin(last.inputs[0])) != 0 ||
      position(origin(last.inputs[1])) != 1)
    return {};
  const auto* found =
      std::ranges::find(kKinds, last.op, [](const auto& kind) { return kind.first; });
  return found != std::end(kKinds) ? found->second : "";
}

Combiner function_combiner(const Node& node, std::string_view attr,
                           const FunctionLibrary& library) {
  Body body = find_function(library, node.attr<FunctionAttr>(attr).name).body();
  body = prune(inline_calls(prune(std::move(body)), library, ControlFlow::kKeep));
  require(!body.results.empty(), "its function gives nothing");
  const auto apply = [body](const Arrays& arguments) {
    Arrays values;
    for (const Node& step : body.nodes) {
      Arrays inputs;
      for (const Output input : step.inputs) inputs.push_back(values.at(input.node));
      values.push_back(step.op == "NoOp" ? arguments.at(0)
                                         : apply_to_elements(step, inputs, arguments));
    }
    Arrays results;
    for (const Output result : body.results) {
      const Array& x = values[result.node];
      results.push_back(
          x.rank() > 0 ? x : broadcast(x, std::ranges::max(arguments, {}, &Array::rank).sizes));
    }
    return results;
  };
  return {apply, kind_of_body(body)};
}

}  // namespace

Arrays run_older_op(const Node& node, const Arrays& x, const FunctionLibrary& library,
                    Target target) {
  const auto function = [&](std::string_view attr) {
    return function_combiner(node, attr, library);
  };
  if (node.op == "XlaSharding") return x;
  if (node.op == "XlaConvV2") return {older_convolution(node, x, target)};
  if (node.op == "XlaDotV2") {
    AxisMessage fields(node);
    const DotAxes axes{fields.list(3), fields.list(4), fields.list(1), fields.list(2)};
    return {dot(x[0], x[1], axes, node.attr<DType>("preferred_element_type"))};
  }
  if (node.op == "XlaDynamicSlice") return {dynamic_slice(x[0], x[1], elements_of(x[2]), target)};
  if (node.op == "XlaDynamicUpdateSlice") return {dynamic_update_slice(x[0], x[1], x[2], target)};
  if (node.op == "XlaGather") return {gather(x[0], x[1], slice_axes(node), elements_of(x[2]))};
  if (node.op == "XlaScatter") {
    return scatter({x[0]}, x[1], {x[2]}, slice_axes(node), function("update_computation"), false);
  }
  if (node.op == "XlaPad") {
    return {pad(x[0], x[1], {elements_of(x[2]), elements_of(x[3]), elements_of(x[4])})};
  }
  if (node.op == "XlaReduceWindow") {
    const Window window{elements_of(x[2]), known_numbers(x[3]),
                        window_padding(elements_of(x[6]), known_numbers(x[4])),
                        known_numbers(x[5])};
    return reduce_window({x[0]}, {x[1]}, window, function("computation"));
  }
  if (node.op == "XlaVariadicReduceV2") {
    const auto middle = x.begin() + std::ssize(x) / 2;
    return reduce({x.begin(), middle}, {middle, x.end()}, node.attr<Ints>("dimensions_to_reduce"),
                  function("reducer"));
  }
  require(node.op == "XlaVariadicSort", "it is none of XLA's ops");
  const int64_t axis = normalize_axis(known_numbers(x.back()).at(0), static_cast<int>(x[0].rank()));
  return sort({x.begin(), x.end() - 1}, axis, function("comparator"));
}

}  // namespace tenon::core::hlo
