// XLA's ops. They have no kernels: transforms/stablehlo turns each into TensorFlow's plain ops
// before a plan is made, and before it is differentiated.
#include "ops/family.h"

namespace tenon::core {
namespace {

void infer_module(Infer& op) {
  const auto& shapes = op.attr<std::vector<Shape>>("Sout");
  require(std::ssize(shapes) == op.output_count(), "it states {} shapes for {} outputs",
          shapes.size(), op.output_count());
  for (int i = 0; i < op.output_count(); ++i) op.set_output(i, shapes[i]);
}

void infer_same_rank(Infer& op) { op.set_output(0, unknown_dims(op.shape(0).rank())); }

void infer_sorted(Infer& op) {
  for (int i = 0; i < op.output_count(); ++i) op.set_output(i, op.shape(i));
}

}  // namespace

void register_xla_ops(OpRegistry& registry) {
  registry.add({
      // A module may hold assertions.
      {.schema = "XlaCallModule(args: Tin) -> (output: Tout) where version: int, module: string, "
                 "Sout: list(shape), Tout: list(type), Tin: list(type), "
                 "dim_args_spec: list(string) = [], platforms: list(string) = [], "
                 "function_list: list(func) = [], has_token_input_output: bool = false, "
                 "disabled_checks: list(string) = []",
       .infer = infer_module,
       .effect = Effect::kWrite},
      {.schema =
           "XlaConvV2(lhs: LhsT, rhs: RhsT, window_strides: Tindices, padding: Tindices, "
           "lhs_dilation: Tindices, rhs_dilation: Tindices, feature_group_count: Tindices) -> "
           "(output: preferred_element_type) where LhsT: numeric, RhsT: numeric, "
           "Tindices: index, dimension_numbers: string, precision_config: string, "
           "preferred_element_type: numeric, batch_group_count: int = 1",
       .infer = infer_same_rank},
      {.schema = "XlaDotV2(lhs: LhsT, rhs: RhsT) -> (output: preferred_element_type) where "
                 "LhsT: numeric, RhsT: numeric, dimension_numbers: string, "
                 "precision_config: string, preferred_element_type: numeric"},
      {.schema = "XlaGather(operand: T, start_indices: Tindices, slice_sizes: Tindices) -> "
                 "(output: T) where dimension_numbers: string, indices_are_sorted: bool, "
                 "T: numeric | bool, Tindices: index"},
      {.schema = "XlaScatter(operand: T, scatter_indices: Tindices, updates: T) -> (output: T) "
                 "where update_computation: func, dimension_numbers: string, "
                 "indices_are_sorted: bool, T: numeric | bool, Tindices: index",
       .infer = infer_same_shape},
      {.schema = "XlaPad(input: T, padding_value: T, padding_low: Tindices, "
                 "padding_high: Tindices, padding_interior: Tindices) -> (output: T) where "
                 "T: type, Tindices: index",
       .infer = infer_same_rank},
      {.schema = "XlaReduceWindow(input: T, init_value: T, window_dimensions: Tindices, "
                 "window_strides: Tindices, base_dilations: Tindices, window_dilations: Tindices, "
                 "padding: Tindices) -> (output: T) where T: numeric | bool, Tindices: index, "
                 "computation: func",
       .infer = infer_same_rank},
      {.schema = "XlaVariadicReduceV2(inputs: T, init_values: T) -> (outputs: T) where "
                 "T: list(type), dimensions_to_reduce: list(int), reducer: func"},
      {.schema = "XlaVariadicSort(inputs: T, dimension: int32) -> (outputs: T) where "
                 "T: list(type), comparator: func, is_stable: bool",
       .infer = infer_sorted},
      {.schema = "XlaSharding(input: T) -> (output: T) where T: type, sharding: string = '', "
                 "unspecified_dims: list(int) = []",
       .infer = infer_same_shape},
  });
}

}  // namespace tenon::core
