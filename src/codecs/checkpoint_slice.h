// The slices into which a partitioned variable is cut.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/integers.h"
#include "tenon/shape.h"

namespace tenon {

/// A range along one dimension.
struct Extent {
  static constexpr int64_t kWhole = -1;

  int64_t start = 0;
  int64_t length = kWhole;
};

/// An extent for each dimension.
using TensorSlice = std::vector<Extent>;

/// The shape of a slice of a tensor of the shape `whole`. Throws if it does not lie inside.
Shape slice_shape(const TensorSlice& slice, const Shape& whole);

/// A slice, with the shape of the tensor that it is cut from.
struct SliceSpec {
  Shape whole;
  TensorSlice slice;
};

/// Reads the notation of the checkpoint ops: "200 2 70,130:-" is the last 130 rows of 200.
SliceSpec parse_slice_spec(std::string_view text);

/// The key under which a checkpoint stores a slice. It starts with a zero byte.
std::string slice_key(std::string_view name, const TensorSlice& slice);

/// A TensorSliceProto.
TensorSlice decode_slice_proto(std::string_view wire);
std::string encode_slice_proto(const TensorSlice& slice);

}  // namespace tenon
