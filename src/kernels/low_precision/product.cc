// A task converts a block of the left operand's rows, and passes over its share of the weights a
// block of columns at a time. Each group of rows is finished while its sums are in the L1 cache.
#include "kernels/low_precision/product.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "kernels/low_precision/activations.h"
#include "kernels/patch.h"
#include "kernels/scratch.h"
#include "kernels/streaming.h"
#include "tensor/tensors.h"

namespace tenon::kernels::low_precision {
namespace {

// A block of weights, the next one and a block of rows fit the L2 cache together.
constexpr int64_t kWeightBlockBytes = 128 << 10;
constexpr int64_t kRowBlockBytes = 384 << 10;
// Weights that stay in that cache whole need no long block of rows to repay fetching them.
constexpr int64_t kCachedWeightBytes = 256 << 10;
constexpr int64_t kFewGroups = 4;
// As many images are converted at once as take this much, or else one.
constexpr int64_t kImageBytes = 1 << 20;
constexpr int64_t kLineBytes = 64;

/// Images in the microkernel's format, for windows of more than one pixel.
struct Images {
  const std::byte* data = nullptr;
  std::span<const Quantization> quantizations = {};  // One for each, if the format needs any.
};

struct Product {
  const Convolution& convolution;
  const float* input;
  Images images;
  const Matrix& weights;
  const Epilogue& epilogue;
  float* out;
};

bool is_integer(LeftFormat format) { return element_bytes(format) == 1; }

/// A block of the left operand, in the microkernel's format.
class LeftBlock {
 public:
  LeftBlock(const Product& product, int64_t most_rows)
      : product_(product),
        format_(product.weights.kernel().left),
        used_bytes_(product.weights.depth() * element_bytes(format_)),
        row_bytes_(padded_row_bytes(product.weights)),
        // Rows that are an even number of lines apart would crowd into a few of the cache's sets.
        stride_((ceil_div(row_bytes_, kLineBytes) | 1) * kLineBytes) {
    thread_local Scratch<std::byte> bytes;
    thread_local Scratch<LeftRow> rows;
    const int64_t with_remainders = is_integer(format_) ? 2 * most_rows : most_rows;
    data_ = bytes.reserve((with_remainders + kGroupRows) * stride_);
    rows_ = rows.reserve(with_remainders);
  }

  static int64_t padded_row_bytes(const Matrix& weights) {
    const Microkernel& kernel = weights.kernel();
    return weights.words() * weights_per_word(kernel.precision) * element_bytes(kernel.left);
  }

  /// Converts the windows of some output pixels.
  void fill(Range pixels) {
    const Convolution& convolution = product_.convolution;
    const Window& window = convolution.window;
    count_ = 0;
    if (convolution.is_pointwise()) {
      for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) add_pixel(pixel);
    } else {
      Odometer pixel = output_pixel(window, pixels.begin);
      for (int64_t i = 0; i < pixels.size(); ++i, pixel.advance()) {
        if (product_.images.data != nullptr) {
          add_window(pixel);
        } else {
          add_pixel(Patch(window, pixel).input_pixel(window, window_tap(window, 0)));
        }
      }
    }
    // The weights there are zero, but zero times a stray NaN is not.
    if (is_integer(format_) || used_bytes_ == row_bytes_) return;
    for (int64_t r = 0; r < count_; ++r) {
      std::memset(data_ + r * stride_ + used_bytes_, 0, row_bytes_ - used_bytes_);
    }
  }

  std::span<const LeftRow> rows() const { return {rows_, static_cast<size_t>(count_)}; }
  const std::byte* row(int64_t index) const { return data_ + index * stride_; }
  int64_t stride() const { return stride_; }

 private:
  void add_pixel(int64_t pixel) {
    const int64_t depth = product_.weights.depth();
    const float* const values = product_.input + pixel * depth;
    std::byte* const to = data_ + count_ * stride_;
    if (is_integer(format_)) {
      count_ += loops_.quantize_row(values, depth, format_, to, stride_, rows_ + count_);
    } else {
      loops_.convert(values, depth, format_, {}, to);
      rows_[count_++] = {};
    }
  }

  void add_window(const Odometer& pixel) {
    const auto& [depth, height, width] = product_.convolution.window.axes;
    const int64_t pixel_bytes = product_.convolution.input_channels * element_bytes(format_);
    const Quantization quantization =
        is_integer(format_) ? product_.images.quantizations[pixel.block()] : Quantization();
    std::byte* to = data_ + count_ * stride_;
    rows_[count_++] = {quantization};

    const Range planes{depth.first_tap(pixel[0]), depth.end_tap(pixel[0])};
    const Range lines{height.first_tap(pixel[1]), height.end_tap(pixel[1])};
    const Range taps{width.first_tap(pixel[2]), width.end_tap(pixel[2])};
    if (planes.size() * lines.size() * taps.size() * pixel_bytes != used_bytes_) {
      std::memset(to, static_cast<int>(quantization.zero_point), used_bytes_);
    }
    // Taps side by side are one run of memory.
    const int64_t run = width.dilation == 1 ? taps.size() : 1;
    for (int64_t z = planes.begin; z < planes.end; ++z) {
      const int64_t plane = pixel.block() * depth.input + depth.position(pixel[0], z);
      for (int64_t y = lines.begin; y < lines.end; ++y) {
        const int64_t line = plane * height.input + height.position(pixel[1], y);
        for (int64_t x = taps.begin; x < taps.end; x += run) {
          const int64_t source = line * width.input + width.position(pixel[2], x);
          std::memcpy(to + ((z * height.size + y) * width.size + x) * pixel_bytes,
                      product_.images.data + source * pixel_bytes, run * pixel_bytes);
        }
      }
    }
  }

  const Product& product_;
  const ActivationLoops& loops_ = activation_loops();
  const LeftFormat format_;
  const int64_t used_bytes_;
  const int64_t row_bytes_;
  const int64_t stride_;
  std::byte* data_;
  LeftRow* rows_;
  int64_t count_ = 0;
};

const float* offset_or_null(const float* array, int64_t offset) {
  return array != nullptr ? array + offset : nullptr;
}

/// Multiplies a block of rows, which starts at the output pixel `pixel`, by a block of columns.
void multiply_block(const Product& product, const LeftBlock& left, int64_t pixel, Range columns,
                    bool prefetches) {
  const Matrix& weights = product.weights;
  const Microkernel& kernel = weights.kernel();
  const std::span<const LeftRow> rows = left.rows();
  const int64_t padded_columns = round_up(columns.size(), kernel.panel_columns);
  const int64_t sums_stride = padded_columns + kFloatsPerCacheLine;
  thread_local Scratch<float> scratch;
  float* const sums = scratch.reserve(kGroupRows * sums_stride);

  // Each group of rows fetches its share of the weights that follow these.
  const int64_t groups = ceil_div(std::ssize(rows), kGroupRows);
  const int64_t block_bytes = padded_columns * weights.words() * int64_t{sizeof(uint32_t)};
  const int64_t share = prefetches ? block_bytes / groups : 0;
  std::uintptr_t upcoming = reinterpret_cast<std::uintptr_t>(weights.panel(columns.begin)) +
                            kStreamingDistance + (groups > 1 ? block_bytes : 0);

  const Epilogue& epilogue = product.epilogue;
  for (int64_t first = 0, end = 0; first < std::ssize(rows); first = end, upcoming += share) {
    end = std::min(first + kGroupRows, std::ssize(rows));
    if (end < std::ssize(rows) && rows[end].is_remainder) --end;
    const std::span group = rows.subspan(first, end - first);
    kernel.multiply({.left = left.row(first),
                     .left_stride = left.stride(),
                     .rows = end - first,
                     .weights = weights.panel(columns.begin),
                     .words = weights.words(),
                     .columns = columns.size(),
                     .sums = sums,
                     .sums_stride = sums_stride,
                     .upcoming = upcoming,
                     .upcoming_bytes = share});
    const int64_t corner = pixel * weights.columns() + columns.begin;
    activation_loops().finish(
        {.values = sums,
         .stride = sums_stride,
         .rows = group,
         .columns = columns.size(),
         .weight_scales = offset_or_null(weights.scales(), columns.begin),
         .weight_sums = is_integer(kernel.left) ? weights.sums() + columns.begin : nullptr,
         .epilogue = {.bias = offset_or_null(epilogue.bias, columns.begin),
                      .residual = offset_or_null(epilogue.residual, corner),
                      .clamp = epilogue.clamp,
                      .scales = offset_or_null(epilogue.scales, columns.begin)},
         .out = product.out + corner,
         .out_stride = weights.columns()});
    const int64_t finished = std::ranges::count(group, false, &LeftRow::is_remainder);
    epilogue.activate(product.out + corner, finished, columns.size(), weights.columns());
    pixel += finished;
  }
}

void run_task(const Product& product, Range pixels, Range columns) {
  const Matrix& weights = product.weights;
  const Microkernel& kernel = weights.kernel();
  const int64_t column_bytes = weights.words() * int64_t{sizeof(uint32_t)};
  const bool are_cached = columns.size() * column_bytes <= kCachedWeightBytes;
  const int64_t most_groups =
      are_cached ? kFewGroups
                 : std::max<int64_t>(
                       2, kRowBlockBytes / (kGroupRows * LeftBlock::padded_row_bytes(weights)));
  const int64_t groups = ceil_div(pixels.size(), kGroupRows);
  const int64_t block_rows = ceil_div(groups, ceil_div(groups, most_groups)) * kGroupRows;
  const int64_t block_columns =
      std::clamp(kWeightBlockBytes / column_bytes / kernel.panel_columns * kernel.panel_columns,
                 kernel.panel_columns, kGroupColumns);

  LeftBlock left(product, std::min(block_rows, pixels.size()));
  if (kernel.acquire != nullptr) kernel.acquire();
  for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel += block_rows) {
    left.fill({pixel, std::min(pixel + block_rows, pixels.end)});
    for (int64_t column = columns.begin; column < columns.end; column += block_columns) {
      multiply_block(product, left, pixel, {column, std::min(column + block_columns, columns.end)},
                     !are_cached || (pixel == pixels.begin && pixels.size() > kTileRows));
    }
  }
  if (kernel.release != nullptr) kernel.release();
}

void multiply(const Product& product, const Threads& threads) {
  const Matrix& weights = product.weights;
  const int64_t rows = product.convolution.rows();
  const int64_t columns = weights.columns();
  // A product of very few rows takes as long as reading its weights.
  const Threads useful =
      threads.for_work(product_cycles(static_cast<double>(std::max<int64_t>(rows, 5)) *
                                      static_cast<double>(weights.words() * columns)));
  if (useful.count() == 1) return run_task(product, {0, rows}, {0, columns});

  // Threads that share out rows each read all the weights. Those that share out columns each
  // convert all the rows, and write parts of rows that another will read whole.
  const int64_t row_step = kGroupRows / 2;
  const int64_t column_step = weights.kernel().panel_columns;
  const int64_t row_steps = ceil_div(rows, row_step);
  const int64_t column_steps = ceil_div(columns, column_step);
  const bool by_rows = 4 * rows >= columns && row_steps >= useful.count();
  const int64_t row_parts = std::min<int64_t>(
      row_steps, by_rows ? useful.count() : ceil_div(useful.count(), column_steps));
  const EvenSplit down(row_steps, row_parts);
  const EvenSplit across(column_steps,
                         std::clamp<int64_t>(useful.count() / row_parts, 1, column_steps));
  useful.for_each(down.count() * across.count(), [&](int64_t task, int) {
    const Range r = down[task / across.count()];
    const Range c = across[task % across.count()];
    run_task(product, {r.begin * row_step, std::min(rows, r.end * row_step)},
             {c.begin * column_step, std::min(columns, c.end * column_step)});
  });
}

/// Converts `count` images of `size` floats each, and gives their quantisations if they have any.
std::vector<Quantization> convert_images(const float* images, int64_t count, int64_t size,
                                         LeftFormat format, std::byte* to, const Threads& threads) {
  constexpr int64_t kPartFloats = 16 * 1024;
  const ActivationLoops& loops = activation_loops();
  const int64_t parts = ceil_div(size, kPartFloats);
  const auto for_parts = [&](const auto& work) {
    const auto cycles = static_cast<double>(std::min(size, kPartFloats)) / 4;
    threads.for_ranges(count * parts, cycles, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        const int64_t start = part % parts * kPartFloats;
        work(part, part / parts * size + start, std::min(kPartFloats, size - start));
      }
    });
  };
  std::vector<Quantization> quantizations;
  if (is_integer(format)) {
    std::vector<Spread> spreads(count * parts);
    for_parts([&](int64_t part, int64_t start, int64_t length) {
      spreads[part] = loops.measure(images + start, length);
    });
    for (int64_t image = 0; image < count; ++image) {
      Spread whole;
      for (int64_t part = 0; part < parts; ++part) whole.include(spreads[image * parts + part]);
      quantizations.push_back(Quantization::covering(whole, format));
    }
  }
  for_parts([&](int64_t part, int64_t start, int64_t length) {
    loops.convert(images + start, length, format,
                  is_integer(format) ? quantizations[part / parts] : Quantization(),
                  to + start * element_bytes(format));
  });
  return quantizations;
}

}  // namespace

void convolve(const Convolution& convolution, const float* input, const Matrix& weights,
              const Epilogue& epilogue, float* out, const Threads& threads) {
  if (convolution.rows() == 0) return;
  const Window& window = convolution.window;
  if (converts_by_pixel(convolution)) {
    return multiply({convolution, input, {}, weights, epilogue, out}, threads);
  }
  const LeftFormat format = weights.kernel().left;
  const int64_t image_size = window.input_pixels() * convolution.input_channels;
  if (format == LeftFormat::kFloat32 && image_size > 0) {
    const Images images{reinterpret_cast<const std::byte*>(input)};
    return multiply({convolution, input, images, weights, epilogue, out}, threads);
  }

  const int64_t image_bytes = std::max<int64_t>(1, image_size * element_bytes(format));
  const int64_t at_once = std::clamp<int64_t>(kImageBytes / image_bytes, 1, window.batch);
  thread_local Scratch<std::byte> scratch;
  Tensor large = image_bytes > kImageBytes ? uninitialized(DType::kUInt8, {image_bytes}) : Tensor();
  std::byte* const converted =
      large.is_valid() ? large.bytes().data() : scratch.reserve(at_once * image_bytes);
  for (int64_t first = 0; first < window.batch; first += at_once) {
    Convolution part = convolution;
    part.window.batch = std::min(at_once, window.batch - first);
    const std::vector<Quantization> quantizations = convert_images(
        input + first * image_size, part.window.batch, image_size, format, converted, threads);
    const int64_t offset = first * window.output_pixels() * weights.columns();
    Epilogue shifted = epilogue;
    shifted.residual = offset_or_null(epilogue.residual, offset);
    multiply({part, nullptr, {converted, quantizations}, weights, shifted, out + offset}, threads);
  }
}

}  // namespace tenon::kernels::low_precision
