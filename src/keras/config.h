// The JSON in which Keras describes a model, and typed views of its values. Each `to_` function
// throws for a value of another kind.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/tensor.h"
#include "tensor/shapes.h"

namespace tenon::keras {

using Json = nlohmann::json;

/// Takes Python's NaN and Infinity too. Tuples and shapes, which Keras wraps, become plain lists.
Json parse_config(std::string_view text);

/// Null if there is no such key, or `object` is not an object.
const Json& member(const Json& object, std::string_view key);
/// Empty unless it is one of Keras's serialised objects.
std::string_view class_of(const Json& object);
/// The start of its text, for messages.
std::string brief(const Json& value);

const Json::array_t& to_list(const Json& value);
const std::string& to_text(const Json& value);
bool to_flag(const Json& value);
double to_number(const Json& value);
/// For sizes, counts and axes, so it must fit in 32 bits.
int64_t to_integer(const Json& value);
/// One integer counts as a list of one.
Ints to_integers(const Json& value);
/// Null is an unknown size.
Shape to_sizes(const Json& value);
DType to_dtype(const Json& value);
/// From a scalar, nested lists or a serialised array: bool, int64, float64 or strings.
Tensor to_tensor(const Json& value);

/// The Keras that wrote a file.
struct Version {
  Ints numbers = {2, 15, 0};
  /// Whether it is the Keras that ran on several backends, before TensorFlow took it in.
  bool is_standalone = false;
  bool is_theano = false;

  bool is_3() const { return numbers[0] >= 3; }
  bool is_before(const Ints& other) const { return numbers < other; }
};

/// From texts such as "2.2.4-tf" and "theano". If `version` is empty, the config's form decides.
Version parse_version(std::string_view version, std::string_view backend, std::string_view config);

/// Keras's own way: "Conv2DTranspose" gives "conv2d_transpose", and "PReLU" gives "p_re_lu".
std::string snake_case(std::string_view name);

std::vector<std::string_view> split_at_each(std::string_view text, char separator);

}  // namespace tenon::keras
