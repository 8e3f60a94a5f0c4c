// An op's signature, and the notation in which ops state it:
//
//   ConcatV2(values: N * T, axis: Tidx) -> (output: T) where N: int, T: type, Tidx: index = int32
//
// An argument is `T` (a type or list(type) attribute), a dtype such as `int32`, `N * T`, or
// `Ref(T)`. An attribute is one of
//   - string, int, float, bool, type, shape, tensor, func, or list(...) of one of them;
//   - a choice of strings: `'SAME' | 'VALID'`;
//   - a choice of dtypes, such as `real | bool`. Beside the dtypes' own names there are floating,
//     complex, inexact (those two), signed, unsigned, integer, index (int32 and int64),
//     real (floating and integer), numeric (real and complex) and quantized. `string` alone is the
//     kind of attribute; in a choice it is the dtype.
// A default follows `=`: `1`, `0.5`, `inf`, `true`, `'NHWC'`, `int32`, `[1, 1]`, or for a shape
// `[]` or `unknown`.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/attr.h"
#include "tensor/dtypes.h"

namespace tenon::core {

/// An input or output, which may stand for several tensors.
struct ArgSchema {
  std::string name;
  DType dtype = DType::kInvalid;  // Set if it is fixed.
  std::string type_attr = {};     // Otherwise this attribute gives it,
  bool is_type_list = false;      // or gives a list with one for each tensor.
  std::string count_attr = {};    // If set, this attribute gives the number of tensors.
  bool is_ref = false;
};

struct AttrSchema {
  std::string name;
  AttrValue::Kind kind = AttrValue::Kind::kNone;
  bool is_list = false;
  DTypeSet dtypes = {};                   // If not empty, the dtypes that are allowed.
  std::vector<std::string> choices = {};  // If not empty, the strings that are allowed.
  std::optional<AttrValue> default_value = {};
};

struct Schema {
  std::string name;
  std::vector<ArgSchema> inputs = {};
  std::vector<ArgSchema> outputs = {};
  std::vector<AttrSchema> attrs = {};

  /// Null if there is none of that name.
  const AttrSchema* find_attr(std::string_view attr_name) const;
};

/// Throws `Code::kInternal` for a mistake in the notation.
Schema parse_schema(std::string_view text);

}  // namespace tenon::core
