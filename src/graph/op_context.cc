#include "graph/op_context.h"

#include <bit>

#include "graph/op.h"
#include "tensor/buffer_pool.h"

namespace tenon::core {

const Tensor* OpContext::value(int input) const {
  if (tensors_ == nullptr) return facts_[input]->value.is_valid() ? &facts_[input]->value : nullptr;
  // A copy, since holding the input itself would keep its buffer from being reused.
  Tensor& watched = preparation_->inputs[input].watched;
  if (!watched.is_valid()) watched = tensors_[input]->clone();
  return &watched;
}

std::optional<Ints> OpContext::ints(int input) const {
  const Tensor* known = value(input);
  return known != nullptr ? std::optional(to_ints(*known)) : std::nullopt;
}

std::optional<int64_t> OpContext::integer(int input) const {
  const int64_t count = shape(input).element_count();
  require(count == 1 || count == kUnknown, "input {} must be a single number, but has the shape {}",
          input, shape(input));
  const std::optional<Ints> known = ints(input);
  return known ? std::optional(known->front()) : std::nullopt;
}

Shape OpContext::as_shape(int input) const {
  require(shape(input).rank() <= 1, "input {} must be a vector of sizes, but has the shape {}",
          input, shape(input));
  const std::optional<Ints> sizes = ints(input);
  return sizes ? shape_of_sizes(*sizes) : unknown_dims(shape(input).element_count());
}

Infer::Infer(const Node& node, std::span<const Fact* const> inputs, std::span<Fact> outputs)
    : OpContext(node, outputs) {
  facts_ = inputs.data();
}

Infer::Infer(const Node& node, Tensor* const* inputs, Preparation& preparation)
    : OpContext(node, preparation.outputs) {
  tensors_ = inputs;
  preparation_ = &preparation;
}

void Infer::set_value(int output, Tensor value) {
  outputs_[output].shape = value.shape();
  outputs_[output].value = std::move(value);
}

void Infer::forward(int output, int input) {
  if (tensors_ != nullptr) return set_output(output, shape(input));
  const DType dtype = outputs_[output].dtype;
  outputs_[output] = *facts_[input];
  outputs_[output].dtype = dtype;
}

Shape Infer::held_shape(int input) const {
  return tensors_ != nullptr ? Shape::unknown() : facts_[input]->held_shape;
}

Run::Run(const Node& node, const RunPorts& ports, Preparation& preparation,
         const RunServices& services)
    : OpContext(node, preparation.outputs), ports_(ports), services_(services) {
  tensors_ = ports.inputs;
  preparation_ = &preparation;
}

Run::~Run() {
  for (Tensor& tensor : temporaries_) services_.pool->recycle(tensor);
}

Tensor Run::take_input(int input) {
  if (ports_.is_last_use[input] && services_.pool != nullptr) return std::move(*tensors_[input]);
  return *tensors_[input];
}

Tensor& Run::allocate_output(int output, const Shape& shape) {
  return ports_.outputs[output] = allocate(output_dtype(output), shape);
}

Tensor& Run::allocate_inferred(int output) {
  const Shape& shape = output_shape(output);
  const bool may_reuse = output == 0 && services_.pool != nullptr;
  for (uint32_t left = may_reuse ? node_->def->may_overwrite.bits() : 0; left != 0;
       left &= left - 1) {
    const int index = std::countr_zero(left);
    if (index >= input_count() || !ports_.is_last_use[index]) continue;
    const Tensor& candidate = input(index);
    if (candidate.dtype() != output_dtype(0) || !is_unique(candidate)) continue;
    if (candidate.shape() != shape && candidate.size() != shape.element_count()) continue;
    Buffer* buffer = TensorStorage::buffer(candidate);
    buffer->retain_unique();
    return ports_.outputs[0] = TensorStorage::adopt(buffer, TensorStorage::data(candidate),
                                                    candidate.dtype(), shape, candidate.size());
  }
  return allocate_output(output, shape);
}

Tensor Run::temporary(DType dtype, const Shape& shape) {
  Tensor tensor = allocate(dtype, shape);
  if (services_.pool != nullptr) temporaries_.push_back(tensor);
  return tensor;
}

Tensor Run::allocate(DType dtype, const Shape& shape) const {
  return services_.pool != nullptr ? services_.pool->allocate(dtype, shape)
                                   : uninitialized(dtype, shape);
}

Environment& Run::environment() const {
  if (services_.environment == nullptr) fail(Code::kInternal, "the op needs a session");
  return *services_.environment;
}

}  // namespace tenon::core
