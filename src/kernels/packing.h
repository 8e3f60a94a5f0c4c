// How the weights of a product are laid out for its kernels, and moving them to and from that form.
#pragma once

#include "base/threads.h"
#include "kernels/gemm.h"
#include "tenon/precision.h"

namespace tenon::kernels {

/// A matrix of `depth` rows by `columns` is packed as panels, one after another. A panel holds
/// `panel_columns` columns row by row, and the last is filled up with zeros to a multiple of
/// `lanes`. In float32, packing only moves elements, so unpacking gives every bit back. The other
/// precisions round them: see low_precision/matrix.h.
struct Packing {
  Precision precision = Precision::kFloat32;
  int64_t depth = 0;
  int64_t columns = 0;
  /// Whether the raw matrix is `columns` by `depth`.
  bool is_transposed = false;
  int64_t lanes = 1;
  int64_t panel_columns = 1;

  /// What `multiply` and `convolve` read on the SIMD target now in use.
  static Packing for_products(Precision precision, int64_t depth, int64_t columns);
  /// A single panel, which is what `convolve_depthwise` reads.
  static Packing by_rows(int64_t depth, int64_t columns);
  /// A table in bfloat16 or int8. Each of its rows is a panel of one column.
  static Packing for_lookups(Precision precision, int64_t rows, int64_t width);

  /// In elements, padding included.
  int64_t size() const { return depth * round_up(columns, lanes); }
  int64_t raw_rows() const { return is_transposed ? columns : depth; }
  int64_t raw_columns() const { return is_transposed ? depth : columns; }

  friend bool operator==(const Packing&, const Packing&) = default;
};

// These are for float32.

void pack(const Packing& packing, const float* raw, float* packed, const Threads& threads);

/// `data` holds the raw matrix, and has room for the packed one. This takes about a megabyte for
/// each thread, or one panel if that is more. If it throws, `data` is unchanged.
void pack_in_place(const Packing& packing, float* data, const Threads& threads);

/// Writes `rows` of the raw matrix, the first of them at `raw`.
void unpack(const Packing& packing, const float* packed, Range rows, float* raw);

}  // namespace tenon::kernels
