// A rule for each of StableHLO's ops that has attributes or regions. Most only read those, and
// leave the work to operations.h.
#include <algorithm>

#include "transforms/stablehlo/interpreter.h"

namespace tenon::core::hlo {
namespace {

Arrays hand_on(const Call& c) { return c.operands; }

/// Effects are kept in order without tokens, so any scalar can stand for one.
Arrays make_token(const Call& /*call*/) { return {Array::scalar(0, DType::kBool)}; }

Arrays only_device(const Call& c) { return {Array::scalar(0, c.dtype())}; }

Arrays constant_rule(const Call& c) {
  const Array stored = Array::of(constant(c.op["value"].compact_tensor()));
  return {stored.rank() == 0 ? broadcast(stored, c.stated_sizes()) : stored};
}

Arrays compare_rule(const Call& c) {
  const auto how = static_cast<Comparison>(c.integer("comparison_direction"));
  if (!is_total_order(c.op)) return {compare(how, c[0], c[1])};
  return {compare(how, total_order_key(c[0]), total_order_key(c[1]))};
}

// The transpose that follows a batched product is made at once, where the product can absorb it.
// Left for later, it would keep attention's softmax from running along the last axis.
Arrays transpose_rule(const Call& c) {
  const Array result = transpose(c[0], c.ints("permutation"));
  if (producer_of(result.data).op != "BatchMatMulV2" || std::ssize(result.layout) != result.rank())
    return {result};
  return {Array::of(dense(result), result.sizes)};
}

/// The scalars from operand `first` on, as a vector.
Array start_vector(const Call& c, size_t first) {
  std::vector<Input> starts;
  for (const Array& start : c.some(first, c[0].rank())) starts.emplace_back(dense(start));
  return Array::of(starts.empty() ? Input(Ints()).value : op("Pack", starts));
}

Arrays dot_rule(const Call& c) {
  const DotAxes axes{c.ints("lhs_batching_dimensions"), c.ints("rhs_batching_dimensions"),
                     c.ints("lhs_contracting_dimensions"), c.ints("rhs_contracting_dimensions")};
  return {dot(c[0], c[1], axes, c.dtype())};
}

Arrays convolution_rule(const Call& c) {
  const auto axes = [&](std::string_view side) {
    const auto named = [&](std::string_view role) { return fmt::format("{}_{}", side, role); };
    return chain(chain({c.integer(named("batch_dimension"))}, c.ints(named("spatial_dimensions"))),
                 {c.integer(named("feature_dimension"))});
  };
  const Ints kernel_spatial = c.ints("kernel_spatial_dimensions");
  const Sizes pairs = c.op.name == "dynamic_conv" ? c.sizes(2) : to_sizes(c.ints("padding"));
  const Convolution how{
      .input_axes = axes("input"),
      .kernel_axes = chain(kernel_spatial, {c.integer("kernel_input_feature_dimension"),
                                            c.integer("kernel_output_feature_dimension")}),
      .output_axes = axes("output"),
      .strides = c.ints("window_strides"),
      .padding = window_padding(pairs, c.ints("lhs_dilation")),
      .kernel_dilations = c.ints("rhs_dilation"),
      .feature_groups = c.integer("feature_group_count"),
      .batch_groups = c.integer("batch_group_count")};
  Ints reversed;
  for (size_t axis = 0; const int64_t is_reversed : c.ints("window_reversal")) {
    if (is_reversed != 0) reversed.push_back(kernel_spatial.at(axis));
    ++axis;
  }
  return {convolve(c[0], reverse(c[1], reversed), how, c.dtype(), c.interpreter.target)};
}

/// The operands of a reduction, in the dtypes of its results, which may be wider.
Arrays promoted(const Call& c, size_t first) {
  Arrays xs = c.some(first, c.op.results.size());
  for (size_t i = 0; i < xs.size(); ++i) xs[i] = convert(xs[i], c.dtype(i));
  return xs;
}

Arrays reduce_rule(const Call& c) {
  return reduce(promoted(c, 0), promoted(c, c.op.results.size()), c.ints("dimensions"),
                c.combiner());
}

Window window_of(const Call& c) {
  const auto or_ones = [&](std::string_view name) {
    return c.op.find(name) != nullptr ? c.ints(name) : Ints(c[0].rank(), 1);
  };
  return {to_sizes(c.ints("window_dimensions")), c.ints("window_strides"),
          window_padding(to_sizes(c.ints("padding")), or_ones("base_dilations")),
          or_ones("window_dilations")};
}

Arrays gather_rule(const Call& c) {
  const SliceAxes axes{c.ints("offset_dims"),           c.ints("collapsed_slice_dims"),
                       c.ints("start_index_map"),       c.integer("index_vector_dim"),
                       c.ints("operand_batching_dims"), c.ints("start_indices_batching_dims")};
  return {gather(c[0], c[1], axes,
                 c.op.name == "gather" ? to_sizes(c.ints("slice_sizes")) : c.sizes(2))};
}

Arrays scatter_rule(const Call& c) {
  const SliceAxes axes{
      c.ints("update_window_dims"),           c.ints("inserted_window_dims"),
      c.ints("scatter_dims_to_operand_dims"), c.integer("index_vector_dim"),
      c.ints("input_batching_dims"),          c.ints("scatter_indices_batching_dims")};
  const size_t count = c.op.results.size();
  return scatter(promoted(c, 0), c[count], promoted(c, count + 1), axes, c.combiner(),
                 c.integer("unique_indices") != 0);
}

// JAX passes weights and sizes through a loop's state. Leaving those outside keeps them weights,
// and keeps the sizes comparable.
Arrays while_rule(const Call& c) {
  const mlir::Region& body = c.op.regions.at(1);
  Ints changing;
  for (size_t i = 0; i < c.operands.size(); ++i) {
    if (results_of(body).at(i) != body.arguments.at(i).value)
      changing.push_back(static_cast<int64_t>(i));
  }
  if (changing.empty()) changing.push_back(0);
  const auto whole = [&](const Arrays& state) {
    Arrays all = c.operands;
    for (size_t i = 0; i < changing.size(); ++i) all[changing[i]] = state[i];
    return all;
  };
  return whole(loop(
      pick(c.operands, changing),
      [&](const Arrays& state) {
        return c.interpreter.run(c.op.regions[0], whole(state), &c.frame);
      },
      [&](const Arrays& state) {
        return pick(c.interpreter.run(body, whole(state), &c.frame), changing);
      }));
}

// A known index leaves out the other branches, such as those for other platforms.
Arrays branch_rule(const Call& c) {
  const std::vector<mlir::Region>& regions = c.op.regions;
  const Size index(dense(c.op.name == "if" ? cast_to(~c[0], i32) : c[0]));
  if (index.is_known()) {
    const size_t taken = std::min(static_cast<size_t>(index.number()), regions.size() - 1);
    return c.interpreter.run(regions.at(taken), {}, &c.frame);
  }
  std::vector<Block> branches;
  for (const mlir::Region& region : regions) {
    branches.emplace_back(
        [&](const Values&) { return dense(c.interpreter.run(region, {}, &c.frame)); });
  }
  Arrays results;
  for (const Value& result : add_branches(index.value(), branches))
    results.push_back(Array::of(result));
  return results;
}

/// Statistics along one axis of the first operand, which the batch norms share.
class Features {
 public:
  explicit Features(const Call& c)
      : x_(c[0]),
        axis_(c.integer("feature_index")),
        others_(other_axes(x_.rank(), {axis_})),
        epsilon_(like(x_, c.op["epsilon"].number())) {}

  Array spread(const Array& vector) const { return broadcast(vector, x_.sizes, {axis_}); }
  Array sum(const Array& y) const { return reduce({y}, {like(y, 0)}, others_, {{}, "add"})[0]; }
  Array mean(const Array& y) const {
    return map("RealDiv",
               {sum(y), cast_to(Array::of(product(pick(x_.sizes, others_))), y.dtype())});
  }
  Array inverse_deviation(const Array& variance) const {
    return map("Rsqrt", {variance + epsilon_});
  }
  Array normalize(const Call& c, const Array& centre, const Array& variance) const {
    return (x_ - spread(centre)) * spread(c[1] * inverse_deviation(variance)) + spread(c[2]);
  }

 private:
  Array x_;
  int64_t axis_;
  Ints others_;
  Array epsilon_;
};

Arrays batch_norm_training(const Call& c) {
  const Features features(c);
  const Array mean = features.mean(c[0]);
  const Array variance = features.mean(map("Square", {c[0] - features.spread(mean)}));
  return {features.normalize(c, mean, variance), mean, variance};
}

Arrays batch_norm_grad(const Call& c) {
  const Features features(c);
  const Array& cotangent = c[4];
  const Array factor = features.inverse_deviation(c[3]);
  const Array normalized = (c[0] - features.spread(c[2])) * features.spread(factor);
  const Array centred = cotangent - features.spread(features.mean(cotangent)) -
                        normalized * features.spread(features.mean(cotangent * normalized));
  return {centred * features.spread(c[1] * factor), features.sum(cotangent * normalized),
          features.sum(cotangent)};
}

Arrays rng_rule(const Call& c) {
  constexpr int64_t kUniform = 1;
  const Sizes sizes = c.sizes(2);
  if (kInteger.contains(c.dtype())) {
    const Value drawn =
        op("RandomUniformInt", {sizes, dense(cast_to(c[0], i64)), dense(cast_to(c[1], i64))});
    return {cast_to(Array::of(drawn, sizes), c.dtype())};
  }
  const bool is_uniform = c.integer("rng_distribution") == kUniform;
  const Value drawn =
      op(is_uniform ? "RandomUniform" : "RandomStandardNormal", {sizes}, {{"dtype", c.dtype()}});
  return {c[0] + Array::of(drawn, sizes) * (is_uniform ? c[1] - c[0] : c[1])};
}

Arrays triangular_solve_rule(const Call& c) {
  enum Transposition : uint8_t { kTranspose = 2, kAdjoint = 3 };
  const int64_t how = c.integer("transpose_a");
  return {triangular_solve(c[0], c[1],
                           {c.integer("left_side") != 0, c.integer("lower") != 0,
                            c.integer("unit_diagonal") != 0, how >= kTranspose, how == kAdjoint})};
}

struct OpRule {
  std::string_view name;
  Rule rule;
};

// clang-format off
constexpr OpRule kOpRules[] = {
    {"after_all", make_token},
    {"batch_norm_grad", batch_norm_grad},
    {"batch_norm_inference", [](const Call& c) -> Arrays {
       return {Features(c).normalize(c, c[3], c[4])};
     }},
    {"batch_norm_training", batch_norm_training},
    {"bitcast_convert", [](const Call& c) -> Arrays { return {bitcast(c[0], c.dtype())}; }},
    {"broadcast", [](const Call& c) -> Arrays {
       const Sizes added = to_sizes(c.ints("broadcast_sizes"));
       const Sizes sizes = chain(added, c[0].sizes);
       return {broadcast(c[0], sizes, other_axes(std::ssize(sizes), all_axes(std::ssize(added))))};
     }},
    {"broadcast_in_dim", [](const Call& c) -> Arrays {
       return {broadcast(c[0], c.stated_sizes(), c.ints("broadcast_dimensions"))};
     }},
    {"builtin.unrealized_conversion_cast", hand_on},
    {"call", [](const Call& c) {
       const mlir::Region& callee = c.interpreter.module.function(c.op["callee"].string());
       return c.interpreter.run(callee, c.operands, nullptr);
     }},
    {"case", branch_rule},
    {"cholesky", [](const Call& c) -> Arrays { return {cholesky(c[0], c.integer("lower") != 0)}; }},
    {"compare", compare_rule},
    {"composite", composite},
    {"concatenate", [](const Call& c) -> Arrays {
       return {concatenate(c.operands, c.integer("dimension"))};
     }},
    {"constant", constant_rule},
    {"convert", [](const Call& c) -> Arrays { return {convert(c[0], c.dtype())}; }},
    {"convolution", convolution_rule},
    {"create_token", make_token},
    {"custom_call", custom_call},
    {"dot", [](const Call& c) -> Arrays {
       return {dot(c[0], c[1], {{}, {}, {c[0].rank() - 1}, {0}}, c.dtype())};
     }},
    {"dot_general", dot_rule},
    {"dynamic_broadcast_in_dim", [](const Call& c) -> Arrays {
       return {broadcast(c[0], c.sizes(1), c.ints("broadcast_dimensions"))};
     }},
    {"dynamic_conv", convolution_rule},
    {"dynamic_gather", gather_rule},
    {"dynamic_iota", [](const Call& c) -> Arrays {
       return {iota(c.sizes(0), c.integer("iota_dimension"), c.dtype())};
     }},
    {"dynamic_pad", [](const Call& c) -> Arrays {
       return {pad(c[0], c[1], {c.sizes(2), c.sizes(3), c.sizes(4)})};
     }},
    {"dynamic_reshape", [](const Call& c) -> Arrays { return {reshape(c[0], c.sizes(1))}; }},
    {"dynamic_slice", [](const Call& c) -> Arrays {
       const Sizes sizes = to_sizes(c.ints("slice_sizes"));
       return {dynamic_slice(c[0], start_vector(c, 1), sizes, c.interpreter.target)};
     }},
    {"dynamic_update_slice", [](const Call& c) -> Arrays {
       return {dynamic_update_slice(c[0], c[1], start_vector(c, 2), c.interpreter.target)};
     }},
    {"einsum", [](const Call& c) -> Arrays {
       const Attrs attrs{{"equation", std::string(c.op["einsum_config"].string())}};
       return {Array::of(op("Einsum", {dense(c[0]), dense(c[1])}, attrs))};
     }},
    {"fft", [](const Call& c) -> Arrays {
       return {fft(c[0], static_cast<Fft>(c.integer("fft_type")), c.ints("fft_length"))};
     }},
    {"gather", gather_rule},
    {"get_dimension_size", [](const Call& c) -> Arrays {
       return {Array::of(c[0].sizes.at(c.integer("dimension")))};
     }},
    {"get_tuple_element", [](const Call& c) -> Arrays { return {c[c.integer("index")]}; }},
    {"if", branch_rule},
    {"iota", [](const Call& c) -> Arrays {
       return {iota(c.stated_sizes(), c.integer("iota_dimension"), c.dtype())};
     }},
    {"map", [](const Call& c) { return c.combiner().apply(c.operands); }},
    {"optimization_barrier", hand_on},
    {"pad", [](const Call& c) -> Arrays {
       const auto amounts = [&](std::string_view name) { return to_sizes(c.ints(name)); };
       return {pad(c[0], c[1], {amounts("edge_padding_low"), amounts("edge_padding_high"),
                                amounts("interior_padding")})};
     }},
    {"partition_id", only_device},
    {"real_dynamic_slice", [](const Call& c) -> Arrays {
       return {slice(c[0], c.sizes(1), c.sizes(2), c.sizes(3))};
     }},
    {"reduce", reduce_rule},
    {"reduce_precision", [](const Call& c) -> Arrays {
       return {reduce_precision(c[0], c.integer("exponent_bits"), c.integer("mantissa_bits"))};
     }},
    {"reduce_window", [](const Call& c) {
       const size_t count = c.op.results.size();
       return reduce_window(promoted(c, 0), promoted(c, count), window_of(c), c.combiner());
     }},
    {"replica_id", only_device},
    {"reshape", [](const Call& c) -> Arrays { return {reshape(c[0], c.stated_sizes())}; }},
    {"reverse", [](const Call& c) -> Arrays { return {reverse(c[0], c.ints("dimensions"))}; }},
    {"rng", rng_rule},
    {"rng_bit_generator", [](const Call& c) {
       return random_bits(c.integer("rng_algorithm"), c[0], c.stated_sizes(1), c.dtype(1));
     }},
    {"scatter", scatter_rule},
    {"sdy.reshard", hand_on},
    {"sdy.sharding_constraint", hand_on},
    {"select_and_scatter", [](const Call& c) -> Arrays {
       return {select_and_scatter(c[0], c[1], c[2], window_of(c), c.combiner(0), c.combiner(1))};
     }},
    {"set_dimension_size", [](const Call& c) -> Arrays {
       return {slice_axis(c[0], c.integer("dimension"), 0, c.sizes(1).at(0))};
     }},
    {"slice", [](const Call& c) -> Arrays {
       const auto bounds = [&](std::string_view name) { return to_sizes(c.ints(name)); };
       return {slice(c[0], bounds("start_indices"), bounds("limit_indices"), bounds("strides"))};
     }},
    {"sort", [](const Call& c) {
       return sort_with(c, c.operands, c.integer("dimension"), c.op.regions.at(0));
     }},
    {"transpose", transpose_rule},
    {"triangular_solve", triangular_solve_rule},
    {"while", while_rule},
};
// clang-format on

}  // namespace

Rule find_rule(std::string_view name) {
  const OpRule* found = std::ranges::find(kOpRules, name, &OpRule::name);
  return found != std::end(kOpRules) ? found->rule : nullptr;
}

}  // namespace tenon::core::hlo
