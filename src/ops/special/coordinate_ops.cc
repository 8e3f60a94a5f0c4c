// Arithmetic on positions and axes.
#include <algorithm>

#include "ops/family.h"
#include "ops/sparse/rows.h"

namespace tenon::core {
namespace {

void infer_unravel_index(Infer& op) {
  require(op.shape(0).rank() <= 1,
          "the indices must be a scalar or a vector, but have the shape {}", op.shape(0));
  require(op.shape(0).element_count() != 0, "there must be at least one index");
  op.set_output(0, concat(with_rank(op.shape(1), 1, "dims"), op.shape(0)));
}

void run_unravel_index(Run& op) {
  const Shape dims = shape_of_sizes(to_ints(op.input(1)));
  const Ints offsets = to_ints(op.input(0));
  Tensor positions = op.temporary(DType::kInt64, op.output_shape(0));
  Ints position(dims.rank());
  for (int64_t i = 0; i < std::ssize(offsets); ++i) {
    require(offsets[i] >= 0 && offsets[i] < dims.element_count(),
            "the index {} is outside the shape {}", offsets[i], dims);
    unravel(offsets[i], dims.dims(), position.data());
    for (int axis = 0; axis < dims.rank(); ++axis) {
      positions.data<int64_t>()[axis * std::ssize(offsets) + i] = position[axis];
    }
  }
  convert_elements(positions, op.output(0));
}

/// Two layouts, such as NHWC and NCHW, that name the same axes.
struct FormatPair {
  explicit FormatPair(const OpContext& op)
      : from(op.attr<std::string>("src_format")), to(op.attr<std::string>("dst_format")) {
    const auto is_once = [&](char axis) {
      return std::ranges::count(from, axis) == 1 && std::ranges::count(to, axis) == 1;
    };
    require((from.size() == 4 || from.size() == 5) && from.size() == to.size() &&
                std::ranges::all_of(from, is_once),
            "the formats '{}' and '{}' must be orders of the same four or five axes", from, to);
  }

  std::string from;
  std::string to;
};

void run_dim_map(Run& op) {
  const FormatPair formats(op);
  Ints axes = to_ints(op.input(0));
  for (int64_t& axis : axes) {
    const char name = formats.from[normalize_axis(axis, static_cast<int>(formats.from.size()))];
    axis = static_cast<int64_t>(formats.to.find(name));
  }
  op.set_output(0, from_ints(axes, op.dtype(0)).reshaped(op.shape(0)));
}

void run_vec_permute(Run& op) {
  FormatPair formats(op);
  const Shape& shape = op.shape(0);
  if (shape.rank() > 0 && shape[0] + 2 == std::ssize(formats.from)) {
    // The input has only the spatial axes.
    const auto is_other = [](char axis) { return axis != 'D' && axis != 'H' && axis != 'W'; };
    std::erase_if(formats.from, is_other);
    std::erase_if(formats.to, is_other);
  }
  const int64_t count = std::ssize(formats.from);
  require(shape == Shape{count} || shape == Shape{count, 2},
          "the input must have one entry or one pair for each axis of '{}', but has the shape {}",
          formats.from, shape);
  Ints rows;
  for (const char axis : formats.to) rows.push_back(static_cast<int64_t>(formats.from.find(axis)));
  op.set_output(0, take_rows(op.input(0), rows));
}

}  // namespace

#define TENON_FORMATS                                                      \
  "(x: T) -> (y: T) where T: index = int32, src_format: string = 'NHWC', " \
  "dst_format: string = 'NCHW'"

void register_coordinate_ops(OpRegistry& registry) {
  registry.add({
      {"UnravelIndex(indices: Tidx, dims: Tidx) -> (output: Tidx) where Tidx: index = int32",
       infer_unravel_index, run_unravel_index},
      {"DataFormatDimMap" TENON_FORMATS, infer_same_shape, run_dim_map},
      {"DataFormatVecPermute" TENON_FORMATS, infer_same_shape, run_vec_permute},
  });
}

}  // namespace tenon::core
