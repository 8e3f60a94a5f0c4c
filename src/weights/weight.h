// A weight is held once: as its raw elements until a product asks for it packed, and then in that
// packed form alone. Packing loses nothing, so the raw elements can always be had again.
//
//   Weight weight(tensor);                          // Raw.
//   auto matrix = weight.packed(packing, threads);  // Packed where it was.
//   Tensor saved = weight.value();                  // A copy, which the weight does not keep.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "tensor/tensors.h"

namespace tenon {

class PackedMatrix;
class Threads;
namespace kernels {
struct Packing;
}

/// One value of a variable, or a large constant. It never changes, and threads may share it.
class Weight final : public Object {
 public:
  static constexpr std::string_view kKind = "weight";
  /// A constant of fewer elements is too small to be worth holding as a weight.
  static constexpr int64_t kFewestElements = 4096;

  explicit Weight(Tensor value);

  std::string_view kind() const override { return kKind; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  /// Greater than that of every weight made before.
  uint64_t serial() const { return serial_; }

  /// The raw elements, for one use. If only a packed form is held, they are unpacked each time.
  Tensor value() const;
  /// The raw elements, which from now on stay beside any packed form.
  const Tensor& keep_raw();

  /// The packed form, which is made unless it exists. The weight is float32, and has as many
  /// elements as `packing` describes.
  std::shared_ptr<PackedMatrix> packed(const kernels::Packing& packing, const Threads& threads);
  /// The packed form that stands in for the raw elements, or null while those are held.
  std::shared_ptr<const PackedMatrix> only_form() const;
  /// Lets go of the raw elements if there is a packed form, and nothing reads them any longer.
  void trim();

 private:
  const DType dtype_;
  const Shape shape_;
  const uint64_t serial_;

  mutable std::mutex mutex_;
  // Exactly one of these two is set.
  Tensor raw_;
  std::shared_ptr<PackedMatrix> only_form_;
  bool keeps_raw_ = false;
  /// Plans own these, so a form that none uses is freed, unless it is the only one.
  std::vector<std::weak_ptr<PackedMatrix>> forms_;
};

}  // namespace tenon
