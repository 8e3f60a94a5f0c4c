// The tensor arrays of TensorFlow 1: lists that change in place, and live as long as their handles.
// A scalar "flow" passes from op to op only to put them in order.
#include <map>
#include <mutex>
#include <utility>

#include "base/limits.h"
#include "ops/family.h"
#include "ops/state/tensor_list.h"

namespace tenon::core {
namespace {

class TensorArray final : public Object {
 public:
  static constexpr std::string_view kKind = "tensor array";

  struct Options {
    bool grows = false;
    bool clears_after_read = true;
    bool has_identical_shapes = false;
    /// How many times over it is the gradient of an array. A gradient adds up what is written.
    int64_t order = 0;
  };

  TensorArray(DType dtype, const Shape& element_shape, int64_t size, Options options)
      : dtype_(dtype), options_(options), list_(dtype, element_shape, size), slots_(size) {}

  std::string_view kind() const override { return kKind; }

  /// Every other method needs this lock held.
  [[nodiscard]] std::unique_lock<std::mutex> lock() {
    std::unique_lock lock(mutex_);
    require(!is_closed_, "the tensor array is closed");
    return lock;
  }

  const TensorList& list() const { return list_; }

  void write(int64_t index, Tensor value) {
    check_free_of_handles(value, kKind);
    if (options_.grows && index >= list_.size()) {
      // The slots first, so that a refusal leaves no item without one.
      slots_.resize(index + 1);
      list_.resize(index + 1);
    }
    const Tensor& item = list_.item(index);
    Slot& slot = slots_[index];
    require(!slot.is_read, "item {} cannot be written, as it has been read", index);
    require(options_.order > 0 || !item.is_valid(), "item {} has been written already", index);
    list_.set(index, item.is_valid() ? add_variants(item, value) : std::move(value));
    slot.shape = item.shape();
    if (options_.has_identical_shapes) list_.narrow(slot.shape);
  }

  /// Lets `use` read these items from the list, and then counts them as read.
  void read(std::span<const int32_t> indices, DType dtype, FunctionRef<void()> use) {
    list_.check_dtype(dtype);
    for (const int32_t index : indices) {
      const bool is_set = list_.item(index).is_valid();
      const Slot& slot = slots_[index];
      require(!slot.is_read || !options_.clears_after_read,
              "item {} was cleared when it was first read; set clear_after_read to false", index);
      if (!is_set && slot.shape.has_rank()) list_.set(index, Tensor(dtype, slot.shape));
    }
    use();
    for (const int32_t index : indices) {
      slots_[index].is_read = true;
      if (options_.clears_after_read) list_.set(index, {});
    }
  }

  /// The array that sums this one's gradients, for the differentiation called `source`.
  ObjectPtr gradient(const std::string& source) {
    options_.grows = false;
    std::shared_ptr<TensorArray>& gradient = gradients_[source];
    if (!gradient) {
      // An array owns its gradients, so destroying them recurses.
      check_depth(Limit::kNesting, options_.order + 1, "the gradients of tensor arrays");
      gradient = std::make_shared<TensorArray>(dtype_, list_.element_shape(), list_.size(),
                                               Options{.order = options_.order + 1});
      for (size_t i = 0; i < gradient->slots_.size(); ++i)
        gradient->slots_[i].shape = slots_[i].shape;
    }
    return gradient;
  }

  void close() {
    is_closed_ = true;
    list_.resize(0);
  }

 private:
  struct Slot {
    /// Outlasts the item, since a gradient that is never written is zeros of this shape.
    Shape shape = Shape::unknown();
    bool is_read = false;
  };

  std::mutex mutex_;
  DType dtype_;
  Options options_;
  bool is_closed_ = false;
  TensorList list_;
  CountedVector<Slot> slots_;
  std::map<std::string, std::shared_ptr<TensorArray>> gradients_;
};

template <void (*kRun)(Run& op, TensorArray& array)>
void run_locked(Run& op) {
  auto& array = object_of<TensorArray>(op.input(0));
  const auto lock = array.lock();
  kRun(op, array);
}

// The flow is an op's last output.
void output_flow(Run& op) { *op.output(op.output_count() - 1).data<float>() = 0; }

void infer_create(Infer& op) {
  infer_scalars(op);
  op.set_held_shape(0, op.attr<Shape>("element_shape"));
}

void run_create(Run& op) {
  const TensorArray::Options options = {
      .grows = op.attr<bool>("dynamic_size"),
      .clears_after_read = op.attr<bool>("clear_after_read"),
      .has_identical_shapes = op.attr<bool>("identical_element_shapes")};
  auto array =
      std::make_shared<TensorArray>(op.attr<DType>("dtype"), op.attr<Shape>("element_shape"),
                                    op.input(0).item<int32_t>(), options);
  op.set_output(0, object_tensor(DType::kResource, std::move(array)));
  output_flow(op);
}

void run_gradient(Run& op, TensorArray& array) {
  op.set_output(0, object_tensor(DType::kResource, array.gradient(op.attr<std::string>("source"))));
  output_flow(op);
}

void run_write(Run& op, TensorArray& array) {
  array.write(op.input(1).item<int32_t>(), op.take_input(2));
  output_flow(op);
}

void run_scatter(Run& op, TensorArray& array) {
  const std::span indices = op.input(1).values<int32_t>();
  std::vector<Tensor> rows = unstack(op.input(2), indices);
  for (size_t i = 0; i < rows.size(); ++i) array.write(indices[i], std::move(rows[i]));
  output_flow(op);
}

void run_split(Run& op, TensorArray& array) {
  std::vector<Tensor> parts = split(op.input(1), op.input(2).values<int64_t>());
  require(std::ssize(parts) >= array.list().size(), "there are {} lengths for an array of {} items",
          parts.size(), array.list().size());
  for (int64_t i = 0; i < std::ssize(parts); ++i) array.write(i, std::move(parts[i]));
  output_flow(op);
}

void infer_read(Infer& op) { op.set_output(0, op.held_shape(0)); }

void run_read(Run& op, TensorArray& array) {
  const auto index = op.input(1).item<int32_t>();
  array.read({&index, 1}, op.output_dtype(0),
             [&] { op.set_output(0, array.list().read(index, Shape::unknown())); });
}

void infer_gather(Infer& op) {
  const Shape indices = with_rank(op.shape(1), 1, "the indices");
  op.set_output(0, concat(indices, op.attr<Shape>("element_shape")));
}

void run_gather(Run& op, TensorArray& array) {
  const std::span indices = op.input(1).values<int32_t>();
  array.read(indices, op.output_dtype(0), [&] {
    const Shape item = array.list().common_shape(indices, subshape(op.output_shape(0), 1));
    array.list().gather(indices, op.allocate_output(0, concat(op.shape(1), item)));
  });
}

void infer_concat(Infer& op) {
  op.set_output(0, concat({kUnknown}, op.attr<Shape>("element_shape_except0")));
  op.set_output(1, {kUnknown});
}

void run_concat(Run& op, TensorArray& array) {
  const TensorList& list = array.list();
  array.read(first_indices(list.size()), op.output_dtype(0), [&] {
    auto [tensor, lengths] =
        list.concatenate(concat({kUnknown}, subshape(op.output_shape(0), 1)), {});
    op.set_output(0, std::move(tensor));
    op.set_output(1, std::move(lengths));
  });
}

void run_size(Run& op, TensorArray& array) {
  *op.output(0).data<int32_t>() = static_cast<int32_t>(array.list().size());
}

void run_close(Run& /*op*/, TensorArray& array) { array.close(); }

}  // namespace

void register_tensor_array_ops(OpRegistry& registry) {
  using enum Effect;
  registry.add({
      {"TensorArrayV3(size: int32) -> (handle: resource, flow: float32) "
       "where dtype: type, element_shape: shape = unknown, dynamic_size: bool = false, "
       "clear_after_read: bool = true, identical_element_shapes: bool = false, "
       "tensor_array_name: string = ''",
       infer_create, run_create, kHandle},
      {"TensorArrayGradV3(handle: resource, flow_in: float32) -> "
       "(grad_handle: resource, flow_out: float32) where source: string",
       infer_scalars, run_locked<run_gradient>, kWrite},
      {"TensorArrayWriteV3(handle: resource, index: int32, value: T, flow_in: float32) -> "
       "(flow_out: float32) where T: type",
       infer_scalars, run_locked<run_write>, kWrite},
      {"TensorArrayScatterV3(handle: resource, indices: int32, value: T, flow_in: float32) -> "
       "(flow_out: float32) where T: type",
       infer_scalars, run_locked<run_scatter>, kWrite},
      {"TensorArraySplitV3(handle: resource, value: T, lengths: int64, flow_in: float32) -> "
       "(flow_out: float32) where T: type",
       infer_scalars, run_locked<run_split>, kWrite},
      {"TensorArrayReadV3(handle: resource, index: int32, flow_in: float32) -> (value: dtype) "
       "where dtype: type",
       infer_read, run_locked<run_read>, kRead},
      {"TensorArrayGatherV3(handle: resource, indices: int32, flow_in: float32) -> (value: dtype) "
       "where dtype: type, element_shape: shape = unknown",
       infer_gather, run_locked<run_gather>, kRead},
      {"TensorArrayConcatV3(handle: resource, flow_in: float32) -> (value: dtype, lengths: int64) "
       "where dtype: type, element_shape_except0: shape = unknown",
       infer_concat, run_locked<run_concat>, kRead},
      {"TensorArraySizeV3(handle: resource, flow_in: float32) -> (size: int32)", infer_scalars,
       run_locked<run_size>, kRead},
      {"TensorArrayCloseV3(handle: resource) -> ()", nullptr, run_locked<run_close>, kWrite},
  });
}

}  // namespace tenon::core
