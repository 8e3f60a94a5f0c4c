// The parts of neural networks. Data is laid out as [batch, spatial axes..., channels], with one,
// two or three spatial axes.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tenon/value.h"

namespace tenon {

Value relu(const Value& x);
/// `relu`, capped at 6.
Value relu6(const Value& x);
Value leaky_relu(const Value& x, double negative_slope = 0.2);
Value elu(const Value& x);
Value selu(const Value& x);
/// The exact form, by `erf`.
Value gelu(const Value& x);
/// `x * sigmoid(x)`, also known as swish.
Value silu(const Value& x);
Value softplus(const Value& x);

Value softmax(const Value& logits, std::int64_t axis = -1);
Value log_softmax(const Value& logits, std::int64_t axis = -1);

/// The loss of each example, whose classes are the last axis of `logits`. Integer labels are class
/// numbers, and lack that axis. Floating-point labels are one-hot, or probabilities that sum to 1.
Value cross_entropy(const Value& logits, const Operand& labels);

struct DropoutOptions {
  /// As in tenon/random.h.
  std::optional<std::int64_t> seed = {};
};

/// Zeroes each element with probability `rate`, and scales the others to keep the mean. Make `rate`
/// an input to turn it off, with 0, after training.
Value dropout(const Value& x, const Operand& rate, const DropoutOptions& options = {});

enum class Padding : std::uint8_t {
  /// Every window lies within the input.
  kValid,
  /// An axis of length n has ceil(n / stride) windows. Of an odd padding, more goes at the end.
  kSame,
};

// Strides and dilations give a number for each spatial axis, or one for all.

struct ConvOptions {
  std::vector<std::int64_t> strides = {1};
  Padding padding = Padding::kValid;
  /// The distance between the elements that the filter reads.
  std::vector<std::int64_t> dilations = {1};
};

/// Convolution without flipping the filter, which is [spatial axes..., in channels, out channels].
Value conv(const Value& x, const Operand& filter, const ConvOptions& options = {});

struct ConvTransposeOptions {
  std::vector<std::int64_t> strides = {1};
  Padding padding = Padding::kValid;
};

/// The transpose of `conv` by the same filter, which is thus [spatial axes..., out channels, in
/// channels]. A length n becomes n * stride, plus max(filter length - stride, 0) with `kValid`.
Value conv_transpose(const Value& x, const Operand& filter,
                     const ConvTransposeOptions& options = {});

struct PoolOptions {
  /// If empty, the window's sizes.
  std::vector<std::int64_t> strides = {};
  Padding padding = Padding::kValid;
};

/// `window` has a size for each spatial axis. Padding counts towards neither maxima nor means.
Value max_pool(const Value& x, const std::vector<std::int64_t>& window,
               const PoolOptions& options = {});
Value avg_pool(const Value& x, const std::vector<std::int64_t>& window,
               const PoolOptions& options = {});

/// Repeats each element, with a factor for each spatial axis.
Value upsample(const Value& x, const std::vector<std::int64_t>& factors);

}  // namespace tenon
