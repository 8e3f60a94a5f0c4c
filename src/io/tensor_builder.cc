#include "io/tensor_builder.h"

#include <algorithm>

#include "tensor/tensors.h"

namespace tenon {
namespace {

constexpr const char* kRagged = "its lists differ in length or depth";

}  // namespace

TensorBuilder::TensorBuilder(DType dtype) : dtype_(dtype) {
  if (dtype == DType::kInvalid || dtype == DType::kString) return;
  parser_ = number_parser(dtype);
  element_size_ = element_size(dtype);
}

void TensorBuilder::begin_list() {
  require(open_counts_.size() < kMaxRank, "its lists are nested too deeply");
  if (open_counts_.size() == sizes_.size()) {
    require(item_count_ == 0, kRagged);
    sizes_.push_back(kUnknown);
  }
  if (!open_counts_.empty()) ++open_counts_.back();
  open_counts_.push_back(0);
}

void TensorBuilder::end_list() {
  int64_t& size = sizes_[open_counts_.size() - 1];
  require(size == kUnknown || size == open_counts_.back(), kRagged);
  size = open_counts_.back();
  open_counts_.pop_back();
}

void TensorBuilder::count_item() {
  require(open_counts_.size() == sizes_.size(), kRagged);
  if (!open_counts_.empty()) ++open_counts_.back();
  ++item_count_;
}

void TensorBuilder::keep_text(std::string_view text) {
  check_allocation(text_bytes_ += std::ssize(text), 1, "the text");
  texts_.emplace_back(text);
}

void TensorBuilder::add_number(std::string_view text) {
  count_item();
  if (parser_ == nullptr) return keep_text(text);
  const size_t end = item_count_ * element_size_;
  constexpr size_t kFirstWords = 32;
  if (end > numbers_.size() * sizeof(uint64_t)) numbers_.resize(2 * numbers_.size() + kFirstWords);
  parser_(text, reinterpret_cast<char*>(numbers_.data()) + end - element_size_);
}

void TensorBuilder::add_string(std::string_view text) {
  count_item();
  require(parser_ == nullptr, "it takes {}, but '{}' is a string", dtype_, text.substr(0, 40));
  dtype_ = DType::kString;
  keep_text(text);
}

Tensor TensorBuilder::finish() {
  const Shape shape{std::span<const int64_t>(sizes_)};
  if (dtype_ == DType::kInvalid) return numbers_from_texts().reshaped(shape);
  Tensor tensor = uninitialized(dtype_, shape);
  if (dtype_ == DType::kString) {
    std::ranges::move(texts_, tensor.data<std::string>());
  } else {
    std::copy_n(reinterpret_cast<const char*>(numbers_.data()), item_count_ * element_size_,
                storage<char>(tensor));
  }
  return tensor;
}

Tensor TensorBuilder::numbers_from_texts() const {
  constexpr DType kFromNarrowest[] = {DType::kBool, DType::kInt64, DType::kUInt64, DType::kFloat64};
  DTypeSet found = texts_.empty() ? DType::kFloat32 : DType::kBool;
  for (const std::string& text : texts_) found = found | natural_dtype(text);
  DType dtype = DType::kFloat32;
  for (const DType candidate : kFromNarrowest) {
    if (found.contains(candidate)) dtype = candidate;
  }
  const NumberParser parser = number_parser(dtype);
  Tensor tensor = uninitialized(dtype, {item_count_});
  for (int64_t i = 0; i < item_count_; ++i) {
    parser(texts_[i], storage<char>(tensor) + i * element_size(dtype));
  }
  return tensor;
}

}  // namespace tenon
