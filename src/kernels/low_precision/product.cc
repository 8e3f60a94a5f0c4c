// A task converts a block of the left operand's rows, and passes over its share of the weights a
// block of columns at a time. Each group of rows is finished while its sums are in the L1 cache.
#include "kernels/low_precision/product.h"

#include <algorithm>
#include <vector>

#include "kernels/low_precision/left_operand.h"
#include "kernels/scratch.h"
#include "kernels/streaming.h"
#include "tensor/tensors.h"

namespace tenon::kernels::low_precision {
namespace {

// A block of weights, the next one and a block of rows fit the L2 cache together.
constexpr int64_t kWeightBlockBytes = 64 << 10;
constexpr int64_t kRowBlockBytes = 384 << 10;
// Weights that stay in that cache whole need no long block of rows to repay fetching them. A short
// one stays in the L1 cache. Lines of an image take more, since their neighbours come with them.
constexpr int64_t kCachedWeightBytes = 256 << 10;
constexpr int64_t kShortBlockBytes = 16 << 10;
constexpr int64_t kShortBlockGroups = 4;
constexpr int64_t kLineBlockBytes = 192 << 10;
// The columns that a microkernel may read at once.
constexpr int64_t kWidestStep = 64;
// As many images are converted at once as take this much, or else one.
constexpr int64_t kImageBytes = 1 << 20;

struct Product {
  LeftSource left;
  const Epilogue& epilogue;
  Output out;
};

const float* offset_or_null(const float* array, int64_t offset) {
  return array != nullptr ? array + offset : nullptr;
}

/// Computes some columns of some output pixels.
class Task {
 public:
  Task(const Product& product, Range pixels, Range columns)
      : product_(product),
        weights_(product.left.weights),
        kernel_(weights_.kernel()),
        pixels_(pixels),
        columns_(columns),
        column_bytes_(weights_.words() * int64_t{sizeof(uint32_t)}),
        are_cached_(columns.size() * column_bytes_ <= kCachedWeightBytes) {}

  void run() {
    const int64_t block_rows = choose_block_rows();
    const int64_t step = pixels_.size() <= kGroupRows ? kWidestStep : kernel_.panel_columns;
    const int64_t block_columns =
        std::clamp(kWeightBlockBytes / column_bytes_ / step * step, step, kGroupColumns);
    if (kernel_.acquire != nullptr) kernel_.acquire();
    for (int64_t pixel = pixels_.begin; pixel < pixels_.end; pixel += block_rows) {
      const int64_t end = std::min(pixel + block_rows, pixels_.end);
      const LeftBlock left = convert_block(product_.left, {pixel, end});
      const bool fetches_weights =
          !are_cached_ || (pixel == pixels_.begin && pixels_.size() > kTileRows);
      for (int64_t column = columns_.begin; column < columns_.end; column += block_columns) {
        multiply_block(left, pixel, {column, std::min(column + block_columns, columns_.end)},
                       fetches_weights);
      }
    }
    if (kernel_.release != nullptr) kernel_.release();
  }

 private:
  int64_t choose_block_rows() const {
    const LeftSource& left = product_.left;
    const bool has_lines = left.layout == LeftLayout::kLines;
    const int64_t step = has_lines ? left.pixel_step() : kGroupRows;
    const int64_t step_bytes = step * left.bytes_per_pixel();
    const int64_t most_steps =
        !are_cached_ ? std::max<int64_t>(kRowBlockBytes / step_bytes, 2)
        : has_lines  ? std::max<int64_t>(kLineBlockBytes / step_bytes, 1)
                     : std::clamp<int64_t>(kShortBlockBytes / step_bytes, 1, kShortBlockGroups);
    const int64_t steps = ceil_div(pixels_.size(), step);
    return ceil_div(steps, ceil_div(steps, most_steps)) * step;
  }

  /// Multiplies a block of rows, which starts at the output pixel `pixel`, by a block of columns.
  void multiply_block(const LeftBlock& left, int64_t pixel, Range columns, bool fetches_weights) {
    using Role = LeftRow::Role;
    const std::span<const LeftRow> rows = left.rows;
    const int64_t padded_columns = round_up(columns.size(), kernel_.panel_columns);
    const int64_t sums_stride = padded_columns + kFloatsPerCacheLine;
    thread_local Scratch<float> scratch;
    float* const sums = scratch.reserve(kGroupRows * sums_stride);

    // Each group of rows fetches its share of the weights that follow these.
    const int64_t groups = ceil_div(std::ssize(rows), kGroupRows);
    const int64_t block_bytes = padded_columns * column_bytes_;
    const int64_t share = fetches_weights ? block_bytes / groups : 0;
    std::uintptr_t upcoming = reinterpret_cast<std::uintptr_t>(weights_.panel(columns.begin)) +
                              kStreamingDistance + block_bytes;

    for (int64_t first = 0, end = 0; end < std::ssize(rows); first = end, upcoming += share) {
      while (rows[first].role == Role::kUnused) ++first;
      end = std::min(first + kGroupRows, std::ssize(rows));
      if (end < std::ssize(rows) && rows[end].role == Role::kRemainder) --end;
      kernel_.multiply({.left = left.data + first * left.stride,
                        .left_stride = left.stride,
                        .runs = left.runs,
                        .rows = end - first,
                        .weights = weights_.panel(columns.begin),
                        .words = weights_.words(),
                        .columns = columns.size(),
                        .sums = sums,
                        .sums_stride = sums_stride,
                        .upcoming = upcoming,
                        .upcoming_bytes = share});
      pixel += finish(sums, sums_stride, rows.subspan(first, end - first), pixel, columns);
    }
  }

  /// Returns the number of output pixels that these rows have given.
  int64_t finish(float* sums, int64_t stride, std::span<const LeftRow> rows, int64_t pixel,
                 Range columns) const {
    const ActivationLoops& loops = activation_loops();
    const int64_t width = weights_.columns();
    const Output out = product_.out + (pixel * width + columns.begin);
    Epilogue epilogue = product_.epilogue.from(pixel * width + columns.begin);
    epilogue.bias = offset_or_null(epilogue.bias, columns.begin);
    epilogue.scales = offset_or_null(epilogue.scales, columns.begin);
    // An activation needs float32, so a result that is to be rounded waits where its sums were.
    const bool waits = out.is_rounded() && epilogue.activates();
    const int64_t count = loops.finish(
        {.values = sums,
         .stride = stride,
         .rows = rows,
         .columns = columns.size(),
         .weight_scales = offset_or_null(weights_.scales(), columns.begin),
         .weight_sums = is_integer(kernel_.left) ? weights_.sums() + columns.begin : nullptr,
         .epilogue = epilogue,
         .residual_stride = width,
         .out = waits ? sums : out,
         .out_stride = waits ? stride : width});
    epilogue.activate(waits ? sums : out.floats(), count, columns.size(), waits ? stride : width);
    for (int64_t row = 0; waits && row < count; ++row) {
      loops.convert_rows({sums + row * stride, 0, 1, columns.size()}, LeftFormat::kBFloat16, {},
                         (out + row * width).bytes(), 0);
    }
    return count;
  }

  const Product& product_;
  const Matrix& weights_;
  const Microkernel& kernel_;
  const Range pixels_;
  const Range columns_;
  const int64_t column_bytes_;
  const bool are_cached_;
};

void multiply(const Product& product, const Threads& threads) {
  const Matrix& weights = product.left.weights;
  const int64_t rows = product.left.convolution.rows();
  const int64_t columns = weights.columns();
  // A product of very few rows takes as long as reading its weights.
  const Threads useful =
      threads.for_work(product_cycles(static_cast<double>(std::max<int64_t>(rows, 5)) *
                                      static_cast<double>(weights.words() * columns)));
  if (useful.count() == 1) return Task(product, {0, rows}, {0, columns}).run();

  // Threads that share out rows each read all the weights. Those that share out columns each
  // convert all the rows, and write parts of rows that another will read whole.
  const int64_t row_step = product.left.pixel_step();
  const int64_t column_step = weights.kernel().panel_columns;
  const int64_t row_steps = ceil_div(rows, row_step);
  const int64_t column_steps = ceil_div(columns, column_step);
  const bool by_rows = weights.words() * columns <= 2 * rows * (weights.depth() + columns) &&
                       row_steps >= useful.count();
  const int64_t row_parts = std::min<int64_t>(
      row_steps, by_rows ? useful.count() : ceil_div(useful.count(), column_steps));
  const EvenSplit down(row_steps, row_parts);
  const EvenSplit across(column_steps,
                         std::clamp<int64_t>(useful.count() / row_parts, 1, column_steps));
  useful.for_each(down.count() * across.count(), [&](int64_t task, int) {
    const Range r = down[task / across.count()];
    const Range c = across[task % across.count()];
    Task(product, {r.begin * row_step, std::min(rows, r.end * row_step)},
         {c.begin * column_step, std::min(columns, c.end * column_step)})
        .run();
  });
}

/// Images, which threads share out in parts.
class Images {
 public:
  Images(Input data, int64_t count, int64_t size, const Threads& threads)
      : data_(data), count_(count), size_(size), threads_(threads) {}

  /// Gives none unless the format has integers.
  std::vector<Quantization> choose_quantizations(LeftFormat format) const {
    if (!is_integer(format)) return {};
    std::vector<Spread> spreads(count_ * parts_);
    for_parts([&](int64_t part, int64_t start, int64_t length) {
      spreads[part] = activation_loops().measure(data_.floats() + start, length);
    });
    std::vector<Quantization> quantizations;
    for (int64_t image = 0; image < count_; ++image) {
      Spread whole;
      for (int64_t part = 0; part < parts_; ++part) whole.include(spreads[image * parts_ + part]);
      quantizations.push_back(Quantization::covering(whole, format));
    }
    return quantizations;
  }

  void convert(LeftFormat format, std::span<const Quantization> quantizations,
               std::byte* to) const {
    for_parts([&](int64_t part, int64_t start, int64_t length) {
      activation_loops().convert_rows(
          {data_ + start, 0, 1, length}, format,
          is_integer(format) ? quantizations[part / parts_] : Quantization(),
          to + start * element_bytes(format), 0);
    });
  }

 private:
  static constexpr int64_t kPartFloats = 16 * 1024;

  void for_parts(FunctionRef<void(int64_t part, int64_t start, int64_t length)> work) const {
    const auto cycles = static_cast<double>(std::min(size_, kPartFloats)) / 4;
    threads_.for_ranges(count_ * parts_, cycles, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        const int64_t start = part % parts_ * kPartFloats;
        work(part, part / parts_ * size_ + start, std::min(kPartFloats, size_ - start));
      }
    });
  }

  Input data_;
  int64_t count_;
  int64_t size_;
  int64_t parts_ = ceil_div(size_, kPartFloats);
  const Threads& threads_;
};

}  // namespace

void convolve(const Convolution& convolution, Input input, const Matrix& weights,
              const Epilogue& epilogue, Output out, const Threads& threads) {
  if (convolution.rows() == 0) return;
  const Window& window = convolution.window;
  const LeftLayout layout = choose_layout(convolution, weights.kernel());
  if (layout == LeftLayout::kPixels) {
    return multiply({{convolution, weights, layout, input}, epilogue, out}, threads);
  }
  const LeftFormat format = weights.kernel().left;
  if (format == LeftFormat::kFloat32) {
    return multiply({{convolution, weights, layout, input, input.bytes()}, epilogue, out}, threads);
  }

  const int64_t image_size = window.input_pixels() * convolution.input_channels;
  const int64_t image_bytes = std::max<int64_t>(1, image_size * element_bytes(format));
  const int64_t at_once = std::clamp<int64_t>(kImageBytes / image_bytes, 1, window.batch);
  const int64_t bytes = layout == LeftLayout::kWindows ? at_once * image_bytes + kChunkBytes : 0;
  thread_local Scratch<std::byte> scratch;
  Tensor large = bytes > 2 * kImageBytes ? uninitialized(DType::kUInt8, {bytes}) : Tensor();
  std::byte* const converted = large.is_valid() ? large.bytes().data() : scratch.reserve(bytes);
  for (int64_t first = 0; first < window.batch; first += at_once) {
    Convolution part = convolution;
    part.window.batch = std::min(at_once, window.batch - first);
    const Input start = input + first * image_size;
    const Images images(start, part.window.batch, image_size, threads);
    const std::vector<Quantization> quantizations = images.choose_quantizations(format);
    if (layout == LeftLayout::kWindows) images.convert(format, quantizations, converted);
    const int64_t offset = first * window.output_pixels() * weights.columns();
    const Epilogue shifted = epilogue.from(offset);
    multiply({{part, weights, layout, start, converted, quantizations}, shifted, out + offset},
             threads);
  }
}

}  // namespace tenon::kernels::low_precision
