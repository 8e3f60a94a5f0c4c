#include "kernels/narrow_groups.h"

#include <vector>

#include "kernels/packing.h"
#include "kernels/patch.h"
#include "kernels/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/narrow_groups.cc"
#include <hwy/foreach_target.h>

#include "kernels/tile_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE {
namespace {

using namespace math;

// The output pixels that share each load of the weights. Their sums and inputs are in registers.
constexpr int kPixels = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 8 : 6;

/// Where each of the pixels reads one tap.
using TapInputs = std::array<const float*, kPixels>;

/// Finds the inputs of the `kPixels` pixels from `first` on, of which only `count` are wanted.
void locate_taps(const Convolution& convolution, const float* input, int64_t first, int64_t count,
                 std::vector<TapInputs>& taps) {
  const Window& window = convolution.window;
  const float* const padding = zeros(convolution.input_channels);
  Odometer pixel = output_pixel(window, first);
  for (int p = 0; p < kPixels; ++p) {
    const Patch patch(window, pixel);
    Odometer tap = window_tap(window, 0);
    for (TapInputs& inputs : taps) {
      const int64_t at = patch.input_pixel(window, tap);
      inputs[p] = at != Patch::kPadding ? input + at * convolution.input_channels : padding;
      tap.advance();
    }
    if (p + 1 < count) pixel.advance();
  }
}

/// Stores `used` channels from `channel` on, for `count` pixels from `offset` floats on.
HWY_INLINE void finish(const Floats (&sums)[kPixels], const Epilogue& epilogue, int64_t channel,
                       int64_t used, float* out, int64_t offset, int64_t stride, int64_t count) {
  const Floats scales =
      epilogue.scales != nullptr ? load_first(epilogue.scales + channel, used) : splat(1);
  const Floats bias =
      epilogue.bias != nullptr ? load_first(epilogue.bias + channel, used) : splat(0);
  TENON_UNROLLED
  for (int p = 0; p < kPixels; ++p) {
    if (p >= count) break;
    const int64_t at = offset + p * stride + channel;
    Floats result = hn::MulAdd(sums[p], scales, bias);
    if (epilogue.residual != nullptr) result += load_first(epilogue.residual + at, used);
    store_first(clamp(result, epilogue.clamp.low, epilogue.clamp.high), out + at, used);
  }
}

void convolve_rows(const Convolution& convolution, const float* input, const Matrix& filter,
                   const Epilogue& epilogue, float* out, Range rows) {
  const int64_t inputs = convolution.group_inputs();
  const int64_t outputs = convolution.group_outputs();
  const int64_t channels = convolution.output_channels;
  const int64_t groups_at_once = kLanes / std::max(inputs, outputs);
  // For each of a group's inputs, the lane that each output takes it from.
  std::array<std::array<int32_t, kLanes>, kLanes> shuffles{};
  for (int64_t i = 0; i < inputs; ++i) {
    for (int64_t lane = 0; lane < groups_at_once * outputs; ++lane) {
      shuffles[i][lane] = static_cast<int32_t>(lane / outputs * inputs + i);
    }
  }

  std::vector<TapInputs> taps(convolution.window.taps());
  for (int64_t first = rows.begin; first < rows.end; first += kPixels) {
    const int64_t count = std::min<int64_t>(kPixels, rows.end - first);
    locate_taps(convolution, input, first, count, taps);
    for (int64_t group = 0; group < convolution.groups; group += groups_at_once) {
      const int64_t groups = std::min(groups_at_once, convolution.groups - group);
      const float* weights = filter.data + group * outputs;
      Floats sums[kPixels];
      TENON_UNROLLED
      for (int p = 0; p < kPixels; ++p) sums[p] = splat(0);
      for (const TapInputs& tap : taps) {
        Floats values[kPixels];
        TENON_UNROLLED
        for (int p = 0; p < kPixels; ++p)
          values[p] = load_first(tap[p] + group * inputs, groups * inputs);
        for (int64_t i = 0; i < inputs; ++i, weights += filter.row_stride) {
          const auto shuffle = hn::SetTableIndices(FloatTag(), shuffles[i].data());
          const Floats weight = load_first(weights, groups * outputs);
          TENON_UNROLLED
          for (int p = 0; p < kPixels; ++p) {
            sums[p] = add_product(sums[p], hn::TableLookupLanes(values[p], shuffle), weight);
          }
        }
      }
      finish(sums, epilogue, group * outputs, groups * outputs, out, first * channels, channels,
             count);
    }
    epilogue.activate(out + first * channels, count, channels, channels);
  }
}

}  // namespace
}  // namespace tenon::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels {

HWY_EXPORT(convolve_rows);

bool has_narrow_groups(const Convolution& convolution) {
  // One channel to one is a depthwise convolution, whose vectors run along the image's lines.
  const Window& window = convolution.window;
  if (convolution.input_channels == 1 && convolution.output_channels == 1) {
    return window.depth().input == 1 && window.depth().size == 1 && window.width().stride == 1 &&
           window.width().output >= microkernels().lanes && convolution.depth() > 1;
  }
  return convolution.groups > 1 && convolution.depth() > 0 && convolution.output_channels > 0 &&
         2 * std::max(convolution.group_inputs(), convolution.group_outputs()) <=
             microkernels().lanes;
}

void convolve_narrow_groups(const Convolution& convolution, const float* input,
                            const RightOperand& filter, const Epilogue& epilogue, float* out,
                            const Threads& threads) {
  const int64_t depth = convolution.depth();
  const int64_t channels = convolution.output_channels;
  // Such a filter is small, so copying it costs little beside the work.
  thread_local Scratch<float> scratch;
  float* const weights = scratch.reserve(depth * channels);
  if (const auto* packed = std::get_if<Panels>(&filter)) {
    unpack(Packing::for_products(Precision::kFloat32, depth, channels), packed->floats, {0, depth},
           weights);
  } else {
    const auto& [data, row_stride, column_stride] = std::get<Matrix>(filter);
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t c = 0; c < channels; ++c)
        weights[k * channels + c] = data[k * row_stride + c * column_stride];
    }
  }
  const bool is_depthwise =
      convolution.input_channels == convolution.groups && channels == convolution.groups;
  const WindowAxis& planes = convolution.window.depth();
  if (is_depthwise && planes.input == 1 && planes.size == 1 && planes.output == 1 &&
      epilogue.scales == nullptr && epilogue.residual != out) {
    return convolve_depthwise(convolution.window, channels, input, weights, epilogue, out, threads);
  }
  const double cycles = 2 * product_cycles(static_cast<double>(depth * channels));
  threads.for_ranges(convolution.rows(), cycles, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(convolve_rows)(convolution, input, {weights, channels}, epilogue, out,
                                        {begin, end});
  });
}

}  // namespace tenon::kernels
#endif
