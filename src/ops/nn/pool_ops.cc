// Max and average pooling, and their gradients.
#include <cmath>
#include <limits>

#include "base/text.h"
#include "kernels/pool.h"
#include "ops/backward.h"
#include "ops/family.h"
#include "ops/nn/window.h"
#include "ops/vmap.h"

namespace tenon::core {
namespace {

using kernels::PoolCursor;

struct Pooling {
  ImageLayout layout;
  kernels::Window window;
  int64_t channels;
  Shape pooled_shape;
};

// The V2 ops take as their last two inputs what the others have as attributes.
std::optional<Ints> window_list(const OpContext& op, std::string_view name, int from_end) {
  if (const AttrValue* attr = op.node().find_attr(name)) return attr->get<Ints>();
  with_rank(op.shape(op.input_count() - from_end), 1, name);
  return op.ints(op.input_count() - from_end);
}

Pooling pool_over_space(const OpContext& op, const Shape& input) {
  const ImageLayout layout = image_layout(op);
  const auto spatial = [&](std::string_view name, int from_end) {
    const std::optional<Ints> list = window_list(op, name, from_end);
    return list ? layout.spatial_entries(*list, name) : Ints(layout.spatial_rank, kUnknown);
  };
  const Ints sizes = spatial("ksize", 2);
  const kernels::Window window =
      slide_window(op, input, {.sizes = sizes, .strides = spatial("strides", 1)});
  if (op.attr<std::string>("padding") == "EXPLICIT") {
    const auto& pads = op.attr<Ints>("explicit_paddings");
    for (int i = 0; i < layout.spatial_rank; ++i) {
      const int axis = layout.spatial_axis(i);
      require(std::max(pads[2 * axis], pads[2 * axis + 1]) < sizes[i],
              "explicit_paddings {} must be smaller than the window {}", bracketed(pads),
              bracketed(sizes));
      require(input[axis] != 0, "an empty input of the shape {} cannot be padded", input);
    }
  }
  const int64_t channels = input[layout.channel_axis()];
  return {layout, window, channels, layout.output_shape(window, channels)};
}

// MaxPool may instead take the maximum of each group of neighbouring channels.
Pooling pool_over_space_or_channels(const OpContext& op) {
  const std::optional<Ints> sizes = window_list(op, "ksize", 2);
  const ImageLayout layout = image_layout(op);
  if (layout.rank() != 4 || layout.channels_first ||
      (sizes && (sizes->size() != 4 || sizes->back() <= 1))) {
    return pool_over_space(op, op.shape(0));
  }
  Pooling pooling{layout, {}, 1, with_rank(op.shape(0), 4, "the input")};
  const std::optional<Ints> strides = window_list(op, "strides", 1);
  if (!sizes || !strides) {
    pooling.pooled_shape = {op.shape(0)[0], kUnknown, kUnknown, kUnknown};
    return pooling;
  }
  const int64_t group = sizes->back();
  const int64_t channels = op.shape(0)[3];
  if (*sizes != Ints{1, 1, 1, group} || strides != sizes) {
    fail(Code::kUnimplemented, "to pool channels, ksize {} and strides {} must both be [1,1,1,{}]",
         bracketed(*sizes), bracketed(*strides), group);
  }
  if (channels == kUnknown) return pooling;
  require(channels % group == 0, "{} channels do not divide into groups of {}", channels, group);
  pooling.pooled_shape.set(3, channels / group);
  pooling.window.batch = pooling.pooled_shape.element_count();
  pooling.window.axes[2] = {.input = group, .size = group};
  return pooling;
}

/// Calls `visit(cursor, output_pixel)` for each output pixel. An image stays with one thread.
void for_each_window(const Run& op, const Pooling& pooling,
                     FunctionRef<void(const PoolCursor&, int64_t)> visit) {
  if (pooling.pooled_shape.element_count() == 0) return;
  const kernels::Window& window = pooling.window;
  const int64_t pixels = window.output_pixels();
  const double cycles =
      static_cast<double>(pixels * pooling.channels) * static_cast<double>(window.taps());
  op.threads().for_ranges(window.batch, cycles, [&](int64_t begin, int64_t end) {
    PoolCursor cursor(window, begin * pixels);
    for (int64_t pixel = begin * pixels; pixel < end * pixels; ++pixel, cursor.advance()) {
      visit(cursor, pixel);
    }
  });
}

/// Calls `visit(in, out, cursor)` with the offsets of each input pixel and each output pixel that
/// covers it.
template <class Visit>
void for_each_tap(const Run& op, const Pooling& pooling, const Visit& visit) {
  for_each_window(op, pooling, [&](const PoolCursor& cursor, int64_t out) {
    cursor.for_each_pixel(
        [&](int64_t in) { visit(in * pooling.channels, out * pooling.channels, cursor); });
  });
}

/// For each pooled element, the index in `images` of the first largest element that it covers.
Tensor find_maxima(Run& op, const Pooling& pooling, const Tensor& images) {
  Tensor indices = op.temporary(DType::kInt64, {pooling.pooled_shape.element_count()});
  auto* best = indices.data<int64_t>();
  std::fill_n(best, indices.size(), -1);
  visit_real(images.dtype(), [&]<class T>() {
    const T* x = images.data<T>();
    for_each_tap(op, pooling, [&](int64_t in, int64_t out, const PoolCursor&) {
      for (int64_t c = 0; c < pooling.channels; ++c) {
        if (best[out + c] < 0 || x[best[out + c]] < x[in + c]) best[out + c] = in + c;
      }
    });
  });
  return indices;
}

void gather(const Tensor& from, const Tensor& indices, Tensor& to) {
  visit_storage(from.dtype(), [&]<class T>() {
    const T* source = storage<T>(from);
    T* target = storage<T>(to);
    for (const int64_t index : indices.values<int64_t>()) *target++ = source[index];
  });
}

void run_max_pool(Run& op) {
  const Pooling& pooling = op.prepared([&] { return pool_over_space_or_channels(op); });
  const Tensor images = channels_last_input(op, 0, pooling.layout);
  write_channels_last(op, 0, pooling.layout, [&](Tensor& pooled) {
    if (images.dtype() != DType::kFloat32) {
      return gather(images, find_maxima(op, pooling, images), pooled);
    }
    kernels::max_pool(pooling.window, pooling.channels, images.data<float>(), pooled.data<float>(),
                      op.threads());
  });
}

// What fusion makes of a Pad and the MaxPool that follows it.
void run_padded_max_pool(Run& op) {
  const Pooling& pooling = op.prepared([&] { return pool_over_space(op, op.shape(0)); });
  kernels::max_pool_with_zeros(pooling.window, pooling.channels, op.input(0).data<float>(),
                               op.output(0).data<float>(), op.threads());
}

// What either becomes between products in bfloat16, which have enough channels.
void run_rounded_max_pool(Run& op) {
  const Pooling& pooling = op.prepared([&] { return pool_over_space(op, op.shape(0)); });
  kernels::max_pool_bfloat16(pooling.window, pooling.channels, op.attr<bool>("with_zeros"),
                             storage<uint16_t>(op.input(0)), storage<uint16_t>(op.output(0)),
                             op.threads());
}

void infer_pool(Infer& op) {
  const Pooling pooling = pool_over_space(op, op.shape(0));
  for (int i = 0; i < op.output_count(); ++i) op.set_output(i, pooling.pooled_shape);
}

const Pooling& prepared_pooling(Run& op, const Shape& input) {
  return op.prepared([&] { return pool_over_space(op, input); });
}

void run_max_pool_with_argmax(Run& op) {
  const Pooling& pooling = prepared_pooling(op, op.shape(0));
  Tensor indices = find_maxima(op, pooling, op.input(0));
  gather(op.input(0), indices, op.output(0));
  if (!op.attr<bool>("include_batch_in_index")) {
    const int64_t image_size = pooling.window.input_pixels() * pooling.channels;
    for (int64_t& index : indices.values<int64_t>()) index %= image_size;
  }
  convert_elements(indices, op.output(1));
}

/// Averages run from the images to the pooled tensor, and their gradients run back.
template <class T>
void add_shares(const Run& op, const Pooling& pooling, bool backward, const Tensor& from,
                Tensor& to) {
  fill_zeros(to);
  for_each_tap(op, pooling, [&](int64_t in, int64_t out, const PoolCursor& cursor) {
    const T* source = from.data<T>() + (backward ? out : in);
    T* target = to.data<T>() + (backward ? in : out);
    const T share = 1 / static_cast<T>(cursor.pixel_count());
    for (int64_t c = 0; c < pooling.channels; ++c) target[c] += source[c] * share;
  });
}

void run_average_pool(Run& op) {
  const Pooling& pooling = prepared_pooling(op, op.shape(0));
  const Tensor images = channels_last_input(op, 0, pooling.layout);
  write_channels_last(op, 0, pooling.layout, [&](Tensor& pooled) {
    if (images.dtype() == DType::kFloat64) {
      return add_shares<double>(op, pooling, false, images, pooled);
    }
    kernels::average_pool(pooling.window, pooling.channels, images.data<float>(),
                          pooled.data<float>(), op.threads());
  });
}

void infer_average_pool_grad(Infer& op) {
  const Shape images = with_rank(op.as_shape(0), image_layout(op).rank(), "the original input");
  merge(pool_over_space(op, images).pooled_shape, op.shape(1),
        "the shapes of the pooled input and the gradient");
  op.set_output(0, images);
}

void run_average_pool_grad(Run& op) {
  const Pooling& pooling = prepared_pooling(op, op.output_shape(0));
  const Tensor gradient = channels_last_input(op, 1, pooling.layout);
  write_channels_last(op, 0, pooling.layout, [&](Tensor& result) {
    visit_floating(result.dtype(),
                   [&]<class T>() { add_shares<T>(op, pooling, true, gradient, result); });
  });
}

Shape original_output_shape(const Infer& op) {
  return merge(pool_over_space(op, op.shape(0)).pooled_shape, op.shape(1),
               "the shapes of the pooled input and the original output");
}

void infer_max_pool_grad(Infer& op) {
  merge(original_output_shape(op), op.shape(2), "the shapes of the pooled input and the gradient");
  op.set_output(0, with_rank(op.shape(0), image_layout(op).rank(), "the original input"));
}

void run_max_pool_grad(Run& op) {
  const Pooling& pooling = prepared_pooling(op, op.shape(0));
  const Tensor images = channels_last_input(op, 0, pooling.layout);
  const Tensor gradient = channels_last_input(op, 2, pooling.layout);
  write_channels_last(op, 0, pooling.layout, [&](Tensor& result) {
    if (result.dtype() == DType::kFloat32) {
      return kernels::max_pool_gradient(pooling.window, pooling.channels, images.data<float>(),
                                        gradient.data<float>(), result.data<float>(), op.threads());
    }
    const Tensor indices = find_maxima(op, pooling, images);
    fill_zeros(result);
    visit_real(result.dtype(), [&]<class T>() {
      const T* source = gradient.data<T>();
      T* target = result.data<T>();
      for (const int64_t index : indices.values<int64_t>()) target[index] += *source++;
    });
  });
}

// Unlike the two-dimensional op, this gives the whole gradient to each element near the maximum.
void run_max_pool_3d_grad(Run& op) {
  constexpr float kNear = 1e-5F;
  require(op.dtype(0) == op.dtype(2), "the original input is {}, but the gradient is {}",
          op.dtype(0), op.dtype(2));
  const Pooling& pooling = prepared_pooling(op, op.shape(0));
  const Tensor images = channels_last_input(op, 0, pooling.layout);
  const Tensor maxima = channels_last_input(op, 1, pooling.layout);
  const Tensor gradient = channels_last_input(op, 2, pooling.layout);
  write_channels_last(op, 0, pooling.layout, [&](Tensor& result) {
    fill_zeros(result);
    visit_floating(result.dtype(), [&]<class T>() {
      const auto* x = images.data<T>();
      const auto* y = maxima.data<T>();
      const auto* dy = gradient.data<T>();
      auto* dx = result.data<T>();
      for_each_tap(op, pooling, [&](int64_t in, int64_t out, const PoolCursor&) {
        for (int64_t c = 0; c < pooling.channels; ++c) {
          if (std::abs(x[in + c] - y[out + c]) < kNear) dx[in + c] += dy[out + c];
        }
      });
    });
  });
}

void infer_max_pool_grad_grad(Infer& op) {
  merge(op.shape(0), op.shape(2), "the shapes of the original input and the gradient");
  op.set_output(0, original_output_shape(op));
}

void run_max_pool_grad_grad(Run& op) {
  const Pooling& pooling = prepared_pooling(op, op.shape(0));
  const Tensor indices = find_maxima(op, pooling, channels_last_input(op, 0, pooling.layout));
  const Tensor gradient = channels_last_input(op, 2, pooling.layout);
  write_channels_last(op, 0, pooling.layout,
                      [&](Tensor& result) { gather(gradient, indices, result); });
}

void infer_max_pool(Infer& op) { op.set_output(0, pool_over_space_or_channels(op).pooled_shape); }

/// Emits the max pooling op with this suffix that has the node's rank and window.
Value emit_max_pool_relative(const Vjp& op, std::string_view suffix, std::vector<Operand> inputs) {
  const AttrValue* sizes = op.node().find_attr("ksize");
  if (sizes == nullptr) {
    inputs.insert(inputs.end(), {op.input(op.input_count() - 2), op.input(op.input_count() - 1)});
    return emit_relative(op, fmt::format("MaxPool{}V2", suffix), inputs);
  }
  const std::string_view rank = sizes->get<Ints>().size() == 5 ? "3D" : "";
  return emit_relative(op, fmt::format("MaxPool{}{}", rank, suffix), inputs);
}

void vjp_max_pool(Vjp& op) {
  op.set_gradient(0,
                  emit_max_pool_relative(op, "Grad", {op.input(0), op.output(0), op.cotangent(0)}));
}

// MaxPoolGradGrad takes no explicit padding, so its inputs come padded.
Value pick_with_explicit_padding(const Vjp& op) {
  const Tensor pads = Tensor::of({4, 2}, op.attr<Ints>("explicit_paddings"));
  const Value images = emit("PadV2", {op.input(0), pads, -std::numeric_limits<double>::infinity()});
  Attrs attrs = attrs_shared_with(op, "MaxPoolGradGrad");
  attrs.set("padding", "VALID");
  return emit("MaxPoolGradGrad", {images, op.input(1), emit("Pad", {op.cotangent(0), pads})},
              attrs);
}

// The gradient ops move elements to and from the places of the maxima, so each is the other's
// derivative.
template <bool kIsFirstOrder>
void vjp_max_pool_grad(Vjp& op) {
  op.set_zero_gradient(0);
  op.set_zero_gradient(1);
  op.set_gradient(2, [&] {
    if (op.attr<std::string>("padding") == "EXPLICIT") return pick_with_explicit_padding(op);
    return emit_max_pool_relative(op, kIsFirstOrder ? "GradGrad" : "Grad",
                                  {op.input(0), op.input(1), op.cotangent(0)});
  });
}

std::string average_pool_name(const Vjp& op) {
  return op.attr<Ints>("ksize").size() == 5 ? "AvgPool3D" : "AvgPool";
}

void vjp_average_pool(Vjp& op) {
  op.set_gradient(0, emit_relative(op, average_pool_name(op) + "Grad",
                                   {sizes_of(op.input(0)), op.cotangent(0)}));
}

void vjp_average_pool_grad(Vjp& op) {
  op.set_gradient(1, emit_relative(op, average_pool_name(op), {op.cotangent(0)}));
}

}  // namespace

#define WINDOW "ksize: list(int), strides: list(int), "
#define PADDING "padding: 'SAME' | 'VALID', "
#define ANY_PADDING "padding: 'SAME' | 'VALID' | 'EXPLICIT', explicit_paddings: list(int) = [], "
#define FORMAT_2D "data_format: 'NHWC' | 'NCHW' = 'NHWC', "
#define ANY_FORMAT_2D "data_format: 'NHWC' | 'NCHW' | 'NCHW_VECT_C' = 'NHWC', "
#define FORMAT_3D "data_format: 'NDHWC' | 'NCDHW' = 'NDHWC', "

void register_pool_ops(OpRegistry& registry) {
  registry.add({
      {.schema = "MaxPool(input: T) -> (output: T) where " WINDOW ANY_PADDING ANY_FORMAT_2D
                 "T: real = float32",
       .infer = infer_max_pool,
       .run = run_max_pool,
       .vjp = vjp_max_pool,
       .vmap = vmap_merged_axis},
      {.schema = "MaxPoolV2(input: T, ksize: int32, strides: int32) -> (output: T) "
                 "where " PADDING ANY_FORMAT_2D "T: real = float32",
       .infer = infer_max_pool,
       .run = run_max_pool,
       .vjp = vjp_max_pool,
       .vmap = vmap_merged_axis},
      {.schema =
           "_PaddedMaxPool(input: T) -> (output: T) where " WINDOW ANY_PADDING FORMAT_2D "T: type",
       .infer = infer_pool,
       .run = run_padded_max_pool},
      {.schema = "_RoundedMaxPool(input: bfloat16) -> (output: bfloat16) where " WINDOW
           ANY_PADDING FORMAT_2D "with_zeros: bool",
       .infer = infer_pool,
       .run = run_rounded_max_pool},
      {.schema = "MaxPool3D(input: T) -> (output: T) where " WINDOW PADDING FORMAT_3D "T: floating",
       .infer = infer_pool,
       .run = run_max_pool,
       .vjp = vjp_max_pool,
       .vmap = vmap_merged_axis},
      {.schema = "MaxPoolWithArgmax(input: T) -> (output: T, argmax: Targmax) where " WINDOW PADDING
                 "Targmax: index = int64, include_batch_in_index: bool = false, T: real",
       .infer = infer_pool,
       .run = run_max_pool_with_argmax,
       .vjp = vjp_max_pool},
      {.schema = "AvgPool(value: T) -> (output: T) where " WINDOW PADDING FORMAT_2D "T: floating",
       .infer = infer_pool,
       .run = run_average_pool,
       .vjp = vjp_average_pool,
       .vmap = vmap_merged_axis},
      {.schema = "AvgPool3D(input: T) -> (output: T) where " WINDOW PADDING FORMAT_3D "T: floating",
       .infer = infer_pool,
       .run = run_average_pool,
       .vjp = vjp_average_pool,
       .vmap = vmap_merged_axis},
      {.schema = "MaxPoolGrad(orig_input: T, orig_output: T, grad: T) -> (output: T) "
                 "where " WINDOW ANY_PADDING FORMAT_2D "T: real = float32",
       .infer = infer_max_pool_grad,
       .run = run_max_pool_grad,
       .vjp = vjp_max_pool_grad<true>,
       .vmap = vmap_merged_axis<3>},
      {.schema =
           "MaxPoolGradV2(orig_input: T, orig_output: T, grad: T, ksize: int32, strides: int32) "
           "-> (output: T) where " PADDING FORMAT_2D "T: real = float32",
       .infer = infer_max_pool_grad,
       .run = run_max_pool_grad,
       .vjp = vjp_max_pool_grad<true>,
       .vmap = vmap_merged_axis<3>},
      {.schema =
           "MaxPool3DGrad(orig_input: TInput, orig_output: TInput, grad: T) -> (output: T) "
           "where " WINDOW PADDING FORMAT_3D "T: floating = float32, TInput: floating = float32",
       .infer = infer_max_pool_grad,
       .run = run_max_pool_3d_grad,
       .vjp = vjp_max_pool_grad<true>,
       .vmap = vmap_merged_axis<3>},
      {.schema = "MaxPoolGradGrad(orig_input: T, orig_output: T, grad: T) -> (output: T) "
                 "where " WINDOW PADDING FORMAT_2D "T: real",
       .infer = infer_max_pool_grad_grad,
       .run = run_max_pool_grad_grad,
       .vjp = vjp_max_pool_grad<false>,
       .vmap = vmap_merged_axis<3>},
      {.schema = "MaxPoolGradGradV2(orig_input: T, orig_output: T, grad: T, ksize: int32, strides: "
                 "int32) "
                 "-> (output: T) where " PADDING FORMAT_2D "T: real",
       .infer = infer_max_pool_grad_grad,
       .run = run_max_pool_grad_grad,
       .vjp = vjp_max_pool_grad<false>,
       .vmap = vmap_merged_axis<3>},
      {.schema = "MaxPool3DGradGrad(orig_input: T, orig_output: T, grad: T) -> (output: T) "
                 "where " WINDOW PADDING FORMAT_3D "T: real",
       .infer = infer_max_pool_grad_grad,
       .run = run_max_pool_grad_grad,
       .vjp = vjp_max_pool_grad<false>,
       .vmap = vmap_merged_axis<3>},
      {.schema = "AvgPoolGrad(orig_input_shape: int32, grad: T) -> (output: T) "
                 "where " WINDOW PADDING FORMAT_2D "T: floating",
       .infer = infer_average_pool_grad,
       .run = run_average_pool_grad,
       .vjp = vjp_average_pool_grad,
       .vmap = vmap_image_gradient},
      {.schema = "AvgPool3DGrad(orig_input_shape: int32, grad: T) -> (output: T) "
                 "where " WINDOW PADDING FORMAT_3D "T: floating",
       .infer = infer_average_pool_grad,
       .run = run_average_pool_grad,
       .vjp = vjp_average_pool_grad,
       .vmap = vmap_image_gradient},
  });
}

}  // namespace tenon::core
