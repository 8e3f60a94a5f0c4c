// The stacks on which a TensorFlow 1 loop keeps values for its gradient.
#include <mutex>
#include <utility>

#include "base/counted.h"
#include "ops/family.h"
#include "ops/state/handles.h"

namespace tenon::core {
namespace {

class Stack final : public Holder {
 public:
  static constexpr std::string_view kKind = "stack";

  /// A negative limit is none.
  Stack(DType dtype, int64_t size_limit) : dtype_(dtype), size_limit_(size_limit) {}

  std::string_view kind() const override { return kKind; }

  void push(const Tensor& item) {
    require(!has_holders(item),
            "a stack cannot hold stacks, iterators, datasets, or lists of resource handles");
    const std::lock_guard lock(mutex_);
    check_use(item.dtype());
    require(std::ssize(items_) != size_limit_, "the stack is full, at {} items", size_limit_);
    items_.push_back(item);
  }

  Tensor pop(DType dtype) {
    const std::lock_guard lock(mutex_);
    check_use(dtype);
    require(!items_.empty(), "cannot pop from an empty stack");
    Tensor item = std::move(items_.back());
    items_.pop_back();
    return item;
  }

  void close() {
    const std::lock_guard lock(mutex_);
    is_closed_ = true;
    items_.clear();
  }

 private:
  void check_use(DType dtype) const {
    require(!is_closed_, "the stack is closed");
    require(dtype == dtype_, "the stack holds {}, not {}", dtype_, dtype);
  }

  std::mutex mutex_;
  DType dtype_;
  int64_t size_limit_;
  bool is_closed_ = false;
  CountedVector<Tensor> items_;
};

Stack& stack(const Run& op) { return object_of<Stack>(op.input(0)); }

void run_stack_create(Run& op) {
  auto made = std::make_shared<Stack>(op.attr<DType>("elem_type"), op.input(0).item<int32_t>());
  op.set_output(0, object_tensor(DType::kResource, std::move(made)));
}

void infer_push(Infer& op) { op.set_output(0, op.shape(1)); }

void run_push(Run& op) {
  stack(op).push(op.input(1));
  op.set_output(0, op.take_input(1));
}

void run_pop(Run& op) { op.set_output(0, stack(op).pop(op.output_dtype(0))); }

void run_stack_close(Run& op) { stack(op).close(); }

}  // namespace

void register_stack_ops(OpRegistry& registry) {
  using enum Effect;
  registry.add({
      {"StackV2(max_size: int32) -> (handle: resource) "
       "where elem_type: type, stack_name: string = ''",
       infer_scalars, run_stack_create, kHandle},
      {"StackPushV2(handle: resource, elem: T) -> (output: T) "
       "where T: type, swap_memory: bool = false",
       infer_push, run_push, kWrite},
      {"StackPopV2(handle: resource) -> (elem: elem_type) where elem_type: type", nullptr, run_pop,
       kWrite},
      {"StackCloseV2(handle: resource) -> ()", nullptr, run_stack_close, kWrite},
  });
}

}  // namespace tenon::core
