// A weight is held once: as its raw elements until a product asks for it packed, and then in that
// packed form alone. Packing loses nothing, so the raw elements can always be had again.
//
//   Weight weight(tensor);                          // Raw.
//   auto matrix = weight.packed(packing, threads);  // Packed where it was.
//   Tensor saved = weight.value();                  // A copy, which the weight does not keep.
//
// A form in bfloat16 or int8 cannot give the raw elements back. A weight that is loaded for such a
// session leaves them in its file instead.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "base/function_ref.h"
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

  using TakePart = FunctionRef<void(std::span<const float>)>;
  /// Passes the raw elements to `take` in order, `part_size` at a time. It may throw at any point.
  using Reader = std::function<void(int64_t part_size, TakePart take)>;

  explicit Weight(Tensor value);
  /// A float32 weight that is read only when it is needed.
  Weight(Shape shape, Reader reader);

  std::string_view kind() const override { return kKind; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  /// Greater than that of every weight made before.
  uint64_t serial() const { return serial_; }

  /// The raw elements, for one use. If they are not held, they are unpacked or read each time.
  Tensor value() const;
  /// The raw elements, which from now on stay beside any packed form.
  const Tensor& keep_raw();

  /// The packed form, which is made unless it exists. The weight is float32, and has as many
  /// elements as `packing` describes.
  std::shared_ptr<PackedMatrix> packed(const kernels::Packing& packing, const Threads& threads);
  /// The packed form that stands in for the raw elements, if any.
  std::shared_ptr<const PackedMatrix> only_form() const;
  /// Lets go of the raw elements if there is a packed form, and nothing reads them any longer.
  void trim();
  /// Lets go of the raw elements, which `reader` gives from now on.
  void leave_to(Reader reader);

 private:
  /// Needs the lock.
  Tensor fetch() const;
  std::shared_ptr<PackedMatrix> round(const kernels::Packing& packing) const;

  const DType dtype_;
  const Shape shape_;
  const uint64_t serial_;

  mutable std::mutex mutex_;
  // One of these two is set, or neither if there is a reader.
  Tensor raw_;
  std::shared_ptr<PackedMatrix> only_form_;
  Reader reader_;
  bool keeps_raw_ = false;
  /// Plans own these, so a form that none uses is freed, unless it is the only one.
  std::vector<std::weak_ptr<PackedMatrix>> forms_;
};

}  // namespace tenon
